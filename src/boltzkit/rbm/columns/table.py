"""Arrays, sparse matrices, and pandas and Polars frames behind one face."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array


@dataclass(frozen=True)
class Container:
    """How to build a table like the user's. Plain data, so that it can be saved."""

    library: str
    dtypes: list[Any]
    """An array's one type, or a frame's by column: a name, or the categories and their order."""
    names: list[Any] | None = None

    def build(self, columns: np.ndarray | list[np.ndarray], keep_type: np.ndarray) -> Any:
        """`keep_type` marks the columns that hold labels or whole numbers, and so can have their original type."""
        if self.library == "numpy":
            matrix = columns if isinstance(columns, np.ndarray) else np.stack(columns, axis=1)
            dtype = np.dtype(self.dtypes[0])
            if dtype.kind in "fO":
                return matrix.astype(dtype, copy=False)
            return cast if keep_type.all() and np.array_equal(cast := _narrowed(matrix, dtype), matrix) else matrix
        keep_type = keep_type | ["float" in str(dtype).lower() for dtype in self.dtypes]
        typed = zip(columns.T if isinstance(columns, np.ndarray) else columns, self.dtypes, keep_type, strict=True)
        if self.library == "pandas":
            frame = pd.DataFrame(dict(enumerate(_pandas_series(*column) for column in typed)))
            return frame.set_axis(self.names or [], axis=1)
        import polars

        return polars.DataFrame(dict(zip(self.names or [], (_polars_series(*column) for column in typed), strict=True)))


