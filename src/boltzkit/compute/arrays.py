"""Helpers for array code that is written once for any array library."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from array_api_compat import array_namespace, device
from scipy.sparse import issparse

Array = Any
"""An array of any library that array-api-compat knows."""

_CELLS_WORTH_COMPILING = 2**20  # below it, launching the kernels takes longer than running them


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
    """Make a pure, element-wise function of large arrays one kernel on a GPU, if PyTorch can compile it there."""
    compiled: Callable[..., Array] | None = None

    @functools.wraps(function)
    def call(first: Array, *others: Any) -> Array:
        nonlocal compiled
        if not getattr(first, "is_cuda", False) or first.numel() < _CELLS_WORTH_COMPILING or compiled is function:
            return function(first, *others)
        try:
            compiled = compiled or sys.modules["torch"].compile(function, dynamic=True)
            return compiled(first, *others)
        except Exception as error:  # each of the compiler's parts has errors of its own
            result, compiled = function(first, *others), function
            warn_of_no_compiler(error)
            return result

    return call


def warn_of_no_compiler(error: Exception) -> None:
    warnings.warn(
        f"GPU kernels cannot be compiled here, so slower code runs. Install Triton and a C compiler. ({error!r:.300})",
        stacklevel=2,
    )


def softplus(x: Array) -> Array:
    xp = namespace(x)
    return x.clip(min=0) + xp.log1p(xp.exp(-xp.abs(x)))


def sigmoid(x: Array) -> Array:
    # For NumPy this is several times faster than SciPy's expit.
    return x.sigmoid() if hasattr(x, "sigmoid") else 1 / (1 + np.exp((-x).clip(max=80)))


def draw_bits(field: Array, uniform: Array) -> Array:
    return namespace(field).astype(uniform < sigmoid(field), field.dtype)


def logsumexp(x: Array, axis: int = -1) -> Array:
    xp = namespace(x)
    peak = xp.max(x, axis=axis, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - peak), axis=axis)) + xp.squeeze(peak, axis=axis)


def softmax(x: Array) -> Array:
    return namespace(x).exp(x - logsumexp(x)[..., None])
