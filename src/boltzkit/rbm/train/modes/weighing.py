"""Weighs modes by annealing, beside their shares of the data.

Where chains cannot cross between modes, the gradient says nothing of the modes' weights, which drift by many nats.
"""

import math
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import generator
from boltzkit.rbm.backend.chains import Chains
from boltzkit.rbm.inference.annealing import Path, sweep_cost
from boltzkit.rbm.inference.mode_map import MAPPING_SWEEPS, ModeMap, bases_of, k_means, map_modes, nearest
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.modes.anchors import drop_anchors
from boltzkit.rbm.train.modes.mixture import Mixture
from boltzkit.rbm.train.state import Context

_CELLS, _LEAST_ROWS, _SCORED_ROWS = 5_000_000, 2000, 2000
_LEAST_CHAINS, _MOST_CHAINS, _LEAST_STEPS, _MOST_STEPS = 16, 400, 64, 2000  # a mode
_CLUSTERS, _LEAST_ROWS_TO_CLUSTER = 12, 1000
_PILOTS, _PILOT_STEPS, _LEAST_SLOW_CHAINS = 8, 250, 100
_VARIANCE_OF_SLOW_MODELS = 1.0  # of the pilots' log-weights
_NOTHING = -1e12  # the log-weight of a chain that left its mode
_SHARP = 0.5
_LEAST_LAG = 1e-4


class Weighing(NamedTuple):
    model: Model
    units: np.ndarray
    homes: np.ndarray
    """The mode of each of those rows."""
    mixture: Mixture
    lag: float
    """The nats a row that the shares are off by."""
    score: float
    is_sharp: bool
    """Whether annealing weighs these modes well."""
    is_masked: bool

    def correction(self, moves_weights: bool = True) -> dict[str, np.ndarray]:
        """The change of parameters that gives each mode its share."""
        if self.lag < _LEAST_LAG:
            return {}
        return self.mixture.best_change(moves_weights and not self.is_masked)


def weigh_far_modes(context: Context, sweeps: float, key: int, even_one: bool = False) -> Weighing | None:
    """Those that the mode map tells apart; None if there is but one."""
    training, model = context.training, context.training.result(np.float32)
    mode_map = map_modes(context.engine, model, drop_anchors(context), key)
    training.modes.work += MAPPING_SWEEPS * sweep_cost(model)
    if mode_map.n_modes == 1 and not even_one:
        return None
    n_chains = int(np.clip((sweeps / mode_map.n_modes / 4) ** 0.5, _LEAST_CHAINS, _MOST_CHAINS))
    path = Path(int(np.clip(sweeps / n_chains / mode_map.n_modes, _LEAST_STEPS, _MOST_STEPS)), is_bent=True)
    found = _weigh(context, model, mode_map, n_chains, path, key)
    is_empty, anchors = np.bincount(found.homes, minlength=mode_map.n_modes) == 0, mode_map.anchors
    training.modes.keep_spurious(np.asarray(anchors.hidden), mode_map.mode_of(anchors.visible), is_empty)
    return found


def weigh_slow_modes(context: Context, sweeps: float, key: int) -> Weighing | None:
    """Chains cross between these, such as the kinds of digit, too often for the mode map and too seldom to learn from.

    So clusters of the data stand in for them. None if chains mix well, or if the sweeps are too few to tell.
    """
    training, engine, model = context.training, context.engine, context.training.result(np.float32)
    sweeps /= _CLUSTERS
    is_affordable = sweeps >= _LEAST_SLOW_CHAINS * _PILOT_STEPS and len(context.rows) >= _LEAST_ROWS_TO_CLUSTER
    if not (is_affordable and model.visible.is_discrete and model.hidden.is_discrete):
        return None
    states = _some_rows(context, key)[0]
    centres = k_means(states, generator(key).choice(len(states), _CLUSTERS, replace=False).tolist())
    used, cluster = np.unique(nearest(states, centres), return_inverse=True)
    means, homes = (states, engine.hidden_means(model, states)), np.arange(len(used))
    mode_map = ModeMap(Chains(states), training.base(), centres[used], homes, bases_of(model, means, cluster))
    variances = mode_map.anneal(
        engine, model, np.repeat(homes, _PILOTS), Path(_PILOT_STEPS, is_bent=True), key + 1
    ).variances
    if variances.sum() < _VARIANCE_OF_SLOW_MODELS:
        return None
    n_steps = int(min(2 * variances.sum() * _PILOT_STEPS, sweeps / _LEAST_SLOW_CHAINS))
    n_chains = int(min(sweeps / n_steps, _MOST_CHAINS))
    return _weigh(context, model, mode_map, n_chains, Path(_PILOT_STEPS, is_bent=True).adapted(variances, n_steps), key)


def _some_rows(context: Context, key: int) -> tuple[np.ndarray, np.ndarray]:
    """Their units and weights."""
    rows = context.rows.sample(max(_LEAST_ROWS, _CELLS // context.training.learner.model.size), key)
    return rows.take(slice(None)).astype(np.float32), rows.relative_weights


def _weigh(context: Context, model: Model, mode_map: ModeMap, n_chains: int, path: Path, key: int) -> Weighing:
    """Anneal `n_chains` in each mode."""
    (training, _, engine), (units, weights) = context, _some_rows(context, key)
    starts = np.repeat(np.arange(mode_map.n_modes), n_chains)
    training.modes.work += len(starts) * path.n_steps * sweep_cost(model)
    masses, variances = _mode_masses(
        mode_map.anneal(engine, model, starts, path, key).log_weights.reshape(-1, n_chains)
    )
    homes = mode_map.mode_of(states := model.visible.states_of(units))
    wanted, log_shares = _believed_shares(masses, variances, np.bincount(homes, weights, mode_map.n_modes))
    scored = slice(0, None, -(-len(units) // _SCORED_ROWS))
    score = -np.average(engine.scorer(model).free_energy(states[scored]), weights=weights[scored]) - logsumexp(masses)
    mixture, lag = Mixture(model, mode_map.bases, wanted, log_shares), float(wanted @ (np.log(wanted) - log_shares))
    is_sharp, is_masked = bool(wanted @ variances < _SHARP), training.learner.mask is not None
    return Weighing(model, units, homes, mixture, lag, float(score), is_sharp, is_masked)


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
