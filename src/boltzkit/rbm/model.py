"""The energy model, and all that follows from its unit types in closed form."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, logsumexp, namespace
from boltzkit.compute.device import Device
from boltzkit.rbm.units import Layer


class Base(NamedTuple):
    """The fields of the independent model at β = 0: one row for all chains, or one for each."""

    visible: Array
    hidden: Array


@dataclass(frozen=True, eq=False)
class Model:
    """p(v, h) ∝ base(v) base(h) exp(a·v + b·h + v·W·h), with W of shape (visible, hidden)."""

    visible: Layer
    hidden: Layer
    weights: Array
    visible_bias: Array
    hidden_bias: Array
    prepared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    """Copies that an engine has laid out for itself; the arrays must not change once it has."""

    def hidden_field(self, visible: Array) -> Array:
        return visible @ self.weights + self.hidden_bias

    def visible_field(self, hidden: Array) -> Array:
        return hidden @ self.weights.T + self.visible_bias

    def free_energy(self, visible: Array) -> Array:
        xp = namespace(self.weights)
        energy = visible @ self.visible_bias + xp.sum(self.hidden.log_partition(self.hidden_field(visible)), axis=-1)
        if not self.visible.is_discrete:
            energy = energy + xp.sum(self.visible.log_base(visible), axis=-1)
        return -energy

    def label_log_probabilities(self, visible: Array) -> Array:
        """log p(each level of the last variable, a categorical one | the other variables)."""
        xp, first = namespace(visible), int(self.visible.first_units[-1])
        field = visible[:, :first] @ self.weights[:first] + self.hidden_bias
        scores = (
            xp.sum(self.hidden.log_partition(field[:, None] + self.weights[first:]), axis=-1)
            + self.visible_bias[first:]
        )
        return scores - logsumexp(scores)[:, None]

    def log_partition_of(self, base: Base) -> Array:
        xp = namespace(base.visible)
        visible, hidden = self.visible.log_partition(base.visible), self.hidden.log_partition(base.hidden)
        return xp.sum(visible, axis=-1) + xp.sum(hidden, axis=-1)

    def swapped(self) -> "Model":
        """The same distribution with the layers' roles exchanged."""
        return Model(self.hidden, self.visible, self.weights.T, self.hidden_bias, self.visible_bias)

    def given(self, state: np.ndarray) -> "Model":
        """The model of the visible units that are NaN in `state`, with the others held."""
        free = np.isnan(state)
        layer = Layer(
            *(block.part(free[span]) for block, span in zip(self.visible.blocks, self.visible.spans, strict=True))
        )
        return Model(
            layer, self.hidden, self.weights[free], self.visible_bias[free], self.hidden_field(np.nan_to_num(state))
        )

    def astype(self, dtype: Any) -> "Model":
        """A copy with its own arrays."""
        return Model(self.visible, self.hidden, *(np.array(getattr(self, n), dtype, order="C") for n in PARAMETERS))

    def on(self, device: Device) -> "Model":
        """Itself for NumPy; otherwise a float32 copy, made once."""
        if not device.is_numpy and device not in self.prepared:
            arrays = {name: device.put(np.array(getattr(self, name), np.float32)) for name in PARAMETERS}
            self.prepared[device] = replace(self, **arrays)
        return self.prepared.get(device, self)

    @property
    def unbounded_weights(self) -> Array:
        """The weights between continuous units. Z is finite while their spectral norm is below 1."""
        return self.weights[self.visible.continuous, self.hidden.continuous]

    def require_normalisable(self) -> None:
        weights = self.unbounded_weights
        if weights.size and not (norm := np.linalg.norm(weights, 2)) < 1:
            raise ValueError(
                "This model cannot be normalised: the weights between its continuous visible and hidden "
                f"units have a spectral norm of {norm:.3g}, and it must be below 1."
            )


PARAMETERS = ("weights", "visible_bias", "hidden_bias")
