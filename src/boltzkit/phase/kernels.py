"""Compiled forms of the two steps that are not matrix products, in either precision.

They are plain loops that LLVM turns into vector code for the processor at hand. Every constant comes
from an array, because a literal would turn single-precision arithmetic into double.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from boltzkit.compute.jit import inline, kernel

_KNEE = 7.0  # u = knee / (knee + κ) maps every κ into (0, 1]
_DEGREES = {4: 15, 8: 31}  # by bytes a number: I₀ is right to 1e-6 and 1e-12, and 1 − ρ to 2e-5 and 1e-10
_LANES = 16
_FACTORS = 16  # multiplied before one logarithm is taken; each is above 1e-18


@functools.cache
def bessel_series(dtype: np.dtype) -> np.ndarray:
    """Polynomials in 2u − 1, highest power first, for e^−κ I₀(κ) / u^½ and e^−κ (I₀(κ) − I₁(κ)) / u^1½."""

    def smooth_parts(t: np.ndarray) -> np.ndarray:
        u = (t + 1) / 2
        kappa = _KNEE / u - _KNEE
        return np.stack([special.i0e(kappa) / u**0.5, (special.i0e(kappa) - special.i1e(kappa)) / u**1.5], axis=1)

    degree = _DEGREES[dtype.itemsize]
    nodes = chebyshev.chebpts1(degree + 1)
    powers = [chebyshev.cheb2poly(series) for series in chebyshev.chebfit(nodes, smooth_parts(nodes), degree).T]
    return np.array(powers, dtype)[:, ::-1].copy()


def constants(dtype: np.dtype) -> tuple[Any, ...]:
    return tuple(np.array([1, _KNEE, np.finfo(dtype).tiny], dtype))


@inline
def _sum(values: Any, lanes: Any) -> float:
    """In double precision, and in an order that does not depend on the processor."""
    whole = len(values) // _LANES * _LANES
    lanes[:] = 0.0
    for first in range(0, whole, _LANES):
        for lane in range(_LANES):
            lanes[lane] += values[np.uint64(first + lane)]
    total = 0.0
    for lane in range(_LANES):
        total += lanes[lane]
    for at in range(whole, len(values)):
        total += values[at]
    return total


@inline
def _sum_of_logs(values: Any) -> float:
    total = 0.0
    for first in range(0, len(values), _FACTORS):
        product = 1.0
        for at in range(first, min(first + _FACTORS, len(values))):
            product *= values[np.uint64(at)]
        total += math.log(product)
    return total


@kernel
def misfit(y: Any, z: Any, terms: Any, lanes: Any, sums: Any) -> None:
    """See `phases.misfit`."""
    for row in range(len(y)):
        for m in range(y.shape[1]):
            difference = y[row, m] - np.sqrt(z[row, 0, m] * z[row, 0, m] + z[row, 1, m] * z[row, 1, m])
            terms[m] = difference * difference
        sums[row] = _sum(terms, lanes)


@inline
def _polynomial(series: Any, points: Any, values: Any) -> None:
    """Horner's rule, four terms a pass: a loop over terms inside the loop over points would not vectorise."""
    values[:] = 0
    for first in range(0, len(series), 4):
        a, b, c, d = series[first], series[first + 1], series[first + 2], series[first + 3]
        for m in range(len(points)):
            t = points[m]
            values[m] = (((values[m] * t + a) * t + b) * t + c) * t + d


@kernel
def infer(
    y: Any, z: Any, sharpness: Any, series: Any, numbers: Any, terms: Any, lanes: Any, pull: Any, sums: Any
) -> None:
    """See `phases.infer`. κ is sharpness · y · |z|."""
    one, knee, tiny = numbers
    size, u, points, bessel, difference = terms[0], terms[1], terms[2], terms[3], terms[4]
    gain, blur, variance = terms[5], terms[6], terms[7]
    for row in range(len(y)):
        scale, measured, real, imag = sharpness[row], y[row], z[row, 0], z[row, 1]
        for m in range(len(measured)):
            size[m] = np.sqrt(real[m] * real[m] + imag[m] * imag[m] + tiny)
            u[m] = knee / (knee + scale * measured[m] * size[m])
            points[m] = u[m] + u[m] - one
        _polynomial(series[0], points, bessel)
        _polynomial(series[1], points, difference)
        for m in range(len(measured)):
            difference[m] *= measured[m] * u[m] / bessel[m]  # now y(1 − ρ)
            bessel[m] *= np.sqrt(u[m])
        for m in range(len(measured)):
            value, doubt, length = measured[m], difference[m], size[m]
            gain[m] = (value - length - doubt) / length
            blur[m], variance[m] = scale * length * doubt, doubt * (value + value - doubt)
        for part in range(2):
            for m in range(len(measured)):
                pull[row, part, m] = z[row, part, m] * gain[m]
        sums[0, row], sums[1, row], sums[2, row] = _sum(blur, lanes), _sum(variance, lanes), _sum_of_logs(bessel)


@kernel
def sweep(gram: Any, weights: Any, slope: Any) -> None:
    """See `variational.sweep`."""
    for row in range(len(slope)):
        for i in range(slope.shape[2]):
            real, imag = slope[row, 0, i] * weights[row, i], slope[row, 1, i] * weights[row, i]
            slope[row, 0, i], slope[row, 1, i] = real, imag
            slope_real, slope_imag = slope[row, 0, i + 1 :], slope[row, 1, i + 1 :]
            gram_real, gram_imag = gram[i, 0, i + 1 :], gram[i, 1, i + 1 :]
            for k in range(len(slope_real)):
                slope_real[k] -= gram_real[k] * real - gram_imag[k] * imag
                slope_imag[k] -= gram_real[k] * imag + gram_imag[k] * real
