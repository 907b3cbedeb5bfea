"""Whether each right-hand side was recovered, and the likely cause if not.

A residual alone cannot tell noise from a wrong minimum, or see that two signals give the same
magnitudes. Trials can: noiseless problems with known answers, on the user's own patterns.
"""

from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import namespace
from boltzkit.compute.device import host
from boltzkit.compute.random import generator
from boltzkit.phase.align import distance
from boltzkit.phase.problem import Problem
from boltzkit.phase.quality import assess, largest_estimated_error
from boltzkit.phase.search import first_attempt, witnesses_needed

RECOVERED, NOISE, POOR_START, TOO_FEW, UNFINISHED, DISTORTED = (
    "recovered",
    "noise",
    "poor start",
    "too few measurements",
    "unfinished",
    "distorted",
)
ADVICE = {
    RECOVERED: "the fit is too good for a wrong answer, or several starts agree on it",
    NOISE: "too much, or a background swamps the signal; add light or patterns, and check whether y holds intensities",
    POOR_START: "the search may have missed the best fit; allow more restarts, or add patterns",
    TOO_FEW: "these patterns do not determine x, or not for this method; add different ones",
    UNFINISHED: "the free energy was still falling; allow more iterations",
    DISTORTED: "another x fits as well with a background or saturation; subtract a dark frame, or expose for less",
}

_WRONG = 0.05
_RELIABLE = 0.5  # the share of trials that one start must solve before agreeing starts are believed
_UNLUCKY = 0.02  # a chance that every start missed, above which that is the likely cause


class Evidence(NamedTuple):
    """What is known of each right-hand side."""

    converged: np.ndarray
    error: np.ndarray
    clear: np.ndarray
    confirmed: np.ndarray
    predicts: np.ndarray
    starts: np.ndarray
    distorted_error: np.ndarray

    @property
    def whole_error(self) -> np.ndarray:
        return np.asarray(np.clip(self.distorted_error, self.error, 1))


def is_ambiguous(problem: Problem) -> bool:
    """Whether a wrong x can fit as well as the right one, as with repeated patterns or separate groups of inputs."""
    if not problem.is_determined:
        return True
    error, expected, clear = _trial(problem, 4, "vamp")
    return bool(np.any(clear & (error > np.maximum(_WRONG, 10 * expected))))


def judge(problem: Problem, evidence: Evidence, ambiguous: bool) -> np.ndarray:
    if ambiguous:
        return np.full(len(evidence.error), TOO_FEW)
    largest = largest_estimated_error(problem)
    accurate = evidence.converged & evidence.predicts & (evidence.whole_error <= largest)
    if np.all(accurate & evidence.clear):
        return np.full(len(evidence.error), RECOVERED)
    error, _, clear = _trial(problem, 16, problem.settings.method)
    solved = np.count_nonzero(clear | (error < _WRONG))
    success = (solved + 1) / (len(error) + 2)
    believed = evidence.clear | (evidence.confirmed & (success > _RELIABLE))
    unlucky = (1 - success) ** evidence.starts > _UNLUCKY
    scarce = success < 0.25 or (np.isinf(witnesses_needed(problem)) or success <= _RELIABLE) & (evidence.starts > 1)
    causes = {
        RECOVERED: accurate & believed,
        UNFINISHED: ~evidence.converged,
        TOO_FEW: ~believed & scarce,
        DISTORTED: believed & (evidence.distorted_error > largest),
        POOR_START: (~believed & unlucky) | (evidence.error <= largest),
    }
    return np.select(list(causes.values()), list(causes), NOISE)


def _trial(problem: Problem, count: int, method: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true error of one start on random signals, with the error and the clarity that its residual claims."""
    frame = problem.search
    signals = (
        generator(problem.settings.key, "trial").standard_normal((count, problem.unknowns, 2)).view(complex)[..., 0]
    )
    fields = frame.orthogonal.columns.forward(frame.weights(signals))
    xp = namespace(fields)
    y = xp.hypot(fields[:, 0], fields[:, 1])
    scale = xp.sqrt(xp.mean(y * y, axis=1))[:, None]
    estimate = first_attempt(problem, y / scale, method)
    return distance(estimate.x * host(scale), signals, problem.is_real), *assess(problem, frame, estimate)
