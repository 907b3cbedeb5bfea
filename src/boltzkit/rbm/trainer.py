"""The step that `fit`, `partial_fit` and resuming all take."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.feed import Batches, Feed, Shuffled, updates_an_epoch
from boltzkit.rbm.ladder import rejection_rates, respaced
from boltzkit.rbm.model import Base
from boltzkit.rbm.recipe import at_epochs, betas_of
from boltzkit.rbm.rows import Rows, readable
from boltzkit.rbm.shared_updater import own_rows
from boltzkit.rbm.training import Training
from boltzkit.rbm.update import LEARNED, SQUARE_DECAY, Run, Updater

_WORK_A_RUN = 3e8  # between chances to look at the clock, the keyboard and the parameters
_UPDATES_A_ROUND = 500
_UPDATES_A_CAREFUL_RUN, UPDATES_A_WATCHED_RUN = 8, 50
_UPDATES_A_SPARSE_RUN = 20
_SWEEPS_TO_FILL_GAPS, SWEEPS_TO_FORGET = 3, 20
_MOST_UNBOUNDED_NORM = 0.99
_MOST_BOUNDED_STEP, _MOST_LOG_SIGMA, _MOST_BIAS = 25.0, 10.0, 1e9


class DivergenceError(ValueError):
    """The learning rate was too high."""


class Trainer:
    """Advances a training run over some rows, or over a feed of which they are a sample."""

    def __init__(self, training: Training, rows: Rows, engine: Engine, feed: Feed | None = None) -> None:
        self.training, self.engine = training, engine
        self.rows = rows.expanded() if rows.has_gaps else rows
        self.feed = feed or Shuffled(self.rows, len(rows))
        recipe, learner = training.recipe, training.learner
        self._updater()  # it may move the learner's arrays
        self.gaps = np.isnan(self.rows.values) if rows.has_gaps else None
        if self.gaps is not None:
            if training.gap_values is None or len(training.gap_values) != self.gaps.sum():
                training.gap_values = np.broadcast_to(learner.visible_offset, self.gaps.shape)[self.gaps]
            self.rows.values[self.gaps] = training.gap_values
        self.updates_a_run = max(1, int(_WORK_A_RUN / recipe.work_of_update(learner.model.visible.size)))
        if recipe.sparsity_target:
            self.updates_a_run = min(self.updates_a_run, _UPDATES_A_SPARSE_RUN)
        if training.is_watched:
            self.updates_a_run = min(self.updates_a_run, UPDATES_A_WATCHED_RUN)
        if not engine.device.is_numpy:  # the host is not consulted inside a round
            self.updates_a_run = 2**40
        if rows.has_gaps or learner.model.unbounded_weights.size:
            self.updates_a_run = _UPDATES_A_CAREFUL_RUN
        self.rate = 0.0

    def advance(self, n_epochs: int = 1) -> Iterator[None]:
        """Make the rest of a round of epochs, pausing after each run of updates.

        A round of several epochs spares small data the cost of returning to Python after each.
        """
        training, recipe, now = self.training, self.training.recipe, self.engine.ranks.now
        epoch, each = training.epoch, updates_an_epoch(self.feed.n_draws, recipe.batch_size)
        runs = self.feed.runs(
            training.key, epoch, n_epochs, recipe.batch_size, training.update_in_round, self.updates_a_run
        )
        while training.epoch == epoch:
            began, first = now(), training.update_in_round
            last = first + batches.size if (batches := next(runs, None)) else n_epochs * each
            if batches:
                self._run(batches, epoch + (np.arange(first, last) + 0.5) / each)
            training.seconds += now() - began
            done = last / each if each else n_epochs
            training.progress = max((epoch + done) / recipe.n_iter, self._by_clock())
            training.update_in_round = last
            if done >= n_epochs or self._by_clock() >= 1:
                training.epoch, training.update_in_round = epoch + math.ceil(done), 0
            yield

    def epochs_in_round(self, most_rounds: int) -> int:
        """One, unless the plan has more epochs than `most_rounds` and they are short."""
        recipe = self.training.recipe
        short_enough = _UPDATES_A_ROUND // updates_an_epoch(self.feed.n_draws, recipe.batch_size)
        return max(1, min(math.ceil(recipe.n_iter / most_rounds), short_enough, recipe.n_iter - self.training.epoch))

    def remember_gaps(self) -> None:
        training = self.training
        training.gap_values = None if self.gaps is None or training.finished else self.rows.values[self.gaps]

    def _updater(self) -> Updater:
        training, engine = self.training, self.engine
        if training.updater is None or training.updater[0] != engine:
            training.updater = engine, engine.updater(training.learner, training.rule(), training.recipe.rungs)
        return training.updater[1]

    def _by_clock(self) -> float:
        recipe = self.training.recipe
        return self.training.seconds / (recipe.max_time * recipe.time_share) if recipe.max_time else 0.0

    def _run(self, batches: Batches, epochs: np.ndarray) -> None:
        training, recipe = self.training, self.training.recipe
        progress = np.maximum(epochs / recipe.n_iter, self._by_clock())
        batches = self._with_gaps_drawn(batches) if batches.rows.has_gaps else batches
        training.is_broken = True
        swaps = self._update(batches, self._schedule(epochs, progress))
        self._refuse_divergence(float(at_epochs(recipe.learning_rate, epochs).max()))
        self._keep_normalisable()
        training.is_broken = False
        if recipe.sparsity_target:
            training.press_for_sparsity(recipe.sparsity_target)
        if recipe.rungs > 2:
            sweeps = batches.size * recipe.k
            wanted = respaced(training.ladder, rejection_rates(swaps, recipe.rungs, sweeps))
            training.ladder = training.ladder + min(0.5, sweeps / 200) * (wanted - training.ladder)
        if progress[-1] > 1 - recipe.averaging:
            training.average()

    def _schedule(self, epochs: np.ndarray, progress: np.ndarray) -> np.ndarray:
        """As `Run.rates`."""
        training, recipe = self.training, self.training.recipe
        steps = training.updates + np.arange(len(epochs))
        decay, momentum = recipe.decay(progress, steps), at_epochs(recipe.momentum, epochs)
        self.rate = float((decay * at_epochs(recipe.learning_rate, epochs)).mean())
        if recipe.optimizer == "adam":  # both of its bias corrections, and the scale of its first moment
            age = steps + 1 - training.optimizer_born
            decay = decay * (1 - momentum) / (1 - momentum**age) * np.sqrt(1 - SQUARE_DECAY**age)
        rates = (decay * at_epochs(rate, epochs) for rate in (recipe.learning_rate, recipe.sigma_learning_rate))
        return np.array([*rates, momentum, recipe.l1s(progress, steps)]).T

    def _update(self, batches: Batches, schedule: np.ndarray) -> np.ndarray:
        training, recipe, rows, model = self.training, self.training.recipe, batches.rows, self.training.learner.model
        needs_base = recipe.method in ("gibbs", "tempering")
        base = training.base() if needs_base else Base(model.visible_bias, model.hidden_bias)
        walk = betas_of(recipe.method, recipe.k), training.ladder, base, derive(training.key, "updates")
        # A device keeps the array that it was last given, and would miss fresh draws in the gaps.
        direct = rows.is_direct and (self.engine.device.is_numpy or not rows.has_gaps)
        stride = batches.size if direct else max(1, 4 * rows.piece // recipe.batch_size)
        own, done = Batches(rows, *own_rows(batches.order, batches.starts, self.engine.ranks)), 0
        (updater := self._updater()).begin()
        for _, picks, starts in own.runs(0, stride):
            source = rows.view if direct else readable(rows.take(picks))
            picks = rows.locate(picks) if direct else np.arange(len(picks))
            when = training.updates + done, training.sparsity_gain
            with np.errstate(all="ignore"):
                updater.run(Run(source, picks, starts, schedule[done : done + stride], *walk, *when))
            done += stride
        training.updates += batches.size
        return updater.end()

    def _with_gaps_drawn(self, batches: Batches) -> Batches:
        """Move each row's own chain on, with its known cells clamped. A stream's rows start afresh."""
        training, rows, order = self.training, batches.rows, batches.order
        gaps, sweeps = self.gaps, _SWEEPS_TO_FILL_GAPS
        if gaps is None or rows is not self.rows:
            rows, order, sweeps = rows.subset(order).expanded(), np.arange(len(order)), SWEEPS_TO_FORGET
            np.copyto(rows.values, training.learner.visible_offset, where=(gaps := np.isnan(rows.values)))
        numbers = np.unique(order)
        if len(numbers := numbers[gaps[numbers].any(1)]):
            sigma, known, values = np.exp(training.learner.log_sigma), ~gaps[numbers], rows.values[numbers]
            plan = Walk(np.ones(sweeps + 1), derive(training.key, "gaps", training.updates), known=known)
            drawn = self.engine.walk(replace(training.learner.model), Chains(values / sigma), plan).chains
            rows.values[numbers] = np.where(known, values, drawn.visible * sigma)
        return Batches(rows, order, batches.starts)

    def _refuse_divergence(self, rate: float) -> None:
        learner = self.training.learner
        largest = max(float(np.abs(learner.parameter(name)).max()) for name in LEARNED[1:])
        # Bounded units never overflow, but one step of this size already saturates them.
        if not (largest < _MOST_BIAS and learner.log_sigma.max() < _MOST_LOG_SIGMA) or rate > _MOST_BOUNDED_STEP:
            raise DivergenceError(
                f"Training diverged with learning_rate={self.training.recipe.learning_rate}. "
                'Lower it, or leave it at "auto".'
            )

    def _keep_normalisable(self) -> None:
        model = self.training.learner.model
        weights = model.unbounded_weights
        if not weights.size:
            return
        tall = weights if weights.shape[0] >= weights.shape[1] else weights.T
        with serial_blas():
            squares, axes = np.linalg.eigh(tall.T @ tall)
            excess = 1 - _MOST_UNBOUNDED_NORM / np.sqrt(np.maximum(squares, _MOST_UNBOUNDED_NORM**2))
            axes, excess = axes[:, excess > 1e-7], excess[excess > 1e-7]
            before = weights.copy()
            tall -= (tall @ axes * excess) @ axes.T
            model.visible_bias[model.visible.continuous] += (before - weights) @ self.training.learner.activity
