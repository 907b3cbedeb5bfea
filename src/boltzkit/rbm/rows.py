"""Data as the model sees it: rows of visible units, made a piece at a time."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.compute.random import generator
from boltzkit.compute.threads import serial_blas

_CELLS_A_PIECE = 250_000
_THIN = 0.01
_SMALL_ENOUGH_TO_COPY = 2**25  # bytes


def as_is(values: np.ndarray) -> np.ndarray:
    return values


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
        values = self.values[self.locate(rows)]
        return self.to_units(values.toarray() if sparse.issparse(values) else values)

    def subset(self, rows: np.ndarray) -> "Rows":
        return replace(self, numbers=self.locate(rows), weights=None if self.weights is None else self.weights[rows])

    def sample(self, size: int, key: int) -> "Rows":
        return (
            self if len(self) <= size else self.subset(np.sort(generator(key).choice(len(self), size, replace=False)))
        )

    @property
    def piece(self) -> int:
        """How many rows to expand at once."""
        return max(1, _CELLS_A_PIECE // self.n_units)

    def pieces(self) -> list[slice]:
        return [slice(start, start + self.piece) for start in range(0, len(self), self.piece)]

    @property
    def is_direct(self) -> bool:
        """Whether the kernels can read `values` as they are."""
        values = self.values
        plain = isinstance(values, np.ndarray) and values.flags.c_contiguous and values.flags.aligned
        return plain and self.to_units is as_is and values.dtype in (bool, np.uint8, np.float32)

    @functools.cached_property
    def is_thin(self) -> bool:
        """Whether `values` is a sparse matrix of bits that is cheaper to multiply as it is."""
        values = self.values
        if not sparse.issparse(values) or self.to_units is not as_is or self.numbers is not None:
            return False
        return bool(values.nnz < _THIN * math.prod(values.shape) and ((values.data == 0) | (values.data == 1)).all())

    def expanded(self) -> "Rows":
        """All rows at once, as units."""
        units = np.empty((len(self), self.n_units), self._compact_type())
        for piece in self.pieces():
            units[piece] = self.take(piece)
        return Rows(units, self.n_units, has_gaps=self.has_gaps, weights=self.weights)

    def _compact_type(self) -> np.dtype:
        return np.dtype(np.uint8 if not self.has_gaps and self.take(slice(1)).dtype in (bool, np.uint8) else np.float32)

    def for_many_passes(self) -> "Rows":
        """Expanded, if that saves work in each epoch and takes little memory beside the data's own."""
        if self.is_direct or sparse.issparse(self.values):
            return self
        fits = self._compact_type().itemsize * len(self) * self.n_units <= max(
            _SMALL_ENOUGH_TO_COPY, self.values.nbytes
        )
        return self.expanded() if fits else self

    def means(self) -> np.ndarray:
        """Each unit's weighted mean over its known cells; 0 if it has none."""
        if self.is_thin and self.weights is None:
            return np.asarray(self.values.sum(0, dtype=np.float64)).ravel() / len(self)
        totals, counts = np.zeros((2, self.n_units))
        scaled = (
            np.ones(len(self), np.float32)
            if self.weights is None
            else (self.weights / self.weights.mean()).astype("f4")
        )
        with serial_blas():
            for piece in self.pieces():
                units, weights = np.ascontiguousarray(self.take(piece), np.float32), scaled[piece]
                counts += weights @ ~np.isnan(units) if self.has_gaps else weights.sum()
                totals += weights @ (np.nan_to_num(units) if self.has_gaps else units)
        return np.asarray(totals / np.maximum(counts, 1e-300))

    @property
    def effective_size(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum() ** 2 / np.sum(self.weights**2))
