"""A Kullback-Leibler sweep that visits only the non-zero cells."""

from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel, subroutine
from boltzkit.compute.product import round_up
from boltzkit.compute.simd import filler, loader, store, sum_lanes
from boltzkit.compute.team import claim, new_board
from boltzkit.compute.threads import run_team
from boltzkit.compute.vector_math import log, maximum
from boltzkit.nmf.cells import Cells
from boltzkit.nmf.terms import Terms, column_sums, least

_WIDTH = 8  # components a vector; ranks are too small to fill longer ones
_BLOCK = 32  # cells whose rows of `other` stay in cache between their two uses
_ROWS_A_TASK = 128
_WORK_WORTH_A_THREAD = 300_000  # cells times components
_TINY = least(32) ** 2
_OWN, _SUM, _RATIOS, _LOGS = range(4)  # rows of a thread's scratch

_load, _fill = loader(_WIDTH), filler(_WIDTH)


@subroutine
def _add_block(matrix: Any, first: int, count: int, other: Any, rank: int, scratch: Any, with_losses: bool) -> float:
    """Add these cells' share to the numerator. Return the sum of their x log(x / model) - x."""
    _, columns, cells = matrix
    for entry in range(np.uint64(count)):
        at, products = np.int64(columns[np.uint64(first) + entry]) * rank, _fill(_TINY)
        for component in range(0, rank, _WIDTH):
            products += _load(scratch, (_OWN, component)) * _load(other, at + component)
        scratch[_RATIOS, entry] = cells[np.uint64(first) + entry] / sum_lanes(products)
    for component in range(0, rank, _WIDTH):
        total = _fill(0.0)
        for entry in range(np.uint64(count)):
            at = np.int64(columns[np.uint64(first) + entry]) * rank
            total += _load(other, at + component) * scratch[_RATIOS, entry]
        store(scratch, (_SUM, component), _load(scratch, (_SUM, component)) + total)
    loss = 0.0
    if with_losses:
        for start in range(0, count, _WIDTH):
            store(scratch, (_LOGS, start), log(maximum(_load(scratch, (_RATIOS, start)), _TINY)))
        for entry in range(np.uint64(count)):
            loss += cells[np.uint64(first) + entry] * (scratch[_LOGS, entry] - 1.0)
    return loss


@kernel
def _sweep(matrix: Any, own: Any, other: Any, totals: Any, scratch: Any, board: Any, out: Any) -> None:
    numerator, losses = out
    starts, (rows, rank), with_losses = matrix[0], own.shape, len(losses) > 0
    for task in range(-(-rows // _ROWS_A_TASK)):
        if not claim(board, task, 1):
            continue
        for row in range(np.uint64(task * _ROWS_A_TASK), np.uint64(min(rows, (task + 1) * _ROWS_A_TASK))):
            loss, end = 0.0, starts[row + np.uint64(1)]
            for component in range(np.uint64(rank)):
                scratch[_OWN, component], scratch[_SUM, component] = own[row, component], 0.0
            for first in range(starts[row], end, _BLOCK):
                loss += _add_block(matrix, first, min(_BLOCK, end - first), other, rank, scratch, with_losses)
            for component in range(np.uint64(rank)):
                numerator[row, component] = scratch[_SUM, component]
            if with_losses:
                for component in range(np.uint64(rank)):
                    loss += np.float64(own[row, component]) * totals[0, component]
                losses[row] = loss


class SparseKernel:
    def __init__(self, cells: Cells, threads: int) -> None:
        rows = cells.values.tocsr()
        scaled = (rows.data / np.float64(cells.scale)).astype(np.float32)
        self._matrix = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), scaled
        self._threads = threads

    def __call__(self, own: np.ndarray, other: np.ndarray, with_losses: bool) -> Terms:
        rows, rank = own.shape
        totals, tasks = column_sums(other), -(-rows // _ROWS_A_TASK)
        # A row's last vector runs on into the next row, where the scratch's zeros cancel it.
        padded = np.concatenate([other.ravel(), np.zeros(_WIDTH, np.float32)])
        out, board = (np.empty_like(own), np.empty(rows * with_losses)), new_board(tasks)

        def work(_: int) -> None:
            scratch = np.zeros((_LOGS + 1, round_up(rank, _BLOCK)), np.float32)
            _sweep(self._matrix, own, padded, totals, scratch, board, out)

        run_team(work, min(self._threads, tasks, 1 + len(self._matrix[2]) * rank // _WORK_WORTH_A_THREAD))
        return Terms(out[0], totals, out[1])
