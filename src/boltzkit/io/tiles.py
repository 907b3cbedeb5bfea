"""Lays rows out as a grid of pictures."""

import math
from typing import Any

import numpy as np

from boltzkit.compute.arrays import dense


def tile(
    rows: Any,
    image_shape: tuple[int, ...] | None = None,
    *,
    columns: int | None = None,
    gap: int = 1,
    fill: float = np.nan,
) -> np.ndarray:
    """Arrange rows as one picture, left to right and then downwards.

    Parameters
    ----------
    rows : array or sparse matrix of shape (n_images, n_pixels)
    image_shape : (height, width) or (height, width, 3), optional
        By default a square if the pixels make one, and otherwise a strip.
    columns : int, optional
        Tiles across. By default the picture is about square, and strips lie one below another.
    gap : int
        Pixels between tiles.
    fill : float
        The value of gaps and unused places. Matplotlib leaves NaN transparent.

    Returns
    -------
    ndarray of float32, of shape (height, width) or (height, width, 3)
        The values are not rescaled.
    """
    rows = np.asarray(dense(rows), np.float32)
    if rows.ndim < 2 or not rows.size:
        raise ValueError(f"A picture needs at least one row of pixels, and the shape is {rows.shape}.")
    n_pixels, side = rows[0].size, math.isqrt(rows[0].size)
    shape = tuple(image_shape or ((side, side) if side**2 == n_pixels else (1, n_pixels)))
    if math.prod(shape) != n_pixels or min(shape) < 1 or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(f"Rows of {n_pixels:,} values are not images of shape {shape}.")
    height, width = shape[:2]
    columns = columns or (1 if height == 1 else min(len(rows), math.ceil(math.sqrt(len(rows) * height / width))))
    down = math.ceil(len(rows) / columns)
    cells = np.full((down * columns, height + gap, width + gap, *shape[2:]), fill, np.float32)
    cells[: len(rows), :height, :width] = rows.reshape(-1, *shape)
    grid = cells.reshape(down, columns, *cells.shape[1:]).swapaxes(1, 2)
    grid = grid.reshape(down * (height + gap), columns * (width + gap), *shape[2:])
    return grid[: grid.shape[0] - gap, : grid.shape[1] - gap]
