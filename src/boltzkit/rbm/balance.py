"""Gives far-apart modes their right shares.

Where chains cannot cross between modes, the gradient says nothing of the modes' weights, which drift by
many nats. Annealing does weigh them. The model is then pictured as a mixture of independent units, one
for each territory, and the biases are moved to where that picture's likelihood is greatest: a convex
problem, whose answer leans on the units that differ between modes and are steady within them.
"""

import numpy as np
from scipy.optimize import minimize

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import derive
from boltzkit.rbm.annealing import Path, sweep_cost
from boltzkit.rbm.atlas import CHARTING_SWEEPS, Atlas, chart
from boltzkit.rbm.model import Model
from boltzkit.rbm.trainer import Trainer
from boltzkit.rbm.units import Layer

_SHARE = 0.02  # of the work of training, for each weighing
_LEAST_UPDATES = 200  # sooner, no modes have parted
_MOST_ROUNDS = 5
_DATA_CELLS = 4_000_000
_LEAST_CHAINS, _MOST_CHAINS = 16, 256  # a territory
_LEAST_STEPS, _MOST_STEPS = 64, 2000
_GAIN_WORTH_ANOTHER_ROUND = 0.02


def balance_if_due(trainer: Trainer) -> float:
    """Balance at the end of a plan that asks for it, and return the work spent."""
    training = trainer.training
    if not (training.recipe.balancing and training.finished and training.updates >= _LEAST_UPDATES):
        return 0.0
    # Modes of a model with continuous units on both layers are not held apart by saturated units.
    if training.learner.model.unbounded_weights.size:
        return 0.0
    cost = sweep_cost(training.learner.model)
    work = training.updates * training.recipe.work_of_update(training.learner.model.visible.size)
    sweeps, spent, training.lag = work * _SHARE / cost, 0.0, 0.0
    for turn in range(_MOST_ROUNDS):
        gain, used = _balance(trainer, sweeps, derive(training.key, "balance", training.updates, turn))
        spent, training.lag = spent + used * cost, max(training.lag, gain)
        if gain < _GAIN_WORTH_ANOTHER_ROUND:
            break
    return spent


def _balance(trainer: Trainer, sweeps: float, key: int) -> tuple[float, float]:
    """Return the nats a row that the shares were off by, and the sweeps used."""
    training, engine = trainer.training, trainer.engine
    model, sigma = training.result(np.float32)
    atlas = chart(engine, model, trainer.drop_anchors(), key)
    if atlas.n_territories == 1:
        return 0.0, CHARTING_SWEEPS
    rows = trainer.rows.sample(max(2000, _DATA_CELLS // sum(model.weights.shape)), training.key)
    territory = atlas.territory_of((rows.take(slice(None)) / sigma).astype(np.float32))
    counts = np.bincount(
        territory, None if rows.weights is None else rows.weights / rows.weights.mean(), len(atlas.bases[0])
    )
    n_chains = int(np.clip((sweeps / atlas.n_territories / 4) ** 0.5, _LEAST_CHAINS, _MOST_CHAINS))
    homes = np.repeat(np.arange(atlas.n_territories), n_chains)
    path = Path(int(np.clip(sweeps / len(homes), _LEAST_STEPS, _MOST_STEPS)))
    log_weights = atlas.anneal(engine, model, homes, path, key).log_weights.reshape(-1, n_chains)
    wanted, log_shares = _shares(log_weights, counts)
    gain = float(wanted @ (np.log(wanted) - log_shares))
    if gain > 1e-4:
        training.shift_biases(*np.split(_best_shift(model, atlas, wanted, log_shares), [model.visible.size]))
    return gain, CHARTING_SWEEPS + len(homes) * path.n_steps


def _shares(log_weights: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each territory's share of the data, and the log of its share of the model.

    The second is drawn towards the first as far as noise explains.
    """
    reached = np.isfinite(log_weights).any(1)
    log_weights = np.where(reached[:, None], np.maximum(log_weights, -1e300), 0)
    masses, variance = logsumexp(log_weights), np.sum(softmax(log_weights) ** 2, axis=1) - 1 / log_weights.shape[1]
    wanted, trusted = (counts + 0.1) / np.sum(counts + 0.1), reached & (counts > 0)
    if not trusted.any():
        return wanted, np.log(wanted)
    excess = masses - np.log(wanted)
    excess = np.where(reached, excess - np.average(excess[trusted], weights=wanted[trusted]), 0)
    # A mode without data needs no lifting, however light it is.
    wanted = np.where(counts > 0, wanted, wanted * np.exp(np.clip(excess, -50, 0)))
    excess = np.where(counts > 0, excess, np.maximum(excess, 0))
    log_shares = np.log(wanted) + excess * excess**2 / (excess**2 + np.maximum(variance, 1e-9))
    return wanted / wanted.sum(), log_shares - logsumexp(log_shares)


def _best_shift(model: Model, atlas: Atlas, wanted: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """Of each visible and then each hidden bias."""
    units, fields = Layer(*model.visible.blocks, *model.hidden.blocks), np.concatenate(atlas.bases, axis=1)
    before, target = units.log_partition(fields).sum(1) - log_shares, wanted @ units.mean(fields)

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        masses = units.log_partition(fields + shift).sum(1) - before
        return float(logsumexp(masses) - shift @ target), softmax(masses) @ units.mean(fields + shift) - target

    return np.asarray(minimize(loss, np.zeros(units.size), jac=True, method="L-BFGS-B", options={"maxiter": 40}).x)
