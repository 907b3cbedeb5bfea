"""The measurements of `history_`, taken on a fixed sample of rows."""

from dataclasses import replace

import numpy as np

from boltzkit.compute.random import derive, generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.data.rows import binarised
from boltzkit.rbm.inference.pseudo import Choices, Conditionals, conditional_log_probabilities
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.feed import updates_an_epoch
from boltzkit.rbm.train.state import Context
from boltzkit.rbm.train.step import Diagnostics
from boltzkit.rbm.units import Bernoulli, Layer

_ROWS_TRAINED_FOR_EACH_WATCHED = 50
_LEAST_ROWS, _MOST_ROWS = 32, 100
_SHARE, _WORK_A_TERM, _MOST_CELLS = 0.02, 10, 2000  # the score takes as many cells as this share of an epoch buys
_LEAST_WORK = 3e5  # about what the rest of a record costs
_GROWTH_WORTH_A_RECORD, _CLEARLY_WORSE = 0.1, 0.1


class Monitor:
    def __init__(self, context: Context, n_draws: int) -> None:
        self.context, self.n_draws = context, n_draws
        self.choices: list[Choices] | None = None

    def record_if_due(self, found: Diagnostics) -> None:
        """The chunks of a stream may be too small to be worth a record each."""
        training = self.context.training
        has_grown = training.clock.epoch * (1 - _GROWTH_WORTH_A_RECORD) > training.history.get("epoch", [0])[-1]
        if has_grown or not training.recipe.is_endless:
            if self.choices is None:
                self._choose_cells(self.context)
            self._record(found.learning_rate)

    def is_below_independent_columns(self) -> bool:
        """Clearly, on the cells of the last record."""
        training, layer = self.context.training, self.context.training.learner.model.visible
        plain = layer.with_parameters({name: np.zeros_like(own.array) for name, own in layer.own.items()})
        field = plain.field_for_mean(training.learner.visible_offset, training.seen.n_rows)
        model = Model(plain, Layer(Bernoulli(1)), np.zeros((plain.size, 1)), field, np.zeros(1))
        states = binarised(plain, self.rows.take(slice(None))).astype(float)
        choices = Conditionals(plain).choices(states, self.places, self.variables, np.float64)
        each = conditional_log_probabilities(model, model.hidden_field(states), choices) * len(plain.first_units)
        error = each.std() / np.sqrt(each.size)
        return bool(training.history["score"][-1] < each.mean() - max(3 * error, _CLEARLY_WORSE * abs(each.mean())))

    def _choose_cells(self, context: Context) -> None:
        layer, key = context.training.learner.model.visible, derive(context.training.key, "monitor")
        size = int(np.clip(len(context.rows) / _ROWS_TRAINED_FOR_EACH_WATCHED, _LEAST_ROWS, _MOST_ROWS))
        self.rows = context.rows.sample(size, key)
        recipe, cost = context.training.recipe, _WORK_A_TERM * np.mean(Conditionals(layer).counts - 1).clip(min=1)
        work = updates_an_epoch(self.n_draws, recipe.batch_size) * recipe.work_of_update(layer.size)
        affordable = max(_SHARE * work, _LEAST_WORK) / (cost * recipe.n_components * len(self.rows))
        each = np.clip(affordable, 1, len(layer.first_units))
        self.places = np.repeat(np.arange(len(self.rows)), int(min(each, _MOST_CELLS / len(self.rows))))
        self.variables = np.resize(generator(key).permutation(len(layer.first_units)), len(self.places))

    def _record(self, learning_rate: float) -> None:
        """Gaps count with their latest draws. Gaussian columns are standardised."""
        training = self.context.training
        model, layer = training.learner.model, training.learner.model.visible
        if not self.context.engine.device.is_numpy:
            model = self.context.engine.quick(replace(model))
        if self.choices is None or self.rows.has_gaps or not layer.is_discrete or layer.own:
            self.states = layer.states_of(binarised(layer, self.rows.take(slice(None))).astype(np.float32))
            self.choices = Conditionals(layer).choices(self.states, self.places, self.variables, np.float32)
        with serial_blas():
            fields = model.hidden_field(self.states)
            hidden = model.hidden.mean(fields)
            errors = (model.visible_means(hidden) - self.states) * layer.scale
        one_variable = conditional_log_probabilities(model, fields, self.choices)
        found = {
            "epoch": training.clock.epoch,
            "score": float(one_variable.mean() * len(model.visible.first_units) - layer.log_scale.sum()),
            "reconstruction_error": float(np.mean(errors * errors)),
            "hidden_activity": float(hidden.mean()),
            "learning_rate": learning_rate,
            "seconds": training.clock.seconds,
        }
        for name, value in found.items():
            training.history.setdefault(name, []).append(value)
