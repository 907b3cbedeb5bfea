"""Rectified units: a Gaussian of variance 1, cut off below zero."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.compute.random import Random
from boltzkit.rbm.units.gaussian import Gaussian


class Rectified(Gaussian):
    name = "relu"

    def log_partition(self, field: Array) -> Array:
        exact = np.asarray(field, np.float64)
        return like(super().log_partition(exact) + log_ndtr(exact), field)

    def mean(self, field: Array) -> Array:
        exact = np.asarray(field, np.float64)  # the two terms nearly cancel at negative fields
        return like(exact + math.sqrt(2 / math.pi) / erfcx(-exact / math.sqrt(2)), field)

    def sample(self, field: Array, random: Random) -> Array:
        exact = np.asarray(field, np.float64)
        draw = like(exact - ndtri_exp(np.log(random.uniform(exact)) + log_ndtr(exact)), field)
        return namespace(field).maximum(draw, like(0, field))

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        target = np.maximum(mean, 1e-3)
        low, high = -1 / target, target
        for _ in range(50):
            middle = (low + high) / 2
            below = self.mean(middle) < target
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return low
