"""Rectified units: a Gaussian of variance 1, cut off below zero."""

import math

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace, special
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Units
from boltzkit.rbm.units.gaussian import StandardNormal

_FAR_TAIL = -30.0  # below it the normal distribution function nears underflow, and the tail is exponential


def _exact(field: Array) -> Array:
    """The terms of each formula nearly cancel at negative fields."""
    xp = namespace(field)
    return xp.astype(field, xp.float64)


class Rectified(StandardNormal):
    name = "relu"
    first_mean, rate_factor = 0.4, 0.4

    def log_partition(self, field: Array) -> Array:
        exact = _exact(field)
        return like(super().log_partition(exact) + special(field).log_ndtr(exact), field)

    def mean(self, field: Array) -> Array:
        exact = _exact(field)
        return like(exact + math.sqrt(2 / math.pi) / special(field).erfcx(-exact / math.sqrt(2)), field)

    def sample(self, field: Array, random: Random) -> Array:
        xp, exact, functions = namespace(field), _exact(field), special(field)
        uniform = random.uniform(exact)
        body = exact - functions.ndtri(uniform * xp.exp(functions.log_ndtr(exact.clip(min=_FAR_TAIL))))
        tail = xp.log(uniform) / exact.clip(max=_FAR_TAIL)
        return like(xp.where(exact < _FAR_TAIL, tail, body).clip(min=0), field)

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return Units.field_for_mean(self, np.maximum(mean, 1e-3), n_rows)
