"""Gives far-apart modes their right shares.

Where chains cannot cross between modes, the gradient says nothing of the modes' weights, which drift by
many nats. Annealing does weigh them, and the parameters are then moved to put the weights right.

Gaussian units can part modes by any distance. Chance differences between the chains' and the batch's
counts in each mode then drown the gradient. So such a model is watched as it trains, and once its modes
have parted, the chains are tethered to the batch and balancing alone minds the weights.
"""

import numpy as np

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import derive
from boltzkit.rbm.annealing import Path, sweep_cost
from boltzkit.rbm.atlas import CHARTING_SWEEPS, chart
from boltzkit.rbm.mixture import Mixture
from boltzkit.rbm.trainer import UPDATES_A_WATCHED_RUN, Trainer

_SHARE = 0.02  # of the work of training, for each weighing
_LEAST_UPDATES = 200  # sooner, no modes have parted
_FIRST_LOOK, _LOOKS_WHEN_TETHERED = 150, 40
_MOST_ROUNDS = 6
_DATA_CELLS = 4_000_000
_LEAST_CHAINS, _MOST_CHAINS = 16, 256  # a territory
_LEAST_STEPS, _MOST_STEPS = 64, 2000
_GAIN_WORTH_ANOTHER_ROUND = 0.02
_MOST_GAIN_BY_WEIGHTS = 10  # larger moves of the weights make new modes


def balance_if_due(trainer: Trainer) -> None:
    training = trainer.training
    # Modes of a model with continuous units on both layers are not held apart by saturated units.
    if not training.recipe.balancing or training.learner.model.unbounded_weights.size:
        return
    if training.finished and training.updates >= _LEAST_UPDATES:
        _settle(trainer)
    elif training.is_watched and training.updates >= max(training.next_look, _FIRST_LOOK):
        _look(trainer)


def _look(trainer: Trainer) -> None:
    training = trainer.training
    gain = _balance(trainer, 0, derive(training.key, "look", training.updates))
    if gain > training.recipe.tethering_lag:
        training.tether()
    planned = training.updates / training.progress
    pause = max(UPDATES_A_WATCHED_RUN, planned / _LOOKS_WHEN_TETHERED) if training.is_tethered else training.updates / 2
    training.next_look = training.updates + int(pause)


def _settle(trainer: Trainer) -> None:
    training, model = trainer.training, trainer.training.learner.model
    sweeps = _SHARE * training.updates * training.recipe.work_of_update(model.visible.size) / sweep_cost(model)
    training.lag = 0.0
    for turn in range(_MOST_ROUNDS):
        gain = _balance(trainer, sweeps, derive(training.key, "balance", training.updates, turn))
        training.lag = max(training.lag, gain)
        if gain < _GAIN_WORTH_ANOTHER_ROUND:
            break


def _balance(trainer: Trainer, sweeps: float, key: int) -> float:
    """Return the nats a row that the shares were off by."""
    training, engine = trainer.training, trainer.engine
    model, sigma = training.result(np.float32)
    atlas = chart(engine, model, trainer.drop_anchors(), key)
    training.balancing_work += CHARTING_SWEEPS * sweep_cost(model)
    if atlas.n_territories == 1:
        return 0.0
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
        change = Mixture(model, atlas.bases, wanted, log_shares).best_change(gain < _MOST_GAIN_BY_WEIGHTS)
        training.shift(change._asdict())
    training.balancing_work += len(homes) * path.n_steps * sweep_cost(model)
    return gain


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
