"""What an estimate's residual says about its error."""

from typing import NamedTuple

import numpy as np
from scipy import special

from boltzkit.compute.device import host
from boltzkit.phase.basis import Frame
from boltzkit.phase.planes import to_complex, to_planes
from boltzkit.phase.problem import Estimate, Problem

LARGEST_ERROR = 0.25
"""Of an estimate that counts as recovered. It still focuses 94% of the light that the true x would."""

_WRONG_ERROR = 0.35  # a true error that a recovery must not reach by bad luck

# A wrong minimum looks like noise, and like less of it the fewer measurements there are to spare. These
# limits on the residual, for each unit of M/N above 2, are under half the least that one left in simulations.
_CLEAR_FOR_COMPLEX, _CLEAR_FOR_REAL, _MOST_CLEAR = 0.05, 0.0125, 0.25
_SMALL_PROBLEM = 32  # with fewer unknowns, wrong minima come closer still
_EXACT = 1e-8  # a noise variance that no wrong minimum shows
_BY_CHANCE = 1e-3  # how often a residual with few degrees of freedom may understate the noise
_LEAST_SENSITIVITY = 0.02
_HELD_OUT_EXCESS = 4.0


class Quality(NamedTuple):
    error: np.ndarray
    """The relative error of x, if the residual is noise."""
    clear: np.ndarray
    """Whether the residual is too small for a wrong minimum."""


def spare_measurements(frame: Frame) -> int:
    """The residual's degrees of freedom: x has 2N − 1 real numbers that magnitudes can see."""
    return frame.orthogonal.columns.outputs - 2 * frame.orthogonal.columns.inputs + 1


def largest_estimated_error(problem: Problem) -> float:
    """Lower with few unknowns, whose true error scatters widely about the estimate.

    With real patterns most of the error can lie across the fields' common phase, which is half of the directions.
    """
    freedom = problem.unknowns * (1 if problem.is_real else 2)
    scatter = special.fdtri(freedom, max(spare_measurements(problem.final), 1), 1 - _BY_CHANCE)
    return min(LARGEST_ERROR, _WRONG_ERROR / float(np.sqrt(scatter)))


def flatness(problem: Problem, frame: Frame, x: np.ndarray) -> np.ndarray:
    """Σz²/Σ|z|² for real patterns: of size 1 if all fields z share one phase, and then twice its angle."""
    if not problem.is_real:
        return np.zeros(len(x))
    weights = to_complex(host(frame.weights(x))).astype(complex)
    gains = host(frame.orthogonal.gains)
    return np.asarray((weights**2 @ gains) / (np.abs(weights) ** 2 @ gains + 1e-30))


def assess(problem: Problem, frame: Frame, estimate: Estimate) -> Quality:
    measurements, unknowns = frame.orthogonal.columns.outputs, problem.unknowns
    gains, spare = host(frame.orthogonal.gains), max(spare_measurements(frame), 1)
    noise = np.maximum(estimate.noise, 2 * estimate.misfit / spare)
    # Where all fields share a phase, magnitudes feel a change across it only at second order.
    sensitivity = np.minimum(np.abs(1 - np.abs(flatness(problem, frame, estimate.x)) ** 2) + np.sqrt(noise), 1)
    relative = noise / sensitivity / (np.linalg.norm(estimate.x, axis=1).astype(float) ** 2 + 1e-30)
    # Least squares in 2N real unknowns, with a factor for the information that strong noise hides.
    hidden = 1 + 2 * estimate.noise / np.maximum(1 - estimate.noise, 0.01)
    error = np.sqrt(relative * hidden * np.sum(1 / gains) * 2 * max(measurements - unknowns, 1) / spare)
    # Against a typical direction of x, for the mean of 0/1 patterns adds light but tells little.
    typical = relative / np.maximum(sensitivity, _LEAST_SENSITIVITY) * measurements / np.median(gains)
    lucky = special.chdtri(spare, 1 - _BY_CHANCE)
    limit = _clear_residual(min(measurements, problem.distinct), unknowns, problem.is_real)
    small = np.sqrt(typical * spare / lucky) <= limit
    return Quality(np.minimum(error, 1), small | (2 * estimate.misfit / lucky <= _EXACT))


def _clear_residual(measurements: int, unknowns: int, is_real: bool) -> float:
    slope = (_CLEAR_FOR_REAL if is_real else _CLEAR_FOR_COMPLEX) * min(unknowns / _SMALL_PROBLEM, 1)
    return min(slope * (measurements / unknowns - 2), _MOST_CLEAR)


def check_held_out(problem: Problem, y: np.ndarray, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The search's RMS miss on measurements that it never saw (NaN if none), and whether its noise explains that."""
    if not len(problem.held_out):
        return np.full(len(y), np.nan), np.ones(len(y), bool)
    fields = to_complex(problem.spare.forward(to_planes(estimate.x).astype(float)))
    miss = np.mean((y[:, problem.held_out] - np.abs(fields)) ** 2, axis=1)
    spare = spare_measurements(problem.search)
    expected = estimate.misfit / spare * len(problem.kept) / spare + 10 * problem.settings.search_floor
    return np.sqrt(miss), miss <= _HELD_OUT_EXCESS * expected
