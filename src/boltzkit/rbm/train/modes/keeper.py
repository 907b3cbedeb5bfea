"""When the modes are weighed: at the end of a plan, and now and then in a stream, which has no end."""

import math
from dataclasses import dataclass

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.rbm.inference.annealing import sweep_cost
from boltzkit.rbm.train.modes.anchors import drop_anchors
from boltzkit.rbm.train.modes.share_lock import ShareLock
from boltzkit.rbm.train.modes.weighing import weigh_far_modes, weigh_slow_modes
from boltzkit.rbm.train.state import Context

LEAST_UPDATES = 200  # sooner, no modes have parted
_SHARE, _SHARE_FOR_SLOW_MODES, _SHARE_IN_TIMED_RUNS = 0.02, 0.3, 0.02  # of the work of training, a round
_MOST_ROUNDS = 8
_STRIDES = (1, 2 / 3, 1 / 2, 2 / 5)  # of each round's correction: shrinking strides average the annealing's noise
_GAIN_WORTH_A_ROUND, _CLEARLY_WORSE = 0.02, 0.5
_UPDATES_A_HELD_STEP, _FIRST_LOOK, _LOOKS_WHEN_PARTED = 50, 60, 30
_LEAST_ROWS_KEPT = 64


@dataclass
class ModeKeeper:
    """All that the rest of training knows of modes. Only a final run gets the costly weighing of slow ones."""

    context: Context
    is_final: bool = False

    @property
    def most_updates_between_calls(self) -> float:
        recipe = self.context.training.recipe
        return _UPDATES_A_HELD_STEP if recipe.balancing and recipe.is_endless else math.inf

    @property
    def _has_rows(self) -> bool:
        """A stream that was loaded from a file must gather some again."""
        training = self.context.training
        is_gathering = training.recipe.is_endless and training.modes.anchors is not None
        return len(self.context.rows) >= (min(_LEAST_ROWS_KEPT, training.seen.streamed_rows) if is_gathering else 1)

    def after_updates(self) -> None:
        training = self.context.training
        # Modes of a model with continuous units on both layers are not held apart by saturated units.
        if not training.recipe.balancing or training.learner.model.unbounded_weights.size:
            return
        if training.recipe.is_endless:
            self._hold_shares()
        elif training.finished and training.clock.updates >= LEAST_UPDATES:
            self._settle_far_modes()
            if self.is_final:
                self._settle_slow_modes()

    def renew_anchors(self) -> np.ndarray | None:
        """Hidden states in each of the present model's modes. They began at rows of the data."""
        return drop_anchors(self.context) if self._has_rows else self.context.training.modes.anchors

    def _key(self, *names: str | int) -> int:
        return derive(self.context.training.key, "weighing", self.context.training.clock.updates, *names)

    def _sweeps(self, share: float) -> float:
        training = self.context.training
        work = max(training.work, training.recipe.work_of_trials / 2)
        return share * work / sweep_cost(training.learner.model)

    def _settle_far_modes(self) -> None:
        """A correction can raise a new mode. It is then taken back, and the biases alone are moved."""
        training, best, moves_weights = self.context.training, None, True
        training.modes.lag = 0.0
        for turn in range(_MOST_ROUNDS):
            if not (found := weigh_far_modes(self.context, self._sweeps(_SHARE), self._key(turn), turn > 0)):
                return
            training.modes.lag = training.modes.lag or found.lag
            if best and found.score + found.lag < best.score - _CLEARLY_WORSE:
                now = training.outcome()
                training.shift({name: array - now[name] for name, array in best.model.parameters.items()})
                if not moves_weights:
                    return
                found, moves_weights = best, False
            elif found.is_sharp and not (best and best.score > found.score):
                best = found
            training.shift(found.correction(moves_weights))
            if found.lag < _GAIN_WORTH_A_ROUND:
                return

    def _settle_slow_modes(self) -> None:
        training = self.context.training
        sweeps = self._sweeps(_SHARE_IN_TIMED_RUNS if training.recipe.max_time else _SHARE_FOR_SLOW_MODES)
        for turn, stride in enumerate(_STRIDES):
            if not (found := weigh_slow_modes(self.context, sweeps, self._key("slow", turn))):
                break
            training.shift({name: stride * part for name, part in found.correction(moves_weights=False).items()})
            if found.lag < _GAIN_WORTH_A_ROUND:
                break

    def _hold_shares(self) -> None:
        training, state, updates = (
            self.context.training,
            self.context.training.modes,
            self.context.training.clock.updates,
        )
        if state.lock:
            training.shift(state.lock.correction(training.learner.model))
        if updates < max(state.next_look, _FIRST_LOOK) or not self._has_rows:
            return
        state.lock, state.next_look = None, updates + updates // 2
        if found := weigh_far_modes(self.context, 0, self._key()):
            training.shift(found.correction())
            if found.is_sharp:
                state.next_look = updates + max(_UPDATES_A_HELD_STEP, updates // _LOOKS_WHEN_PARTED)
                state.lock = ShareLock.of(training.learner.model, found.units, found.homes)
