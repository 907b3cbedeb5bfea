"""When the modes are weighed: at the end of a plan, and now and then in a stream, which has no end."""

import math
from dataclasses import dataclass

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.rbm.inference.annealing import sweep_cost
from boltzkit.rbm.train.modes.anchors import drop_anchors
from boltzkit.rbm.train.modes.share_lock import ShareLock
from boltzkit.rbm.train.modes.weighing import Weighing, weigh
from boltzkit.rbm.train.state import Context

LEAST_UPDATES = 200  # sooner, no modes have parted
_QUICK_SHARE, _THOROUGH_SHARE = 0.02, 0.25  # of the work of training, a round
_TIMED_RUNS_DIVISOR, _LEAST_THOROUGH_SWEEPS = 12, 3e5
_MOST_ROUNDS, _MOST_THOROUGH_ROUNDS = 8, 4
_GAIN_WORTH_A_ROUND, _CLEARLY_WORSE = 0.02, 0.5
_UPDATES_A_HELD_STEP, _FIRST_LOOK, _LOOKS_WHEN_PARTED = 50, 60, 30
_LEAST_ROWS_KEPT = 64


@dataclass
class ModeKeeper:
    """All that the rest of training knows of modes. Only a final run has them weighed thoroughly."""

    context: Context
    is_final: bool = False
    is_unsure: bool = False
    """Whether the modes were too slow for a quick weighing to tell anything."""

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
            found = self._settle_quickly()
            if found and self.is_final:
                self._settle_thoroughly(found)

    def renew_anchors(self) -> np.ndarray | None:
        """Hidden states in each of the present model's modes. They began at rows of the data."""
        return drop_anchors(self.context) if self._has_rows else self.context.training.modes.anchors

    def _key(self, *names: str | int) -> int:
        return derive(self.context.training.key, "weighing", self.context.training.clock.updates, *names)

    def _sweeps(self, share: float) -> float:
        training = self.context.training
        return share * max(training.work, training.recipe.work_of_trials / 2) / sweep_cost(training.learner.model)

    def _may_move_weights(self, found: Weighing) -> bool:
        """They would learn a rough weighing's noise, and break a mask."""
        return found.is_sharp and self.context.training.learner.mask is None

    def _settle_quickly(self) -> Weighing | None:
        """A correction can raise a new mode. It is then taken back, and the biases alone are moved."""
        training, found, best, has_failed = self.context.training, None, None, False
        training.modes.lag = 0.0
        for turn in range(_MOST_ROUNDS):
            found = weigh(self.context, self._sweeps(_QUICK_SHARE), self._key(turn), found)
            self.is_unsure = bool(found and not found.is_sharp and found.lag < found.noise)
            if not found or self.is_unsure:
                break
            training.modes.lag = training.modes.lag or found.lag
            if best and found.score + found.lag < best.score - _CLEARLY_WORSE:
                now = training.outcome()
                training.shift({name: array - now[name] for name, array in best.model.parameters.items()})
                if has_failed:
                    break
                found, has_failed = best, True
            elif found.is_sharp and not (best and best.score > found.score):
                best = found
            training.shift(found.correction(self._may_move_weights(found) and not has_failed))
            if found.lag < max(_GAIN_WORTH_A_ROUND, found.noise):
                break
        return found

    def _settle_thoroughly(self, found: Weighing) -> None:
        """Shrinking strides average out the annealing's noise."""
        training = self.context.training
        sweeps = self._sweeps(_THOROUGH_SHARE / (_TIMED_RUNS_DIVISOR if training.recipe.max_time else 1))
        for turn in range(_MOST_THOROUGH_ROUNDS if sweeps > _LEAST_THOROUGH_SWEEPS else 0):
            found = weigh(self.context, sweeps, self._key("thorough", turn), found) or found
            stride = 1 if found.lag > max(1, found.noise) else 2 / (2 + turn)
            training.shift({name: stride * part for name, part in found.correction(moves_weights=False).items()})
            if found.lag < _GAIN_WORTH_A_ROUND:
                break

    def _hold_shares(self) -> None:
        training = self.context.training
        state, updates = training.modes, training.clock.updates
        if state.lock:
            training.shift(state.lock.correction(training.learner.model))
        if updates < max(state.next_look, _FIRST_LOOK) or not self._has_rows:
            return
        state.lock, state.next_look = None, updates + updates // 2
        if found := weigh(self.context, 0, self._key()):
            training.shift(found.correction(self._may_move_weights(found)))
            if found.is_sharp:
                state.next_look = updates + max(_UPDATES_A_HELD_STEP, updates // _LOOKS_WHEN_PARTED)
                state.lock = ShareLock.of(training.learner.model, found.units, found.homes)
