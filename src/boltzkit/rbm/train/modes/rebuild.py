"""Replaces a trained model of narrow, far-apart clusters by one that is solved for, if that scores higher.

There the gradient fails: each step moves the modes' weights by many nats, and raises new modes between them.
"""

from typing import Any

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.rbm.backend.update import Learner
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.inference.mode_map import map_modes
from boltzkit.rbm.inference.partition import annealed_log_partition
from boltzkit.rbm.model import LOG_SIGMA, Model
from boltzkit.rbm.train.modes.anchors import anchors_for, drop_anchors
from boltzkit.rbm.train.modes.balance import LEAST_UPDATES
from boltzkit.rbm.train.modes.clusters import Clusterer
from boltzkit.rbm.train.modes.embedding import embed
from boltzkit.rbm.train.settings import is_auto
from boltzkit.rbm.train.state import Context
from boltzkit.rbm.units import Bernoulli, Layer

_DATA_CELLS, _LEAST_ROWS, _SOME_ROWS, _MOST_ROWS = 1_000_000, 50, 1000, 20_000
_SCORING_SHARE = 0.05  # of the work of training
_WIDEST, _MOST_WORK = 256, 1e10


def rebuild_if_due(context: Context, settings: dict[str, Any]) -> None:
    """Not where the user has asked for another algorithm, or another objective."""
    training, recipe = context.training, context.training.recipe
    if not (training.finished and training.clock.updates >= LEAST_UPDATES and len(context.rows) >= _LEAST_ROWS):
        return
    has_penalty = recipe.sparsity_target or recipe.discriminative_weight or recipe.weight_decay or recipe.l1_squared
    is_free = recipe.fit_intercept and training.learner.mask is None and len(training.learner.model.own) == 1
    is_automatic = is_auto(settings["method"]) and is_auto(settings["l1"]) and not has_penalty
    if is_automatic and is_free and recipe.learn_sigma and settings["hidden"] == "bernoulli":
        widest = max(_WIDEST * is_auto(settings["n_components"]), recipe.n_components)
        _rebuild(context, widest, derive(training.key, "rebuild", training.clock.updates))


def _rebuild(context: Context, most_hidden: int, key: int) -> None:
    training, trained = context.training, context.training.result()
    layer = trained.visible
    rows = context.rows.sample(int(np.clip(_DATA_CELLS // layer.size, _SOME_ROWS, _MOST_ROWS)), key)
    units, least_sigma = rows.take(slice(None)).astype(float), np.ones(layer.size)
    least_sigma[layer.continuous] = np.exp(training.learner.floors[LOG_SIGMA])
    clusters = Clusterer(layer, units, rows.relative_weights, least_sigma).best(layer.scale, most_hidden + 1)
    if clusters and clusters.score > (to_beat := _score(context, trained, rows, key, drop_anchors(context))):
        most_work = _SCORING_SHARE * training.work if training.recipe.max_time else _MOST_WORK
        layer = layer.with_parameters({LOG_SIGMA: np.log(clusters.sigma[layer.continuous])}, "visible.")
        rebuilt = _widened(embed(layer, clusters, most_hidden, most_work, key), trained.hidden.size)
        if _score(context, rebuilt, rows, key, anchors_for(context, rebuilt, key)) > to_beat:
            old, training.modes.anchors, training.modes.spurious = training.learner, None, None
            training.replace_learner(Learner.of(rebuilt, old.floors, old.visible_offset))
            training.adopt(rebuilt, rows)


def _score(context: Context, model: Model, rows: Rows, key: int, anchors: np.ndarray) -> float:
    engine = context.engine
    mode_map = map_modes(engine, model, anchors, key)
    log_z = annealed_log_partition(engine, model, mode_map, key, 64, most_work=_SCORING_SHARE * context.training.work)
    mass = np.average(
        -engine.scorer(model).free_energy(model.visible.states_of(rows.take(slice(None)))), weights=rows.weights
    )
    return float(mass - model.visible.log_scale.sum() - log_z.value)


def _widened(model: Model, n_hidden: int) -> Model:
    """With idle hidden units to make up the number."""
    more = (0, max(0, n_hidden - model.hidden.size))
    weights, hidden_bias = np.pad(model.weights, ((0, 0), more)), np.pad(model.hidden_bias, more)
    return Model(model.visible, Layer(Bernoulli(len(hidden_bias))), weights, model.visible_bias, hidden_bias)
