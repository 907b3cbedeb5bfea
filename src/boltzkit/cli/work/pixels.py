"""Grey images: their shape, which units suit them, and the scale between their files and the model."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

_WHITE = 255
_NEAR_AN_END, _MOSTLY = 0.15, 0.8
_LEAST_PIXELS = 256
_CLEARLY_SMOOTHER = 0.9


def parse_shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+[x,]\d+([x,]3)?", text):
        raise ValueError(f"--image-shape must be like 28x20 (height, then width) or 32x32x3, not {text!r}.")
    return tuple(map(int, re.split("[x,]", text)))


def look_column_major(rows: Any, shape: tuple[int, ...]) -> bool:
    """Whether neighbouring pixels are more alike in that order. Square grey images are only mirrored by it."""

    def roughness(order: Any) -> float:
        images = rows.astype(float).reshape(len(rows), *shape, order=order)
        return float(sum(np.nansum(np.abs(np.diff(images, axis=axis))) for axis in (1, 2)))

    fits = isinstance(rows, np.ndarray) and rows.shape[1] == math.prod(shape)
    return fits and roughness("F") < _CLEARLY_SMOOTHER * roughness("C")


def cells_of(rows: Any, types: dict[str, str]) -> Any:
    """The rows as an array if they may be pixels: all numbers, but for ignored columns such as a label."""
    if set(types.values()) - {"ignore"} or not isinstance(rows, pd.DataFrame):
        return pd.DataFrame(columns=range(rows.shape[1])) if types else rows
    kept = rows.loc[:, ~rows.columns.astype(str).isin(types)]
    is_numeric = kept.size and all(dtype.kind in "uif" for dtype in kept.dtypes)
    return kept.to_numpy(float, na_value=np.nan) if is_numeric else kept


def exceeds_one(rows: Any) -> bool:
    return bool(((rows.select_dtypes("number") if isinstance(rows, pd.DataFrame) else rows) > 1).sum().sum())


def white_level(rows: Any, image_shape: Any) -> int | None:
    """255 for 8-bit images and 1 for images in [0, 1]; None for any other data."""
    if not isinstance(rows, np.ndarray) or rows.dtype.kind not in "uif":
        return None
    width = rows.shape[1]
    is_wide_square = rows.dtype == np.uint8 and width >= _LEAST_PIXELS and math.isqrt(width) ** 2 == width
    low, high = np.fmin.reduce(rows, axis=None), np.fmax.reduce(rows, axis=None)
    if not (image_shape or is_wide_square) or not low >= 0:
        return None
    return 1 if high <= 1 else _WHITE if _WHITE / 2 < high <= _WHITE else None


def choose_units(rows: Any, image_shape: Any, visible: Any) -> tuple[Any, int, str]:
    """The type of units, what to divide the values by, and the reason in words if there is one to give."""
    white = white_level(rows, image_shape)
    if not (image_shape or white) or visible not in ("auto", "bernoulli") or not isinstance(rows, np.ndarray):
        return visible, 1, ""
    cells = rows[~np.isnan(rows)]
    if visible == "auto" and np.isin(cells, (-1, 0, 1)).all():
        return visible, 1, ""
    if visible == "auto" and (not white or np.mean(np.abs(cells / white - 0.5) > 0.5 - _NEAR_AN_END) < _MOSTLY):
        return "gaussian", 1, "The images have many shades, so each pixel is Gaussian."
    divided = f", divided by {white}," if white == _WHITE else ""
    reason = "The images are mostly black and white, so each" if visible == "auto" else "Each"
    return "bernoulli", white or 1, f"{reason} pixel{divided} is read as a probability."


def scaled_down(values: Any, scale: int) -> Any:
    if scale != 1 and isinstance(values, pd.DataFrame):
        values = values.select_dtypes("number").reindex(columns=values.columns)  # text is in ignored columns
    return values if scale == 1 else values.astype(np.float32) / np.float32(scale)


def scaled_up(values: Any, scale: int) -> Any:
    return values if scale == 1 else np.rint(values * scale).astype(np.uint8)
