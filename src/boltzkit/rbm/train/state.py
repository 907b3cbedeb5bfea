"""The state of one training run. Each part names its owner, the one module that advances it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.random import Random, derive, generator
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.backend.update import Learner, Rule, Updater
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.inference.annealing import matching_base
from boltzkit.rbm.inference.ladder import first_ladder
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.train.modes.state import ModeState
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.trajectory import Trajectory
from boltzkit.rbm.train.whitening import damped_axes

_ROWS_DIGESTED = 64


@dataclass
class Clock:
    """How far the plan has got. Owner: the loop."""

    epoch: int = 0
    update_in_round: int = 0
    updates: int = 0
    progress: float = 0.0
    seconds: float = 0.0


@dataclass
class Seen:
    """The data so far, of which the learner has the means. Owner: the estimator, which brings it."""

    n_rows: float
    digest: int | None
    streamed_weight: float = 0.0
    streamed_rows: int = 0


@dataclass
class Averages:
    """Of the parameters, over the end of a plan. Owner: the step."""

    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    count: int = 0

    def add(self, parameters: dict[str, np.ndarray]) -> None:
        self.count += 1
        for name, current in parameters.items():
            average = self.parameters.setdefault(name, current.copy())
            average += (current - average) / self.count


@dataclass
class Sparsity:
    """The factor on the sparsity cost. Owner: the step."""

    gain: float = 1.0
    miss: float = 0.0

    def press(self, activity: float, target: float, most_gain: float) -> None:
        """Raise the cost while the activity stays on one side of the target, and ease it otherwise."""
        before, self.miss = self.miss, math.log(max(activity, 1e-9) / target)
        lasting = min(abs(before), abs(self.miss), 0.7) * (before * self.miss > 0)
        self.gain = min(max(self.gain * math.exp(lasting - 0.04), 1), most_gain)


@dataclass
class Reservoir:
    """A sample of a stream's rows, and the moments of its latest ones. It is the user's data, so it is never saved."""

    units: np.ndarray
    recent_mean: np.ndarray
    recent_square: float = 0.0
    n_seen: int = 0
    has_gaps: bool = False


class Record(NamedTuple):
    """What a model remembers of its training. Nothing here is particular to a row."""

    recipe: Recipe
    clock: Clock
    seen: Seen
    unit_means: np.ndarray
    history: dict[str, list[float]]
    trials: list[dict[str, Any]]
    is_trial: bool

    @property
    def is_finished(self) -> bool:
        return self.clock.progress >= 1 and not self.is_trial

    def is_of(self, rows: Rows) -> bool:
        """Whether these are the rows that it was trained on."""
        return self.seen.digest in (None, digest_of(rows)) and np.allclose(rows.means(), self.unit_means, atol=1e-5)


@dataclass
class Training:
    """All that is needed to carry on exactly where a run stopped."""

    recipe: Recipe
    key: int
    learner: Learner
    """Owner: the step, through an updater. All else changes the model by `shift` and `adopt`."""
    seen: Seen
    ladder: np.ndarray = field(default_factory=lambda: np.ones(0))
    """Owner: the step, as of the next two."""
    gap_values: np.ndarray | None = None
    is_mid_step: bool = False
    optimizer_born: int = 0
    clock: Clock = field(default_factory=Clock)
    averages: Averages = field(default_factory=Averages)
    sparsity: Sparsity = field(default_factory=Sparsity)
    modes: ModeState = field(default_factory=ModeState)
    trajectory: Trajectory | None = None
    """Owner: the step."""
    reservoir: Reservoir | None = None
    """Owner: `chunks`."""
    history: dict[str, list[float]] = field(default_factory=dict)
    """Owner: the monitor."""
    _updater: tuple[tuple[Engine, Rule], Updater] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_updater": None, "reservoir": None, "modes": replace(self.modes, lock=None)}

    @classmethod
    def begin(cls, recipe: Recipe, learner: Learner, rows: Rows, key: int) -> Training:
        training = cls(recipe, key, learner, Seen(rows.effective_size, digest_of(rows)))
        training.replan(recipe)
        return training

    def updater(self, engine: Engine) -> Updater:
        """Making one may move the learner's arrays."""
        rule = self.recipe.rule()
        if self.modes.lock and rule.chain_lifetime:  # else the chains' chance counts in each mode would fight the lock
            rule = rule._replace(chain_lifetime=1)
        if self._updater is None or self._updater[0] != (engine, rule):
            self._updater = (engine, rule), engine.updater(self.learner, rule, self.recipe.rungs)
        return self._updater[1]

    def rest(self) -> None:
        """Free the updater's memory, which may hold the data on a device."""
        self._updater = None

    def replan(self, recipe: Recipe) -> None:
        """Take up a recipe, and make the chains and the optimiser's memory fit it."""
        learner, rule, clock = self.learner, recipe.rule(), self.clock
        if recipe != self.recipe:
            self.recipe, self.reservoir, self._updater = recipe, None, None
            self._forget_the_way()
            clock.update_in_round, clock.progress = 0, clock.epoch / recipe.n_iter
        if len(learner.chains) != recipe.n_kept_chains or len(self.ladder) != recipe.rungs:
            fields = np.broadcast_to(self.base().hidden, (recipe.n_kept_chains, len(learner.activity)))
            learner.chains = learner.model.hidden.sample(fields.astype(np.float32), Random(self.key, "chains"))
            self.ladder = first_ladder(recipe.rungs)
        for memory, used in ((learner.velocities, rule.has_momentum), (learner.squares, rule.adam)):
            if used != bool(memory):
                memory.clear()
                memory.update({name: np.zeros_like(array) for name, array in learner.model.parameters.items() if used})
                self.optimizer_born = clock.updates

    def whiten_by(self, rows: Rows) -> None:
        learner, key = self.learner, derive(self.key, "whitening")
        learner.damped_axes, self._updater = damped_axes(rows, learner.visible_offset, self.recipe.whitening, key), None

    def hold_at_zero(self, mask: np.ndarray | None) -> None:
        """Take up a mask, as `Learner.mask`."""
        if (mask is not None or self.learner.mask is not None) and not np.array_equal(mask, self.learner.mask):  # type: ignore[arg-type]
            self.learner.mask, self._updater, self.averages = mask, None, Averages()
            self._apply_mask()

    def _apply_mask(self) -> None:
        if self.learner.mask is not None:
            self.learner.model.weights[self.learner.mask == 0] = 0

    def adopt(self, model: Model, rows: Rows | None) -> None:
        """Carry on from parameters that came from elsewhere, with new chains if there are rows to start them at."""
        learner = self.learner
        for name, array in model.parameters.items():
            learner.model.parameters[name][...] = array
        for name, (declaration, _, array) in model.own.items():
            if not declaration.is_log_scale:  # a jump to the floor would be another model
                np.minimum(learner.floors[name], array, out=learner.floors[name])
        self._apply_mask()
        self._forget_the_way()
        if rows is not None:
            fields = model.hidden_field(
                model.visible.states_of(np.nan_to_num(rows.sample(256, self.key).take(slice(None))))
            )
            learner.activity[...] = model.hidden.mean(fields).mean(0)
            starts = np.arange(len(learner.chains)) % len(fields)
            learner.chains[...] = model.hidden.sample(fields[starts], Random(self.key))

    def _forget_the_way(self) -> None:
        """Drop what holds only while the same updates carry on."""
        self.averages, self.trajectory, self.modes.lock = Averages(), None, None

    def recall(self, record: Record) -> None:
        """Take an earlier run's place in its plan."""
        self.clock, self.seen, self.optimizer_born = replace(record.clock), replace(record.seen), record.clock.updates
        self.history = {name: list(values) for name, values in record.history.items()}
        self.learner.visible_offset[:] = record.unit_means

    def shift(self, shifts: dict[str, np.ndarray]) -> None:
        for name, shift in shifts.items():
            self.learner.model.parameters[name] += shift
            if self.averages.count:
                self.averages.parameters[name] += shift

    def see(self, rows: Rows) -> None:
        """Fold a new chunk of a stream into the visible offsets."""
        self.seen.n_rows += len(rows)
        known = ~np.isnan(rows.take(slice(None))).all(0) if rows.has_gaps else 1
        offset = self.learner.visible_offset
        offset += (rows.means() - offset) * (known * len(rows) / self.seen.n_rows)

    def draws_for(self, rows: Rows) -> int:
        """A chunk of a stream gets draws in proportion to its weight, against the stream's mean weight."""
        seen, weight = self.seen, len(rows) if rows.weights is None else float(rows.weights.sum())
        seen.streamed_weight, seen.streamed_rows = seen.streamed_weight + weight, seen.streamed_rows + len(rows)
        if rows.weights is None:
            return len(rows)
        expected = weight * seen.streamed_rows / seen.streamed_weight
        return int(expected + generator(self.key, "draws", self.clock.epoch).random())

    @property
    def work(self) -> float:
        """Of the updates so far, in the units of `sweep_cost`."""
        return self.clock.updates * self.recipe.work_of_update(self.learner.model.visible.size)

    @property
    def finished(self) -> bool:
        return self.clock.progress >= 1

    def outcome(self) -> dict[str, np.ndarray]:
        """The parameters so far: their averages, once averaging has begun."""
        return self.averages.parameters or self.learner.model.parameters

    def result(self, dtype: Any = np.float64) -> Model:
        return self.learner.model.with_parameters(self.outcome()).astype(dtype)

    def base(self) -> Base:
        learner = self.learner
        return matching_base(learner.model, learner.visible_offset, learner.activity, self.seen.n_rows)

    def record(self, trials: list[dict[str, Any]], is_trial: bool) -> Record:
        history, means = (
            {name: list(values) for name, values in self.history.items()},
            self.learner.visible_offset.copy(),
        )
        return Record(self.recipe, replace(self.clock), replace(self.seen), means, history, list(trials), is_trial)


class Context(NamedTuple):
    """A run, some of its rows, and where to compute."""

    training: Training
    rows: Rows
    engine: Engine


def digest_of(rows: Rows) -> int:
    """32 bits, which tell nothing of any one row."""
    some = rows.take(np.linspace(0, len(rows) - 1, min(len(rows), _ROWS_DIGESTED)).astype(int))
    return derive(len(rows), np.nan_to_num(some.astype(np.float32)).tobytes()) % 2**32
