"""Markov chains in array code: the reference for the kernels, and the engine where none applies.

At inverse temperature β a unit's field is β times the model's plus (1 - β) times the base's.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.device import Device, assign, host
from boltzkit.compute.replay import Replay, random_on
from boltzkit.rbm.model import Base, Model

VISIBLE, HIDDEN = 0, 1


class Chains(NamedTuple):
    """One state a row. Chains without a hidden state begin by drawing it."""

    visible: Array
    hidden: Array = None


@dataclass(frozen=True)
class SweepPlan:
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

    def part(self, rows: slice, count: int) -> SweepPlan:
        """The plan for some of `count` chains."""
        base = self.base and Base._make(fields[rows] if fields.ndim == 2 else fields for fields in self.base)
        streams = np.arange(count, dtype=np.uint64) if self.streams is None else self.streams
        return replace(self, base=base, known=None if self.known is None else self.known[rows], streams=streams[rows])


class Swept(NamedTuple):
    chains: Chains
    log_weights: np.ndarray
    """Of annealed importance sampling; zero while β stays the same."""
    swaps: np.ndarray
    """For each row, the summed probabilities of its offered swaps with the next row."""


class Sweeper:
    """A set of chains on any device, swept in place. `follow` takes any plan of the first one's form."""

    def __init__(self, model: Model, plan: SweepPlan, n_chains: int, device: Device, is_cyclic: bool = False) -> None:
        """`is_cyclic` makes each `advance` go through the plan's βs from their start, with no weights kept."""
        self.dtype, rungs = host(model.visible_bias[:0]).dtype, len(plan.ladder)
        self.model, self.device, self.xp, self.random = model, device, namespace(model.weights), random_on(device)
        self.states = self._new_states(n_chains)
        self.betas, self.ladder = (device.zeros((size,), self.dtype) for size in (len(plan.betas), n_chains))
        self.base = plan.base and Base._make(device.zeros(fields.shape, self.dtype) for fields in plan.base)
        self.known = None if plan.known is None else device.copy(plan.known)
        self.log_weights, self.swaps = device.zeros((2, n_chains), np.float64)
        self.counters = device.zeros((3,), np.int64)
        self.clock, self.key = self.counters[:1], self.counters[1:2]
        self.place = self.counters[2:] if is_cyclic else self.clock
        self.anneals, self.exchanges = bool(np.ptp(plan.betas)) and not is_cyclic, rungs > 1
        self.compares = bool(plan.base) and (self.anneals or self.exchanges)
        if self.exchanges:
            rung, rows = np.arange(n_chains) % rungs, np.arange(n_chains)
            steps = (np.clip(rung + 1 - 2 * ((rung + turn) % 2), 0, rungs - 1) - rung for turn in (0, 1))
            self.rows, *self.partners = (device.put(rows + step) for step in (0, *steps))
        self.follow(plan)

    def _new_states(self, n_chains: int) -> Chains:
        return Chains._make(self.device.zeros((n_chains, size), self.dtype) for size in self.model.weights.shape)

    def follow(self, plan: SweepPlan, sweeps_made: int = 0) -> None:
        self.random.restart(plan.key, sweeps_made)
        assign(self.counters, np.array([sweeps_made, plan.key, 0]))
        assign(self.betas, plan.betas)
        assign(self.ladder, np.resize(plan.ladder, len(self.ladder)))
        for own, fields in zip(self.base or (), plan.base or (), strict=True):
            assign(own, fields)

    def advance(self, n_sweeps: int = 1) -> None:
        visible, hidden = self.states
        for turn in range(n_sweeps):
            advantage = self.draw(VISIBLE, turn)
            if self.base and self.compares:  # the log-ratio of the model's unnormalised density to the base's
                advantage += self.xp.sum(hidden * (self.model.hidden_bias - self.base.hidden), axis=-1)
                next_beta = self._beta(turn + 1)
                if self.anneals:
                    self.log_weights += (next_beta - self._beta(turn)) * advantage
                if self.exchanges:
                    visible[...] = visible[self._exchange(advantage, next_beta * self.ladder, turn)]
            self.draw(HIDDEN, turn)
        self.clock += n_sweeps

    def draw(self, side: int, turn: int) -> Array:
        """Draw one layer given the other. For the visible one, return its part of each chain's advantage."""
        own, layer = self._field(side), (self.model.visible, self.model.hidden)[side]
        field = own
        if self.base:
            own = own - self.base[side]
            field = self.base[side] + (self._beta(turn + side) * self.ladder)[:, None] * own
        states = layer.sample(field, self.random)
        if side == VISIBLE and self.known is not None:
            states = self.xp.where(self.known, self.states.visible, states)
        self.states[side][...] = states
        return self.xp.sum(states * own, axis=-1) if side == VISIBLE and self.compares else None

    def _field(self, side: int) -> Array:
        return (self.model.visible_field, self.model.hidden_field)[side](self.states[1 - side])

    def _beta(self, turn: int) -> Array:
        return self.betas[turn:][self.place]

    def _exchange(self, advantage: Array, betas: Array, turn: int) -> Array:
        """Offer swaps to the even or the odd pairs of each ladder, and return the rows' new order."""
        xp, rows = self.xp, self.rows
        partner = xp.where((self.clock + self.key % 2 + turn) % 2 == 0, *self.partners)
        chance = xp.exp(((betas[partner] - betas) * (advantage - advantage[partner])).clip(max=0))
        self.swaps += chance * (partner > rows)
        return xp.where(self.random.uniform(chance)[xp.minimum(rows, partner)] < chance, partner, rows)


def run_chains(sweeper: Sweeper, chains: Chains) -> Swept:
    """Run block Gibbs sweeps, with annealing and replica exchange where the sweeper's plan has them.

    The chains may come from any device, and end on the sweeper's.
    """
    for own, states in zip(sweeper.states, chains, strict=True):
        if states is not None:
            assign(own, states)
    if chains.hidden is None:
        sweeper.draw(HIDDEN, -1)
    Replay(sweeper.device, sweeper.random).repeat(sweeper.advance, len(sweeper.betas) - 1)
    return Swept(sweeper.states, host(sweeper.log_weights), host(sweeper.swaps))
