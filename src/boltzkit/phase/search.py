"""The search for each right-hand side's best minimum, with restarts for those that one start does not settle."""

from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.random import generator
from boltzkit.phase import vamp
from boltzkit.phase.align import distance
from boltzkit.phase.lifting import lifted_start
from boltzkit.phase.problem import Estimate, Problem
from boltzkit.phase.quality import assess, check_held_out, flatness
from boltzkit.phase.spectral import FIRST_STEPS, spectral_start

_COLD, _COLD_ITERATIONS = 0.5, 100
_SAME_MINIMUM = 0.2  # a distance, as a share of the error that noise explains
_NEARLY_REAL = 0.95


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


def witnesses_needed(problem: Problem) -> float:
    """How many starts must end at a minimum to confirm it. With few measurements, all may share a wrong one."""
    ratio = min(len(problem.kept), problem.distinct) / problem.unknowns
    return np.inf if ratio < 4 else 3 if ratio < 5 else 2


def search(problem: Problem, y: np.ndarray) -> Found:
    """Restart each row until it fits clearly, or enough starts agree on its lowest minimum."""
    settings, needed = problem.settings, witnesses_needed(problem)
    measured = settings.device.put(np.take(y, problem.kept, axis=1), np.float32)
    best = first_attempt(problem, measured, settings.method)
    starts, hits = np.ones((2, len(y)), int)
    rows = np.arange(len(y) if problem.is_determined else 0)
    for number in range(settings.restarts):
        rows = rows[~_fits(problem, y[rows], _rows_of(best, rows)) & (hits[rows] < needed)]
        if not len(rows):
            break
        held = _rows_of(best, rows)
        new = _restart(problem, measured[settings.device.put(rows)], held.x, number)
        same = distance(new.x, held.x, problem.is_real) < _SAME_MINIMUM * assess(problem, problem.search, held).error
        lower = new.energy[-1] < held.energy[-1]
        hits[rows] = np.where(same, hits[rows] + 1, np.where(lower, 1, hits[rows]))
        starts[rows] += 1
        _replace(best, rows, new, lower)
    return Found(best.x, _is_exact(problem, best), starts, hits >= needed, *check_held_out(problem, y, best))


def first_attempt(problem: Problem, y: Array, method: str) -> Estimate:
    random = generator(problem.settings.key, "start")
    return _attempt(problem, y, spectral_start(problem.search.orthogonal, y, random, FIRST_STEPS), method)


def _restart(problem: Problem, y: Array, best: np.ndarray, number: int) -> Estimate:
    """Like starts end alike, so two unlike kinds take turns. The one that suits the patterns goes first."""
    settings, basis = problem.settings, problem.search.orthogonal
    random = generator(settings.key, "restart", number)
    if number % 2 != problem.is_real:
        start = lifted_start(basis, y, problem.search.weights(best), random)
    else:
        start = spectral_start(basis, y, random, FIRST_STEPS // 2)
        if settings.method == "vamp":
            start = vamp.run(basis, y, start, settings.search_floor, min(_COLD_ITERATIONS, settings.max_iter), _COLD)
    return _attempt(problem, y, start, settings.method)


def _attempt(problem: Problem, y: Array, start: Array, method: str) -> Estimate:
    frame, estimate = problem.search, _settle(problem, y, start, method)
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


def _fits(problem: Problem, y: np.ndarray, estimate: Estimate) -> np.ndarray:
    clear = assess(problem, problem.search, estimate).clear
    return (clear & check_held_out(problem, y, estimate)[1]) | _is_exact(problem, estimate)


def _is_exact(problem: Problem, estimate: Estimate) -> np.ndarray:
    return estimate.noise <= problem.settings.search_floor


def _rows_of(estimate: Estimate, rows: np.ndarray) -> Estimate:
    x, noise, misfit, converged, energy = estimate
    return Estimate(x[rows], noise[rows], misfit[rows], converged[rows], energy[:, rows])


def _replace(estimate: Estimate, rows: np.ndarray, new: Estimate, chosen: np.ndarray) -> None:
    for part, new_part in zip(estimate[:-1], new[:-1], strict=True):
        part[rows[chosen]] = new_part[chosen]
    estimate.energy[:, rows[chosen]] = new.energy[:, chosen]
