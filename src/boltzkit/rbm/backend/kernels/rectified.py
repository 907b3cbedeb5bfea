"""Rectified units on vectors: the density exp(field · x - x²/2) for x ≥ 0."""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from boltzkit.compute.jit import inline
from boltzkit.compute.simd import fill, mask_bits, sqrt, where
from boltzkit.compute.vector_math import exp, log, maximum, normal, subkey, uniform

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_NORMAL_PROPOSALS_FROM = 0.4  # either kind of proposal is then accepted two times in three, or more
_MOST_ROUNDS = 64  # only a field of NaN needs this bound


def _mills_series() -> tuple[float, ...]:
    """Mills' ratio at y, divided by t = 3 / (3 + y), is smooth in t. Its powers of 2t - 1, the highest first."""
    t = (np.polynomial.chebyshev.chebpts1(11) + 1) / 2
    scaled = math.sqrt(math.pi / 2) * erfcx((3 / t - 3) / math.sqrt(2)) / t
    return tuple(np.polyfit(2 * t - 1, scaled, 10).tolist())


_MILLS = _mills_series()


@inline
def _partition(field: Any) -> Any:
    """The partition function times a damping factor that keeps it in range, and that factor."""
    t, series = 3.0 / (3.0 + maximum(field, 0.0) + maximum(0.0 - field, 0.0)), fill(0.0)
    for coefficient in _MILLS:
        series = series * (2.0 * t - 1.0) + coefficient
    damping = where(field > 0.0, exp(field * field * -0.5), 1.0)
    return where(field > 0.0, _ROOT_TWO_PI - series * t * damping, series * t), damping


@inline
def rectified_log_partition(field: Any) -> Any:
    return log(_partition(field)[0]) + maximum(field, 0.0) * field * 0.5


@inline
def rectified_mean(field: Any) -> Any:
    damped, damping = _partition(field)
    return maximum(field + damping / damped, 0.0)


@inline
def rectified_draw(field: Any, key: Any, position: int) -> Any:
    """By rejection: from a normal for high fields, and for low ones from the best exponential (Robert, 1995)."""
    scale, state = 2.0 / (sqrt(field * field + 4.0) - field), fill(-1.0)
    for turn in range(_MOST_ROUNDS):
        stream = subkey(key, turn)
        tail = 0.0 - log(uniform(stream, position)) * scale
        tail = where(uniform(~stream, position) < exp((tail - scale) * (scale - tail) * 0.5), tail, -1.0)
        proposal = where(field < _NORMAL_PROPOSALS_FROM, tail, field + normal(stream, position))
        state = where(state < 0.0, proposal, state)
        if not mask_bits(state < 0.0):
            break
    return state
