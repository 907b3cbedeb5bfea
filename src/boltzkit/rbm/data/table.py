"""Arrays, sparse matrices, and pandas and Polars frames behind one face."""

import functools
import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from boltzkit.compute.arrays import dense
from boltzkit.rbm.data.container import Cells, Container, describe_type, fill_pandas, fill_polars

_NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


class Table:
    """A user's table, whose columns are numbered in the order of `names` if that is given."""

    def __init__(self, source: Any, names: list[Any] | None = None) -> None:
        polars = sys.modules.get("polars")
        library = "pandas" if isinstance(source, pd.DataFrame) else "numpy"
        library = "polars" if polars and isinstance(source, polars.DataFrame) else library
        self.source: Any = source
        self.matrix: Any = None
        """The whole table, if it is one array of numbers."""
        if library == "numpy":
            self._read_array(source)
        else:
            self._read_frame(library, names)
        self.n_rows, self.n_columns = self.source.shape

    def _read_array(self, source: Any) -> None:
        if isinstance(source, np.ma.MaskedArray):
            source = np.ma.filled(source.astype(float), np.nan)
        if isinstance(source, list | tuple) and np.asarray(source).dtype.kind == "U":
            source = np.array(source, object)  # NumPy would turn the numbers beside text into text
        if not (type(source) is np.ndarray and source.ndim == 2 and source.size and source.dtype.kind in "buif"):
            source = check_array(source, accept_sparse="csr", dtype=None, ensure_all_finite=False)
            if sparse.issparse(source) and not source.has_canonical_format:
                source = source.copy()
                source.sum_duplicates()
        if source.dtype == object and (odd := [cell for cell in source.flat if isinstance(cell, dict | list | set)]):
            raise TypeError(
                f"Each cell of the argument must be a string or a real number, not {type(odd[0]).__name__!r}."
            )
        self.source, self.positions = source, np.arange(source.shape[1])
        self.matrix = source if source.dtype.kind in "buif" else None
        self.container = Container("numpy", ["object" if self.matrix is None else describe_type(source.dtype, "numpy")])

    def _read_frame(self, library: str, names: list[Any] | None) -> None:
        frame = self.source
        found = frame.columns.tolist() if library == "pandas" else frame.columns
        if 0 in frame.shape:
            raise ValueError(f"The table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
        if repeated := [name for name, count in Counter(found).items() if count > 1]:
            raise ValueError(f"Column names must differ, but these are repeated: {repeated[:5]}.")
        self.positions = np.arange(len(found)) if names is None else _match(found, names)
        dtypes = list(frame.dtypes)
        described = [describe_type(dtypes[at], library) for at in self.positions]
        self.container = Container(library, described, names or found)
        if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "buif":
            self.matrix = frame.to_numpy() if found == self.container.names else frame.to_numpy()[:, self.positions]

    def require_width(self, n_columns: int, owner: str) -> Table:
        if self.n_columns != n_columns:
            raise ValueError(
                f"X has {self.n_columns} features, but {owner} is expecting {n_columns} features as input."
            )
        return self

    def select(self, rows: np.ndarray) -> Table:
        chosen = self.source.iloc[rows] if self.container.library == "pandas" else self.source[rows]
        return Table(chosen, self.container.names)

    def name(self, column: int) -> Any:
        return column if self.container.names is None else self.container.names[column]

    def column(self, column: int) -> np.ndarray:
        """Numbers as float64 with NaN in the gaps; anything else as objects with None."""
        if sparse.issparse(self.matrix):
            return np.asarray(self._by_column[:, [column]].toarray()[:, 0], np.float64)
        if self.matrix is not None:
            return np.asarray(self.matrix[:, column], np.float64)
        series = self._series(column)
        if series.dtype.kind in "buif":
            return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
        values = np.where(series.isna(), None, series.to_numpy(object))  # type: ignore[call-overload]
        if pd.api.types.infer_dtype(values) in _NUMERIC_OBJECTS and not self.declared_labels(column):
            return np.asarray(values, np.float64)
        return np.asarray(values)

    def known(self, column: int) -> np.ndarray:
        """`column`, less its gaps."""
        if self.matrix is None and isinstance((series := self._series(column)).dtype, pd.StringDtype):
            return np.asarray(series.dropna(), object)
        return (values := self.column(column))[~pd.isna(values)]

    @functools.cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def text_error(self, column: int) -> ValueError:
        values = pd.Series(self.known(column))
        example = values.iloc[pd.to_numeric(values.astype(str), errors="coerce").isna().to_numpy().argmax()]
        return ValueError(f"Column {self.name(column)!r} must hold numbers, but has {example!r}.")

    def labels(self, column: int) -> pd.Series:
        """A column's own values, which float64 might round."""
        return pd.Series(self.column(column)) if sparse.issparse(self.matrix) else self._series(column)

    def _series(self, column: int) -> pd.Series:
        at = int(self.positions[column])
        if self.container.library == "pandas":
            return self._all_series[at] if self.matrix is None else self.source.iloc[:, at]
        column = self.source[:, at]
        if self.container.library == "numpy":
            return pd.Series(column)
        if column.dtype.is_integer() and column.has_nulls():  # `to_numpy` would round them to floats
            return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy()))
        return pd.Series(column.to_numpy())

    @functools.cached_property
    def _all_series(self) -> list[pd.Series]:
        """Several times quicker than one at a time."""
        return [series for _, series in self.source.items()]

    def declared_labels(self, column: int) -> list[Any]:
        """The categories that a column's type lists, if it does."""
        dtype = "" if self.container.library == "numpy" else self.container.dtypes[column]
        return [] if isinstance(dtype, str) else list(dtype["categories"])

    def like(self, cells: Cells) -> Any:
        """A table of the same kind, with the same index and order of columns."""
        built = self.container.build(cells)
        if self.container.library == "numpy":
            return built
        built = built if (np.diff(self.positions) == 1).all() else built[list(self.source.columns)]
        return built.set_axis(self.source.index) if self.container.library == "pandas" else built

    def filled(self, guesses: Cells, gaps: np.ndarray) -> Any:
        """A copy in which only the gaps have changed."""
        library = self.container.library
        result = dense(self.source)
        result = result.clone() if library == "polars" else result.copy()
        for column in np.flatnonzero(gaps.any(0)).tolist():
            at, gap, guess = int(self.positions[column]), gaps[:, column], guesses.column(column)
            if library == "numpy":
                result = result.astype(object, copy=False) if guess.dtype == object else result
                result[gap, at] = guess[gap]
            elif library == "pandas":
                result.isetitem(at, fill_pandas(result.iloc[:, at], guess, gap))
            else:
                result.replace_column(at, fill_polars(result[:, at], guess, gap))
        return result


def _match(found: list[Any], names: list[Any]) -> np.ndarray:
    position, expected = {name: at for at, name in enumerate(found)}, set(names)
    missing, extra = [name for name in names if name not in position], [name for name in found if name not in expected]
    if missing or extra:
        problems = [f"{label}: {which[:5]}" for label, which in (("missing", missing), ("unknown", extra)) if which]
        raise ValueError(f"The columns are not those that the model was fitted to ({'; '.join(problems)}).")
    return np.array([position[name] for name in names])
