"""The settings of one training run, with nothing left to choose."""

from dataclasses import dataclass

import numpy as np

from boltzkit.rbm.backend.update import Rule
from boltzkit.rbm.inference.annealing import work_of_sweep

Schedule = float | list[float]
"""A number, or one for each epoch, of which the last holds from then on."""

DECAYS = ("linear", "inverse_sqrt", "none")
UNLIMITED_EPOCHS = 10**12
SWEEPS_TO_FORGET = 20  # of a chain that begins at a row
SWEEPS_TO_FILL_GAPS = 3
_WARM_UP = 0.02
_L1_RAMP, _L1_RAMP_UPDATES = 0.3, 3000
_UPDATES_AT_FULL_RATE = 1000  # of "inverse_sqrt"


@dataclass(frozen=True)
class Recipe:
    n_components: int
    method: str
    k: int
    n_chains: int
    n_temperatures: int
    batch_size: int
    n_iter: int
    optimizer: str
    learning_rate: Schedule
    learning_rate_decay: str
    momentum: Schedule
    averaging: float
    centering: bool
    weight_decay: float
    l1: float
    sparsity_target: float | None
    sparsity_cost: float
    most_sparsity_gain: float
    """How far the cost may be raised while the target is missed."""
    learn_sigma: bool
    sigma_learning_rate: Schedule
    fit_intercept: bool = True
    l1_squared: float = 0.0
    whitening: float = 0.0
    """Its strength; see `damped_axes`."""
    first_activity: float | None = None
    """The share of two-valued hidden units that are on at first; by default their type's own."""
    start: str = "independent"
    """Or the name of a solved model."""
    discriminative_weight: float = 0.0
    chain_lifetime: int = 0
    balancing: bool = False
    max_time: float | None = None
    time_share: float = 1.0
    """The part of `max_time` that is left for this run."""
    work_of_trials: float = 0.0

    @property
    def rungs(self) -> int:
        return self.n_temperatures if self.method == "tempering" else 1

    @property
    def is_endless(self) -> bool:
        """Whether it is for `partial_fit`, which may stop at any time."""
        return self.n_iter == UNLIMITED_EPOCHS and not self.max_time

    @property
    def n_kept_chains(self) -> int:
        return 0 if self.method == "cd" else self.n_chains * self.rungs

    def work_of_update(self, n_visible: int, has_gaps: bool = False) -> float:
        """In the units of `work_of_sweep`. The constant stands for the pass over the weights."""
        rows = self.batch_size * (1 + bool(self.discriminative_weight) + has_gaps * (SWEEPS_TO_FILL_GAPS + 1))
        return work_of_sweep(n_visible, self.n_components) * (self.n_chains * (self.k * self.rungs + 0.5) + rows + 50)

    def rule(self) -> Rule:
        return Rule(
            batch_size=int(self.batch_size),
            from_batch=self.method == "cd",
            chain_lifetime=int(self.chain_lifetime if self.method == "pcd" else 0),
            adam=self.optimizer == "adam",
            has_momentum=bool(np.count_nonzero(self.momentum)),
            centering=bool(self.centering and self.fit_intercept),
            fit_intercept=bool(self.fit_intercept),
            learn_sigma=bool(self.learn_sigma),
            weight_decay=float(self.weight_decay),
            has_l1_squared=bool(self.l1_squared),
            sparsity_target=float(self.sparsity_target or 0),
            sparsity_cost=float(self.sparsity_cost if self.sparsity_target else 0),
            discriminative_weight=float(self.discriminative_weight),
        )

    def decay(self, progress: np.ndarray, updates: np.ndarray) -> np.ndarray:
        """The factor on both rates, given the share of the plan done and the number of updates made."""
        if self.learning_rate_decay == "linear":
            return np.asarray(np.clip(np.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)), 0, 1))
        if self.learning_rate_decay == "inverse_sqrt":
            return np.asarray((1 + updates / _UPDATES_AT_FULL_RATE) ** -0.5)
        return np.ones(len(updates))

    def l1_ramp(self, progress: np.ndarray, updates: np.ndarray) -> np.ndarray:
        """L1 comes in gradually: at full strength it would trap the first, tiny weights at zero."""
        return np.asarray(np.minimum(np.maximum(progress / _L1_RAMP, updates / _L1_RAMP_UPDATES), 1) ** 2)


def at_epochs(schedule: Schedule, epochs: np.ndarray) -> np.ndarray:
    return np.array(schedule, ndmin=1).take(epochs.astype(int), mode="clip")


def betas_of(method: str, k: int) -> np.ndarray:
    """The chains' βs in each update. Long-run Gibbs forgets them by starting with a sweep of the base model."""
    return np.array(([0.0, 0.0] if method == "gibbs" else [1.0]) + [1.0] * k)
