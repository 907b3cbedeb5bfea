"""A model pictured as a mixture of independent units, one for each mode, and the change that reweighs it.

In this picture the likelihood is convex in the change. Its best value leans on the units that differ
between modes and are steady within them, so the modes keep their shapes.
"""

import numpy as np
from scipy.optimize import minimize

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.rbm.model import PARAMETERS, Base, Model
from boltzkit.rbm.units import Layer

_SATURATED = 3.0
_SOLVER = {"maxiter": 100, "maxcor": 30}


class Mixture:
    """`wanted` are the modes' shares of the data, and `log_shares` those of the model."""

    def __init__(self, model: Model, modes: Base, wanted: np.ndarray, log_shares: np.ndarray) -> None:
        # A base is smoothed. The true field says how far a saturated unit's bias can move for nothing.
        true = model.hidden_field(model.visible.mean(modes.visible))
        is_saturated = (np.abs(modes.hidden) > _SATURATED) & (np.abs(true) > np.abs(modes.hidden))
        self.fields = np.c_[modes.visible, np.where(is_saturated, true, modes.hidden)]
        self.units, self.n_visible = Layer(*model.visible.blocks, *model.hidden.blocks), model.visible.size
        self.wanted, self.means = wanted, self.units.mean(self.fields)
        self.offsets, self.target = self.units.log_partition(self.fields).sum(1) - log_shares, wanted @ self.means

    def best_change(self, moves_weights: bool) -> dict[str, np.ndarray]:
        """Biases alone cannot reweigh modes that are sums of the same parts.

        The weights then move too, by a multiple of the outer product of each mode's centred means.
        """
        n, (v, h) = self.units.size, self._by_layer(self.means - self.target)
        v_overlaps, h_overlaps = v @ v.T, h @ h.T
        overlaps, (spoiling, scales) = v_overlaps * h_overlaps, self._curvature(v, h)
        scales = scales if moves_weights else scales[:, :0]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            shift, multiples = point[:n], scales @ point[n:]
            induced = np.c_[(h_overlaps * multiples) @ v, (v_overlaps * multiples) @ h]
            fields = self.fields + shift + induced
            masses = np.sum(self.units.log_partition(fields) - self.means * induced, axis=1) - self.offsets
            masses += overlaps @ multiples
            shares, means = softmax(masses), self.units.mean(fields)
            v_moved, h_moved = self._by_layer(shares[:, None] * (means - self.means))
            slopes = np.sum(h_overlaps * (v_moved @ v.T) + v_overlaps * (h_moved @ h.T), axis=0)
            slopes += (shares - self.wanted) @ overlaps + spoiling @ multiples
            of_data = shift @ self.target + (self.wanted @ overlaps - multiples @ spoiling / 2) @ multiples
            return float(logsumexp(masses) - of_data), np.r_[shares @ means - self.target, slopes @ scales]

        best = minimize(loss, np.zeros(n + scales.shape[1]), jac=True, method="L-BFGS-B", options=_SOLVER).x
        (visible, hidden), (v_centre, h_centre) = self._by_layer(best[:n]), self._by_layer(self.target)
        if not moves_weights:
            return {"visible_bias": visible, "hidden_bias": hidden}
        weights = (v.T * (scales @ best[n:])) @ h
        return dict(zip(PARAMETERS, (weights, visible - weights @ h_centre, hidden - v_centre @ weights), strict=True))

    def _by_layer(self, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return array[..., : self.n_visible], array[..., self.n_visible :]

    def _curvature(self, v: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost of the correlations that the multiples make within modes, and axes that even out all costs."""
        signs = np.resize([1e-2, -1e-2], self.units.size)  # equal steps would leave a softmax unchanged
        variances = np.abs(self.wanted @ (self.units.mean(self.fields + signs) - self.means) / signs)
        v_spread, h_spread = (
            (layer * each) @ layer.T for layer, each in zip((v, h), self._by_layer(variances), strict=True)
        )
        v_reach, h_reach = ((layer @ layer.T * self.wanted) @ layer @ layer.T for layer in (v, h))
        sizes, axes = np.linalg.eigh(v_spread * h_spread + v_spread * h_reach + h_spread * v_reach)
        return v_spread * h_spread, axes / np.sqrt(np.abs(sizes) + 1e-6 * sizes.max() + 1e-30)
