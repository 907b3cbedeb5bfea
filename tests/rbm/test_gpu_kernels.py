"""The Triton kernels, on a GPU or in Triton's interpreter."""

from dataclasses import replace

import numpy as np
import pytest

from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.annealing import draw_base
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.units import Bernoulli, Layer, Spin
from tests.rbm.support import GPU_KERNELS, Exact, small_model
from tests.rbm.test_samplers import LIMIT, flat

pytestmark = pytest.mark.parametrize("engine", GPU_KERNELS)


@pytest.mark.parametrize("rows", [3, 2000])
def test_products_keep_single_precision(engine, rows):
    from boltzkit.rbm.backend.cuda.products import Halves, Product

    random = np.random.default_rng(0)
    states, weights = random.integers(-1, 2, (rows, 300)), random.normal(size=(300, 250)).astype(np.float32)
    left, right = (Halves.of(engine.device.put(array, np.float32)) for array in (states, weights))
    found = Product(left.rounded, right, (rows, 300, 250)).result().numpy(force=True)
    assert np.linalg.norm(found - states @ weights) < 2e-6 * np.linalg.norm(states @ weights)


@pytest.mark.parametrize(("visible", "hidden"), [("bernoulli", "spin"), ("categorical", "bernoulli")])
def test_annealing_reaches_the_model_and_its_z(engine, visible, hidden):
    model, n = small_model(visible, hidden), 1024
    base, exact = flat(model), Exact(model)
    plan = SweepPlan(np.r_[np.linspace(0, 1, 5), np.ones(4)], 0, base)
    swept = engine.run_chains(model, draw_base(model, base, n, 0), plan)
    ratios = np.exp(swept.log_weights + model.log_partition_of(base) - exact.log_z)
    assert abs(ratios.mean() - 1) < LIMIT * ratios.std() / np.sqrt(n) < 0.2
    assert exact.surprise(swept.chains.visible) < LIMIT


@pytest.mark.parametrize("n_chains", [5, 200])
def test_known_units_and_own_bases_act_as_in_array_code(engine, n_chains):
    """Huge fields leave the chains no choice."""
    random, sizes = np.random.default_rng(0), (300, 140)
    fields = [random.choice([-90.0, 90], (n_chains, size)) for size in sizes]
    model = Model(Layer(Spin(300)), Layer(Bernoulli(140)), random.normal(size=sizes) / 9, *(f[0] / 9 for f in fields))
    start, known = Chains(np.sign(fields[0][::-1])), random.random(fields[0].shape) < 0.5
    plan = SweepPlan(np.linspace(0, 0.3, 6), 0, Base(*fields), known=known)
    found, expected = (each.run_chains(model, start, plan) for each in (engine, Engine(compiled=False)))
    for layers in zip(found.chains, expected.chains, strict=True):
        np.testing.assert_array_equal(*layers)
    np.testing.assert_allclose(found.log_weights, expected.log_weights, rtol=1e-5)


def test_a_chain_follows_its_own_stream(engine):
    model, start = small_model("bernoulli", "bernoulli"), Chains(np.zeros((64, 4)))
    plan = SweepPlan(np.ones(3), 5, streams=np.arange(64, dtype=np.uint64) + 2**63)
    ends = engine.run_chains(model, start, plan).chains.visible
    np.testing.assert_array_equal(
        engine.run_chains(model, start, replace(plan, streams=plan.streams[::-1])).chains.visible, ends[::-1]
    )
    assert len(np.unique(ends, axis=0)) > 4


def test_weights_past_float16_take_array_code(engine):
    model = Model(Layer(Bernoulli(1)), Layer(Bernoulli(1)), np.full((1, 1), 1e5), np.full(1, -9e4), np.full(1, 99))
    assert engine.run_chains(model, Chains(np.zeros((8, 1))), SweepPlan(np.ones(3), 0)).chains.visible.all()
