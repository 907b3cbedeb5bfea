"""What whitening takes off the gradient, found from the members' projections on the damped axes.

With A the axes and G the centred gradient, that is AᵀAG. G has the rank of its few members, so AG is cheap.
"""

from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.jit import subroutine
from boltzkit.compute.product import PANEL, accept_rows, multiply, padded, read_row, round_up
from boltzkit.compute.simd import LANES, fill, load, store, sum_lanes

_AT_ONCE = 4
OF_OFFSET, OF_BIAS = range(2)


class Whitener(NamedTuple):
    """Without whitening, `of_weights` has no rows."""

    axes: np.ndarray  # Aᵀ
    projections: np.ndarray  # of the visible sheet's rows
    of_weights: np.ndarray  # AG
    vectors: np.ndarray  # A times the visible offset, and times the visible biases' gradient


def new_whitener(axes: np.ndarray | None, n_rows: int, n_hidden: int) -> Whitener:
    rank, n_visible = (0, 0) if axes is None else axes.shape
    assert rank <= PANEL
    tables = padded(n_visible, PANEL), padded(n_rows * bool(rank), PANEL), padded(round_up(rank, _AT_ONCE), n_hidden)
    return Whitener(*tables, padded(2, PANEL))


@subroutine
def project(whitener: Any, states: Any, first: int, last: int) -> None:
    """Rows of the visible sheet, whose lists may hold only their last changes."""
    if len(whitener.of_weights):
        for row in range(first, last):
            read_row(states.values, row, states, row)
        accept_rows(states, first, last)
        multiply(states, first, last, whitener.axes, len(whitener.of_weights), whitener.projections)


@subroutine
def project_gradient(whitener: Any, memory: Any, hidden_gradient: Any, first: int, last: int) -> None:
    """For these hidden units, whose pull is ready. The first of them see to the visible biases too."""
    projections, offsets, pull = whitener.projections, whitener.vectors[OF_OFFSET], memory.pull
    for column in range(first, last, LANES):
        total = load(hidden_gradient, column)
        for axis in range(0, len(whitener.of_weights), _AT_ONCE):
            a = b = c = d = fill(0.0)
            for member in range(len(pull)):
                each, row = load(pull, (member, column)), np.uint64(memory.members[member])
                a += each * projections[row, np.uint64(axis)]
                b += each * projections[row, np.uint64(axis + 1)]
                c += each * projections[row, np.uint64(axis + 2)]
                d += each * projections[row, np.uint64(axis + 3)]
            for place, found in enumerate((a, b, c, d)):
                store(whitener.of_weights, (axis + place, column), found - total * offsets[axis + place])
    for axis in range(0, len(whitener.of_weights) if first == 0 else 0, LANES):
        total = fill(0.0)
        for member in range(len(pull)):
            total += load(projections, (memory.members[member], axis)) * memory.shares[member]
        store(whitener.vectors, (OF_BIAS, axis), total)


@subroutine
def find_correction(whitener: Any, scratch: Any, of_biases: Any, first: int, last: int, width: int) -> None:
    """For a block of visible units. The weights' goes to the first rows of `scratch.correction`."""
    for unit in range(first, last):
        read_row(whitener.axes, unit, scratch.axes, unit - first)
        total = fill(0.0)
        for axis in range(0, len(whitener.of_weights), LANES):
            total += load(whitener.axes, (unit, axis)) * load(whitener.vectors, (OF_BIAS, axis))
        of_biases[unit] = sum_lanes(total)
    accept_rows(scratch.axes, first - first, last - first)
    multiply(scratch.axes, first - first, last - first, whitener.of_weights, width, scratch.correction)
