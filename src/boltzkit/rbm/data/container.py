"""Builds arrays, and pandas and Polars frames, with the types that the user's table had."""

import functools
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_NUMPY_NUMBER = re.compile(r"bool|(u?int|float)\d+")


class Cells(NamedTuple):
    """A table as numbers. A column that has `labels` holds positions among them."""

    numbers: np.ndarray
    labels: dict[int, np.ndarray]
    keep_type: np.ndarray
    """Marks the columns that hold labels or whole numbers, and so can have their original type."""

    def column(self, at: int) -> np.ndarray:
        return self.labels[at][self.numbers[:, at].astype(int)] if at in self.labels else self.numbers[:, at]


@dataclass(frozen=True)
class Container:
    """How to build a table like the user's. Plain data, so that it can be saved."""

    library: str
    dtypes: list[Any]
    """An array's one type, or a frame's by column: a name, or the categories and their order."""
    names: list[Any] | None = None

    @property
    def number_type(self) -> Any:
        """The type to gather `Cells.numbers` in, where it is known to hold them."""
        return self.dtypes[0] if self.library == "numpy" and self.dtypes[0] in ("float32", "float64") else None

    def build(self, cells: Cells) -> Any:
        if self.library == "numpy":
            return _array(cells, np.dtype(self.dtypes[0]))
        series = [self._series(cells, at) for at in range(len(self.dtypes))]
        if self.library == "pandas":
            return pd.DataFrame(dict(enumerate(series))).set_axis(self.names or [], axis=1)
        import polars

        return polars.DataFrame(dict(zip(self.names or [], series, strict=True)))

    def _series(self, cells: Cells, at: int) -> Any:
        """Each label is converted once, and then repeated."""
        dtype, values = self.dtypes[at], cells.labels.get(at, cells.numbers[:, at])
        dtype = dtype if cells.keep_type[at] or "float" in str(dtype).lower() else None
        series = _pandas_values(values, dtype) if self.library == "pandas" else _polars_series(values, dtype)
        if at not in cells.labels:
            return series
        codes = cells.numbers[:, at].astype(int)
        if self.library == "polars":
            return series.gather(codes)
        return series[codes] if isinstance(series, np.ndarray) else series.take(codes).reset_index(drop=True)


def describe_type(dtype: Any, library: str) -> Any:
    if isinstance(dtype, np.dtype):
        return _name_of(dtype, library)
    if library == "pandas":
        is_categorical = isinstance(dtype, pd.CategoricalDtype)
        return {"categories": dtype.categories.tolist(), "ordered": dtype.ordered} if is_categorical else str(dtype)
    name = dtype.base_type().__name__
    return {"categories": dtype.categories.to_list()} if name == "Enum" else "Float64" if name == "Decimal" else name


@functools.lru_cache(64)
def _name_of(dtype: np.dtype, library: str) -> str:
    """NumPy works it out afresh each time, which is slow for a wide table or a small call."""
    return dtype.name if library == "numpy" else str(dtype)


def _array(cells: Cells, dtype: np.dtype) -> np.ndarray:
    matrix = cells.numbers
    if cells.labels:
        matrix = np.stack([cells.column(at) for at in range(len(cells.keep_type))]).T
    if dtype.kind in "fO":
        return matrix.astype(dtype, "C", copy=False)
    with np.errstate(invalid="ignore"):
        fits = cells.keep_type.all() and np.array_equal(cast := matrix.astype(dtype, "C", copy=False), matrix)
    return cast if fits else matrix


def _pandas_values(values: np.ndarray, dtype: Any) -> Any:
    """An array where that has the type, since making a series takes longer than a short column's work."""
    if values.dtype != object and (dtype is None or (isinstance(dtype, str) and _NUMPY_NUMBER.fullmatch(dtype))):
        return values.astype(dtype or values.dtype)
    series = pd.Series(values).infer_objects()
    return series if dtype is None else series.astype(dtype if isinstance(dtype, str) else pd.CategoricalDtype(**dtype))


def _polars_series(values: np.ndarray, dtype: Any) -> Any:
    import polars

    series = polars.Series(values.tolist() if values.dtype == object else values)
    if dtype is None:
        return series
    return series.cast(getattr(polars, dtype) if isinstance(dtype, str) else polars.Enum(dtype["categories"]))


def fill_pandas(series: pd.Series, guess: np.ndarray, gap: np.ndarray) -> pd.Series:
    """The column keeps its type, unless that cannot hold the guesses."""
    values, dtype = series.astype(object).to_numpy(copy=True), series.dtype
    kind = {"b": "boolean", "i": "integer", "u": "integer"}.get(dtype.kind) or pd.api.types.infer_dtype(values[~gap])
    values[gap] = _as_kind(guess[gap], kind, values[~gap])
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(pd.unique(values)).difference(dtype.categories, sort=False)
        dtype = series.cat.add_categories(new).dtype if len(new) else dtype
    filled = pd.Series(values, series.index, object)
    try:
        return filled.astype(dtype)
    except TypeError, ValueError, OverflowError:  # such as labels for a column of NaN
        return filled.infer_objects()


def _as_kind(guesses: np.ndarray, kind: str, known: np.ndarray) -> list[Any]:
    """As Python objects, since NumPy would turn whole numbers beside a float into floats, and round large ones."""
    if guesses.dtype == object or kind not in ("boolean", "integer", "decimal"):
        return list(guesses.tolist())
    if kind == "decimal":
        places = max(-number.as_tuple().exponent for number in known)
        return [round(Decimal(guess), places) for guess in guesses.tolist()]
    return [bool(guess) if kind == "boolean" else round(guess) for guess in guesses.tolist()]


def fill_polars(series: Any, guess: np.ndarray, gap: np.ndarray) -> Any:
    """As `fill_pandas`."""
    import polars

    added = polars.Series(guess[gap].tolist(), strict=False)
    added = added.round() if series.dtype.is_integer() and added.dtype.is_float() else added
    if series.dtype != polars.Null and not (cast := added.cast(series.dtype, strict=False)).has_nulls():
        added = cast
    elif series.dtype.is_integer() and added.dtype.is_float():
        added = added.cast(polars.Int64)
    order = np.where(gap, len(series) - 1 + np.cumsum(gap), np.arange(len(series)))
    return polars.concat([series.cast(added.dtype), added]).gather(order)
