"""The log partition function: exact where that is cheap, and otherwise annealed in both directions."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import derive
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import Path, anneal, resample, select, sweep_cost
from boltzkit.rbm.inference.mode_map import MOST_REGIONS, ModeMap
from boltzkit.rbm.model import MOST_EXACT_TERMS, Model

_FIRST_STEPS, _MOST_STEPS = 250, 64_000
_MOST_WORK = 1.5e10
_FEWEST_CHAINS, _LEAST_CHAINS, _MOST_CHAINS = 8, 24, 2000
_EVEN, _UNEVEN = 0.25, 4  # the squared standard error that one chain would give
_SHARED_EVENLY, _FOR_THE_REST = 0.25, 0.2  # of a round's work
_WANTED_ERROR, _WANTED_DRIFT = 0.08, 0.15
_NEGLIGIBLE = 7  # nats
_FINE_ERROR, _LITTLE_WORK = 0.025, 1e9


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
    settled : whether the two directions agree, with a small standard error, and more work did not move the value
    n_steps : the annealing steps of each direction, on the longest path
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


def holds_more(new: LogPartition, old: LogPartition) -> bool:
    """Whether the old estimate has clearly missed some mass."""
    return new.value - old.value > 2 * math.hypot(new.standard_error, old.standard_error)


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


class _Part(NamedTuple):
    """One mode's part of log Z, and the annealing that gave it."""

    value: float
    forward: float
    reverse: float
    error: float
    path: Path
    n_chains: int
    n_arrived: int
    variances: np.ndarray

    @property
    def sweeps(self) -> int:
        return 2 * self.n_chains * self.path.n_steps

    def grown(self, sweeps: float) -> tuple[Path, int]:
        """Steps even out the weights only while chains still move. What is left takes more chains."""
        unevenness = self.n_arrived * self.error**2
        growth = max(sweeps / self.sweeps, 1)
        for_steps = 0 if unevenness < _EVEN else 0.5 if unevenness < _UNEVEN else 0.75
        n_chains = min(round(self.n_chains * growth ** (1 - for_steps)), max(self.n_chains, _MOST_CHAINS))
        n_steps = min(round(self.sweeps * growth / (2 * n_chains)), _MOST_STEPS)
        return self.path.adapted(self.variances, n_steps), n_chains


