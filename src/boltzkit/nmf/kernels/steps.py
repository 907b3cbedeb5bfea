"""The steps of `boltzkit.nmf.steps`, for one pace that holds for all rows."""

from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel, subroutine
from boltzkit.compute.simd import LANES, load, store
from boltzkit.compute.vector_math import exp, log
from boltzkit.nmf.pace import MOST_COASTING, Pace
from boltzkit.nmf.steps import Penalty
from boltzkit.nmf.terms import Terms, least, least_of

_ENTRIES = 512  # of a factor at once, to stay in the first cache
_ROWS = 64
_LEAST, _TINY, _MOST, _COASTING = map(np.float32, (least(32), least(32) ** 2, 1 / least(32), MOST_COASTING))
_ZERO, _ONE = np.float32(0), np.float32(1)
_RISE, _REVIVED, _GROWTH = range(3)  # rows of the scratch


def new_scratch(rank: int) -> np.ndarray:
    return np.zeros((3, max(rank, _ENTRIES) + LANES), np.float32)


@subroutine
def multiply_rows(given: Any, first: int, size: int, rank: int, pace: Any, scratch: Any, out: Any) -> None:
    """Update `size` entries, which are whole rows, from `first` on. All arrays are flat; `out` may be the input."""
    factor, velocity, numerator, denominator = given
    exponent, momentum, revival = np.float32(pace[0]), np.float32(pace[1]), np.float32(pace[2] / rank)
    for start in range(0, size, rank):
        here, row, mass = np.uint64(start), np.uint64(first + start), _ZERO
        shared = row if len(denominator) > rank else np.uint64(0)
        for at in range(np.uint64(rank)):
            scratch[_REVIVED, here + at] = denominator[shared + at] + _TINY
            mass += factor[row + at] * scratch[_REVIVED, here + at]
        for at in range(np.uint64(rank)):
            scratch[_GROWTH, here + at] = mass * revival
    offset = np.uint64(first)
    for at in range(np.uint64(size)):
        scratch[_RISE, at] = min(max(numerator[offset + at] / scratch[_REVIVED, at], _LEAST), _MOST)
    for place in range(0, size, LANES):
        store(scratch, (_RISE, place), log(load(scratch, (_RISE, place))) * exponent)
    for at in range(np.uint64(size)):
        rise = scratch[_RISE, at]
        scratch[_REVIVED, at] = min(max(rise, _ZERO), _ONE) * scratch[_GROWTH, at] / scratch[_REVIVED, at]
        scratch[_GROWTH, at] = rise + min(max(velocity[offset + at] * momentum, -_COASTING), _COASTING)
    for at in range(np.uint64(size)):
        out[1][offset + at] = scratch[_GROWTH, at]
    for place in range(0, size, LANES):
        store(scratch, (_GROWTH, place), exp(load(scratch, (_GROWTH, place))))
    for at in range(np.uint64(size)):
        entry = factor[offset + at]
        out[0][offset + at] = max(entry * scratch[_GROWTH, at], max(scratch[_REVIVED, at], _LEAST if entry else _ZERO))


@kernel
def _multiply(given: Any, rank: int, pace: Any, scratch: Any, out: Any) -> None:
    size = max(1, _ENTRIES // rank) * rank
    for first in range(0, len(given[0]), size):
        multiply_rows(given, first, min(size, len(given[0]) - first), rank, pace, scratch, out)


def multiply(factor: np.ndarray, velocity: np.ndarray, terms: Terms, pace: Pace, out: Any) -> None:
    given = factor.ravel(), velocity.ravel(), terms.numerator.ravel(), terms.denominator.ravel()
    _multiply(given, factor.shape[1], pace, new_scratch(factor.shape[1]), (out[0].ravel(), out[1].ravel()))


@kernel
def _solve_columns(given: Any, numbers: Any, n_fixed: int, scratch: Any, out: Any) -> None:
    factor, previous, numerator, gram = given
    l1, l2, momentum, smallest, zero = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    rank = np.uint64(len(gram))
    for first in range(0, len(factor), _ROWS):
        top, rows = np.uint64(first), np.uint64(min(_ROWS, len(factor) - first))
        for row in range(rows):
            for column in range(rank):
                scratch[column, row] = factor[top + row, column]
        for column in range(np.uint64(n_fixed), rank):
            curvature = gram[column, column] + l2
            if curvature <= smallest:
                continue
            for row in range(rows):
                scratch[rank, row], scratch[column, row] = numerator[top + row, column] - l1, zero
            for other in range(rank):
                coupling = gram[column, other]
                for row in range(rows):
                    scratch[rank, row] -= coupling * scratch[other, row]
            for row in range(rows):
                scratch[column, row] = max(scratch[rank, row] / curvature, zero)
        for row in range(rows):
            for column in range(rank):
                solved = out[1][top + row, column] = scratch[column, row]
                out[0][top + row, column] = max(solved + (solved - previous[top + row, column]) * momentum, zero)


def solve_columns(
    factor: np.ndarray, previous: np.ndarray, terms: Terms, pace: Pace, penalty: Penalty, n_fixed: int, out: Any
) -> None:
    l1, l2 = (0, 0) if penalty.l1 is None else (penalty.l1.item(), penalty.l2.item())
    numbers = np.array([l1, l2, pace[1], least_of(factor), 0], factor.dtype)
    scratch = np.zeros((factor.shape[1] + 1, _ROWS), factor.dtype)
    _solve_columns((factor, previous, terms.numerator, terms.gram), numbers, n_fixed, scratch, out)
