"""The user's matrix, checked, with what solvers need to know about it. Dense data is not copied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

TILE = 2**16
"""Cells that array code handles at once on a CPU."""

FLOOR_SHARE = 1e-10
"""Where the divergence of zero is infinite, zeros count as at most this share of the mean."""

_WIDEST_RANGE = 1e-60  # below this share of the mean, even float64 cannot hold the updates' terms


@dataclass(frozen=True)
class Cells:
    """Solvers see max(values, floor) / scale, which is near 1 whatever the user's units."""

    values: Any
    scale: float
    floor: float
    smallest: float
    """The least cell that solvers see, in the user's units."""
    has_gaps: bool
    is_blank: bool = False
    """Whether no cell is positive, so that the scale is arbitrary."""

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.values))

    @property
    def largest(self) -> float:
        return float(np.fmax.reduce(self.values.data if self.is_sparse else self.values, None, initial=0))

    def transposed(self) -> Cells:
        return replace(self, values=self.values.T)


def survey(values: Any, beta: float) -> Cells:
    """Check a tidy float matrix, and find its scale and floor."""
    size = values.shape[0] * values.shape[1]
    mean, gaps, smallest, has_zeros = 0.0, 0, np.inf, sparse.issparse(values) and values.nnz < size
    for block in blocks(values):
        if np.isnan(low := block.min()):
            known = block[~np.isnan(block)]
            gaps, block, low = gaps + block.size - known.size, known, known.min(initial=np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            mean += float(block.sum(dtype=np.float64)) / size
        if low < 0 or not np.isfinite(mean):
            raise _refusal(values)
        if low == 0 and beta <= 0:
            has_zeros, low = True, np.where(block > 0, block, np.inf).min()
        smallest = min(smallest, float(low))
    scale = mean * size / (size - gaps) if mean else 1.0
    if not _WIDEST_RANGE < scale < 1 / _WIDEST_RANGE:
        raise ValueError(f"The data's mean is {scale:g}, and NMF takes means from 1e-60 to 1e60. Rescale the data.")
    if beta > 0:
        return Cells(values, scale, 0.0, 0.0, gaps > 0, not mean)
    floor = max(min(FLOOR_SHARE * scale, smallest), _WIDEST_RANGE * scale)
    return Cells(values, scale, floor, floor if has_zeros else max(min(smallest, scale), floor), gaps > 0, not mean)


def unknown_lines(cells: Cells) -> np.ndarray:
    """Which rows have no known cell."""
    if not cells.is_sparse:
        return np.asarray(np.isnan(np.fmax.reduce(cells.values, axis=1)))
    entries, (rows, columns) = cells.values.tocoo(), cells.values.shape
    return np.asarray(np.bincount(entries.row[np.isnan(entries.data)], minlength=rows) == columns)


def lit_lines(values: Any, axis: int) -> np.ndarray:
    """Which columns (axis 0) or rows (axis 1) have a positive cell."""
    light = (values > 0).sum(axis) if sparse.issparse(values) else np.fmax.reduce(values, axis, initial=0)
    return np.asarray(light > 0)


def without_cells_in(cells: Cells, columns: np.ndarray) -> Cells:
    """With the positive cells of these columns missing. It is a copy only if there are any."""
    if not len(columns) or not lit_lines(cells.values, axis=0)[columns].any():
        return cells
    rows, among = (cells.values[:, columns] > 0).nonzero()
    values = cells.values.copy()
    values[rows, columns[among]] = np.nan
    return replace(cells, values=values, has_gaps=True)


def tidy(values: Any) -> Any:
    """Contiguous, or a CSR array with one entry a cell."""
    if not sparse.issparse(values):
        return values if values.flags.forc else np.ascontiguousarray(values)
    values = sparse.csr_array(values)
    values.check_format()  # the kernel trusts the indices
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


def blocks(values: Any) -> Iterator[np.ndarray]:
    flat = values.data if sparse.issparse(values) else values.ravel("K")
    return (flat[start : start + 4 * TILE] for start in range(0, len(flat), 4 * TILE))


def _refusal(values: Any) -> ValueError:
    low = min(np.fmin.reduce(block, initial=0) for block in blocks(values))
    if -np.inf < low < 0:
        return ValueError(
            f"Negative values in data passed to NMF: the least is {low:g}. Shift the data, or take its power."
        )
    return ValueError("The data has infinite values, or sums to infinity. To leave a cell out, make it NaN.")
