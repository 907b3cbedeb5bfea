"""Markov chains in array code: the reference for the kernels, and the engine where none applies.

At inverse temperature β a unit's field is β times the model's plus (1 - β) times the base's.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.compute.random import Random
from boltzkit.rbm.model import Base, Model


class Chains(NamedTuple):
    """One state a row. Chains without a hidden state begin by drawing it."""

    visible: Array
    hidden: Array | None = None


@dataclass(frozen=True)
class Walk:
    """What chains are to do. Sweep t draws v at betas[t], then h at betas[t + 1]."""

    betas: np.ndarray
    key: int
    base: Base | None = None
    ladder: np.ndarray = field(default_factory=lambda: np.ones(1))
    """Factors on β for each run of len(ladder) rows, rising to 1. Neighbours offer to swap states."""
    known: Array | None = None
    """Marks the visible units that keep their values."""
    streams: np.ndarray | None = None
    """Each chain's random stream; its row number by default."""


class Walked(NamedTuple):
    chains: Chains
    log_weights: np.ndarray
    """Of annealed importance sampling; zero while β stays the same."""
    swaps: np.ndarray
    """For each row, the summed probabilities of its offered swaps with the next row."""


def walk(model: Model, chains: Chains, plan: Walk) -> Walked:
    """Run block Gibbs sweeps, with annealing and replica exchange where the plan has them."""
    visible, hidden = chains
    xp, random = namespace(visible), Random(plan.key)
    base = plan.base or Base(model.visible_bias, model.hidden_bias)
    ladder = like(np.tile(plan.ladder, len(visible) // len(plan.ladder))[:, None], visible)
    log_weights, swaps = np.zeros((2, len(visible)))

    def blend(own: Array, start: Array, beta: float) -> Array:
        return own if plan.base is None else start + float(beta) * ladder * (own - start)

    if hidden is None:
        hidden = model.hidden.sample(blend(model.hidden_field(visible), base.hidden, plan.betas[0]), random)
    for step, (beta, next_beta) in enumerate(zip(plan.betas, plan.betas[1:], strict=False)):
        drawn = model.visible.sample(blend(model.visible_field(hidden), base.visible, beta), random)
        visible = drawn if plan.known is None else xp.where(plan.known, visible, drawn)
        hidden_field = model.hidden_field(visible)
        if next_beta != beta or len(plan.ladder) > 1:
            advantage = xp.sum(visible * (model.visible_bias - base.visible), axis=-1)
            advantage = np.asarray(advantage + xp.sum(hidden * (hidden_field - base.hidden), axis=-1))
            log_weights += (next_beta - beta) * advantage
            order = _exchange(advantage, next_beta * plan.ladder, step + plan.key, random, swaps)
            visible, hidden_field = visible[order], hidden_field[order]
        hidden = model.hidden.sample(blend(hidden_field, base.hidden, next_beta), random)
    return Walked(Chains(visible, hidden), log_weights, swaps)


def _exchange(advantage: np.ndarray, betas: np.ndarray, turn: int, random: Random, swaps: np.ndarray) -> np.ndarray:
    """Offer swaps to the even or the odd pairs of each ladder, and return the rows' new order."""
    order = np.arange(len(advantage))
    lower = order.reshape(-1, len(betas))[:, turn % 2 : -1 : 2]
    gain = np.diff(betas)[turn % 2 :: 2] * (advantage[lower] - advantage[lower + 1])
    chance = np.exp(np.minimum(gain, 0))
    swaps[lower] += chance
    taken = lower[random.uniform(chance) < chance]
    order[taken], order[taken + 1] = taken + 1, taken
    return order
