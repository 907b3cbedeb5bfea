"""Helpers for array code that is written once for any array library."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

Array = Any
"""An array of any library that array-api-compat knows."""


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def like(values: Any, model: Array) -> Array:
    """`values` with the library, type and device of `model`."""
    return namespace(model).asarray(values, dtype=model.dtype, device=device(model))


def softplus(x: Array) -> Array:
    xp = namespace(x)
    return xp.maximum(x, like(0, x)) + xp.log1p(xp.exp(-xp.abs(x)))


def sigmoid(x: Array) -> Array:
    xp = namespace(x)
    return 1 / (1 + xp.exp(xp.minimum(-x, like(80, x))))


def logsumexp(x: Array, axis: int = -1) -> Array:
    xp = namespace(x)
    peak = xp.max(x, axis=axis, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - peak), axis=axis)) + xp.squeeze(peak, axis=axis)


def softmax(x: Array) -> Array:
    return namespace(x).exp(x - logsumexp(x)[..., None])
