"""An RBM that equals a given normal distribution, nearly.

Gaussian visible units alone have a variance of σ² every way. Along a wider axis, a row of hidden units that switch on
one after another adds a staircase to the slope of the log-density, which cancels as much of its curvature as is wanted.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.optimize import brentq

from boltzkit.compute.random import generator
from boltzkit.rbm.model import LOG_SIGMA, Model
from boltzkit.rbm.units import Bernoulli, Layer

_MOST_COLUMNS = 2000
_REACH = 3.2  # of a staircase, in standard deviations each way
_WIDEST_STEP, _SMOOTH_STEP = 3.5, 2.0  # in σ; the first leaves a ripple that costs 0.04 nats
_LEAST_VARIANCE = 1.5  # of an axis that is worth units, in σ²
_NARROWER, _NARROW_STEP, _NARROW_REACH = 4, 1.5, 2.2


def normal_models(
    layer: Layer, units: np.ndarray, weights: np.ndarray, least_sigma: np.ndarray, n_hidden: int, key: int
) -> Iterator[tuple[str, Model]]:
    """One whose σ is the data's own along its narrow axes, or as near as the units allow.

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

    def model_of(factor: float, arrange: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Model:
        is_wide, sigma = variances / factor**2 > _LEAST_VARIANCE, factor * own
        steps, thresholds = arrange(variances[is_wide] / factor**2, n_hidden)
        weights, visible = axes[:, is_wide] @ steps.T, layer.with_parameters({LOG_SIGMA: np.log(sigma)}, "visible.")
        biases = mean / sigma - weights.sum(1) / 2, -thresholds - mean / sigma @ weights
        return Model(visible, Layer(Bernoulli(len(steps))), weights, *biases)

    factor = max(affordable(_WIDEST_STEP), np.sqrt(variances[variances <= _LEAST_VARIANCE].mean()))
    if variances[-1] / factor**2 > _LEAST_VARIANCE:
        yield "normal", model_of(factor, _along_the_axes)
    if (factor := max(affordable(_NARROW_STEP), np.max(least_sigma / own))) < 1 / _NARROWER:
        yield "narrow", model_of(factor, partial(_every_way, random=generator(key, "narrow")))


def _lengths(variances: np.ndarray) -> np.ndarray:
    """The total height of each axis's staircase, in σ."""
    variances = np.where(variances > _LEAST_VARIANCE, variances, 1)
    return np.asarray(2 * _REACH * (variances - 1) / np.sqrt(variances))


def _along_the_axes(variances: np.ndarray, n_hidden: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's weights, in the axes' coordinates, and the input at which it switches."""
    lengths = _lengths(variances)
    edges = np.r_[0, np.cumsum(lengths)] * min(1 / _SMOOTH_STEP, n_hidden / lengths.sum())
    counts = np.diff(np.rint(edges)).astype(int)
    along = np.repeat(np.arange(len(counts)), counts)
    places = (np.arange(len(along)) - (np.cumsum(counts) - (counts + 1) / 2)[along]) / counts[along]
    heights = lengths[along] / counts[along]
    return np.eye(len(counts))[along] * heights[:, None], heights * places * 2 * _REACH * np.sqrt(variances[along])


def _every_way(variances: np.ndarray, n_hidden: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The same from one staircase whose steps face all ways. It is rougher, but not a product over the axes."""
    width = len(variances)
    frames = np.linalg.qr(random.standard_normal((-(-n_hidden // width), width, width)))[0]
    directions = frames.reshape(-1, width)[:n_hidden] * np.sqrt(1 - 1 / variances)
    deviations = np.sqrt(directions**2 @ variances)
    heights = 2 * _NARROW_REACH * deviations * width / n_hidden
    return directions * heights[:, None], heights * deviations * random.permutation(
        np.linspace(-1, 1, n_hidden) * _NARROW_REACH
    )
