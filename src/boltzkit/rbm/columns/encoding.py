"""Turns tables into rows of visible units, and back."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boltzkit.rbm.columns.bins import Bins
from boltzkit.rbm.columns.table import Container, Table
from boltzkit.rbm.rows import Rows, as_is
from boltzkit.rbm.units import Bernoulli, Categorical, Gaussian, Layer, Spin

TYPES = ("bernoulli", "spin", "gaussian", "categorical", "binned", "ignore")
_ONE_UNIT_TYPES = TYPES[:3]
_ROUNDING_NOISE = 12**-0.5


@dataclass
class Encoding:
    """Arrays have an entry for each column. Units are grouped by type, in the order of `TYPES`."""

    container: Container
    types: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    whole: np.ndarray
    decimals: np.ndarray
    """The places to which a column of fractions was rounded; 0 if it was not."""
    low: np.ndarray
    high: np.ndarray
    labels: dict[int, list[Any]]
    bins: dict[int, Bins]
    whitener: np.ndarray | None = None

    @classmethod
    def blank(cls, container: Container, types: np.ndarray) -> "Encoding":
        n = len(types)
        return cls(
            container,
            types,
            np.zeros(n),
            np.ones(n),
            np.zeros(n, bool),
            np.zeros(n, int),
            np.full(n, -np.inf),
            np.full(n, np.inf),
            {},
            {},
        )

    @functools.cached_property
    def _plain(self) -> np.ndarray:
        """The columns that have one unit each, in the order of their units."""
        return np.concatenate([np.flatnonzero(self.types == kind) for kind in _ONE_UNIT_TYPES])

    @functools.cached_property
    def _one_hot(self) -> dict[int, slice]:
        """The units of each categorical or binned column."""
        sizes = {column: len(labels) for column, labels in self.labels.items()}
        sizes |= {column: len(bins.means) for column, bins in self.bins.items()}
        edges = np.cumsum([len(self._plain), *(sizes[column] for column in sorted(sizes))]).tolist()
        return {column: slice(edges[at], edges[at + 1]) for at, column in enumerate(sorted(sizes))}

    @functools.cached_property
    def layer(self) -> Layer:
        plain = (kind(int(np.sum(self.types == kind.name))) for kind in (Bernoulli, Spin, Gaussian))
        return Layer(*plain, Categorical([span.stop - span.start for span in self._one_hot.values()]))

    @functools.cached_property
    def column_of_unit(self) -> np.ndarray:
        repeats = [span.stop - span.start for span in self._one_hot.values()]
        return np.concatenate([self._plain, np.repeat(list(self._one_hot), repeats)]).astype(int)

    @functools.cached_property
    def public_order(self) -> np.ndarray:
        """The units, sorted by their columns."""
        return np.argsort(self.column_of_unit, kind="stable")

    @functools.cached_property
    def keeps_order(self) -> bool:
        return np.array_equal(self._plain, np.arange(len(self.types)))

    @functools.cached_property
    def unit_scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the spread that lead from each unit to the public parameters."""
        scaled = (self.types == "gaussian")[self.column_of_unit] & (self.whitener is None)
        return np.where(scaled, self.centre[self.column_of_unit], 0), np.where(
            scaled, self.spread[self.column_of_unit], 1
        )

    @property
    def names(self) -> list[Any]:
        return self.container.names or list(range(len(self.types)))

    def unit_names(self) -> list[str]:
        """In the public order."""
        suffixes = {column: [f"={label}" for label in labels] for column, labels in self.labels.items()}
        suffixes |= {column: [f"≈{mean:.6g}" for mean in bins.means] for column, bins in self.bins.items()}
        modelled = ((column, name) for column, name in enumerate(self.names) if self.types[column] != "ignore")
        return [f"{name}{suffix}" for column, name in modelled for suffix in suffixes.get(column, [""])]

    def least_sigma(self, min_sigma: float) -> np.ndarray:
        """In standardised units. Rounded numbers are at least as noisy as their rounding."""
        step = np.where(self.decimals > 0, 10.0**-self.decimals, self.whole)
        floor = np.maximum(min_sigma, step * _ROUNDING_NOISE / self.spread * (self.whitener is None))
        return np.asarray(np.where(self.types == "gaussian", floor, 1)[self.column_of_unit])

    def read(self, X: Any, owner: str) -> Table:
        return Table(X, self.container.names).require_width(len(self.types), owner)

    def partial_row(self, cells: Mapping[Any, Any]) -> Table:
        """One row that has only these cells."""
        for name, value in cells.items():
            if name not in self.names or self.types[self.names.index(name)] == "ignore":
                raise ValueError(f"{name!r} is not among the columns that the model describes.")
            if pd.isna(value):
                raise ValueError(f"The value given for column {name!r} is missing.")
        return Table(pd.DataFrame([[cells.get(name) for name in self.names]], columns=self.names, dtype=object))

    def encode(self, table: Table) -> Rows:
        values = table.matrix
        if values is None or not all(self._are_codes(table, column) for column in self.labels):
            values = np.stack([self._numbers(table, column) for column in range(table.n_columns)], axis=1)
        has_gaps = self._check(values, table)
        if has_gaps and self.whitener is not None:
            raise ValueError("whiten=True needs complete data, and this has gaps.")
        return Rows(
            values, self.layer.size, as_is if self.keeps_order and self.layer.is_discrete else self._to_units, has_gaps
        )

    def _are_codes(self, table: Table, column: int) -> bool:
        """Whether a column's labels are their own numbers, so that the matrix need not be copied."""
        codes = range(len(self.labels[column]))
        if self.labels[column] != list(codes):
            return False
        values = table.column(column)
        return bool(((values >= 0) & (values < len(codes)) & (values == np.rint(values))).all())

    def _numbers(self, table: Table, column: int) -> np.ndarray:
        if self.types[column] == "ignore":
            return np.zeros(table.n_rows)
        if column in self.labels:
            found = table.labels(column)
            codes, distinct = pd.factorize(found)
            places = pd.Index(self.labels[column], dtype=object).get_indexer(pd.Index(distinct.tolist(), dtype=object))
            if (places < 0).any():
                raise ValueError(
                    f"Column {table.name(column)!r} has the label {distinct.tolist()[places.argmin()]!r}, "
                    "which training did not see. Mark that cell as missing, or train on data that has it."
                )
            return np.asarray(np.r_[places, np.nan][codes])
        values = table.column(column)
        if values.dtype == object:
            raise table.text_error(column)
        return values

    def _check(self, values: Any, table: Table) -> bool:
        """Refuse values that a column's units cannot take, and say whether there are gaps."""
        cells = values.data if sparse.issparse(values) else values
        if (
            len(self.layer.blocks) == 1
            and self.keeps_order
            and self.types[0] == "bernoulli"
            and _within_unit_range(cells)
        ):
            return False
        if sparse.issparse(values):
            low, high = (
                np.ravel(extreme(axis=0).toarray()).astype(float) for extreme in (values.nanmin, values.nanmax)
            )
        else:
            low, high = (extreme.reduce(values, axis=0).astype(float) for extreme in (np.fmin, np.fmax))
        binary = self.types == "bernoulli"
        if (wrong := binary & ((low < 0) | (high > 1))).any():
            least, most = np.nanmin(low[binary]), np.nanmax(high[binary])
            raise ValueError(
                f"{'Negative values in data. ' * bool(least < 0)}Bernoulli units need values in [0, 1], but the "
                f"data runs from {least:g} to {most:g} (first in column {table.name(int(wrong.argmax()))!r}). "
                + _remedy(least, most)
            )
        if (wrong := (np.isinf(low) | np.isinf(high)) & (self.types != "ignore")).any():
            raise ValueError(
                f"Column {table.name(int(wrong.argmax()))!r} contains infinity. "
                "Replace it, or mark the cell as missing (NaN)."
            )
        spin_columns = np.flatnonzero(self.types == "spin")
        if len(spin_columns) == values.shape[1] and not sparse.issparse(values) and (np.abs(values) == 1).all():
            return False
        for column in spin_columns.tolist():
            spins = table.column(column)
            if len(other := spins[(np.abs(spins) != 1) & ~np.isnan(spins)]):
                raise ValueError(
                    f"Spin units need -1 or 1, but column {table.name(column)!r} has {other[0]:g}. "
                    "For 0/1 data use Bernoulli units."
                )
        if cells.dtype.kind != "f" or not cells.size or not np.isnan(cells.max()):
            return False
        columns = values.indices[np.isnan(cells)] if sparse.issparse(values) else np.isnan(values.max(0))
        return bool((self.types[columns] != "ignore").any())

    def _to_units(self, values: np.ndarray) -> np.ndarray:
        only_labels = not len(self._plain) and not np.isnan(values[:, list(self._one_hot)]).any()
        units = np.zeros((len(values), self.layer.size), np.uint8 if only_labels else float)
        units[:, : len(self._plain)] = values if self.keeps_order else values[:, self._plain]
        if not self.layer.is_discrete:
            span = self.layer.continuous
            units[:, span] -= self.centre[self._plain[span]]
            units[:, span] /= self.spread[self._plain[span]]
        if self._one_hot:
            numbers = values[:, list(self._one_hot)].astype(float)
            places, gaps = np.nan_to_num(numbers), np.isnan(numbers)
            for at, column in enumerate(self._one_hot if self.bins else ()):
                if column in self.bins:
                    places[:, at] = self.bins[column].place(numbers[:, at])
            starts, stops = np.array([(span.start, span.stop) for span in self._one_hot.values()]).T
            np.put_along_axis(units, starts + places.astype(int), 1, axis=1)
            if gaps.any():
                units[:, starts[0] :][np.repeat(gaps, stops - starts, axis=1)] = np.nan
        return units if self.whitener is None else units @ self.whitener

    def log_density_offset(self, rows: Rows, sigma: np.ndarray) -> np.ndarray:
        """What turns each row's log-density over units into one over the user's own values."""
        offset = np.zeros(len(rows))
        if self.layer.is_discrete and not self.bins:
            return offset
        columns = self._plain[self.layer.continuous]
        log_scales = np.log(sigma[self.layer.continuous] * self.spread[columns])
        for piece in rows.pieces():
            values = rows.values[rows.locate(piece)]
            values = values.toarray() if sparse.issparse(values) else values
            offset[piece] -= (
                np.where(np.isnan(values[:, columns]), 0, log_scales).sum(1) if rows.has_gaps else log_scales.sum()
            )
            for column, bins in self.bins.items():
                offset[piece] += np.nan_to_num(bins.log_density(values[:, column].astype(float)))
        return offset if self.whitener is None else offset + np.linalg.slogdet(self.whitener)[1]

    def decode(
        self, units: np.ndarray, random: np.random.Generator | None = None, means: bool = False
    ) -> tuple[np.ndarray | list[np.ndarray], np.ndarray]:
        """The user's columns, and which of them still fit their original type.

        `units` are states if `random` is given. Otherwise they are means, which give means if `means` is
        set and else the best guess among the values that each column can take.
        """
        numbers = self._decode_numbers(units, random)
        if not means:
            if random is None:
                numbers = np.where(self.types == "bernoulli", numbers > 0.5, numbers)
                numbers = np.where(self.types == "spin", np.where(numbers > 0, 1, -1), numbers)
            if (rounded := self.whole | (self.decimals > 0)).any():
                scale = 10.0 ** self.decimals[rounded]
                numbers[:, rounded] = np.rint(numbers[:, rounded] * scale) / scale
            if np.isfinite(self.low).any():
                numbers = np.clip(numbers, self.low, self.high)
        keep_type = (self.types == "categorical") | (
            not means and self.whole | np.isin(self.types, ("bernoulli", "spin"))
        )
        if not self.labels:
            return numbers, keep_type
        columns = list(numbers.T)
        for column, labels in self.labels.items():
            is_text = any(isinstance(label, str) for label in labels)
            columns[column] = np.array(labels, object if is_text else None)[units[:, self._one_hot[column]].argmax(1)]
        return columns, keep_type

    def _decode_numbers(self, units: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        if self.keeps_order and self.layer.is_discrete:
            return units
        if self.whitener is not None:
            units = np.linalg.solve(self.whitener, units.T).T
        if (self.types == "gaussian").all():
            numbers = units * self.spread
            numbers += self.centre
            return numbers
        numbers, scaled = np.full((len(units), len(self.types)), np.nan), self.types == "gaussian"
        numbers[:, self._plain] = units[:, : len(self._plain)]
        numbers[:, scaled] = numbers[:, scaled] * self.spread[scaled] + self.centre[scaled]
        for column, bins in self.bins.items():
            shares = units[:, self._one_hot[column]]
            numbers[:, column] = shares @ bins.means if random is None else bins.draw(shares.argmax(1), random)
        return numbers

    def gaps_by_column(self, units: np.ndarray) -> np.ndarray:
        gaps = np.zeros((len(units), len(self.types)), bool)
        gaps[:, self.column_of_unit] = np.isnan(units)
        return gaps


def _within_unit_range(cells: np.ndarray) -> bool:
    """One pass for floats: as unsigned integers, negative numbers and NaN come after 1."""
    if not cells.size or cells.dtype == bool:
        return True
    if not cells.dtype.isnative or cells.itemsize > 8:
        return False
    bits = f"u{cells.itemsize}"
    return bool(cells.view(bits).max() <= np.ones((), cells.dtype).view(bits))


def _remedy(least: float, most: float) -> str:
    if np.isinf([least, most]).any():
        return "Replace infinity, or mark those cells as missing (NaN)."
    if (least, most) == (-1, 1):
        return 'For ±1 data use RBM(visible="spin"), or pass (X + 1) / 2.'
    if least >= 0:
        return f"Divide by {most:g} to read them as probabilities, threshold them, or use GaussianRBM."
    return "Rescale or threshold them, or use GaussianRBM."
