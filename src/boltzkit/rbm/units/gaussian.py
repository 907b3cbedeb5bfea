"""Gaussian units of variance 1. A column's σ divides its data, and so is no part of the unit."""

import math

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Units


class Gaussian(Units):
    name = "gaussian"

    def log_partition(self, field: Array) -> Array:
        return (field * field + math.log(2 * math.pi)) / 2

    def mean(self, field: Array) -> Array:
        return field

    def sample(self, field: Array, random: Random) -> Array:
        return field + random.normal(field)

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return mean

    def log_base(self, state: Array) -> Array:
        return -state * state / 2
