"""Other accounts of y, which an estimate must beat: no signal at all, and a signal that the camera distorted.

Some x always mimics a distortion, since 0/1 patterns add up to a steady light and one input of ±1 patterns is one.
What it leaves over looks like noise, but unlike noise it does not average out over more patterns.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.compute.device import host
from boltzkit.compute.random import generator
from boltzkit.phase import vamp
from boltzkit.phase.align import distance
from boltzkit.phase.basis import Basis
from boltzkit.phase.planes import to_complex
from boltzkit.phase.problem import Estimate, Problem
from boltzkit.phase.quality import LARGEST_ERROR, spare_measurements
from boltzkit.phase.spectral import FIRST_STEPS, spectral_start

_BY_CHANCE = 1e-6  # how often noise alone may pass for a signal
_ALIKE, _CLEARLY_BETTER = 5.0, 20.0  # differences of misfit, in noise variances
_CLEAN = 3e-4  # a distortion of any weight leaves more than this share of y's variance unexplained
_FLATTER, _SCATTER = 1.02, 0.25  # y's mean over that of speckle with the same power, and its spread times √M
_DARKEST, _BRIGHTEST = 0.01, 0.1  # a share of the measurements, and of their range
_FIRST_GLOW = 0.1, 0.01  # a glow of zero would stay so
_FRESH_ITERATIONS, _MOST_ITERATIONS, _ROUND, _MOST_MOMENTUM = 60, 600, 15, 0.95
_CAMERA_STEP = 0.2  # short, since the camera's parameters and x can all move y the same way


class _Fit(NamedTuple):
    """y = √(|Ax + stray|² + glow²) + offset, or less among the brightest measurements. x is given by its weights."""

    weights: Array
    stray: Array
    glow: Array
    offset: Array


def has_signal(problem: Problem, y: np.ndarray, estimate: Estimate) -> np.ndarray:
    """Whether each estimate explains its row of y better than a constant does, by an F-test."""
    if not (freedom := 2 * problem.unknowns - 2):  # a lone unknown may rightly give a constant
        return np.ones(len(y), bool)
    spare, explained = _spare(problem), y.var(axis=1, dtype=float) * problem.measurements - estimate.misfit
    return np.asarray(explained / freedom > special.fdtri(freedom, spare, 1 - _BY_CHANCE) * estimate.misfit / spare)


def distorted_error(problem: Problem, y: np.ndarray, estimate: Estimate, error: np.ndarray) -> np.ndarray:
    """Each estimate's relative error, were the truth a distorted signal that fits as well or better; 0 if none does.

    Rows of y have a mean square of 1. `error` is that of noise alone, and rows that it already fails are left at 0.
    """
    spare, found = _spare(problem), np.zeros(len(y))
    # A background and saturation both lower the contrast, so most rows need no second fit.
    is_flat = y.mean(axis=1) > (_FLATTER - _SCATTER / problem.measurements**0.5) * problem.speckle_mean
    rows = np.flatnonzero((error <= LARGEST_ERROR) & is_flat & (estimate.misfit / spare > _CLEAN * y.var(axis=1)))
    if len(rows):
        x, y = estimate.x[rows], y[rows]
        signals, misfits = zip(*(_refine(problem, y, start) for start in _starts(problem, y, x)), strict=True)
        least = np.min([*misfits, estimate.misfit[rows]], axis=0)
        is_plausible = np.array(misfits) <= least * (1 + _ALIKE / spare)
        apart = np.max(is_plausible * [distance(x, signal, problem.is_real) for signal in signals], axis=0)
        # Without a clear gain, the distance is itself mostly noise, which must not count twice.
        is_clear = least < estimate.misfit[rows] * (1 - _CLEARLY_BETTER / spare)
        # With most measurements saturated, every start can share one wrong minimum.
        found[rows] = np.where(_may_clip(y).mean(axis=1) > 0.5, 1, np.hypot(apart, is_clear * error[rows]))
    return found


def _may_clip(y: np.ndarray) -> np.ndarray:
    return np.asarray(y >= (y.max(axis=1) - _BRIGHTEST * np.ptp(y, axis=1))[:, None])


def _spare(problem: Problem) -> int:
    return max(spare_measurements(problem.final), 1)


def _starts(problem: Problem, y: np.ndarray, x: np.ndarray) -> list[_Fit]:
    """The estimate itself, and the solutions for y without its darkest level, taken as a glow and as an offset."""
    dark = 0.999 * np.quantile(y, _DARKEST, axis=1, keepdims=True)
    level, weights = problem.settings.device.put(dark[:, None], problem.settings.dtype), problem.final.weights(x)
    none, no_stray = 0 * level, 0 * weights[:, :, :1]
    return [
        _Fit(weights, no_stray, none + _FIRST_GLOW[0], none),
        _Fit(_solve_afresh(problem, np.sqrt(np.maximum(y**2 - dark**2, 0))), no_stray, level + _FIRST_GLOW[1], none),
        _Fit(_solve_afresh(problem, np.maximum(y - dark, 0)), no_stray, none, level),
    ]


def _solve_afresh(problem: Problem, y: np.ndarray) -> Array:
    settings, basis = problem.settings, problem.final.orthogonal
    size = np.sqrt(np.mean(y**2, axis=1, keepdims=True))
    measured = settings.device.put(y / size, settings.dtype)
    start = spectral_start(basis, measured, generator(settings.key, "rival"), FIRST_STEPS)
    weights = vamp.run(basis, measured, start, settings.search_floor, _FRESH_ITERATIONS)
    return weights * settings.device.put(size[:, None], settings.dtype)


def _refine(problem: Problem, y: np.ndarray, fit: _Fit) -> tuple[np.ndarray, np.ndarray]:
    """Least squares by Nesterov's method, until a round gains less than a noise variance: x, and its misfit."""
    frame, device, xp = problem.final, problem.settings.device, namespace(fit.weights)
    measured, has_offset = device.put(y[:, None]), fit.offset > 0
    may_clip = device.put(_may_clip(y)[:, None])
    earlier, best, rows = fit, xp.asarray(fit.weights, copy=True), device.put(np.arange(len(y)))
    least = xp.full_like(measured[:, 0, 0], xp.inf)
    for first in range(0, _MOST_ITERATIONS, _ROUND):
        known = measured[rows], may_clip[rows], has_offset[rows]
        for iteration in range(first, first + _ROUND):
            momentum = min(iteration / (iteration + 3), _MOST_MOMENTUM)
            ahead = _Fit(*(now + momentum * (now - was) for now, was in zip(fit, earlier, strict=True)))
            earlier, (fit, miss) = fit, _step(frame.orthogonal, ahead, *known)
        misfit = xp.sum(miss[:, 0] ** 2, axis=1)
        gained, going = misfit < least[rows], misfit * (1 + 1 / _spare(problem)) < least[rows]
        best[rows[gained]], least[rows[gained]] = ahead.weights[gained], misfit[gained]
        rows, fit, earlier = rows[going], *(_Fit(*(part[going] for part in each)) for each in (fit, earlier))
        if not len(rows):
            break
    return to_complex(host(frame.rotation.forward(best))), host(least)


def _step(basis: Basis, fit: _Fit, y: Array, may_clip: Array, has_offset: Array) -> tuple[_Fit, Array]:
    """A step down the gradient, and what `fit` missed. A glow of zero stays there."""
    xp, (weights, stray, glow, offset) = namespace(y), fit

    def mean(values: Array) -> Array:
        return xp.mean(values, axis=2, keepdims=True)

    fields = basis.columns.forward(weights) + stray
    light = xp.sqrt(fields[:, :1] ** 2 + fields[:, 1:] ** 2 + (glow**2 + 1e-12))
    miss = y - light - offset
    miss *= ~(may_clip & (miss < 0))
    pull, share = fields * (miss / light), glow / light
    dilution = mean(share**2)  # a strong glow flattens the misfit as a function of x, so steps can be longer
    return _Fit(
        weights + basis.columns.adjoint(pull) / (like(basis.gains, y) * (2 - 2 * dilution).clip(0.01, 1)),
        stray + _CAMERA_STEP * mean(pull),
        glow + _CAMERA_STEP * mean(miss * share) / (dilution + 0.1),
        (offset + _CAMERA_STEP * mean(miss) * has_offset).clip(0),
    ), miss
