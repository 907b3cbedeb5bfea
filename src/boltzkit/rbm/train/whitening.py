"""Whitening of the gradient. Centring takes the data's first moment out of it, and this takes the second."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.data.rows import Rows

RANK = 32
_CELLS, _LEAST_ROWS, _MOST_ROWS = 2_000_000, 100, 2000


def damped_axes(rows: Rows, means: np.ndarray, strength: float, key: int) -> np.ndarray | None:
    """A, for which 1 - AᵀA is the inverse of 1 + strength × covariance / mean variance, up to a factor.

    Only the strongest principal axes are damped: all others are taken to be as strong as the next one.
    """
    sample = rows.sample(int(np.clip(_CELLS // rows.n_units, _LEAST_ROWS, _MOST_ROWS)), key)
    rank = min(RANK, rows.n_units - 1, len(sample) - 1)
    if not (strength and rank):
        return None
    centred = np.nan_to_num(np.asarray(sample.take(slice(None)) - means.astype(np.float32), np.float32, order="C"))
    centred *= np.sqrt(sample.relative_weights, dtype=np.float32)[:, None]
    with serial_blas():
        _, sizes, axes = randomized_svd(centred, rank + 1, n_iter=2, random_state=key % 2**32)
    mean_square = max(np.einsum("ru,ru->", centred, centred, dtype=float) / rows.n_units, 1e-30)
    stiffness = 1 + strength * sizes**2 / mean_square
    return np.asarray(axes[:-1] * np.sqrt(1 - stiffness[-1] / stiffness[:-1, None]), np.float32)
