"""Elementary functions and random numbers on vectors. A call to libm would work lane by lane."""

import math
from typing import Any

import numpy as np

from boltzkit.compute.jit import inline
from boltzkit.compute.simd import bits_of_float, float_from_bits, lane_numbers, signed_to_float, sqrt, where

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_BITS_OF_SQRT_HALF = int(np.float32(math.sqrt(0.5)).view(np.uint32))


@inline
def maximum(x: Any, floor: Any) -> Any:
    """NaN in x passes through."""
    return where(x < floor, floor, x)


@inline
def minimum(x: Any, ceiling: Any) -> Any:
    """NaN in x passes through."""
    return where(x > ceiling, ceiling, x)


@inline
def exp(x: Any) -> Any:
    """exp of x clipped to ±40, so that products of results stay clear of slow subnormal numbers."""
    x = minimum(maximum(x, -40.0), 40.0)
    rounded = x * (1 / _LN2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN2
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * float_from_bits((bits_of_float(rounded) + 127) << 23)


@inline
def log(x: Any) -> Any:
    """Natural logarithm of positive, normal float32."""
    bits = bits_of_float(x)
    exponent = (bits - _BITS_OF_SQRT_HALF) & 0xFF800000
    mantissa = float_from_bits(bits - exponent)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = s * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    return signed_to_float(exponent) * (_LN2 / 2**23) + series


@inline
def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + exp(0.0 - x))


@inline
def softplus(x: Any) -> Any:
    positive = maximum(x, 0.0)
    return positive + log(1.0 + exp(x - 2.0 * positive))


@inline
def subkey(key: Any, number: Any) -> Any:
    """The 64-bit key of a numbered stream under `key`, by the SplitMix64 mixing function."""
    z = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def scalar_uniform(key: Any) -> Any:
    return ((key >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def uniform(key: Any, position: int) -> Any:
    """LANES numbers of a stream, from `position` on, strictly between 0 and 1. All 64 key bits count."""
    x = lane_numbers() * 0x9E3779B9 + (key + np.uint64(position) * np.uint64(0x9E3779B9))
    x = (x ^ (x >> 16)) * 0x7FEB352D + (key >> np.uint64(32))
    x = (x ^ (x >> 15)) * 0x846CA68B
    return signed_to_float(((x ^ (x >> 16)) >> 8) | 1) * 2.0**-24


@inline
def normal(key: Any, position: int) -> Any:
    """Standard normal numbers by the Box-Muller transform."""
    angle = (uniform(~key, position) - 0.5) * math.pi
    s = angle * angle
    sine = angle * (1.0 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040 - s * (1 / 362880 - s * (1 / 39916800))))))
    return sqrt(-2.0 * log(uniform(key, position))) * sine
