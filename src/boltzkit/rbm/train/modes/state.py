"""What the weighing of modes keeps between calls."""

from dataclasses import dataclass

import numpy as np

from boltzkit.rbm.train.modes.share_lock import ShareLock

_MOST_SPURIOUS = 48


@dataclass
class ModeState:
    """Owner: `keeper`, and the modules behind it."""

    anchors: np.ndarray | None = None
    lag: float = 0.0
    """The nats a row that the modes' shares were off by at the end: how far the chains had fallen behind."""
    next_look: int = 0
    spurious: np.ndarray | None = None
    """Hidden states of modes that have no data."""
    work: float = 0.0
    lock: ShareLock | None = None
    """Of a stream. It holds rows, so it is never saved."""

    def keep_spurious(self, hidden: np.ndarray, modes: np.ndarray, is_empty: np.ndarray) -> None:
        """Remember two states of each mode that has no data, lest it grow back unseen."""
        found = [hidden[modes == empty][-2:] for empty in np.flatnonzero(is_empty)]
        earlier = hidden[:0] if self.spurious is None else self.spurious
        self.spurious = np.concatenate([*found, earlier])[:_MOST_SPURIOUS]
