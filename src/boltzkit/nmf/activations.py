"""Solves for W with H given. Each row has its own scale, pace and end, so its neighbours do not matter."""

from dataclasses import replace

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
from boltzkit.nmf.sweeps import Place
from boltzkit.nmf.terms import least

_CELLS_AT_ONCE = 4 * TILE
_OTHERS_SHARE = 1e-4
_TIGHTER = 0.01  # the error in W goes as the root of the error in the loss


def solve_activations(cells: Cells, components: np.ndarray, floor: float, settings: Settings) -> np.ndarray:
    """`floor` is what zeros counted as when `components` were learned."""
    rows, rank = cells.values.shape[0], len(components)
    solver = _Solver(components, settings)
    at_once = _CELLS_AT_ONCE * (1 if settings.device.is_numpy else 64)
    width = cells.values.nnz // max(rows, 1) if settings.skips_zeros(cells) else components.shape[1]
    height = max(1, at_once // max(width, 8 * rank))
    activations = np.empty((rows, rank), cells.values.dtype)
    for start in range(0, rows, height):
        band = replace(cells, values=cells.values[start : start + height])
        shares = _sparse_shares(band) if settings.skips_zeros(band) else _shares(band, floor, settings.beta)
        activations[start : start + height] = solver.solve(*shares)
    return activations


def _sparse_shares(cells: Cells) -> tuple[Cells, np.ndarray, np.ndarray]:
    """`_shares` for rows that stay sparse."""
    band = cells.values.copy()
    scales = sparse.csr_array((np.nan_to_num(band.data).astype(np.float64), band.indices, band.indptr), band.shape)
    scales = scales.sum(axis=1) / band.shape[1]
    band.data /= np.repeat(np.where(scales, scales, 1), np.diff(band.indptr))
    return Cells(band, 1.0, 0.0, 0.0, cells.has_gaps), scales[:, None], np.zeros(len(scales), bool)


def _shares(cells: Cells, floor: float, beta: float) -> tuple[Cells, np.ndarray, np.ndarray]:
    """A dense copy with each row divided by its own mean, a column of those means, and which rows were floored."""
    band = cells.values.toarray() if cells.is_sparse else np.ascontiguousarray(cells.values)
    is_floored = (band == 0).any(axis=1) if beta <= 0 else np.zeros(len(band), bool)
    if is_floored.any():
        # Zeros stay the least of their row, however much quieter than the training data it is.
        band = np.maximum(band, np.where(band > 0, band, np.float64(floor)).min(1, keepdims=True).clip(max=floor))
    scales = (np.nan_to_num(band) if cells.has_gaps else band).mean(axis=1, dtype=np.float64, keepdims=True)
    band = (band / np.where(scales, scales, 1).astype(band.dtype)).astype(cells.values.dtype, copy=False)
    smallest = 0.0 if beta > 0 else max(float(np.fmin.reduce(band, None, initial=1)), 1e-60)
    return Cells(band, 1.0, smallest, smallest, cells.has_gaps), scales, is_floored


class _Solver:
    """For bands whose rows were divided by `scales`."""

    def __init__(self, components: np.ndarray, settings: Settings) -> None:
        self._unit, self._settings = float(components.mean(dtype=np.float64)) or 1.0, settings
        self._other = components.T.astype(np.float64) / self._unit

    def solve(self, band: Cells, scales: np.ndarray, has_zeros: np.ndarray) -> np.ndarray:
        """In the user's units. Floored zeros give a row many local minima, so those rows get a second start."""
        by_columns = self._settings.is_accelerated and self._settings.is_quadratic(band)
        other = self._other if by_columns else without_zeros(self._other)
        found = self._descend(band, scales, other, _even_start(band, other, self._settings.beta), by_columns)
        if len(rows := np.flatnonzero(has_zeros)):
            part = replace(band, values=band.values[rows]), scales[rows], other
            again = self._descend(*part, _lone_start(part[0], other), by_columns)
            is_better = self._objectives(*part, again) < self._objectives(*part, found[rows])
            found[rows] = np.where(is_better, again, found[rows])
        return found * (scales / self._unit)

    def _place(self, band: Cells, other: np.ndarray) -> Place:
        return self._settings.place(band, band.values.dtype, depth=other.mean(axis=1).min())

    def _penalty(self, scales: np.ndarray, place: Place) -> Penalty:
        scales = np.where(scales, scales, 1)
        return self._settings.penalty(self._settings.alpha_W * len(self._other), scales / self._unit, scales, place)

    def _objectives(self, band: Cells, scales: np.ndarray, other: np.ndarray, found: np.ndarray) -> np.ndarray:
        place = self._place(band, other)
        (sweep,), own = self._settings.sweeps(band, other.shape[1], place, count=1), place.put(found)
        with np.errstate(all="ignore"):
            return host(sweep(own, place.put(other), True).losses[:, None] + self._penalty(scales, place).of_rows(own))

    def _descend(
        self, band: Cells, scales: np.ndarray, other: np.ndarray, start: np.ndarray, by_columns: bool
    ) -> np.ndarray:
        settings, place = self._settings, self._place(band, other)
        found, components = start.astype(place.dtype), place.put(other)
        stop = settings.tol * _TIGHTER, settings.negligible(len(other)) * _TIGHTER
        if settings.is_accelerated and settings.is_compiled(band, place):
            rule = int(settings.beta), settings.max_iter, *stop
            solve_rows(band, components, found, self._penalty(scales, place), rule, place.threads)
            return found
        # Work in rounds of growing length, and drop the rows that have settled after each.
        unsettled, done = np.flatnonzero(scales), 0
        while len(unsettled) and done < settings.max_iter:
            part = band if len(unsettled) == len(scales) else replace(band, values=band.values[unsettled])
            (sweep,) = settings.sweeps(part, other.shape[1], place, count=1)
            half = Half(sweep, self._penalty(scales[unsettled], place))
            problem = Problem(half, None, settings.beta, settings.is_accelerated, by_columns, place)
            descent = Descent(problem, place.put(found[unsettled]), components, 0 if done or by_columns else 1)
            descent.advance(min(max(2 * WINDOW, done // 2), settings.max_iter - done))
            found[unsettled], done = host(descent.best.activations), done + descent.n_iter
            unsettled = unsettled[~descent.has_settled(*stop)[:, 0]]
        return found


def _floored(band: Cells, gap: float) -> np.ndarray:
    return np.asarray(np.fmax(np.nan_to_num(band.values, nan=gap) if band.has_gaps else band.values, band.floor))


def _even_start(band: Cells, other: np.ndarray, beta: float) -> np.ndarray:
    """Every component explains an equal share of every row."""
    rows, rank, sizes = band.values.shape[0], other.shape[1], other.mean(axis=0)
    if beta > 0:
        return np.full((rows, rank), (sizes > 0) / (rank * np.maximum(sizes, 1e-15)))
    # Here quiet cells weigh as much as loud ones, and geometric means lead to better local minima.
    sizes = np.maximum(np.exp(np.log(other).mean(axis=0)), 1e-8 * sizes)
    return np.asarray(np.exp(np.log(_floored(band, 1)).mean(axis=1, keepdims=True)) / (rank * sizes))


def _lone_start(band: Cells, other: np.ndarray) -> np.ndarray:
    """Each row is all but wholly explained by the one component that does that best under Itakura-Saito."""
    known = ~np.isnan(band.values)
    sizes = _floored(band, 0) @ (1 / other) / known.sum(axis=1, keepdims=True)
    best = (np.log(sizes) + known @ np.log(other) / known.sum(axis=1, keepdims=True)).argmin(axis=1)
    is_best = best[:, None] == np.arange(other.shape[1])
    return np.where(is_best, np.minimum(sizes, 1 / least(32)), _OTHERS_SHARE * _even_start(band, other, 0))
