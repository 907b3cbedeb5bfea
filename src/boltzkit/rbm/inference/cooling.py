"""Rows from p(v)^power, for any power above 0.

A whole power is itself an RBM's. Others are reached from the nearest such model by sequential Monte Carlo: the
power moves in steps that keep the weights even, and that model's sweeps serve as Metropolis proposals.
"""

from collections.abc import Callable

import numpy as np

from boltzkit.compute.arrays import softmax
from boltzkit.compute.random import derive, generator
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference import sampling
from boltzkit.rbm.inference.annealing import resample
from boltzkit.rbm.inference.mode_map import ModeMap
from boltzkit.rbm.model import Model

LEAST_TEMPERATURE = 0.01
_LEAST_POPULATION = 1000
_SPREAD_A_STAGE, _MOST_STAGES = 0.3, 300  # the deviation of a stage's log-weights
_MOVES_A_STAGE, _MOST_PROPOSALS = 3, 100  # accepted ones, on average


def sample(
    engine: Engine,
    model: Model,
    mode_map_of: Callable[[Model], ModeMap],
    power: float,
    n_samples: int,
    method: str,
    n_steps: int | None,
    key: int,
) -> np.ndarray:
    """States of `model`."""
    if (
        power != 1
        and method == "auto"
        and (exact := sampling.by_listing(engine, model, power, n_samples, key)) is not None
    ):
        return exact
    whole = max(1, round(power))
    nearest, is_whole = model.cooled(whole) if whole > 1 else model, np.isclose(power, whole, rtol=1e-9)
    count = n_samples if is_whole else max(n_samples, _LEAST_POPULATION)
    states = sampling.sample(engine, nearest, lambda: mode_map_of(nearest), count, method, n_steps, key)
    if not is_whole:
        states = _reweighted(engine, nearest, states.astype(np.float32), power / whole - 1, key)[:n_samples]
    return states if nearest is model else np.asarray(states * (nearest.visible.scale / model.visible.scale))


def _reweighted(engine: Engine, model: Model, states: np.ndarray, excess: float, key: int) -> np.ndarray:
    """From samples of the model to samples of its power 1 + excess."""
    scorer, random, reached = engine.scorer(model), generator(key, "reweighting"), 0.0

    def log_masses(rows: np.ndarray) -> np.ndarray:
        return -engine.by_slices(lambda part: scorer.free_energy(rows[part]), len(rows), model.size, float)

    masses, moves = log_masses(states), 0.0
    for stage in range(_MOST_STAGES):
        left = excess - reached
        is_last = abs(left) * masses.std() <= _SPREAD_A_STAGE or stage == _MOST_STAGES - 1
        reached += (stride := left if is_last else np.sign(left) * _SPREAD_A_STAGE / masses.std())
        picks = resample(np.log(softmax(stride * masses) + 1e-300), len(states), derive(key, "stage", stage))
        states, masses, moves = states[picks], masses[picks], 0.0
        for turn in range(_MOST_PROPOSALS):
            proposed = engine.run_chains(
                model, Chains(states), SweepPlan(np.ones(2), derive(key, stage, turn))
            ).chains.visible
            found = log_masses(proposed)
            accepted = reached * (found - masses) > -random.exponential(size=len(states))
            states[accepted], masses[accepted] = proposed[accepted], found[accepted]
            if (moves := moves + accepted.mean()) > _MOVES_A_STAGE * (4 if is_last else 1):
                break
        if is_last or moves < 1:
            break
    if moves < 1:
        raise ValueError("This temperature is too far from the model's own to be sampled. Choose one nearer to 1.")
    return states
