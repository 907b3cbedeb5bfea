"""Gradients against finite differences of the exact likelihood, and the kernels against the array code."""

from dataclasses import replace

import numpy as np
import pytest

from boltzkit.rbm.backend.array_updater import shares_of
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.backend.update import Learner, Rule, Run
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.train.recipe import betas_of
from boltzkit.rbm.train.whitening import damped_axes
from boltzkit.rbm.units import Bernoulli, Categorical, DoubleRectified, Layer, Spin
from tests.rbm.support import ENGINES, GPU_KERNELS, PAIRINGS, Exact, grid, small_model

SIGMA_RATE = 0.005
PLAIN = Rule(1, False, 0, False, False, False, True, False, 0.0, False, 0.0, 0.0, 0.0)
LOG_SIGMA = "visible.gaussian.log_sigma"


def learner_of(model, rule, chains):
    floors = {name: np.full(len(own.array), -5) for name, own in model.own.items()}
    learner = Learner.of(model, floors, np.full(model.visible.size, 0.3, np.float32))
    learner.activity[:], learner.chains = 0.4, np.array(chains, np.float32)
    for memory, used in ((learner.velocities, rule.has_momentum), (learner.squares, rule.adam)):
        memory.update({name: np.full_like(array, 0.1) for name, array in learner.model.parameters.items() if used})
    return learner


def update(engine, learner, rule, rows, betas, rate=1.0, n_updates=1, momentum=0.0, l1=0.0, l1_squared=0.0):
    """Return how each parameter changed. Every update has all the rows."""
    before = learner.model.astype(np.float32).parameters
    updater, each = engine.updater(learner, rule, 1), np.ones(n_updates)
    base = Base(*map(np.zeros, learner.model.weights.shape))
    batches = np.float32(rows), np.tile(np.arange(len(rows)), n_updates), np.arange(n_updates + 1) * len(rows)
    updater.begin()
    updater.run(
        Run(*batches, np.outer(each, [rate, SIGMA_RATE, momentum, l1, l1_squared]), betas, np.ones(1), base, 0, 0)
    )
    updater.end()
    return {name: array - before[name] for name, array in learner.model.parameters.items()}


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
    def likelihood(**parameters):
        moved = model.with_parameters(parameters)
        scale = np.zeros(model.visible.size)
        scale[model.visible.continuous] = parameters.get(LOG_SIGMA, 0)
        return Exact(moved).log_density(rows * np.exp(-scale)).mean() - scale.sum() + extra(moved)

    return differences(likelihood, model.parameters)


def some_rows(model):
    states = grid(model.visible, 3)[0]
    return states[np.random.default_rng(0).integers(len(states), size=5)]


