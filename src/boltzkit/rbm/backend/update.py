"""What parameter updates take, and what they change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.rbm.model import Base, Model

ACTIVITY_DECAY = 0.9
SQUARE_DECAY = 0.999
ADAM_EPSILON = 1e-8
LEAST_ACTIVITY_VARIANCE = 1e-4


class Rule(NamedTuple):
    """How every update of a training run is made."""

    batch_size: int
    from_batch: bool
    chain_lifetime: int
    """Updates after which a persistent chain starts again at a row of the batch; 0 for never."""
    adam: bool
    has_momentum: bool
    centering: bool
    fit_intercept: bool
    learn_sigma: bool
    weight_decay: float
    has_l1_squared: bool
    sparsity_target: float
    sparsity_cost: float
    discriminative_weight: float
    """Of log p(label | the rest), where the label is the last categorical variable."""

    def during(self, run: Run) -> Rule:
        return self._replace(sparsity_cost=self.sparsity_cost * run.sparsity_gain)


class Run(NamedTuple):
    """Consecutive updates. Update t learns from rows[order[starts[t] : starts[t + 1]]]."""

    rows: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    rates: np.ndarray
    """A row for each update: its rate, rate for σ, momentum, L1 and squared L1."""
    betas: np.ndarray
    """The chains' βs in each update."""
    ladder: np.ndarray
    base: Base
    key: int
    first_step: int
    sparsity_gain: float = 1.0
    """A factor on the rule's sparsity cost."""


@dataclass
class Learner:
    """All that updates change, in place. Visible arrays have one entry a unit."""

    model: Model
    floors: dict[str, Array]
    """Of the units' own parameters."""
    visible_offset: Array
    activity: Array
    """The hidden units' running mean on the data."""
    chains: Array
    """The hidden states in which the last update left the chains."""
    velocities: dict[str, Array]
    squares: dict[str, Array]
    mask: Array = None
    """Like the weights: 0 for one that is held at zero, and 1 elsewhere."""
    damped_axes: Array = None
    """A, with a column for each visible unit. Whitening multiplies the centred gradient by 1 - AᵀA."""

    @classmethod
    def of(cls, model: Model, floors: dict[str, Array], visible_offset: Array, mask: Array = None) -> Learner:
        """Of a float32 copy, without chains and without an optimiser's memory."""
        floors, hidden = (
            {name: np.array(floor, np.float32) for name, floor in floors.items()},
            np.zeros(model.hidden.size, np.float32),
        )
        return cls(model.astype(np.float32), floors, visible_offset, hidden, hidden[None][:0].copy(), {}, {}, mask)

    def arrays(self) -> list[Array]:
        named = self.model.parameters, self.floors, self.velocities, self.squares
        others = self.visible_offset, self.activity, self.chains, self.mask, self.damped_axes
        present = (array for array in others if array is not None)
        return [*(arrays[name] for arrays in named for name in sorted(arrays)), *present]


Average = Callable[[Array], None]
"""Replaces an array by its mean over the processes of a job."""


class Updater(Protocol):
    """Between `begin` and `end`, nothing else may read or change the learner."""

    def begin(self) -> None: ...

    def run(self, run: Run) -> None: ...

    def end(self) -> np.ndarray:
        """Return the chains' summed swap probabilities."""
