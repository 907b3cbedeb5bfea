"""A way out of a wrong minimum: fit y² with the light of two independent signals, then keep the stronger.

With that freedom there are almost no false minima. Real patterns need it most: theirs lie close to the
answer, with part of x conjugated, and other starts often fall into the same one.
"""

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.compute.device import host
from boltzkit.phase.basis import Basis
from boltzkit.phase.planes import to_complex, to_planes

_ITERATIONS, _MOMENTUM, _SECOND_SIGNAL = 80, 0.92, 0.3


def lifted_start(basis: Basis, y: Array, weights: Array, random: np.random.Generator) -> Array:
    """Alternating projections with momentum, from an estimate and a weak random companion."""
    xp = namespace(y)
    (rows, measurements), unknowns = y.shape, basis.columns.inputs
    gains = like(basis.gains, y)
    spread = _SECOND_SIGNAL * (measurements / (2 * unknowns) / gains) ** 0.5
    companion = xp.broadcast_to(like(random.standard_normal((2, unknowns)), y) * spread, weights.shape)
    previous = pair = xp.reshape(xp.stack([weights, companion], axis=1), (2 * rows, 2, unknowns))
    for _ in range(_ITERATIONS):
        fields = xp.reshape(basis.columns.forward(pair + _MOMENTUM * (pair - previous)), (rows, 4, measurements))
        fields *= (y / xp.sqrt(xp.einsum("rpm,rpm->rm", fields, fields) + 1e-30))[:, None]
        previous, pair = pair, basis.columns.adjoint(xp.reshape(fields, (2 * rows, 2, measurements))) / gains
    return like(_strongest(host(pair * gains**0.5), basis.columns.is_real), y) / gains**0.5


def _strongest(pair: np.ndarray, is_real: bool) -> np.ndarray:
    """The one complex signal closest to each pair. To real patterns, a signal is two independent real ones."""
    parts = pair.reshape(-1, 4, pair.shape[2]) if is_real else to_complex(pair).reshape(-1, 2, pair.shape[2])
    _, strengths, directions = np.linalg.svd(parts, full_matrices=False)
    strongest = np.zeros_like(parts)
    strongest[:, : directions.shape[1]] = strengths[:, :, None] * directions
    return strongest[:, :2] if is_real else to_planes(strongest[:, 0])
