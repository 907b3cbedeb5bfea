"""Recognises rows that are flattened images, where the file does not say so."""

import math
from typing import Any

import numpy as np

_LEAST_SIDE, _MOST_ROWS = 6, 500
_LEAST_CORRELATION, _LEAST_PEAK = 0.1, 0.15


def guess_image_shape(rows: Any) -> tuple[int, int] | None:
    """The shape in which each pixel resembles those beside it and below it; None if there is none."""
    if not isinstance(rows, np.ndarray) or rows.dtype.kind not in "buif" or len(rows) < 2:
        return None
    n_pixels = rows.shape[1]
    sides = range(
        max(_LEAST_SIDE, math.isqrt(n_pixels // 4)), min(n_pixels // _LEAST_SIDE, math.isqrt(4 * n_pixels)) + 1
    )
    if not (widths := [width for width in sides if n_pixels % width == 0]):
        return None
    some = rows[:: -(-len(rows) // _MOST_ROWS)].astype(np.float64)
    known = np.isfinite(some)
    some[~known] = 0
    centred = known * (some - some.sum(0) / np.maximum(known.sum(0), 1))

    def correlation(lag: int) -> float:
        return float(np.einsum("ij,ij", centred[:, lag:], centred[:, :-lag]) / max(np.sum(centred**2), 1e-300))

    width = max(widths, key=correlation)
    below = correlation(width)
    # A series in time also has close neighbours, but no peak a row further on.
    is_peak = below > max(correlation(width - 1), correlation(width + 1), correlation(width // 2) + _LEAST_PEAK)
    return (n_pixels // width, width) if is_peak and min(below, correlation(1)) > _LEAST_CORRELATION else None
