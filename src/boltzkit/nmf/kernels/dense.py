"""A sweep over dense data in tiles that stay in cache. The product of the factors is never stored.

Vector lanes run along `own`'s rows, so a row's result does not depend on its neighbours.
Lanes past the edge of the matrix hold stale numbers, and their results are dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.jit import inline, kernel, read_only, subroutine
from boltzkit.compute.product import aligned, round_up
from boltzkit.compute.simd import HAS_AVX512, LANES, filler, loader, store, transpose, where
from boltzkit.compute.team import claim, new_board
from boltzkit.compute.threads import run_team
from boltzkit.compute.vector_math import log, maximum
from boltzkit.nmf.cells import Cells
from boltzkit.nmf.terms import Terms, column_sums, least

BETAS = (0, 1, 2)
STRIP = 2 * LANES if HAS_AVX512 else LANES  # two registers
_GROUP = 5  # rows of a product at once: ten sums hide the latency of multiply-adds
_OWN, _OTHER = 64, 80  # a tile's sides
_TINY = least(32) ** 2
_WORK_WORTH_A_THREAD = 3_000_000  # cells times components
_ENOUGH_TASKS, _LEAST_PART = 32, 16 * _OTHER

_load, _fill = loader(STRIP), filler(STRIP)


class _Job(NamedTuple):
    transposed: bool  # whether the stored matrix has `own` along its rows
    beta: int
    with_denominator: bool
    with_losses: bool
    part_length: int


class _Scratch(NamedTuple):
    staged: np.ndarray
    cells: np.ndarray
    own: np.ndarray
    other: np.ndarray
    weights: np.ndarray  # of one strip: for the numerator, then for the denominator
    sums: np.ndarray
    losses: np.ndarray
    numbers: np.ndarray


def _new_scratch(rank: int) -> tuple[np.ndarray, ...]:
    strips = _OWN // STRIP
    return (
        aligned(_OWN, _OTHER),
        aligned(_OTHER, _OWN),
        aligned(strips * rank, STRIP),
        aligned(_OTHER * rank + _GROUP),
        aligned(2 * _OTHER, STRIP),
        aligned(2 * strips * round_up(rank, _GROUP), STRIP),
        aligned(STRIP),
        np.arange(_OWN, dtype=np.int64),
    )


@inline
def _add_group(left: Any, at: int, across: int, along: int, right: Any, first: int, count: int, sums: Any) -> Any:
    """Add left[at + r * across + i * along] * right[first + i] to sums[r], for each i below `count`."""
    a, b, c, d, e = sums
    for inner in range(first, first + count):
        strip = _load(right, (inner, 0))
        a += strip * left[np.uint64(at)]
        b += strip * left[np.uint64(at + across)]
        c += strip * left[np.uint64(at + 2 * across)]
        d += strip * left[np.uint64(at + 3 * across)]
        e += strip * left[np.uint64(at + 4 * across)]
        at += along
    return a, b, c, d, e


@subroutine
def _model_strip(scratch: Any, strip: int, rank: int, count: int) -> None:
    tiny = _fill(_TINY)
    for row in range(0, count, _GROUP):
        start = (tiny, tiny, tiny, tiny, tiny)
        models = _add_group(scratch.other, row * rank, rank, 1, scratch.own, strip * rank, rank, start)
        for member in range(_GROUP):
            store(scratch.weights, (row + member, 0), models[member])


@inline
def weigh(cell: Any, model: Any, beta: int, with_losses: bool) -> Any:
    """cell * model^(β-2), model^(β-1) and the divergence, for a strip. All are 0 where the cell is missing."""
    if beta == 2:
        up, down, loss = cell, model, 0.5 * (cell - model) * (cell - model)
    elif beta == 1:
        up, down = cell / model, _fill(1.0)
        loss = model * (up * log(maximum(up, _TINY)) - (up - 1.0)) if with_losses else down
    else:
        down = 1.0 / model
        ratio = cell * down
        up, loss = ratio * down, (ratio - 1.0) - log(ratio) if with_losses else down
    known = cell == cell
    return where(known, up, 0.0), where(known, down, 0.0), where(known, loss, 0.0)


@subroutine
def _weigh_strip(scratch: Any, strip: int, count: int, beta: int, with_losses: bool) -> None:
    total = _fill(0.0)
    for row in range(count):
        cell, model = _load(scratch.cells, (row, strip * STRIP)), _load(scratch.weights, (row, 0))
        up, down, loss = weigh(cell, model, beta, with_losses)
        store(scratch.weights, (row, 0), up)
        store(scratch.weights, (_OTHER + row, 0), down)
        total += loss
    store(scratch.losses, 0, total)


@subroutine
def _sum_strip(scratch: Any, term: int, place: int, rank: int, count: int) -> None:
    zero = _fill(0.0)
    for component in range(0, rank, _GROUP):
        start = (zero, zero, zero, zero, zero)
        sums = _add_group(scratch.other, component, 1, rank, scratch.weights, term * _OTHER, count, start)
        for member in range(_GROUP):
            at = (place + component + member, 0)
            store(scratch.sums, at, _load(scratch.sums, at) + sums[member])


@subroutine
def _copy_block(values: Any, top: int, left: int, height: int, width: int, reading: Any, target: Any) -> None:
    gain, floor = reading[0], reading[1]
    for row in range(np.uint64(height)):
        for column in range(np.uint64(width)):
            cell = values[np.uint64(top) + row, np.uint64(left) + column] * gain
            target[row, column] = floor if cell < floor else cell


@subroutine
def _take_own(own: Any, first: int, size: int, scratch: Any) -> None:
    rank = own.shape[1]
    for lane in range(-(-size // STRIP) * STRIP):
        for component in range(rank):
            at = (np.uint64(lane // STRIP * rank + component), np.uint64(lane % STRIP))
            scratch.own[at] = own[np.uint64(first + min(lane, size - 1)), np.uint64(component)]
    for row in range(len(scratch.sums)):
        store(scratch.sums, (row, 0), _fill(0.0))


@subroutine
def _do_task(
    values: Any, reading: Any, own: Any, other: Any, job: Any, scratch: Any, first: int, part: int, out: Any
) -> None:
    sums, losses = out
    rank = own.shape[1]
    size, room = min(_OWN, len(own) - first), len(scratch.sums) * STRIP // (2 * _OWN)
    _take_own(own, first, size, scratch)
    end = min((part + 1) * job.part_length, len(other) // rank)
    for start in range(part * job.part_length, end, _OTHER):
        count = min(_OTHER, end - start)
        if job.transposed:
            _copy_block(values, first, start, size, count, reading, scratch.staged)
            for lane in range(0, size, LANES):
                for row in range(0, count, LANES):
                    transpose(scratch.staged, scratch.numbers, lane, row, scratch.cells, row)
        else:
            _copy_block(values, start, first, count, size, reading, scratch.cells)
        for at in range(np.uint64(count * rank)):
            scratch.other[at] = other[np.uint64(start * rank) + at]
        for strip in range(-(-size // STRIP)):
            _model_strip(scratch, strip, rank, count)
            _weigh_strip(scratch, strip, count, job.beta, job.with_losses)
            for term in range(1 + job.with_denominator):
                _sum_strip(scratch, term, (2 * strip + term) * room, rank, count)
            for lane in range(np.uint64(min(STRIP, size - strip * STRIP) * job.with_losses)):
                losses[part, np.uint64(first + strip * STRIP) + lane] += scratch.losses[lane]
    for term in range(1 + job.with_denominator):
        for lane in range(size):
            place = np.uint64((2 * (lane // STRIP) + term) * room)
            for component in range(np.uint64(rank)):
                found = scratch.sums[place + component, np.uint64(lane % STRIP)]
                sums[part, term, np.uint64(first + lane), component] = found


@kernel
def _sweep(values: Any, reading: Any, own: Any, other: Any, job: Any, scratch: Any, board: Any, out: Any) -> None:
    """Takes plain tuples, whose types Numba finds many times faster than those of named ones."""
    tiles = -(-len(own) // _OWN)
    for task in range(tiles * len(out[0])):
        if claim(board, task, 1):
            _do_task(
                values, reading, own, other, _Job(*job), _Scratch(*scratch), task % tiles * _OWN, task // tiles, out
            )


class DenseKernel:
    """The sweep for β in `BETAS`. With `splits`, few long rows are cut into parts that threads can share."""

    def __init__(self, cells: Cells, beta: float, threads: int, splits: bool) -> None:
        values, (rows, columns) = cells.values, cells.values.shape
        self._transposed = values.flags.c_contiguous
        self._values = read_only(values if self._transposed else values.T)
        self._reading = np.array([1 / cells.scale, cells.floor / cells.scale], values.dtype)
        self._beta, self._threads = int(beta), threads
        self._with_denominator = cells.has_gaps or beta != 1
        self._tiles = -(-rows // _OWN)
        parts = max(1, min(_ENOUGH_TASKS // self._tiles, columns // _LEAST_PART)) if splits else 1
        self._part_length = round_up(-(-columns // parts), _OTHER)
        self._scratches: dict[int, tuple[np.ndarray, ...]] = {}

    def __call__(self, own: np.ndarray, other: np.ndarray, with_losses: bool) -> Terms:
        rows, rank = own.shape
        parts = -(-len(other) // self._part_length)
        job = self._transposed, self._beta, self._with_denominator, with_losses, self._part_length
        out = np.empty((parts, 1 + self._with_denominator, rows, rank), np.float32), np.zeros((parts, rows))
        board = new_board(self._tiles * parts)

        def work(member: int) -> None:
            if member not in self._scratches:
                self._scratches[member] = _new_scratch(rank)
            _sweep(self._values, self._reading, own, other.ravel(), job, self._scratches[member], board, out)

        run_team(work, min(self._threads, self._tiles * parts, 1 + self._values.size * rank // _WORK_WORTH_A_THREAD))
        sums, losses = (out[0].sum(0), out[1].sum(0)) if parts > 1 else (out[0][0], out[1][0])
        return Terms(sums[0], sums[1] if self._with_denominator else column_sums(other), losses)
