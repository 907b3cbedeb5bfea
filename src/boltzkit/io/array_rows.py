"""A stored array as rows of data, and the way back from cells of those rows."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io.data import Data, Fills, WriteBack
from boltzkit.io.errors import Refusal
from boltzkit.io.flattening import Flattening


def as_rows(values: Any, form: str | None) -> Data:
    if values.dtype.kind == "c":
        raise Refusal("It holds complex numbers. Save their magnitudes, or their real and imaginary parts.")
    if values.dtype.names and values.ndim == 1 and all(values.dtype[name].shape == () for name in values.dtype.names):
        Flattening.of((len(values), len(values.dtype.names)))
        return Data(
            pd.DataFrame({name: _native(values[name]) for name in values.dtype.names}), "table", has_header=True
        )
    samples = _samples_first(values, form)
    notes = ["the last axis counts the images"] * (samples is not values)
    rows = Flattening.of(samples.shape)
    if not isinstance(samples, np.ndarray):
        return Data(samples, "array", notes=["sparse"])
    if samples.dtype.kind not in "buif":
        return Data(pd.DataFrame(rows.apply(_native(samples))), "table")
    notes += ["moved the colour channels last"] * (rows.channels_first and samples.shape[1] == 3)
    return Data(
        rows.apply(samples), "images" if rows.image_shape else "array", image_shape=rows.image_shape, notes=notes
    )


def fill(stored: Any, form: str, fills: Fills) -> None:
    """Change, in place, the cells of a stored array that `as_rows` shows at the fills' places."""
    if stored.dtype.names:
        for at, name in enumerate(stored.dtype.names):
            stored[name][fills.rows[fills.columns == at]] = fills.values[fills.columns == at]
    elif len(fills.rows):
        samples = _samples_first(stored, form)
        view = Flattening.of(samples.shape).channels_last(samples)
        within = np.unravel_index(fills.columns, view.shape[1:]) if view.ndim > 1 else ()
        view[fills.rows, *within] = fills.values.astype(stored.dtype)


def as_images(data: Data, image_shape: tuple[int, ...] | None, order: str) -> Data:
    """Rows of flattened images, with their pixels row by row. Images that had their own axes stay as they are."""
    if data.image_shape or (image_shape is None and order == "C"):
        return data
    if data.kind != "array":
        raise Refusal("The order and shape of images apply only to an array of numbers without column names.")
    shape = _checked_shape(image_shape, width := data.values.shape[1])
    data = replace(data, kind="images", image_shape=shape)
    if order == "C":
        return data
    places = np.arange(width).reshape(shape, order="F").ravel()
    values = data.values.take(places, axis=1) if isinstance(data.values, np.ndarray) else data.values[:, places]
    write_back = data.write_back and functools.partial(_write_back_at, data.write_back, places)
    return replace(data, values=values, notes=[*data.notes, "its pixels run column by column"], write_back=write_back)


def column_by_column(rows: np.ndarray, image_shape: tuple[int, ...] | None) -> np.ndarray:
    """Undo what `as_images` does for the order F."""
    images = rows.reshape(len(rows), *_checked_shape(image_shape, math.prod(rows.shape[1:])))
    return images.reshape(len(rows), -1, order="F")


def require_order(order: str) -> None:
    if order not in ("C", "F"):
        raise ValueError(f"The order must be 'C' (row by row) or 'F' (column by column), not {order!r}.")


def _checked_shape(image_shape: tuple[int, ...] | None, width: int) -> tuple[int, ...]:
    if image_shape is None and math.isqrt(width) ** 2 != width:
        raise Refusal(f"Images of {width:,} pixels are not square, so the order option needs their shape too.")
    shape = tuple(image_shape or (math.isqrt(width),) * 2)
    if math.prod(shape) != width:
        size = " x ".join(map(str, shape))
        raise Refusal(f"Images of {size} have {math.prod(shape):,} values, but the rows have {width:,}.")
    return shape


def _write_back_at(write_back: WriteBack, places: np.ndarray, draft: Path, fills: Fills) -> None:
    write_back(draft, fills._replace(columns=places[fills.columns]))


def _samples_first(values: Any, form: str | None) -> Any:
    """MATLAB's users stack images along the last axis."""
    is_stack = form == "mat" and values.ndim > 2 and values.shape[0] == values.shape[1] != values.shape[-1]
    return np.moveaxis(values, -1, 0) if is_stack else values


def _native(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "backslashreplace")
    if values.dtype.kind == "V" or (
        values.dtype == object and not all(isinstance(x, str | bytes) for x in values.flat)
    ):
        raise Refusal(f"Its array holds {values.dtype}, which is neither numbers nor labels.")
    return values.astype(values.dtype.newbyteorder("="))
