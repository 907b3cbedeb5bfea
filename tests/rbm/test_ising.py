import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from boltzkit import RBM, BernoulliRBM, GaussianRBM, to_ising


def all_spins(count):
    return np.array(list(itertools.product((-1, 1), repeat=count)))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from(["bernoulli", "spin"]), st.integers(0, 1000))
def test_the_energy_is_the_models_on_every_state(n_visible, n_hidden, hidden, seed):
    random = np.random.default_rng(seed)
    W, a, b = (random.normal(size=shape) for shape in ((n_hidden, n_visible), n_visible, n_hidden))
    ising = to_ising(BernoulliRBM.from_parameters(W, a, b, hidden=hidden))
    s, t = np.split(all_spins(n_visible + n_hidden), [n_visible], axis=1)
    v, h = (s + 1) / 2, t if hidden == "spin" else (t + 1) / 2
    assert ising.energy(s, t) == pytest.approx(-(v @ a + h @ b + np.sum(v @ W.T * h, 1)))


@pytest.fixture(scope="module")
def mixed():
    """Every row of a table with two labels, a spin, an ignored column and a bit, and a model of it."""
    s = all_spins(3)
    rows = pd.DataFrame({"answer": np.where(s[:, 0] > 0, "yes", "no"), "spin": s[:, 1], "note": 7, "bit": s[:, 2] > 0})
    model = RBM(2, visible={"note": "ignore"}, n_iter=1, random_state=0).fit(rows)
    for array in (model.components_, model.intercept_visible_, model.intercept_hidden_):
        array += np.random.default_rng(0).normal(size=array.shape)
    return rows, model


def test_mixed_columns_keep_their_free_energies(mixed):
    rows, model = mixed
    ising = to_ising(model)
    free_energies = -logsumexp(-ising.energy(all_spins(3)[:, None], all_spins(2)), axis=1)
    assert ising.columns == ["answer", "spin", "bit"]
    assert free_energies == pytest.approx(model.free_energy(rows), abs=1e-5)


def test_dimod_loads_it(mixed):
    dimod, ising = pytest.importorskip("dimod"), to_ising(mixed[1])
    loaded, states = dimod.BQM.from_serializable(json.loads(json.dumps(ising.to_serializable()))), all_spins(5)
    assert loaded.vartype is dimod.SPIN
    assert loaded.energies((states, ["v0", "v1", "v2", "h0", "h1"])) == pytest.approx(
        ising.energy(*np.hsplit(states, [3]))
    )


def test_other_units_are_refused():
    with pytest.raises(ValueError, match="column 0 is gaussian"):
        to_ising(GaussianRBM(2, n_iter=1).fit(np.eye(3)))
    with pytest.raises(ValueError, match="hidden ones are relu"):
        to_ising(BernoulliRBM.from_parameters([[1]], [0], [0], hidden="relu"))
