"""Magnitudes cannot tell x from x times a phase, nor, with real patterns, from its conjugate."""

import numpy as np
from numpy.typing import ArrayLike


def align_phase(x: ArrayLike, reference: ArrayLike, *, conjugate: bool = False) -> np.ndarray:
    """Turn each estimate by the global phase that brings it closest to a reference.

    Parameters
    ----------
    x, reference : array of shape (N,) or (N, R)
        Each column is aligned by itself.
    conjugate : bool
        Take the conjugate of a column where that is closer. Pass True if the patterns are real.

    Returns
    -------
    complex array shaped like `x`
    """
    x, reference = np.asarray(x), np.asarray(reference)
    if x.shape != reference.shape or x.ndim not in (1, 2):
        raise ValueError(f"x and reference must have one shape, (N,) or (N, R); got {x.shape} and {reference.shape}.")
    unit, target = _at_unit_peak(x), _at_unit_peak(reference)
    overlap = np.sum(unit.conj() * target, axis=0)
    if conjugate:
        mirrored = np.sum(unit * target, axis=0)
        closer = np.abs(mirrored) > np.abs(overlap)
        x, overlap = np.where(closer, x.conj(), x), np.where(closer, mirrored, overlap)
    return np.asarray(x * np.exp(1j * np.angle(overlap)))


def _at_unit_peak(columns: np.ndarray) -> np.ndarray:
    """So that products neither overflow nor vanish."""
    peak = np.abs(columns).max(axis=0, initial=0)
    return np.asarray(columns / np.where(peak > 0, peak, 1))


def distance(x: np.ndarray, reference: np.ndarray, conjugate: bool) -> np.ndarray:
    """The relative distance of each row from its reference, once aligned."""
    apart = align_phase(x.T, reference.T, conjugate=conjugate) - reference.T
    return np.asarray(np.linalg.norm(apart, axis=0) / (np.linalg.norm(reference, axis=1) + 1e-30))
