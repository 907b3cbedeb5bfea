"""The spectral start: bright measurements lean toward x, and dark ones away from it."""

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.phase.basis import Basis
from boltzkit.phase.planes import by_row, inner

FIRST_STEPS = 6  # of Lanczos; more would cost what they save in later iterations
_MOST_MATRICES = 2048  # cuSOLVER refuses batches past about 32,000, and takes much memory well before


def spectral_start(basis: Basis, y: Array, random: np.random.Generator, steps: int) -> Array:
    """Approach the top eigenvector of Uᴴ diag(T(y)) U by Lanczos steps; U is the orthogonal columns at unit length.

    Few steps leave part of the random vector that they begin from, which makes restarts differ.
    """
    xp = namespace(y)
    measurements, unknowns = basis.columns.outputs, basis.columns.inputs
    # The offset keeps the weights of dark measurements bounded, and so the wanted eigenvalue well apart.
    weights = ((y * y - 1) / (y * y + max((measurements / unknowns) ** 0.5 - 1, 0.2)))[:, None]
    whiten = like(basis.gains**-0.5, y)
    steps = min(steps, unknowns)
    tridiagonal = xp.zeros((y.shape[0], steps, steps), dtype=y.dtype, device=y.device)
    vectors = [_unit(like(np.tile(random.standard_normal((2, unknowns)), (y.shape[0], 1, 1)), y))]
    for step in range(steps):
        fields = basis.columns.forward(vectors[step] * whiten)
        fields *= weights
        image = basis.columns.adjoint(fields) * whiten
        for earlier in range(max(step - 1, 0), step + 1):
            tridiagonal[:, step, earlier] = overlap = inner(image, vectors[earlier])
            image -= by_row(overlap) * vectors[earlier]
        vectors.append(_unit(image))
    batches = (tridiagonal[first : first + _MOST_MATRICES] for first in range(0, len(y), _MOST_MATRICES))
    top = xp.concat([xp.linalg.eigh(batch)[1][:, :, -1] for batch in batches])
    direction = _unit(sum(by_row(top[:, step]) * vectors[step] for step in range(steps)))
    return direction * whiten * (measurements / 2) ** 0.5


def _unit(vectors: Array) -> Array:
    return vectors / by_row(inner(vectors, vectors) + 1e-30) ** 0.5
