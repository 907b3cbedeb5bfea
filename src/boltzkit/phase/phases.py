"""The posterior of the lost phases: von Mises, with concentration κ = 2y|z|/σ² and mean length ρ = I₁(κ)/I₀(κ)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.phase import kernels

_ASYMPTOTIC = 1e4  # beyond this κ, a series gives 1 − ρ more accurately than the subtraction does


class Phases(NamedTuple):
    """What other steps need from the phases. All but `pull` are sums over a row, in double precision."""

    pull: Array
    """ȳ − z, where ȳ = yρ z/|z| is the mean of the measurement with its phase restored."""
    blur: Array
    """Σ κ(1 − ρ). The expected squared distance of the measurements from z is misfit + σ² · blur."""
    variance: Array
    """Σ y²(1 − ρ²)."""
    log_bessel: Array
    """Σ log I₀(κ) − κ."""


def misfit(y: Array, z: Array) -> Array:
    """Σ (y − |z|)² for each row, in double precision."""
    if not isinstance(y, np.ndarray):
        return misfit_reference(y, z)
    sums = np.empty(len(y))
    kernels.misfit(y, z, np.empty_like(y[0]), np.empty(16), sums)
    return sums


def infer(y: Array, z: Array, noise: Array) -> Phases:
    """The phases, given the fields z and each row's noise variance."""
    if not isinstance(y, np.ndarray):
        return infer_reference(y, z, noise)
    pull, sums, terms = np.empty_like(z), np.empty((3, len(y))), np.empty((8, y.shape[1]), y.dtype)
    series, numbers = kernels.bessel_series(y.dtype), kernels.constants(y.dtype)
    kernels.infer(y, z, like(2 / noise, y), series, numbers, terms, np.empty(16), pull, sums)
    return Phases(pull, *sums)


def misfit_reference(y: Array, z: Array) -> Array:
    xp = namespace(y)
    return xp.sum(xp.astype(y - xp.hypot(z[:, 0], z[:, 1]), xp.float64) ** 2, axis=1)


def infer_reference(y: Array, z: Array, noise: Array) -> Phases:
    xp = namespace(y)
    size = xp.astype(xp.clip(xp.hypot(z[:, 0], z[:, 1]), xp.finfo(z.dtype).tiny ** 0.5, None), xp.float64)
    kappa = 2 * y * size / noise[:, None]
    bessel, gap = scaled_bessel_and_gap(kappa)
    doubt = y * gap
    pull = z * like((y - size - doubt) / size, z)[:, None]
    return Phases(pull, *(xp.sum(terms, axis=1) for terms in (kappa * gap, doubt * (2 * y - doubt), xp.log(bessel))))


def scaled_bessel_and_gap(kappa: Array) -> tuple[Array, Array]:
    """e^−κ I₀(κ) and 1 − ρ. I₀ itself overflows at κ = 713, and ρ itself rounds to 1."""
    xp = namespace(kappa)
    functions = special if xp is np else xp.special
    bessel = functions.i0e(kappa)
    inverse = 1 / xp.clip(kappa, _ASYMPTOTIC, None)
    series = inverse * (1 / 2 + inverse * (1 / 8 + inverse / 8))
    return bessel, xp.where(kappa > _ASYMPTOTIC, series, 1 - functions.i1e(kappa) / bessel)
