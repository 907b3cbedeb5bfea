"""Runs chains of a fixed model on the kernels, a group of rows to a thread."""

import contextlib
import math
from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel
from boltzkit.compute.product import accept_rows, multiply, round_up
from boltzkit.compute.random import derive
from boltzkit.compute.threads import for_each_slice
from boltzkit.compute.vector_math import subkey
from boltzkit.rbm.backend.chains import Chains, SweepPlan, Swept
from boltzkit.rbm.backend.kernels.layout import Ledger, Sheet, new_ledger, new_sheet, pad, sides
from boltzkit.rbm.backend.kernels.sweep import redraw, sweep
from boltzkit.rbm.model import Model

GROUP = 64  # rows that share each panel of weights while it is in cache
_UNITS_WORTH_A_THREAD = 200_000
_UNITS_A_CALL = 4_000_000  # of one chain's sweeps; Ctrl-C is only seen between calls


@kernel
def _run_chains(
    visible: Any, hidden: Any, v: Any, h: Any, ledger: Any, rows: int, fresh: bool, betas: Any, ladder: Any, key: Any
) -> None:
    first, never = rows * 0, rows < 0  # constants would each compile another copy of the callees
    accept_rows(v.states, first, rows)
    if fresh:
        multiply(v.states, first, rows, visible.weights, h.states.width, h.inputs)
        redraw(hidden, h, ledger, first, rows, ladder, betas[0], subkey(key, first), never)
    else:
        accept_rows(h.states, first, rows)
    sweep(visible, hidden, v, h, ledger, first, rows, betas, ladder, key)


def _put(sheet: Sheet, states: np.ndarray) -> None:
    incoming, width = sheet.states.incoming, sheet.states.width
    incoming[: len(states), :width] = states
    incoming[: len(states), width:] = 0


class ChainRunner:
    """A model laid out for the kernels. Threads may share one."""

    def __init__(self, model: Model) -> None:
        self.sides = sides(model)
        self.widths = model.weights.shape
        self.spare_sheets: list[tuple[Sheet, Sheet]] = []

    def borrow(self, rows: int) -> tuple[Sheet, Sheet]:
        """Sheets to append to `spare_sheets` afterwards: touching fresh memory costs more than a sweep."""
        with contextlib.suppress(IndexError):
            if len((sheets := self.spare_sheets.pop())[0].inputs) >= rows:
                return sheets
        return new_sheet(rows, self.widths[0]), new_sheet(rows, self.widths[1])

    def run_chains(self, chains: Chains, plan: SweepPlan, threads: int) -> Swept:
        count = len(chains.visible)
        ends = [np.empty((count, width), np.float32) for width in self.widths]
        ledger = new_ledger(count)
        if plan.streams is not None:
            ledger.streams[:] = plan.streams
        betas, ladder = np.array(plan.betas, np.float64), np.array(plan.ladder, np.float64)
        sweeps, steps = max(1, len(betas) - 1), max(1, _UNITS_A_CALL // sum(self.widths))

        def work(rows: slice) -> None:
            size, entries = rows.stop - rows.start, Ledger._make(column[rows] for column in ledger)
            states = [None if layer is None else layer[rows] for layer in chains]
            sheets = _dressed(spare := self.borrow(size), plan, rows)
            for start in range(0, sweeps, steps):
                for sheet, state in zip(sheets, states, strict=True):
                    if state is not None:
                        _put(sheet, state)
                stretch, key = betas[start : start + steps + 1], np.uint64(derive(plan.key, start))
                _run_chains(*self.sides, *sheets, entries, size, states[1] is None, stretch, ladder, key)
                states = [sheet.states.values[:size, : sheet.states.width] for sheet in sheets]
            ends[0][rows], ends[1][rows] = states
            self.spare_sheets.append(spare)

        team = max(1, min(threads, count * sweeps * sum(self.widths) // _UNITS_WORTH_A_THREAD))
        most = GROUP * max(1, 4096 // (sweeps * sum(self.widths) + 256))
        groups = round_up(math.ceil(count / most), team)
        for_each_slice(work, count, round_up(math.ceil(count / groups), len(ladder)), team)
        return Swept(Chains(*ends), ledger.log_weights, ledger.swaps)


def _dressed(sheets: tuple[Sheet, Sheet], plan: SweepPlan, rows: slice) -> list[Sheet]:
    """The sheets with the plan's base fields and known units for these rows."""
    v, h = sheets
    if plan.base is not None:
        visible, hidden = (pad(fields[rows] if fields.ndim == 2 else fields[None]) for fields in plan.base)
        v, h = v._replace(base=visible), h._replace(base=hidden)
    return [v if plan.known is None else v._replace(known=pad(plan.known[rows])), h]
