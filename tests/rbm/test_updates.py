"""Gradients against finite differences of the exact likelihood, and the kernels against the array code."""

from dataclasses import replace

import numpy as np
import pytest

from boltzkit.rbm.array_updater import shares_of
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.model import PARAMETERS, Base, Model
from boltzkit.rbm.recipe import betas_of
from boltzkit.rbm.units import Bernoulli, Categorical, Layer, Spin
from boltzkit.rbm.update import LEARNED, Learner, Rule, Run
from tests.rbm.support import ENGINES, GPU_KERNELS, PAIRINGS, Exact, grid, small_model

SIGMA_RATE = 0.005
PLAIN = Rule(1, False, 0, False, False, False, False, 0.0, 0.0, 0.0, 0.0)


def learner_of(model, rule, chains):
    (n_visible, n_hidden), full = model.weights.shape, lambda size, value: np.full(size, value, np.float32)
    vectors = full(n_visible, 0), full(n_visible, 0), full(n_visible, 0.3), full(n_hidden, 0.4)
    learner = Learner(model.astype(np.float32), *vectors, np.array(chains, np.float32), {}, {})
    learner.least_log_sigma[model.visible.continuous] = -5
    for memory, used in ((learner.velocities, rule.has_momentum), (learner.squares, rule.adam)):
        memory.update({name: np.full_like(learner.parameter(name), 0.1) for name in LEARNED if used})
    return learner


def update(engine, learner, rule, rows, betas, rate=1.0, n_updates=1, momentum=0.0, l1=0.0):
    """Return how each parameter changed. Every update has all the rows."""
    before = {name: learner.parameter(name).copy() for name in LEARNED}
    updater, each = engine.updater(learner, rule, 1), np.ones(n_updates)
    base = Base(*map(np.zeros, learner.model.weights.shape))
    batches = np.float32(rows), np.tile(np.arange(len(rows)), n_updates), np.arange(n_updates + 1) * len(rows)
    updater.begin()
    updater.run(Run(*batches, np.outer(each, [rate, SIGMA_RATE, momentum, l1]), betas, np.ones(1), base, 0, 0))
    updater.end()
    return {name: learner.parameter(name) - before[name] for name in LEARNED}


def differences(objective, arrays):
    found = {name: np.zeros_like(array) for name, array in arrays.items()}
    for name, array in arrays.items():
        for at in np.ndindex(array.shape):
            step = np.zeros_like(array)
            step[at] = 1e-5
            found[name][at] = (
                objective(**{**arrays, name: array + step}) - objective(**{**arrays, name: array - step})
            ) / 2e-5
    return found


def exact_gradient(model, rows, extra=lambda model: 0):
    def likelihood(log_sigma, **parameters):
        moved, scale = replace(model, **parameters), np.zeros_like(log_sigma)
        scale[model.visible.continuous] = log_sigma[model.visible.continuous]
        return Exact(moved).log_density(rows * np.exp(-scale)).mean() - scale.sum() + extra(moved)

    arrays = {name: getattr(model, name) for name in PARAMETERS}
    return differences(likelihood, {**arrays, "log_sigma": np.zeros(model.visible.size)})


def some_rows(model):
    states = grid(model.visible, 3)[0]
    return states[np.random.default_rng(0).integers(len(states), size=5)]


@pytest.mark.parametrize(("visible", "hidden"), PAIRINGS)
def test_gradient_formulas_are_exact(visible, hidden, monkeypatch):
    """The gradient is linear in its negative samples, so their exact average is one over single states."""
    monkeypatch.setattr(
        "tests.rbm.support.grid", lambda layer: grid(layer, 36 if layer.blocks[0].name == "relu" else 14)
    )
    model = small_model(visible, hidden)
    rows, exact, rule = (
        some_rows(model),
        Exact(model),
        PLAIN._replace(batch_size=5, learn_sigma=not model.visible.is_discrete),
    )
    updater = Engine(compiled=False).updater(replace(learner_of(model, rule, []), model=model), rule, 1)
    each = [updater.gradients(np.r_[rows, [state]], shares_of(rule, 5, 1), 0) for state in exact.v]
    for name, expected in exact_gradient(model, rows).items():
        found = sum(chance * one.get(name, 0) for chance, one in zip(exact.joint.sum(1), each, strict=True))
        np.testing.assert_allclose(found, expected, atol=2e-4, err_msg=name)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("method", ["gibbs", "cd", "pcd"])
