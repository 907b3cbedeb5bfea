"""Holds the modes' shares steady between two weighings, at the cost of scoring a few rows."""

from dataclasses import dataclass, field

import numpy as np

from boltzkit.rbm.model import Model

_ROWS_A_MODE = 24


@dataclass
class ShareLock:
    """A mode's log-mass is the mean of its rows' plus its entropy, and the entropy changes slowly."""

    units: np.ndarray
    averages: np.ndarray
    """A row for each mode, which takes the mean over its rows less the mean over the modes."""
    levels: np.ndarray = field(init=False)

    @classmethod
    def of(cls, model: Model, units: np.ndarray, homes: np.ndarray) -> ShareLock | None:
        if not np.ptp(homes):
            return None
        chosen = np.concatenate([np.flatnonzero(homes == home)[:_ROWS_A_MODE] for home in np.unique(homes)])
        members = homes[chosen] == np.unique(homes)[:, None]
        shares = members / members.sum(1, keepdims=True)
        lock = cls(units[chosen], shares - shares.mean(0))
        lock.levels = lock.averages @ model.free_energy(model.visible.states_of(lock.units))
        return lock

    def correction(self, model: Model) -> dict[str, np.ndarray]:
        """The least change of the biases that undoes the drift."""
        states = model.visible.states_of(self.units)
        drift = self.averages @ model.free_energy(states) - self.levels
        slopes = self.averages @ np.column_stack([states, model.hidden_means(states)])
        visible, hidden = np.split(np.linalg.lstsq(slopes, drift, rcond=0.05)[0], [model.visible.size])
        return {"visible_bias": visible, "hidden_bias": hidden}
