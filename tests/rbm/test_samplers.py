"""One harness for every sampler, judged in standard errors."""

from dataclasses import replace

import numpy as np
import pytest

from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import draw_base
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.units import Layer, Spin
from tests.rbm.support import ENGINES, PAIRINGS, Exact, binary_rbm, small_model

LIMIT = 4.6


def flat(model):
    return Base(*map(np.zeros, model.weights.shape))


def gibbs(engine, model, n_chains=4000):
    return engine.run_chains(
        model, draw_base(model, flat(model), n_chains, 0), SweepPlan(np.ones(21), 1)
    ).chains.visible


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("visible", "hidden"), PAIRINGS)
def test_gibbs_reaches_the_model(engine, visible, hidden):
    model = small_model(visible, hidden)
    assert Exact(model).surprise(gibbs(engine, model)) < LIMIT


@pytest.mark.parametrize("visible", ["bernoulli", "spin", "gaussian", "categorical", "counts", "mixed"])
def test_a_wrong_sampler_fails(visible):
    model = small_model(visible, "bernoulli")
    assert Exact(model).surprise(gibbs(Engine(), replace(model, weights=model.weights * 0.5), 20_000)) > 1.5 * LIMIT


@pytest.mark.parametrize("engine", ENGINES)
def test_tempering_crosses_a_barrier_that_gibbs_cannot(engine):
    model = Model(Layer(Spin(5)), Layer(Spin(3)), np.full((5, 3), 1.5), np.full(5, 0.1), np.zeros(3))
    start = Chains(-np.ones((600 * 6, 5)))
    stuck = engine.run_chains(model, start, SweepPlan(np.ones(101), 0)).chains.visible
    swept = engine.run_chains(
        model, start, SweepPlan(np.ones(101), 0, flat(model), np.array([0, 0.1, 0.2, 0.3, 0.5, 1]))
    )
    assert Exact(model).surprise(swept.chains.visible[5::6]) < LIMIT < Exact(model).surprise(stuck)
    assert swept.swaps[:5].min() > 0 == swept.swaps[5]


@pytest.mark.parametrize("engine", ENGINES)
def test_annealing_weights_estimate_z(engine):
    model = small_model("mixed", "bernoulli")
    base = flat(model)
    swept = engine.run_chains(model, draw_base(model, base, 4000, 0), SweepPlan(np.linspace(0, 1, 11), 0, base))
    ratios = np.exp(swept.log_weights + model.log_partition_of(base) - Exact(model).log_z)
    assert abs(ratios.mean() - 1) < LIMIT * ratios.std() / np.sqrt(len(ratios)) < 0.1


@pytest.mark.parametrize("method", ["auto", "annealing", "tempering", "gibbs"])
def test_public_samplers(method):
    rbm = binary_rbm(6, 4)
    assert Exact(rbm._current().model).surprise(rbm.sample(3000, method=method)) < LIMIT


def test_sampling_with_columns_held():
    rbm = binary_rbm(6, 4)
    exact = Exact(rbm._current().model)
    exact.joint *= ((exact.v[:, 1] == 1) & (exact.v[:, 4] == 0))[:, None]
    exact.joint /= exact.joint.sum()
    for method in ("auto", "annealing"):
        assert exact.surprise(rbm.sample(3000, given={1: 1, 4: 0}, method=method)) < LIMIT