def annealed_log_partition(
    engine: Engine,
    model: Model,
    mode_map: ModeMap,
    key: int,
    n_chains: int = 128,
    n_steps: int | None = None,
    most_work: float = _MOST_WORK,
) -> LogPartition:
    """Without `n_steps`, it anneals in rounds, each with four times the work of the last, while work remains.

    A round measures every mode that matters anew. To repeat only the doubtful ones would keep those that came out
    too low, whose errors come out too small as well. Both directions can miss the same part of a model, so an
    estimate must also stop moving from round to round.
    """

    def measure(at: int, path: Path, size: int) -> _Part:
        return _both_ways(engine, model, mode_map, np.full(size, at), path, derive(key, next(runs)))

    mode_map, runs = mode_map.with_rest(), itertools.count()
    is_single, sweep = mode_map.n_modes == 1, sweep_cost(model)
    steps, size = (n_steps or _FIRST_STEPS, n_chains) if is_single else (_FIRST_STEPS // 4, _LEAST_CHAINS)
    parts = [measure(at, Path(steps, is_bent=True), size) for at in range(mode_map.n_modes)]
    if n_steps and not is_single:
        for at, share in _shares_of_work(parts).items():
            size = max(round(n_chains * share), min(n_chains, _FEWEST_CHAINS))
            parts[at] = measure(at, Path(n_steps, is_bent=True), size)
    found = _total(parts, mode_map)
    is_steady = is_single and 4 * found.standard_error <= _WANTED_DRIFT
    while not n_steps:
        shares = _shares_of_work(parts)
        spent = sum(parts[at].sweeps for at in shares)
        sweeps = min(max(4 * spent, 2 * n_chains * _FIRST_STEPS), most_work / sweep)
        worth_refining = found.standard_error > _FINE_ERROR and sweeps * sweep < _LITTLE_WORK
        is_done = found.settled and is_steady and not worth_refining
        if is_done or sweeps < 2 * spent or 2 * found.n_steps > _MOST_STEPS:
            break
        for at, share in shares.items():
            parts[at] = measure(at, *parts[at].grown(sweeps * share))
        earlier, found = found, _total(parts, mode_map)
        is_steady = abs(found.value - earlier.value) <= _WANTED_DRIFT
        found = replace(found, settled=found.settled and is_steady)
    # Where the modes that matter have filled the map, more of them lie outside it.
    is_crowded = len(mode_map.centres) >= MOST_REGIONS and 2 * len(_shares_of_work(parts)) > MOST_REGIONS
    return replace(found, settled=found.settled and not is_crowded)


def _total(parts: list[_Part], mode_map: ModeMap) -> LogPartition:
    """The modes that the search missed hold about as much as those that it met only once (Good, 1953)."""
    estimates = np.array([part[:3] for part in parts])
    value, forward, reverse = logsumexp(estimates.T).tolist()
    shares = softmax(estimates[:, 0])
    marks = np.bincount(mode_map.mode_of(mode_map.anchors.visible), minlength=len(parts))
    unseen = np.minimum(shares[marks == 1], 1 / marks.sum()).sum()
    error = math.hypot(unseen, *shares * [part.error for part in parts])
    settled = error <= _WANTED_ERROR and abs(reverse - forward) <= 4 * error + 0.02
    return LogPartition(value, forward, reverse, error, False, settled, max(part.path.n_steps for part in parts))


def _shares_of_work(parts: list[_Part]) -> dict[int, float]:
    """For the modes that may matter, and the last, which may hold anything.

    Most goes where it lowers the error best (Neyman), but each gets some, since its own error may be understated.
    """
    values, errors, sweeps = np.transpose([(part.value, part.error, part.sweeps) for part in parts])
    matters = [max(part[:3]) + 3 * part.error > logsumexp(values) - _NEGLIGIBLE for part in parts[:-1]] + [True]
    needs = softmax(values + np.log((errors + 1e-9) * np.sqrt(sweeps)))[matters]
    shares = (1 - _SHARED_EVENLY - _FOR_THE_REST) * needs + _SHARED_EVENLY / len(needs)
    shares[-1] += _FOR_THE_REST
    return dict(zip(np.flatnonzero(matters).tolist(), shares / shares.sum(), strict=True))


def _both_ways(engine: Engine, model: Model, mode_map: ModeMap, homes: np.ndarray, path: Path, key: int) -> _Part:
    """As many chains go back as have arrived in the mode, from the model's own samples."""
    forward, base = mode_map.anneal(engine, model, homes, path, key), mode_map.base_of(homes)
    if not len(arrived := np.flatnonzero(np.isfinite(forward.log_weights))):  # so its mass is slight
        return _Part(-1e300, -1e300, -1e300, 0.0, path, len(homes), 0, forward.variances)
    parents = resample(forward.log_weights[arrived], len(arrived), derive(key, "parents"))
    copies, n_sweeps = select(forward.chains, arrived[parents]), path.n_steps // 16 + 1
    start = _parted(engine, model, mode_map, copies, n_sweeps, derive(key, "start"))
    backward = anneal(engine, model, base, start, path, derive(key, "back"), backward=True)
    estimates = float(model.log_partition_of(base)) - backward.log_weights
    *values, error = _bennett(forward.log_weights[arrived], estimates, parents)
    value, low, high = (value + math.log(len(arrived) / len(homes)) for value in values)
    error = math.sqrt(error**2 + 1 / len(arrived) - 1 / len(homes))
    return _Part(value, low, high, error, path, len(homes), len(arrived), forward.variances + backward.variances)


def _parted(engine: Engine, model: Model, mode_map: ModeMap, chains: Chains, n_sweeps: int, key: int) -> Chains:
    """Copies of a chain drift apart. One that leaves its mode is put back."""
    moved = engine.run_chains(model, chains, SweepPlan(np.ones(n_sweeps + 1), key)).chains
    stayed = mode_map.home_of(model, moved) == mode_map.home_of(model, chains)
    return Chains._make(np.where(stayed[:, None], new, old) for new, old in zip(moved, chains, strict=True))


def _bennett(forward: np.ndarray, backward: np.ndarray, parents: np.ndarray) -> tuple[float, float, float, float]:
    """The value, each direction's own, and the standard error, from each chain's estimate of log Z.

    A backward chain began where its parent ended, so only whole families count as independent in the error.
    """
    n = len(forward)
    low, high = float(logsumexp(forward)) - math.log(n), math.log(n) - float(logsumexp(-backward))

    def log_votes(value: float) -> np.ndarray:
        return log_expit([forward - value, value - backward])

    both = np.concatenate([forward, backward])
    value = float(brentq(lambda value: np.subtract(*logsumexp(log_votes(value))), both.min() - 1, both.max() + 1))
    up, down = softmax(log_votes(value)) - 1 / n
    return value, low, high, float(np.linalg.norm(up - np.bincount(parents, down, n)))
