"""The measurements of `history_`, taken on a fixed sample of rows."""

from dataclasses import replace

import numpy as np

from boltzkit.compute.random import derive, generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.feed import updates_an_epoch
from boltzkit.rbm.pseudo import Choices, Conditionals, conditional_log_probabilities
from boltzkit.rbm.rows import binarised
from boltzkit.rbm.trainer import Trainer

_ROWS_TRAINED_FOR_EACH_WATCHED = 50
_LEAST_ROWS, _MOST_ROWS = 32, 100
_SHARE, _WORK_A_TERM, _MOST_CELLS = 0.02, 10, 2000  # the score takes as many cells as this share of an epoch buys
_LEAST_WORK = 3e5  # about what the rest of a record costs


class Monitor:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.choices: list[Choices] | None = None
        layer, key = trainer.training.learner.model.visible, derive(trainer.training.key, "monitor")
        size = int(np.clip(len(trainer.rows) / _ROWS_TRAINED_FOR_EACH_WATCHED, _LEAST_ROWS, _MOST_ROWS))
        self.rows = trainer.rows.sample(size, key)
        self.conditionals = Conditionals(layer)
        recipe, cost = trainer.training.recipe, _WORK_A_TERM * np.mean(self.conditionals.counts - 1).clip(min=1)
        work = updates_an_epoch(trainer.feed.n_draws, recipe.batch_size) * recipe.work_of_update(layer.size)
        affordable = max(_SHARE * work, _LEAST_WORK) / (cost * recipe.n_components * len(self.rows))
        each = np.clip(affordable, 1, len(layer.first_units))
        self.places = np.repeat(np.arange(len(self.rows)), int(min(each, _MOST_CELLS / len(self.rows))))
        self.variables = np.resize(generator(key).permutation(len(layer.first_units)), len(self.places))

    def record(self) -> None:
        """Gaps count with their latest draws. Gaussian columns are standardised."""
        training = self.trainer.training
        model, sigma = training.learner.model, np.exp(training.learner.log_sigma)
        if not self.trainer.engine.device.is_numpy:
            model = self.trainer.engine.quick(replace(model))
        if self.choices is None or self.rows.has_gaps or not model.visible.is_discrete:
            self.states = binarised(model.visible, self.rows.take(slice(None))).astype(np.float32) / sigma
            self.choices = self.conditionals.choices(self.states, self.places, self.variables, np.float32)
        with serial_blas():
            fields = model.hidden_field(self.states)
            hidden = model.hidden.mean(fields)
            errors = (model.visible_means(hidden) - self.states) * sigma
        one_variable = conditional_log_probabilities(model, fields, self.choices)
        found = {
            "epoch": training.epoch,
            "score": float(one_variable.mean() * len(model.visible.first_units) - training.learner.log_sigma.sum()),
            "reconstruction_error": float(np.mean(errors * errors)),
            "hidden_activity": float(hidden.mean()),
            "learning_rate": self.trainer.rate,
            "seconds": training.seconds,
        }
        for name, value in found.items():
            training.history.setdefault(name, []).append(value)
