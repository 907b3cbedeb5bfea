"""Chooses each column's type, and measures what its encoding needs."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boltzkit.rbm.data.bins import Bins
from boltzkit.rbm.data.encoding import Encoding, column_types
from boltzkit.rbm.data.ranges import infinity_error
from boltzkit.rbm.data.table import Table

MOST_COLUMNS = 2_000_000
MOST_LABELS = 10_000
_MOST_AUTOMATIC_LABELS = 1000
_FEW_LABELS = 25
_MOST_DECLARED_LABELS = 100  # more are likely left over from a larger table
_SPIKE_SHARE = 0.25
_MOST_SKEW = 2.0


def fit_encoding(table: Table, visible: Any, whiten: bool, centred: bool = True) -> Encoding:
    """Values are checked later, when they are encoded. Without `centred`, Gaussian columns are only scaled."""
    if table.n_columns > MOST_COLUMNS:
        raise ValueError(f"The data has {table.n_columns:,} columns; the limit is {MOST_COLUMNS:,}.")
    types = _requested(table, visible)
    automatic = types == "auto"
    if table.matrix is not None and automatic.any():
        types[automatic & zero_or_one(table.matrix)] = "bernoulli"
    encoding = Encoding.blank(table.container, types)
    for column in np.flatnonzero(np.isin(types, ("auto", "gaussian", "categorical", "binned"))).tolist():
        declared = table.declared_labels(column)
        if types[column] in ("auto", "categorical") and 0 < len(declared) <= _MOST_DECLARED_LABELS:
            types[column], encoding.labels[column] = "categorical", _in_order(declared)
            continue
        values = table.known(column)
        if values.dtype != object and np.isinf(values).any():
            raise infinity_error(table.name(column))
        if automatic[column]:
            types[column] = _choose(table, column, values)
        if types[column] == "categorical":
            encoding.labels[column] = _labels(table, column)
        elif types[column] in ("gaussian", "binned"):
            _measure(encoding, table, column, values, automatic[column])
    if (types == "ignore").all():
        raise ValueError("No column is left to model: each is empty, an identifier, free text or ignored.")
    if not centred:
        encoding.centre, encoding.spread = np.zeros(len(types)), np.hypot(encoding.centre, encoding.spread)
    if whiten:
        _whiten(encoding, table)
    return encoding


def _requested(table: Table, visible: Any) -> np.ndarray:
    types = np.full(table.n_columns, "auto", f"U{max(map(len, column_types()))}")
    columns = {table.name(column): column for column in range(table.n_columns)} if isinstance(visible, Mapping) else {}
    known = ("auto", *column_types())
    for name, kind in visible.items() if isinstance(visible, Mapping) else [(None, visible)]:
        if kind not in known:
            raise ValueError(f"visible has the unknown type {kind!r}. The types are {', '.join(known)}.")
        if columns and name not in columns:
            raise ValueError(f"visible names the column {name!r}, which the data does not have.")
        types[columns[name] if columns else slice(None)] = kind
    return types


def zero_or_one(matrix: Any) -> np.ndarray:
    other = np.zeros(matrix.shape[1], bool)
    if sparse.issparse(matrix):
        other[matrix.indices[(matrix.data != 0) & (matrix.data != 1)]] = True
        return ~other
    for piece in np.array_split(matrix, 1 + matrix.size // 1_000_000):
        other |= ((piece != 0) & (piece != 1)).any(0)
    return ~other


def _choose(table: Table, column: int, values: np.ndarray) -> str:
    if not len(values):
        return _leave_out(table, column, "it is empty")
    if values.dtype == object:
        kinds = () if pd.api.types.infer_dtype(values) == "string" else set(map(type, values))
        if not all(issubclass(kind, str | int | float | np.number | np.bool_) for kind in kinds):
            return _leave_out(table, column, "it holds neither numbers nor text")
        distinct = len(pd.unique(values))
        too_many = distinct > _MOST_AUTOMATIC_LABELS or distinct > max(_FEW_LABELS, len(values) / 2)
        if too_many and not table.declared_labels(column):
            reason = f"with {distinct:,} values in {len(values):,} rows it looks like an identifier or free text"
            return _leave_out(table, column, reason)
        return "categorical"
    distinct_values, counts = np.unique(values, return_counts=True)
    for kind, allowed in (("bernoulli", (0, 1)), ("spin", (-1, 1))):
        if len(counts) <= 2 and np.isin(distinct_values, allowed).all():
            return kind
    if len(counts) == 1:
        return "gaussian"
    standard = (values - values.mean()) / values.std()
    skew = np.mean(standard * standard * standard)
    return "binned" if counts.max() > max(2, _SPIKE_SHARE * len(values)) or abs(skew) > _MOST_SKEW else "gaussian"


def _leave_out(table: Table, column: int, reason: str) -> str:
    name = table.name(column)
    warnings.warn(
        f"Column {name!r} is left out of the model: {reason}. Give its type in `visible` to decide yourself.",
        stacklevel=2,
    )
    return "ignore"


def _in_order(labels: list[Any]) -> list[Any]:
    plain = (label.item() if isinstance(label, np.generic) else label for label in labels)
    return sorted(plain, key=lambda label: (isinstance(label, str), label))


def _labels(table: Table, column: int) -> list[Any]:
    labels = _in_order(table.labels(column).dropna().unique().tolist())
    if not 0 < len(labels) <= MOST_LABELS:
        raise ValueError(
            f"Column {table.name(column)!r} has {len(labels):,} labels; it needs from 1 to {MOST_LABELS:,}."
        )
    return labels


def _measure(encoding: Encoding, table: Table, column: int, values: np.ndarray, automatic: bool) -> None:
    if values.dtype == object:
        raise table.text_error(column)
    if not len(values):
        raise ValueError(f"Column {table.name(column)!r} has no values.")
    low, high, binned = values.min(), values.max(), encoding.types[column] == "binned"
    encoding.centre[column], encoding.spread[column] = (values.mean(), values.std()) if low < high else (low, 1)
    # An array that the user calls Gaussian is real-valued, even if it is stored as integers.
    whole = bool((values == np.rint(values)).all()) and (automatic or binned or table.container.names is not None)
    encoding.whole[column] = whole and max(-low, high) < 2**51
    if not whole and (automatic or table.container.names is not None) and low < high:
        encoding.decimals[column] = _decimals(values)
    if whole or (automatic and low == high):
        encoding.low[column], encoding.high[column] = low, high
    elif automatic and low >= 0:
        encoding.low[column] = 0
    if binned:
        encoding.bins[column] = Bins.fit(values, encoding.whole[column])


def _decimals(values: np.ndarray) -> int:
    """The places to which all the values were rounded; 0 if they were not."""
    few, precision = values[:100], 1e-7 if (values == values.astype(np.float32)).all() else 1e-14
    enough = (places for places in range(1, 7) if 10.0**-places > 100 * precision * np.abs(values).max())
    rounded = (places for places in enough if np.allclose(few, few.round(places), rtol=precision, atol=0))
    return next((places for places in rounded if np.allclose(values, values.round(places), rtol=precision, atol=0)), 0)


def _whiten(encoding: Encoding, table: Table) -> None:
    """Zero-phase whitening of the standardised columns."""
    if (encoding.types != "gaussian").any():
        raise ValueError('whiten=True needs every column to be Gaussian: pass visible="gaussian".')
    values = np.stack([table.column(column) for column in range(table.n_columns)], 1)
    standard = (values - encoding.centre) / encoding.spread
    if np.isnan(standard).any():
        raise ValueError("whiten=True needs complete data, and this has gaps.")
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    # A direction without variance is left alone, as a constant column is.
    encoding.whitener = axes / np.sqrt(np.where(variances > 1e-10 * variances.max(), variances, 1)) @ axes.T
