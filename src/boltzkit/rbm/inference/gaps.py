"""What the model says of rows with gaps: their probability, and the distribution of what is missing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from boltzkit.compute.arrays import logsumexp, softmax
from boltzkit.compute.random import Random, derive, generator, row_keys
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import States
from boltzkit.rbm.inference.annealing import sweep_cost
from boltzkit.rbm.inference.mode_map import ModeMap
from boltzkit.rbm.model import Base, Model

_MOST_HIDDEN_STATES = 4096
_MOST_COMPLETIONS = 256
_CHAINS = 16
_FIRST_STEPS, _FIRST_STEPS_FOR_MEANS, _MOST_WORK_A_ROW = 64, 16, 5e7
_WANTED_VARIANCE, _WANTED_VARIANCE_FOR_MEANS = 0.25, 1.0  # means are also averaged over later sweeps
_CAUTION = 2  # divides the guessed log-masses
_LOOKS, _SWEEPS_BETWEEN_LOOKS = 6, 3
_CELLS_A_PIECE, _PIECES_AT_ONCE = 2_000_000, 4


class Completion(NamedTuple):
    """Each is given the known cells of a row."""

    log_mass: np.ndarray
    """The log of the unnormalised probability of the known cells."""
    mean: np.ndarray
    """Of the layer that was asked for."""
    draws: np.ndarray
    """Shape (rows, draws, units)."""


@dataclass
class Completer:
    """Sums over the hidden states or over the gaps where either are few, and otherwise anneals."""

    engine: Engine
    model: Model
    mode_map: ModeMap
    means: Literal["visible", "hidden"] | None = None
    n_draws: int = 0
    key: int = 0
    patient: bool = True

    def __post_init__(self) -> None:
        counts = self.model.visible.levels.counts
        self.n_levels, self.chains = np.where(counts, counts, np.inf), max(_CHAINS, self.n_draws)
        self.n_means = getattr(self.model, self.means).size if self.means else 0
        self.random = generator(self.key, "choices")

    def each_piece(
        self, states: States, also_missing: slice = slice(0)
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Completion]]:
        """The numbers, the units and the completion of the rows that have gaps."""
        for piece in states.rows.pieces(_PIECES_AT_ONCE):
            units = states[piece]
            if not len(numbers := np.flatnonzero(np.isnan(units).any(1))):
                continue
            units = units[numbers].astype(float)
            units[:, also_missing] = np.nan
            with serial_blas():
                found = self._complete(units)
            yield piece.start + numbers, units, found

    def _complete(self, units: np.ndarray) -> Completion:
        n, model = len(units), self.model
        result = Completion(np.empty(n), np.empty((n, self.n_means)), np.empty((n, self.n_draws, units.shape[1])))
        with np.errstate(over="ignore"):
            counts = np.where(np.isnan(units[:, model.visible.first_units]), self.n_levels, 1).prod(1)
        listed = counts <= _MOST_COMPLETIONS
        if model.hidden.n_states <= _MOST_HIDDEN_STATES:
            rest = (~listed, self._over_hidden, int(model.hidden.n_states) + model.size * (1 + self.n_draws))
        else:
            rest = (~listed, self._anneal, self.chains * model.size)
        sizes = np.unique(counts[listed])
        groups = [(counts == count, self._over_gaps, int(count + self.n_draws) * model.size) for count in sizes]
        for chosen, method, cells in [*groups, rest]:
            numbers, length = np.flatnonzero(chosen), max(1, _CELLS_A_PIECE // cells)
            for start in range(0, len(numbers), length):
                rows = numbers[start : start + length]
                for whole, part in zip(result, method(units[rows]), strict=True):
                    whole[rows] = part
        known = ~np.isnan(units)
        if self.means == "visible":
            np.copyto(result.mean, units, where=known)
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
        log_mass += model.hidden.total_log_base(hidden)
        weights = softmax(log_mass)
        draws = model.visible.sample(fields[self._choose(weights)], Random(self.random.bytes(8)))
        total = logsumexp(log_mass) + np.where(gaps, 0, model.visible.log_base(known)).sum(1)
        means = model.visible.mean(fields) if self.means == "visible" else hidden[:, : self.n_means]
        return Completion(total, weights @ means, draws)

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
        scorer = self.engine.scorer(model)
        log_mass = -self.engine.by_slices(lambda rows: scorer.free_energy(flat[rows]), len(flat), model.size)
        weights = softmax(log_mass := log_mass.reshape(-1, count))
        means = self.engine.hidden_means(model, flat) if self.means == "hidden" else flat[:, : self.n_means]
        draws = np.take_along_axis(states, self._choose(weights)[..., None], axis=1)
        return Completion(logsumexp(log_mass), _weighted(weights, means), draws)

    def _anneal(self, units: np.ndarray, n_steps: int = 0) -> Completion:
        """Each row's chains are seeded by its content, and its path grows until its own weights are even."""
        n_steps = n_steps or (_FIRST_STEPS_FOR_MEANS if self.means else _FIRST_STEPS)
        homes, clamped = self._homes(units), np.repeat(~np.isnan(units), self.chains, axis=0)
        start, base, log_base = self._starts(units, homes)
        streams = (row_keys(units)[:, None] + np.arange(self.chains, dtype=np.uint64)).ravel()
        if self.n_draws:  # equal rows must not get equal draws
            streams = self.random.integers(2**63, size=len(streams), dtype=np.uint64)
        betas = np.r_[0, np.linspace(0, 1, n_steps + 1)]
        plan = SweepPlan(betas, derive(self.key, n_steps), base, known=clamped, streams=streams)
        chains, gains, _ = self.engine.run_chains(self.model, Chains(start), plan)
        gains, ends = gains.reshape(homes.shape), self.mode_map.mode_of(chains.visible).reshape(homes.shape)
        weights = softmax(log_weights := log_base + gains + _log_parts(homes, ends))
        mean, draws = self._average(chains, weights, plan), self._draw(chains, weights, clamped)
        found = Completion(logsumexp(log_weights), mean, draws)
        variances = gains.var(1, where=homes == np.take_along_axis(homes, weights.argmax(1)[:, None], 1))
        uneven = variances > (_WANTED_VARIANCE_FOR_MEANS if self.means or self.n_draws else _WANTED_VARIANCE)
        if self.patient and uneven.any() and 4 * n_steps * _CHAINS * sweep_cost(self.model) <= _MOST_WORK_A_ROW:
            for whole, part in zip(found, self._anneal(units[uneven], 4 * n_steps), strict=True):
                whole[uneven] = part
        return found

    def _homes(self, units: np.ndarray) -> np.ndarray:
        """The mode of each of a row's chains, in order. They go where a mean-field guess finds the row's mass."""
        layer, fields, gaps = self.model.visible, self.mode_map.bases.visible, np.isnan(units)
        means, quick = layer.mean(fields), self.engine.quick(self.model)
        entropies = layer.log_partition(fields) - fields * means - layer.log_base(means)
        energies = np.array([quick.free_energy(np.where(gaps, mean, units)) for mean in means])
        edges = softmax((gaps @ entropies.T - energies.T) / _CAUTION).cumsum(1)[:, None, :-1]
        return np.asarray(np.sum(edges < (np.arange(self.chains)[:, None] + 0.5) / self.chains, axis=2))

    def _starts(self, units: np.ndarray, homes: np.ndarray) -> tuple[np.ndarray, Base, np.ndarray]:
        """Each chain's first state, its base, and the log of that base's mass over the row's gaps."""
        model, layer, count = self.model, self.model.visible, self.mode_map.n_modes
        pairs, of_chain = np.unique((count * np.arange(len(units))[:, None] + homes).ravel(), return_inverse=True)
        units, fields = units[pairs // count], self.mode_map.bases.visible[pairs % count]
        guess = np.where(gaps := np.isnan(units), layer.mean(fields), units)
        log_base = np.where(gaps, layer.log_partition(fields), guess * fields + layer.log_base(guess)).sum(1)
        log_base += model.log_hidden_sum(hidden := model.hidden_field(guess))
        start, *base = (rows.astype(np.float32)[of_chain] for rows in (guess, fields, hidden))
        return start, Base(*base), log_base[of_chain].reshape(homes.shape)

    def _average(self, chains: Chains, weights: np.ndarray, annealing: SweepPlan) -> np.ndarray:
        """The wanted layer's means, over some further sweeps."""
        engine, model, total = self.engine, self.model, np.zeros((len(chains.visible), self.n_means), np.float32)
        onward = replace(annealing, betas=np.ones(_SWEEPS_BETWEEN_LOOKS + 1), base=None)
        for look in range(_LOOKS if self.means else 0):
            chains = engine.run_chains(model, chains, replace(onward, key=derive(self.key, "look", look))).chains
            if self.means == "hidden":
                total += engine.hidden_means(model, chains.visible)
            else:
                total += engine.visible_means(model, np.asarray(chains.hidden))
        return _weighted(weights / _LOOKS, total)

    def _draw(self, chains: Chains, weights: np.ndarray, clamped: np.ndarray) -> np.ndarray:
        """Chains picked by weight, and swept on so that two picks of one chain differ."""
        picks = (self._choose(weights) + self.chains * np.arange(len(weights))[:, None]).ravel()
        visible = chains.visible[picks]
        if self.n_draws:
            plan = SweepPlan(np.ones(_FIRST_STEPS // 2), derive(self.random.bytes(8)), known=clamped[picks])
            visible = self.engine.run_chains(self.model, Chains(visible), plan).chains.visible
        return np.asarray(visible.reshape(len(weights), self.n_draws, visible.shape[1]))


def _log_parts(homes: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each chain's part in its row's mass.

    A mode's mass is the mean over its own chains, or if it has none, over those of the row's main mode.
    """
    rows = np.arange(len(homes))[:, None]
    sizes = np.zeros((len(homes), max(homes.max(), ends.max()) + 1))
    np.add.at(sizes, (rows, homes), 1)
    counts = homes == np.where(sizes[rows, ends] > 0, ends, sizes.argmax(1)[:, None])
    parts = np.where(counts, -np.log(sizes[rows, homes]), -np.inf)
    return np.where(counts.any(1, keepdims=True), parts, -math.log(homes.shape[1]))


def _weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("rc,rcu->ru", weights, values.reshape(*weights.shape, values.shape[1])))
