"""Block Gibbs sweeps over a range of chains, with annealing and replica exchange."""

import math
from typing import Any

import numpy as np

from boltzkit.compute.jit import inline, subroutine
from boltzkit.compute.product import accept, multiply
from boltzkit.compute.simd import LANES, fill, load, store, sum_lanes
from boltzkit.compute.vector_math import scalar_uniform, subkey
from boltzkit.rbm.backend.kernels.draw import draw

_REFRESH = 32  # sweeps between full products, so that rounding in the running inputs stays small


@inline
def _advantage(visible: Any, hidden: Any, v: Any, h: Any, row: int) -> Any:
    """The log-ratio of the model's unnormalised density to the base's."""
    total = fill(0.0)
    for column in range(0, v.states.width, LANES):
        field = load(visible.bias, column) - load(v.base, (min(row, len(v.base) - 1), column))
        total += field * load(v.states.values, (row, column))
    for column in range(0, h.states.width, LANES):
        field = load(hidden.bias, column) - load(h.base, (min(row, len(h.base) - 1), column))
        total += (field + load(h.inputs, (row, column))) * load(h.states.values, (row, column))
    return sum_lanes(total)


@inline
def _swap_with_next(array: Any, row: int) -> None:
    for column in range(0, array.shape[1], LANES):
        held = load(array, (row, column))
        store(array, (row, column), load(array, (row + 1, column)))
        store(array, (row + 1, column), held)


@subroutine
def _exchange(
    v: Any, h: Any, ledger: Any, first: int, last: int, ladder: Any, beta: float, turn: int, key: Any
) -> None:
    for bottom in range(first, last, len(ladder)):
        for rung in range(turn & 1, len(ladder) - 1, 2):
            row = bottom + rung
            gain = beta * (ladder[rung + 1] - ladder[rung]) * (ledger.advantages[row] - ledger.advantages[row + 1])
            chance = math.exp(min(gain, 0.0))
            ledger.swaps[row] += chance
            if scalar_uniform(subkey(key, ledger.streams[row])) < chance:
                _swap_with_next(v.states.values, row)
                _swap_with_next(v.inputs, row)
                _swap_with_next(h.states.values, row)
                _swap_with_next(h.inputs, row)


@subroutine
def redraw(
    side: Any, sheet: Any, ledger: Any, first: int, last: int, ladder: Any, beta: float, key: Any, current: bool
) -> None:
    """Draw one layer of some chains. `current` says that the other layer's inputs match the old states."""
    rung = 0
    for row in range(first, last):
        draw(side, sheet, row, beta * ladder[rung], subkey(key, ledger.streams[row]))
        rung = rung + 1 if rung + 1 < len(ladder) else 0
    for row in range(first, last):
        accept(sheet.states, row, current)


@subroutine
def sweep(
    visible: Any, hidden: Any, v: Any, h: Any, ledger: Any, first: int, last: int, betas: Any, ladder: Any, key: Any
) -> None:
    """The counterpart of `chains.run_chains`, for chains whose hidden states have been accepted."""
    for step in range(len(betas) - 1):
        beta, next_beta = betas[step], betas[step + 1]
        multiply(h.states, first, last, hidden.weights, v.states.width, v.inputs)
        redraw(visible, v, ledger, first, last, ladder, beta, subkey(key, 3 * step + 1), step % _REFRESH != 0)
        multiply(v.states, first, last, visible.weights, h.states.width, h.inputs)
        if next_beta != beta or len(ladder) > 1:
            for row in range(first, last):
                ledger.advantages[row] = _advantage(visible, hidden, v, h, row)
                ledger.log_weights[row] += (next_beta - beta) * ledger.advantages[row]
            _exchange(v, h, ledger, first, last, ladder, next_beta, step + np.int64(key), subkey(key, 3 * step + 2))
        goes_on = (step + 1) % _REFRESH != 0 and step + 2 < len(betas)
        redraw(hidden, h, ledger, first, last, ladder, next_beta, subkey(key, 3 * step + 3), goes_on)
