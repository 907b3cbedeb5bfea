"""What the model says of rows with gaps: their probability, and the distribution of what is missing."""

import math
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import Random, derive, generator, row_keys
from boltzkit.rbm.annealing import sweep_cost
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.model import Base, Model

_MOST_HIDDEN_STATES = 4096
_MOST_COMPLETIONS = 256
_CHAINS = 16
_FIRST_STEPS, _MOST_WORK_A_ROW = 64, 5e7
_WANTED_VARIANCE, _WANTED_VARIANCE_FOR_MEANS = 0.25, 1.0  # means are also averaged over later sweeps
_LOOKS, _SWEEPS_BETWEEN_LOOKS = 6, 3
_CELLS_A_PIECE = 2_000_000


class Completion(NamedTuple):
    """Each is given the known cells of a row."""

    log_mass: np.ndarray
    """The log of the unnormalised probability of the known cells."""
    visible_mean: np.ndarray
    hidden_mean: np.ndarray
    draws: np.ndarray
    """Shape (rows, draws, units)."""


class Completer:
    """Sums over the hidden states or over the gaps where either are few, and otherwise anneals."""

    def __init__(
        self,
        engine: Engine,
        model: Model,
        base: Base,
        n_draws: int = 0,
        key: int = 0,
        means: bool = True,
        patient: bool = True,
    ) -> None:
        self.engine, self.model, self.base = engine, model, base
        self.n_draws, self.key, self.means, self.patient = n_draws, key, means, patient
        self.random = generator(key, "choices")
        self.n_levels = np.where(model.visible.levels.counts, model.visible.levels.counts, np.inf)
        self.chains = max(_CHAINS, n_draws)

    def complete(self, units: np.ndarray) -> Completion:
        """`units` has NaN in its gaps."""
        n, model = len(units), self.model
        result = Completion(
            np.empty(n),
            np.empty(units.shape),
            np.empty((n, model.hidden.size)),
            np.empty((n, self.n_draws, units.shape[1])),
        )
        with np.errstate(over="ignore"):
            counts = np.where(np.isnan(units[:, model.visible.first_units]), self.n_levels, 1).prod(1)
        width = sum(model.weights.shape)
        listed = counts <= _MOST_COMPLETIONS
        if model.hidden.n_states <= _MOST_HIDDEN_STATES:
            rest = (~listed, self._over_hidden, int(model.hidden.n_states) + width * (1 + self.n_draws))
        else:
            rest = (~listed, self._anneal, self.chains * width)
        groups = [
            (counts == count, self._over_gaps, int(count + self.n_draws) * width) for count in np.unique(counts[listed])
        ]
        for chosen, method, cells in [*groups, rest]:
            numbers, length = np.flatnonzero(chosen), max(1, _CELLS_A_PIECE // cells)
            for start in range(0, len(numbers), length):
                rows = numbers[start : start + length]
                for whole, part in zip(result, method(units[rows]), strict=True):
                    whole[rows] = part
        known = ~np.isnan(units)
        np.copyto(result.visible_mean, units, where=known)
        np.copyto(result.draws, units[:, None], where=known[:, None])
        return result

    def _choose(self, weights: np.ndarray) -> np.ndarray:
        """For each row, `n_draws` independent picks among its options."""
        spots, totals = self.random.random((self.n_draws, len(weights), 1)), weights.cumsum(1)[:, :-1]
        return np.array([(spot > totals).sum(1) for spot in spots], int).reshape(self.n_draws, len(weights)).T

    def _over_hidden(self, units: np.ndarray) -> Completion:
        model, gaps, known = self.model, np.isnan(units), np.nan_to_num(units)
        hidden = model.hidden.states(np.arange(int(model.hidden.n_states)))
        fields = model.visible_field(hidden)
        log_mass = known @ fields.T + gaps @ model.visible.log_partition(fields).T + hidden @ model.hidden_bias
        weights = softmax(log_mass)
        draws = model.visible.sample(fields[self._choose(weights)], Random(self.random.bytes(8)))
        total = logsumexp(log_mass) + model.visible.log_base(known).sum(1)
        return Completion(total, weights @ model.visible.mean(fields), weights @ hidden, draws)

    def _over_gaps(self, units: np.ndarray) -> Completion:
        """For rows that have equally many completions."""
        model, missing = self.model, np.isnan(units[:, self.model.visible.first_units])
        count = int(self.n_levels[missing[0]].prod())
        states = np.repeat(np.nan_to_num(units)[:, None], count, axis=1)
        numbers = np.tile(np.arange(count), (len(units), 1))
        for variable in np.flatnonzero(missing.any(0)):
            rows, levels = np.flatnonzero(missing[:, variable]), model.visible.levels
            numbers[rows], level = np.divmod(numbers[rows], levels.counts[variable])
            level += model.visible.level_starts[variable]
            states[rows[:, None], np.arange(count), levels.units[level]] = levels.values[level]
        flat = states.reshape(-1, states.shape[2])
        log_mass = -model.free_energy(flat).reshape(-1, count)
        weights = softmax(log_mass)
        hidden = model.hidden.mean(model.hidden_field(flat))
        draws = np.take_along_axis(states, self._choose(weights)[..., None], axis=1)
        return Completion(logsumexp(log_mass), _weighted(weights, flat), _weighted(weights, hidden), draws)

    def _anneal(self, units: np.ndarray, n_steps: int = _FIRST_STEPS) -> Completion:
        """Each row's chains are seeded by its content, and its path grows until its own weights are even."""
        model, gaps, known = self.model, np.isnan(units), np.nan_to_num(units)
        guess = np.where(gaps, model.visible.mean(self.base.visible), units)
        hidden_base = model.hidden_field(guess)
        visible_base = np.where(
            gaps,
            model.visible.log_partition(self.base.visible),
            known * self.base.visible + model.visible.log_base(known),
        )
        log_base = visible_base.sum(1) + model.hidden.log_partition(hidden_base).sum(1)
        streams = (row_keys(units)[:, None] + np.arange(self.chains, dtype=np.uint64)).ravel()
        if self.n_draws:  # equal rows must not get equal draws
            streams = self.random.integers(2**63, size=len(streams), dtype=np.uint64)
        clamped, start, hidden_base = (np.repeat(rows, self.chains, axis=0) for rows in (~gaps, guess, hidden_base))
        plan = Walk(
            np.r_[0, np.linspace(0, 1, n_steps + 1)],
            derive(self.key, n_steps),
            Base(self.base.visible, hidden_base),
            known=clamped,
            streams=streams,
        )
        walked = self.engine.walk(model, Chains(start), plan)
        log_weights = walked.log_weights.reshape(len(units), self.chains)
        weights, chains = softmax(log_weights), walked.chains
        visible_mean, hidden_mean = np.zeros(units.shape), np.zeros((len(units), model.hidden.size))
        for look in range(_LOOKS if self.means else 0):
            plan = Walk(
                np.ones(_SWEEPS_BETWEEN_LOOKS + 1), derive(self.key, "look", look), known=clamped, streams=streams
            )
            chains = self.engine.walk(model, chains, plan).chains
            visible_mean += _weighted(weights, self._visible_means(np.asarray(chains.hidden))) / _LOOKS
            hidden_mean += (
                _weighted(
                    weights, self.engine.hidden_means(model, chains.visible.__getitem__, len(clamped), np.float32)
                )
                / _LOOKS
            )
        draws = self._draw(chains, weights, clamped)
        result = Completion(log_base + logsumexp(log_weights) - math.log(self.chains), visible_mean, hidden_mean, draws)
        uneven = log_weights.var(1) > (_WANTED_VARIANCE_FOR_MEANS if self.means else _WANTED_VARIANCE)
        if self.patient and uneven.any() and 4 * n_steps * _CHAINS * sweep_cost(model) <= _MOST_WORK_A_ROW:
            for whole, part in zip(result, self._anneal(units[uneven], 4 * n_steps), strict=True):
                whole[uneven] = part
        return result

    def _visible_means(self, hidden: np.ndarray) -> np.ndarray:
        model = self.model
        means = np.empty((len(hidden), model.visible.size), np.float32)
        return self.engine.fill(
            means,
            lambda rows: model.visible.mean(model.visible_field(hidden[rows]).astype(np.float32)),
            sum(model.weights.shape),
        )

    def _draw(self, chains: Chains, weights: np.ndarray, clamped: np.ndarray) -> np.ndarray:
        """Chains picked by weight, and swept on so that two picks of one chain differ."""
        picks = (self._choose(weights) + self.chains * np.arange(len(weights))[:, None]).ravel()
        visible = chains.visible[picks]
        if self.n_draws:
            plan = Walk(np.ones(_FIRST_STEPS // 2), derive(self.random.bytes(8)), known=clamped[picks])
            visible = self.engine.walk(self.model, Chains(visible), plan).chains.visible
        return np.asarray(visible.reshape(len(weights), self.n_draws, visible.shape[1]))


def _weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("rc,rcu->ru", weights, values.reshape(*weights.shape, -1)))