def _narrowed(matrix: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # the caller looks for values that did not fit
        return matrix.astype(dtype, copy=False)


def _pandas_series(values: np.ndarray, dtype: Any, keep_type: bool) -> pd.Series:
    series = pd.Series(values).infer_objects()
    if not keep_type:
        return series
    return series.astype(dtype if isinstance(dtype, str) else pd.CategoricalDtype(**dtype))


def _polars_series(values: np.ndarray, dtype: Any, keep_type: bool) -> Any:
    import polars

    series = polars.Series(values.tolist() if values.dtype == object else values)
    if not keep_type:
        return series
    return series.cast(getattr(polars, dtype) if isinstance(dtype, str) else polars.Enum(dtype["categories"]))


def _describe_type(dtype: Any, library: str) -> Any:
    if library == "pandas":
        is_categorical = isinstance(dtype, pd.CategoricalDtype)
        return {"categories": dtype.categories.tolist(), "ordered": dtype.ordered} if is_categorical else str(dtype)
    name = dtype.base_type().__name__
    return {"categories": dtype.categories.to_list()} if name == "Enum" else "Float64" if name == "Decimal" else name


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
        self.container = Container("numpy", [source.dtype.name if self.matrix is not None else "object"])

    def _read_frame(self, library: str, names: list[Any] | None) -> None:
        frame = self.source
        found = frame.columns.tolist() if library == "pandas" else frame.columns
        if 0 in frame.shape:
            raise ValueError(f"The table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
        if repeated := [name for name, count in Counter(found).items() if count > 1]:
            raise ValueError(f"Column names must differ, but these are repeated: {repeated[:5]}.")
        self.positions = np.arange(len(found)) if names is None else _match(found, names)
        dtypes = list(frame.dtypes)
        self.container = Container(
            library, [_describe_type(dtypes[at], library) for at in self.positions], names or found
        )
        if (
            library == "pandas"
            and len(set(dtypes)) == 1
            and isinstance(dtypes[0], np.dtype)
            and dtypes[0].kind in "buif"
        ):
            self.matrix = frame.to_numpy() if found == self.container.names else frame.to_numpy()[:, self.positions]

    def require_width(self, n_columns: int, owner: str) -> "Table":
        if self.n_columns != n_columns:
            raise ValueError(
                f"X has {self.n_columns} features, but {owner} is expecting {n_columns} features as input."
            )
        return self

    def select(self, rows: np.ndarray) -> "Table":
        return Table(
            self.source.iloc[rows] if self.container.library == "pandas" else self.source[rows], self.container.names
        )

    def name(self, column: int) -> Any:
        return column if self.container.names is None else self.container.names[column]

    def column(self, column: int) -> np.ndarray:
        """Numbers as float64 with NaN in the gaps; anything else as objects with None."""
        if sparse.issparse(self.matrix):
            self._by_column = self.__dict__.get("_by_column", self.matrix).tocsc()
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

    def text_error(self, column: int) -> ValueError:
        values = pd.Series(self.column(column)).dropna()
        example = values.iloc[pd.to_numeric(values.astype(str), errors="coerce").isna().to_numpy().argmax()]
        return ValueError(f"Column {self.name(column)!r} must hold numbers, but has {example!r}.")

    def labels(self, column: int) -> pd.Series:
        """A column's own values, which float64 might round."""
        return pd.Series(self.column(column)) if sparse.issparse(self.matrix) else self._series(column)

    def _series(self, column: int) -> pd.Series:
        at = int(self.positions[column])
        if self.container.library == "pandas":
            return self.source.iloc[:, at]  # type: ignore[no-any-return]
        return pd.Series(self.source[:, at] if self.container.library == "numpy" else self.source[:, at].to_numpy())

    def declared_labels(self, column: int) -> list[Any]:
        """The categories that a column's type lists, if it does."""
        dtype = "" if self.container.library == "numpy" else self.container.dtypes[column]
        return [] if isinstance(dtype, str) else list(dtype["categories"])

    def like(self, columns: np.ndarray | list[np.ndarray], keep_type: np.ndarray) -> Any:
        """A table of the same kind, with the same index and order of columns."""
        built = self.container.build(columns, keep_type)
        if self.container.library == "numpy":
            return built
        built = built[list(self.source.columns)]
        return built.set_axis(self.source.index) if self.container.library == "pandas" else built

    def filled(self, guesses: np.ndarray | list[np.ndarray], gaps: np.ndarray) -> Any:
        """A copy in which only the gaps have changed."""
        columns = guesses.T if isinstance(guesses, np.ndarray) else guesses
        library = self.container.library
        result = self.source.toarray() if sparse.issparse(self.source) else self.source
        result = result.clone() if library == "polars" else result.copy()
        for column in np.flatnonzero(gaps.any(0)):
            at, gap, guess = int(self.positions[column]), gaps[:, column], columns[column]
            if library == "numpy":
                result = result.astype(object, copy=False) if guess.dtype == object else result
                result[gap, at] = guess[gap]
            elif library == "pandas":
                result.isetitem(at, _fill_pandas(result.iloc[:, at], guess, gap))
            else:
                result.replace_column(at, _fill_polars(result[:, at], guess, gap))
        return result


def _fill_pandas(series: pd.Series, guess: np.ndarray, gap: np.ndarray) -> pd.Series:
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


def _fill_polars(series: Any, guess: np.ndarray, gap: np.ndarray) -> Any:
    import polars

    values = np.array(series.to_list(), object)
    values[gap] = guess[gap]
    filled = polars.Series(series.name, values.tolist(), strict=False)
    if gap.all() or (series.dtype.is_integer() and filled.dtype.is_float() and (filled != filled.round()).any()):
        return filled
    return filled.cast(series.dtype)


def _match(found: list[Any], names: list[Any]) -> np.ndarray:
    position, expected = {name: at for at, name in enumerate(found)}, set(names)
    missing, extra = [name for name in names if name not in position], [name for name in found if name not in expected]
    if missing or extra:
        problems = [f"{label}: {which[:5]}" for label, which in (("missing", missing), ("unknown", extra)) if which]
        raise ValueError(f"The columns are not those that the model was fitted to ({'; '.join(problems)}).")
    return np.array([position[name] for name in names])
