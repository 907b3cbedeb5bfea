"""An RBM that equals a given normal distribution, nearly.

Gaussian visible units alone have a variance of σ² every way. Along a wider axis, a row of hidden units that switch on
one after another adds a staircase to the slope of the log-density, which cancels as much of its curvature as is wanted.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq

from boltzkit.rbm.model import LOG_SIGMA, Model
from boltzkit.rbm.units import Bernoulli, Layer

_MOST_COLUMNS = 2000
_REACH = 3.2  # of a staircase, in standard deviations each way
_WIDEST_STEP, _SMOOTH_STEP = 3.5, 2.0  # in σ; the first leaves a ripple that costs 0.04 nats
_LEAST_VARIANCE = 1.5  # of an axis that is worth units, in σ²
_NARROWER = 4


def normal_models(
    layer: Layer, units: np.ndarray, weights: np.ndarray, least_sigma: np.ndarray, n_hidden: int
) -> Iterator[tuple[str, Model]]:
    """One whose σ is each column's deviation given the others, or as near as the units allow.

    Where they allow a far smaller σ, a narrow one follows: the gradient can carve a curve only out of that.
    """
    if layer.size > _MOST_COLUMNS:
        return
    mean = np.average(units, axis=0, weights=weights)
    covariance = (units - mean).T * weights @ (units - mean) / weights.sum() + np.diag(least_sigma**2)
    own = np.diag(np.linalg.inv(covariance)) ** -0.5
    variances, axes = np.linalg.eigh(covariance / np.outer(own, own))

    def affordable(step: float) -> float:
        """The least factor on σ at which the hidden units suffice."""
        ends = np.log(1e-9), np.log(variances[-1])
        return float(np.exp(brentq(lambda x: _lengths(variances / np.exp(x)).sum() / step - n_hidden, *ends) / 2))

    factors = {"normal": max(affordable(_WIDEST_STEP), 1)}
    if (narrow := max(affordable(_SMOOTH_STEP), np.max(least_sigma / own))) < 1 / _NARROWER:
        factors["narrow"] = narrow
    for name, factor in factors.items():
        if (lengths := _lengths(variances / factor**2)).any():
            edges = np.r_[0, np.cumsum(lengths)] * min(1 / _SMOOTH_STEP, n_hidden / lengths.sum())
            counts = np.diff(np.rint(edges)).astype(int)
            yield name, _staircases(layer, mean, factor * own, variances / factor**2, axes, counts)


def _lengths(variances: np.ndarray) -> np.ndarray:
    """The total height of each axis's staircase, in σ."""
    variances = np.where(variances > _LEAST_VARIANCE, variances, 1)
    return np.asarray(2 * _REACH * (variances - 1) / np.sqrt(variances))


def _staircases(
    layer: Layer, mean: np.ndarray, sigma: np.ndarray, variances: np.ndarray, axes: np.ndarray, counts: np.ndarray
) -> Model:
    along = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(along)) - (np.cumsum(counts) - (counts + 1) / 2)[along]
    heights = _lengths(variances)[along] / counts[along]
    weights, thresholds = axes[:, along] * heights, places * 2 * _REACH * np.sqrt(variances[along]) / counts[along]
    biases = mean / sigma - weights.sum(1) / 2, -heights * thresholds - mean / sigma @ weights
    visible = layer.with_parameters({LOG_SIGMA: np.log(sigma)}, "visible.")
    return Model(visible, Layer(Bernoulli(len(along))), weights, *biases)