@pytest.mark.parametrize(("visible", "hidden"), PAIRINGS)
def test_gradient_formulas_are_exact(visible, hidden, monkeypatch):
    """The gradient is linear in its negative samples, so their exact average is one over single states."""
    monkeypatch.setattr(
        "tests.rbm.support.grid", lambda layer: grid(layer, 36 if "relu" in layer.blocks[0].name else 14)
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
        found = sum(chance * one[name] for chance, one in zip(exact.joint.sum(1), each, strict=True))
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
    gradient, shrinking = exact_gradient(model, rows[:5]), np.ones(model.visible.size)
    shrinking[model.visible.continuous] = np.exp(found[LOG_SIGMA])
    found["weights"] = (found["weights"] + model.weights) * shrinking[:, None] - model.weights
    found["visible_bias"] = (found["visible_bias"] + model.visible_bias) * shrinking - model.visible_bias
    found[LOG_SIGMA] /= SIGMA_RATE
    coupling = np.sum(model.weights * found["weights"], axis=1) + model.visible_bias * found["visible_bias"]
    found[LOG_SIGMA] += coupling[model.visible.continuous]
    for name, expected in gradient.items():
        np.testing.assert_allclose(
            found[name], expected, atol=(8 if name == LOG_SIGMA else 4.5) / np.sqrt(n), err_msg=name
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
    {"has_l1_squared": True, "centering": True},
    {"fit_intercept": False, "adam": True},
]


@pytest.mark.parametrize("other", [*ENGINES[:1], *ENGINES[2:], *GPU_KERNELS[:1]])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))
@pytest.mark.parametrize("sizes", [(5, 3, 4), (130, 67, 33)])
def test_engines_take_the_same_steps(other, options, sizes, kind=Bernoulli, is_masked=False, rank=0):
    """Huge visible biases leave the chains no choice, so that no randomness remains."""
    (n_visible, n_hidden, n_rows), random = sizes, np.random.default_rng(0)
    visible = Layer(Bernoulli(n_visible - 3), Categorical([3]))
    bias = np.r_[random.choice([-40, 40], n_visible - 3), 40, 0, 0]
    model = Model(
        visible, Layer(kind(n_hidden)), random.normal(size=sizes[:2]) / 10, bias, random.normal(size=n_hidden)
    )
    rows, rule = random.random((n_rows, n_visible)) ** 4, PLAIN._replace(batch_size=n_rows + 2, **options)
    mask = np.float32(random.random(sizes[:2]) < 0.5) if is_masked else None
    axes = np.float32(0.9 * np.linalg.qr(random.normal(size=(n_visible, rank)))[0].T) if rank else None
    learners = [replace(learner_of(model, rule, np.zeros((7, n_hidden))), mask=mask, damped_axes=axes) for _ in "ab"]
    rates = {"rate": 0.02 if kind is Bernoulli else 0.001, "l1": 0.01, "l1_squared": 0.002 * rule.has_l1_squared}
    expected, found = (
        update(engine, learner, rule, rows, np.ones(2), n_updates=4, momentum=0.6, **rates)
        for engine, learner in zip((Engine(compiled=False), other), learners, strict=True)
    )
    rounds = bool(other._gpu_kernels)  # to float16, before each product
    for name in model.parameters:
        if "bias" in name and not rule.fit_intercept:
            assert not found[name].any() and not expected[name].any()
            continue
        assert np.abs(expected[name]).max() > 1e-3
        most = (1e-3 if name == "weights" else 2e-3) * (3 if rounds else 1)
        np.testing.assert_allclose(found[name], expected[name], atol=most, err_msg=name)
        assert np.median(np.abs(found[name] - expected[name])) < (2e-4 if rounds else 2e-5)
    np.testing.assert_allclose(*(learner.activity for learner in learners), atol=1e-4)
    assert mask is None or not found["weights"][mask == 0].any()


@pytest.mark.parametrize("other", [*ENGINES[:1], *ENGINES[2:], *GPU_KERNELS[:1]])
def test_engines_agree_on_double_rectified_units_and_masks(other):
    test_engines_take_the_same_steps(other, OPTIONS[3], (130, 67, 33), DoubleRectified, is_masked=True)


@pytest.mark.parametrize("other", [*ENGINES[:1], *ENGINES[2:], *GPU_KERNELS[:1]])
@pytest.mark.parametrize(("sizes", "rank"), [((5, 3, 4), 3), ((130, 67, 33), 32)])
def test_engines_whiten_alike(other, sizes, rank):
    test_engines_take_the_same_steps(other, OPTIONS[3], sizes, rank=rank)


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_whitening_multiplies_the_centred_gradient_by_the_damped_inverse_covariance(engine):
    model, random = small_model("gaussian", "bernoulli"), np.random.default_rng(0)
    rows = random.normal(size=(200, width := model.visible.size)) @ random.normal(size=(width, width))
    rule = PLAIN._replace(batch_size=200, centering=True, learn_sigma=True)
    axes = damped_axes(Rows(rows, width), rows.mean(0), 0.5, 0)
    plain, whitened = (
        update(engine, replace(learner_of(model, rule, np.zeros((9, 2))), damped_axes=each), rule, rows, np.ones(3))
        for each in (None, axes)
    )
    np.testing.assert_allclose(whitened[LOG_SIGMA], plain[LOG_SIGMA], atol=1e-6)
    covariance, shrinking = np.cov(rows.T), np.exp(plain[LOG_SIGMA])[:, None]
    inverse = np.linalg.inv(np.eye(width) + 0.5 * covariance / np.diag(covariance).mean())
    before, after = ((found["weights"] + model.weights) * shrinking - model.weights for found in (plain, whitened))
    np.testing.assert_allclose(after, inverse @ before / np.linalg.norm(inverse, 2), atol=1e-4)


def test_the_squared_l1_penalty_is_the_one_that_is_documented():
    model, rule = small_model("bernoulli", "bernoulli"), PLAIN._replace(batch_size=5, has_l1_squared=True)
    free, held = (
        update(
            Engine(compiled=False),
            learner_of(model, rule, np.zeros((5, 2))),
            rule,
            some_rows(model),
            np.ones(2),
            l1_squared=size,
        )
        for size in (0, 0.3)
    )
    expected = differences(lambda weights: -0.3 * np.sum(np.abs(weights).sum(0) ** 2), {"weights": model.weights})
    np.testing.assert_allclose(held["weights"] - free["weights"], expected["weights"], atol=1e-5)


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
