"""Sends work to the kernels where they apply, to array code elsewhere, and shares it between processes."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np

from boltzkit.compute.arrays import like
from boltzkit.compute.device import Device, host
from boltzkit.compute.product import round_up
from boltzkit.compute.random import derive
from boltzkit.compute.ranks import Ranks
from boltzkit.compute.threads import for_each_slice, serial_blas
from boltzkit.rbm.backend import cuda
from boltzkit.rbm.backend.array_updater import ArrayUpdater
from boltzkit.rbm.backend.chains import Chains, Sweeper, SweepPlan, Swept, run_chains
from boltzkit.rbm.backend.device_model import DeviceModel
from boltzkit.rbm.backend.kernels.compiled_model import CompiledModel
from boltzkit.rbm.backend.kernels.layout import has_kernels
from boltzkit.rbm.backend.kernels.runner import GROUP
from boltzkit.rbm.backend.kernels.updater import KernelUpdater
from boltzkit.rbm.backend.shared_updater import SharedUpdater
from boltzkit.rbm.backend.update import Learner, Rule, Updater
from boltzkit.rbm.data.rows import States
from boltzkit.rbm.model import PARAMETERS, Model

_CELLS_A_SLICE, _SLICES_AT_ONCE_ON_A_DEVICE = 250_000, 8
_SLICES_FOR_THREADS = 4


@dataclass(frozen=True)
class Engine:
    threads: int = 1
    compiled: bool = True
    device: Device = field(default_factory=Device)
    ranks: Ranks = field(default_factory=Ranks)

    def _uses_kernels(self, model: Model) -> bool:
        return self.compiled and self.device.is_numpy and has_kernels(model)

    @property
    def _gpu_kernels(self) -> ModuleType | None:
        return cuda.kernels_for(self.device) if self.compiled and self.device.is_cuda else None

    def quick(self, model: Model) -> Model:
        """The model, on the kernels or the device unless it has neither. It then works in single precision."""
        if not self.device.is_numpy:
            return DeviceModel.of(model, self.device)
        return _compiled(model) if self._uses_kernels(model) else model

    def scorer(self, model: Model) -> Model:
        """Where log Z is exact, scores keep double precision. Elsewhere its error is far above their rounding."""
        if "is exact" not in model.prepared:
            model.prepared["is exact"] = model.has_exact_log_partition
        return model if model.prepared["is exact"] else self.quick(model)

    def run_chains(self, model: Model, chains: Chains, plan: SweepPlan, stays: bool = False) -> Swept:
        """With `stays`, the chains may be left on the device, for their next run."""
        count, rungs, ranks = len(chains.visible), len(plan.ladder), self.ranks
        if ranks.size == 1 or count < ranks.size * rungs:
            return self._run_here(model, chains, plan, stays)
        own = ranks.share(count, rungs)
        if not self._uses_kernels(model):  # only the kernels give each chain a stream of its own
            plan = replace(plan, key=derive(plan.key, ranks.rank))
        start = Chains._make(layer if layer is None else layer[own] for layer in chains)
        ends, *records = self._run_here(model, start, plan.part(own, count))
        visible, hidden, log_weights, swaps = (ranks.gather(part, count, rungs) for part in (*ends, *records))
        return Swept(Chains(visible, hidden), log_weights, swaps)

    def _run_here(self, model: Model, chains: Chains, plan: SweepPlan, stays: bool = False) -> Swept:
        if self._uses_kernels(model):
            return _compiled(model).runner.run_chains(chains, plan, self.threads)
        make = kernels.sweeper if (kernels := self._gpu_kernels) else Sweeper
        with serial_blas():
            swept = run_chains(sweeper := make(model.on(self.device), plan, len(chains.visible), self.device), chains)
        return (
            swept
            if stays
            else swept._replace(chains=Chains._make(host(like(states, sweeper.betas)) for states in swept.chains))
        )

    def hidden_means(self, model: Model, states: np.ndarray | States, dtype: Any = np.float32) -> np.ndarray:
        cells = states.cost(model.hidden.size) if isinstance(states, States) else model.size
        quick = self.quick(model)
        return self.by_slices(lambda rows: quick.hidden_means(states[rows]), len(states), cells, dtype)

    def visible_means(self, model: Model, hidden: np.ndarray) -> np.ndarray:
        quick = self.quick(model)
        return self.by_slices(lambda rows: quick.visible_means(hidden[rows]), len(hidden), model.size)

    def updater(self, learner: Learner, rule: Rule, rungs: int) -> Updater:
        average = self.ranks.average if self.ranks.size > 1 else None

        def make(learner: Learner, rule: Rule) -> Updater:
            if self._uses_kernels(learner.model):
                return KernelUpdater(learner, rule, rungs, self.threads, average)
            kind = kernels.GpuUpdater if (kernels := self._gpu_kernels) else ArrayUpdater
            return kind(learner, rule, self.device, average)

        return SharedUpdater(learner, rule, rungs, self.ranks, make) if average else make(learner, rule)

    def run_by_slices(
        self, compute: Callable[[Engine, slice], np.ndarray], n_rows: int, model: Model, dtype: Any
    ) -> np.ndarray:
        """`by_slices` for work that runs chains. Few rows, or a device's, are left for `run_chains` to share out."""
        if (
            n_rows <= _SLICES_FOR_THREADS * rows_a_slice(model.size)
            or not self._uses_kernels(model)
            or self.ranks.size > 1
        ):
            return compute(self, slice(0, n_rows))
        return self.by_slices(functools.partial(compute, replace(self, threads=1)), n_rows, model.size, dtype)

    def by_slices(
        self, compute: Callable[[slice], np.ndarray], n_rows: int, cells_a_row: float, dtype: Any = None
    ) -> np.ndarray:
        """Join the results for slices of rows, which stay in cache and do not depend on the threads."""
        length = rows_a_slice(cells_a_row if self.device.is_numpy else cells_a_row / _SLICES_AT_ONCE_ON_A_DEVICE)
        lock = threading.Lock()
        result: list[np.ndarray] = []

        def work(rows: slice) -> None:
            part = compute(rows)
            with lock:
                if not result:
                    result.append(np.empty((n_rows, *part.shape[1:]), dtype or part.dtype))
            result[0][rows] = part

        with serial_blas():
            if n_rows <= length:
                return np.asarray(compute(slice(0, n_rows)), dtype)
            for_each_slice(work, n_rows, length, self.threads)
        return result[0]


def rows_a_slice(cells_a_row: float) -> int:
    """Whole groups for the kernels, unless the rows are too wide for that."""
    rows = max(1, int(_CELLS_A_SLICE / cells_a_row))
    return min(round_up(rows, GROUP), 4 * rows)


def _compiled(model: Model) -> CompiledModel:
    if "compiled" not in model.prepared:
        arrays = (getattr(model, name) for name in PARAMETERS)
        model.prepared["compiled"] = CompiledModel(model.visible, model.hidden, *arrays)
    return model.prepared["compiled"]
