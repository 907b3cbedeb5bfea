"""A model that takes and returns NumPy's arrays, and does its products on a PyTorch device."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boltzkit.compute.arrays import Array, dense, like
from boltzkit.compute.device import Device, host
from boltzkit.rbm.model import Model, Moves


@dataclass(frozen=True, eq=False)
class DeviceModel(Model):
    device: Device
    there: Model

    @classmethod
    def of(cls, model: Model, device: Device) -> DeviceModel:
        return cls(
            model.visible, model.hidden, model.weights, model.visible_bias, model.hidden_bias, device, model.on(device)
        )

    def hidden_field(self, visible: Any) -> np.ndarray:
        return host(self.there.hidden_field(self._floats(visible)))

    def hidden_means(self, visible: Any) -> np.ndarray:
        return host(self.there.hidden_means(self._floats(visible)))

    def visible_means(self, hidden: Any) -> np.ndarray:
        return host(self.there.visible_means(self._floats(hidden)))

    def log_hidden_sum(self, field: np.ndarray, moves: Moves | None = None) -> np.ndarray:
        """In double precision, as the sum over thousands of units needs."""
        moves = moves and Moves._make(map(self.device.put, moves))
        return host(self.there.log_hidden_sum(self.device.put(field).double(), moves))

    def _floats(self, states: Any) -> Array:
        """Bytes are widened once they are there."""
        return like(self.device.put(dense(states)), self.there.weights)
