"""Passes over the data as array code: the reference for the kernels, and what PyTorch runs."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.compute.arrays import Array, dense, fused, namespace
from boltzkit.compute.device import Device
from boltzkit.compute.threads import for_each_slice
from boltzkit.nmf.cells import TILE, Cells
from boltzkit.nmf.terms import Terms, column_sums, constant, least_of

_DEVICE_TILE = 2**24  # a GPU wants few, large operations
_TILE_ROWS = 256


@dataclass(frozen=True)
class Place:
    """Where a problem is solved, and in which precision."""

    device: Device
    dtype: Any
    threads: int

    @property
    def tile(self) -> int:
        return TILE if self.device.is_numpy else _DEVICE_TILE

    def put(self, array: Any) -> Array:
        return self.device.put(np.ascontiguousarray(array, self.dtype))

    def put_cells(self, values: Any) -> Array:
        """Keeps the type and the order in memory, so that NumPy copies nothing."""
        if self.device.is_numpy:
            return values.tocsr() if sparse.issparse(values) else values
        if sparse.issparse(values):
            import torch

            entries = values.tocoo()
            where, what = self.device.put(np.stack(entries.coords), np.int64), self.device.put(entries.data)
            return torch.sparse_coo_tensor(where, what, values.shape, check_invariants=True).coalesce()
        return self.device.put(values) if values.flags.c_contiguous else self.device.put(values.T).T

    def for_each(self, work: Any, total: int, length: int) -> None:
        def quietly(rows: slice) -> None:
            # A bold step may overflow. Its objective is then not a number, and it is undone.
            with np.errstate(all="ignore"):
                work(rows)

        for_each_slice(quietly if total > length else work, total, length, self.threads if self.device.is_numpy else 1)


def divergences(cells: Array, model: Array, beta: float) -> Array:
    """The β-divergence of each cell from its model."""
    xp = namespace(cells)
    if beta == 2:
        return (cells - model) ** 2 / 2
    ratio = cells / model
    if beta == 1:
        return model * (ratio * xp.log(xp.where(ratio > 0, ratio, constant(1, ratio))) - (ratio - 1))
    if beta == 0:
        return (ratio - 1) - xp.log(ratio)
    return model**beta * (ratio**beta - 1 - beta * (ratio - 1)) / (beta * (beta - 1))


@fused
def _weigh(cells: Array, model: Array, beta: float, has_gaps: bool, with_losses: bool) -> tuple[Array, Array, Array]:
    """cells * model^(β-2), model^(β-1) and each row's divergence. Missing cells add nothing."""
    xp = namespace(cells)
    model = model + least_of(model) ** 2
    down = model ** (beta - 1)
    if has_gaps:
        known = ~xp.isnan(cells)
        cells, down = xp.where(known, cells, model), down * known
    losses = xp.sum(divergences(cells, model, beta), axis=1, dtype=xp.float64) if with_losses else 0
    return cells / model * down, down, losses


def _no_losses(own: Array) -> Array:
    return namespace(own).zeros_like(own[:, 0], dtype=namespace(own).float64)


