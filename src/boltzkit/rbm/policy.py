"""The automatic policy: short trial runs, judged on held-out rows, choose the final run's recipe.

Effort is counted in work, not seconds, so that the choice is repeatable. Only `max_time` reads the clock.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.atlas import chart
from boltzkit.rbm.balance import balance_if_due
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.likelihood import label_log_probabilities, log_masses
from boltzkit.rbm.partition import annealed_log_partition, exact_log_partition
from boltzkit.rbm.recipe import Recipe
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.settings import is_auto, sampler_settings
from boltzkit.rbm.training import DivergenceError, Trainer, Training

_LEAST_WORK, _MOST_WORK = 3e9, 3e10
_CELLS_FOR_LEAST_WORK = 100_000
_LEAST_UPDATES, _LEAST_EPOCHS = 3000, 3
_SAFE_EPOCHS = 100
_UPDATES_WORTH_TRIALS = 60_000
_LEAST_ROWS_FOR_TRIALS = 60
_HELD_OUT_SHARE, _LEAST_HELD_OUT, _MOST_HELD_OUT, _MOST_HELD_OUT_WITH_GAPS = 0.1, 50, 2000, 300
_FACTOR = 3
_LEAST_GAIN = 0.005
_LAG = 1.0


@dataclass(frozen=True)
class Verdict:
    """Mean log-likelihoods in standardised units, under the less flattering estimate of log Z."""

    held_out: float
    training: float
    chains_lag: bool


def judge(trainer: Trainer, held_out: Rows, work: float) -> Verdict:
    training, engine, seen = trainer.training, trainer.engine, trainer.rows
    model, sigma = training.result()
    atlas = chart(engine, model, trainer.drop_anchors())
    log_z = exact_log_partition(engine, model, most_terms=work / 20)
    log_z = log_z or annealed_log_partition(engine, model, atlas, training.key, n_chains=64, most_work=work)

    def score(rows: Rows) -> float:
        jacobian = np.concatenate([~np.isnan(rows.take(piece)) @ np.log(sigma) for piece in rows.pieces()])
        masses = log_masses(engine, model, sigma, atlas.base, rows, patient=False) - jacobian
        if weight := training.recipe.discriminative_weight:
            chances = label_log_probabilities(engine, model, sigma, atlas.base, rows)
            masses += weight * np.sum(chances * rows.take(slice(None))[:, -chances.shape[1] :], axis=1)
        return float(np.average(masses, weights=rows.weights)) - max(log_z.forward, log_z.value)

    lag = training.lag > _LAG
    return Verdict(score(held_out), score(seen.sample(len(held_out), training.key)), lag)


class Policy:
    """Chooses whatever the user left at "auto"."""

    def __init__(
        self,
        settings: dict[str, Any],
        recipe: Recipe,
        rows: Rows,
        begin: Callable[[Recipe, Rows], Training],
        engine: Engine,
        key: int,
        began: float,
    ) -> None:
        self.settings, self.recipe, self.rows = settings, recipe, rows
        self.begin, self.engine, self.key = begin, engine, key
        self.began = began
        self.trials: list[dict[str, Any]] = []
        self.best: Training | None = None
        """The best trial so far, or the first while it runs."""
        self.budget = self._budget()
        self.spent = 0.0

    def _budget(self) -> float:
        if self.recipe.max_time:
            return self.recipe.max_time * self.engine.threads * 1e9
        by_size = _LEAST_WORK * (len(self.rows) * self.rows.n_units / _CELLS_FOR_LEAST_WORK) ** 1.5
        least = self.recipe.work_of_update(self.rows.n_units) * max(
            _LEAST_UPDATES, _LEAST_EPOCHS * self._updates_an_epoch
        )
        return max(min(max(by_size, _LEAST_WORK), _MOST_WORK), least)

    @property
    def _updates_an_epoch(self) -> int:
        return math.ceil(len(self.rows) / self.recipe.batch_size)

    def _work(self, recipe: Recipe, updates: float) -> float:
        return updates * recipe.work_of_update(self.rows.n_units)

    def _lasting(self, recipe: Recipe, updates: float) -> Recipe:
        return replace(recipe, n_iter=min(max(1, round(updates / self._updates_an_epoch)), self.recipe.n_iter))

    def _tempered(self, recipe: Recipe) -> Recipe | None:
        if not is_auto(self.settings["method"]) or recipe.method == "tempering":
            return None
        return replace(recipe, method="tempering", **sampler_settings(self.settings, "tempering", recipe.batch_size))

    def choose(self) -> Iterator[None]:
        """Set `self.recipe`, pausing after each run of a trial's updates."""
        recipe, early_stopping = self.recipe, self.settings["early_stopping"]
        length_is_free = is_auto(self.settings["n_iter"])
        affordable = self.budget / self._work(recipe, 1)
        safe = _SAFE_EPOCHS * self._updates_an_epoch
        wants_trials = (
            length_is_free and affordable > min(safe, _UPDATES_WORTH_TRIALS)
            if is_auto(early_stopping)
            else early_stopping
        )
        if wants_trials and len(self.rows) >= _LEAST_ROWS_FOR_TRIALS:
            yield from self._climb(
                min(max(affordable / 20, 200), max(safe, 1000), self.recipe.n_iter * self._updates_an_epoch)
            )
        elif length_is_free:
            # Unwatched, only data with many rows for its width may be gone over many times.
            patient = _LEAST_UPDATES * min(1.0, len(self.rows) / self.rows.n_units / _FACTOR * 2) ** 2
            updates = max(safe, min(patient, _LEAST_UPDATES * len(self.rows) / 20))
            tempered = self._tempered(recipe)
            recipe = tempered if tempered and self._work(tempered, updates) < self.budget else recipe
            self.recipe = self._lasting(recipe, updates if recipe.max_time else min(updates, affordable))
        if self.recipe.max_time:
            self.recipe = replace(self.recipe, max_time=max(self._seconds_left(), self.recipe.max_time / 10))

    def _seconds_left(self) -> float:
        return float(self.settings["max_time"] - (time.perf_counter() - self.began))

    def _can_afford(self, work: float) -> bool:
        if self.recipe.max_time:
            return work * (time.perf_counter() - self.began) / self.spent < self._seconds_left()
        return self.spent + work <= self.budget

    def _climb(self, updates: float) -> Iterator[None]:
        """Keep a change if it helps the held-out rows, until none does or the work runs out."""
        rows = self.rows
        most = _MOST_HELD_OUT_WITH_GAPS if rows.has_gaps else _MOST_HELD_OUT
        n_held = int(min(max(_HELD_OUT_SHARE * len(rows), _LEAST_HELD_OUT), most, len(rows) / 4))
        held, seen = np.split(generator(self.key, "held out").permutation(len(rows)), [n_held])
        held_out, kept = rows.subset(np.sort(held)), rows.subset(np.sort(seen))
        best: tuple[Recipe, float] = (self.recipe, updates)
        verdict: Verdict | None = None
        queue, tried = [best], []
        while queue:
            recipe, updates = candidate = queue.pop(0)
            if candidate in tried or (
                tried
                and not self._can_afford(1.2 * self._work(*candidate) + max(self._work(*candidate), self._work(*best)))
            ):
                continue
            tried.append(candidate)
            trainer = self._trainer(recipe, updates, kept)
            self.best = self.best or trainer.training
            try:
                while not trainer.training.finished:
                    for _ in trainer.advance(trainer.epochs_in_round(1)):
                        self.spent += balance_if_due(trainer)
                        yield
            except DivergenceError:
                if verdict is None:
                    raise
                continue
            found = judge(trainer, held_out, self._work(*candidate) / 5)
            self.spent += 1.2 * self._work(*candidate)
            self._record(recipe, trainer.training.updates, found)
            # Tempering is the safer of two equals: the final run cannot be checked.
            margin = -_LEAST_GAIN if recipe.method != best[0].method else _LEAST_GAIN
            if verdict is None or found.held_out > verdict.held_out + margin:
                best, verdict, self.best = candidate, found, trainer.training
                queue = self._neighbours(recipe, updates, verdict)
            elif found.chains_lag and (tempered := self._tempered(recipe)):
                queue.insert(0, (tempered, updates))
        self.recipe = self._lasting(*best)

    def _trainer(self, recipe: Recipe, updates: float, kept: Rows) -> Trainer:
        rows = kept.sample(math.ceil(updates) * recipe.batch_size, self.key)
        n_iter = max(1, round(updates / math.ceil(len(rows) / recipe.batch_size)))
        return Trainer(self.begin(replace(recipe, n_iter=n_iter, max_time=None), rows), rows, self.engine)

    def _neighbours(self, recipe: Recipe, updates: float, verdict: Verdict) -> list[tuple[Recipe, float]]:
        """The changes worth trying, the most promising first."""

        def scaled(name: str, factor: float) -> Recipe | None:
            value = getattr(recipe, name)
            return (
                replace(recipe, **{name: float(f"{value * factor:.6g}")})
                if is_auto(self.settings[name]) and value
                else None
            )

        longer, shorter = min(updates * _FACTOR, self.recipe.n_iter * self._updates_an_epoch), updates / _FACTOR
        firmer, looser, tempered = scaled("l1", _FACTOR), scaled("l1", 1 / _FACTOR), self._tempered(recipe)
        faster, slower = scaled("learning_rate", _FACTOR), scaled("learning_rate", 1 / _FACTOR)
        if verdict.training - verdict.held_out > 0.02 * len(self.best.learner.model.visible.first_units):  # type: ignore[union-attr]
            moves = [
                (firmer, updates),
                (firmer, longer),
                (recipe, shorter),
                (recipe, longer),
                (tempered, updates),
                (slower, updates),
            ]
        else:
            moves = [
                (tempered, updates),
                (recipe, longer),
                (faster, updates),
                (firmer, updates),
                (looser, updates),
                (recipe, shorter),
            ]
            if len(self.trials) > 1 and not verdict.chains_lag:
                moves.insert(2, moves.pop(0))
        if verdict.chains_lag:
            moves = [(tempered, updates), (slower, updates), *moves]
        return [(moved, round(length, 6)) for moved, length in moves if moved and length >= 30]

    def _record(self, recipe: Recipe, updates: int, verdict: Verdict) -> None:
        settings = {name: getattr(recipe, name) for name in ("method", "learning_rate", "l1")}
        self.trials.append({**settings, "updates": updates, **vars(verdict)})
