"""The automatic policy: short trial runs, judged on held-out rows, choose the final run's recipe.

Effort is counted in work, not seconds, so that the choice is repeatable. Only `max_time` reads the clock.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import Rows, States
from boltzkit.rbm.inference.annealing import sweep_cost
from boltzkit.rbm.inference.likelihood import label_log_probabilities, log_masses
from boltzkit.rbm.inference.mode_map import MAPPING_SWEEPS, map_modes
from boltzkit.rbm.inference.partition import annealed_log_partition, exact_log_partition
from boltzkit.rbm.train.feed import updates_an_epoch
from boltzkit.rbm.train.modes.keeper import fall_back_on
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.settings import is_auto
from boltzkit.rbm.train.state import Training
from boltzkit.rbm.train.step import DivergenceError
from boltzkit.rbm.train.trainer import Trainer

_LEAST_WORK, _MOST_WORK_WITH_TRIALS, _MOST_WORK = 2e9, 1.4e10, 2e10
_CELLS_FOR_LEAST_WORK = 100_000
_LEAST_UPDATES, _LEAST_EPOCHS = 3000, 3
_SAFE_EPOCHS = 100
_UPDATES_WORTH_TRIALS = 60_000
_LEAST_ROWS_FOR_TRIALS = 60
_HELD_OUT_SHARE, _LEAST_HELD_OUT, _MOST_HELD_OUT, _MOST_HELD_OUT_WITH_GAPS = 0.1, 50, 2000, 300
_JUDGING_SHARE = 0.15
_SHARE_OF_TIME_TO_TRAIN = 0.88  # the rest balances the modes
_OUTLIER_DEVIATIONS = 4
_FACTOR = 3
_RECORDED = ("learning_rate", "l1", "chain_lifetime", "first_sigma")
_LEAST_GAIN = 0.005
_LAG, _SHORT_LIFETIME = 0.5, 3
_OVERFIT_A_COLUMN = 0.02
_NARROW_START: dict[str, Any] = {"first_sigma": 0.13, "learning_rate": 0.01, "sigma_learning_rate": 0.002, "l1": 0.0}
_NARROW_START |= {"chain_lifetime": 10, "balancing": False}  # a curve has no modes to weigh
_UNITS_A_NARROW_COLUMN = 16


class Candidate(NamedTuple):
    recipe: Recipe
    updates: int


class Verdict(NamedTuple):
    """Mean log-likelihoods in standardised units, under the less flattering estimate of log Z."""

    held_out: float
    training: float
    standard_error: float
    lag: float


def judge(trainer: Trainer, seen: Rows, held_out: Rows, work: float) -> Verdict:
    training, engine = trainer.training, trainer.engine
    model = training.result()
    mode_map = map_modes(engine, model, np.asarray(trainer.keeper.renew_anchors()))
    log_z = exact_log_partition(engine, model, most_terms=work / 20)
    log_z = log_z or annealed_log_partition(engine, model, mode_map, training.key, n_chains=64, most_work=work)

    def score(rows: Rows) -> float:
        jacobian = np.concatenate([~np.isnan(rows.take(piece)) @ model.visible.log_scale for piece in rows.pieces()])
        states = States(rows, model.visible)
        masses = log_masses(engine, model, mode_map, replace(states, binarises=True), patient=False) - jacobian
        if weight := training.recipe.discriminative_weight:
            chances = label_log_probabilities(engine, model, mode_map, states)
            masses += weight * np.sum(chances * rows.take(slice(None))[:, -chances.shape[1] :], axis=1)
        if not model.visible.is_discrete:  # under Gaussian tails, one outlier would decide among the trials
            low, middle = np.quantile(masses, [0.16, 0.5])
            masses = np.maximum(masses, middle - _OUTLIER_DEVIATIONS * (middle - low))
        return float(np.average(masses, weights=rows.weights)) - max(log_z.forward, log_z.value)

    seen = seen.sample(len(held_out), training.key)
    return Verdict(score(held_out), score(seen), log_z.standard_error, training.modes.lag)


@dataclass
class Policy:
    """Chooses whatever the user left at "auto". `rows` are all `n_rows`, or a sample of a stream."""

    settings: dict[str, Any]
    recipe: Recipe
    rows: Rows
    n_rows: int
    begin: Callable[[Recipe, Rows], Training]
    engine: Engine
    key: int
    began: float
    spent: float = 0.0
    trials: list[dict[str, Any]] = field(default_factory=list)
    best: Trainer | None = None
    """The best trial so far, or the first while it runs."""

    def __post_init__(self) -> None:
        self.epoch = updates_an_epoch(self.n_rows, self.recipe.batch_size)
        self.update_work = self.recipe.work_of_update(self.rows.n_units)
        by_size = _LEAST_WORK * max(1, self.n_rows * self.rows.n_units / _CELLS_FOR_LEAST_WORK) ** 2
        self.least_work = self.update_work * max(_LEAST_UPDATES, _LEAST_EPOCHS * self.epoch)
        self.budget = max(min(by_size, _MOST_WORK), self.least_work)
        if self.recipe.max_time:
            self.budget = self.recipe.max_time * self.engine.threads * 5e8

    def choose(self) -> Iterator[None]:
        """Set `self.recipe`, pausing after each run of a trial's updates."""
        recipe, early_stopping = self.recipe, self.settings["early_stopping"]
        length_is_free, affordable = is_auto(self.settings["n_iter"]), self.budget / self.update_work
        safe = _SAFE_EPOCHS * self.epoch
        is_worth_it = length_is_free and len(self.rows) == self.n_rows and affordable > min(safe, _UPDATES_WORTH_TRIALS)
        if (is_worth_it if is_auto(early_stopping) else early_stopping) and len(self.rows) >= _LEAST_ROWS_FOR_TRIALS:
            if not recipe.max_time:
                self.budget = max(min(self.budget, _MOST_WORK_WITH_TRIALS), self.least_work)
            updates = np.clip(self.budget / self.update_work / 20, 200, max(safe, 1000))
            yield from self._climb(Candidate(recipe, min(round(updates), recipe.n_iter * self.epoch)))
        elif length_is_free and not (recipe.max_time and affordable < safe):
            # Unwatched, only data with many rows for its width may be gone over many times.
            patient = _LEAST_UPDATES * min(1.0, self.n_rows / self.rows.n_units / 1.5) ** 2
            updates = max(safe, min(patient, _LEAST_UPDATES * self.n_rows / 20))
            updates = updates if recipe.max_time else min(updates, affordable)
            self.recipe = self._lasting(Candidate(recipe, round(updates)))
        if recipe.max_time:
            share = _SHARE_OF_TIME_TO_TRAIN * self._seconds_left() / recipe.max_time
            self.recipe = replace(self.recipe, time_share=max(share, 0.1))

    def begin_final(self) -> Training:
        training = self.begin(self.recipe, self.rows)
        if self.best:
            fall_back_on(self.best.training, training)
        return training

    def _lasting(self, candidate: Candidate) -> Recipe:
        n_iter = max(1, round(candidate.updates / self.epoch))
        return replace(candidate.recipe, n_iter=min(n_iter, self.recipe.n_iter))

    def _seconds_left(self) -> float:
        return float(self.settings["max_time"] - (self.engine.ranks.now() - self.began))

    def _can_afford(self, trial: Candidate, best: Candidate) -> bool:
        """Whether there would still be enough for the final run."""
        work = ((1 + _JUDGING_SHARE) * trial.updates + max(trial.updates, best.updates)) * self.update_work
        if self.recipe.max_time:
            return work * (self.engine.ranks.now() - self.began) / self.spent < self._seconds_left()
        return self.spent + work <= self.budget

    def _split(self) -> tuple[Rows, Rows]:
        rows = self.rows
        most = _MOST_HELD_OUT_WITH_GAPS if rows.has_gaps else _MOST_HELD_OUT
        n_held = int(min(max(_HELD_OUT_SHARE * len(rows), _LEAST_HELD_OUT), most, len(rows) / 4))
        held, seen = np.split(generator(self.key, "held out").permutation(len(rows)), [n_held])
        return rows.subset(np.sort(seen)), rows.subset(np.sort(held))

    def _climb(self, best: Candidate) -> Iterator[None]:
        """Keep a change if it helps the held-out rows, until none does or the work runs out."""
        seen, held_out = self._split()
        verdict: Verdict | None = None
        queue, tried = [best], list[Candidate]()
        while queue:
            if (candidate := queue.pop(0)) in tried or (tried and not self._can_afford(candidate, best)):
                continue
            tried.append(candidate)
            trainer = self._trainer(candidate, seen)
            self.best = self.best or trainer
            try:
                for _ in trainer.run():
                    yield
            except DivergenceError:
                if verdict is None:
                    raise
                continue
            found = self._close(trainer, seen, held_out)
            margin = _LEAST_GAIN + found.standard_error / 2
            if verdict is None or found.held_out > verdict.held_out + margin:
                queue = self._neighbours(candidate, found, best, trainer.training)
                best, verdict, self.best = candidate, found, trainer
        self.recipe = self._lasting(best)

    def _trainer(self, candidate: Candidate, seen: Rows) -> Trainer:
        recipe, updates = candidate
        rows = seen.sample(updates * recipe.batch_size, self.key)
        n_iter = max(1, round(updates / updates_an_epoch(len(rows), recipe.batch_size)))
        return Trainer(self.begin(replace(recipe, n_iter=n_iter, max_time=None), rows), rows, self.engine)

    def _close(self, trainer: Trainer, seen: Rows, held_out: Rows) -> Verdict:
        training = trainer.training
        self.spent += training.modes.work + (1 + _JUDGING_SHARE) * training.work
        self.spent += MAPPING_SWEEPS * sweep_cost(training.learner.model)
        verdict = judge(trainer, seen, held_out, _JUDGING_SHARE * training.work)
        settings = {name: getattr(training.recipe, name) for name in _RECORDED}
        settings |= {"restarts_at_batch": training.modes.restarts_at_batch, "updates": training.clock.updates}
        self.trials.append(settings | verdict._asdict())
        return verdict

    def _neighbours(self, best: Candidate, verdict: Verdict, before: Candidate, training: Training) -> list[Candidate]:
        """The changes worth trying, the most promising first."""
        (recipe, updates), n_columns = best, len(training.learner.model.visible.first_units)

        def scaled(name: str, factor: float) -> Recipe | None:
            value = getattr(recipe, name)
            return replace(recipe, **{name: value * factor}) if is_auto(self.settings[name]) and value else None

        longer, shorter = min(updates * _FACTOR, self.recipe.n_iter * self.epoch), updates // _FACTOR
        firmer, looser = scaled("l1", _FACTOR), scaled("l1", 1 / _FACTOR)
        faster, slower = scaled("learning_rate", _FACTOR), scaled("learning_rate", 1 / _FACTOR)
        if verdict.training - verdict.held_out > _OVERFIT_A_COLUMN * n_columns:
            moves = [(firmer, updates), (firmer, longer), (recipe, shorter), (recipe, longer), (slower, updates)]
        else:
            moves = [(recipe, longer), (faster, updates), (firmer, updates), (looser, updates), (slower, updates)]
            moves.append((recipe, shorter))
        if training.modes.restarts_at_batch and recipe.chain_lifetime:
            moves.insert(1, (replace(recipe, restarting_lag=math.inf), updates))
        elif verdict.lag > _LAG and recipe.chain_lifetime > _SHORT_LIFETIME and recipe.restarting_lag < math.inf:
            moves.insert(0, (replace(recipe, chain_lifetime=_SHORT_LIFETIME), updates))
        if len(self.trials) == 1 and self._may_start_narrow(training):
            moves.insert(0, (replace(recipe, **_NARROW_START), updates))
        found = [Candidate(moved, length) for moved, length in moves if moved and length >= 30]
        return [candidate for candidate in found if not _alike(candidate, before)]

    def _may_start_narrow(self, training: Training) -> bool:
        """It takes Gaussian columns alone, and many hidden units for each."""
        settings, layer = self.settings, training.learner.model.visible
        is_free = all(is_auto(settings.get(name, "auto")) for name in ("method", "optimizer", *_NARROW_START))
        has_units = settings["hidden"] == "bernoulli" and self.recipe.learn_sigma and not self.recipe.sparsity_target
        is_wide = self.recipe.n_components >= _UNITS_A_NARROW_COLUMN * layer.size
        is_unbound = self.recipe.fit_intercept and settings["mask"] is None
        return is_free and has_units and is_wide and is_unbound and len(layer.blocks) == 1


def _alike(one: Candidate, other: Candidate) -> bool:
    """Multiplying and dividing by the factor need not give back the same number."""
    numbers = [
        (updates, np.mean(recipe.learning_rate), recipe.l1, recipe.chain_lifetime, recipe.restarting_lag)
        for recipe, updates in (one, other)
    ]
    return all(math.isclose(*pair, rel_tol=0.05) for pair in zip(*numbers, strict=True))
