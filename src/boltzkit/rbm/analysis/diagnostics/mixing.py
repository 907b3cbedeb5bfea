"""Checks how soon Gibbs chains forget where they started.

Many chains start at samples, so each is already in equilibrium, and are looked at after 1, 2, 3, 5, ... sweeps.
That shows a mode that no chain ever leaves, which the series of a single chain would hide.
"""

from dataclasses import dataclass

import numpy as np

from boltzkit.rbm.analysis.diagnostics.evidence import Evidence, some_of
from boltzkit.rbm.analysis.diagnostics.findings import Finding
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.inference.annealing import sweep_cost

_CHAINS, _WORK, _LEAST_SWEEPS, _MOST_SWEEPS = 400, 2e9, 100, 2000
_FORGOTTEN, _SLOW = 0.1, 100


@dataclass(frozen=True)
class Mixing:
    lags: np.ndarray
    """In sweeps, from 0."""
    correlations: np.ndarray
    """With the start, of shape (lags, principal components)."""
    floor: float
    """A correlation that counts as none."""

    @classmethod
    def of(cls, evidence: Evidence) -> Mixing:
        chains = some_of(Table(evidence.samples), _CHAINS, evidence.key).source
        start = _standardised(evidence.project(evidence.units(chains)))
        most = np.clip(_WORK / len(start) / sweep_cost(evidence.model._current().model), _LEAST_SWEEPS, _MOST_SWEEPS)
        lags, found, floor = [0], [np.ones(start.shape[1])], max(_FORGOTTEN, 2 / np.sqrt(len(start)))
        while lags[-1] < int(most) and np.min(found, 0).max() >= floor:
            lags.append(int(min(most, max(lags[-1] + 1, np.ceil(1.5 * lags[-1])))))
            chains = evidence.twin.gibbs(chains, lags[-1] - lags[-2])
            found.append(np.mean(start * _standardised(evidence.project(evidence.units(chains))), 0))
        return cls(np.array(lags), np.array(found), float(floor))

    @property
    def times(self) -> np.ndarray:
        """1 + 2 Σ ρ of each component, up to the first lag at which ρ is lost in the noise."""
        stops = [int(np.r_[rho < self.floor, True].argmax()) + 1 for rho in self.correlations.T]
        areas = [
            np.trapezoid(rho[:stop].clip(0), self.lags[:stop])
            for rho, stop in zip(self.correlations.T, stops, strict=True)
        ]
        return 2 * np.array(areas)

    @property
    def has_forgotten(self) -> bool:
        return bool(self.correlations.min(0).max() < self.floor)


def _standardised(values: np.ndarray) -> np.ndarray:
    """A component that varies only by rounding becomes zero."""
    spreads = values.std(0, dtype=np.float64)
    return (values - values.mean(0, dtype=np.float64)) / np.where(spreads > 1e-4, spreads, np.inf)


def check_mixing(mixing: Mixing) -> Finding:
    time, is_bound = float(mixing.times.max()), not mixing.has_forgotten
    numbers = {"autocorrelation_time": time, "is_lower_bound": is_bound, "n_sweeps": int(mixing.lags[-1])}
    sweeps = f"{float(f'{time:.2g}'):,g} sweep{'s' * (time >= 1.05)}"
    summary = f"The autocorrelation time of Gibbs chains is {'over' if is_bound else 'about'} {sweeps}."
    if is_bound or time > _SLOW:
        advice = (
            "Plain chains are slow to move between modes, as is usual for clustered data. "
            "Draw rows with the default sampler, which weighs the modes, and not from one Gibbs chain."
        )
        return Finding("mixing", "note", summary, advice, numbers)
    return Finding("mixing", "ok", summary, "States of one chain that far apart count as independent.", numbers)
