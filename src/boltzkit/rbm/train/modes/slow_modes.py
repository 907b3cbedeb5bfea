"""Evens out the shares of a final model's slow modes, such as the kinds of digit.

Chains cross between these too seldom for the gradient to weigh them, and too often for the mode map to part them.
So clusters of the data stand in for modes, and each is weighed by annealing from a base of its own.
"""

import numpy as np

from boltzkit.compute.random import derive, generator
from boltzkit.rbm.backend.chains import Chains
from boltzkit.rbm.inference.annealing import Path, sweep_cost
from boltzkit.rbm.inference.mode_map import ModeMap, bases_of, k_means, nearest
from boltzkit.rbm.train.modes.balance import GAIN_WORTH_ANOTHER_ROUND, weigh
from boltzkit.rbm.train.state import Context

_SHARE, _SHARE_OF_TIMED_RUNS = 0.3, 0.02  # of the work of training, a round
_STRIDES = (1, 2 / 3, 1 / 2, 2 / 5)  # of each round's correction: shrinking strides average the annealing's noise
_CLUSTERS, _DATA_CELLS, _LEAST_ROWS = 12, 6_000_000, 1000
_PILOTS, _PILOT_STEPS = 8, 250
_LEAST_CHAINS, _MOST_CHAINS = 100, 400  # a cluster
_VARIANCE_OF_SLOW_MODELS = 1.0  # of the pilots' log-weights


def reweigh_slow_modes_if_due(context: Context) -> None:
    training, model = context.training, context.training.learner.model
    if not (training.finished and training.recipe.balancing and model.visible.is_discrete and model.hidden.is_discrete):
        return
    share = _SHARE_OF_TIMED_RUNS if training.recipe.max_time else _SHARE
    sweeps = share * training.work / sweep_cost(model) / _CLUSTERS
    if sweeps >= _LEAST_CHAINS * _PILOT_STEPS and len(context.rows) >= _LEAST_ROWS:
        for turn, stride in enumerate(_STRIDES):
            key = derive(training.key, "polish", training.clock.updates, turn)
            if _reweigh(context, sweeps, stride, key) < GAIN_WORTH_ANOTHER_ROUND:
                break


def _reweigh(context: Context, sweeps: float, stride: float, key: int) -> float:
    """Spend this many sweeps a cluster, and return the nats a row that the shares were off by."""
    training, engine = context.training, context.engine
    model = training.result(np.float32)
    rows = context.rows.sample(max(_LEAST_ROWS, _DATA_CELLS // model.size), key)
    states = rows.take(slice(None)).astype(np.float32)
    centres = k_means(states, generator(key).choice(len(states), _CLUSTERS, replace=False).tolist())
    used, cluster = np.unique(nearest(states, centres), return_inverse=True)
    means, homes = (states, engine.hidden_means(model, states)), np.arange(len(used))
    mode_map = ModeMap(Chains(states), training.base(), centres[used], homes, bases_of(model, means, cluster))
    variances = mode_map.anneal(engine, model, np.repeat(homes, _PILOTS), Path(_PILOT_STEPS), key).variances
    if variances.sum() < _VARIANCE_OF_SLOW_MODELS:
        return 0.0
    path = Path(_PILOT_STEPS).adapted(variances, int(min(2 * variances.sum() * _PILOT_STEPS, sweeps / _LEAST_CHAINS)))
    each = int(min(sweeps / path.n_steps, _MOST_CHAINS))
    found = weigh(engine, model, mode_map, np.bincount(cluster, rows.relative_weights), each, path, key + 1)
    change = found.mixture.best_change(moves_weights=False)
    training.shift({name: stride * part for name, part in change.items()})
    return found.lag
