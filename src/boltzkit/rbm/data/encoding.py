"""Turns tables into rows of visible units."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.compute.arrays import dense
from boltzkit.rbm.data.bins import Bins
from boltzkit.rbm.data.container import Container
from boltzkit.rbm.data.ranges import check_values, within_unit_range
from boltzkit.rbm.data.rows import Rows, as_is
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.units import UNIT_TYPES, Categorical, Layer, Units

_ROUNDING_NOISE = 12**-0.5


def one_unit_types() -> dict[str, type[Units]]:
    """In the order of their units: the discrete types, from Bernoulli on, and then the continuous ones."""
    kinds = (kind for kind in UNIT_TYPES["visible"].values() if kind is not Categorical)
    ordered = sorted(kinds, key=lambda kind: (not kind.values, kind.name != "bernoulli", kind.name))
    return {kind.name: kind for kind in ordered}


def column_types() -> tuple[str, ...]:
    return (*one_unit_types(), "categorical", "binned", "ignore")


@dataclass
class Encoding:
    """Arrays have an entry for each column. Units are grouped by type, in the order of `column_types`."""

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
    def blank(cls, container: Container, types: np.ndarray) -> Encoding:
        n = len(types)
        scaling, rounding = (np.zeros(n), np.ones(n)), (np.zeros(n, bool), np.zeros(n, int))
        return cls(container, types, *scaling, *rounding, np.full(n, -np.inf), np.full(n, np.inf), {}, {})

    @functools.cached_property
    def plain(self) -> np.ndarray:
        """The columns that have one unit each, in the order of their units."""
        return np.concatenate([np.flatnonzero(self.types == kind) for kind in one_unit_types()])

    @functools.cached_property
    def one_hot(self) -> dict[int, slice]:
        """The units of each categorical or binned column."""
        sizes = {column: len(labels) for column, labels in self.labels.items()}
        sizes |= {column: len(bins.means) for column, bins in self.bins.items()}
        edges = np.cumsum([len(self.plain), *(sizes[column] for column in sorted(sizes))]).tolist()
        return {column: slice(edges[at], edges[at + 1]) for at, column in enumerate(sorted(sizes))}

    @functools.cached_property
    def layer(self) -> Layer:
        plain = (kind(int(np.sum(self.types == kind.name))) for kind in one_unit_types().values())
        return Layer(*plain, self.categorical)

    @functools.cached_property
    def gaussian(self) -> slice:
        """The units of the Gaussian columns, which are standardised."""
        return next((span for block, span in self.layer.placed if block.name == "gaussian"), slice(0, 0))

    @functools.cached_property
    def categorical(self) -> Categorical:
        return Categorical([span.stop - span.start for span in self.one_hot.values()])

    @functools.cached_property
    def column_of_unit(self) -> np.ndarray:
        return np.concatenate([self.plain, np.repeat(list(self.one_hot), self.categorical.n_labels)]).astype(int)

    @functools.cached_property
    def public_order(self) -> np.ndarray:
        """The units, sorted by their columns."""
        return np.argsort(self.column_of_unit, kind="stable")

    @functools.cached_property
    def keeps_order(self) -> bool:
        return np.array_equal(self.plain, np.arange(len(self.types)))

    @functools.cached_property
    def unit_scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the spread that lead from each unit to the public parameters."""
        scaled = (self.types == "gaussian")[self.column_of_unit] & (self.whitener is None)
        centre, spread = self.centre[self.column_of_unit], self.spread[self.column_of_unit]
        return np.where(scaled, centre, 0), np.where(scaled, spread, 1)

    @functools.cached_property
    def is_verbatim(self) -> bool:
        """Whether the user's values are the units."""
        return self.keeps_order and not self.gaussian.stop

    @functools.cached_property
    def _codes(self) -> dict[int, dict[Any, int]]:
        return {column: {label: at for at, label in enumerate(labels)} for column, labels in self.labels.items()}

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

    def unit_mask(self, mask: np.ndarray | None) -> np.ndarray | None:
        """The user's mask, as `Learner.mask`."""
        if mask is not None and mask.shape[1] != len(self.types):
            raise ValueError(
                f"mask must have a column for each of the data's {len(self.types)}; it has {mask.shape[1]}."
            )
        return None if mask is None else np.ascontiguousarray(mask.T[self.column_of_unit], np.float32)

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
        if values is None or not self._are_codes(values):
            values = np.array([self._numbers(table, column) for column in range(table.n_columns)]).T
        is_bernoulli = self.keeps_order and self.layer.blocks[-1].name == "bernoulli"
        has_gaps = not (is_bernoulli and within_unit_range(values)) and check_values(values, self.types, table.name)
        if has_gaps and self.whitener is not None:
            raise ValueError("whiten=True needs complete data, and this has gaps.")
        return Rows(values, self.layer.size, as_is if self.is_verbatim else self.to_units, has_gaps)

    def _are_codes(self, matrix: Any) -> bool:
        """Whether all labels are their own numbers, so that the matrix need not be copied."""
        if not self.labels or any(labels != list(range(len(labels))) for labels in self.labels.values()):
            return not self.labels
        columns = sorted(self.labels)
        codes = dense(matrix if len(columns) == matrix.shape[1] else matrix[:, columns])
        is_inside = codes.min() >= 0 and (codes.max(0) < [len(self.labels[column]) for column in columns]).all()
        return bool(is_inside and (codes.dtype.kind != "f" or (codes == np.rint(codes)).all()))

    def _numbers(self, table: Table, column: int) -> np.ndarray:
        if self.types[column] == "ignore":
            return np.zeros(table.n_rows)
        if column in self.labels:
            places, distinct = pd.factorize(table.labels(column).array)
            try:
                return np.array([*map(self._codes[column].__getitem__, distinct.tolist()), np.nan])[places]
            except KeyError as error:
                raise ValueError(
                    f"Column {table.name(column)!r} has the label {error.args[0]!r}, "
                    "which training did not see. Mark that cell as missing, or train on data that has it."
                ) from None
        values = table.column(column)
        if values.dtype == object:
            raise table.text_error(column)
        return values

    def to_units(self, values: np.ndarray) -> np.ndarray:
        numbers, span = values if self.keeps_order else values[:, self.plain], self.gaussian
        units = self._with_labels(values) if self.one_hot else np.empty(numbers.shape)
        for others in (slice(span.start), slice(span.stop, len(self.plain))):
            units[:, others] = numbers[:, others]
        if span.stop:
            np.subtract(numbers[:, span], self.centre[self.plain[span]], out=units[:, span])
            units[:, span] *= 1 / self.spread[self.plain[span]]
        return units if self.whitener is None else units @ self.whitener

    def _with_labels(self, values: np.ndarray) -> np.ndarray:
        """Units of which only the one-hot ones are set. They are bytes if there is nothing else."""
        places = values[:, list(self.one_hot)].astype(float if self.bins or values.dtype.kind == "f" else int)
        if has_gaps := (gaps := np.isnan(places)).any():
            places[gaps] = 0
        for at, column in enumerate(self.one_hot if self.bins else ()):
            if column in self.bins:
                places[:, at] = self.bins[column].place(places[:, at])
        units = np.zeros((len(values), self.layer.size), float if has_gaps or len(self.plain) else np.uint8)
        starts = len(self.plain) + self.categorical.edges[:-1]
        units.ravel()[places.astype(int) + (starts + np.arange(0, units.size, self.layer.size)[:, None])] = 1
        if has_gaps:
            units[:, starts[0] :][gaps[:, self.categorical.owners]] = np.nan
        return units

    def log_density_offset(self, rows: Rows, sigma: np.ndarray) -> np.ndarray:
        """What turns each row's log-density over units into one over the user's own values."""
        columns = self.plain[self.gaussian]
        log_scales = np.log(sigma[self.gaussian] * self.spread[columns])
        offset = np.full(len(rows), -log_scales.sum())
        for piece in rows.pieces() if self.bins or (rows.has_gaps and len(columns)) else ():
            values = dense(rows.values[rows.locate(piece)])
            offset[piece] += np.where(np.isnan(values[:, columns]), log_scales, 0).sum(1) if rows.has_gaps else 0
            for column, bins in self.bins.items():
                offset[piece] += np.nan_to_num(bins.log_density(values[:, column].astype(float)))
        return offset if self.whitener is None else offset + np.linalg.slogdet(self.whitener)[1]

    def gaps_by_column(self, units: np.ndarray) -> np.ndarray:
        gaps = np.zeros((len(units), len(self.types)), bool)
        gaps[:, self.column_of_unit] = np.isnan(units)
        return gaps
