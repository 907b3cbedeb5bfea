"""New rows from a model's own distribution."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from boltzkit.compute.arrays import softmax
from boltzkit.compute.random import Random, derive, generator
from boltzkit.rbm.backend.chains import SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import Path, draw_base, joined, resample, select, sweep_cost
from boltzkit.rbm.inference.ladder import first_ladder, rejection_rates, respaced
from boltzkit.rbm.inference.mode_map import NEGLIGIBLE_SHARE, ModeMap
from boltzkit.rbm.inference.partition import log_masses
from boltzkit.rbm.model import Model

METHODS = ("auto", "annealing", "tempering", "gibbs")
_MOST_EXACT_TERMS = 2**24
_LEAST_POPULATION, _MOST_POPULATION = 128, 4096
_FIRST_STEPS, _MOST_STEPS, _MOST_WORK_A_SAMPLE = 100, 20_000, 1.2e7
_PILOTS, _LEAST_IN_A_MODE = 64, 16
_WANTED_WASTE = 0.25
_LITTLE_WORK = 1e9
_LADDERS, _FIRST_RUNGS, _MOST_RUNGS = 16, 16, 128
_WANTED_REJECTION = 0.4


def sample(
    engine: Engine,
    model: Model,
    find_mode_map: Callable[[], ModeMap],
    n_samples: int,
    method: str,
    n_steps: int | None,
    key: int,
) -> np.ndarray:
    if method == "auto" and (exact := _exactly(engine, model, n_samples, key)) is not None:
        return exact
    mode_map = find_mode_map()
    if method == "tempering":
        return _by_tempering(engine, model, mode_map, n_samples, n_steps or 1000, key)
    if method == "gibbs":
        plan = SweepPlan(np.ones((n_steps or 1000) + 1), key)
        return np.asarray(
            engine.run_chains(model, draw_base(model, mode_map.base, n_samples, key), plan).chains.visible
        )
    path, shares = _survey(engine, model, mode_map, n_steps)
    batches = enumerate(np.array_split(range(n_samples), math.ceil(n_samples / _MOST_POPULATION)))
    parts = [_by_annealing(engine, model, mode_map, len(rows), path, shares, derive(key, at)) for at, rows in batches]
    return np.concatenate(parts)


def _exactly(engine: Engine, model: Model, n_samples: int, key: int) -> np.ndarray | None:
    random = Random(key)
    if model.is_gaussian:
        covariance = np.linalg.inv(np.eye(model.hidden.size) - model.weights.T @ model.weights)
        mean = covariance @ model.hidden_field(model.visible_bias)
        states = generator(key, "states").multivariate_normal(mean, covariance, n_samples, method="cholesky")
    elif side := model.enumerable_side(_MOST_EXACT_TERMS):
        states = by_listing(engine, side, 1, n_samples, key)
        if side is model:
            return states
    else:
        return None
    return np.asarray(model.visible.sample(model.visible_field(states), random))


def by_listing(engine: Engine, model: Model, power: float, n_samples: int, key: int) -> Any:
    """Exact samples of p(v)^power; None if the visible states are too many."""
    if model.visible.n_states * model.hidden.size > _MOST_EXACT_TERMS:
        return None
    chances = softmax(power * log_masses(engine, model))
    return model.visible.states(generator(key, "states").choice(len(chances), n_samples, p=chances))


def _survey(engine: Engine, model: Model, mode_map: ModeMap, n_steps: int | None) -> tuple[Path, np.ndarray]:
    """A path on which chains arrive with nearly equal weights, and each mode's rough share."""
    if (name := f"survey {n_steps}") not in model.prepared:
        most = n_steps or int(np.clip(_MOST_WORK_A_SAMPLE / sweep_cost(model), 10 * _FIRST_STEPS, _MOST_STEPS))
        each = max(_LEAST_IN_A_MODE, _PILOTS // mode_map.n_modes)
        path, homes = Path(n_steps or _FIRST_STEPS, is_bent=True), np.repeat(np.arange(mode_map.n_modes), each)
        while True:
            pilot = mode_map.anneal(engine, model, homes, path, path.n_steps)
            weights = softmax(np.maximum(pilot.log_weights, -1e300)).reshape(-1, each)
            shares = weights.sum(1)
            # One less than the chains that it takes to make one independent sample. Those that left their
            # mode do not count, since a longer path would lose no fewer.
            arrived = np.isfinite(pilot.log_weights).reshape(-1, each).sum(1)
            waste = np.sum(arrived * np.sum(weights**2, axis=1) / np.maximum(shares, 1e-300)) - 1
            if waste < _WANTED_WASTE or path.n_steps >= most:
                break
            path = path.adapted(pilot.variances, min(3 * path.n_steps, most))
        model.prepared[name] = path, shares
    return model.prepared[name]


def _by_annealing(
    engine: Engine, model: Model, mode_map: ModeMap, n_samples: int, path: Path, shares: np.ndarray, key: int
) -> np.ndarray:
    """Population annealing: the weights give each mode its share even where chains cannot cross."""
    affordable = _LITTLE_WORK / (path.n_steps * sweep_cost(model))
    n_chains = max(n_samples, np.clip(affordable, _LEAST_POPULATION, 2 * n_samples + _LEAST_POPULATION))
    sizes = np.maximum(shares * n_chains, _LEAST_IN_A_MODE).astype(int)
    homes = (np.full(sizes[at], at) for at in np.flatnonzero(shares > NEGLIGIBLE_SHARE))
    parts = [mode_map.anneal(engine, model, each, path, derive(key, each[0]), cull=True) for each in homes]
    log_weights = np.concatenate([part.log_weights - np.log(len(part.log_weights)) for part in parts])
    chains = select(joined(parts).chains, resample(np.maximum(log_weights, -1e300), n_samples, key))
    parting = SweepPlan(np.ones(path.n_steps // 8 + 10), derive(key, "parting"))  # copies of a chain drift apart
    return np.asarray(engine.run_chains(model, chains, parting).chains.visible)


def _by_tempering(
    engine: Engine, model: Model, mode_map: ModeMap, n_samples: int, burn_in: int, key: int
) -> np.ndarray:
    """Parallel tempering. The burn-in finds how many rungs the ladder needs, and where."""
    if mode_map.n_modes > 1:
        warnings.warn(
            "This model has modes that one ladder hardly reaches, so their shares may be off. "
            'method="auto" weighs them.',
            stacklevel=4,
        )
    ladder, sweeps = first_ladder(_FIRST_RUNGS), max(2, burn_in // 5)
    base = mode_map.base
    chains = draw_base(model, base, _LADDERS * len(ladder), key)
    for stage in range(4):
        swept = engine.run_chains(
            model, chains, SweepPlan(np.ones(sweeps + 1), derive(key, "stage", stage), base, ladder)
        )
        rejections = rejection_rates(swept.swaps, len(ladder), sweeps)
        wanted = respaced(ladder, rejections, int(np.clip(rejections.sum() / _WANTED_REJECTION + 2, 4, _MOST_RUNGS)))
        nearest = np.abs(wanted[:, None] - ladder).argmin(1)
        chains = select(swept.chains, (len(ladder) * np.arange(_LADDERS)[:, None] + nearest).ravel())
        ladder = wanted
    samples: list[np.ndarray] = []
    for turn in range(math.ceil(n_samples / _LADDERS)):
        plan = SweepPlan(np.ones((len(ladder) if turn else sweeps) + 1), derive(key, turn), base, ladder)
        chains = engine.run_chains(model, chains, plan).chains
        samples.append(chains.visible[len(ladder) - 1 :: len(ladder)].copy())
    return np.concatenate(samples)[:n_samples]
