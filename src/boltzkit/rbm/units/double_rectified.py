"""Double rectified units (Tubiana, Cocco and Monasson, 2019): two rectified units back to back.

With h₊ = max(h, 0) and h₋ = min(h, 0), the energy is γ₊h₊²/2 + γ₋h₋²/2 + θ₊h₊ + θ₋h₋.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, namespace, sigmoid
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Parameter, Units
from boltzkit.rbm.units.rectified import Rectified

_HALF = Rectified(0)


class _Side(NamedTuple):
    """On one side of zero, h is `width` times a rectified unit at this field. The lower side's width is negative."""

    field: Array
    width: Array
    log_mass: Array


class DoubleRectified(Units):
    name, layers = "drelu", ("hidden",)
    rate_factor = 1.0
    # Any scale of h can be had from the weights. Without the floor, a falling γ would undo their penalty.
    declared: ClassVar = {
        "log_gamma_plus": Parameter(least=0.0),
        "log_gamma_minus": Parameter(least=0.0),
        "theta_plus": Parameter(),
        "theta_minus": Parameter(),
    }

    def _sides(self, field: Array) -> tuple[_Side, _Side]:
        def side(name: str, sign: int) -> _Side:
            log_width = self.parameters[f"log_gamma_{name}"] / -2
            width = sign * namespace(field).exp(log_width)
            own = (field - self.parameters[f"theta_{name}"]) * width
            return _Side(own, width, _HALF.log_partition(own) + log_width)

        return side("plus", 1), side("minus", -1)

    def log_partition(self, field: Array) -> Array:
        plus, minus = self._sides(field)
        return namespace(field).logaddexp(plus.log_mass, minus.log_mass)

    def mean(self, field: Array) -> Array:
        found = self.mean_statistics(field)
        return -found["theta_plus"] - found["theta_minus"]

    def mean_statistics(self, field: Array) -> dict[str, Array]:
        (plus, minus), found = self._sides(field), {}
        for name, side, other in (("plus", plus, minus), ("minus", minus, plus)):
            chance, mean = sigmoid(side.log_mass - other.log_mass), _HALF.mean(side.field)
            found[f"log_gamma_{name}"] = chance * (1 + side.field * mean) / -2
            found[f"theta_{name}"] = -chance * side.width * mean
        return found

    def sample(self, field: Array, random: Random) -> Array:
        xp, (plus, minus) = namespace(field), self._sides(field)
        is_plus = random.uniform(field) < sigmoid(plus.log_mass - minus.log_mass)
        own, width = xp.where(is_plus, plus.field, minus.field), xp.where(is_plus, plus.width, minus.width)
        return width * _HALF.sample(own, random)

    def log_base(self, state: Array) -> Array:
        def energy(name: str, half: Array) -> Array:
            gamma = namespace(state).exp(self.parameters[f"log_gamma_{name}"])
            return half * (gamma * half / 2 + self.parameters[f"theta_{name}"])

        return -energy("plus", state.clip(min=0)) - energy("minus", state.clip(max=0))

    @property
    def tail_width(self) -> Array:
        return np.exp(np.minimum(self.parameters["log_gamma_plus"], self.parameters["log_gamma_minus"]) / -2)
