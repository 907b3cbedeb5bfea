"""Parallel trajectory tempering (Béreux and others).

The chains swap states with a reservoir of samples of an earlier model. That is replaced while the two still overlap,
so the modes' weights are handed down from the start of training, where chains could cross between them.
"""

from dataclasses import dataclass

import numpy as np

from boltzkit.compute.random import derive, generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.backend.update import Learner
from boltzkit.rbm.inference.annealing import resample
from boltzkit.rbm.model import Model

_STATES_A_CHAIN, _FIRST_SWEEPS = 10, 20
# Deviations of the reservoir's log-weights. Acceptance would not do: it stays over a half while one mode of two dies.
_SPREAD_TO_FREEZE, _SPREAD_TO_UNDO = 0.3, 0.8
_RECOVERY = 1.1  # of the rate, with each new reservoir


@dataclass
class Trajectory:
    frozen: dict[str, np.ndarray]
    """The parameters that the reservoir's hidden states are samples of."""
    reservoir: np.ndarray
    rate_factor: float = 1.0

    @classmethod
    def begin(cls, engine: Engine, learner: Learner, key: int) -> Trajectory:
        model = learner.model.astype(np.float32)
        return cls(
            model.parameters, _swept(engine, model, learner.chains.repeat(_STATES_A_CHAIN, 0), _FIRST_SWEEPS, key)
        )

    def follow(self, engine: Engine, learner: Learner, k: int, key: int) -> None:
        """Catch up with some updates. If they went too far for that, undo all since the last reservoir was made."""
        spread = self.swap(learner.model, learner.chains, key)
        if spread > _SPREAD_TO_UNDO:
            for name, array in learner.model.parameters.items():
                array[...] = self.frozen[name]
            learner.chains[...] = generator(key).choice(self.reservoir, len(learner.chains), replace=False)
            self.rate_factor /= 2
        elif spread > _SPREAD_TO_FREEZE:
            self.freeze(engine, learner.model, k, key)
            self.rate_factor = min(1.0, _RECOVERY * self.rate_factor)

    def swap(self, model: Model, chains: np.ndarray, key: int) -> float:
        """Offer each chain a state of the reservoir, in place, and return the spread of those states' log-weights.

        The reservoir takes nothing back: chains lag behind their model, and would bias it.
        """
        random = generator(key, "partners")
        offered = random.choice(self.reservoir, len(chains), replace=False)
        gains = self._gains(model, offered)
        chances = np.exp(np.minimum(gains - self._gains(model, chains), 0))
        taken = random.random(len(chains)) < chances
        chains[taken] = offered[taken]
        return float(gains.std())

    def freeze(self, engine: Engine, model: Model, k: int, key: int) -> None:
        """Make the reservoir one of this model's samples: resample it by weight, and let the copies drift apart."""
        model = model.astype(np.float32)
        picks = resample(self._gains(model, self.reservoir), len(self.reservoir), derive(key, "freeze"))
        self.frozen, self.reservoir = model.parameters, _swept(engine, model, self.reservoir[picks], k, key)

    def _gains(self, model: Model, hidden: np.ndarray) -> np.ndarray:
        """In log-probability, from the frozen model to this one, up to a constant."""
        with serial_blas():
            before, now = (each.swapped().free_energy(hidden) for each in (model.with_parameters(self.frozen), model))
        return np.asarray(before - now, float)


def _swept(engine: Engine, model: Model, hidden: np.ndarray, n_sweeps: int, key: int) -> np.ndarray:
    chains = Chains(np.zeros((len(hidden), model.visible.size), np.float32), hidden)
    return np.array(engine.run_chains(model, chains, SweepPlan(np.ones(n_sweeps + 1), key)).chains.hidden, np.float32)
