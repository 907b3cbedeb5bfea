"""Annealing between an independent base model and an RBM, along a path that spends steps where they help."""

import functools
from bisect import bisect
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, logsumexp, softmax
from boltzkit.compute.random import Random, derive, generator
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.model import Base, Model

_KNOTS = np.linspace(0, 1, 17) ** 1.5
_CACHED_WEIGHTS = 1.5e6
_CORNERS = (0, 4, 7, 10, 13)  # the stretches with which a bent path's straight pieces begin


class Annealed(NamedTuple):
    chains: Chains
    log_weights: np.ndarray
    variances: np.ndarray
    """Of the log-weights' growth between each pair of knots."""


@dataclass(frozen=True)
class Path:
    """`n_steps` values of β, shared between fixed knots in proportion to `shares`."""

    n_steps: int
    shares: tuple[float, ...] = (1.0,) * (len(_KNOTS) - 1)
    is_bent: bool = False
    """Whether the units keep the base's means on the way, to second order. `anneal` then takes just one base."""

    def _edges(self) -> np.ndarray:
        return np.cumsum([0, *self.shares]) / sum(self.shares) * self.n_steps

    def stretches(self) -> list[np.ndarray]:
        edges = self._edges()
        betas = np.interp(np.arange(self.n_steps + 1), edges, _KNOTS)
        ends = np.rint(edges).astype(int)
        return [betas[start : stop + 1] for start, stop in pairwise(ends)]

    def adapted(self, variances: np.ndarray, n_steps: int) -> Path:
        """A stretch's variance falls as one over its steps, so the best steps go as √(variance × steps)."""
        need = np.sqrt(variances * np.array(self.shares)) + 1e-12
        return replace(self, n_steps=n_steps, shares=tuple(need / need.mean() + 0.15))


def draw_base(model: Model, base: Base, n_chains: int, key: int) -> Chains:
    random = Random(key, "base")
    fields = (np.broadcast_to(field, (n_chains, field.shape[-1])) for field in base)
    return Chains(
        *(layer.sample(field, random) for layer, field in zip((model.visible, model.hidden), fields, strict=True))
    )


def resample(log_weights: np.ndarray, size: int, key: int) -> np.ndarray:
    """Indices drawn in proportion to the weights, systematically, in random order."""
    random = generator(key, "resample")
    picks = np.searchsorted(np.cumsum(softmax(log_weights)), (np.arange(size) + random.random()) / size)
    return random.permutation(np.minimum(picks, len(log_weights) - 1))


def select(chains: Chains, rows: np.ndarray) -> Chains:
    return Chains._make(layer[rows] for layer in chains)  # type: ignore[index]


def joined(parts: list[Annealed]) -> Annealed:
    chains, log_weights, variances = zip(*parts, strict=True)
    layers = map(np.concatenate, zip(*chains, strict=True))
    return Annealed(Chains._make(layers), np.concatenate(log_weights), np.mean(variances, axis=0))


def anneal(
    engine: Engine,
    model: Model,
    base: Base,
    chains: Chains,
    path: Path,
    key: int,
    *,
    backward: bool = False,
    cull: bool = False,
) -> Annealed:
    """Carry chains along the path. `cull` resamples them whenever half their weight has been lost."""
    stretches = path.stretches()
    log_weights, variances = np.zeros(len(chains.visible)), np.zeros(len(stretches))
    order = range(len(stretches))[:: (direction := -1 if backward else 1)]
    corners = [*(float(stretches[at][0]) for at in _CORNERS), 1.0]
    chord = functools.lru_cache(1)(functools.partial(_chord, model, base))
    for at in order:
        piece = bisect(_CORNERS, at)
        target, origin = chord(corners[piece - 1], corners[piece]) if path.is_bent else (model, base)
        plan = SweepPlan(stretches[at][::direction], derive(key, at), origin)
        swept = engine.run_chains(target, chains, plan, stays=at != order[-1])
        chains, log_weights = swept.chains, log_weights + swept.log_weights
        variances[at] = _spread(swept.log_weights, base)
        if cull and np.sum(softmax(log_weights) ** 2) > 2 / len(log_weights):
            chains = select(chains, resample(log_weights, len(log_weights), derive(key, at)))
            log_weights = np.full_like(log_weights, logsumexp(log_weights) - np.log(len(log_weights)))
    return Annealed(chains, log_weights, variances)


def _chord(model: Model, base: Base, start: float, stop: float) -> tuple[Model, Base]:
    """The two ends of the straight path that follows a bent one from one β to another.

    With the weights centred on the base's means, the model's fields differ from the base's by a reaction that is of
    second order in the weights (Plefka, 1982). So it must come in as β². Coming in as β, it crushes every mode that
    lies far from those means until late on the path, when chains can no longer move there.
    """
    reactions = (
        model.visible_field(model.hidden.mean(base.hidden)) - base.visible,
        model.hidden_field(model.visible.mean(base.visible)) - base.hidden,
    )
    origin = Base(base.visible - start * stop * reactions[0], base.hidden - start * stop * reactions[1])
    if stop == 1:
        return model, origin
    visible, hidden = ((1 - start) * (1 - stop) * reaction for reaction in reactions)
    return replace(model, visible_bias=model.visible_bias - visible, hidden_bias=model.hidden_bias - hidden), origin


def _spread(log_weights: np.ndarray, base: Base) -> float:
    """The variance among chains that share a base, which lie side by side."""
    if base.visible.ndim == 1:
        return float(log_weights.var())
    alike = (base.visible[1:] == base.visible[:-1]).all(1)
    return float(np.mean(np.diff(log_weights)[alike] ** 2) / 2)


def matching_base(model: Model, visible_mean: np.ndarray, hidden_mean: np.ndarray, n_rows: Array) -> Base:
    """Independent units with the model's own means: the shortest way to anneal."""
    visible = model.visible.field_for_mean(visible_mean, n_rows)
    return Base(visible, model.hidden.field_for_mean(hidden_mean, np.minimum(n_rows, 200)))


def sweep_cost(model: Model) -> float:
    """The work of one sweep of one chain, in units of about a nanosecond of one core."""
    return work_of_sweep(*model.weights.shape)


def work_of_sweep(n_visible: int, n_hidden: int) -> float:
    """Weights that overflow the cache, as wide labels' do, are several times slower to read."""
    slowness = min(max(n_visible * n_hidden / _CACHED_WEIGHTS, 1), 3)
    return slowness * (100 + 1.2 * (n_visible + n_hidden) + (n_visible + 32) * (n_hidden + 32) / 500)
