"""Gives far-apart modes their right shares.

Where chains cannot cross between modes, the gradient says nothing of the modes' weights, which drift by
many nats. Annealing does weigh them. The model is then pictured as a mixture of independent units, one
for each region, and the biases are moved to where that picture's likelihood is greatest: a convex
problem, whose answer leans on the units that differ between modes and are steady within them.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import derive
from boltzkit.rbm.annealing import Annealed, Path, sweep_cost
from boltzkit.rbm.atlas import Atlas, chart
from boltzkit.rbm.model import Model
from boltzkit.rbm.training import Trainer
from boltzkit.rbm.units import Layer

_MOST_ROUNDS = 6
_DATA_CELLS = 4_000_000
_LEAST_CHAINS, _MOST_CHAINS = 128, 2048
_LEAST_STEPS, _MOST_STEPS = 100, 2000
_GAIN_WORTH_ANOTHER_ROUND = 0.05
_NO_ARRIVALS = 2.0  # the log-ratio by which a region that no chain reached is taken to fall short


class Balanced(NamedTuple):
    gain: float
    """In nats a row: how far the chains had fallen behind."""
    work: float


def balance_modes(trainer: Trainer, work: float) -> Balanced:
    """Spend about `work` on each territory in each round."""
    training, engine = trainer.training, trainer.engine
    model, sigma = training.result()
    if model.unbounded_weights.size:  # such a model's modes are not held apart by saturated units
        return Balanced(0, 0)
    rows, cost = (
        trainer.rows.sample(max(1000, _DATA_CELLS // sum(model.weights.shape)), training.key),
        sweep_cost(model),
    )
    states = (rows.take(slice(None)) / sigma).astype(np.float32)
    n_chains = int(np.clip((work / cost) ** 0.5, _LEAST_CHAINS, _MOST_CHAINS))
    path, total, spent = Path(int(np.clip(work / cost / n_chains, _LEAST_STEPS, _MOST_STEPS))), 0.0, 0.0
    for turn in range(_MOST_ROUNDS):
        model, key = training.result().model, derive(training.key, "balance", training.updates, turn)
        atlas = chart(engine, model, trainer.drop_anchors(), key)
        arrived = atlas.population(engine, model, n_chains, path, key)
        spent += len(atlas.territories) * (n_chains * path.n_steps + atlas.SCOUTING_SWEEPS) * cost
        region = atlas.region_of(states)
        members = (region == np.unique(region)[:, None]) * (1.0 if rows.weights is None else rows.weights)
        wanted = members.sum(1) / members.sum()
        log_shares = _measured_shares(atlas, arrived, np.unique(region), wanted)
        gain = float(wanted @ (np.log(wanted) - log_shares))
        if gain > 1e-4:
            both = np.c_[states, engine.hidden_means(model, states.__getitem__, len(states), np.float32)]
            shift = _best_shift(model, members @ both / members.sum(1, keepdims=True), wanted, log_shares)
            training.shift_biases(*np.split(shift, [model.visible.size]))
        total = max(total, gain)
        if gain < _GAIN_WORTH_ANOTHER_ROUND:
            break
        path = path.adapted(arrived.variances, path.n_steps)
    return Balanced(total, spent)


def _measured_shares(atlas: Atlas, arrived: Annealed, regions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The log of each region's share of the model, drawn towards the data's as far as noise explains."""
    region, excess, variance = (
        atlas.region_of(arrived.chains.visible),
        np.full(len(regions), -np.inf),
        np.ones(len(regions)),
    )
    for at, each in enumerate(regions):
        log_weights = arrived.log_weights[(region == each) & np.isfinite(arrived.log_weights)]
        if len(log_weights):
            excess[at], variance[at] = logsumexp(log_weights) - np.log(wanted[at]), np.sum(softmax(log_weights) ** 2)
    reached = np.isfinite(excess)
    if not reached.any():
        return np.asarray(np.log(wanted))
    excess -= np.average(excess[reached], weights=wanted[reached])
    excess[~reached] = np.clip(excess[reached].min(), -_NO_ARRIVALS, 0)
    signal = max(0.0, float(wanted[reached] @ (excess**2 - variance)[reached]))
    log_shares = np.log(wanted) + excess * signal / (signal + variance)
    return np.asarray(log_shares - logsumexp(log_shares))


def _best_shift(model: Model, means: np.ndarray, wanted: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """`means` has a row for each region, and a column for each visible and then each hidden unit."""
    units = Layer(*model.visible.blocks, *model.hidden.blocks)
    fields = units.field_for_mean(means, 2000)
    before, target = units.log_partition(fields).sum(1) - log_shares, wanted @ units.mean(fields)

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        masses = units.log_partition(fields + shift).sum(1) - before
        return float(logsumexp(masses) - shift @ target), softmax(masses) @ units.mean(fields + shift) - target

    return np.asarray(minimize(loss, np.zeros(units.size), jac=True, method="L-BFGS-B", options={"maxiter": 60}).x)
