"""Sees one call of `fit` through: trials, the final run, callbacks, checkpoints and signals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from boltzkit.compute.progress import deferred_interrupt, progress_bar
from boltzkit.rbm.train.feed import Feed
from boltzkit.rbm.train.policy import Policy
from boltzkit.rbm.train.recipe import UNLIMITED_EPOCHS
from boltzkit.rbm.train.settings import first_recipe, is_auto
from boltzkit.rbm.train.state import Training
from boltzkit.rbm.train.step import DivergenceError
from boltzkit.rbm.train.trainer import Trainer

SECONDS_BETWEEN_CHECKPOINTS = 10


@dataclass
class Supervisor:
    policy: Policy
    feed: Feed | None
    publish: Callable[[Training, bool], None]
    """Is told whether the run is a trial."""
    save: Callable[[], None] | None
    callback: Callable[[], bool] | None
    final: Trainer | None = None

    def carry_out(self, resumed: Training | None, show_progress: bool) -> None:
        policy, ranks = self.policy, self.policy.engine.ranks
        saved = ranks.now()
        with deferred_interrupt(ranks.any) as allow_interrupt, progress_bar(show_progress) as report:

            def pause(share: float, words: str) -> None:
                nonlocal saved
                report(share, words)
                allow_interrupt()
                if self.save and ranks.now() - saved > SECONDS_BETWEEN_CHECKPOINTS:
                    self._hand_over(self.save)
                    saved = ranks.now()

            try:
                for _ in () if resumed else policy.choose():
                    pause(policy.spent / policy.budget, f"trial {len(policy.trials) + 1}")
                training = resumed or policy.begin_final()
                self.final = Trainer(training, policy.rows, policy.engine, self.feed, is_final=True)
                for ends_round in self.final.run():
                    pause(training.clock.progress, _progress_words(training))
                    if ends_round and self.callback:
                        self._hand_over(None)
                        if ranks.any(self.callback()):
                            break
            except KeyboardInterrupt:
                self._hand_over(self.save)
                raise
            self._refuse_a_spoiled_model(self.final)
            self._hand_over(self.save)
            training.rest()

    def _refuse_a_spoiled_model(self, final: Trainer) -> None:
        """A rate that is just too high overflows nothing, and leaves a model that is worse than none."""
        policy, training, recipe = self.policy, final.training, final.training.recipe
        if is_auto(policy.settings["learning_rate"]) or not (final.monitor and final.monitor.choices):
            return
        automatic = policy.settings | {"learning_rate": "auto", "optimizer": recipe.optimizer}
        usual = first_recipe(automatic, policy.starter.encoding.layer, policy.rows, policy.n_rows, streaming=False)
        is_fast = training.finished and recipe.fit_intercept and np.max(recipe.learning_rate) > usual.learning_rate
        if is_fast and final.monitor.is_below_independent_columns():
            raise DivergenceError.of(training, "ended far below independent columns")

    def _hand_over(self, save: Callable[[], None] | None) -> None:
        """Give the estimator the model so far: the final run's, or else the best trial's."""
        if trainer := self.final or self.policy.best:
            trainer.remember_gaps()
            trainer.keeper.renew_anchors()
            self.publish(trainer.training, trainer is not self.final)
            if save:
                save()


def _progress_words(training: Training) -> str:
    planned = f"/{training.recipe.n_iter}" if training.recipe.n_iter < UNLIMITED_EPOCHS else ""
    scores = training.history.get("score")
    return f"epoch {training.clock.epoch}{planned}" + (f", pseudo-likelihood {scores[-1]:.1f}" if scores else "")
