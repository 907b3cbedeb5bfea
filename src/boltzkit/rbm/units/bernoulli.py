"""Units that are 0 or 1."""

import numpy as np
from scipy.special import logit

from boltzkit.compute.arrays import Array, draw_bits, sigmoid, softplus
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Units


class Bernoulli(Units):
    name, layers = "bernoulli", ("visible", "hidden")
    first_mean = 0.15
    values = (0.0, 1.0)

    def log_partition(self, field: Array) -> Array:
        return softplus(field)

    def mean(self, field: Array) -> Array:
        return sigmoid(field)

    def sample(self, field: Array, random: Random) -> Array:
        return draw_bits(field, random.uniform(field))

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return np.asarray(logit((mean * n_rows + 0.5) / (n_rows + 1)))
