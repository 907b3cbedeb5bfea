"""Sees one call of `fit` through: trials, the final run, records, checkpoints and Ctrl-C."""

from collections.abc import Callable
from dataclasses import dataclass

from boltzkit.compute.progress import deferred_interrupt, progress_bar
from boltzkit.rbm.anchors import drop_anchors
from boltzkit.rbm.feed import Feed
from boltzkit.rbm.modes.balance import balance_if_due
from boltzkit.rbm.modes.polish import polish_if_due
from boltzkit.rbm.modes.rebuild import rebuild_if_due
from boltzkit.rbm.monitor import Monitor
from boltzkit.rbm.policy import Policy
from boltzkit.rbm.recipe import UNLIMITED_EPOCHS
from boltzkit.rbm.trainer import Trainer
from boltzkit.rbm.training import Training

SECONDS_BETWEEN_CHECKPOINTS = 10
_MOST_RECORDS = 200


@dataclass
class Supervisor:
    policy: Policy
    feed: Feed | None
    publish: Callable[[Trainer], None]
    save: Callable[[], None] | None
    callback: Callable[[], bool | None] | None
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
                self.final = Trainer(training, policy.rows, policy.engine, self.feed)
                self._finish(self.final, pause)
            except KeyboardInterrupt:
                self._hand_over(self.save)
                raise
            self._hand_over(self.save)

    def _finish(self, trainer: Trainer, pause: Callable[[float, str], None]) -> None:
        training, monitor = trainer.training, Monitor(trainer)
        while not training.finished:
            for _ in trainer.advance(trainer.epochs_in_round(_MOST_RECORDS)):
                balance_if_due(trainer)
                polish_if_due(trainer)
                rebuild_if_due(trainer, self.policy.settings)
                if training.update_in_round == 0:
                    monitor.record()
                pause(training.progress, _progress_words(training))
            if self.callback:
                self._hand_over(None)
                if trainer.engine.ranks.any(bool(self.callback())):
                    return

    def _hand_over(self, save: Callable[[], None] | None) -> None:
        """Give the estimator the model so far: the final run's, or else the best trial's."""
        if trainer := self.final or self.policy.best:
            trainer.training.is_trial = trainer is not self.final
            trainer.remember_gaps()
            drop_anchors(trainer)
            self.publish(trainer)
            if save:
                save()


def _progress_words(training: Training) -> str:
    planned = f"/{training.recipe.n_iter}" if training.recipe.n_iter < UNLIMITED_EPOCHS else ""
    scores = training.history.get("score")
    return f"epoch {training.epoch}{planned}" + (f", pseudo-likelihood {scores[-1]:.1f}" if scores else "")
