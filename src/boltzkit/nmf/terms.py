"""What one pass over the data gives.

The model is X ≈ own @ other.T. Both factors are kept with one column a component, so the code that
improves W improves H too, on the transposed data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, namespace


class Terms(NamedTuple):
    """The loss's gradient with respect to `own` is denominator - numerator."""

    numerator: Array
    denominator: Array
    """May be one row that holds for all."""
    losses: Array
    """Each row's divergence in float64, where it was asked for."""
    gram: Array = None
    """other.T @ other, where that is the loss's curvature."""


Sweep = Callable[[Array, Array, bool], Terms]
"""A pass over one matrix: `sweep(own, other, with_losses)`."""


def least(bits: int) -> float:
    """The least positive entry of a factor. A product of two stays clear of slow subnormal numbers."""
    return 1e-18 if bits == 32 else 1e-70


def least_of(factor: Array) -> float:
    return least(8 * factor.itemsize)


def column_sums(factor: Array) -> Array:
    """One row. As a product, because NumPy is slow to sum short rows."""
    return namespace(factor).ones((1, len(factor)), dtype=factor.dtype, device=factor.device) @ factor


def row_sums(factor: Array) -> Array:
    """One column. Each row is summed by itself, so that it gives the same alone or among others."""
    return namespace(factor).einsum("ij->i", factor)[:, None]


def constant(value: float, model: Array) -> Array:
    """Filled on `model`'s device: a copy from the host would wait for the device."""
    if isinstance(model, np.ndarray):
        return model.dtype.type(value)
    return namespace(model).full((), value, dtype=model.dtype, device=model.device)
