"""Models and chains as the kernels take them: float32, in padded rows."""

from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.jit import kernel, read_only
from boltzkit.compute.product import PANEL, Operand, new_operand, padded, round_up
from boltzkit.compute.simd import LANES, transpose
from boltzkit.rbm.model import Model
from boltzkit.rbm.units import Bernoulli, Categorical, DoubleRectified, Gaussian, Layer, Rectified, Spin, StandardNormal

BERNOULLI, SPIN, GAUSSIAN, CATEGORICAL, RECTIFIED, DOUBLE_RECTIFIED = range(6)
KINDS = {Bernoulli: BERNOULLI, Spin: SPIN, Gaussian: GAUSSIAN, StandardNormal: GAUSSIAN, Categorical: CATEGORICAL}
KINDS |= {Rectified: RECTIFIED, DoubleRectified: DOUBLE_RECTIFIED}
NO_ROWS = tuple(read_only(np.empty((0, 1), kind)) for kind in (np.uint8, np.float32))


class Side(NamedTuple):
    """One layer of a model."""

    blocks: np.ndarray  # rows of kind, start and stop
    edges: np.ndarray  # where each categorical variable starts, and the last one stops
    bias: np.ndarray
    weights: np.ndarray  # from this layer to the other
    own: np.ndarray  # a row for each parameter of double rectified units, in their declared order


class Sheet(NamedTuple):
    """One layer of a set of chains."""

    states: Operand
    inputs: np.ndarray  # the other layer's states times the weights
    base: np.ndarray  # one row, or one for each chain
    known: np.ndarray  # no rows, or one for each chain


class Ledger(NamedTuple):
    """What is kept for each chain beside its state."""

    streams: np.ndarray
    log_weights: np.ndarray
    swaps: np.ndarray
    advantages: np.ndarray


def pad(array: np.ndarray, row_multiple: int = 1) -> np.ndarray:
    """A padded float32 copy of a vector or a matrix."""
    rows = np.atleast_2d(array)
    copy = padded(round_up(len(rows), row_multiple), rows.shape[1])
    copy[: len(rows), : rows.shape[1]] = rows
    return copy if array.ndim == 2 else copy[0]


def side_of(layer: Layer, bias: np.ndarray, weights: np.ndarray) -> Side:
    """`bias` and `weights` are padded already."""
    pairs = layer.placed
    blocks = np.array([(KINDS[type(block)], span.start, span.stop) for block, span in pairs], np.int64)
    edges: Any = next((block.edges + span.start for block, span in pairs if isinstance(block, Categorical)), [])
    own = [own.array for own in layer.own.values() if not own.declaration.is_log_scale]
    return Side(blocks, np.array(edges, np.int64), bias, weights, pad(np.reshape(own, (len(own), layer.size))))


def has_kernels(model: Model) -> bool:
    return all(type(block) in KINDS for block in model.visible.blocks + model.hidden.blocks)


def sides(model: Model) -> tuple[Side, Side]:
    n_visible, n_hidden = model.weights.shape
    visible = side_of(model.visible, pad(model.visible_bias), pad(model.weights, LANES))
    hidden = side_of(model.hidden, pad(model.hidden_bias), padded(round_up(n_hidden, LANES), n_visible))
    mirror(visible.weights, hidden.weights, np.arange(len(visible.weights)), 0, n_visible)
    return visible, hidden


@kernel
def mirror(weights: Any, transposed: Any, numbers: Any, first: int, last: int) -> None:
    """Copy the weights of some visible units into the transposed matrix. `numbers` is 0, 1, 2, ..."""
    for start in range(first, last, PANEL):
        for column in range(0, len(transposed), LANES):
            for unit in range(start, min(start + PANEL, last), LANES):
                transpose(weights, numbers, unit, column, transposed, column)


def source_of(rows: Any) -> tuple[Any, ...]:
    """Rows as one array of bytes and one of float32, of which one is empty. So one kernel serves both."""
    rows = rows.view(np.uint8) if rows.dtype == bool else rows
    return tuple(read_only(rows) if rows.dtype == empty.dtype else empty for empty in NO_ROWS)


def new_sheet(rows: int, width: int) -> Sheet:
    return Sheet(new_operand(rows, width), padded(rows, width), padded(1, width), padded(0, width))


def new_ledger(rows: int) -> Ledger:
    return Ledger(np.arange(rows, dtype=np.uint64), *np.zeros((3, rows)))
