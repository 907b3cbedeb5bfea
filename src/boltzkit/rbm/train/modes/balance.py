"""Gives far-apart modes their right shares.

Where chains cannot cross between modes, the gradient says nothing of the modes' weights, which drift by
many nats. Annealing does weigh them, and the parameters are then moved to put the weights right.

Gaussian units can part modes by any distance. Chance differences between the chains' and the batch's
counts in each mode then drown the gradient. So such a model is watched as it trains, and once its modes
have parted, the chains restart at the batch and balancing alone minds the weights. A stream has no
end at which to settle, so it is watched whatever its units.
"""

import math
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import derive
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import Path, sweep_cost
from boltzkit.rbm.inference.mode_map import MAPPING_SWEEPS, ModeMap, map_modes
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.modes.anchors import drop_anchors
from boltzkit.rbm.train.modes.mixture import Mixture
from boltzkit.rbm.train.modes.share_lock import ShareLock
from boltzkit.rbm.train.state import Context, Training

_SHARE = 0.02  # of the work of training, for each weighing
UPDATES_A_WATCHED_RUN = 50
LEAST_UPDATES = 200  # sooner, no modes have parted
_FIRST_LOOK, _LOOKS_WHEN_PARTED, _LOOKS_A_CHECK = 150, 30, 3
_FIRST_LOOK_AT_A_STREAM = 60  # its rate does not rise gradually
_CLEARLY_BETTER = 0.5
_MOST_ROUNDS = 8
_NOTHING = -1e12  # the log-weight of a chain that left its mode
_SHARP, _SCORED_ROWS = 0.5, 2000
_DATA_CELLS = 4_000_000
_LEAST_CHAINS, _MOST_CHAINS = 16, 256  # a mode
_LEAST_STEPS, _MOST_STEPS = 64, 2000
GAIN_WORTH_ANOTHER_ROUND = 0.02
_MOST_GAIN_BY_WEIGHTS = 10  # larger moves of the weights make new modes


def is_watched(training: Training) -> bool:
    return training.recipe.balancing and (training.recipe.is_endless or not training.learner.model.visible.is_discrete)


def balance_if_due(context: Context) -> None:
    training = context.training
    # Modes of a model with continuous units on both layers are not held apart by saturated units.
    if not training.recipe.balancing or training.learner.model.unbounded_weights.size:
        return
    first_look = _FIRST_LOOK_AT_A_STREAM if training.recipe.is_endless else _FIRST_LOOK
    if training.finished and training.clock.updates >= LEAST_UPDATES:
        _settle(context)
    elif is_watched(training) and training.clock.updates >= max(training.modes.next_look, first_look):
        _look(context)


def _look(context: Context) -> None:
    training, state = context.training, context.training.modes
    lag, is_sharp = _balance(context, 0, derive(training.key, "look", training.clock.updates))
    if is_sharp and lag > training.recipe.restarting_lag:
        state.restarts_at_batch = True
    state.n_looks += 1
    if state.restarts_at_batch and state.n_looks % _LOOKS_A_CHECK == 0:  # so that a balanced model is scored
        _balance(context, 0, derive(training.key, "check", training.clock.updates))
    planned = training.clock.updates / (1 if training.recipe.is_endless else training.clock.progress)
    pause = (
        max(UPDATES_A_WATCHED_RUN, planned / _LOOKS_WHEN_PARTED)
        if state.restarts_at_batch
        else training.clock.updates / 2
    )
    state.next_look = training.clock.updates + int(pause)


def _settle(context: Context) -> None:
    """Balance until little is gained. A change can raise a new mode, so the best model seen may be an earlier one."""
    training, state = context.training, context.training.modes
    sweeps, state.lag = _SHARE * training.work / sweep_cost(training.learner.model), 0.0
    for turn in range(_MOST_ROUNDS):
        lag, _ = _balance(context, sweeps, derive(training.key, "balance", training.clock.updates, turn))
        state.lag = max(state.lag, lag)
        if is_settled := lag < GAIN_WORTH_ANOTHER_ROUND:
            break
    if state.best and (not is_settled or state.best_score > state.last_score + _CLEARLY_BETTER):
        training.shift({name: best - training.outcome()[name] for name, best in state.best.items()})
        state.last_score = state.best_score
    state.best, state.best_score = {}, -math.inf


