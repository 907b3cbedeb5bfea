"""The energy model, and all that follows from its unit types in closed form."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, logsumexp, namespace
from boltzkit.compute.device import Device
from boltzkit.rbm.units import Gaussian, Layer, StandardNormal
from boltzkit.rbm.units.layer import Own

MOST_EXACT_TERMS = 2**27
LOG_SIGMA = "visible.gaussian.log_sigma"  # among a model's parameters


class Base(NamedTuple):
    """The fields of the independent model at β = 0: one row for all chains, or one for each."""

    visible: Array
    hidden: Array


class Moves(NamedTuple):
    """For some cells, each a row's variable: the unit and value that it has, and those that it could have.

    The first three are columns, and the last two have a column for each choice.
    """

    row: np.ndarray
    own_unit: np.ndarray
    own: np.ndarray
    unit: np.ndarray
    value: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """p(v, h) ∝ base(v) base(h) exp(a·v + b·h + v·W·h), with W of shape (visible, hidden).

    v are states: the data, divided by `visible.scale`. The layers hold the parameters of their bases.
    """

    visible: Layer
    hidden: Layer
    weights: Array
    visible_bias: Array
    hidden_bias: Array
    prepared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    """Copies that an engine has laid out for itself; the arrays must not change once it has."""

    @property
    def size(self) -> int:
        """The units of both layers."""
        return self.visible.size + self.hidden.size

    @functools.cached_property
    def own(self) -> dict[str, Own]:
        """The units' own parameters, under names such as "visible.gaussian.log_sigma"."""
        layers = {"visible": self.visible, "hidden": self.hidden}
        return {f"{side}.{name}": own for side, layer in layers.items() for name, own in layer.own.items()}

    @functools.cached_property
    def parameters(self) -> dict[str, Array]:
        """All that is learned."""
        return {name: getattr(self, name) for name in PARAMETERS} | {name: own.array for name, own in self.own.items()}

    def with_parameters(self, parameters: Mapping[str, Array]) -> Model:
        """A model of the same form, which holds these very arrays."""
        layers = (
            self.visible.with_parameters(parameters, "visible."),
            self.hidden.with_parameters(parameters, "hidden."),
        )
        return Model(*layers, *(parameters[name] for name in PARAMETERS))

    def converted(self, convert: Callable[[Array], Array]) -> Model:
        return self.with_parameters({name: convert(array) for name, array in self.parameters.items()})

    def hidden_field(self, visible: Array) -> Array:
        return visible @ self.weights + self.hidden_bias

    def visible_field(self, hidden: Array) -> Array:
        return hidden @ self.weights.T + self.visible_bias

    def hidden_means(self, visible: Array) -> Array:
        return self.hidden.mean(self.hidden_field(visible))

    def visible_means(self, hidden: Array) -> Array:
        return self.visible.mean(self.visible_field(hidden))

    def log_hidden_sum(self, field: Array, moves: Moves | None = None) -> Array:
        """The log of the sum over hidden states: for each row's field, or for each of the moves from there."""
        if moves is not None:
            row, own_unit, own, unit, value = moves
            field = field[row] - own[..., None] * self.weights[own_unit] + value[..., None] * self.weights[unit]
        return namespace(field).sum(self.hidden.log_partition(field), axis=-1)

    def log_hidden_sums_by_label(self, visible: Array, first: int) -> Array:
        field = visible[:, :first] @ self.weights[:first] + self.hidden_bias
        return self.log_hidden_sum(field[:, None] + self.weights[first:])

    def free_energy(self, visible: Array) -> Array:
        energy = visible @ self.visible_bias + self.log_hidden_sum(self.hidden_field(visible))
        return -(energy + self.visible.total_log_base(visible))

    def label_log_probabilities(self, visible: Array) -> Array:
        """log p(each level of the last variable, a categorical one | the other variables)."""
        first = int(self.visible.first_units[-1])
        scores = self.log_hidden_sums_by_label(visible, first) + self.visible_bias[first:]
        return scores - logsumexp(scores)[:, None]

    def log_partition_of(self, base: Base) -> Array:
        xp = namespace(base.visible)
        visible, hidden = self.visible.log_partition(base.visible), self.hidden.log_partition(base.hidden)
        return xp.sum(visible, axis=-1) + xp.sum(hidden, axis=-1)

    def enumerable_side(self, most_terms: float = MOST_EXACT_TERMS) -> Model | None:
        """The model, turned so that its visible layer has few enough states to list, if either has."""
        side = min(self, self.swapped(), key=lambda side: side.visible.n_states)
        return side if side.visible.n_states * side.hidden.size <= most_terms else None

    @property
    def is_gaussian(self) -> bool:
        return all(type(block) in (Gaussian, StandardNormal) for block in self.visible.blocks + self.hidden.blocks)

    @property
    def has_exact_log_partition(self) -> bool:
        return bool(self.is_gaussian or self.enumerable_side())

    def swapped(self) -> Model:
        """The same distribution with the layers' roles exchanged."""
        return Model(self.hidden, self.visible, self.weights.T, self.hidden_bias, self.visible_bias)

    def given(self, state: np.ndarray) -> Model:
        """The model of the visible units that are NaN in `state`, with the others held."""
        free = np.isnan(state)
        field = self.hidden_field(np.nan_to_num(state))
        return Model(self.visible.part(free), self.hidden, self.weights[free], self.visible_bias[free], field)

    def cooled(self, power: int) -> Model:
        """The model of p(v) to a whole power: the hidden layer repeats, and the visible one's own energy grows."""
        blocks, gains = zip(*(block.cooled(power) for block in self.visible.blocks), strict=True)
        gain = np.repeat(gains, [block.size for block in blocks])
        (block,), repeats = self.hidden.blocks, np.tile(np.arange(self.hidden.size), power)
        weights, visible_bias = self.weights[:, repeats] / gain[:, None], self.visible_bias * power / gain
        return Model(Layer(*blocks), Layer(block.part(repeats)), weights, visible_bias, self.hidden_bias[repeats])

    def astype(self, dtype: Any) -> Model:
        """A copy with its own arrays."""
        return self.converted(lambda array: np.array(array, dtype, order="C"))

    def on(self, device: Device) -> Model:
        """Itself for NumPy; otherwise a float32 copy, made once."""
        if not device.is_numpy and device not in self.prepared:
            self.prepared[device] = self.converted(lambda array: device.copy(array, np.float32))
        return self.prepared.get(device, self)

    @property
    def unbounded_weights(self) -> Array:
        """The weights between continuous units. Z is finite while, times the tails' widths, their norm is below 1."""
        return self.weights[self.visible.continuous, self.hidden.continuous]

    def require_normalisable(self) -> None:
        if not (weights := self.unbounded_weights).size:
            return
        if not (norm := np.linalg.norm(self.visible.tail_widths[:, None] * weights * self.hidden.tail_widths, 2)) < 1:
            raise ValueError(
                "This model cannot be normalised: the weights between its continuous visible and hidden "
                f"units have a spectral norm of {norm:.3g}, and it must be below 1."
            )


PARAMETERS = ("weights", "visible_bias", "hidden_bias")