def test_long_run_gradient_agrees_with_the_exact_one(engine, method):
    model, n = small_model("mixed", "bernoulli"), 20_000
    rows = np.tile(some_rows(model), (n // 5, 1))
    rule = PLAIN._replace(batch_size=n, from_batch=method == "cd", learn_sigma=True)
    betas = betas_of(method, 12)
    found = update(engine, learner_of(model, rule, np.zeros((n * (method != "cd"), 2))), rule, rows, betas)
    # The step in σ holds the means fixed. Undo that, to compare with the plain gradient.
    gradient, shrinking = exact_gradient(model, rows[:5]), np.exp(found["log_sigma"])
    found["weights"] = (found["weights"] + model.weights) * shrinking[:, None] - model.weights
    found["visible_bias"] = (found["visible_bias"] + model.visible_bias) * shrinking - model.visible_bias
    found["log_sigma"] /= SIGMA_RATE
    coupling = np.sum(model.weights * found["weights"], axis=1) + model.visible_bias * found["visible_bias"]
    found["log_sigma"][model.visible.continuous] += coupling[model.visible.continuous]
    for name, expected in gradient.items():
        np.testing.assert_allclose(
            found[name], expected, atol=(8 if name == "log_sigma" else 4.5) / np.sqrt(n), err_msg=name
        )


@pytest.mark.parametrize("engine", ENGINES)
def test_discriminative_gradient(engine):
    model, n = small_model("categorical", "bernoulli"), 20_000
    rows, rule = some_rows(model), PLAIN._replace(batch_size=n, discriminative_weight=2.0)

    def conditional(moved):
        both = [Exact(moved).log_density(np.c_[rows[:, :-2], np.tile(label, (5, 1))]) for label in np.eye(2)]
        return 2 * np.mean(Exact(moved).log_density(rows) - np.logaddexp(*both))

    found = update(engine, learner_of(model, rule, np.zeros((n, 2))), rule, np.tile(rows, (n // 5, 1)), np.ones(12))
    for name, expected in exact_gradient(model, rows, conditional).items():
        np.testing.assert_allclose(found[name], expected, atol=0.035, err_msg=name)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("method", "lifetime", "expected"), [("cd", 0, 1), ("pcd", 0, -1), ("gibbs", 0, 0), ("pcd", 4, -0.5)]
)
def test_where_chains_start(engine, method, lifetime, expected):
    """Chains of this model never leave their mode. The batch is in one, and the kept chains in the other."""
    model, n = Model(Layer(Spin(9)), Layer(Spin(1)), np.full((9, 1), 8.0), np.zeros(9), np.zeros(1)), 2000
    rule = PLAIN._replace(batch_size=n, from_batch=method == "cd", chain_lifetime=lifetime)
    betas = betas_of(method, 3)
    found = update(engine, learner_of(model, rule, -np.ones((n * (method != "cd"), 1))), rule, np.ones((n, 9)), betas)
    assert 1 - found["visible_bias"].mean() == pytest.approx(expected, abs=0.1)


OPTIONS = [
    {},
    {"centering": True, "weight_decay": 0.01},
    {"centering": True, "has_momentum": True},
    {"adam": True, "centering": True, "has_momentum": True},
    {"sparsity_target": 0.1, "sparsity_cost": 0.5},
]


@pytest.mark.parametrize("other", [*ENGINES[:1], *ENGINES[2:], *GPU_KERNELS[:1]])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))
@pytest.mark.parametrize("sizes", [(5, 3, 4), (130, 67, 33)])
def test_engines_take_the_same_steps(other, options, sizes):
    """Huge visible biases leave the chains no choice, so that no randomness remains."""
    (n_visible, n_hidden, n_rows), random = sizes, np.random.default_rng(0)
    visible = Layer(Bernoulli(n_visible - 3), Categorical([3]))
    bias = np.r_[random.choice([-40, 40], n_visible - 3), 40, 0, 0]
    model = Model(
        visible, Layer(Bernoulli(n_hidden)), random.normal(size=sizes[:2]) / 10, bias, random.normal(size=n_hidden)
    )
    rows, rule = random.random((n_rows, n_visible)) ** 4, PLAIN._replace(batch_size=n_rows + 2, **options)
    learners = [learner_of(model, rule, np.zeros((7, n_hidden))) for _ in range(2)]
    expected, found = (
        update(engine, learner, rule, rows, np.ones(2), rate=0.02, n_updates=4, momentum=0.6, l1=0.01)
        for engine, learner in zip((Engine(compiled=False), other), learners, strict=True)
    )
    rounds = bool(other._gpu_kernels)  # to float16, before each product
    for name in PARAMETERS:
        assert np.abs(expected[name]).max() > 1e-3
        most = (1e-3 if name == "weights" else 2e-3) * (3 if rounds else 1)
        np.testing.assert_allclose(found[name], expected[name], atol=most, err_msg=name)
        assert np.median(np.abs(found[name] - expected[name])) < (2e-4 if rounds else 2e-5)
    np.testing.assert_allclose(*(learner.activity for learner in learners), atol=1e-4)


def test_sparsity_penalty_is_the_cross_entropy():
    model = small_model("gaussian", "bernoulli")
    rows, rule = some_rows(model), PLAIN._replace(batch_size=5, sparsity_target=0.1, sparsity_cost=0.7)
    activity = model.hidden.mean(model.hidden_field(rows)).mean(0)

    def gradients(rule):
        learner = replace(learner_of(model, rule, []), model=model, activity=activity)
        updater = Engine(compiled=False).updater(learner, rule, 1)
        return updater.gradients(np.r_[rows, rows], shares_of(rule, 5, 5), rule.sparsity_cost)

    def penalty(weights, hidden_bias):
        mean = model.hidden.mean(rows @ weights + hidden_bias).mean(0)
        return 0.7 * np.sum(0.1 * np.log(mean) + 0.9 * np.log(1 - mean))

    for name, expected in differences(penalty, {"weights": model.weights, "hidden_bias": model.hidden_bias}).items():
        np.testing.assert_allclose(
            gradients(rule)[name] - gradients(PLAIN._replace(batch_size=5))[name], expected, atol=1e-7
        )