def _balance(context: Context, sweeps: float, key: int) -> tuple[float, bool]:
    """Return the nats a row that the shares were off by, and whether annealing weighs these modes well."""
    training, engine, state = context.training, context.engine, context.training.modes
    model = training.result(np.float32)
    if training.modes.reservoir:
        training.modes.reservoir.lock = None
    mode_map = map_modes(engine, model, drop_anchors(context), key)
    state.work += MAPPING_SWEEPS * sweep_cost(model)
    if mode_map.n_modes == 1 and not state.best:  # with an earlier best, it must be scored against that
        return 0.0, False
    rows = context.rows.sample(max(2000, _DATA_CELLS // model.size), training.key)
    units, weights = rows.take(slice(None)), rows.relative_weights
    states = model.visible.states_of(units).astype(np.float32)
    counts = np.bincount(homes := mode_map.mode_of(states), weights, mode_map.n_modes)
    state.keep_spurious(np.asarray(mode_map.anchors.hidden), mode_map.mode_of(mode_map.anchors.visible), counts == 0)
    n_chains = int(np.clip((sweeps / mode_map.n_modes / 4) ** 0.5, _LEAST_CHAINS, _MOST_CHAINS))
    path = Path(int(np.clip(sweeps / n_chains / mode_map.n_modes, _LEAST_STEPS, _MOST_STEPS)))
    state.work += n_chains * mode_map.n_modes * path.n_steps * sweep_cost(model)
    found = weigh(engine, model, mode_map, counts, n_chains, path, key)
    log_masses = -engine.scorer(model).free_energy(states[:_SCORED_ROWS]) - model.visible.log_scale.sum()
    score = np.average(log_masses, weights=weights[:_SCORED_ROWS]) - found.log_partition
    state.note_score(float(score), training.outcome(), may_keep=found.is_sharp and not training.recipe.is_endless)
    if found.lag > 1e-4:
        moves_weights = found.lag < _MOST_GAIN_BY_WEIGHTS and training.learner.mask is None
        training.shift(found.mixture.best_change(moves_weights))
    if training.modes.reservoir and found.is_sharp and np.count_nonzero(counts) > 1:
        training.modes.reservoir.lock = ShareLock.of(training.learner.model, units, homes)
    return found.lag, found.is_sharp


class Weighing(NamedTuple):
    mixture: Mixture
    lag: float
    """The nats a row that the shares are off by."""
    log_partition: float
    is_sharp: bool


def weigh(
    engine: Engine, model: Model, mode_map: ModeMap, counts: np.ndarray, n_chains: int, path: Path, key: int
) -> Weighing:
    """Anneal `n_chains` in each mode, and set the masses beside the modes' counts of rows."""
    homes = np.repeat(np.arange(mode_map.n_modes), n_chains)
    log_weights = mode_map.anneal(engine, model, homes, path, key).log_weights.reshape(-1, n_chains)
    masses, variances = _mode_masses(log_weights)
    wanted, log_shares = _believed_shares(masses, variances, counts)
    mixture, lag = Mixture(model, mode_map.bases, wanted, log_shares), float(wanted @ (np.log(wanted) - log_shares))
    return Weighing(mixture, lag, float(logsumexp(masses)), bool(wanted @ variances < _SHARP))


def _mode_masses(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's log-mass, and its squared error, which includes the bias of very uneven weights."""
    n, log_weights = log_weights.shape[1], np.maximum(log_weights, _NOTHING)
    arrivals = (row[row > _NOTHING] for row in log_weights)
    spreads = np.array([(row.max() - np.median(row)) / 1.8 if len(row) else 0 for row in arrivals])
    bias = np.maximum(spreads**2 / 2 - math.log(n), 0)
    return logsumexp(log_weights) - math.log(n), np.sum(softmax(log_weights) ** 2, axis=1).clip(max=1) - 1 / n + bias**2


def _believed_shares(masses: np.ndarray, variances: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's share of the data, and the log of its share of the model.

    The second is drawn towards the first as far as noise explains.
    """
    reached = masses > _NOTHING / 2
    wanted, trusted = (counts + 0.1) / np.sum(counts + 0.1), reached & (counts > 0)
    if not trusted.any():
        return wanted, np.log(wanted)
    excess = masses - np.log(wanted)
    excess = np.where(reached, excess - np.average(excess[trusted], weights=wanted[trusted]), 0)
    # A mode without data needs no lifting, however light it is.
    wanted = np.where(counts > 0, wanted, wanted * np.exp(np.clip(excess, -50, 0)))
    excess = np.where(counts > 0, excess, np.maximum(excess, 0))
    log_shares = np.log(wanted) + excess * excess**2 / (excess**2 + np.maximum(variances, 1e-9))
    return wanted / wanted.sum(), log_shares - logsumexp(log_shares)
