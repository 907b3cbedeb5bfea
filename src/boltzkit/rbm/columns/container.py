"""Builds arrays, and pandas and Polars frames, with the types that the user's table had."""

import functools
import re
from dataclasses import dataclass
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
    values, dtype = series.to_numpy(object, copy=True), series.dtype
    values[gap] = guess[gap].astype(bool) if dtype.kind == "b" else guess[gap]
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(pd.unique(values)).difference(dtype.categories, sort=False)
        dtype = series.cat.add_categories(new).dtype if len(new) else dtype
    filled = pd.Series(values, series.index, object)
    try:
        return filled.astype(dtype)
    except (TypeError, ValueError):  # such as labels for a column of NaN
        return filled.infer_objects()


def fill_polars(series: Any, guess: np.ndarray, gap: np.ndarray) -> Any:
    import polars

    values = np.array(series.to_list(), object)
    values[gap] = guess[gap]
    filled = polars.Series(series.name, values.tolist(), strict=False)
    if gap.all() or (series.dtype.is_integer() and filled.dtype.is_float() and (filled != filled.round()).any()):
        return filled
    return filled.cast(series.dtype)
