"""Solves for W with H given. Each row has its own scale, pace and end, so its neighbours do not matter."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.compute.device import host
from boltzkit.nmf.cells import TILE, Cells
from boltzkit.nmf.descent import Descent, Half, Problem
from boltzkit.nmf.kernels.rows import solve_rows
from boltzkit.nmf.objective import Settings
from boltzkit.nmf.pace import WINDOW
from boltzkit.nmf.starts import without_zeros
from boltzkit.nmf.steps import Penalty

_CELLS_AT_ONCE = 8 * TILE
_TIGHTER = 0.01  # the error in W goes as the root of the error in the loss


def solve_activations(cells: Cells, components: np.ndarray, floor: float, settings: Settings) -> np.ndarray:
    """`floor` is what zeros counted as when `components` were learned."""
    rows, rank = cells.values.shape[0], len(components)
    unit = float(components.mean(dtype=np.float64)) or 1.0
    other = components.T.astype(np.float64) / unit
    at_once = _CELLS_AT_ONCE * (1 if settings.device.is_numpy else 64)
    width = cells.values.nnz // rows if settings.skips_zeros(cells) else components.shape[1]
    height = max(1, at_once // max(width, 8 * rank))
    activations = np.empty((rows, rank), cells.values.dtype)
    for start in range(0, rows, height):
        band = replace(cells, values=cells.values[start : start + height])
        band, scales = _sparse_shares(band) if settings.skips_zeros(band) else _shares(band, floor, settings.beta)
        found = _solve_band(band, scales, other, unit, cells.values.dtype, settings)
        activations[start : start + height] = found * (scales / unit)
    return activations


def _sparse_shares(cells: Cells) -> tuple[Cells, np.ndarray]:
    """`_shares` for rows that stay sparse."""
    band = cells.values.copy()
    scales = sparse.csr_array((np.nan_to_num(band.data).astype(np.float64), band.indices, band.indptr), band.shape)
    scales = scales.sum(axis=1) / band.shape[1]
    band.data /= np.repeat(np.where(scales, scales, 1), np.diff(band.indptr))
    return Cells(band, 1.0, 0.0, 0.0, cells.has_gaps), scales[:, None]


def _shares(cells: Cells, floor: float, beta: float) -> tuple[Cells, np.ndarray]:
    """A dense copy with each row divided by its own mean, and a column of those means."""
    band = cells.values.toarray() if cells.is_sparse else np.ascontiguousarray(cells.values)
    if beta <= 0 and (band == 0).any():
        # Zeros stay the least of their row, however much quieter than the training data it is.
        band = np.maximum(band, np.where(band > 0, band, np.float64(floor)).min(1, keepdims=True).clip(max=floor))
    scales = (np.nan_to_num(band) if cells.has_gaps else band).mean(axis=1, dtype=np.float64, keepdims=True)
    band = (band / np.where(scales, scales, 1).astype(band.dtype)).astype(cells.values.dtype, copy=False)
    smallest = 0.0 if beta > 0 else max(float(np.fmin.reduce(band, None, initial=1)), 1e-60)
    return Cells(band, 1.0, smallest, smallest, cells.has_gaps), scales


def _start(band: Cells, other: np.ndarray, beta: float) -> np.ndarray:
    """Every component explains an equal share of every row."""
    rows, rank, sizes = band.values.shape[0], other.shape[1], other.mean(axis=0)
    if beta > 0:
        return np.full((rows, rank), (sizes > 0) / (rank * np.maximum(sizes, 1e-15)))
    # Here quiet cells weigh as much as loud ones, and geometric means lead to better local minima.
    logs = np.log(np.fmax(np.nan_to_num(band.values, nan=1) if band.has_gaps else band.values, band.floor))
    sizes = np.maximum(np.exp(np.log(other).mean(axis=0)), 1e-8 * sizes)
    return np.asarray(np.exp(logs.mean(axis=1, keepdims=True)) / (rank * sizes))


def _solve_band(
    band: Cells, scales: np.ndarray, other: np.ndarray, unit: float, dtype: Any, settings: Settings
) -> np.ndarray:
    columns, by_columns = len(other), settings.is_accelerated and settings.is_quadratic(band)
    other = other if by_columns else without_zeros(other)
    place = settings.place(band, dtype, depth=other.mean(axis=1).min())
    found, components = _start(band, other, settings.beta).astype(place.dtype), place.put(other)
    stop = settings.tol * _TIGHTER, settings.negligible(columns) * _TIGHTER

    def penalty(sizes: np.ndarray) -> Penalty:
        return settings.penalty(settings.alpha_W * columns, sizes / unit, sizes, place)

    if settings.is_accelerated and settings.is_compiled(band, place):
        rule = int(settings.beta), settings.max_iter, *stop
        solve_rows(band, components, found, penalty(np.where(scales, scales, 1)), rule, place.threads)
        return found
    # Work in rounds of growing length, and drop the rows that have settled after each.
    unsettled, done = np.flatnonzero(scales), 0
    while len(unsettled) and done < settings.max_iter:
        part = band if len(unsettled) == len(scales) else replace(band, values=band.values[unsettled])
        half = Half(settings.sweeps(part, other.shape[1], place, count=1)[0], penalty(scales[unsettled]))
        problem = Problem(half, None, settings.beta, settings.is_accelerated, by_columns, place)
        descent = Descent(problem, place.put(found[unsettled]), components, 0 if done or by_columns else 1)
        descent.advance(min(max(2 * WINDOW, done // 2), settings.max_iter - done))
        found[unsettled], done = host(descent.best.activations), done + descent.n_iter
        unsettled = unsettled[~descent.has_settled(*stop)[:, 0]]
    return found
