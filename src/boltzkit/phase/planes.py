"""Complex rows kept as real arrays of shape (rows, 2, length), and their products with a matrix."""

from typing import Any

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.device import Device


def to_planes(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows.real, rows.imag], axis=1)


def to_complex(planes: np.ndarray) -> np.ndarray:
    return planes[:, 0] + 1j * planes[:, 1]


def times_i(planes: Array) -> Array:
    return namespace(planes).stack([-planes[:, 1], planes[:, 0]], axis=1)


def inner(left: Array, right: Array) -> Array:
    """The real part of each pair of rows' inner product."""
    xp, shape = namespace(left), (left.shape[0], 2 * left.shape[2])
    return xp.vecdot(xp.reshape(left, shape), xp.reshape(right, shape))


def by_row(values: Array) -> Array:
    """One number a row, shaped to scale planes."""
    return values[:, None, None]


class Operator:
    """A real or complex matrix that multiplies planes in one real matrix product."""

    def __init__(self, matrix: np.ndarray, device: Device, dtype: Any) -> None:
        self.is_real = not np.iscomplexobj(matrix)
        self.outputs, self.inputs = matrix.shape
        self.stacked = device.put(
            np.concatenate([matrix] if self.is_real else [matrix.real, matrix.imag], 1, dtype=dtype)
        )

    def forward(self, x: Array) -> Array:
        xp = namespace(x)
        both = x if self.is_real else xp.concat([x, times_i(x)], axis=2)
        return xp.reshape(xp.reshape(both, (-1, both.shape[2])) @ self.stacked.T, (x.shape[0], 2, self.outputs))

    def adjoint(self, z: Array) -> Array:
        xp = namespace(z)
        both = xp.reshape(xp.reshape(z, (-1, self.outputs)) @ self.stacked, (z.shape[0], 2, self.stacked.shape[1]))
        return both if self.is_real else both[..., : self.inputs] - times_i(both[..., self.inputs :])
