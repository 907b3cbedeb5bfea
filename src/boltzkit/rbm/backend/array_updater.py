"""Parameter updates in array code: the reference for the kernels, and the engine where none applies."""

import copy
import math
import operator
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.compute.device import Device, assign, host
from boltzkit.compute.replay import Replay
from boltzkit.rbm.backend.chains import Sweeper, SweepPlan
from boltzkit.rbm.backend.update import (
    ACTIVITY_DECAY,
    ADAM_EPSILON,
    LEAST_ACTIVITY_VARIANCE,
    SQUARE_DECAY,
    Average,
    Learner,
    Rule,
    Run,
)
from boltzkit.rbm.units import Categorical
from boltzkit.rbm.units.base import MOST_STEP


class Rates(NamedTuple):
    """Of one update; each is an array of one element."""

    rate: Array
    sigma_rate: Array
    momentum: Array
    l1: Array
    l1_squared: Array
    sparsity_cost: Array


class Inputs(NamedTuple):
    """All that differs between runs of updates."""

    rows: Array
    picks: Array
    """For each update, the numbers of its rows, and then that of its row of `shares`."""
    shares: Array
    """For each size of batch, what `shares_of` gives."""
    rates: Array


def shares_of(rule: Rule, n_rows: int, n_negatives: int) -> np.ndarray:
    """The weights of the batch's rows, the negatives and the rivals: in the gradient, and in the batch's means.

    Every batch is filled up to the same size, with repeats that count for nothing. A short batch counts for
    less, so that every row of an epoch counts the same.
    """
    present, weight = 1.0 * (np.arange(rule.batch_size) < n_rows), rule.discriminative_weight
    against = present if rule.from_batch else np.full(n_negatives, n_rows / n_negatives)
    shares = np.r_[(1 + weight) * present, -against, -weight * present if weight else []] / rule.batch_size
    return np.array([shares, np.pad(present / n_rows, (0, len(shares) - len(present)))])


