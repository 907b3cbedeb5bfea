"""What a unit type must provide."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.random import Random

UNIT_TYPES: dict[str, dict[str, type[Units]]] = {"visible": {}, "hidden": {}}
"""By layer and name. Defining a type enters it here, where options, columns and model files find it."""

MOST_STEP = 0.05  # of a unit's own parameter: with far-apart modes its gradient has huge outliers


class Parameter(NamedTuple):
    """A learned number for each unit. Users see one named log_x as x, exponentiated."""

    start: float = 0.0
    least: float = -math.inf
    is_log_scale: bool = False
    """The data is divided by its exponential. It is stepped with the means held, at the rate for σ."""


class Levels(NamedTuple):
    """The states of discrete variables, one after another. Each sets one unit to one value."""

    counts: np.ndarray
    """Of each variable; 0 for a continuous one."""
    first_units: np.ndarray
    units: np.ndarray
    values: np.ndarray


class Units(ABC):
    """A block of `size` units: p(x | field) ∝ exp(log_base(x) + field · x).

    A field is the unit's bias plus its input from the other layer. Methods take and return arrays of shape
    (..., size), of any array library.
    """

    name: ClassVar[str]
    layers: ClassVar[tuple[str, ...]] = ()
    """In which of "visible" and "hidden" users may put it."""
    values: ClassVar[tuple[float, ...]] = ()
    """What a discrete unit can be, in rising order; empty for a continuous one."""
    declared: ClassVar[dict[str, Parameter]] = {}
    """The parameters of `log_base`."""
    first_mean: ClassVar[float] = 0.0
    rate_factor: ClassVar[float] = 1.0
    """A hidden layer starts with that mean, and its automatic learning rate takes this factor."""

    def __init_subclass__(cls) -> None:
        for layer in cls.layers if "name" in vars(cls) else ():
            UNIT_TYPES[layer][cls.name] = cls

    def __init__(self, size: int) -> None:
        self.size = size
        self.parameters: dict[str, Array] = {name: np.full(size, each.start) for name, each in self.declared.items()}

    @abstractmethod
    def log_partition(self, field: Array) -> Array:
        """log ∫ exp(log_base(x) + field · x) dx; units of one variable share it equally."""

    @abstractmethod
    def mean(self, field: Array) -> Array: ...

    @abstractmethod
    def sample(self, field: Array, random: Random) -> Array: ...

    def log_base(self, state: Array) -> Array:
        return namespace(state).zeros_like(state)

    def total_log_base(self, states: np.ndarray) -> np.ndarray:
        """Of each row."""
        return np.asarray(self.log_base(states).sum(1))

    def statistics(self, state: Array) -> dict[str, Array]:
        """Of a visible unit: the derivatives of `log_base` by its parameters."""
        return {}

    def mean_statistics(self, field: Array) -> dict[str, Array]:
        """Of a hidden unit: the means of those, which are the derivatives of `log_partition`."""
        return {}

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        """Invert `mean`, smoothed as befits an average over `n_rows`."""
        target = (mean * n_rows + np.mean(self.values)) / (n_rows + 1) if self.values else mean
        low, high = np.full(np.shape(target), -8.0), np.full(np.shape(target), 8.0)  # of the field's arcsinh
        for _ in range(40):
            below = self.mean(np.sinh(middle := (low + high) / 2)) < target
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.asarray(np.sinh(low))

    @property
    def tail_width(self) -> Array:
        """Of a continuous unit: `log_base` falls at least as fast as -(x / tail_width)² / 2."""
        return 1.0

    def cooled(self, power: int) -> tuple[Self, float]:
        """The units whose base is this one's to a power, and the factor by which their states are larger."""
        if self.has_base:
            raise ValueError(f"{self.name} units have no form for a temperature of 1/{power}.")
        return self, 1.0

    @property
    def has_base(self) -> bool:
        return type(self).log_base is not Units.log_base

    def with_parameters(self, parameters: Mapping[str, Any]) -> Self:
        twin = copy.copy(self)
        twin.parameters = {name: parameters[name] for name in self.declared}
        return twin

    def part(self, chosen: np.ndarray) -> Units:
        """A block of some units, by number or by mask, which make up whole variables."""
        part = self.with_parameters({name: array[chosen] for name, array in self.parameters.items()})
        part.size = len(np.arange(self.size)[chosen])
        return part

    def list_levels(self) -> Levels:
        units, each = np.arange(self.size), len(self.values)
        return Levels(np.full(self.size, each), units, np.repeat(units, each), np.tile(self.values, self.size))
