"""One matrix of patterns made ready, with the settings that all right-hand sides share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.device import Device, host
from boltzkit.compute.random import generator
from boltzkit.compute.threads import for_each_slice
from boltzkit.phase import variational
from boltzkit.phase.basis import Frame, decompose, gram_matrix
from boltzkit.phase.planes import Operator, to_complex

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 16, 64
_SEARCH_TOL = 1e-4  # far below the residual of a wrong minimum, and well within single precision


@dataclass(frozen=True)
class Settings:
    method: str
    tol: float
    max_iter: int
    restarts: int
    key: int
    device: Device
    dtype: Any

    @property
    def search_floor(self) -> float:
        return max(self.tol, _SEARCH_TOL) ** 2


class Estimate(NamedTuple):
    """Where a variational run ended, on the host. `x` is complex, of shape (rows, unknowns)."""

    x: np.ndarray
    noise: np.ndarray
    misfit: np.ndarray
    converged: np.ndarray
    energy: np.ndarray


class Problem:
    """The search for a minimum is in single precision and leaves out a few measurements; the final run has them all."""

    def __init__(self, patterns: np.ndarray, settings: Settings, threads: int) -> None:
        self.settings, self.is_real = settings, not np.iscomplexobj(patterns)
        self.measurements, self.unknowns = patterns.shape
        self.distinct = _count_distinct(patterns)
        self.speckle_mean = float(np.linalg.norm(patterns, axis=1).mean() * np.sqrt(np.pi) / 2)
        """The mean of y for random signals, when its mean square is 1."""
        self.held_out = choose_held_out(self.measurements, self.unknowns)
        gram, spare = gram_matrix(patterns, threads), patterns[self.held_out]
        spectra = map_in_threads(decompose, [gram, gram - spare.conj().T @ spare][: 2 if len(spare) else 1], threads)
        if (rank := spectra[0].rank) < self.unknowns:
            raise ValueError(
                f"A is rank-deficient: its {self.unknowns} columns have rank {rank}, so the measurements cannot "
                "determine x. Remove columns that are zero or repeat others, or add patterns that tell them apart."
            )
        if spectra[-1].gains[0] < spectra[0].gains[0] / 4:  # only the spare patterns see some part of x well
            self.held_out, spectra = self.held_out[:0], spectra[:1]
        self.kept = np.delete(np.arange(self.measurements), self.held_out)
        self.spare = Operator(patterns[self.held_out], Device(), np.float64)

        def frame(plan: tuple[Any, ...]) -> Frame:
            rows, spectrum, dtype = plan
            return Frame(patterns[rows], spectrum, settings.device, dtype, settings.method == "vbem")

        plans = [(slice(None), spectra[0], settings.dtype), (self.kept, spectra[-1], np.float32)]
        alike = len(spectra) == 1 and settings.dtype == np.float32
        frames = map_in_threads(frame, plans[:1] if alike else plans, threads)
        self.final, self.search = frames[0], frames[-1]

    @property
    def is_determined(self) -> bool:
        """Whether a wrong x is unlikely to fit exactly: magnitudes see 2N − 1 real numbers in x."""
        return (self.distinct if self.unknowns > 1 else self.measurements) > 2 * self.unknowns

    def descend(self, frame: Frame, y: Array, weights: Array, floor: float) -> Estimate:
        """A variational run from weights of the orthogonal columns."""
        if frame.original is None:
            fit = variational.run(frame.orthogonal, y, weights, floor, self.settings.max_iter)
            x = frame.rotation.forward(fit.mean)
        else:
            fit = variational.run(frame.original, y, frame.rotation.forward(weights), floor, self.settings.max_iter)
            x = fit.mean
        return Estimate(to_complex(host(x)), *map(host, fit[1:]))


def map_in_threads(work: Callable[[Any], Any], items: list[Any], threads: int) -> list[Any]:
    results = list(items)

    def take(one: slice) -> None:
        results[one] = map(work, items[one])

    for_each_slice(take, len(items), 1, threads)
    return results


def _count_distinct(patterns: np.ndarray) -> int:
    """Multiples of one pattern average out noise, but tell no more about x. They share a ratio of two projections."""
    first, second = np.abs(patterns @ generator("distinct").standard_normal((patterns.shape[1], 2))).T
    ratios = np.sort(np.arctan2(first, second)[second > 0])
    return 1 + int(np.count_nonzero(np.diff(ratios) > 1e-12))


def choose_held_out(measurements: int, unknowns: int) -> np.ndarray:
    """Scattered at random, since patterns often come in a regular order."""
    count = min(_MOST_HELD_OUT, measurements // 16, measurements - 4 * unknowns)
    return generator("held out").choice(measurements, count if count >= _FEWEST_HELD_OUT else 0, replace=False)
