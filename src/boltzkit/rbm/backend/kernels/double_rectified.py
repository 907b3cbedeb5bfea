"""Double rectified units on vectors. `own` has rows of log γ₊, log γ₋, θ₊ and θ₋."""

from typing import Any

from boltzkit.compute.jit import inline, subroutine
from boltzkit.compute.simd import load, where
from boltzkit.compute.vector_math import exp, sigmoid, softplus, subkey, uniform
from boltzkit.rbm.backend.kernels.rectified import rectified_draw, rectified_log_partition, rectified_mean


@inline
def _side(field: Any, own: Any, row: int, column: int) -> Any:
    """As `units.double_rectified._Side`."""
    log_width = load(own, (row, column)) * -0.5
    width = exp(log_width) * (1.0 - 2.0 * row)
    field = (field - load(own, (row + 2, column))) * width
    return field, width, rectified_log_partition(field) + log_width


@subroutine
def _sides(field: Any, own: Any, column: int) -> Any:
    return _side(field, own, column - column, column), _side(field, own, column - column + 1, column)


@inline
def double_log_partition(field: Any, own: Any, column: int) -> Any:
    plus, minus = _sides(field, own, column)
    return where(plus[2] > minus[2], plus[2], minus[2]) + softplus(
        where(plus[2] > minus[2], minus[2] - plus[2], plus[2] - minus[2])
    )


@subroutine
def double_statistics(field: Any, own: Any, column: int) -> Any:
    """The derivatives of the log-partition, in the order of `own`."""
    plus, minus = _sides(field, own, column)
    up, down = sigmoid(plus[2] - minus[2]), sigmoid(minus[2] - plus[2])
    above, below = rectified_mean(plus[0]), rectified_mean(minus[0])
    squares = up * (plus[0] * above + 1.0) * -0.5, down * (minus[0] * below + 1.0) * -0.5
    return squares[0], squares[1], 0.0 - up * plus[1] * above, 0.0 - down * minus[1] * below


@inline
def double_mean(field: Any, own: Any, column: int) -> Any:
    found = double_statistics(field, own, column)
    return 0.0 - found[2] - found[3]


@subroutine
def double_draw(field: Any, own: Any, key: Any, column: int) -> Any:
    plus, minus = _sides(field, own, column)
    is_plus = uniform(subkey(key, -2), column) < sigmoid(plus[2] - minus[2])
    return where(is_plus, plus[1], minus[1]) * rectified_draw(where(is_plus, plus[0], minus[0]), key, column)
