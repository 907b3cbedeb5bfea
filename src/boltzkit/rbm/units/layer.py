"""A layer: blocks of units side by side."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, dense, namespace
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Levels, Parameter, Units


class Own(NamedTuple):
    """One parameter of one block."""

    declaration: Parameter
    span: slice
    array: Array


class Layer:
    """Behaves as one block. Continuous blocks must be neighbours, and their units are `continuous`.

    A block's parameter has the type's name before its own, as in "gaussian.log_sigma".
    """

    def __init__(self, *blocks: Units) -> None:
        self.blocks = [block for block in blocks if block.size]
        edges = np.cumsum([0, *(block.size for block in self.blocks)]).tolist()
        self.size, self.spans = edges[-1], [slice(*ends) for ends in itertools.pairwise(edges)]
        self.placed = list(zip(self.blocks, self.spans, strict=True))
        unbounded = [span for block, span in self.placed if not block.values] or [slice(0, 0)]
        self.continuous = slice(unbounded[0].start, unbounded[-1].stop)
        self.is_discrete = self.continuous.stop == 0
        self.own = {
            f"{block.name}.{name}": Own(declaration, span, block.parameters[name])
            for block, span in self.placed
            for name, declaration in block.declared.items()
        }

    def with_parameters(self, parameters: Mapping[str, Array], prefix: str = "") -> Layer:
        """Each is looked up under its name, after the prefix."""

        def renewed(block: Units) -> Units:
            return block.with_parameters({name: parameters[f"{prefix}{block.name}.{name}"] for name in block.declared})

        return Layer(*map(renewed, self.blocks)) if self.own else self

    @property
    def is_scaled(self) -> bool:
        """Whether any unit's state differs from its data."""
        return any(own.declaration.is_log_scale for own in self.own.values())

    @property
    def log_scale(self) -> np.ndarray:
        log_scale = np.zeros(self.size)
        for declaration, span, array in self.own.values():
            if declaration.is_log_scale:
                log_scale[span] = array
        return log_scale

    @property
    def scale(self) -> np.ndarray:
        """What each unit's data is divided by to give its state: σ for a Gaussian unit, and 1 for most others."""
        return np.asarray(np.exp(self.log_scale))

    def states_of(self, units: Array) -> Array:
        """Rows of data, divided by `scale`."""
        if not self.is_scaled:
            return units
        xp = namespace(units)
        factors = xp.ones(self.size, dtype=xp.result_type(units.dtype, xp.float32), device=units.device)
        for declaration, span, array in self.own.values():
            if declaration.is_log_scale:
                factors[span] = xp.exp(-array)
        return units * factors

    def statistics(self, states: Array) -> dict[str, Array]:
        return self._by_parameter("statistics", states)

    def mean_statistics(self, fields: Array) -> dict[str, Array]:
        return self._by_parameter("mean_statistics", fields)

    def _by_parameter(self, method: str, array: Array) -> dict[str, Array]:
        found = ((block.name, getattr(block, method)(array[..., span])) for block, span in self.placed)
        return {f"{kind}.{name}": each for kind, named in found for name, each in named.items()}

    def _by_block(self, method: str, array: Array, *args: Any) -> Array:
        parts = [getattr(block, method)(array[..., span], *args) for block, span in self.placed]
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

    def total_log_base(self, states: Any) -> Array:
        """Of each row, which may be sparse. Blocks without a base cost nothing."""
        return sum(block.total_log_base(dense(states[:, span])) for block, span in self.placed if block.has_base)

    def log_base_at(self, units: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Of numbered units, each at its own value."""
        found = np.zeros(units.shape, values.dtype)
        for block, span in self.placed:
            if block.has_base:
                inside = (units >= span.start) & (units < span.stop)
                found[inside] = block.part(units[inside] - span.start).log_base(values[inside])
        return found

    @property
    def tail_widths(self) -> np.ndarray:
        """Of the continuous units."""
        return np.concatenate([[], *(np.ones(b.size) * b.tail_width for b in self.blocks if not b.values)])

    def part(self, chosen: np.ndarray) -> Layer:
        return Layer(*(block.part(chosen[span]) for block, span in self.placed))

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
