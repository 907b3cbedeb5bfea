"""Data as the model sees it: rows of visible units, made a piece at a time."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.compute.arrays import dense
from boltzkit.compute.random import generator, uniform_by_content
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.units import Bernoulli, Layer

_CELLS_A_PIECE = 250_000
_SMALL_ENOUGH_TO_COPY = 2**25  # bytes


def as_is(values: np.ndarray) -> np.ndarray:
    return values


def readable(units: np.ndarray) -> np.ndarray:
    """As the kernels take rows."""
    units = np.ascontiguousarray(units, units.dtype if units.dtype in (bool, np.uint8) else np.float32)
    return units if units.flags.aligned else units.copy()


def split_weights(sample_weight: Any, n_rows: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The rows whose weight is not zero (None if that is all), and their weights."""
    if sample_weight is None:
        return None, None
    weights = np.full(n_rows, sample_weight, float) if np.isscalar(sample_weight) else np.asarray(sample_weight, float)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and the weights must not all be zero.")
    return None if weights.all() else np.flatnonzero(weights), weights[weights > 0]


@dataclass(frozen=True)
class Rows:
    """Gaussian units are standardised but not yet divided by σ. NaN marks a gap."""

    values: Any
    """A dense array or a CSR matrix, with a column for each of the user's."""
    n_units: int
    to_units: Callable[[np.ndarray], np.ndarray] = as_is
    has_gaps: bool = False
    numbers: np.ndarray | None = None
    """The rows of `values` that count; all by default."""
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0] if self.numbers is None else len(self.numbers))

    def locate(self, rows: Any) -> Any:
        return rows if self.numbers is None else self.numbers[rows]

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.to_units(dense(self.values[self.locate(rows)]))

    def subset(self, rows: np.ndarray) -> Rows:
        return replace(self, numbers=self.locate(rows), weights=None if self.weights is None else self.weights[rows])

    def sample(self, size: int, key: int) -> Rows:
        return self if len(self) <= size else self.subset(np.sort(generator(key).choice(len(self), size, False)))

    @property
    def relative_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def piece(self) -> int:
        """How many rows to expand at once."""
        return max(1, _CELLS_A_PIECE // self.n_units)

    def pieces(self, at_once: int = 1) -> list[slice]:
        length = at_once * self.piece
        return [slice(start, start + length) for start in range(0, len(self), length)]

    @property
    def is_direct(self) -> bool:
        """Whether the kernels can read `values` as they are."""
        values = self.values
        plain = isinstance(values, np.ndarray) and values.flags.c_contiguous and values.flags.aligned
        return plain and self.to_units is as_is and values.dtype in (bool, np.uint8, np.float32)

    @functools.cached_property
    def view(self) -> np.ndarray:
        """Of `values`. A device keeps the array that it was last given, and users may refill theirs between calls."""
        return self.values.view()

    @functools.cached_property
    def is_sparse_bits(self) -> bool:
        """Whether `values` is a sparse matrix that can be multiplied as it is."""
        values = self.values
        if not sparse.issparse(values) or self.to_units is not as_is or self.numbers is not None:
            return False
        return bool(((values.data == 0) | (values.data == 1)).all())

    def expanded(self) -> Rows:
        """All rows at once, as units."""
        units = np.empty((len(self), self.n_units), self._compact_type())
        for piece in self.pieces():
            units[piece] = self.take(piece)
        return Rows(units, self.n_units, has_gaps=self.has_gaps, weights=self.weights)

    def _compact_type(self) -> np.dtype:
        return np.dtype(np.uint8 if not self.has_gaps and self.take(slice(1)).dtype in (bool, np.uint8) else np.float32)

    def for_many_passes(self) -> Rows:
        """Expanded, if that saves work in each epoch and takes little memory beside the data's own."""
        if self.is_direct or sparse.issparse(self.values):
            return self
        size = self._compact_type().itemsize * len(self) * self.n_units
        return self.expanded() if size <= max(_SMALL_ENOUGH_TO_COPY, self.values.nbytes) else self

    def means(self) -> np.ndarray:
        """Each unit's weighted mean over its known cells; 0 if it has none."""
        if self.is_sparse_bits and self.weights is None:
            return np.asarray(self.values.sum(0, dtype=np.float64)).ravel() / len(self)
        (totals, counts), scaled = np.zeros((2, self.n_units)), self.relative_weights.astype(np.float32)
        with serial_blas():
            for piece in self.pieces():
                units, weights = np.ascontiguousarray(self.take(piece), np.float32), scaled[piece]
                counts += weights @ ~np.isnan(units) if self.has_gaps else weights.sum()
                totals += weights @ (np.nan_to_num(units) if self.has_gaps else units)
        return np.asarray(totals / np.maximum(counts, 1e-300))

    @property
    def effective_size(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum() ** 2 / np.sum(self.weights**2))


@dataclass(frozen=True)
class States:
    """Rows as visible states of a model, made as they are indexed. Sparse bits stay sparse."""

    rows: Rows
    layer: Layer
    binarises: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def cost(self, n_hidden: int) -> int:
        """The cells that a row takes, in both layers."""
        return n_hidden + (self.rows.values.nnz // len(self) if self.rows.is_sparse_bits else self.layer.size)

    def __getitem__(self, piece: slice | np.ndarray) -> Any:
        if self.rows.is_sparse_bits:
            return self.rows.values[piece]
        units = binarised(self.layer, self.rows.take(piece)) if self.binarises else self.rows.take(piece)
        return self.layer.states_of(units)


def binarised(layer: Layer, units: np.ndarray) -> np.ndarray:
    """Grey values have no likelihood under Bernoulli units, so draw bits fixed by each row's content."""
    if not isinstance(layer.blocks[0], Bernoulli) or units.dtype.kind != "f":
        return units
    shades = units[:, layer.spans[0]]
    if (grey := (shades > 0) & (shades < 1)).any():
        bits = uniform_by_content(units)[:, layer.spans[0]] < shades.astype(np.float32)
        units = units.copy()
        np.copyto(units[:, layer.spans[0]], bits, where=grey)
    return units
