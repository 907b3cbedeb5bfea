"""The automatic policy: short trial runs, judged on held-out rows, choose the final run's recipe.

Effort is counted in work, not seconds, so that the choice is repeatable. Only `max_time` reads the clock.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.inference.annealing import sweep_cost
from boltzkit.rbm.inference.mode_map import MAPPING_SWEEPS
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.candidates import LENGTH_FACTOR, Candidate, neighbours
from boltzkit.rbm.train.feed import updates_an_epoch
from boltzkit.rbm.train.modes.keeper import LEAST_UPDATES
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.settings import is_auto
from boltzkit.rbm.train.start import Starter
from boltzkit.rbm.train.starts import may_solve, solved_starts
from boltzkit.rbm.train.state import Training
from boltzkit.rbm.train.step import DivergenceError
from boltzkit.rbm.train.trainer import Trainer
from boltzkit.rbm.train.verdict import LIKELIHOOD, PSEUDO_LIKELIHOOD, Verdict, judge, needs_pseudo_likelihood

_LEAST_WORK, _USUAL_WORK_WITH_TRIALS, _MOST_WORK, _MOST_WORK_WITH_TRIALS = 2e9, 1.4e10, 2e10, 3e10
_CELLS_FOR_LEAST_WORK = 100_000
_FEWEST_UPDATES, _LEAST_UPDATES, _LEAST_EPOCHS, _UPDATES_WANTED_WITH_TRIALS = 300, 3000, 3, 24_000
_SAFE_EPOCHS = 100
_UPDATES_WORTH_TRIALS = 60_000
_LEAST_ROWS_FOR_TRIALS = 60
_HELD_OUT_SHARE, _LEAST_HELD_OUT, _MOST_HELD_OUT, _MOST_HELD_OUT_WITH_GAPS = 0.1, 50, 2000, 300
_FIRST_TRIAL_SHARE, _JUDGING_SHARE, _SOLVING_SHARE = 1 / 20, 0.15, 5
_SHARE_OF_TIME_TO_TRAIN = 0.88  # the rest balances the modes
_RECORDED = ("start", "learning_rate", "l1", "whitening", "chain_lifetime")
_UNTRIED_WHITENING = 0.3  # it can do harm, so it is weak where no trial would notice
_MOST_L1_FOR_FEW_ROWS = 0.002  # too few for any trial to loosen it
_LEAST_GAIN = 0.005
_OVERFIT_A_COLUMN, _SHARE_THAT_CARRIES_OVER = 0.02, 0.35


@dataclass
class Policy:
    """Chooses whatever the user left at "auto". `rows` are all `n_rows`, or a sample of a stream."""

    settings: dict[str, Any]
    recipe: Recipe
    rows: Rows
    n_rows: int
    starter: Starter
    engine: Engine
    began: float
    spent: float = 0.0
    kept_for_length: float = 0.0
    """The part of the budget that is spent only while longer runs keep gaining."""
    criterion: str = LIKELIHOOD
    trials: list[dict[str, Any]] = field(default_factory=list)
    solved: dict[str, Model] = field(default_factory=dict)
    best: Trainer | None = None
    """The best trial so far, or the first while it runs."""

    def __post_init__(self) -> None:
        self.epoch = updates_an_epoch(self.n_rows, self.recipe.batch_size)
        self.update_work = self.recipe.work_of_update(self.rows.n_units, self.rows.has_gaps)
        self.work_by_size = _LEAST_WORK * max(1, self.n_rows * self.rows.n_units / _CELLS_FOR_LEAST_WORK) ** 2
        least_updates = np.clip(_MOST_WORK / self.update_work, _FEWEST_UPDATES, _LEAST_UPDATES)
        self.least_work = self.update_work * max(least_updates, _LEAST_EPOCHS * self.epoch)
        self.budget = max(min(self.work_by_size, _MOST_WORK), self.least_work)
        if self.recipe.max_time:
            self.budget = self.recipe.max_time * self.engine.threads * 5e8

    def choose(self) -> Iterator[None]:
        """Set `self.recipe`, pausing after each run of a trial's updates."""
        recipe, early_stopping = self.recipe, self.settings["early_stopping"]
        length_is_free, affordable = is_auto(self.settings["n_iter"]), self.budget / self.update_work
        safe = _SAFE_EPOCHS * self.epoch
        is_worth_it = length_is_free and len(self.rows) == self.n_rows and affordable > min(safe, _UPDATES_WORTH_TRIALS)
        has_rows = len(self.rows) >= _LEAST_ROWS_FOR_TRIALS
        if (is_worth_it if is_auto(early_stopping) else early_stopping) and has_rows:
            if not recipe.max_time:
                wanted = min(_UPDATES_WANTED_WITH_TRIALS * self.update_work, _MOST_WORK_WITH_TRIALS)
                usual = max(min(self.work_by_size, _USUAL_WORK_WITH_TRIALS), self.least_work)
                self.budget = max(min(self.work_by_size, wanted), usual)
                self.kept_for_length = self.budget - usual
            best = yield from self._climb(self._first_candidate(), tunes=True)
            self.recipe = self._lasting(best)
        else:
            l1 = recipe.l1 if has_rows or not is_auto(self.settings["l1"]) else min(recipe.l1, _MOST_L1_FOR_FEW_ROWS)
            self.recipe = recipe = replace(recipe, whitening=recipe.whitening * _UNTRIED_WHITENING, l1=l1)
            if length_is_free and not (recipe.max_time and affordable < safe):
                # Unwatched, only data with many rows for its width may be gone over many times.
                patient = _LEAST_UPDATES * min(1.0, self.n_rows / self.rows.n_units / 1.5) ** 2
                updates = max(safe, min(patient, _LEAST_UPDATES * self.n_rows / 20))
                updates = updates if recipe.max_time else min(updates, affordable)
                self.recipe = self._lasting(Candidate(recipe, round(updates)))
            is_long = self.recipe.n_iter * self.epoch >= LEAST_UPDATES
            if early_stopping and has_rows and is_long and self._may_solve:
                self.recipe = (yield from self._climb(self._first_candidate(), tunes=False)).recipe
        self.recipe = replace(self.recipe, work_of_trials=float(self.spent))
        if recipe.max_time:
            share = _SHARE_OF_TIME_TO_TRAIN * self._seconds_left() / recipe.max_time
            self.recipe = replace(self.recipe, time_share=max(share, 0.1))

    def begin_final(self) -> Training:
        return self._begin(self.recipe, self.rows)

    def _begin(self, recipe: Recipe, rows: Rows) -> Training:
        return replace(self.starter, model=self.solved.get(recipe.start, self.starter.model)).begin(recipe, rows)

    def _first_candidate(self) -> Candidate:
        most = max(_SAFE_EPOCHS * self.epoch, 1000)
        updates = np.clip(_FIRST_TRIAL_SHARE * self.budget / self.update_work, LEAST_UPDATES, most)
        return Candidate(self.recipe, min(round(updates), self.recipe.n_iter * self.epoch))

    def _lasting(self, candidate: Candidate) -> Recipe:
        n_iter = max(1, round(candidate.updates / self.epoch))
        return replace(candidate.recipe, n_iter=min(n_iter, self.recipe.n_iter))

    def _seconds_left(self) -> float:
        return float(self.settings["max_time"] - (self.engine.ranks.now() - self.began))

    def _updates_left(self) -> float:
        if self.recipe.max_time:
            return self._seconds_left() * self.spent / (self.engine.ranks.now() - self.began) / self.update_work
        return (self.budget - self.spent) / self.update_work

    def _can_afford(self, trial: Candidate, best: Candidate, growth: int) -> bool:
        """Whether there would still be enough for the final run."""
        needed = (1 + _JUDGING_SHARE) * trial.updates + max(trial.updates, growth * best.updates)
        is_for_length = growth > 1 or trial.updates > best.updates
        return needed + (0 if is_for_length else self.kept_for_length / self.update_work) <= self._updates_left()

    def _split(self) -> tuple[Rows, Rows]:
        rows = self.rows
        most = _MOST_HELD_OUT_WITH_GAPS if rows.has_gaps else _MOST_HELD_OUT
        n_held = int(min(max(_HELD_OUT_SHARE * len(rows), _LEAST_HELD_OUT), most, len(rows) / 4))
        held, seen = np.split(generator(self.starter.key, "held out").permutation(len(rows)), [n_held])
        return rows.subset(np.sort(seen)), rows.subset(np.sort(held))

    def _climb(self, best: Candidate, tunes: bool) -> Generator[None, None, Candidate]:
        """Try each start. If it `tunes`, keep a change that helps the held-out rows, until none does or work runs out.

        If longer was better, or no worse, the final run is to be longer still.
        """
        seen, held_out = self._split()
        verdict: Verdict | None = None
        starts, moves, tried, growth = [best], list[Candidate](), list[Candidate](), 1
        while starts or moves:
            is_start, candidate = bool(starts), (starts or moves).pop(0)
            if not is_start and (any(map(candidate.is_like, tried)) or not self._can_afford(candidate, best, growth)):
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
            if self.criterion == LIKELIHOOD and needs_pseudo_likelihood(trainer, held_out):
                self.criterion = PSEUDO_LIKELIHOOD
                verdict = verdict and judge(self.best, seen, held_out, self.criterion, 0)
            found = self._close(trainer, seen, held_out)
            if verdict is None and self._may_solve:
                starts += self._solved_candidates(best, trainer.context.rows)
            gain = found.held_out - verdict.held_out if verdict else math.inf
            margin = _LEAST_GAIN + found.standard_error / 2
            if verdict and candidate.updates > best.updates:
                carries_over = gain > max(margin, _SHARE_THAT_CARRIES_OVER * (found.training - verdict.training))
                is_tie = abs(gain) <= margin and not self._overfits(found)  # few held-out rows may miss a gain
                growth = LENGTH_FACTOR if (carries_over or is_tie) and candidate.recipe.start not in self.solved else 1
            if verdict is None or gain > margin:
                best, verdict, self.best = candidate, found, trainer
                limits = self.settings, self.recipe.n_iter * self.epoch
                moves = neighbours(best, found, self._overfits(found), *limits) if tunes else []
                if any(each.updates > best.updates for each in tried):  # longer runs are dear, and did not gain
                    moves.sort(key=lambda move: move.updates > best.updates)
        return best._replace(updates=int(np.clip(self._updates_left(), best.updates, growth * best.updates)))

    @property
    def _may_solve(self) -> bool:
        return not self.starter.model and may_solve(self.settings, self.recipe)

    def _solved_candidates(self, first: Candidate, seen: Rows) -> Iterator[Candidate]:
        """From rows whose gaps are filled."""
        settings, starter = self.settings, self.starter
        plain = starter.begin(first.recipe, seen)
        least_sigma = starter.encoding.least_sigma(settings["min_sigma"])
        work = self.budget * (_JUDGING_SHARE if first.recipe.max_time else _SOLVING_SHARE)
        limits = least_sigma, is_auto(settings["n_components"]), min(work, _MOST_WORK)
        for name, model in solved_starts(plain.result(), seen, *limits, starter.key):
            self.solved[name] = model
            yield first.started_from(name, model, settings)

    def _trainer(self, candidate: Candidate, seen: Rows) -> Trainer:
        recipe, updates = candidate
        rows = seen.sample(updates * recipe.batch_size, self.starter.key)
        n_iter = max(1, round(updates / updates_an_epoch(len(rows), recipe.batch_size)))
        return Trainer(self._begin(replace(recipe, n_iter=n_iter, max_time=None), rows), rows, self.engine)

    def _close(self, trainer: Trainer, seen: Rows, held_out: Rows) -> Verdict:
        training = trainer.training
        self.spent += training.modes.work + (1 + _JUDGING_SHARE) * training.clock.updates * self.update_work
        self.spent += MAPPING_SWEEPS * sweep_cost(training.learner.model)
        verdict = judge(trainer, seen, held_out, self.criterion, _JUDGING_SHARE * training.work)
        settings = {name: getattr(training.recipe, name) for name in _RECORDED}
        self.trials.append(settings | {"updates": training.clock.updates} | verdict._asdict())
        return verdict

    def _overfits(self, verdict: Verdict) -> bool:
        return verdict.training - verdict.held_out > _OVERFIT_A_COLUMN * len(self.starter.encoding.layer.first_units)
