"""Matrix products that cost only what the left matrix's non-zero, or changed, entries need.

Each row is handled by its own content alone, so results do not depend on how rows are shared out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from boltzkit.compute.jit import inline, subroutine
from boltzkit.compute.simd import (
    HAS_AVX512,
    LANES,
    compress,
    count_ones,
    fill,
    filler,
    lane_numbers,
    load,
    loader,
    mask_bits,
    store,
)

PANEL = 64
"""Columns of a result that stay in registers while rows of the right matrix are added up."""

_STRIP = PANEL if HAS_AVX512 else LANES  # the same for four dense rows at once
_DENSE_SHARE = 0.42  # a dense row reuses each load four times, which pays above this density
_SPARSE, _CHANGES, _DENSE = 0, 1, 2

_load_panel, _fill_panel = loader(PANEL), filler(PANEL)
_load_strip, _fill_strip = loader(_STRIP), filler(_STRIP)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def padded(rows: int, columns: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros with room for whole panels. Rows are an odd number of cache lines, to use all cache sets."""
    return aligned(rows, round_up(columns, PANEL) + LANES, dtype=dtype)


def aligned(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start at a cache line."""
    room = np.zeros(math.prod(shape) + LANES, dtype)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + math.prod(shape)].reshape(shape)


class Operand(NamedTuple):
    """Rows of a left matrix, each with a list of the entries that its next product needs."""

    width: int
    values: np.ndarray
    incoming: np.ndarray  # a row's next values; `accept` turns them into the list's coefficients
    positions: np.ndarray
    counts: np.ndarray
    forms: np.ndarray


def new_operand(rows: int, width: int) -> Operand:
    counts, forms = np.zeros((2, rows), np.int64)
    return Operand(width, padded(rows, width), padded(rows, width), padded(rows, width, np.uint32), counts, forms)


if HAS_AVX512:

    @inline
    def _append(left: Any, row: int, count: int, column: int, entries: Any) -> Any:
        mask = entries != 0.0
        store(left.incoming, (row, count), compress(entries, mask))
        store(left.positions, (row, count), compress(lane_numbers() + column, mask))
        return count + count_ones(mask_bits(mask))

else:
    _ONES_OF_BYTE = np.array([np.resize(np.flatnonzero(byte >> np.arange(8) & 1), 8) for byte in range(256)], np.uint32)
    _load_positions = loader(8, types.uint32)

    @inline
    def _append(left: Any, row: int, count: int, column: int, entries: Any) -> Any:
        """Without branches, which would be mispredicted. The coefficients stay in place, for `accept` to gather."""
        store(left.incoming, (row, column), entries)
        bits = mask_bits(entries != 0.0)
        for half in (0, 8):
            byte = bits >> half & 255
            store(left.positions, (row, count), _load_positions(_ONES_OF_BYTE, (byte, 0)) + (column + half))
            count += count_ones(byte)
        return count


@inline
def read_row(source: Any, number: int, left: Any, row: int) -> None:
    """Make a row of an array without padding the incoming values of `row`."""
    whole = left.width // LANES * LANES
    for column in range(0, whole, LANES):
        store(left.incoming, (row, column), load(source, (number, column)))
    store(left.incoming, (row, whole), fill(0.0))
    for column in range(whole, left.width):
        left.incoming[row, column] = source[number, column]


@inline
def list_row(matrix: Any, number: int, left: Any, row: int) -> None:
    """Take a row of a CSR matrix, which is its own list. The row's `values` are not kept up to date."""
    starts, columns, cells = matrix
    first, count = np.uint64(starts[number]), starts[number + 1] - starts[number]
    for entry in range(np.uint64(count)):
        at = (np.uint64(row), entry)
        left.positions[at], left.incoming[at] = columns[first + entry], cells[first + entry]
    left.counts[row], left.forms[row] = count, _SPARSE


@inline
def accept(left: Any, row: int, product_is_current: bool) -> None:
    """Take a row's incoming values, and choose the cheapest way to bring its product up to date."""
    non_zero = changed = 0
    for column in range(0, left.width, LANES):
        new = load(left.incoming, (row, column))
        non_zero += count_ones(mask_bits(new != 0.0))
        if product_is_current:
            changed += count_ones(mask_bits(new != load(left.values, (row, column))))
    form, entries = (_CHANGES, changed) if product_is_current and changed < non_zero else (_SPARSE, non_zero)
    if entries > _DENSE_SHARE * left.width:
        form = _DENSE
    count = 0
    for column in range(0, left.width, LANES):
        new = load(left.incoming, (row, column))
        if form != _DENSE:
            listed = new - load(left.values, (row, column)) if form == _CHANGES else new
            count = _append(left, row, count, column, listed)
        store(left.values, (row, column), new)
    if not HAS_AVX512:
        for entry in range(np.uint64(count)):
            at = (np.uint64(row), entry)
            left.incoming[at] = left.incoming[at[0], left.positions[at]]
    left.counts[row], left.forms[row] = count, form


@subroutine
def accept_rows(left: Any, first: int, last: int) -> None:
    """`accept`, for rows whose products must be made afresh."""
    for row in range(first, last):
        accept(left, row, False)


@inline
def _four_dense_rows(left: Any, a: int, b: int, c: int, d: int, right: Any, panel: int, result: Any) -> None:
    for column in range(panel, panel + PANEL, _STRIP):
        sum_a = sum_b = sum_c = sum_d = _fill_strip(0.0)
        for inner in range(np.uint64(left.width)):
            strip = _load_strip(right, (inner, column))
            sum_a += strip * left.values[np.uint64(a), inner]
            sum_b += strip * left.values[np.uint64(b), inner]
            sum_c += strip * left.values[np.uint64(c), inner]
            sum_d += strip * left.values[np.uint64(d), inner]
        store(result, (a, column), sum_a)
        store(result, (b, column), sum_b)
        store(result, (c, column), sum_c)
        store(result, (d, column), sum_d)


@subroutine
def multiply(left: Any, first: int, last: int, right: Any, width: int, result: Any) -> None:
    """Bring result[first:last, :width] up to date with left[first:last] @ right."""
    for panel in range(0, width, PANEL):
        a = b = c = d = waiting = 0
        for row in range(first, last):
            form = left.forms[row]
            if form == _DENSE:
                a, b, c, d = (row, a, b, c) if waiting else (row, row, row, row)
                waiting += 1
            else:
                total = _load_panel(result, (row, panel)) if form == _CHANGES else _fill_panel(0.0)
                for entry in range(np.uint64(left.counts[row])):
                    at = (np.uint64(row), entry)
                    total += _load_panel(right, (left.positions[at], panel)) * left.incoming[at]
                store(result, (row, panel), total)
            if waiting == 4 or (waiting and row == last - 1):
                _four_dense_rows(left, a, b, c, d, right, panel, result)
                waiting = 0
