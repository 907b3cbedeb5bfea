"""One run of a solver from a start, with the conversions between the user's units and the solver's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from boltzkit.compute.device import host
from boltzkit.nmf.cells import Cells
from boltzkit.nmf.descent import Descent, Half, Problem
from boltzkit.nmf.objective import Settings
from boltzkit.nmf.pace import WINDOW
from boltzkit.nmf.starts import Factors, require_cover, without_zeros
from boltzkit.nmf.terms import least

_PLAIN_STEPS = 5
_FARTHEST_START = 1e6  # a start's product may be this many times too large or small before it is rescaled


@dataclass(frozen=True)
class Fit:
    """In the user's units."""

    activations: np.ndarray
    components: np.ndarray
    counts: np.ndarray
    """How much of the data each entry of `components` accounts for."""
    loss: float
    curve: np.ndarray
    converged: bool


def factorise(
    cells: Cells,
    start: Factors,
    n_fixed: int,
    settings: Settings,
    report: Callable[[int, float], None],
    counts: np.ndarray | None = None,
) -> Fit:
    """With `counts`, the components are held near their start, as that much earlier data would hold them."""
    (rows, columns), rank = cells.values.shape, len(start[1])
    is_learned = n_fixed == rank or counts is not None
    place = settings.place(cells, cells.values.dtype, _depth(start[1]) if is_learned else 1.0)
    unit_H = float(start[1].mean(dtype=np.float64))
    unit_W, unit_loss = cells.scale / unit_H, cells.scale**settings.beta
    by_columns = settings.is_accelerated and settings.is_quadratic(cells) and counts is None
    W, H = _scaled_start(start, unit_W, unit_H, n_fixed, settings.is_accelerated and not by_columns)
    if settings.beta <= 1 and counts is None:
        require_cover(cells, W, H)
    penalty_W = settings.penalty(settings.alpha_W * columns, unit_W, cells.scale, place)
    penalty_H = settings.penalty(settings.alpha_H * rows, unit_H, cells.scale, place)
    if counts is not None:
        H = np.maximum(without_zeros(H), least(32))
        held = np.minimum(counts.T / unit_loss, 1 / least(32) ** 0.5 * rows)  # enough to hold anything
        penalty_H = replace(penalty_H, anchor=place.put(H), counts=place.put(held))
    for_W, for_H = settings.sweeps(cells, rank, place)
    halves = Half(for_W, penalty_W), Half(for_H, penalty_H, n_fixed)
    problem = Problem(*halves, settings.beta, settings.is_accelerated, by_columns, place)
    descent = Descent(problem, place.put(W), place.put(H), 0 if by_columns else _PLAIN_STEPS)
    del W, H
    converged = False
    while not converged and descent.n_iter < settings.max_iter:
        descent.advance(min(WINDOW, settings.max_iter - descent.n_iter))
        converged = bool(descent.has_settled(settings.tol, settings.negligible(rows * columns)))
        report(descent.n_iter, float(descent.best.objective) * unit_loss)
    best, curve = descent.best, descent.curve() * unit_loss
    del descent
    with np.errstate(all="ignore"):
        shares = host(for_H(best.components, best.activations, False).denominator * best.components)
    components = _in_units(host(best.components).T, unit_H, cells)
    components[:n_fixed] = start[1][:n_fixed]
    activations = _in_units(host(best.activations), unit_W, cells)
    is_rough = settings.is_quadratic(cells) and place.dtype == np.float32
    loss = divergence(cells, activations, components, settings) if is_rough else float(best.loss) * unit_loss
    return Fit(activations, components, shares.T * np.float64(unit_loss), loss, curve, converged)


def _depth(components: np.ndarray) -> float:
    return float(without_zeros(components.T / components.mean(dtype=np.float64)).mean(axis=1).min())


def _scaled_start(start: Factors, unit_W: float, unit_H: float, n_fixed: int, moves_zeros: bool) -> Factors:
    W, H = start[0] / np.float64(unit_W), start[1].T / np.float64(unit_H)
    size = W.mean(axis=0) @ H.mean(axis=0)
    if size and not 1 / _FARTHEST_START < size < _FARTHEST_START:
        W /= size
    if moves_zeros:
        return without_zeros(W), without_zeros(H)
    H[:, :n_fixed] = without_zeros(H[:, :n_fixed])
    return W, H


def _in_units(factor: np.ndarray, unit: float, cells: Cells) -> np.ndarray:
    return np.ascontiguousarray(factor * np.float64(unit), cells.values.dtype)


def divergence(cells: Cells, activations: np.ndarray, components: np.ndarray, settings: Settings) -> float:
    """The loss of factors in the user's units."""
    # In float32, the Frobenius shortcut has too few digits for a close fit.
    place = settings.place(cells, np.float64 if settings.is_quadratic(cells) else cells.values.dtype)
    unit = np.float64(components.mean(dtype=np.float64) or 1)
    (sweep,) = settings.sweeps(cells, len(components), place, count=1)
    terms = sweep(place.put(activations * (unit / cells.scale)), place.put(components.T / unit), True)
    return float(terms.losses.sum()) * cells.scale**settings.beta
