"""Parameter updates in array code: the reference for the kernels, and the engine where none applies."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.compute.random import Random, derive
from boltzkit.rbm.chains import Chains, Walk, walk
from boltzkit.rbm.model import PARAMETERS, Base, Model
from boltzkit.rbm.units import Categorical

ACTIVITY_DECAY = 0.9
SQUARE_DECAY = 0.999
ADAM_EPSILON = 1e-8
LEAST_ACTIVITY_VARIANCE = 1e-4
LEARNED = (*PARAMETERS, "log_sigma")


class Rule(NamedTuple):
    """How every update of a training run is made."""

    batch_size: int
    from_batch: bool
    chain_lifetime: int
    """Updates after which a persistent chain starts again at a row of the batch; 0 for never."""
    adam: bool
    has_momentum: bool
    centering: bool
    learn_sigma: bool
    weight_decay: float
    sparsity_target: float
    sparsity_cost: float
    discriminative_weight: float
    """Of log p(label | the rest), where the label is the last categorical variable."""


class Run(NamedTuple):
    """Consecutive updates. Update t learns from rows[order[starts[t] : starts[t + 1]]]."""

    rows: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    rates: np.ndarray
    sigma_rates: np.ndarray
    momenta: np.ndarray
    l1s: np.ndarray
    betas: np.ndarray
    """The chains' walk in each update."""
    ladder: np.ndarray
    base: Base
    key: int
    first_step: int


@dataclass
class Learner:
    """All that updates change, in place. Visible arrays have one entry a unit."""

    model: Model
    log_sigma: Array
    least_log_sigma: Array
    visible_offset: Array
    activity: Array
    """The hidden units' running mean on the data."""
    chains: Array
    """The hidden states in which the last update left the chains."""
    velocities: dict[str, Array]
    squares: dict[str, Array]

    def parameter(self, name: str) -> Array:
        return self.log_sigma if name == "log_sigma" else getattr(self.model, name)


