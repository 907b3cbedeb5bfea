"""One training run: its state, and the step that `fit`, `partial_fit` and resuming all take."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.random import Random, derive, generator
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.annealing import draw_base, matching_base, resample
from boltzkit.rbm.atlas import N_ANCHORS, far_apart
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.ladder import first_ladder, rejection_rates, respaced
from boltzkit.rbm.model import PARAMETERS, Base, Model
from boltzkit.rbm.recipe import Recipe, at_epochs
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.units import Layer
from boltzkit.rbm.update import LEARNED, SQUARE_DECAY, Learner, Run

_FIRST_WEIGHT_SPREAD = 0.01
_FIRST_ACTIVITY = {"bernoulli": 0.15, "spin": -0.7, "relu": 0.4, "gaussian": 0.0}
_WORK_A_RUN = 3e8  # between chances to look at the clock, the keyboard and the parameters
_UPDATES_A_ROUND = 500
_UPDATES_A_CAREFUL_RUN = 8
_SWEEPS_TO_FILL_GAPS, _SWEEPS_TO_FORGET = 3, 20
_FAR_ANCHORS, _POOL_CELLS = 24, 500_000
_MOST_UNBOUNDED_NORM = 0.99
_MOST_BOUNDED_STEP = 25.0


class Scaled(NamedTuple):
    """A model of the data divided by σ, which is 1 for every unit that is not Gaussian."""

    model: Model
    sigma: np.ndarray


@dataclass
class Training:
    """All that is needed to carry on exactly where a run stopped."""

    recipe: Recipe
    learner: Learner
    key: int
    n_rows: float
    """The rows behind the learner's visible offsets."""
    ladder: np.ndarray
    epoch: int = 0
    update_in_round: int = 0
    updates: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    averages: dict[str, np.ndarray] = field(default_factory=dict)
    n_averaged: int = 0
    anchors: np.ndarray | None = None
    """Hidden states of chains that started at rows of the data, and have had time to forget them."""
    gap_values: np.ndarray | None = None
    """The latest draws for the data's gaps, while a plan is unfinished."""
    history: dict[str, list[float]] = field(default_factory=dict)
    optimizer_born: int = 0
    streamed_weight: float = 0.0
    streamed_rows: int = 0
    is_trial: bool = False
    lag: float = 0.0
    """The nats a row that the last balancing of modes gained: how far the chains had fallen behind."""
    was_edited: bool = False
    """The user has changed the estimator's parameters since they were published."""
    is_broken: bool = False
    """A run of updates began and did not end well."""
    updater: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "updater": None}

    @classmethod
    def begin(
        cls, recipe: Recipe, visible: Layer, hidden: Layer, rows: Rows, least_sigma: np.ndarray, key: int
    ) -> "Training":
        """Start from independent columns, with weights near zero and sparse hidden units."""
        offset, n_rows = rows.means(), rows.effective_size
        activity = np.full(hidden.size, recipe.sparsity_target or _FIRST_ACTIVITY[hidden.blocks[0].name])
        spread = min(
            _FIRST_WEIGHT_SPREAD, 0.25 / math.sqrt(max(visible.size, hidden.size)) if not hidden.is_discrete else 1
        )
        weights = generator(key, "weights").standard_normal((visible.size, hidden.size), np.float32) * np.float32(
            spread
        )
        base = Base(visible.field_for_mean(offset, n_rows), hidden.field_for_mean(activity, 1e6))
        with serial_blas():
            model = Model(visible, hidden, weights, base.visible - weights @ activity, base.hidden - offset @ weights)
        log_sigma = np.maximum(np.log(least_sigma), 0)
        vectors = [array.astype(np.float32) for array in (log_sigma, np.log(least_sigma), offset, activity)]
        no_chains = np.empty((0, hidden.size), np.float32)
        learner = Learner(model.astype(np.float32), *vectors[:4], no_chains, {}, {})  # type: ignore[call-arg, arg-type]
        training = cls(recipe, learner, key, n_rows, first_ladder(recipe.rungs))
        training.replan(recipe)
        return training

    def replan(self, recipe: Recipe) -> None:
        """Take up a recipe, and make the chains and the optimiser's memory fit it."""
        learner, rule, old = self.learner, recipe.rule(), self.recipe
        self.recipe = recipe
        if recipe != old:
            self.updater, self.update_in_round, self.averages, self.n_averaged = None, 0, {}, 0
            self.progress = self.epoch / recipe.n_iter
        if len(learner.chains) != recipe.n_kept_chains or len(self.ladder) != recipe.rungs:
            learner.chains = np.asarray(
                draw_base(learner.model, self.base(), recipe.n_kept_chains, self.key).hidden, np.float32
            )
            self.ladder = first_ladder(recipe.rungs)
        for memory, used in ((learner.velocities, rule.has_momentum), (learner.squares, rule.adam)):
            if used != bool(memory):
                memory.clear()
                memory.update({name: np.zeros_like(learner.parameter(name)) for name in LEARNED if used})
                self.optimizer_born = self.updates

    def adopt(self, scaled: Scaled, rows: Rows) -> None:
        """Carry on from parameters that came from elsewhere."""
        learner, model = self.learner, scaled.model
        for name in PARAMETERS:
            learner.parameter(name)[...] = getattr(model, name)
        learner.log_sigma[...] = np.log(scaled.sigma)
        hidden = model.hidden_field(np.nan_to_num(rows.sample(256, self.key).take(slice(None))) / scaled.sigma)
        learner.activity[...] = model.hidden.mean(hidden).mean(0)
        learner.chains[...] = model.hidden.sample(
            hidden[np.arange(len(learner.chains)) % len(hidden)], Random(self.key)
        )
        self.averages, self.n_averaged, self.was_edited = {}, 0, False

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    def result(self, dtype: Any = np.float64) -> Scaled:
        """The model so far, with averaged parameters once averaging has begun."""
        arrays = self.averages or {name: self.learner.parameter(name) for name in LEARNED}
        model = replace(self.learner.model, **{name: arrays[name] for name in PARAMETERS}).astype(dtype)
        return Scaled(model, np.exp(arrays["log_sigma"].astype(np.float64)))

    def shift_biases(self, visible: np.ndarray, hidden: np.ndarray) -> None:
        for name, shift in (("visible_bias", visible), ("hidden_bias", hidden)):
            self.learner.parameter(name)[...] += shift
            if self.averages:
                self.averages[name] += shift

    def base(self) -> Base:
        learner = self.learner
        return matching_base(learner.model, learner.visible_offset, learner.activity, self.n_rows)

    def see(self, rows: Rows) -> None:
        """Fold a new chunk of a stream into the visible offsets."""
        self.n_rows += len(rows)
        known = ~np.isnan(rows.take(slice(None))).all(0) if rows.has_gaps else 1
        self.learner.visible_offset[...] += (
            known * (rows.means() - self.learner.visible_offset) * len(rows) / self.n_rows
        )

    def draws_for(self, rows: Rows) -> int:
        """A chunk of a stream gets draws in proportion to its weight, against the stream's mean weight."""
        weight = len(rows) if rows.weights is None else float(rows.weights.sum())
        self.streamed_weight, self.streamed_rows = self.streamed_weight + weight, self.streamed_rows + len(rows)
        if rows.weights is None:
            return len(rows)
        return int(
            weight * self.streamed_rows / self.streamed_weight + generator(self.key, "draws", self.epoch).random()
        )