class TileSweep:
    """For any β, with or without gaps. `values` is `cells.values` on the device."""

    def __init__(self, values: Array, cells: Cells, beta: float, place: Place) -> None:
        self._values, self._cells, self._beta, self._place = values, cells, beta, place

    def __call__(self, own: Array, other: Array, with_losses: bool) -> Terms:
        xp = namespace(own)
        terms = Terms(xp.zeros_like(own), xp.zeros_like(own), _no_losses(own))
        height = max(self._place.tile // len(other), _TILE_ROWS * self._place.tile // TILE)
        width = max(1, self._place.tile // min(height, len(own)))

        def work(rows: slice) -> None:
            band = self._values[rows]
            for start in range(0, len(other), width):
                columns = slice(start, start + width)
                self._add_tile(self._read(band[:, columns], own), own[rows], other[columns], with_losses, terms, rows)

        self._place.for_each(work, len(own), height)
        return terms

    def _read(self, tile: Any, own: Array) -> Array:
        xp = namespace(own)
        tile = dense(tile)
        tile = xp.astype(tile, xp.result_type(tile.dtype, own.dtype), copy=False) / self._cells.scale
        tile = xp.astype(tile, own.dtype, copy=False)
        return xp.maximum(tile, constant(self._cells.floor / self._cells.scale, own)) if self._cells.floor else tile

    def _add_tile(self, cells: Array, own: Array, other: Array, with_losses: bool, terms: Terms, rows: slice) -> None:
        # In the cells' own order in memory, or element-wise work would stride.
        is_transposed = isinstance(cells, np.ndarray) and not cells.flags.c_contiguous
        model = (other @ own.T).T if is_transposed else own @ other.T
        up, down, losses = _weigh(cells, model, self._beta, self._cells.has_gaps, with_losses)
        terms.numerator[rows] += up @ other
        terms.denominator[rows] += down @ other
        terms.losses[rows] += losses


class NonZeroSweep:
    """For Kullback-Leibler on sparse data. Rows of like length are padded to rectangles, so nothing is scattered."""

    def __init__(self, cells: Cells, rank: int, place: Place) -> None:
        self._place, self._groups, self._has_gaps = place, [], cells.has_gaps
        matrix = cells.values.tocsr()
        lengths = np.diff(matrix.indptr)
        widths = np.where(lengths, 2 ** np.ceil(np.log2(np.maximum(lengths, 1))), 0).astype(np.int64)
        for width in np.unique(widths[widths > 0]):
            members = np.flatnonzero(widths == width)
            height = max(1, 4 * place.tile // (int(width) * rank))
            for rows in np.split(members, range(height, len(members), height)):
                is_real = np.arange(width) < lengths[rows, None]
                entries = (matrix.indptr[rows, None] + np.arange(width)) * is_real
                columns = place.device.put(matrix.indices[entries], np.int64)
                values = place.put(np.where(is_real, matrix.data[entries] / np.float64(cells.scale), 0))
                self._groups.append((place.device.put(rows), columns, values))

    def __call__(self, own: Array, other: Array, with_losses: bool) -> Terms:
        xp = namespace(own)
        numerator, totals = xp.zeros_like(own), column_sums(other)
        denominator, losses = numerator + totals if self._has_gaps else totals, _no_losses(own)

        def work(group: slice) -> None:
            rows, columns, cells = self._groups[group.start]
            gathered = other[columns]
            if self._has_gaps:
                gaps = xp.isnan(cells)
                cells = xp.where(gaps, constant(0, cells), cells)
                denominator[rows] = (totals - (xp.astype(gaps, own.dtype)[:, None, :] @ gathered)[:, 0, :]).clip(min=0)
            model = (gathered @ own[rows][:, :, None])[:, :, 0] + least_of(own) ** 2
            numerator[rows] = ((cells / model)[:, None, :] @ gathered)[:, 0, :]
            if with_losses:
                losses[rows] += xp.sum(divergences(cells, model, 1) - model, axis=1, dtype=xp.float64)

        self._place.for_each(work, len(self._groups), 1)
        return Terms(numerator, denominator, losses + xp.sum(own * denominator, axis=1, dtype=xp.float64))


class GramSweep:
    """For Frobenius on complete data, dense or sparse: one product with the data is all that it takes."""

    def __init__(self, values: Array, cells: Cells, place: Place) -> None:
        self._cells, self._place, rows = cells, place, values.shape[0]
        # The size of a SciPy matrix is its count of stored cells.
        height = max(_TILE_ROWS, 4 * TILE * rows // max(cells.values.size, 1))
        self._height = height if place.device.is_numpy else rows
        starts = range(0, rows, self._height)
        self._bands = [values[start : start + self._height] for start in starts] if len(starts) > 1 else [values]
        self._other: Array = None

    @functools.cached_property
    def _half_squares(self) -> Array:
        values = self._cells.values
        if self._cells.is_sparse:
            squares = values.astype(np.float64).power(2).sum(axis=1)
        else:
            squares = np.einsum("ij,ij->i", values, values, dtype=np.float64)
        return self._place.device.put(squares / (2 * self._cells.scale**2))

    def __call__(self, own: Array, other: Array, with_losses: bool) -> Terms:
        xp = namespace(own)
        if other is not self._other:  # the same while only `own` is solved for
            self._other, self._product = other, self._multiply(own, other)
            precise = xp.astype(other, xp.float64, copy=False)
            self._precise_gram = precise.T @ precise
            self._gram = xp.astype(self._precise_gram, own.dtype, copy=False)
        gram = self._gram
        if not with_losses:
            return Terms(self._product, own @ gram, None, gram)
        # The loss is a small difference of large terms.
        precise = xp.astype(own, xp.float64, copy=False)
        denominator = precise @ self._precise_gram
        losses = self._half_squares + xp.einsum("ij,ij->i", precise, denominator / 2 - self._product)
        return Terms(self._product, xp.astype(denominator, own.dtype, copy=False), xp.abs(losses), gram)

    def _multiply(self, own: Array, other: Array) -> Array:
        xp = namespace(own)
        gain = self._cells.scale**-0.5  # half before and half after, to stay in float32's range
        product, scaled = xp.empty_like(own), other * gain

        def work(rows: slice) -> None:
            band = self._bands[rows.start // self._height]
            # NumPy and SciPy promote by themselves.
            product[rows] = (band if self._place.device.is_numpy else band.to(own.dtype)) @ scaled * gain

        self._place.for_each(work, len(own), self._height)
        return product