class ArrayUpdater:
    """On a PyTorch device it works on a copy of the learner, and the data stays there between runs."""

    def __init__(self, learner: Learner, rule: Rule, device: Device, average: Average | None = None) -> None:
        self.home, self.rule, self.device, self.average = learner, rule, device, average
        self.learner, self.dtype = learner, learner.activity.dtype
        if not device.is_numpy:
            twins = {id(array): device.zeros(array.shape, array.dtype) for array in learner.arrays()}
            self.learner = copy.deepcopy(learner, twins)
        self.n_chains = rule.batch_size if rule.from_batch else len(learner.chains)
        self.counters = device.zeros((2,), np.int64)  # updates of this run, and of all runs
        self.form = 0, 0, False
        self.inputs = Inputs(None, None, None, None)
        self.source: np.ndarray | None = None
        self.message: Array = None
        if rule.chain_lifetime:
            self.turns = device.put(np.arange(self.n_chains) * rule.chain_lifetime // self.n_chains)
            self.restarts = device.put(np.arange(self.n_chains) % rule.batch_size)

    def begin(self) -> None:
        self.swaps = np.zeros(len(self.home.chains))
        if self.learner is not self.home:
            for twin, array in zip(self.learner.arrays(), self.home.arrays(), strict=True):
                assign(twin, array)

    def end(self) -> np.ndarray:
        if self.learner is not self.home:
            for twin, array in zip(self.learner.arrays(), self.home.arrays(), strict=True):
                assign(array, twin)
        return self.swaps

    def run(self, run: Run) -> None:
        self._prepare(run)
        sweeper, count = self.sweeper, len(run.rates)
        if not self.rule.from_batch:
            assign(sweeper.states.hidden, self.learner.chains)
        if self.average is None:
            self.replays[0].repeat(lambda: self.apply(*self._observe()), count)
        for _ in range(count if self.average else 0):
            # Recorded in a graph, a sum over processes would wait for ever on one that has died.
            self.replays[0].repeat(self._send, 1)
            self.average(self.message)  # type: ignore[misc]
            self.replays[1].repeat(lambda: self.apply(self.received, self._rates()), 1)
        if not self.rule.from_batch:
            assign(self.learner.chains, sweeper.states.hidden)
        if sweeper.exchanges:
            self.swaps += host(sweeper.swaps)
            sweeper.swaps[...] = 0

    def _prepare(self, run: Run) -> None:
        """Put a run's inputs where the last run's were, so that its graphs serve again."""
        rule, counts = self.rule, np.diff(run.starts)
        plan = SweepPlan(
            run.betas, run.key, run.base if len(run.ladder) > 1 or run.betas.min() < 1 else None, run.ladder
        )
        if is_new := (form := (len(plan.betas), len(plan.ladder), plan.base is None)) != self.form:
            self.form, self.sweeper = form, self._new_sweeper(plan)
        self.sweeper.follow(plan, run.first_step * (len(run.betas) - 1))
        assign(self.counters, np.array([0, run.first_step]))
        sizes, size_numbers = np.unique(counts, return_inverse=True)
        inputs = Inputs(
            run.rows,
            np.c_[run.order[run.starts[:-1, None] + np.arange(rule.batch_size) % counts[:, None]], size_numbers],
            np.array([shares_of(rule, size, self.n_chains // len(run.ladder)) for size in sizes], self.dtype),
            np.c_[run.rates, np.full(len(counts), rule.during(run).sparsity_cost)].astype(self.dtype),
        )
        if not self.device.is_numpy:
            pairs = zip(self.inputs, inputs, strict=True)
            inputs = Inputs._make(old if new is self.source else self._stored(new, old) for old, new in pairs)
        if is_new or any(map(operator.is_not, inputs, self.inputs, strict=True)):
            self.replays = [Replay(self.device, self.sweeper.random) for _ in range(2)]
        self.inputs, self.source = inputs, run.rows

    def _stored(self, array: np.ndarray, room: Array) -> Array:
        if room is None or len(room) < len(array) or host(room[:0]).dtype != array.dtype:
            return self.device.copy(array)
        assign(room[: len(array)], array)
        return room

    def _new_sweeper(self, plan: SweepPlan) -> Sweeper:
        return Sweeper(self.learner.model, plan, self.n_chains, self.device, is_cyclic=True)

    def _rates(self) -> Rates:
        return Rates(*self.inputs.rates[self.counters[:1]].T)

    def _observe(self) -> tuple[dict[str, Array], Rates]:
        """The gradients of the next update."""
        learner, inputs, xp, rates = self.learner, self.inputs, namespace(self.counters), self._rates()
        picks = inputs.picks[self.counters[:1]][0]
        batch = learner.model.visible.states_of(like(inputs.rows[picks[:-1]], learner.activity))
        members = [batch, like(self._negatives(batch), batch)]
        if self.rule.discriminative_weight:
            members.append(self._rivals(batch))
        return self.gradients(xp.concat(members), inputs.shares[picks[-1:]][0], rates.sparsity_cost), rates

    def _send(self) -> None:
        """Put the gradients in the one message that processes exchange."""
        found, xp = self._observe()[0], namespace(self.counters)
        if self.message is None:
            stops = np.cumsum([math.prod(array.shape) for array in found.values()]).tolist()
            self.message = self.device.zeros((stops[-1],), self.dtype)
            pieces = zip(found.items(), [0, *stops], stops, strict=False)
            self.received = {name: xp.reshape(self.message[a:b], array.shape) for (name, array), a, b in pieces}
        for name, array in found.items():
            self.received[name][...] = array

    def _negatives(self, batch: Array) -> Array:
        """The chains' visible states after this update's sweeps."""
        sweeper, rule, (visible, hidden) = self.sweeper, self.rule, self.sweeper.states
        if rule.from_batch:
            hidden[...] = self.learner.model.hidden.sample(self._hidden_field(batch), sweeper.random)
        elif rule.chain_lifetime:
            fresh = self.learner.model.hidden.sample(self._hidden_field(batch)[self.restarts], sweeper.random)
            due = (self.turns + self.counters[1:]) % rule.chain_lifetime == 0
            hidden[...] = sweeper.xp.where(due[:, None], fresh, hidden)
        n_betas, rungs, _ = self.form
        sweeper.advance(n_betas - 1)
        return visible[rungs - 1 :: rungs]

    def _rivals(self, batch: Array) -> Array:
        """The batch with labels that the model draws for it: the negative phase of log p(label | the rest)."""
        xp, scores = namespace(batch), self.learner.model.label_log_probabilities(batch)
        labels = Categorical([scores.shape[1]]).sample(scores, self.sweeper.random)
        return xp.concat([batch[:, : -scores.shape[1]], labels], axis=1)

    def _hidden_field(self, visible: Array) -> Array:
        return self.learner.model.hidden_field(visible)

    def _correlation(self, visible: Array, pull: Array) -> Array:
        return visible.T @ pull

    def gradients(self, visible: Array, weights: Array, sparsity_cost: Array) -> dict[str, Array]:
        """Of the batch's log-likelihood less the sparsity penalty; "activity" is the batch's own.

        `visible` has the batch, the negatives and the rivals, and `weights` is as `shares_of` gives it.
        """
        model, rule, activity, (shares, in_batch) = self.learner.model, self.rule, self.learner.activity, weights
        xp, hidden = namespace(visible), model.hidden.mean(field := self._hidden_field(visible))
        pull = hidden * shares[:, None]
        if rule.sparsity_cost:
            n, variance = rule.batch_size, (activity * (1 - activity)).clip(min=LEAST_ACTIVITY_VARIANCE)
            slope = sparsity_cost * (rule.sparsity_target - activity) / variance / (1 + rule.discriminative_weight)
            pull[:n] += slope * pull[:n] * (1 - hidden[:n])
        found = {"weights": self._correlation(visible, pull), "visible_bias": shares @ visible}
        found |= {"hidden_bias": xp.sum(pull, axis=0), "activity": in_batch @ hidden}
        for side, statistics in (
            ("visible", model.visible.statistics(visible)),
            ("hidden", model.hidden.mean_statistics(field)),
        ):
            found |= {f"{side}.{name}": shares @ each for name, each in statistics.items()}
        for name, (declaration, span, _) in model.own.items():
            if declaration.is_log_scale:
                found[name] -= self._gain(found, span)
        return found

    def _gain(self, gradients: dict[str, Array], span: slice) -> Array:
        """The gradient of a factor on all of a visible unit's field, at 1."""
        model = self.learner.model
        coupling = namespace(model.weights).sum(model.weights[span] * gradients["weights"][span], axis=1)
        return coupling + model.visible_bias[span] * gradients["visible_bias"][span]

    def apply(self, gradients: dict[str, Array], rates: Rates) -> None:
        learner, model, xp = self.learner, self.learner.model, namespace(self.counters)
        steps = {}
        for name, (declaration, span, _) in model.own.items():
            if not declaration.is_log_scale:
                steps[name] = self._change(name, gradients[name], rates.rate, rates)
            elif self.rule.learn_sigma:  # with the means held, so the weights and biases grow as it shrinks
                steps[name] = self._change(name, gradients[name] - self._gain(gradients, span), rates.sigma_rate, rates)
        self._step(gradients if learner.damped_axes is None else self._whitened(gradients), rates)
        for name, step in steps.items():
            declaration, span, array = model.own[name]
            moved = xp.maximum(array + step.clip(-MOST_STEP, MOST_STEP), learner.floors[name])
            if declaration.is_log_scale:
                model.weights[span] *= (growth := xp.exp(array - moved))[:, None]
                model.visible_bias[span] *= growth
            array[...] = moved
        learner.activity += (1 - ACTIVITY_DECAY) * (gradients["activity"] - learner.activity)
        self.counters += 1

    def _whitened(self, gradients: dict[str, Array]) -> dict[str, Array]:
        """Still uncentred: `_step` then gets the centred gradient, whitened."""
        axes, weights, bias = self.learner.damped_axes, gradients["weights"], gradients["visible_bias"]
        along = axes @ weights - (axes @ self.learner.visible_offset)[:, None] * gradients["hidden_bias"]
        return gradients | {"weights": weights - axes.T @ along, "visible_bias": bias - (axes @ bias) @ axes}

    def _l1(self, rates: Rates) -> Array:
        """The slope of both L1 penalties, for all the hidden units or for each."""
        if not self.rule.has_l1_squared:
            return rates.l1
        return rates.l1 + 2 * rates.l1_squared * abs(self.learner.model.weights).sum(0)

    def _step(self, gradients: dict[str, Array], rates: Rates) -> None:
        """Step the weights and biases in centred coordinates, and carry the result back to the uncentred ones."""
        learner, weights, rule = self.learner, self.learner.model.weights, self.rule
        visible_offset, hidden_offset = learner.visible_offset * rule.centering, learner.activity * rule.centering
        centred = gradients["weights"] - visible_offset[:, None] * gradients["hidden_bias"]
        centred -= gradients["visible_bias"][:, None] * hidden_offset
        centred -= rule.weight_decay * weights + self._l1(rates) * namespace(weights).sign(weights)
        step = self._change("weights", centred, rates.rate, rates)
        if learner.mask is not None:
            step *= learner.mask
        weights += step
        shifts = {"visible_bias": step @ hidden_offset, "hidden_bias": visible_offset @ step}
        for name, shift in shifts.items() if rule.fit_intercept else ():
            learner.model.parameters[name] += self._change(name, gradients[name], rates.rate, rates) - shift

    def _change(self, name: str, gradient: Array, rate: Array, rates: Rates) -> Array:
        """The optimiser's step. It updates its memory in place."""
        direction = gradient
        if (velocity := self.learner.velocities.get(name)) is not None:
            velocity[...] = direction = rates.momentum * velocity + gradient
        if (square := self.learner.squares.get(name)) is not None:
            square += (1 - SQUARE_DECAY) * (gradient * gradient - square)
            direction = direction / (square**0.5 + ADAM_EPSILON)
        return rate * direction