class Trainer:
    """Advances a training run over one set of rows."""

    def __init__(self, training: Training, rows: Rows, engine: Engine) -> None:
        self.training, self.engine = training, engine
        self.rows = rows.expanded() if rows.has_gaps else rows
        recipe, learner = training.recipe, training.learner
        if training.updater is None:
            training.updater = engine.updater(learner, recipe.rule(), recipe.rungs)
        if hasattr(training.updater, "threads"):
            training.updater.threads = engine.threads
        self.gaps = np.isnan(self.rows.values) if rows.has_gaps else None
        if self.gaps is not None:
            self._first_guesses(self.gaps)
        careful = rows.has_gaps or learner.model.unbounded_weights.size
        work = recipe.work_of_update(learner.model.visible.size)
        self.updates_a_run = _UPDATES_A_CAREFUL_RUN if careful else max(1, int(_WORK_A_RUN / work))
        self.rate = 0.0

    def _first_guesses(self, gaps: np.ndarray) -> None:
        training = self.training
        if training.gap_values is None or len(training.gap_values) != gaps.sum():
            training.gap_values = np.broadcast_to(training.learner.visible_offset, gaps.shape)[gaps]
        self.rows.values[gaps] = training.gap_values

    def drop_anchors(self, share: float = 1.0) -> np.ndarray:
        """Renew a share of the anchors, for the model as it is now."""
        training, rows = self.training, self.rows
        (model, sigma), key = training.result(np.float32), derive(training.key, "anchors", training.updates)
        count = N_ANCHORS if training.anchors is None else math.ceil(share * N_ANCHORS)
        picks = resample(np.log(rows.weights) if rows.weights is not None else np.zeros(len(rows)), count, key)
        states = (rows.take(picks) / sigma).astype(np.float32)
        if count == N_ANCHORS:  # rare modes need anchors too
            pool = (rows.sample(max(N_ANCHORS, _POOL_CELLS // rows.n_units), key).take(slice(None)) / sigma).astype(
                np.float32
            )
            states[:_FAR_ANCHORS] = pool[far_apart(pool, [0], _FAR_ANCHORS)]
        walked = self.engine.walk(model, Chains(states), Walk(np.ones(_SWEEPS_TO_FORGET + 1), key))
        kept = [] if training.anchors is None else [generator(key).permutation(training.anchors)[count:]]
        training.anchors = np.concatenate([*kept, walked.chains.hidden], dtype=np.float32)  # type: ignore[arg-type]
        return training.anchors

    def remember_gaps(self) -> None:
        training = self.training
        training.gap_values = None if self.gaps is None or training.finished else self.rows.values[self.gaps]

    def advance(self, n_epochs: int = 1, n_draws: int | None = None) -> Iterator[None]:
        """Make the rest of a round of epochs, pausing after each run of updates.

        A round of several epochs spares small data the cost of returning to Python after each.
        """
        training, recipe = self.training, self.training.recipe
        n_draws, epoch = len(self.rows) if n_draws is None else n_draws, training.epoch
        order = self._order(n_epochs, n_draws)
        in_epoch = np.arange(0, n_draws, recipe.batch_size)
        starts = np.r_[(n_draws * np.arange(n_epochs)[:, None] + in_epoch).ravel(), len(order)]
        n_updates = len(starts) - 1
        while training.epoch == epoch:
            began, first = time.perf_counter(), min(training.update_in_round, n_updates)
            last = min(first + self.updates_a_run, n_updates)
            if last > first:
                epochs = epoch + (np.arange(first, last) + 0.5) / len(in_epoch)
                self._run(order[starts[first] : starts[last]], starts[first : last + 1] - starts[first], epochs)
            training.seconds += time.perf_counter() - began
            done = last / len(in_epoch) if n_updates else n_epochs
            training.progress = max((epoch + done) / recipe.n_iter, self._by_clock())
            training.update_in_round = last
            if last == n_updates or self._by_clock() >= 1:
                training.epoch, training.update_in_round = epoch + math.ceil(done), 0
            yield

    def epochs_in_round(self, most_rounds: int) -> int:
        """One, unless the plan has more epochs than `most_rounds` and they are short."""
        recipe = self.training.recipe
        short_enough = _UPDATES_A_ROUND // math.ceil(len(self.rows) / recipe.batch_size)
        return max(1, min(math.ceil(recipe.n_iter / most_rounds), short_enough, recipe.n_iter - self.training.epoch))

    def _by_clock(self) -> float:
        max_time = self.training.recipe.max_time
        return self.training.seconds / max_time if max_time else 0.0

    def _order(self, n_epochs: int, n_draws: int) -> np.ndarray:
        """Weighted rows are drawn in proportion, which keeps every step the same size."""
        key = derive(self.training.key, "order", self.training.epoch)
        if self.rows.uneven_weights is None and n_draws == len(self.rows):
            return generator(key).permuted(np.tile(np.arange(n_draws), (n_epochs, 1)), axis=1).ravel()
        return resample(
            np.log(self.rows.weights),  # type: ignore[arg-type]
            n_epochs * n_draws,
            key,
        )

    def _run(self, order: np.ndarray, starts: np.ndarray, epochs: np.ndarray) -> None:
        training, recipe, rows = self.training, self.training.recipe, self.rows
        count = len(epochs)
        progress, steps = np.maximum(epochs / recipe.n_iter, self._by_clock()), training.updates + np.arange(count)
        decay, momentum = recipe.decay(progress, steps), at_epochs(recipe.momentum, epochs)
        self.rate = float(np.mean(decay * at_epochs(recipe.learning_rate, epochs)))
        if recipe.optimizer == "adam":  # both of its bias corrections, and the scale of its first moment
            age = steps + 1 - training.optimizer_born
            decay = decay * (1 - momentum) / (1 - momentum**age) * np.sqrt(1 - SQUARE_DECAY**age)
        rates, sigma_rates = (decay * at_epochs(r, epochs) for r in (recipe.learning_rate, recipe.sigma_learning_rate))
        if self.gaps is not None:
            self._fill_gaps(np.unique(order), self.gaps)
        model = training.learner.model
        needs_base = recipe.method in ("gibbs", "tempering")
        base = training.base() if needs_base else Base(model.visible_bias, model.hidden_bias)
        l1s = recipe.l1s(progress, steps)
        training.is_broken = True
        swaps, stride = 0, count if rows.is_direct else max(1, rows.piece // recipe.batch_size)
        for first in range(0, count, stride):
            part, edges = slice(first, first + stride), starts[first : first + stride + 1]
            picks = order[edges[0] : edges[-1]]
            if rows.is_direct:
                source, picks = rows.values, rows.locate(picks)
            else:
                source, picks = _readable(rows.take(picks)), np.arange(len(picks))
            schedule = rates[part], sigma_rates[part], momentum[part], l1s[part]
            walk = recipe.betas, training.ladder, base, derive(training.key, "updates"), training.updates + first
            with np.errstate(all="ignore"):
                swaps += training.updater.run(Run(source, picks, edges - edges[0], *schedule, *walk))
        training.updates += count
        self._refuse_divergence(float(at_epochs(recipe.learning_rate, epochs).max()))
        self._keep_normalisable()
        training.is_broken = False
        if recipe.rungs > 2:
            wanted = respaced(training.ladder, rejection_rates(np.asarray(swaps), recipe.rungs, count * recipe.k))
            training.ladder = training.ladder + min(0.5, count * recipe.k / 200) * (wanted - training.ladder)
        if progress[-1] > 1 - recipe.averaging:
            self._average()

    def _fill_gaps(self, numbers: np.ndarray, gaps: np.ndarray) -> None:
        """Move each row's own chain on, with its known cells clamped."""
        training, values = self.training, self.rows.values
        numbers = numbers[gaps[numbers].any(1)]
        if len(numbers):
            sigma, known = np.exp(training.learner.log_sigma), ~gaps[numbers]
            plan = Walk(np.ones(_SWEEPS_TO_FILL_GAPS + 1), derive(training.key, "gaps", training.updates), known=known)
            drawn = self.engine.walk(replace(training.learner.model), Chains(values[numbers] / sigma), plan).chains
            values[numbers] = np.where(known, values[numbers], drawn.visible * sigma)

    def _refuse_divergence(self, rate: float) -> None:
        learner = self.training.learner
        largest = max(float(np.abs(learner.parameter(name)).max()) for name in LEARNED[1:])
        # Bounded units never overflow, but one step of this size already saturates them.
        if not largest < 1e6 or rate > _MOST_BOUNDED_STEP:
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

    def _average(self) -> None:
        training = self.training
        training.n_averaged += 1
        for name in LEARNED:
            current = training.learner.parameter(name)
            average = training.averages.setdefault(name, current.copy())
            average += (current - average) / training.n_averaged


class DivergenceError(ValueError):
    """The learning rate was too high."""


def _readable(units: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(units, units.dtype if units.dtype in (bool, np.uint8) else np.float32)
