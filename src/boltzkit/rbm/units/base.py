"""What a unit type must provide."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.random import Random


class Levels(NamedTuple):
    """The states of discrete variables, one after another. Each sets one unit to one value."""

    counts: np.ndarray
    """Of each variable; 0 for a continuous one."""
    first_units: np.ndarray
    units: np.ndarray
    values: np.ndarray


class Units(ABC):
    """A block of `size` units. Every method takes and returns arrays of shape (..., size)."""

    name: ClassVar[str]
    values: ClassVar[tuple[float, ...]] = ()
    """What a discrete unit can be; empty for a continuous one."""

    def __init__(self, size: int) -> None:
        self.size = size

    @abstractmethod
    def log_partition(self, field: Array) -> Array:
        """log ∫ base(x) exp(field · x) dx; units of one variable share it equally."""

    @abstractmethod
    def mean(self, field: Array) -> Array: ...

    @abstractmethod
    def sample(self, field: Array, random: Random) -> Array: ...

    @abstractmethod
    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        """Invert `mean`, smoothed as befits an average over `n_rows`."""

    def log_base(self, state: Array) -> Array:
        return namespace(state).zeros_like(state)

    def part(self, chosen: np.ndarray) -> "Units":
        """A block of the chosen units, which make up whole variables."""
        return type(self)(int(chosen.sum()))

    def list_levels(self) -> Levels:
        units, each = np.arange(self.size), len(self.values)
        return Levels(np.full(self.size, each), units, np.repeat(units, each), np.tile(self.values, self.size))
