"""The parameters that training starts from."""

import math

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.recipe import Recipe
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.units import Layer
from boltzkit.rbm.update import Learner

_WEIGHT_SPREAD = 0.01
_ACTIVITY = {"bernoulli": 0.15, "spin": -0.7, "relu": 0.4, "gaussian": 0.0}
_PLATEAU = 2.2  # its half-width, in standard deviations


def first_learner(
    recipe: Recipe, visible: Layer, hidden: Layer, rows: Rows, least_sigma: np.ndarray, key: int
) -> Learner:
    """Independent columns, with weights near zero and sparse hidden units."""
    offset = rows.means()
    activity = np.full(hidden.size, recipe.sparsity_target or _ACTIVITY[hidden.blocks[0].name])
    base = Base(visible.field_for_mean(offset, rows.effective_size), hidden.field_for_mean(activity, 1e6))
    offset, activity, floor = (array.astype(np.float32) for array in (offset, activity, np.log(least_sigma)))
    weights = _small_weights(visible, hidden, key)
    with serial_blas():
        biases = base.visible - weights @ activity, base.hidden - offset @ weights
    model = Model(visible, hidden, weights, *(bias.astype(np.float32) for bias in biases))
    no_chains = np.empty((0, hidden.size), np.float32)
    learner = Learner(model, np.maximum(floor, 0), floor, offset, activity, no_chains, {}, {})
    if recipe.first_sigma < 1:
        _make_plateau(learner, recipe.first_sigma, generator(key, "plateau"))
    return learner


def _small_weights(visible: Layer, hidden: Layer, key: int) -> np.ndarray:
    """Uniform, which is several times quicker to draw than normal. Unbounded hidden units need a small norm."""
    most = math.inf if hidden.is_discrete else 0.25 / math.sqrt(max(visible.size, hidden.size))
    weights = generator(key, "weights").random((visible.size, hidden.size), np.float32)
    weights -= 0.5
    weights *= math.sqrt(12) * min(_WEIGHT_SPREAD, most)
    return weights


def _make_plateau(learner: Learner, sigma: float, random: np.random.Generator) -> None:
    """Narrow Gaussian units, whose curvature the hidden units' evenly spread steps cancel.

    From a wide Gaussian, the gradient sees nothing of a ring or a curve. From a plateau it can carve them.
    """
    model, (width, count), reach = learner.model, learner.model.weights.shape, _PLATEAU / sigma
    frames = np.linalg.qr(random.standard_normal((-(-count // width), width, width)))[0]
    step = (1 - sigma**2) * 2 * reach * width / count
    model.weights[:] = step * frames.reshape(-1, width)[:count].T
    model.hidden_bias[:] = step * random.permutation(np.linspace(-reach, reach, count))
    learner.activity[:] = model.hidden.mean(model.hidden_bias)
    model.visible_bias[:] = -model.weights @ learner.activity
    learner.log_sigma[:] = np.maximum(math.log(sigma), learner.least_log_sigma)
