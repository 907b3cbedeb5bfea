"""Replaces a trained model of narrow, far-apart clusters by one that is solved for, if that scores higher.

There the gradient fails: each step moves the modes' weights by many nats, and raises new modes between them.
"""

from typing import Any

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.rbm.anchors import anchors_for, drop_anchors
from boltzkit.rbm.atlas import chart
from boltzkit.rbm.model import Model
from boltzkit.rbm.modes.balance import LEAST_UPDATES
from boltzkit.rbm.modes.clusters import Clusterer
from boltzkit.rbm.modes.embedding import embed
from boltzkit.rbm.partition import annealed_log_partition
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.settings import is_auto
from boltzkit.rbm.trainer import Trainer
from boltzkit.rbm.training import Scaled
from boltzkit.rbm.units import Bernoulli, Layer

_DATA_CELLS, _LEAST_ROWS, _SOME_ROWS, _MOST_ROWS = 1_000_000, 50, 1000, 20_000
_SCORING_SHARE = 0.05  # of the work of training
_WIDEST, _MOST_WORK = 256, 1e10


def rebuild_if_due(trainer: Trainer, settings: dict[str, Any]) -> None:
    """Not where the user has asked for another algorithm, or another objective."""
    training, recipe = trainer.training, trainer.training.recipe
    if not (training.finished and training.updates >= LEAST_UPDATES and len(trainer.rows) >= _LEAST_ROWS):
        return
    has_penalty = recipe.sparsity_target or recipe.discriminative_weight or recipe.weight_decay
    is_automatic = is_auto(settings["method"]) and is_auto(settings["l1"]) and not has_penalty
    if is_automatic and recipe.learn_sigma and settings["hidden"] == "bernoulli":
        widest = max(_WIDEST * is_auto(settings["n_components"]), recipe.n_components)
        _rebuild(trainer, widest, derive(training.key, "rebuild", training.updates))


def _rebuild(trainer: Trainer, most_hidden: int, key: int) -> None:
    training, trained = trainer.training, trainer.training.result()
    layer = trained.model.visible
    rows = trainer.rows.sample(int(np.clip(_DATA_CELLS // layer.size, _SOME_ROWS, _MOST_ROWS)), key)
    units, least_sigma = rows.take(slice(None)).astype(float), np.exp(training.learner.least_log_sigma)
    clusters = Clusterer(layer, units, rows.relative_weights, least_sigma).best(trained.sigma, most_hidden + 1)
    if clusters and clusters.score > (to_beat := _score(trainer, trained, rows, key, drop_anchors(trainer))):
        most_work = _SCORING_SHARE * training.work if training.recipe.max_time else _MOST_WORK
        model = embed(layer, clusters, most_hidden, most_work, key)
        rebuilt = Scaled(_widened(model, trained.model.hidden.size), clusters.sigma)
        if _score(trainer, rebuilt, rows, key, anchors_for(trainer, rebuilt, key)) > to_beat:
            training.replace_model(rebuilt, rows)


def _score(trainer: Trainer, scaled: Scaled, rows: Rows, key: int, anchors: np.ndarray) -> float:
    (model, sigma), engine = scaled, trainer.engine
    atlas = chart(engine, model, anchors, key)
    log_z = annealed_log_partition(engine, model, atlas, key, 64, most_work=_SCORING_SHARE * trainer.training.work)
    mass = np.average(-engine.scorer(model).free_energy(rows.take(slice(None)) / sigma), weights=rows.weights)
    return float(mass - np.log(sigma).sum() - log_z.value)


def _widened(model: Model, n_hidden: int) -> Model:
    """With idle hidden units to make up the number."""
    more = (0, max(0, n_hidden - model.hidden.size))
    weights, hidden_bias = np.pad(model.weights, ((0, 0), more)), np.pad(model.hidden_bias, more)
    return Model(model.visible, Layer(Bernoulli(len(hidden_bias))), weights, model.visible_bias, hidden_bias)
