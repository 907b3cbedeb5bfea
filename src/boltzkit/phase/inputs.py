"""Checks of what the user gives, and the scaling that makes the result independent of its units."""

from typing import Any

import numpy as np

from boltzkit.compute.arrays import dense
from boltzkit.compute.checks import COUNT, NONE, one_of, real, whole

METHODS = ("vamp", "block-vbem", "vbem")
MOST_UNKNOWNS = 32_768


def as_numbers(values: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Remove those measurements from A and y.")
    array = np.asarray(dense(values))
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers; got {array.dtype}.")
    return array


def check_shapes(patterns: np.ndarray, y: np.ndarray) -> None:
    if patterns.ndim != 2 or patterns.size == 0:
        raise ValueError(f"A must have shape (M, N), one pattern a row; got {patterns.shape}.")
    if y.ndim not in (1, 2) or y.size == 0:
        raise ValueError(f"y must have shape (M,) or (M, R), one measurement a row; got {y.shape}.")
    measurements, unknowns = patterns.shape
    if len(y) != measurements:
        hint = " Transpose y." if y.shape[-1] == measurements else " Transpose A." if len(y) == unknowns else ""
        raise ValueError(f"A {patterns.shape} and y {y.shape} must both have one row for each measurement.{hint}")
    if measurements < unknowns:
        raise ValueError(
            f"A is rank-deficient: {measurements} patterns cannot determine {unknowns} unknowns. "
            f"Recovery takes about {4 * unknowns}."
        )
    if unknowns > MOST_UNKNOWNS:
        raise ValueError(f"A has {unknowns:,} columns; the limit is {MOST_UNKNOWNS:,}. Group the modulator's pixels.")


def column_peaks(y: np.ndarray, intensities: bool) -> np.ndarray:
    """The largest value of each column, having checked them all without a copy."""
    if np.iscomplexobj(y):
        raise ValueError("y is complex, but must hold magnitudes. Pass abs(y).")
    peaks, least = y.max(axis=0), y.min()
    if not (np.isfinite(peaks).all() and np.isfinite(least)):
        row, column = np.argwhere(~np.isfinite(y))[0]
        raise ValueError(f"y must be finite, but row {row}, column {column} is {y[row, column]}.")
    if least < 0:
        raise ValueError(
            f"{'Intensities' if intensities else 'Magnitudes'} cannot be negative, but y goes down to {least:g}. "
            "If subtracting a dark frame did that, clip y at zero."
        )
    return peaks


def check_options(method: str, tol: float | None, max_iter: int, restarts: int) -> None:
    one_of(*METHODS).require("method", method)
    (NONE | real(lambda x: 0 <= x <= 0.01, "from 0 to 0.01")).require("tol", tol)
    COUNT.require("max_iter", max_iter)
    whole(0).require("restarts", restarts)


def scaled_patterns(patterns: np.ndarray) -> tuple[np.ndarray, float]:
    """Patterns in double precision with a mean squared length of 1, and what they were divided by."""
    if not np.isfinite(patterns).all():
        raise ValueError("A must be finite, but has NaN or infinity.")
    is_complex = _is_complex(patterns)
    scaled = np.array(patterns if is_complex else patterns.real, complex if is_complex else float, order="C")
    parts = scaled.reshape(-1).view(float)
    peak = max(parts.max(), -parts.min())
    if peak == 0:
        raise ValueError("A is rank-deficient: it is all zeros.")
    parts /= peak  # first, or the squares could overflow
    length = np.sqrt(parts @ parts / len(scaled))
    parts /= length
    return scaled, float(peak * length)


def _is_complex(patterns: np.ndarray) -> bool:
    """Real patterns lose the conjugate whatever type holds them, and exp(iπ) is real but for rounding."""
    if not np.iscomplexobj(patterns):
        return False
    return bool(np.abs(patterns.imag).max() > 10 * np.finfo(patterns.dtype).eps * np.abs(patterns.real).max())


def scaled_rows(columns: np.ndarray, intensities: bool, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Columns of y, none all zero, as rows of magnitudes with a mean square of 1, and what they were divided by."""
    rows = np.array(columns.T, dtype, order="C")
    if intensities:
        np.sqrt(rows, out=rows)
    peak = rows.max(axis=1, keepdims=True)
    rows /= peak
    size = np.sqrt(np.mean(rows * rows, axis=1, keepdims=True))
    rows /= size
    return rows, peak[:, 0].astype(float) * size[:, 0]
