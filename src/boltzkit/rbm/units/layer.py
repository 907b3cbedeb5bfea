"""A layer: blocks of units side by side."""

import functools
import itertools
import math
from collections.abc import Sequence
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

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        return np.asarray(self._by_block("field_for_mean", np.asarray(mean, np.float64), n_rows))

    def log_base(self, state: Array) -> Array:
        return self._by_block("log_base", state)

    def variables(self) -> list[Levels]:
        return self._variables

    @functools.cached_property
    def _variables(self) -> list[Levels]:
        pairs = zip(self.blocks, self.spans, strict=True)
        return [[(span.start + u, x) for u, x in levels] for block, span in pairs for levels in block.variables()]

    @functools.cached_property
    def first_units(self) -> np.ndarray:
        """The first unit of each variable."""
        widths = [len({unit for unit, _ in levels}) or 1 for levels in self.variables()]
        return np.cumsum([0, *widths[:-1]])

    @functools.cached_property
    def n_states(self) -> float:
        return count_states(self.variables())

    def states(self, numbers: np.ndarray, variables: Sequence[Levels] | None = None) -> np.ndarray:
        """The numbered joint states of some discrete variables (all by default); other units are 0."""
        states = np.zeros((len(numbers), self.size))
        for levels in self.variables() if variables is None else variables:
            units, values = map(np.array, zip(*levels, strict=True))
            numbers, level = np.divmod(numbers, len(levels))
            states[np.arange(len(states)), units[level]] = values[level]
        return states


def count_states(variables: Sequence[Levels]) -> float:
    """The number of joint states; infinite if a variable is continuous."""
    return math.prod(float(len(levels)) or math.inf for levels in variables)
