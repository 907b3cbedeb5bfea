"""Runs chains and hidden means of a fixed model on the kernels, a group of rows to a thread."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel, read_only
from boltzkit.compute.product import accept_rows, multiply, read_row, round_up
from boltzkit.compute.random import derive
from boltzkit.compute.threads import for_each_slice
from boltzkit.compute.vector_math import subkey
from boltzkit.rbm.chains import Chains, Walk, Walked
from boltzkit.rbm.kernels.draw import hidden_means
from boltzkit.rbm.kernels.layout import Ledger, Sheet, new_ledger, new_sheet, pad, sides
from boltzkit.rbm.kernels.sweep import redraw, sweep
from boltzkit.rbm.model import Model

_GROUP = 64  # rows that share each panel of weights while it is in cache
_UNITS_WORTH_A_THREAD, _CELLS_A_SLICE = 200_000, 250_000
_UNITS_A_CALL = 4_000_000  # of one chain's sweeps; Ctrl-C is only seen between calls


@kernel
def _walk(
    visible: Any, hidden: Any, v: Any, h: Any, ledger: Any, rows: int, fresh: bool, betas: Any, ladder: Any, key: Any
) -> None:
    first, never = rows * 0, rows < 0  # constants would each compile another copy of the callees
    accept_rows(v.states, first, rows)
    accept_rows(h.states, first, rows)
    if fresh:
        multiply(v.states, first, rows, visible.weights, h.states.width, h.inputs)
        redraw(hidden, h, ledger, first, rows, ladder, betas[0], subkey(key, first), never)
    sweep(visible, hidden, v, h, ledger, first, rows, betas, ladder, key)


@kernel
def _means(visible: Any, hidden: Any, v: Any, h: Any, numbers: Any, states: Any, means: Any) -> None:
    for start in range(0, len(states), len(numbers)):
        first, count = numbers[0], min(len(numbers), len(states) - start)
        for row in range(count):
            read_row(states, start + row, v.states, row)
        accept_rows(v.states, first, count)
        multiply(v.states, first, count, visible.weights, h.states.width, h.inputs)
        hidden_means(hidden, h, numbers, first, count, h.states.values)
        for row in range(np.uint64(count)):
            for unit in range(np.uint64(h.states.width)):
                means[np.uint64(start) + row, unit] = h.states.values[row, unit]


def _put(sheet: Sheet, states: np.ndarray) -> None:
    incoming, width = sheet.states.incoming, sheet.states.width
    incoming[: len(states), :width] = states
    incoming[: len(states), width:] = 0


class Walker:
    """A model laid out for the kernels. Threads may share one."""

    def __init__(self, model: Model) -> None:
        self.sides = sides(model)
        self.widths = model.weights.shape
        self.spare_sheets: list[tuple[Sheet, Sheet]] = []

    @contextlib.contextmanager
    def _sheets(self, rows: int) -> Iterator[tuple[Sheet, Sheet]]:
        """Reused, because touching fresh memory costs more than a sweep."""
        try:
            sheets = self.spare_sheets.pop()
        except IndexError:
            sheets = None
        if sheets is None or len(sheets[0].inputs) < rows:
            sheets = new_sheet(rows, self.widths[0]), new_sheet(rows, self.widths[1])
        yield sheets
        self.spare_sheets.append(sheets)

    def _team(self, rows: int, sweeps: int, threads: int) -> int:
        return max(1, min(threads, rows * sweeps * sum(self.widths) // _UNITS_WORTH_A_THREAD))

    def hidden_means(self, take: Callable[[slice], np.ndarray], means: np.ndarray, threads: int) -> None:
        def work(rows: slice) -> None:
            states = read_only(np.require(take(rows), np.float32, ["C", "A"]))
            found = means[rows] if means.dtype == np.float32 else np.empty(means[rows].shape, np.float32)
            with self._sheets(size := min(_GROUP, len(states))) as sheets:
                _means(*self.sides, *sheets, np.arange(size), states, found)
            if means.dtype != np.float32:
                means[rows] = found

        length = round_up(max(1, _CELLS_A_SLICE // sum(self.widths)), _GROUP)
        for_each_slice(work, len(means), length, self._team(len(means), 1, threads))

    def walk(self, chains: Chains, plan: Walk, threads: int) -> Walked:
        count = len(chains.visible)
        ends = [np.empty((count, width), np.float32) for width in self.widths]
        ledger = new_ledger(count)
        if plan.streams is not None:
            ledger.streams[:] = plan.streams
        betas, ladder = np.array(plan.betas, np.float64), np.array(plan.ladder, np.float64)
        steps = max(1, _UNITS_A_CALL // sum(self.widths))

        def work(rows: slice) -> None:
            size, entries = rows.stop - rows.start, Ledger._make(column[rows] for column in ledger)
            states = [None if layer is None else layer[rows] for layer in chains]
            with self._sheets(size) as spare:
                sheets = _dressed(spare, plan, rows)
                for start in range(0, max(1, len(betas) - 1), steps):
                    for sheet, state in zip(sheets, states, strict=True):
                        if state is not None:
                            _put(sheet, state)
                    stretch, key = betas[start : start + steps + 1], np.uint64(derive(plan.key, start))
                    _walk(*self.sides, *sheets, entries, size, states[1] is None, stretch, ladder, key)
                    states = [sheet.states.values[:size, : sheet.states.width] for sheet in sheets]
                ends[0][rows], ends[1][rows] = states

        sweeps = max(1, len(betas) - 1)
        team, most = self._team(count, sweeps, threads), _GROUP * max(1, 4096 // (sweeps * sum(self.widths) + 256))
        groups = round_up(math.ceil(count / most), team)
        for_each_slice(work, count, round_up(math.ceil(count / groups), len(ladder)), team)
        return Walked(Chains(*ends), ledger.log_weights, ledger.swaps)


def _dressed(sheets: tuple[Sheet, Sheet], plan: Walk, rows: slice) -> list[Sheet]:
    """The sheets with the plan's base fields and known units for these rows."""
    v, h = sheets
    if plan.base is not None:
        visible, hidden = (pad(fields[rows] if fields.ndim == 2 else fields[None]) for fields in plan.base)
        v, h = v._replace(base=visible), h._replace(base=hidden)
    return [v if plan.known is None else v._replace(known=pad(plan.known[rows])), h]
