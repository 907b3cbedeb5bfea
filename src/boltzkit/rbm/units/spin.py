"""Units that are -1 or +1."""

import numpy as np

from boltzkit.compute.arrays import Array, draw_bits, namespace, softplus
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Units


class Spin(Units):
    name, layers = "spin", ("visible", "hidden")
    first_mean, rate_factor = -0.7, 0.35
    values = (-1.0, 1.0)

    def log_partition(self, field: Array) -> Array:
        return softplus(2 * field) - field

    def mean(self, field: Array) -> Array:
        return namespace(field).tanh(field)

    def sample(self, field: Array, random: Random) -> Array:
        return 2 * draw_bits(2 * field, random.uniform(field)) - 1

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return np.asarray(np.arctanh(mean * n_rows / (n_rows + 1)))
