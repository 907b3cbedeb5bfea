"""What the remedies for far-apart modes keep between calls."""

import math
from dataclasses import dataclass, field

import numpy as np

from boltzkit.rbm.train.modes.share_lock import ShareLock

_MOST_SPURIOUS = 48


@dataclass
class Reservoir:
    """A sample of a stream's rows. It is the user's data, so it is never saved."""

    units: np.ndarray
    n_seen: int = 0
    lock: ShareLock | None = None


@dataclass
class ModeState:
    """Owner: `keeper`, and the modules behind it."""

    anchors: np.ndarray | None = None
    lag: float = 0.0
    """The nats a row that the last balancing gained: how far the chains had fallen behind."""
    restarts_at_batch: bool = False
    """Whether each update's chains now start at its batch."""
    next_look: int = 0
    n_looks: int = 0
    spurious: np.ndarray | None = None
    """Hidden states of modes that have no data."""
    best: dict[str, np.ndarray] = field(default_factory=dict)
    """The parameters that scored highest."""
    best_score: float = -math.inf
    last_score: float = math.inf
    work: float = 0.0
    reservoir: Reservoir | None = None

    def keep_spurious(self, hidden: np.ndarray, modes: np.ndarray, is_empty: np.ndarray) -> None:
        """Remember two states of each mode that has no data, lest it grow back unseen."""
        found = [hidden[modes == empty][-2:] for empty in np.flatnonzero(is_empty)]
        self.spurious = np.concatenate([*found, hidden[:0] if self.spurious is None else self.spurious])[
            :_MOST_SPURIOUS
        ]

    def note_score(self, score: float, parameters: dict[str, np.ndarray], may_keep: bool) -> None:
        self.last_score = score
        if may_keep and score > self.best_score:
            self.best, self.best_score = {name: array.copy() for name, array in parameters.items()}, score
