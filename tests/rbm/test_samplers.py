"""One harness for every sampler, judged in standard errors."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boltzkit.rbm.annealing import draw_base
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.units import Bernoulli, Categorical, Gaussian, Layer, Spin
from tests.rbm.support import ENGINES, PAIRINGS, Exact, binary_rbm, small_model

LIMIT = 4.6


def flat(model):
    return Base(*map(np.zeros, model.weights.shape))


def gibbs(engine, model, n_chains=4000):
    return engine.walk(model, draw_base(model, flat(model), n_chains, 0), Walk(np.ones(21), 1)).chains.visible


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("visible", "hidden"), PAIRINGS)
def test_gibbs_reaches_the_model(engine, visible, hidden):
    model = small_model(visible, hidden)
    assert Exact(model).surprise(gibbs(engine, model)) < LIMIT


@pytest.mark.parametrize("visible", ["bernoulli", "spin", "gaussian", "categorical", "mixed"])
def test_a_wrong_sampler_fails(visible):
    model = small_model(visible, "bernoulli")
    assert Exact(model).surprise(gibbs(Engine(), replace(model, weights=model.weights * 0.5), 20_000)) > 1.5 * LIMIT


@pytest.mark.parametrize("engine", ENGINES)
def test_tempering_crosses_a_barrier_that_gibbs_cannot(engine):
    model = Model(Layer(Spin(5)), Layer(Spin(3)), np.full((5, 3), 1.5), np.full(5, 0.1), np.zeros(3))
    start = Chains(-np.ones((600 * 6, 5)))
    stuck = engine.walk(model, start, Walk(np.ones(101), 0)).chains.visible
    walked = engine.walk(model, start, Walk(np.ones(101), 0, flat(model), np.array([0, 0.1, 0.2, 0.3, 0.5, 1])))
    assert Exact(model).surprise(walked.chains.visible[5::6]) < LIMIT < Exact(model).surprise(stuck)
    assert walked.swaps[:5].min() > 0 == walked.swaps[5]


@pytest.mark.parametrize("engine", ENGINES)
def test_annealing_weights_estimate_z(engine):
    model = small_model("mixed", "bernoulli")
    base = flat(model)
    walked = engine.walk(model, draw_base(model, base, 4000, 0), Walk(np.linspace(0, 1, 11), 0, base))
    ratios = np.exp(walked.log_weights + model.log_partition_of(base) - Exact(model).log_z)
    assert abs(ratios.mean() - 1) < LIMIT * ratios.std() / np.sqrt(len(ratios)) < 0.1


@pytest.mark.parametrize("method", ["auto", "annealing", "tempering", "gibbs"])
def test_public_samplers(method):
    rbm = binary_rbm(6, 4)
    assert Exact(rbm._current().scaled.model).surprise(rbm.sample(3000, method=method)) < LIMIT


def test_sampling_with_columns_held():
    rbm = binary_rbm(6, 4)
    exact = Exact(rbm._current().scaled.model)
    exact.joint *= ((exact.v[:, 1] == 1) & (exact.v[:, 4] == 0))[:, None]
    exact.joint /= exact.joint.sum()
    for method in ("auto", "annealing"):
        assert exact.surprise(rbm.sample(3000, given={1: 1, 4: 0}, method=method)) < LIMIT


SIZES = st.sampled_from([0, 1, 7, 15, 16, 17, 63, 64, 65, 130])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(SIZES, SIZES, SIZES, st.lists(st.sampled_from([1, 2, 16, 17, 40]), max_size=3), SIZES, st.integers(1, 70))
def test_kernels_at_sizes_around_every_vector_width(bits, spins, reals, labels, n_hidden, n_rows):
    visible = Layer(Bernoulli(bits + 1), Spin(spins), Gaussian(reals), Categorical(labels))
    random, hidden = np.random.default_rng(0), Layer(Bernoulli(n_hidden + 1))
    shapes = (visible.size, hidden.size), visible.size, hidden.size
    model = Model(visible, hidden, *(random.normal(size=shape) * 0.3 for shape in shapes))
    start = draw_base(model, flat(model), n_rows, 0)
    known = np.repeat(
        random.random((n_rows, len(visible.first_units))) < 0.3, np.diff([*visible.first_units, visible.size]), 1
    )
    one, two = (Engine(n).walk(model, start, Walk(np.ones(40), 0, known=known)).chains.visible for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_array_equal(one[known], start.visible.astype(np.float32)[known])
    for block, span in zip(visible.blocks, visible.spans, strict=True):
        assert np.isin(one[:, span], block.values).all() if block.values else np.isfinite(one[:, span]).all()
    if labels:
        assert (np.add.reduceat(one, visible.first_units[-len(labels) :], axis=1) == 1).all()
    means = Engine(2).hidden_means(model, one.__getitem__, n_rows, np.float32)
    np.testing.assert_allclose(means, hidden.mean(model.hidden_field(one)), atol=1e-5)
