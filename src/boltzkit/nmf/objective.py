"""The objective that the user asked for, and the quickest means of working on it for given data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boltzkit.compute.arrays import dense
from boltzkit.compute.device import Device
from boltzkit.nmf.cells import Cells
from boltzkit.nmf.kernels.dense import BETAS, DenseKernel
from boltzkit.nmf.kernels.sparse import SparseKernel
from boltzkit.nmf.steps import Penalty
from boltzkit.nmf.sweeps import GramSweep, NonZeroSweep, Place, TileSweep
from boltzkit.nmf.terms import Sweep

_FINEST_FLOAT32_TOL = 1e-6
_FLOAT32_RANGE = 1e30  # of cells around their mean, and of the mean around 1
_FLOAT32_DEPTH = 1e-13  # the least share of the mean that a float32 model can come down to


@dataclass(frozen=True)
class Settings:
    beta: float
    is_accelerated: bool
    alpha_W: float
    alpha_H: float
    l1_ratio: float
    tol: float
    max_iter: int
    device: Device
    threads: int

    def is_quadratic(self, cells: Cells) -> bool:
        return self.beta == 2 and not cells.has_gaps

    def skips_zeros(self, cells: Cells) -> bool:
        """Whether only the stored cells of a sparse matrix need visiting."""
        return cells.is_sparse and (self.beta == 1 or self.is_quadratic(cells))

    def is_compiled(self, cells: Cells, place: Place) -> bool:
        return place.device.is_numpy and place.dtype == np.float32 and not self.is_quadratic(cells)

    def place(self, cells: Cells, dtype: Any, depth: float = 1.0) -> Place:
        """float32 wherever it changes nothing that was asked for. `depth` is the model's least share of the mean."""
        wants_digits = not self.is_accelerated or self.tol < _FINEST_FLOAT32_TOL or self.is_quadratic(cells)
        fits = self.beta in BETAS and 1 / _FLOAT32_RANGE < cells.scale < _FLOAT32_RANGE
        if fits and self.beta == 0:
            fits = cells.smallest * _FLOAT32_RANGE > cells.scale and min(depth, _depth(cells)) > _FLOAT32_DEPTH
        if cells.has_gaps and self.skips_zeros(cells):
            fits = False  # sums over the known cells are differences of larger sums
        is_single = fits and (dtype == np.float32 or not wants_digits)
        return Place(self.device, np.float32 if is_single else np.float64, self.threads)

    def penalty(self, strength: float, unit: Any, scale: Any, place: Place) -> Penalty:
        """For a factor that solvers see divided by `unit`, and data divided by `scale`. Either may be a column."""
        if not strength:
            return Penalty()
        weight = np.atleast_2d(strength * unit / scale**self.beta)
        most = np.finfo(place.dtype).max ** 0.5
        l1, l2 = weight * self.l1_ratio, weight * unit * (1 - self.l1_ratio)
        if max(l1.max(), l2.max()) > most and np.ndim(scale) == 0:
            raise ValueError("The penalties swamp data of this scale. Lower alpha_W and alpha_H, or rescale the data.")
        return Penalty(place.put(np.minimum(l1, most)), place.put(np.minimum(l2, most)))

    def sweeps(self, cells: Cells, rank: int, place: Place, count: int = 2) -> list[Sweep]:
        """The sweep that improves W and, if `count` is 2, the one that improves H."""
        sides = [cells, cells.transposed()][:count]
        is_compiled = self.is_compiled(cells, place)
        if cells.is_sparse and self.beta == 1:
            return [
                SparseKernel(side, place.threads) if is_compiled else NonZeroSweep(side, rank, place) for side in sides
            ]
        if is_compiled and not cells.is_sparse:
            return [DenseKernel(side, self.beta, place.threads, splits=side is not cells) for side in sides]
        if cells.is_sparse and (place.device.is_numpy or self.is_quadratic(cells)):
            placed = [place.put_cells(side.values) for side in sides]
        else:
            values = place.put_cells(dense(cells.values))
            placed = [values, values.T]
        if self.is_quadratic(cells):
            return [GramSweep(values, side, place) for values, side in zip(placed, sides, strict=False)]
        return [TileSweep(values, side, self.beta, place) for values, side in zip(placed, sides, strict=False)]

    def negligible(self, n_cells: int) -> float:
        """A loss, in solvers' units, that is as good as zero. Exact fits would otherwise never settle."""
        return self.tol * n_cells / 100


def _depth(cells: Cells) -> float:
    """About how far below the mean the model must go: the peak of the quietest row or column."""
    if cells.smallest > _FLOAT32_DEPTH * cells.scale or cells.is_sparse:
        return cells.smallest / cells.scale
    row, column = (float(np.fmin.reduce(np.fmax.reduce(cells.values, axis), None)) / cells.scale for axis in (1, 0))
    return max(min(row, column), cells.smallest / cells.scale)
