"""What training starts from: independent columns, a model from elsewhere, or an earlier run."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.backend.update import Learner
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.fitted import Fitted
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.settings import resumed_recipe
from boltzkit.rbm.train.state import Record, Training
from boltzkit.rbm.units import UNIT_TYPES, Layer

_WEIGHT_SPREAD = 0.01


@dataclass(frozen=True)
class Starter:
    settings: dict[str, Any]
    encoding: Encoding
    key: int
    model: Model | None = None
    """The parameters to begin with."""

    def begin(self, recipe: Recipe, rows: Rows) -> Training:
        settings, encoding = self.settings, self.encoding
        layers = encoding.layer, Layer(UNIT_TYPES["hidden"][settings["hidden"]](recipe.n_components))
        limits = encoding.least_sigma(settings["min_sigma"]), encoding.unit_mask(settings["mask"])
        training = Training.begin(recipe, first_learner(recipe, *layers, rows, *limits, self.key), rows, self.key)
        training.whiten_by(rows)
        if self.model:
            training.adopt(self.model, rows)
        return training

    def resume(
        self,
        fitted: Fitted,
        record: Record | None,
        training: Training | None,
        fresh: Recipe,
        rows: Rows,
        streaming: bool,
    ) -> Training:
        """The run so far, under the present settings. Without its state, it goes on from new chains."""
        settings, fresh = self.settings, replace(fresh, n_components=fitted.n_hidden)
        if settings["n_components"] not in ("auto", fitted.n_hidden) or settings["hidden"] != fitted.hidden_type:
            raise ValueError(
                f"n_components and hidden cannot change while training goes on: the model has {fitted.n_hidden} "
                f"{fitted.hidden_type} units. Set them so, or fit afresh, with warm_start=False."
            )
        if not fresh.fit_intercept and any(np.any(bias) for bias in fitted.parameters[1:3]):
            raise ValueError("fit_intercept=False holds the biases at 0, and this model's are not. Fit afresh.")
        if training is None:
            earlier = replace(record.recipe, n_components=fitted.n_hidden) if record else fresh
            training = replace(self, model=fitted.model).begin(earlier, rows)
            if record:
                training.recall(record)
        training.hold_at_zero(self.encoding.unit_mask(settings["mask"]))
        whitening = training.recipe.whitening
        training.replan(resumed_recipe(training.recipe, fresh, settings, streaming))
        if training.recipe.whitening != whitening:
            training.whiten_by(rows)
        return training


def first_learner(
    recipe: Recipe,
    visible: Layer,
    hidden: Layer,
    rows: Rows,
    least_scale: np.ndarray,
    mask: np.ndarray | None,
    key: int,
) -> Learner:
    """Independent columns, with weights near zero and sparse hidden units."""
    offset, weights = rows.means(), _small_weights(visible, hidden, key)
    if mask is not None:
        weights[mask == 0] = 0
    activity = np.full(hidden.size, recipe.sparsity_target or _first_mean(hidden, recipe.first_activity))
    base = Base(visible.field_for_mean(offset, rows.effective_size), hidden.field_for_mean(activity, 1e6))
    offset, activity = (array.astype(np.float32) for array in (offset, activity))
    with serial_blas():
        biases = base.visible - weights @ activity, base.hidden - offset @ weights
    model = Model(visible, hidden, weights, *(biases if recipe.fit_intercept else map(np.zeros_like, biases)))
    floors = {
        name: np.log(least_scale[span]) if declaration.is_log_scale else np.full(len(array), declaration.least)
        for name, (declaration, span, array) in model.own.items()
    }
    learner = Learner.of(model, floors, offset, mask)
    learner.activity[:] = activity if recipe.fit_intercept else hidden.mean(model.hidden_bias)
    for name, own in learner.model.own.items():
        np.maximum(own.array, learner.floors[name], out=own.array)
    return learner


def _small_weights(visible: Layer, hidden: Layer, key: int) -> np.ndarray:
    """Uniform, which is several times quicker to draw than normal. Unbounded hidden units need a small norm."""
    most = math.inf if hidden.is_discrete else 0.25 / math.sqrt(max(visible.size, hidden.size))
    weights = generator(key, "weights").random((visible.size, hidden.size), np.float32)
    weights -= 0.5
    weights *= math.sqrt(12) * min(_WEIGHT_SPREAD, most)
    return weights


def _first_mean(hidden: Layer, activity: float | None) -> float:
    (block,) = hidden.blocks
    return float(np.interp(activity, (0, 1), block.values)) if activity and len(block.values) == 2 else block.first_mean
