"""Weighs modes by annealing, beside their shares of the data.

Where chains cannot cross between modes, the gradient says nothing of the modes' weights, which drift by many nats.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.rbm.inference.annealing import Path, sweep_cost
from boltzkit.rbm.inference.mode_map import MAPPING_SWEEPS, bases_of, map_modes
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.modes.anchors import drop_anchors
from boltzkit.rbm.train.modes.mixture import Mixture
from boltzkit.rbm.train.state import Context

_CELLS, _LEAST_ROWS, _SCORED_ROWS = 5_000_000, 2000, 2000
_LEAST_CHAINS, _MOST_CHAINS, _LEAST_STEPS, _MOST_STEPS = 16, 400, 64, 2000  # a mode
_STEPS_A_CHAIN, _LEAST_BENT_STEPS = 16, 200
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
    noise: float
    """The modes' mean squared error in log-mass."""
    path: Path

    @property
    def is_sharp(self) -> bool:
        return self.noise < _SHARP

    def correction(self, moves_weights: bool) -> dict[str, np.ndarray]:
        """The change of parameters that gives each mode its share."""
        if self.lag < _LEAST_LAG:
            return {}
        return self.mixture.best_change(moves_weights)


def weigh(context: Context, sweeps: float, key: int, earlier: Weighing | None = None) -> Weighing | None:
    """Spend about this many sweeps, on a path that an earlier weighing improves. None for a first look at one mode."""
    (training, rows, engine), model = context, context.training.result(np.float32)
    mode_map = map_modes(engine, model, drop_anchors(context), key)
    training.modes.work += MAPPING_SWEEPS * sweep_cost(model)
    if (n_modes := mode_map.n_modes) == 1 and not earlier:
        return None
    rows = rows.sample(max(_LEAST_ROWS, _CELLS // model.size), training.key)
    units, weights = rows.take(slice(None)).astype(np.float32), rows.relative_weights
    homes = mode_map.mode_of(states := model.visible.states_of(units))
    counts, anchors = np.bincount(homes, weights, n_modes), mode_map.anchors
    anchors_homes = mode_map.mode_of(anchors.visible)
    training.modes.keep_spurious(np.asarray(anchors.hidden), anchors_homes, counts == 0)
    if model.visible.is_discrete:  # the rows are many, and so describe each mode better than its few anchors do
        members = np.concatenate([states, anchors.visible])
        means = members, engine.hidden_means(model, members)
        if len(np.unique(groups := np.r_[homes, anchors_homes])) == n_modes:
            mode_map = replace(mode_map, bases=bases_of(model, means, groups))

    n_chains = int(np.clip((sweeps / n_modes / _STEPS_A_CHAIN) ** 0.5, _LEAST_CHAINS, _MOST_CHAINS))
    n_steps = int(np.clip(sweeps / n_chains / n_modes, _LEAST_STEPS, _MOST_STEPS))
    # A bent path takes a call for each mode, which short ones are not worth.
    path = replace(earlier.path if earlier else Path(0), n_steps=n_steps, is_bent=n_steps > _LEAST_BENT_STEPS)
    arrived = mode_map.anneal(engine, model, np.repeat(np.arange(n_modes), n_chains), path, key)
    training.modes.work += n_modes * n_chains * n_steps * sweep_cost(model)
    masses, variances = _mode_masses(arrived.log_weights.reshape(-1, n_chains))

    wanted, log_shares = _believed_shares(masses, variances, counts)
    scored = slice(0, None, -(-len(units) // _SCORED_ROWS))
    score = -np.average(engine.scorer(model).free_energy(states[scored]), weights=weights[scored]) - logsumexp(masses)
    mixture, lag = Mixture(model, mode_map.bases, wanted, log_shares), wanted @ (np.log(wanted) - log_shares)
    figures = float(lag), float(score), float(wanted @ variances)
    return Weighing(model, units, homes, mixture, *figures, path.adapted(arrived.variances, n_steps))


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
