"""The step that all training takes: some consecutive updates. It changes the state in place, since that is large."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.backend.shared_updater import own_rows
from boltzkit.rbm.backend.update import SQUARE_DECAY, Run
from boltzkit.rbm.data.rows import Rows, readable
from boltzkit.rbm.inference.ladder import rejection_rates, respaced
from boltzkit.rbm.model import Base
from boltzkit.rbm.train.feed import Batches
from boltzkit.rbm.train.recipe import SWEEPS_TO_FILL_GAPS, SWEEPS_TO_FORGET, at_epochs, betas_of
from boltzkit.rbm.train.state import Training
from boltzkit.rbm.train.trajectory import Trajectory

_MOST_UNBOUNDED_NORM = 0.99
_MOST_BOUNDED_STEP, _MOST_LOG_SIGMA, _MOST_BIAS = 25.0, 10.0, 1e9


class DivergenceError(ValueError):
    """The learning rate was too high."""

    @classmethod
    def of(cls, training: Training, outcome: str) -> DivergenceError:
        rate = training.recipe.learning_rate
        return cls(f'Training {outcome} with learning_rate={rate}. Lower it, or leave it at "auto".')


class Diagnostics(NamedTuple):
    learning_rate: float = 0.0


class Gaps:
    """Rows in memory, whose gaps hold the latest draws of each row's own chain."""

    def __init__(self, training: Training, rows: Rows) -> None:
        self.rows = rows.expanded()
        self.places, kept = np.isnan(self.rows.values), training.gap_values
        if kept is None or len(kept) != self.places.sum():
            kept = np.broadcast_to(training.learner.visible_offset, self.places.shape)[self.places]
        self.rows.values[self.places] = kept

    def values(self) -> np.ndarray:
        return np.asarray(self.rows.values[self.places])


def step(
    training: Training, engine: Engine, batches: Batches, epochs: np.ndarray, progress: np.ndarray, gaps: Gaps | None
) -> Diagnostics:
    """Make an update for each batch. `epochs` and `progress` say where in the plan each falls."""
    recipe, steps = training.recipe, training.clock.updates + np.arange(batches.size)
    batches = _with_gaps_drawn(training, engine, batches, gaps) if batches.rows.has_gaps else batches
    if recipe.method == "trajectory" and not training.trajectory:
        training.trajectory = Trajectory.begin(engine, training.learner, derive(training.key, "trajectory"))
    training.is_mid_step = True
    swaps = _update(training, engine, batches, _rates(training, epochs, progress, steps))
    _refuse_divergence(training, float((rates := at_epochs(recipe.learning_rate, epochs)).max()))
    _keep_normalisable(training)
    if training.trajectory:
        training.trajectory.follow(engine, training.learner, recipe.k, derive(training.key, "swaps", int(steps[0])))
    training.is_mid_step = False
    if recipe.sparsity_target:
        training.sparsity.press(training.learner.activity.mean(), recipe.sparsity_target, recipe.most_sparsity_gain)
    if recipe.rungs > 2:
        sweeps = batches.size * recipe.k
        wanted = respaced(training.ladder, rejection_rates(swaps, recipe.rungs, sweeps))
        training.ladder = training.ladder + min(0.5, sweeps / 200) * (wanted - training.ladder)
    if progress[-1] > 1 - recipe.averaging:
        training.averages.add(training.learner.model.parameters)
    return Diagnostics(float((recipe.decay(progress, steps) * rates).mean()))


