"""Runs chains and hidden means of a fixed model on the kernels, a group of rows to a thread."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel
from boltzkit.compute.product import accept_rows, multiply, round_up
from boltzkit.compute.random import derive
from boltzkit.compute.threads import for_each_slice
from boltzkit.compute.vector_math import subkey
from boltzkit.rbm.chains import Chains, Walk, Walked
from boltzkit.rbm.kernels.draw import hidden_means
from boltzkit.rbm.kernels.layout import Ledger, Sheet, new_ledger, new_sheet, pad, sides
from boltzkit.rbm.kernels.sweep import redraw, sweep
from boltzkit.rbm.model import Model

_GROUP = 64  # rows that share each panel of weights while it is in cache
_UNITS_WORTH_A_THREAD = 60_000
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
def _means(visible: Any, hidden: Any, v: Any, h: Any, rows: Any) -> None:
    first, last = rows[0], len(rows)
    accept_rows(v.states, first, last)
    multiply(v.states, first, last, visible.weights, h.states.width, h.inputs)
    hidden_means(hidden, h, rows, first, last, h.states.values)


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

    def _share_out(self, work: Callable[[slice], None], rows: int, sweeps: int, unit: int, threads: int) -> None:
        threads = max(1, min(threads, rows * sweeps * sum(self.widths) // _UNITS_WORTH_A_THREAD))
        most = _GROUP * max(1, 1024 // (sweeps * sum(self.widths) + 128))
        groups = round_up(math.ceil(rows / most), threads)
        for_each_slice(work, rows, round_up(math.ceil(rows / groups), unit), threads)

    def hidden_means(self, take: Callable[[slice], np.ndarray], means: np.ndarray, threads: int) -> None:
        def work(rows: slice) -> None:
            count = rows.stop - rows.start
            with self._sheets(count) as (v, h):
                _put(v, take(rows))
                _means(*self.sides, v, h, np.arange(count))
                means[rows] = h.states.values[:count, : self.widths[1]]

        self._share_out(work, len(means), 1, 1, threads)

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

        self._share_out(work, count, max(1, len(betas) - 1), len(ladder), threads)
        return Walked(Chains(*ends), ledger.log_weights, ledger.swaps)


def _dressed(sheets: tuple[Sheet, Sheet], plan: Walk, rows: slice) -> list[Sheet]:
    """The sheets with the plan's base fields and known units for these rows."""
    v, h = sheets
    if plan.base is not None:
        visible, hidden = (pad(fields[rows] if fields.ndim == 2 else fields[None]) for fields in plan.base)
        v, h = v._replace(base=visible), h._replace(base=hidden)
    return [v if plan.known is None else v._replace(known=pad(plan.known[rows])), h]
