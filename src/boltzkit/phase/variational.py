"""Variational Bayes EM (Drémeau & Krzakala 2015): steps in the phases, the noise and the signal lower one free energy.

The sequential and the full-covariance forms are the same algorithm in two bases. In the eigenvectors of
AᴴA the exact posterior of x, given the phases, factorises, and no weight depends on another.
"""

import math
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.phase import kernels, phases
from boltzkit.phase.basis import Basis
from boltzkit.phase.planes import inner, times_i

_SETTLED = 1e-5  # nats a measurement
_OVERSHOOT = 1.6  # F is quadratic in the mean, so any factor below 2 still lowers it


class State(NamedTuple):
    """An estimate with its best phases."""

    mean: Array
    noise: Array
    misfit: Array
    energy: Array
    pull: Array
    expected_error: Array
    """R, the expected squared error of the complex measurements."""


class Fit(NamedTuple):
    """Where a run ended. `energy` is (iterations, rows), and repeats a row's last value once it has finished."""

    mean: Array
    noise: Array
    misfit: Array
    converged: Array
    energy: Array


def variances(basis: Basis, noise: Array) -> Array:
    """The posterior variance of each row's weights."""
    return noise[:, None] / (basis.gains + noise[:, None])


def evaluate(basis: Basis, y: Array, mean: Array, noise: Array | None, floor: float) -> State:
    """The phase step, and the free energy after it. Without `noise`, it is estimated from the misfit."""
    xp = namespace(y)
    measurements, unknowns = basis.columns.outputs, basis.columns.inputs
    fields = basis.columns.forward(mean)
    misfit = phases.misfit(y, fields)
    if noise is None:
        # Where the noise step would come to rest at low noise; a guess as poor as x = 0 gets the data's power.
        noise = xp.clip(2 * misfit / max(measurements - 2 * unknowns, measurements / 8), floor, 0.5)
    found = phases.infer(y, fields, noise)
    variance = variances(basis, noise)
    error = misfit + xp.sum(basis.gains * variance, axis=1)
    precise = xp.astype(mean, xp.float64)
    from_prior = inner(precise, precise) + xp.sum(variance - xp.log(variance) - 1, axis=1)
    # The blur's share of R/σ² cancels against the phases' entropy, so F has no large terms at large κ.
    energy = measurements * xp.log(math.pi * noise) + error / noise + from_prior - found.log_bessel
    return State(mean, noise, misfit, energy, found.pull, error + noise * found.blur)


def step(basis: Basis, y: Array, state: State, floor: float) -> State:
    """One iteration. Noiseless data would drive the noise variance to zero, and F to −∞, but for `floor`."""
    noise = namespace(y).clip(state.expected_error / y.shape[1], floor, None)
    slope = basis.columns.adjoint(state.pull) - like(noise, y)[:, None, None] * state.mean
    weights = like(1 / (basis.gains + noise[:, None]), y)
    change = _OVERSHOOT * weights[:, None] * slope if basis.gram is None else sweep(basis.gram, weights, slope)
    return evaluate(basis, y, state.mean + change, noise, floor)


def sweep(gram: Array, weights: Array, slope: Array) -> Array:
    """The change in each weight when they take their best values one after another. Overwrites `slope`."""
    if not isinstance(slope, np.ndarray):
        return sweep_reference(gram, weights, slope)
    kernels.sweep(gram, weights, slope)
    return slope


def sweep_reference(gram: Array, weights: Array, slope: Array) -> Array:
    turned = times_i(gram)
    for i in range(slope.shape[2]):
        slope[:, :, i] *= weights[:, i, None]
        slope[:, :, i + 1 :] -= (
            slope[:, :1, i, None] * gram[i, :, i + 1 :] + slope[:, 1:, i, None] * turned[i, :, i + 1 :]
        )
    return slope


def run(basis: Basis, y: Array, mean: Array, floor: float, max_iter: int) -> Fit:
    """Iterate each row until F settles or the noise variance reaches `floor`. The start counts as an iteration."""
    xp = namespace(y)
    state = evaluate(basis, y, mean, None, floor)
    mean, noise, misfit, energy = (xp.asarray(part, copy=True) for part in state[:4])
    rows, history = xp.arange(y.shape[0], device=y.device), [state.energy]
    converged = xp.zeros_like(rows, dtype=xp.bool)
    going = ~converged
    for _ in range(max_iter - 1):
        if not xp.all(going):
            rows, y, state = rows[going], y[going], State(*(part[going] for part in state))
            if rows.shape[0] == 0:
                break
        before, state = state.energy, step(basis, y, state, floor)
        # Only rounding can raise F. It ends the run, and the step is dropped.
        fell = state.energy <= before
        for kept, part in zip((mean, noise, misfit, energy), state[:4], strict=True):
            kept[rows[fell]] = part[fell]
        history.append(xp.asarray(energy, copy=True))
        going = (before - state.energy > _SETTLED * y.shape[1]) & (state.noise > floor)
        converged[rows] = ~going
    return Fit(mean, noise, misfit, converged, xp.stack(history))
