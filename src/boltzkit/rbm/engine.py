"""Sends work to the kernels where they apply, to array code elsewhere, and shares it between processes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from boltzkit.compute.device import Device, host
from boltzkit.compute.random import derive
from boltzkit.compute.ranks import Ranks
from boltzkit.compute.threads import for_each_slice, serial_blas
from boltzkit.rbm.array_updater import ArrayUpdater
from boltzkit.rbm.chains import Chains, Walk, Walked, walk
from boltzkit.rbm.kernels.updater import KernelUpdater
from boltzkit.rbm.kernels.walker import Walker
from boltzkit.rbm.model import Model
from boltzkit.rbm.shared_updater import SharedUpdater
from boltzkit.rbm.update import Learner, Rule, Updater

_CELLS_A_SLICE, _CELLS_A_SLICE_ON_A_DEVICE = 250_000, 50_000_000


@dataclass(frozen=True)
class Engine:
    threads: int = 1
    compiled: bool = True
    device: Device = field(default_factory=Device)
    ranks: Ranks = field(default_factory=Ranks)

    @property
    def _uses_kernels(self) -> bool:
        return self.compiled and self.device.is_numpy

    def _walker(self, model: Model) -> Walker:
        if "walker" not in model.prepared:
            model.prepared["walker"] = Walker(model)
        return model.prepared["walker"]

    def walk(self, model: Model, chains: Chains, plan: Walk) -> Walked:
        count, rungs, ranks = len(chains.visible), len(plan.ladder), self.ranks
        if ranks.size == 1 or count < ranks.size * rungs:
            return self._walk_here(model, chains, plan)
        own = ranks.share(count, rungs)
        if not self._uses_kernels:  # only the kernels give each chain a stream of its own
            plan = replace(plan, key=derive(plan.key, ranks.rank))
        start = Chains._make(layer if layer is None else layer[own] for layer in chains)
        ends, *records = self._walk_here(model, start, plan.part(own, count))
        visible, hidden, log_weights, swaps = (ranks.gather(part, count, rungs) for part in (*ends, *records))
        return Walked(Chains(visible, hidden), log_weights, swaps)

    def _walk_here(self, model: Model, chains: Chains, plan: Walk) -> Walked:
        if self._uses_kernels:
            return self._walker(model).walk(chains, plan, self.threads)
        with serial_blas():
            return walk(model.on(self.device), chains, plan, self.device)

    def hidden_means(self, model: Model, take: Callable[[slice], np.ndarray], n_rows: int, dtype: Any) -> np.ndarray:
        means, width, there = (
            np.empty((n_rows, model.hidden.size), dtype),
            sum(model.weights.shape),
            model.on(self.device),
        )

        def compute(rows: slice) -> np.ndarray:
            visible = self.device.put(take(rows), None if self.device.is_numpy else np.float32)
            return host(model.hidden.mean(there.hidden_field(visible)))

        if self._uses_kernels:
            self._walker(model).hidden_means(take, means, self.threads)
        else:
            self.fill(means, compute, width, _CELLS_A_SLICE if self.device.is_numpy else _CELLS_A_SLICE_ON_A_DEVICE)
        return means

    def sparse_hidden_means(self, model: Model, states: Any, dtype: Any) -> np.ndarray:
        """For a CSR matrix too wide and thin to be worth expanding."""
        if "single" not in model.prepared:
            model.prepared["single"] = model.astype(np.float32)
        single, means = model.prepared["single"], np.empty((states.shape[0], model.hidden.size), dtype)
        return self.fill(
            means,
            lambda rows: model.hidden.mean(single.hidden_field(states[rows].astype(np.float32))),
            4 * means.shape[1],
        )

    def updater(self, learner: Learner, rule: Rule, rungs: int) -> Updater:
        average = self.ranks.average if self.ranks.size > 1 else None

        def make(learner: Learner, rule: Rule) -> Updater:
            if self._uses_kernels:
                return KernelUpdater(learner, rule, rungs, self.threads, average)
            return ArrayUpdater(learner, rule, self.device, average)

        return SharedUpdater(learner, rule, rungs, self.ranks, make) if average else make(learner, rule)

    def fill(
        self, result: np.ndarray, compute: Callable[[slice], np.ndarray], cells_a_row: int, cells: int = _CELLS_A_SLICE
    ) -> np.ndarray:
        """Fill `result` from array code, in slices that stay in cache and do not depend on the threads."""

        def work(rows: slice) -> None:
            result[rows] = compute(rows)

        with serial_blas():
            for_each_slice(work, len(result), max(1, cells // cells_a_row), self.threads)
        return result
