"""Models of real columns that are solved for, as starts for trials.

Bernoulli hidden units reach neither a wide normal distribution nor narrow clusters by the gradient from small weights.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.model import LOG_SIGMA, Model
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.settings import is_auto
from boltzkit.rbm.train.starts.clusters import Clusterer
from boltzkit.rbm.train.starts.embedding import embed
from boltzkit.rbm.train.starts.staircases import normal_models
from boltzkit.rbm.units import Bernoulli, Layer

_CELLS, _LEAST_ROWS, _MOST_ROWS = 1_000_000, 1000, 20_000
_RATES = {"normal": 0.005, "narrow": 0.01}
_WIDEST = 256  # of a hidden layer that grows to fit clusters


def may_solve(settings: dict[str, Any], recipe: Recipe) -> bool:
    """Not where the user has asked for another algorithm, or for constraints that a solved model would break."""
    is_automatic = is_auto(settings["method"]) and is_auto(settings["learning_rate"])
    is_free = recipe.fit_intercept and settings["mask"] is None
    has_other_aims = recipe.sparsity_target or recipe.discriminative_weight
    return is_automatic and is_free and recipe.learn_sigma and settings["hidden"] == "bernoulli" and not has_other_aims


def solved_starts(
    plain: Model, rows: Rows, least_sigma: np.ndarray, may_grow: bool, most_work: float, key: int
) -> Iterator[tuple[str, Model]]:
    """Each with its name. `plain` is the usual start, whose hidden units stand in for those that are not needed."""
    layer, n_hidden = plain.visible, plain.hidden.size
    if len(plain.own) > 1:
        return
    rows = rows.sample(int(np.clip(_CELLS // layer.size, _LEAST_ROWS, _MOST_ROWS)), key)
    units, weights = rows.take(slice(None)).astype(float), rows.relative_weights
    most_hidden = max(_WIDEST * may_grow, n_hidden)
    if clusters := Clusterer(layer, units, weights, least_sigma).best(most_hidden + 1):
        narrow = layer.with_parameters({LOG_SIGMA: np.log(clusters.sigma[layer.continuous])}, "visible.")
        yield "clusters", _widened(embed(narrow, clusters, most_hidden, most_work, key), plain)
    if len(layer.blocks) == 1:
        for name, model in normal_models(layer, units, weights, least_sigma, n_hidden, key):
            yield name, _widened(model, plain)


def safe_rate(name: str, model: Model, n_updates: int) -> float:
    """Nothing pulls back the weights of far-apart clusters, so all the steps together may move them by about a nat."""
    if name in _RATES:
        return _RATES[name]
    return float(1 / np.sum(np.exp(-2 * model.parameters[LOG_SIGMA])) / np.sqrt(n_updates))


def _widened(model: Model, plain: Model) -> Model:
    """The added units' weights are so small that they change nothing yet."""
    spare = plain.weights[:, model.hidden.size :] * model.visible.scale[:, None] ** 2
    weights, hidden_bias = np.hstack([model.weights, spare]), np.r_[model.hidden_bias, np.zeros(spare.shape[1])]
    visible_bias = model.visible_bias - spare.sum(1) / 2
    return Model(model.visible, Layer(Bernoulli(len(hidden_bias))), weights, visible_bias, hidden_bias)
