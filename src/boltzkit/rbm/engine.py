"""Sends work to the kernels where they apply, and to array code elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from boltzkit.compute.threads import for_each_slice, serial_blas
from boltzkit.rbm.chains import Chains, Walk, Walked, walk
from boltzkit.rbm.kernels.layout import has_kernels
from boltzkit.rbm.kernels.updater import KernelUpdater
from boltzkit.rbm.kernels.walker import Walker
from boltzkit.rbm.model import Model
from boltzkit.rbm.update import ArrayUpdater, Learner, Rule

_CELLS_A_SLICE = 250_000


@dataclass(frozen=True)
class Engine:
    threads: int = 1
    compiled: bool = True

    def _walker(self, model: Model) -> Walker | None:
        if not (self.compiled and has_kernels(model)):
            return None
        if "walker" not in model.prepared:
            model.prepared["walker"] = Walker(model)
        walker: Walker = model.prepared["walker"]
        return walker

    def walk(self, model: Model, chains: Chains, plan: Walk) -> Walked:
        if walker := self._walker(model):
            return walker.walk(chains, plan, self.threads)
        with serial_blas():
            return walk(model, chains, plan)

    def hidden_means(self, model: Model, take: Callable[[slice], np.ndarray], n_rows: int, dtype: Any) -> np.ndarray:
        means = np.empty((n_rows, model.hidden.size), dtype)
        if walker := self._walker(model):
            walker.hidden_means(take, means, self.threads)
        else:
            self.fill(means, lambda rows: model.hidden.mean(model.hidden_field(take(rows))), sum(model.weights.shape))
        return means

    def updater(self, learner: Learner, rule: Rule, rungs: int) -> ArrayUpdater | KernelUpdater:
        if self.compiled and has_kernels(learner.model):
            return KernelUpdater(learner, rule, rungs, self.threads)
        return ArrayUpdater(learner, rule)

    def fill(self, result: np.ndarray, compute: Callable[[slice], np.ndarray], cells_a_row: int) -> np.ndarray:
        """Fill `result` from array code, in slices that stay in cache and do not depend on the threads."""

        def work(rows: slice) -> None:
            result[rows] = compute(rows)

        with serial_blas():
            for_each_slice(work, len(result), max(1, _CELLS_A_SLICE // cells_a_row), self.threads)
        return result
