"""Markov chains in array code: the reference for the kernels, and the engine where none applies.

At inverse temperature β a unit's field is β times the model's plus (1 - β) times the base's.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.device import Device, host
from boltzkit.compute.random import Random
from boltzkit.compute.replay import random_on, repeat
from boltzkit.rbm.model import Base, Model


class Chains(NamedTuple):
    """One state a row. Chains without a hidden state begin by drawing it."""

    visible: Array
    hidden: Array = None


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

    def part(self, rows: slice, count: int) -> "Walk":
        """The plan for some of `count` chains."""
        base = self.base and Base._make(fields[rows] if fields.ndim == 2 else fields for fields in self.base)
        streams = np.arange(count, dtype=np.uint64) if self.streams is None else self.streams
        return replace(self, base=base, known=None if self.known is None else self.known[rows], streams=streams[rows])


class Walked(NamedTuple):
    chains: Chains
    log_weights: np.ndarray
    """Of annealed importance sampling; zero while β stays the same."""
    swaps: np.ndarray
    """For each row, the summed probabilities of its offered swaps with the next row."""


class Sweeper:
    """Sweeps a set of chains on any device. β and the turn may be numbers, or arrays of one element."""

    def __init__(self, model: Model, plan: Walk, n_chains: int, device: Device, random: Random) -> None:
        dtype, rungs = host(model.visible_bias[:0]).dtype, len(plan.ladder)
        self.model, self.random, self.xp = model, random, namespace(model.weights)
        self.base = plan.base and Base._make(device.put(fields, dtype) for fields in plan.base)
        self.known = None if plan.known is None else device.put(plan.known)
        self.ladder = device.put(np.tile(plan.ladder, n_chains // rungs), dtype)
        self.log_weights, self.swaps = device.put(np.zeros((2, n_chains)))
        self.anneals, self.exchanges = bool(np.ptp(plan.betas)), rungs > 1
        rung, self.rows = np.arange(n_chains) % rungs, device.put(np.arange(n_chains))
        steps = (np.clip(rung + 1 - 2 * ((rung + turn) % 2), 0, rungs - 1) - rung for turn in (0, 1))
        self.partners = [self.rows + device.put(step) for step in steps]

    def draw_hidden(self, field: Array, beta: Array) -> Array:
        return self.model.hidden.sample(self._blend(field, 1, beta), self.random)

    def sweep(self, chains: Chains, beta: Array, next_beta: Array, turn: Array) -> Chains:
        model, xp, hidden = self.model, self.xp, chains.hidden
        visible = model.visible.sample(self._blend(model.visible_field(hidden), 0, beta), self.random)
        if self.known is not None:
            visible = xp.where(self.known, chains.visible, visible)
        field = model.hidden_field(visible)
        if self.base and (self.anneals or self.exchanges):
            advantage = xp.sum(visible * (model.visible_bias - self.base.visible), axis=-1)
            advantage += xp.sum(hidden * (field - self.base.hidden), axis=-1)
            self.log_weights += (next_beta - beta) * advantage
            if self.exchanges:
                order = self._exchange(advantage, next_beta * self.ladder, turn)
                visible, field = visible[order], field[order]
        return Chains(visible, self.draw_hidden(field, next_beta))

    def _blend(self, own: Array, layer: int, beta: Array) -> Array:
        return self.base[layer] + (beta * self.ladder)[:, None] * (own - self.base[layer]) if self.base else own

    def _exchange(self, advantage: Array, betas: Array, turn: Array) -> Array:
        """Offer swaps to the even or the odd pairs of each ladder, and return the rows' new order."""
        xp, rows = self.xp, self.rows
        partner = xp.where(turn % 2 == 0, *self.partners)
        chance = xp.exp(((betas[partner] - betas) * (advantage - advantage[partner])).clip(max=0))
        self.swaps += chance * (partner > rows)
        return xp.where(self.random.uniform(chance)[xp.minimum(rows, partner)] < chance, partner, rows)


def walk(model: Model, chains: Chains, plan: Walk, device: Device) -> Walked:
    """Run block Gibbs sweeps, with annealing and replica exchange where the plan has them.

    The model is on the device already. The chains and the result are NumPy's.
    """
    dtype, random = host(model.visible_bias[:0]).dtype, random_on(device, plan.key)
    sweeper = Sweeper(model, plan, len(chains.visible), device, random)
    visible, betas = device.put(np.array(chains.visible, dtype)), device.put(plan.betas, dtype)
    if chains.hidden is None:
        hidden = sweeper.draw_hidden(model.hidden_field(visible), betas[:1])
    else:
        hidden = device.put(np.array(chains.hidden, dtype))
    at = device.put(np.zeros(1, np.int64))

    def step() -> None:
        visible[...], hidden[...] = sweeper.sweep(Chains(visible, hidden), betas[at], betas[at + 1], at + plan.key % 2)
        at[...] += 1

    repeat(step, len(betas) - 1, random)
    return Walked(Chains(host(visible), host(hidden)), host(sweeper.log_weights), host(sweeper.swaps))
