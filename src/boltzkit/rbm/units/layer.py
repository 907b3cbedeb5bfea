"""A layer: blocks of units side by side."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Levels, Units


class Layer(Units):
    """Behaves as one block. It holds at most one continuous block, whose units are `continuous`."""

    name = "layer"

    def __init__(self, *blocks: Units) -> None:
        self.blocks = [block for block in blocks if block.size]
        edges = np.cumsum([0, *(block.size for block in self.blocks)]).tolist()
        super().__init__(edges[-1])
        self.spans = [slice(*ends) for ends in itertools.pairwise(edges)]
        unbounded = (span for block, span in zip(self.blocks, self.spans, strict=True) if not block.values)
        self.continuous = next(unbounded, slice(0, 0))
        self.is_discrete = self.continuous.stop == 0

    def _by_block(self, method: str, array: Array, *args: Any) -> Array:
        pairs = zip(self.blocks, self.spans, strict=True)
        parts = [getattr(block, method)(array[..., span], *args) for block, span in pairs]
        return parts[0] if len(parts) == 1 else namespace(array).concat(parts, axis=-1)

    def log_partition(self, field: Array) -> Array:
        return self._by_block("log_partition", field)

    def mean(self, field: Array) -> Array:
        return self._by_block("mean", field)

    def sample(self, field: Array, random: Random) -> Array:
        return self._by_block("sample", field, random)

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return np.asarray(self._by_block("field_for_mean", np.asarray(mean, np.float64), n_rows))

    def log_base(self, state: Array) -> Array:
        return self._by_block("log_base", state)

    def part(self, chosen: np.ndarray) -> "Layer":
        return Layer(*(block.part(chosen[span]) for block, span in zip(self.blocks, self.spans, strict=True)))

    @functools.cached_property
    def levels(self) -> Levels:
        parts = (
            Levels(own.counts, own.first_units + span.start, own.units + span.start, own.values)
            for own, span in zip((block.list_levels() for block in self.blocks), self.spans, strict=True)
        )
        return Levels._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def first_units(self) -> np.ndarray:
        """The first unit of each variable."""
        return self.levels.first_units

    @functools.cached_property
    def level_starts(self) -> np.ndarray:
        return np.asarray(np.cumsum(self.levels.counts) - self.levels.counts)

    @functools.cached_property
    def n_states(self) -> float:
        """The number of joint states; infinite if a variable is continuous."""
        return math.prod(self.levels.counts.astype(float).tolist()) if self.is_discrete else math.inf

    def states(self, numbers: np.ndarray) -> np.ndarray:
        """The numbered joint states."""
        states = np.zeros((len(numbers), self.size))
        for start, count in zip(self.level_starts, self.levels.counts, strict=True):
            numbers, level = np.divmod(numbers, count)
            states[np.arange(len(states)), self.levels.units[start + level]] = self.levels.values[start + level]
        return states
