"""The search for each right-hand side's best minimum, with restarts for those that one start does not settle."""

from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.random import generator
from boltzkit.phase import vamp
from boltzkit.phase.align import distance
from boltzkit.phase.problem import Estimate, Problem
from boltzkit.phase.quality import assess, check_held_out, flatness, spare_measurements
from boltzkit.phase.spectral import spectral_start

_FIRST_STEPS, _LATER_STEPS = 6, 3  # of Lanczos; restarts must be free to end somewhere else
_SAME_MINIMUM = 0.2  # a distance, as a share of the error that noise explains
_NEARLY_REAL = 0.95
_WITNESSES = 3


class Found(NamedTuple):
    """The best minimum of each row."""

    x: np.ndarray
    exact: np.ndarray
    starts: np.ndarray
    confirmed: np.ndarray
    """Whether enough starts ended there."""
    held_out_residual: np.ndarray
    predicts: np.ndarray
    """Whether it predicts the held-out measurements as well as it should."""


def search(problem: Problem, y: np.ndarray) -> Found:
    """Stop early for a row that fits clearly, or whose first starts all agree. Any disagreement uses every restart."""
    measured = problem.settings.device.put(np.take(y, problem.kept, axis=1), np.float32)
    best = attempt(problem, measured, 0, problem.settings.method)
    starts, hits = np.ones((2, len(y)), int)
    hopeless = spare_measurements(problem.search) <= 1
    rows = np.arange(0 if hopeless else len(y))
    for number in range(1, problem.settings.restarts + 1):
        held = _rows_of(best, rows)
        quality = assess(problem, problem.search, held)
        fits = (quality.clear & check_held_out(problem, y[rows], held)[1]) | _is_exact(problem, held)
        doubted = ~fits & ~((hits[rows] == number) & (number >= _WITNESSES))
        rows, error = rows[doubted], quality.error[doubted]
        if not len(rows):
            break
        new = attempt(problem, measured[problem.settings.device.put(rows)], number, problem.settings.method)
        same = distance(new.x, best.x[rows], problem.is_real) < _SAME_MINIMUM * error
        better = new.energy[-1] < best.energy[-1, rows]
        hits[rows] = np.where(same, hits[rows] + 1, np.where(better, 1, hits[rows]))
        starts[rows] += 1
        _replace(best, rows, new, better)
    return Found(best.x, _is_exact(problem, best), starts, hits >= _WITNESSES, *check_held_out(problem, y, best))


def attempt(problem: Problem, y: Array, number: int, method: str) -> Estimate:
    """From one spectral start to a minimum."""
    frame, random = problem.search, generator(problem.settings.key, "start", number)
    start = spectral_start(frame.orthogonal, y, random, _LATER_STEPS if number else _FIRST_STEPS)
    estimate = _settle(problem, y, start, method)
    # With real patterns, a real x is approached ever more slowly, except from a real start.
    flat = flatness(problem, frame, estimate.x)
    rows = np.flatnonzero(np.abs(flat) > _NEARLY_REAL)
    if len(rows):
        real = (estimate.x[rows] * np.exp(-0.5j * np.angle(flat[rows]))[:, None]).real
        start = frame.weights(real)
        new = _settle(problem, y[problem.settings.device.put(rows)], start, method)
        _replace(estimate, rows, new, _is_exact(problem, new) | (new.misfit < estimate.misfit[rows]))
    return estimate


def _settle(problem: Problem, y: Array, weights: Array, method: str) -> Estimate:
    floor = problem.settings.search_floor
    if method == "vamp":
        weights = vamp.run(problem.search.orthogonal, y, weights, floor, problem.settings.max_iter)
    estimate = problem.descend(problem.search, y, weights, floor)
    return estimate._replace(energy=estimate.energy[-1:])


def _is_exact(problem: Problem, estimate: Estimate) -> np.ndarray:
    return estimate.noise <= problem.settings.search_floor


def _rows_of(estimate: Estimate, rows: np.ndarray) -> Estimate:
    x, noise, misfit, converged, energy = estimate
    return Estimate(x[rows], noise[rows], misfit[rows], converged[rows], energy[:, rows])


def _replace(estimate: Estimate, rows: np.ndarray, new: Estimate, chosen: np.ndarray) -> None:
    for part, new_part in zip(estimate[:-1], new[:-1], strict=True):
        part[rows[chosen]] = new_part[chosen]
    estimate.energy[:, rows[chosen]] = new.energy[:, chosen]
