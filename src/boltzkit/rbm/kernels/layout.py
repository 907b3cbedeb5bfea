"""Models and chains as the kernels take them: float32, in padded rows."""

from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.product import Operand, new_operand, padded, round_up
from boltzkit.compute.simd import LANES
from boltzkit.rbm.model import Model
from boltzkit.rbm.units import Categorical, Layer

KINDS = ("bernoulli", "spin", "gaussian", "categorical", "relu")
BERNOULLI, SPIN, GAUSSIAN, CATEGORICAL, RECTIFIED = range(len(KINDS))


class Side(NamedTuple):
    """One layer of a model."""

    blocks: np.ndarray  # rows of kind, start and stop
    edges: np.ndarray  # where each categorical variable starts, and the last one stops
    bias: np.ndarray
    weights: np.ndarray  # from this layer to the other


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


def _side(layer: Layer, bias: np.ndarray, weights: np.ndarray) -> Side:
    pairs = list(zip(layer.blocks, layer.spans, strict=True))
    blocks = np.array([(KINDS.index(block.name), span.start, span.stop) for block, span in pairs], np.int64)
    edges: Any = next((block.edges + span.start for block, span in pairs if isinstance(block, Categorical)), [])
    return Side(blocks, np.array(edges, np.int64), pad(bias), pad(weights, LANES))


def sides(model: Model) -> tuple[Side, Side]:
    return _side(model.visible, model.visible_bias, model.weights), _side(
        model.hidden, model.hidden_bias, model.weights.T
    )


def new_sheet(rows: int, width: int) -> Sheet:
    return Sheet(new_operand(rows, width), padded(rows, width), padded(1, width), padded(0, width))


def new_ledger(rows: int) -> Ledger:
    return Ledger(np.arange(rows, dtype=np.uint64), *np.zeros((3, rows)))
