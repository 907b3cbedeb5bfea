"""Solves for the activations of one row at a time, from start to end, so that a single row is quick too."""

from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel, subroutine
from boltzkit.compute.product import PANEL, padded
from boltzkit.compute.simd import filler, loader, store, sum_lanes
from boltzkit.compute.threads import for_each_slice
from boltzkit.nmf.cells import Cells
from boltzkit.nmf.kernels.dense import STRIP, weigh
from boltzkit.nmf.kernels.steps import multiply_rows, new_scratch
from boltzkit.nmf.pace import WINDOW, bold_pace, has_settled, judge, plain_pace
from boltzkit.nmf.steps import Penalty
from boltzkit.nmf.terms import column_sums, least

_TINY = least(32) ** 2
_WORK_A_TASK = 1_000_000  # cells times components
_CELLS, _UP, _DOWN = range(3)  # rows of `lines`
_FACTOR, _NUMERATOR, _DENOMINATOR, _BEST, _VELOCITY, _L1 = 0, 1, 2, 3, 6, 7  # rows of `state`

_load_panel, _fill_panel = loader(PANEL), filler(PANEL)
_load_pair, _fill_pair = loader(2 * STRIP), filler(2 * STRIP)
_load, _fill = loader(STRIP), filler(STRIP)


@subroutine
def _weigh_row(lines: Any, width: int, components: Any, state: Any, beta: int, l2: float) -> float:
    """Fill in the state's numerator and denominator, and return its objective."""
    rank, objective = np.uint64(state.shape[1]), 0.0
    for column in range(0, width, PANEL):
        model = _fill_panel(_TINY)
        for component in range(rank):
            model += _load_panel(components, (component, column)) * state[_FACTOR, component]
        store(lines, (_UP, column), model)
        total = _fill(0.0)
        for at in range(column, column + PANEL, STRIP):
            up, down, loss = weigh(_load(lines, (_CELLS, at)), _load(lines, (_UP, at)), beta, True)
            store(lines, (_UP, at), up)
            store(lines, (_DOWN, at), down)
            total += loss
        objective += sum_lanes(total)
    for component in range(rank):
        ups = downs = _fill_pair(0.0)
        for column in range(0, width, 2 * STRIP):
            entries = _load_pair(components, (component, column))
            ups += entries * _load_pair(lines, (_UP, column))
            downs += entries * _load_pair(lines, (_DOWN, column))
        entry, l1 = state[_FACTOR, component], state[_L1, component]
        state[_NUMERATOR, component] = sum_lanes(ups)
        state[_DENOMINATOR, component] = sum_lanes(downs) + l1 + l2 * entry
        objective += entry * (l1 + l2 / 2 * entry)
    return objective


@subroutine
def _copy_point(state: Any, source: int, target: int) -> None:
    for line in range(np.uint64(3)):
        for component in range(np.uint64(state.shape[1])):
            state[np.uint64(target) + line, component] = state[np.uint64(source) + line, component]


@subroutine
def _descend(width: int, components: Any, l2: float, rule: Any, scratch: Any) -> None:
    """What `Descent` does, for one row."""
    beta, max_iter, tol, negligible = rule
    lines, state, recent, room, _ = scratch
    given, rank = (state[_FACTOR], state[_VELOCITY], state[_NUMERATOR], state[_DENOMINATOR]), state.shape[1]
    form, best = (0.0, 0.0, 1.0), np.inf
    for iteration in range(max_iter + 1):
        objective = _weigh_row(lines, width, components, state, beta, l2)
        next_form, gained, goes_on = judge(form, objective, best, width >= 0)
        form, best = next_form if iteration else form, objective if gained else best
        if gained or not goes_on:
            _copy_point(state, _FACTOR if gained else _BEST, _BEST if gained else _FACTOR)
        if iteration >= WINDOW and has_settled(recent[iteration % WINDOW], best, tol, negligible):
            break
        for component in range(rank * (not goes_on or not iteration)):
            state[_VELOCITY, component] = 0
        recent[iteration % WINDOW] = best
        pace = bold_pace(form) if iteration else plain_pace(form, beta)
        multiply_rows(given, iteration - iteration, rank, rank, pace, room, (given[0], given[1]))


@kernel
def _solve(matrix: Any, other: Any, weights: Any, rule: Any, first: int, last: int, scratch: Any, found: Any) -> None:
    (starts, columns, cells), (components, totals) = matrix, other
    lines, state, gathered = scratch[0], scratch[1], scratch[4]
    is_sparse = len(totals) > 0
    for row in range(first, last):
        start, width = starts[row], starts[row + 1] - starts[row]
        for at in range(-(-width // PANEL) * PANEL):
            lines[_CELLS, at] = cells[start + at] if at < width else np.nan
        for component in range(state.shape[1]):
            state[_FACTOR, component] = state[_BEST, component] = found[row, component]
            # The zeros of a sparse row add their model to the loss, just as an L1 penalty would.
            rest = totals[component] if is_sparse else 0.0
            for at in range(width * is_sparse):
                gathered[component, at] = components[component, columns[start + at]]
                rest -= gathered[component, at]
            state[_L1, component] = weights[row, 0] + max(rest, 0.0)
        _descend(width, gathered if is_sparse else components, weights[row, 1], rule, scratch)
        for component in range(state.shape[1]):
            found[row, component] = state[_BEST, component]


def solve_rows(
    band: Cells,
    other: np.ndarray,
    found: np.ndarray,
    penalty: Penalty,
    rule: tuple[int, int, float, float],
    threads: int,
) -> None:
    """Improve `found` in place. `rule` is β, max_iter, tol and the negligible loss. Sparse rows need β = 1."""
    (rows, rank), values = found.shape, band.values
    components = padded(rank, len(other))
    components[:, : len(other)] = other.T
    if band.is_sparse:
        starts, columns, cells, totals = values.indptr, values.indices, values.data, column_sums(other)[0]
    else:
        starts, columns, totals = np.arange(rows + 1) * len(other), np.empty(0), np.empty(0)
        cells = np.maximum(values, band.floor).ravel()
    matrix = starts.astype(np.int64), columns.astype(np.int64), cells.astype(np.float32, copy=False)
    weights = np.zeros((rows, 2)) if penalty.l1 is None else np.hstack([penalty.l1, penalty.l2], dtype=np.float64)
    widest = int(np.diff(starts).max())

    def work(part: slice) -> None:
        state, gathered = np.zeros((_L1 + 1, rank), np.float32), padded(rank, widest * band.is_sparse)
        scratch = padded(3, widest), state, np.empty(WINDOW), new_scratch(rank), gathered
        _solve(matrix, (components, totals.astype(np.float64)), weights, rule, part.start, part.stop, scratch, found)

    for_each_slice(work, rows, 1 + _WORK_A_TASK // (rank * (len(cells) // rows + PANEL)), threads)
