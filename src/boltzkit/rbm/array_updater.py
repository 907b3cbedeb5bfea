"""Parameter updates in array code: the reference for the kernels, and the engine where none applies."""

import copy
import math
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, fused, like, namespace
from boltzkit.compute.device import Device, host
from boltzkit.compute.random import Random
from boltzkit.compute.replay import random_on, repeat
from boltzkit.rbm.chains import Chains, Sweeper, Walk
from boltzkit.rbm.units import Categorical
from boltzkit.rbm.update import (
    ACTIVITY_DECAY,
    ADAM_EPSILON,
    LEAST_ACTIVITY_VARIANCE,
    MOST_SIGMA_STEP,
    SQUARE_DECAY,
    Average,
    Learner,
    Rule,
    Run,
)


class Rates(NamedTuple):
    """Of one update; each is an array of one element."""

    rate: Array
    sigma_rate: Array
    momentum: Array
    l1: Array


class ArrayUpdater:
    """On a PyTorch device it works on a copy of the learner, and the data stays there between runs."""

    def __init__(self, learner: Learner, rule: Rule, device: Device, average: Average | None = None) -> None:
        self.home, self.rule, self.device, self.average = learner, rule, device, average
        self.learner, self.first_rule = learner, rule
        if not device.is_numpy:
            twins = {id(array): device.put(np.array(array)) for array in learner.arrays()}
            self.learner = copy.deepcopy(learner, twins)
        self.rows: tuple[np.ndarray | None, Array] = None, None
        self.swaps: Array = 0

    def begin(self) -> None:
        self.swaps = self.device.put(np.zeros(len(self.home.chains)))
        if self.learner is not self.home:
            for twin, array in zip(self.learner.arrays(), self.home.arrays(), strict=True):
                twin[...] = self.device.put(array)

    def end(self) -> np.ndarray:
        if self.learner is not self.home:
            for twin, array in zip(self.learner.arrays(), self.home.arrays(), strict=True):
                array[...] = host(twin)
        return host(self.swaps)

    def run(self, run: Run) -> None:
        """Every batch is filled up to the same size, with repeats that count for nothing."""
        self.rule = self.first_rule.during(run)
        learner, rule, put, dtype = self.learner, self.rule, self.device.put, self.home.activity.dtype
        if self.rows[0] is not run.rows:
            self.rows = run.rows, put(run.rows)
        rows, places, counts = self.rows[1], np.arange(rule.batch_size), np.diff(run.starts)[:, None]
        picks, present = put(run.order[run.starts[:-1, None] + places % counts]), put(places < counts, dtype)
        schedule = put(run.rates.T, dtype)
        random, at = random_on(self.device, run.key, run.first_step), put(np.zeros(1, np.int64))
        plan = Walk(run.betas, 0, run.base if len(run.ladder) > 1 or run.betas.min() < 1 else None, run.ladder)
        n_chains = rule.batch_size if rule.from_batch else len(learner.chains)
        sweeper = Sweeper(learner.model, plan, n_chains, self.device, random)

        def step() -> None:
            batch = like(rows[picks[at][0]], learner.activity) * namespace(at).exp(-learner.log_sigma)
            field = learner.model.hidden_field(batch)
            negatives = self._negatives(sweeper, field, run.betas.tolist(), at + run.first_step)
            negatives = negatives[len(run.ladder) - 1 :: len(run.ladder)]
            rivals = self._rivals(batch, random) if rule.discriminative_weight else batch[:0]
            found = self.gradients(batch, field, present[at][0], negatives, rivals)
            self.apply(self._averaged(found, self.average) if self.average else found, Rates(*schedule[:, at]))
            at[...] += 1

        repeat(step, len(counts), random)
        if not rule.from_batch:
            self.swaps += sweeper.swaps

    def _negatives(self, sweeper: Sweeper, field: Array, betas: list[float], step: Array) -> Array:
        """The chains' visible states after this update's sweeps. `field` is the batch's hidden field."""
        kept, lifetime = self.learner.chains, self.rule.chain_lifetime
        hidden = sweeper.draw_hidden(field, 1.0) if self.rule.from_batch else kept
        if lifetime:
            due = (sweeper.rows * lifetime // len(kept) + step) % lifetime == 0
            hidden = sweeper.xp.where(due[:, None], sweeper.draw_hidden(field[sweeper.rows % len(field)], 1.0), kept)
        chains = Chains(None, hidden)
        for turn in range(len(betas) - 1):
            chains = sweeper.sweep(
                chains, betas[turn], betas[turn + 1], step * (len(betas) - 1) + turn if sweeper.exchanges else 0
            )
        if not self.rule.from_batch:
            kept[...] = chains.hidden
        return chains.visible

    def _rivals(self, batch: Array, random: Random) -> Array:
        """The batch with labels that the model draws for it: the negative phase of log p(label | the rest)."""
        xp, scores = namespace(batch), self.learner.model.label_log_probabilities(batch)
        labels = Categorical([scores.shape[1]]).sample(scores, random)
        return xp.concat([batch[:, : -scores.shape[1]], labels], axis=1)

    def gradients(
        self, batch: Array, field: Array, present: Array, negatives: Array, rivals: Array
    ) -> dict[str, Array]:
        """Of the batch's log-likelihood less the sparsity penalty; "activity" is the batch's own."""
        model, rule, activity = self.learner.model, self.rule, self.learner.activity
        xp, n, count = namespace(batch), len(batch), namespace(batch).sum(present)
        visible = xp.concat([batch, negatives, rivals])
        hidden = model.hidden.mean(xp.concat([field, model.hidden_field(visible[n:])]))
        # A short batch counts for less, so that every row of an epoch counts the same.
        against = present if rule.from_batch else xp.ones_like(negatives[:, 0]) * (count / len(negatives))
        weight = rule.discriminative_weight
        shares = xp.concat([(1 + weight) * present, -against, -weight * present[: len(rivals)]]) / n
        pull = hidden * shares[:, None]
        if rule.sparsity_cost:
            variance = (activity * (1 - activity)).clip(min=LEAST_ACTIVITY_VARIANCE)
            slope = rule.sparsity_cost * (rule.sparsity_target - activity) / variance / n
            pull[:n] += slope * hidden[:n] * (1 - hidden[:n]) * present[:, None]
        found = {"weights": visible.T @ pull, "visible_bias": shares @ visible, "hidden_bias": xp.sum(pull, axis=0)}
        found["activity"] = present @ hidden[:n] / count
        if rule.learn_sigma:
            span = model.visible.continuous
            coupling = xp.sum(model.weights[span] * found["weights"][span], axis=1)
            linear = model.visible_bias[span] * found["visible_bias"][span]
            found["log_sigma"] = xp.zeros_like(model.visible_bias)
            found["log_sigma"][span] = shares @ visible[:, span] ** 2 - linear - coupling
        return found

    @staticmethod
    def _averaged(found: dict[str, Array], average: Average) -> dict[str, Array]:
        xp = namespace(found["weights"])
        average(message := xp.concat([xp.reshape(array, (-1,)) for array in found.values()]))
        stops = np.cumsum([math.prod(array.shape) for array in found.values()]).tolist()
        pieces = zip(found.items(), [0, *stops], stops, strict=False)
        return {name: xp.reshape(message[start:stop], array.shape) for (name, array), start, stop in pieces}

    def apply(self, gradients: dict[str, Array], rates: Rates) -> None:
        """Step in centred coordinates, and carry the result back to the uncentred parameters."""
        learner, model, rule = self.learner, self.learner.model, self.rule
        offsets = learner.visible_offset * rule.centering, learner.activity * rule.centering
        of_biases = gradients["visible_bias"], gradients["hidden_bias"]
        centred = _centred(gradients["weights"], *of_biases, *offsets, model.weights, rule.weight_decay, rates.l1)

        def change(name: str, gradient: Array, rate: Array) -> Array:
            return _change(gradient, learner.velocities.get(name), learner.squares.get(name), rate, rates.momentum)

        if rule.learn_sigma:  # σ moves with the means held, so the weights and biases grow as it shrinks
            xp, span, slope = namespace(centred), model.visible.continuous, gradients["log_sigma"]
            slope[span] -= xp.sum(model.weights[span] * gradients["weights"][span], axis=1)
            slope[span] -= model.visible_bias[span] * of_biases[0][span]
        step = change("weights", centred, rates.rate)
        model.weights[...] += step
        for name, shift in (("visible_bias", step @ offsets[1]), ("hidden_bias", offsets[0] @ step)):
            learner.parameter(name)[...] += change(name, gradients[name], rates.rate) - shift
        if rule.learn_sigma:
            step = change("log_sigma", slope, rates.sigma_rate).clip(-MOST_SIGMA_STEP, MOST_SIGMA_STEP)
            log_sigma = xp.maximum(learner.log_sigma + step, learner.least_log_sigma)
            growth = xp.exp(learner.log_sigma - log_sigma)
            model.weights[span] *= growth[span, None]
            model.visible_bias[...] *= growth
            learner.log_sigma[...] = log_sigma
        learner.activity[...] += (1 - ACTIVITY_DECAY) * (gradients["activity"] - learner.activity)


@fused
def _centred(
    gradient: Array,
    of_visible: Array,
    of_hidden: Array,
    visible_offset: Array,
    hidden_offset: Array,
    weights: Array,
    decay: float,
    l1: Array,
) -> Array:
    """The weights' gradient, centred and with its penalties."""
    centred = gradient - visible_offset[:, None] * of_hidden - of_visible[:, None] * hidden_offset
    return centred - decay * weights - l1 * namespace(weights).sign(weights)


@fused
def _change(gradient: Array, velocity: Array | None, square: Array | None, rate: Array, momentum: Array) -> Array:
    """The optimiser's step. It updates its memory in place."""
    direction = gradient
    if velocity is not None:
        velocity[...] = direction = momentum * velocity + gradient
    if square is not None:
        square[...] += (1 - SQUARE_DECAY) * (gradient * gradient - square)
        direction = direction / (square**0.5 + ADAM_EPSILON)
    return rate * direction
