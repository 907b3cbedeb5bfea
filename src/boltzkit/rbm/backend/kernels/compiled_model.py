"""A model whose fields, means and sums over hidden units come from the kernels, in single precision."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.compute.jit import kernel, read_only
from boltzkit.compute.product import accept_rows, list_row, multiply, read_row
from boltzkit.compute.simd import LANES, fill, lane_numbers, load, sum_lanes, where, widen
from boltzkit.rbm.backend.kernels.draw import log_partition, packed_means
from boltzkit.rbm.backend.kernels.layout import NO_ROWS, Side, side_of, source_of
from boltzkit.rbm.backend.kernels.runner import GROUP, ChainRunner
from boltzkit.rbm.data.rows import readable
from boltzkit.rbm.model import Model, Moves
from boltzkit.rbm.units import Gaussian, Layer

_LIST_TYPES = np.int64, np.int64, np.float32
_NO_LISTS = tuple(read_only(np.empty(0, kind)) for kind in _LIST_TYPES)
_MOVE_TYPES = np.int64, np.int64, np.float32, np.int64, np.float32
_NO_MOVES = tuple(read_only(np.empty((0, 1), kind)) for kind in _MOVE_TYPES)


@kernel
def _means(weights: Any, side: Any, states: Any, inputs: Any, dense: Any, lists: Any, n_rows: int, means: Any) -> None:
    """One of the two dense arrays, or the CSR lists, holds the rows."""
    byte_rows, float_rows = dense
    first, width = n_rows * 0, side.blocks[-1, 2]  # a constant would compile another copy of the callees
    for start in range(0, n_rows, GROUP):
        count = min(GROUP, n_rows - start)
        for row in range(count):
            if len(byte_rows):
                read_row(byte_rows, start + row, states, row)
            elif len(float_rows):
                read_row(float_rows, start + row, states, row)
            else:
                list_row(lists, start + row, states, row)
        if not len(lists[0]):
            accept_rows(states, first, count)
        multiply(states, first, count, weights, width, inputs)
        packed_means(side, inputs, count, means[start * width :])


@kernel
def _sums(weights: Any, kind: int, own: Any, width: int, fields: Any, moves: Any, sums: Any) -> None:
    """`fields` is flat, with room for a last vector. The lanes add up in double precision."""
    rows, own_units, owns, units, values = moves
    for cell in range(len(sums)):
        start = (rows[cell, 0] if len(rows) else cell) * width
        for option in range(sums.shape[1]):
            total = widen(fill(0.0))
            for column in range(0, width, LANES):
                field = load(fields, start + column)
                if len(rows):
                    field -= load(weights, (own_units[cell, 0], column)) * owns[cell, 0]
                    field += load(weights, (units[cell, option], column)) * values[cell, option]
                total += widen(where(lane_numbers() < width - column, log_partition(kind, field, own, column), 0.0))
            sums[cell, option] = sum_lanes(total)


class CompiledModel(Model):
    """States may be dense or CSR. Threads may share one."""

    @functools.cached_property
    def runner(self) -> ChainRunner:
        return ChainRunner(self)

    @functools.cached_property
    def _linear(self) -> Side:
        """The hidden layer as Gaussian units, whose means are their fields."""
        return side_of(Layer(Gaussian(self.hidden.size)), *self.runner.sides[1][2:4])

    def hidden_field(self, visible: Any) -> np.ndarray:
        return self._across(0, visible, self._linear)

    def hidden_means(self, visible: Any) -> np.ndarray:
        return self._across(0, visible, self.runner.sides[1])

    def visible_means(self, hidden: Any) -> np.ndarray:
        return self._across(1, hidden, self.runner.sides[0])

    def log_hidden_sum(self, field: np.ndarray, moves: Moves | None = None) -> np.ndarray:
        (visible, hidden), flat = self.runner.sides, np.concatenate([field.ravel(), np.zeros(LANES)], dtype=np.float32)
        packed = _NO_MOVES if moves is None else tuple(map(_plain, moves, _MOVE_TYPES, strict=True))
        sums = np.empty((len(field), 1) if moves is None else moves.unit.shape)
        _sums(visible.weights, hidden.blocks[0, 0], hidden.own, field.shape[1], flat, packed, sums)
        return sums[:, 0] if moves is None else sums

    def log_hidden_sums_by_label(self, visible: np.ndarray, first: int) -> np.ndarray:
        rows, labels = np.indices((len(visible), self.visible.size - first))
        own_unit = first + visible[:, first:].argmax(1, keepdims=True)
        moves = Moves(rows[:, :1], own_unit, np.ones(own_unit.shape), first + labels, np.ones(rows.shape))
        return self.log_hidden_sum(self.hidden_field(visible), moves)

    def _across(self, layer: int, states: Any, side: Side) -> np.ndarray:
        """The means of `side`, given states of the numbered layer."""
        runner, n_rows = self.runner, states.shape[0]
        if sparse.issparse(states):
            rows = NO_ROWS, tuple(map(_plain, (states.indptr, states.indices, states.data), _LIST_TYPES, strict=True))
        else:
            rows = source_of(readable(states)), _NO_LISTS
        sheets, width = runner.borrow(min(GROUP, n_rows)), runner.widths[1 - layer]
        means = np.empty(n_rows * width + LANES, np.float32)
        _means(runner.sides[layer].weights, side, sheets[layer].states, sheets[1 - layer].inputs, *rows, n_rows, means)
        runner.spare_sheets.append(sheets)
        return means[:-LANES].reshape(n_rows, width)


def _plain(array: np.ndarray, kind: type) -> np.ndarray:
    return read_only(np.ascontiguousarray(array, kind))
