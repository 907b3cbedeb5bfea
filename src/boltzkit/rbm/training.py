"""The state of one training run."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.random import Random, generator
from boltzkit.rbm.annealing import matching_base
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.ladder import first_ladder
from boltzkit.rbm.model import PARAMETERS, Base, Model
from boltzkit.rbm.modes.gauge import Gauge
from boltzkit.rbm.recipe import Recipe
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.start import first_learner
from boltzkit.rbm.units import Layer
from boltzkit.rbm.update import LEARNED, Learner, Rule, Updater

_MOST_STRAYS = 48


class Scaled(NamedTuple):
    """A model of the data divided by σ, which is 1 for every unit that is not Gaussian."""

    model: Model
    sigma: np.ndarray


@dataclass
class Balancing:
    """What the weighing of modes has found so far."""

    lag: float = 0.0
    """The nats a row that the last balancing gained: how far the chains had fallen behind."""
    is_tethered: bool = False
    next_look: int = 0
    n_looks: int = 0
    strays: np.ndarray | None = None
    """Hidden states of modes that have no data."""
    best: dict[str, np.ndarray] = field(default_factory=dict)
    """The parameters that scored highest."""
    best_score: float = -math.inf
    last_score: float = math.inf
    work: float = 0.0

    def keep_strays(self, hidden: np.ndarray, territories: np.ndarray, is_empty: np.ndarray) -> None:
        """Remember two states of each mode that has no data, lest it grow back unseen."""
        found = [hidden[territories == empty][-2:] for empty in np.flatnonzero(is_empty)]
        self.strays = np.concatenate([*found, hidden[:0] if self.strays is None else self.strays])[:_MOST_STRAYS]

    def note_score(self, score: float, parameters: dict[str, np.ndarray], may_keep: bool) -> None:
        self.last_score = score
        if may_keep and score > self.best_score:
            self.best, self.best_score = {name: array.copy() for name, array in parameters.items()}, score


@dataclass
class Reservoir:
    """A sample of a stream's rows. It is the user's data, so it is never saved."""

    units: np.ndarray
    n_seen: int = 0
    gauge: Gauge | None = None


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
    gap_values: np.ndarray | None = None
    """The latest draws for the data's gaps, while a plan is unfinished."""
    history: dict[str, list[float]] = field(default_factory=dict)
    optimizer_born: int = 0
    streamed_weight: float = 0.0
    streamed_rows: int = 0
    is_trial: bool = False
    sparsity_gain: float = 1.0
    sparsity_miss: float = 0.0
    balancing: Balancing = field(default_factory=Balancing)
    was_edited: bool = False
    """The user has changed the estimator's parameters since they were published."""
    is_broken: bool = False
    """A run of updates began and did not end well."""
    updater: tuple[Engine, Updater] | None = None
    reservoir: Reservoir | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "updater": None, "reservoir": None}

    @classmethod
    def begin(
        cls, recipe: Recipe, visible: Layer, hidden: Layer, rows: Rows, least_sigma: np.ndarray, key: int
    ) -> "Training":
        learner = first_learner(recipe, visible, hidden, rows, least_sigma, key)
        training = cls(recipe, learner, key, rows.effective_size, first_ladder(recipe.rungs))
        training.replan(recipe)
        return training

    def replan(self, recipe: Recipe) -> None:
        """Take up a recipe, and make the chains and the optimiser's memory fit it."""
        learner, rule, old = self.learner, recipe.rule(), self.recipe
        self.recipe = recipe
        if recipe != old:
            self.updater, self.update_in_round, self.averages, self.n_averaged = None, 0, {}, 0
            self.progress, self.reservoir = self.epoch / recipe.n_iter, None
        if len(learner.chains) != recipe.n_kept_chains or len(self.ladder) != recipe.rungs:
            fields = np.broadcast_to(self.base().hidden, (recipe.n_kept_chains, len(learner.activity)))
            learner.chains = learner.model.hidden.sample(fields.astype(np.float32), Random(self.key, "chains"))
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
        starts = np.arange(len(learner.chains)) % len(hidden)
        learner.chains[...] = model.hidden.sample(hidden[starts], Random(self.key))
        self.averages, self.n_averaged, self.was_edited, self.reservoir = {}, 0, False, None

    def replace_model(self, scaled: Scaled, rows: Rows) -> None:
        """`adopt`, for a model whose hidden units are not the old ones."""
        model, least_sigma = scaled.model, np.exp(self.learner.least_log_sigma)
        self.recipe = replace(self.recipe, n_components=model.hidden.size)
        self.learner = self.begin(self.recipe, model.visible, model.hidden, rows, least_sigma, self.key).learner
        self.updater, self.anchors, self.balancing.strays, self.optimizer_born = None, None, None, self.updates
        self.adopt(scaled, rows)

    @property
    def work(self) -> float:
        """Of the updates so far, in the units of `sweep_cost`."""
        return self.updates * self.recipe.work_of_update(self.learner.model.visible.size)

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    def result(self, dtype: Any = np.float64) -> Scaled:
        """The model so far, with averaged parameters once averaging has begun."""
        arrays, own = self.outcome(), self.learner.model
        model = Model(own.visible, own.hidden, *(arrays[name] for name in PARAMETERS)).astype(dtype)
        return Scaled(model, np.exp(arrays["log_sigma"].astype(np.float64)))

    @property
    def is_watched(self) -> bool:
        return self.recipe.balancing and (self.recipe.is_endless or not self.learner.model.visible.is_discrete)

    def press_for_sparsity(self, target: float) -> None:
        """Raise the cost while the activity stays on one side of the target, and ease it otherwise."""
        before, self.sparsity_miss = self.sparsity_miss, math.log(max(self.learner.activity.mean(), 1e-9) / target)
        lasting = min(abs(before), abs(self.sparsity_miss), 0.7) * (before * self.sparsity_miss > 0)
        self.sparsity_gain = min(max(self.sparsity_gain * math.exp(lasting - 0.04), 1), self.recipe.most_sparsity_gain)

    def tether(self) -> None:
        """From now on, each update's chains start at its batch."""
        if not self.balancing.is_tethered:
            self.balancing.is_tethered, self.updater = True, None

    def outcome(self) -> dict[str, np.ndarray]:
        return self.averages or {name: self.learner.parameter(name) for name in LEARNED}

    def rule(self) -> Rule:
        rule = self.recipe.rule()
        return rule._replace(chain_lifetime=1) if self.balancing.is_tethered and rule.chain_lifetime else rule

    def shift(self, shifts: dict[str, np.ndarray]) -> None:
        for name, shift in shifts.items():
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
        offset = self.learner.visible_offset
        offset += (rows.means() - offset) * (known * len(rows) / self.n_rows)

    def draws_for(self, rows: Rows) -> int:
        """A chunk of a stream gets draws in proportion to its weight, against the stream's mean weight."""
        weight = len(rows) if rows.weights is None else float(rows.weights.sum())
        self.streamed_weight, self.streamed_rows = self.streamed_weight + weight, self.streamed_rows + len(rows)
        if rows.weights is None:
            return len(rows)
        expected = weight * self.streamed_rows / self.streamed_weight
        return int(expected + generator(self.key, "draws", self.epoch).random())

    def average(self) -> None:
        self.n_averaged += 1
        for name in LEARNED:
            current = self.learner.parameter(name)
            average = self.averages.setdefault(name, current.copy())
            average += (current - average) / self.n_averaged