class ArrayUpdater:
    """Makes the updates of a run one by one."""

    def __init__(self, learner: Learner, rule: Rule) -> None:
        self.learner, self.rule = learner, rule

    def run(self, run: Run) -> np.ndarray:
        """Return the chains' summed swap probabilities."""
        learner, model = self.learner, self.learner.model
        xp, swaps = namespace(model.weights), np.zeros(len(learner.chains))
        tempered = len(run.ladder) > 1 or run.betas.min() < 1
        for step in range(len(run.rates)):
            batch = like(run.rows[run.order[run.starts[step] : run.starts[step + 1]]], model.weights)
            batch = batch * xp.exp(-learner.log_sigma)
            key = derive(run.key, run.first_step + step)
            if self.rule.chain_lifetime:
                self._restart_chains(batch, run.first_step + step, Random(key, "restart"))
            unused = like(np.zeros((len(learner.chains), model.visible.size)), batch)
            start = Chains(batch) if self.rule.from_batch else Chains(unused, learner.chains)
            walked = walk(model, start, Walk(run.betas, key, run.base if tempered else None, run.ladder))
            if not self.rule.from_batch:
                learner.chains[...] = walked.chains.hidden
                swaps += walked.swaps
            negatives = walked.chains.visible[len(run.ladder) - 1 :: len(run.ladder)]
            rivals = self._rivals(batch, Random(key, "rivals")) if self.rule.discriminative_weight else batch[:0]
            self.apply(self.gradients(batch, negatives, rivals), run, step)
        return swaps

    def _restart_chains(self, batch: Array, step: int, random: Random) -> None:
        chains, model, lifetime = self.learner.chains, self.learner.model, self.rule.chain_lifetime
        due = np.flatnonzero((np.arange(len(chains)) * lifetime // len(chains) + step) % lifetime == 0)
        chains[due] = model.hidden.sample(model.hidden_field(batch[due % len(batch)]), random)

    def _rivals(self, batch: Array, random: Random) -> Array:
        """The batch with labels that the model draws for it: the negative phase of log p(label | the rest)."""
        xp, scores = namespace(batch), self.learner.model.label_log_probabilities(batch)
        labels = Categorical([scores.shape[1]]).sample(scores, random)
        return xp.concat([batch[:, : -scores.shape[1]], labels], axis=1)

    def gradients(self, batch: Array, negatives: Array, rivals: Array) -> dict[str, Array]:
        """Of the batch's log-likelihood less the sparsity penalty; "activity" is the batch's own."""
        model, rule, activity = self.learner.model, self.rule, self.learner.activity
        xp, n = namespace(batch), len(batch)
        visible = xp.concat([batch, negatives, rivals])
        hidden = model.hidden.mean(model.hidden_field(visible))
        # A short batch counts for less, so that every row of an epoch counts the same.
        each = [1 + rule.discriminative_weight, -n / len(negatives), -rule.discriminative_weight]
        shares = like(np.repeat(each, [n, len(negatives), len(rivals)]) / rule.batch_size, batch)
        pull = hidden * shares[:, None]
        if rule.sparsity_cost:
            variance = xp.maximum(activity * (1 - activity), like(LEAST_ACTIVITY_VARIANCE, batch))
            slope = rule.sparsity_cost * (rule.sparsity_target - activity) / variance / rule.batch_size
            pull[:n] += slope * hidden[:n] * (1 - hidden[:n])
        found = {"weights": visible.T @ pull, "visible_bias": shares @ visible, "hidden_bias": xp.sum(pull, axis=0)}
        found["activity"] = xp.mean(hidden[:n], axis=0)
        if rule.learn_sigma:
            span = model.visible.continuous
            coupling = xp.sum(model.weights[span] * found["weights"][span], axis=1)
            linear = model.visible_bias[span] * found["visible_bias"][span]
            found["log_sigma"] = xp.zeros_like(model.visible_bias)
            found["log_sigma"][span] = shares @ visible[:, span] ** 2 - linear - coupling
        return found

    def apply(self, gradients: dict[str, Array], run: Run, step: int) -> None:
        """Step in centred coordinates, and carry the result back to the uncentred parameters."""
        learner, model, rule = self.learner, self.learner.model, self.rule
        xp, rate, momentum = namespace(model.weights), float(run.rates[step]), float(run.momenta[step])
        visible_offset, hidden_offset = learner.visible_offset * rule.centering, learner.activity * rule.centering
        centred = gradients["weights"] - visible_offset[:, None] * gradients["hidden_bias"]
        centred -= gradients["visible_bias"][:, None] * hidden_offset
        if rule.weight_decay or run.l1s[step]:
            centred -= rule.weight_decay * model.weights + float(run.l1s[step]) * xp.sign(model.weights)
        change = rate * self._direction("weights", centred, momentum)
        model.weights[...] += change
        for name, shift in (("visible_bias", change @ hidden_offset), ("hidden_bias", visible_offset @ change)):
            learner.parameter(name)[...] += rate * self._direction(name, gradients[name], momentum) - shift
        if rule.learn_sigma:
            change = float(run.sigma_rates[step]) * self._direction("log_sigma", gradients["log_sigma"], momentum)
            learner.log_sigma[...] = xp.maximum(learner.log_sigma + change, learner.least_log_sigma)
        learner.activity[...] += (1 - ACTIVITY_DECAY) * (gradients["activity"] - learner.activity)

    def _direction(self, name: str, gradient: Array, momentum: float) -> Array:
        direction = gradient
        if self.rule.has_momentum:
            direction = self.learner.velocities[name]
            direction[...] = momentum * direction + gradient
        if self.rule.adam:
            square = self.learner.squares[name]
            square[...] += (1 - SQUARE_DECAY) * (gradient * gradient - square)
            direction = direction / (namespace(square).sqrt(square) + ADAM_EPSILON)
        return direction
