"""The one loop. `fit`, its trials, `partial_fit` and resuming differ in their feed of batches and their recipe."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.train.chunks import take_in
from boltzkit.rbm.train.feed import Feed, Shuffled, updates_an_epoch
from boltzkit.rbm.train.modes.keeper import ModeKeeper
from boltzkit.rbm.train.monitor import Monitor
from boltzkit.rbm.train.state import Context, Training
from boltzkit.rbm.train.step import Diagnostics, Gaps, step

_WORK_A_STEP = 3e8  # between chances to look at the clock, the keyboard and the parameters
_UPDATES_A_ROUND, _MOST_RECORDS = 500, 200
_UPDATES_A_CAREFUL_STEP, _UPDATES_A_SPARSE_STEP = 8, 20


class Trainer:
    """Advances a run over some rows, or over a feed of which they are a sample.

    A trial is not final, and keeps no history. An endless run takes its rows as one chunk of a stream.
    """

    def __init__(
        self,
        training: Training,
        rows: Rows,
        engine: Engine,
        feed: Feed | None = None,
        is_final: bool = False,
    ) -> None:
        self.training, self.engine, n_draws, kept = training, engine, len(rows), None
        if training.recipe.is_endless:
            rows, n_draws, kept = take_in(training, rows)
        self.gaps = Gaps(training, rows) if rows.has_gaps else None
        self.context = context = Context(training, self.gaps.rows if self.gaps else rows, engine)
        self.feed = feed or Shuffled(context.rows, n_draws)
        self.keeper = ModeKeeper(context if kept is None else context._replace(rows=kept), is_final)
        self.monitor = Monitor(context, self.feed.n_draws) if is_final or training.recipe.is_endless else None

    def run(self) -> Iterator[bool]:
        """Pause after each step, and say whether it ended a round.

        A round is an epoch, or several short ones: that spares small data the cost of returning to Python after each.
        """
        training, clock, now = self.training, self.training.clock, self.engine.ranks.now
        each, found = updates_an_epoch(self.feed.n_draws, training.recipe.batch_size), Diagnostics()
        while not training.finished:
            recipe, epoch, n_epochs = training.recipe, clock.epoch, self._epochs_in_round(each)
            place = recipe.batch_size, clock.update_in_round, self._updates_a_step()
            runs = self.feed.runs(training.key, epoch, n_epochs, *place)
            while clock.epoch == epoch:
                began, first, last = now(), clock.update_in_round, n_epochs * each
                if batches := next(runs, None):
                    epochs = epoch + (np.arange(first, last := first + batches.size) + 0.5) / each
                    found = step(training, self.engine, batches, epochs, self._progress(epochs), self.gaps)
                    clock.updates += batches.size
                clock.seconds += now() - began
                done = last / each if each else n_epochs
                clock.progress, clock.update_in_round = float(self._progress(epoch + done)), last
                if is_over := done >= n_epochs or training.finished:
                    clock.epoch, clock.update_in_round = epoch + math.ceil(done), 0
                self.keeper.after_updates()
                if is_over and self.monitor:
                    self.monitor.record_if_due(found)
                yield is_over

    def remember_gaps(self) -> None:
        training = self.training
        is_needed = not (training.finished or training.recipe.is_endless)
        training.gap_values = self.gaps.values() if self.gaps and is_needed else None

    def _progress(self, epochs: Any) -> Any:
        """The share of the plan that is done, by epochs or by the clock."""
        recipe = self.training.recipe
        by_clock = self.training.clock.seconds / (recipe.max_time * recipe.time_share) if recipe.max_time else 0.0
        return np.maximum(epochs / recipe.n_iter, by_clock)

    def _epochs_in_round(self, updates_each: int) -> int:
        recipe = self.training.recipe
        if recipe.is_endless:
            return 1
        between_records = math.ceil(recipe.n_iter / (_MOST_RECORDS if self.monitor else 1))
        return max(1, min(between_records, _UPDATES_A_ROUND // updates_each, recipe.n_iter - self.training.clock.epoch))

    def _updates_a_step(self) -> int:
        recipe, model = self.training.recipe, self.training.learner.model
        if recipe.method == "trajectory":
            return 1
        if self.gaps or model.unbounded_weights.size:
            return _UPDATES_A_CAREFUL_STEP
        if not self.engine.device.is_numpy:  # the host is not consulted inside a round
            return 2**40
        most = min(
            self.keeper.most_updates_between_calls, _UPDATES_A_SPARSE_STEP if recipe.sparsity_target else math.inf
        )
        return max(1, int(min(_WORK_A_STEP / recipe.work_of_update(model.visible.size), most)))
