"""All that the rest of training knows of the remedies for far-apart modes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from boltzkit.rbm.train.modes.anchors import drop_anchors
from boltzkit.rbm.train.modes.balance import UPDATES_A_WATCHED_RUN, balance_if_due, is_watched
from boltzkit.rbm.train.modes.rebuild import rebuild_if_due
from boltzkit.rbm.train.modes.reservoir import keep_some
from boltzkit.rbm.train.modes.slow_modes import reweigh_slow_modes_if_due
from boltzkit.rbm.train.state import Context, Training

_LEAST_ROWS_KEPT = 64


@dataclass
class ModeKeeper:
    """Only a final run, which comes with the user's settings, gets the costly remedies at its end."""

    context: Context
    settings: dict[str, Any] | None = None
    has_rows: bool = True

    @classmethod
    def for_chunk(cls, chunk: Context, n_draws: int) -> ModeKeeper:
        """It takes its rows from the whole stream, and waits for some after a model is loaded."""
        training, kept = chunk.training, keep_some(chunk.training, chunk.rows, n_draws)
        least = 1 if training.modes.anchors is None else min(_LEAST_ROWS_KEPT, training.seen.streamed_rows)
        return cls(chunk._replace(rows=kept), has_rows=len(kept) >= least)

    @property
    def most_updates_between_calls(self) -> float:
        return UPDATES_A_WATCHED_RUN if is_watched(self.context.training) else math.inf

    def after_updates(self) -> None:
        training = self.context.training
        if (reservoir := training.modes.reservoir) and reservoir.lock:
            training.shift(reservoir.lock.correction(training.learner.model))
        if self.has_rows:
            balance_if_due(self.context)
        if self.settings:
            reweigh_slow_modes_if_due(self.context)
            rebuild_if_due(self.context, self.settings)

    def renew_anchors(self) -> np.ndarray | None:
        """Hidden states in each of the present model's modes. They began at rows of the data."""
        return drop_anchors(self.context) if self.has_rows else self.context.training.modes.anchors


def fall_back_on(trial: Training, final: Training) -> None:
    """Where modes part, a run can end far worse than its trial did."""
    if trial.modes.last_score < math.inf:
        final.modes.note_score(trial.modes.last_score, trial.outcome(), may_keep=True)
