"""The log partition function: exact where that is cheap, and otherwise annealed in both directions."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import derive, generator
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import Annealed, Path, anneal, resample, select, sweep_cost
from boltzkit.rbm.inference.mode_map import ModeMap
from boltzkit.rbm.model import MOST_EXACT_TERMS, Model

_FIRST_STEPS, _MOST_STEPS = 250, 64_000
_MOST_WORK = 1.5e10
_FEWEST_CHAINS, _LEAST_CHAINS, _MOST_CHAINS = 8, 24, 2000
_EVEN_WEIGHTS = 0.5  # the variance of log-weights, both ways together
_WANTED_ERROR, _WANTED_DRIFT = 0.08, 0.15
_NEGLIGIBLE = 7  # nats
_FINE_ERROR, _LITTLE_WORK = 0.015, 1.2e9


@dataclass(frozen=True)
class LogPartition:
    """log Z in nats.

    Attributes
    ----------
    value : the best estimate, from both directions by Bennett's acceptance ratio
    forward : from annealing towards the model; too low if anything
    reverse : from annealing away from it; too high if anything
    standard_error : of `value`
    exact : whether it was summed or integrated, not estimated
    settled : whether the two directions agree, with a small standard error
    n_steps : the annealing steps of each direction
    """

    value: float
    forward: float
    reverse: float
    standard_error: float = 0.0
    exact: bool = True
    settled: bool = True
    n_steps: int = 0

    def __float__(self) -> float:
        return self.value

    def shifted(self, offset: float) -> LogPartition:
        """The same estimate, for an energy that is lower by a constant.

        Parameters
        ----------
        offset : float

        Returns
        -------
        LogPartition
        """
        return replace(self, value=self.value + offset, forward=self.forward + offset, reverse=self.reverse + offset)


def is_better(new: LogPartition, old: LogPartition) -> bool:
    """A short path's standard error is not to be trusted, and nor is an unsettled estimate's."""
    if old.settled:
        return new.settled and new.n_steps >= old.n_steps and new.standard_error < old.standard_error
    return new.n_steps >= old.n_steps and new.standard_error < 2 * old.standard_error


def is_enough(found: LogPartition, model: Model, n_chains: int) -> bool:
    """Whether scores can do without the automatic estimate."""
    is_long = found.n_steps >= 4 * _FIRST_STEPS and n_chains >= _LEAST_CHAINS
    is_costly = 2 * n_chains * found.n_steps * sweep_cost(model) >= _MOST_WORK
    return is_long and (found.settled or is_costly) and not model.has_exact_log_partition


def log_masses(engine: Engine, side: Model) -> np.ndarray:
    """The unnormalised log-probability of each numbered visible state."""
    numbers = np.arange(int(side.visible.n_states))
    return engine.by_slices(lambda rows: -side.free_energy(side.visible.states(numbers[rows])), len(numbers), side.size)


def exact_log_partition(engine: Engine, model: Model, most_terms: float = MOST_EXACT_TERMS) -> LogPartition | None:
    if side := model.enumerable_side(most_terms):
        value = float(logsumexp(log_masses(engine, side)))
    elif model.is_gaussian:
        precision = np.eye(model.hidden.size) - model.weights.T @ model.weights
        field = model.hidden_field(model.visible_bias)
        quadratic = model.visible_bias @ model.visible_bias + field @ np.linalg.solve(precision, field)
        value = float(quadratic + model.size * math.log(2 * math.pi) - np.linalg.slogdet(precision)[1]) / 2
    else:
        return None
    return LogPartition(value, value, value)


def annealed_log_partition(
    engine: Engine,
    model: Model,
    mode_map: ModeMap,
    key: int,
    n_chains: int = 128,
    n_steps: int | None = None,
    most_work: float = _MOST_WORK,
) -> LogPartition:
    """Without `n_steps`, the most doubtful mode's path grows fourfold while work remains.

    Both directions can miss the same part of a model, so an estimate must also stop moving as its path grows.
    """
    count, step_cost = mode_map.n_modes, 2 * sweep_cost(model)
    paths, sizes = [Path(0)] * count, np.zeros(count, int)
    parts, variances, earlier = np.zeros((count, 4)), [np.empty(0)] * count, np.zeros(count)

    def measure(at: int, path: Path, size: int) -> None:
        paths[at], sizes[at], before = path, size, parts[at, 0] if sizes[at] else None
        homes = np.full(size, at)
        parts[at], variances[at] = _both_ways(engine, model, mode_map, homes, path, derive(key, at, path.n_steps, size))
        earlier[at] = parts[at, 0] - 4 * parts[at, 3] if before is None else before

    first = (Path(n_steps or _FIRST_STEPS), n_chains) if count == 1 else (Path(_FIRST_STEPS // 4), _LEAST_CHAINS)
    for at in range(count):
        measure(at, *first)
    if n_steps and count > 1:
        hopes = parts[:, 0] + np.minimum(3 * parts[:, 3], 2)
        for at in np.flatnonzero(parts[:, :3].max(1) + 3 * parts[:, 3] > logsumexp(parts[:, 0]) - _NEGLIGIBLE).tolist():
            measure(at, Path(n_steps), max(round(n_chains * softmax(hopes)[at]), min(n_chains, _FEWEST_CHAINS)))
    while True:
        value, forward, reverse = (float(logsumexp(column)) for column in parts.T[:3])
        shares = np.exp(np.minimum(np.c_[parts[:, :3], earlier] - value, 50))
        errors, gaps, drifts = shares[:, 0] * parts[:, 3], shares[:, 1] - shares[:, 2], shares[:, 0] - shares[:, 3]
        error = float(np.linalg.norm(errors))
        settled = error <= _WANTED_ERROR and abs(reverse - forward) <= 4 * error + 0.02
        steady = abs(drifts.sum()) <= _WANTED_DRIFT
        worst = int(np.argmax(errors + np.abs(gaps) / 4 + np.abs(drifts) / 2))
        size = int(max(sizes[worst], min(n_chains, 2 * n_chains * shares[worst, 0])))
        steps, spent = paths[worst].n_steps, step_cost * float(sizes @ [path.n_steps for path in paths])
        more = int(min(4 * steps, _MOST_STEPS, steps + (most_work - spent) / (step_cost * size)))
        worth_refining = error > _FINE_ERROR and spent + 3 * steps * size * step_cost < _LITTLE_WORK
        if n_steps or more < 2 * steps or (settled and steady and not worth_refining):
            return LogPartition(value, forward, reverse, error, False, settled, max(path.n_steps for path in paths))
        if variances[worst].sum() < _EVEN_WEIGHTS and sizes[worst] < _MOST_CHAINS:
            # What doubt is left comes from the few chains, not from the path.
            more, size = steps, max(size, sizes[worst] * (more // steps))
        measure(worst, paths[worst].adapted(variances[worst], more), size)


def _both_ways(
    engine: Engine, model: Model, mode_map: ModeMap, homes: np.ndarray, path: Path, key: int
) -> tuple[tuple[float, float, float, float], np.ndarray]:
    """One mode's value, forward, reverse and standard error, and the variances along the path."""
    forward, base = mode_map.anneal(engine, model, homes, path, key), mode_map.base_of(homes)
    if np.isneginf(forward.log_weights).all():  # chains that start in it all leave, so its mass is slight
        return (-1e300, -1e300, -1e300, 0.0), forward.variances
    start = _model_samples(engine, model, mode_map, forward, path.n_steps // 16 + 1, derive(key, "start"))
    backward = anneal(engine, model, base, start, path, derive(key, "back"), backward=True)
    estimates = float(model.log_partition_of(base)) - backward.log_weights
    return _bennett(forward.log_weights, estimates), forward.variances + backward.variances


def _model_samples(
    engine: Engine, model: Model, mode_map: ModeMap, forward: Annealed, burn_in: int, key: int
) -> Chains:
    """Starts for the way back. Every other one is an anchor of the same region, which owes nothing to annealing."""
    chains = select(forward.chains, resample(forward.log_weights, len(forward.log_weights), key))
    same_region = mode_map.region_of(chains.visible)[:, None] == mode_map.region_of(mode_map.anchors.visible)
    rows = 2 * np.flatnonzero(same_region.any(1)[::2])
    picks = (same_region[rows] * generator(key).random(same_region[rows].shape)).argmax(1)
    mixed = _with_rows(chains, rows, select(mode_map.anchors, picks))
    burnt = engine.run_chains(model, mixed, SweepPlan(np.ones(burn_in + 1), key)).chains
    left = np.flatnonzero(mode_map.mode_of(burnt.visible) != mode_map.mode_of(chains.visible))
    return _with_rows(burnt, left, select(chains, left))


def _with_rows(chains: Chains, rows: np.ndarray, others: Chains) -> Chains:
    copy = select(chains, np.arange(len(chains.visible)))
    for layer, new in zip(copy, others, strict=True):
        layer[rows] = new  # type: ignore[index]
    return copy


def _bennett(forward: np.ndarray, backward: np.ndarray) -> tuple[float, float, float, float]:
    """From each chain's own estimate of log Z; minus infinity for a forward chain that ended elsewhere."""
    n, arrived = len(forward), forward[np.isfinite(forward)]
    low, high = float(logsumexp(arrived)) - math.log(n), math.log(len(arrived)) - float(logsumexp(-backward))

    def imbalance(value: float) -> float:
        return float(logsumexp(-np.logaddexp(0, value - arrived)) - logsumexp(-np.logaddexp(0, backward - value)))

    both = np.concatenate([arrived, backward])
    value = float(brentq(imbalance, both.min() - math.log(n) - 1, both.max() + 1))
    votes = expit(forward - value) + 1e-300, expit(value - backward) + 1e-300
    return value, low, high, math.sqrt(sum(np.var(vote / vote.mean()) for vote in votes) / n)