def _rates(training: Training, epochs: np.ndarray, progress: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """As `Run.rates`."""
    recipe = training.recipe
    decay, momentum = recipe.decay(progress, steps), at_epochs(recipe.momentum, epochs)
    if recipe.optimizer == "adam":  # both of its bias corrections, and the scale of its first moment
        age = steps + 1 - training.optimizer_born
        decay = decay * (1 - momentum) / (1 - momentum**age) * np.sqrt(1 - SQUARE_DECAY**age)
    decay = decay * (training.trajectory.rate_factor if training.trajectory else 1)
    rates = (decay * at_epochs(rate, epochs) for rate in (recipe.learning_rate, recipe.sigma_learning_rate))
    ramp = recipe.l1_ramp(progress, steps)
    return np.array([*rates, momentum, recipe.l1 * ramp, recipe.l1_squared * ramp]).T


def _update(training: Training, engine: Engine, batches: Batches, rates: np.ndarray) -> np.ndarray:
    recipe, rows, updater = training.recipe, batches.rows, training.updater(engine)
    model, needs_base = training.learner.model, recipe.method in ("gibbs", "tempering")
    base = training.base() if needs_base else Base(model.visible_bias, model.hidden_bias)
    sweeps = betas_of(recipe.method, recipe.k), training.ladder, base, derive(training.key, "updates")
    # A device keeps the array that it was last given, and would miss fresh draws in the gaps.
    direct = rows.is_direct and (engine.device.is_numpy or not rows.has_gaps)
    stride = batches.size if direct else max(1, 4 * rows.piece // recipe.batch_size)
    own, done = Batches(rows, *own_rows(batches.order, batches.starts, engine.ranks)), 0
    updater.begin()
    for _, picks, starts in own.runs(0, stride):
        source = rows.view if direct else readable(rows.take(picks))
        picks = rows.locate(picks) if direct else np.arange(len(picks))
        when = training.clock.updates + done, training.sparsity.gain
        with np.errstate(all="ignore"):
            updater.run(Run(source, picks, starts, rates[done : done + stride], *sweeps, *when))
        done += stride
    return updater.end()


def _with_gaps_drawn(training: Training, engine: Engine, batches: Batches, gaps: Gaps | None) -> Batches:
    """Move each row's own chain on, with its known cells clamped. A stream's rows start afresh."""
    rows, order, model = batches.rows, batches.order, training.learner.model
    if gaps and rows is gaps.rows:
        places, sweeps = gaps.places, SWEEPS_TO_FILL_GAPS
    else:
        rows, order, sweeps = rows.subset(order).expanded(), np.arange(len(order)), SWEEPS_TO_FORGET
        np.copyto(rows.values, training.learner.visible_offset, where=(places := np.isnan(rows.values)))
    numbers = np.unique(order)
    if len(numbers := numbers[places[numbers].any(1)]):
        known, values = ~places[numbers], rows.values[numbers]
        plan = SweepPlan(np.ones(sweeps + 1), derive(training.key, "gaps", training.clock.updates), known=known)
        drawn = engine.run_chains(replace(model), Chains(model.visible.states_of(values)), plan).chains
        rows.values[numbers] = np.where(known, values, drawn.visible * model.visible.scale.astype(np.float32))
    return Batches(rows, order, batches.starts)


def _refuse_divergence(training: Training, rate: float) -> None:
    model = training.learner.model
    are_small = all(np.abs(array).max() < _MOST_BIAS for name, array in model.parameters.items() if name != "weights")
    # Bounded units never overflow, but one step of this size already saturates them.
    if not (are_small and model.visible.log_scale.max() < _MOST_LOG_SIGMA) or rate > _MOST_BOUNDED_STEP:
        raise DivergenceError.of(training, "diverged")


def _keep_normalisable(training: Training) -> None:
    """Cut the singular values that are too large. That would fill a mask's zeros, so there all weights shrink."""
    learner, model = training.learner, training.learner.model
    if not (weights := model.unbounded_weights).size:
        return
    most = _MOST_UNBOUNDED_NORM / max(1, model.visible.tail_widths.max() * model.hidden.tail_widths.max())
    tall, before = weights if weights.shape[0] >= weights.shape[1] else weights.T, weights.copy()
    with serial_blas():
        squares, axes = np.linalg.eigh(tall.T @ tall)
        excess = 1 - most / np.sqrt(np.maximum(squares, most**2))
        axes, excess = axes[:, excess > 1e-7], excess[excess > 1e-7]
        tall -= (tall @ axes * excess) @ axes.T if learner.mask is None else tall * excess.max(initial=0)
        if training.recipe.fit_intercept:
            model.visible_bias[model.visible.continuous] += (before - weights) @ learner.activity
