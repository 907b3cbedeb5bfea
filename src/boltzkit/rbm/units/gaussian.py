"""Gaussian units. Their states have variance 1, and a visible one's data is its state times σ."""

import math
from typing import ClassVar, Self

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Parameter, Units


class StandardNormal(Units):
    name, layers = "gaussian", ("hidden",)
    rate_factor = 0.2

    def log_partition(self, field: Array) -> Array:
        return (field * field + math.log(2 * math.pi)) / 2

    def mean(self, field: Array) -> Array:
        return field

    def sample(self, field: Array, random: Random) -> Array:
        return field + random.normal(field)

    def log_base(self, state: Array) -> Array:
        return -state * state / 2

    def total_log_base(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ru,ru->r", states, states, dtype=np.float64) / -2)

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return mean


class Gaussian(StandardNormal):
    name, layers = "gaussian", ("visible",)
    declared: ClassVar = {"log_sigma": Parameter(is_log_scale=True)}

    def statistics(self, state: Array) -> dict[str, Array]:
        """With the data held. The Jacobian adds a constant, which the two phases of the gradient cancel."""
        return {"log_sigma": state * state}

    def cooled(self, power: int) -> tuple[Self, float]:
        log_sigma = self.parameters["log_sigma"] - math.log(power) / 2
        return self.with_parameters({"log_sigma": log_sigma}), math.sqrt(power)
