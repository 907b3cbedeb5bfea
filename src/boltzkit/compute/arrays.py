"""Helpers for array code that is written once for any array library."""

import functools
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.special
from array_api_compat import array_namespace, device
from scipy.sparse import issparse

Array = Any
"""An array of any library that array-api-compat knows."""


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def like(values: Any, model: Array) -> Array:
    """`values` with the library, type and device of `model`."""
    return namespace(model).asarray(values, dtype=model.dtype, device=device(model))


def dense(values: Any) -> Any:
    """A SciPy sparse matrix as an array, and anything else as it is."""
    return values.toarray() if issparse(values) else values


def special(array: Array) -> Any:
    """The module of special functions for this array; the two share their names."""
    return scipy.special if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"].special


def fused(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make an element-wise function of arrays one kernel on a GPU."""

    @functools.cache
    def compiled() -> Callable[..., Array]:
        return sys.modules["torch"].compile(function, dynamic=True) if find_spec("triton") else function

    @functools.wraps(function)
    def call(first: Array, *others: Any) -> Array:
        on_gpu = getattr(first, "is_cuda", False) and not sys.modules["torch"].compiler.is_compiling()
        return (compiled() if on_gpu else function)(first, *others)

    return call


@fused
def softplus(x: Array) -> Array:
    xp = namespace(x)
    return x.clip(min=0) + xp.log1p(xp.exp(-xp.abs(x)))


def sigmoid(x: Array) -> Array:
    # For NumPy this is several times faster than SciPy's expit.
    return x.sigmoid() if hasattr(x, "sigmoid") else 1 / (1 + np.exp((-x).clip(max=80)))


@fused
def draw_bits(field: Array, uniform: Array) -> Array:
    return namespace(field).astype(uniform < sigmoid(field), field.dtype)


def logsumexp(x: Array, axis: int = -1) -> Array:
    xp = namespace(x)
    peak = xp.max(x, axis=axis, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - peak), axis=axis)) + xp.squeeze(peak, axis=axis)


def softmax(x: Array) -> Array:
    return namespace(x).exp(x - logsumexp(x)[..., None])
