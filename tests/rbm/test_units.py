"""One battery for every unit type, and every pairing, against sums and quadrature."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from boltzkit.compute.device import host
from boltzkit.compute.replay import random_on
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.mode_map import map_modes
from boltzkit.rbm.inference.partition import annealed_log_partition, exact_log_partition
from boltzkit.rbm.units import Layer, Rectified
from tests.rbm.support import ENGINES, HIDDEN, PAIRINGS, VISIBLE, Exact, grid, small_model

LAYERS = {**VISIBLE, "relu": HIDDEN["relu"], "drelu": HIDDEN["drelu"]}


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("name", LAYERS)
def test_log_partition_mean_and_samples(name, engine):
    layer, device = LAYERS[name], engine.device
    field, (states, measure) = np.random.default_rng(1).normal(size=layer.size), grid(layer)
    chances = softmax(measure + states @ field)
    mean, there = chances @ states, device.put(field)
    np.testing.assert_allclose(layer.mean(layer.field_for_mean(mean, 1e9)), mean, atol=1e-6)
    layer = layer.with_parameters({name: device.put(own.array) for name, own in layer.own.items()})
    assert host(layer.log_partition(there)).sum() == pytest.approx(logsumexp(measure + states @ field))
    np.testing.assert_allclose(host(layer.mean(there)), mean, atol=1e-8)
    drawn = host(layer.sample(device.put(np.tile(field, (20_000, 1)), np.float32), random_on(device, 0)))
    for power in (1, 2):
        expected = chances @ states**power
        error = np.sqrt(chances @ (states**power - expected) ** 2 / len(drawn)) + 1e-6
        assert np.all(np.abs(np.mean(drawn.astype(float) ** power, axis=0) - expected) < 4.5 * error)


@pytest.mark.parametrize("field", [-1000.0, -31.0, -29.0])
def test_rectified_units_far_below_zero(field):
    layer, fields = Layer(Rectified(1)), np.full((20_000, 1), field, np.float32)
    drawn = layer.sample(fields, random_on(Engine().device, 0))
    assert drawn.min() >= 0
    assert drawn.mean() == pytest.approx(-1 / field, rel=0.04)
    assert layer.mean(fields[:1]).item() == pytest.approx(-1 / field, rel=0.01)


@pytest.mark.parametrize(("visible", "hidden"), PAIRINGS)
def test_free_energy_and_both_kinds_of_log_z(visible, hidden):
    model, engine = small_model(visible, hidden), Engine()
    exact, rows = Exact(model), grid(model.visible, 3)[0]
    np.testing.assert_allclose(-model.free_energy(rows) - exact.log_z, exact.log_density(rows), atol=1e-6)
    found = exact_log_partition(engine, model)
    has_closed_form = model.visible.is_discrete or model.hidden.is_discrete or visible == hidden == "gaussian"
    assert (found is not None) == has_closed_form
    assert not found or found.value == pytest.approx(exact.log_z, abs=1e-6)
    anchors = exact.h[np.random.default_rng(0).choice(len(exact.h), 64, p=exact.joint.sum(0))].astype(np.float32)
    annealed = annealed_log_partition(engine, model, map_modes(engine, model, anchors), 0, n_chains=256, n_steps=48)
    assert abs(annealed.value - exact.log_z) < 4.5 * annealed.standard_error + 0.003 < 0.15
