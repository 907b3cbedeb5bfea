"""Starting factors, in the user's units, as W of shape (rows, rank) and H of shape (rank, columns)."""

from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from boltzkit.nmf.cells import TILE, Cells

Factors = tuple[np.ndarray, np.ndarray]

ZERO_START = "The starting W @ H is zero, or next to it, where the data is not. Start from positive W and H."


def random_start(cells: Cells, rank: int, generator: np.random.Generator) -> Factors:
    """Positive, with a product as large as the data on average."""
    rows, columns = cells.values.shape
    size = np.sqrt(cells.scale / rank)
    return generator.uniform(0.1, 1.9, (rows, rank)) * size, generator.uniform(0.1, 1.9, (rank, columns)) * size


def svd_start(cells: Cells, rank: int, generator: np.random.Generator, kind: str) -> Factors:
    """NNDSVD: the larger of the positive and the negative part of each pair of singular vectors.

    Zeros stay for "nndsvd", become a small constant for "nndsvda" and small random numbers for "nndsvdar".
    The first component never keeps any, since a zero in W @ H can make the loss infinite.
    """
    left, values, right = randomized_svd(_without_gaps(cells), rank, random_state=generator.integers(2**32))
    left, right = left.astype(np.float64), right.T.astype(np.float64)
    masses = [_norms(sign * left) * _norms(sign * right) for sign in (1, -1)]
    sign, size = np.where(masses[0] >= masses[1], 1, -1), np.sqrt(values * np.maximum(*masses))
    factors = []
    for vectors in (sign * left, sign * right):
        factor = np.maximum(vectors, 0) * size / np.maximum(_norms(vectors), 1e-30)
        # Relative to the data, where the usual fill is its mean, which has the wrong units.
        fill = {"nndsvd": 0, "nndsvda": 0.1, "nndsvdar": generator.uniform(0, 0.02, factor.shape)}[kind]
        fill = np.maximum(fill, 0.01 * (np.arange(rank) == 0))
        factors.append(np.where(factor > 0, factor, fill * np.sqrt(cells.scale / rank)))
    return factors[0], factors[1].T


def _norms(vectors: np.ndarray) -> np.ndarray:
    """Of the positive part of each column."""
    return np.asarray(np.linalg.norm(np.maximum(vectors, 0), axis=0))


def _without_gaps(cells: Cells) -> Any:
    if not cells.has_gaps:
        return cells.values
    values = cells.values.copy()
    np.nan_to_num(values.data if cells.is_sparse else values, copy=False, nan=cells.scale)
    return values


def with_fixed(start: Factors, fixed: np.ndarray | None) -> Factors:
    """Put `fixed` in place of the first components, each as loud in the product as the one it replaces."""
    if fixed is None:
        return start
    activations, components = start
    unit, sizes = fixed.mean(dtype=np.float64), fixed.mean(axis=1, dtype=np.float64)
    activations = activations * components.mean(axis=1) / unit
    components = components * (unit / np.maximum(components.mean(axis=1, keepdims=True), 1e-300))
    activations[:, : len(fixed)] *= unit / np.where(sizes > 0, sizes, unit)
    components[: len(fixed)] = fixed
    return activations, components


def require_cover(cells: Cells, W: np.ndarray, H: np.ndarray) -> None:
    """Refuse zeros that plain updates would keep, and that make the loss infinite. H has one column a component."""
    if (W.all(axis=0) & H.all(axis=0)).any():
        return
    height = 1 + TILE // len(H)
    for start in range(0, len(W), height):
        band = cells.values[start : start + height]
        rows, columns = np.nonzero(W[start : start + height] @ H.T == 0)
        if len(rows) and (np.maximum(band[rows, columns], cells.floor) > 0).any():
            raise ValueError(ZERO_START)


def without_zeros(factor: np.ndarray) -> np.ndarray:
    """For a factor in solvers' units. Multiplying cannot move a zero, and a model of zero has no finite loss."""
    if factor.all():
        return factor
    sizes = factor.mean(axis=0)
    return np.where(factor > 0, factor, 1e-8 * np.where(sizes > 0, sizes, 1))
