"""The kernels at awkward sizes. `test_layout.py` runs these again with bounds checks, and for a generic processor."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import kstest, truncnorm

from boltzkit import RBM, BernoulliRBM, RBMClassifier
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import Rows, States
from boltzkit.rbm.inference.annealing import draw_base
from boltzkit.rbm.inference.likelihood import label_log_probabilities, log_masses
from boltzkit.rbm.inference.pseudo import pseudo_log_likelihood
from boltzkit.rbm.model import Model
from boltzkit.rbm.units import Bernoulli, Categorical, DoubleRectified, Gaussian, Layer, Rectified, Spin, StandardNormal
from tests.rbm.support import Exact, binary_rbm, same_parameters, small_model
from tests.rbm.test_samplers import LIMIT, flat
from tests.rbm.test_updates import test_engines_take_the_same_steps as check_steps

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
    one, two = (
        Engine(n).run_chains(model, start, SweepPlan(np.ones(40), 0, known=known)).chains.visible for n in (1, 2)
    )
    np.testing.assert_array_equal(one, two)
    np.testing.assert_array_equal(one[known], start.visible.astype(np.float32)[known])
    for block, span in zip(visible.blocks, visible.spans, strict=True):
        assert np.isin(one[:, span], block.values).all() if block.values else np.isfinite(one[:, span]).all()
    if labels:
        assert (np.add.reduceat(one, visible.first_units[-len(labels) :], axis=1) == 1).all()
    means = Engine(2).hidden_means(model, one)
    np.testing.assert_allclose(means, model.hidden_means(one), atol=1e-5)
    np.testing.assert_allclose(Engine(2).visible_means(model, means), model.visible_means(means), atol=1e-5)
    np.testing.assert_allclose(Engine().quick(model).free_energy(one), model.free_energy(np.float64(one)), atol=1e-4)


@pytest.mark.parametrize("kind", [Bernoulli, Spin, StandardNormal, Rectified, DoubleRectified])
@pytest.mark.parametrize("n_hidden", [33, 48, 65])
def test_compiled_scores_agree_with_the_array_code(kind, n_hidden):
    visible, random = Layer(Bernoulli(30), Spin(3), Categorical([1, 2, 17])), np.random.default_rng(0)
    shapes = (visible.size, n_hidden), visible.size, n_hidden
    model = Model(visible, Layer(kind(n_hidden)), *(random.normal(size=shape) * 0.3 for shape in shapes))
    states = States(Rows(draw_base(model, flat(model), 70, 0).visible, visible.size), visible)
    assert Engine().scorer(model) is not model
    for score in (
        lambda engine: log_masses(engine, model, None, states),
        lambda engine: label_log_probabilities(engine, model, None, states),
        lambda engine: pseudo_log_likelihood(engine, model, states, exact=True),
        lambda engine: pseudo_log_likelihood(engine, model, states, exact=False) / 36,
    ):
        np.testing.assert_allclose(score(Engine(2)), score(Engine(compiled=False)), atol=2e-4)


def test_huge_fields_on_the_kernels():
    rbm, rows = binary_rbm(40, 40, scale=1000), np.eye(40, dtype="f4")
    fields = rows @ rbm.components_.T + rbm.intercept_hidden_
    np.testing.assert_allclose(-rbm.free_energy(rows), rbm.intercept_visible_ + np.logaddexp(0, fields).sum(1), 1e-6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.tuples(SIZES, SIZES, SIZES, SIZES),
    st.sampled_from(["auto", "pcd", "cd", "gibbs", "tempering"]),
    st.sampled_from(["bernoulli", "spin", "gaussian", "relu", "drelu"]),
    st.sampled_from(
        [("bernoulli", "u1"), ("bernoulli", "?"), ("bernoulli", "f4"), ("gaussian", "f8"), ("categorical", "i2")]
    ),
    st.sampled_from("CF"),
    st.booleans(),
)
def test_training_at_any_size_type_and_order(sizes, method, hidden, columns, order, has_labels):
    (n_rows, n_columns, n_hidden, batch), (visible, dtype) = np.add(sizes, 1).tolist(), columns
    rows = np.array(np.random.default_rng(0).random((n_rows, n_columns)) < 0.3, dtype, order=order)
    shared = {"visible": visible, "hidden": hidden, "method": method, "k": 2, "batch_size": batch, "n_iter": 1}

    def fit(rows, n_jobs):
        model = (RBMClassifier if has_labels else RBM)(n_hidden, n_jobs=n_jobs, random_state=0, **shared)
        return getattr(model.fit(rows, np.arange(n_rows) % 3), "rbm_", model)

    one, two = fit(rows, 1), fit(np.ascontiguousarray(rows), 2)
    assert same_parameters(one, two)
    assert np.isfinite(one.components_).all()


def test_more_columns_than_sixteen_bits_can_number():
    rows = sparse.random_array((20, 70_000), density=0.002, rng=0, format="csr").astype(bool)
    rbm = BernoulliRBM(3, n_iter=2, n_chains=4, k=1, random_state=0).fit(rows)
    expected = 1 / (1 + np.exp(-(rows @ rbm.components_.T + rbm.intercept_hidden_)))
    np.testing.assert_allclose(rbm.transform(rows), expected, atol=1e-5)


@pytest.mark.parametrize("hidden", ["bernoulli", "spin", "gaussian", "relu", "drelu"])
def test_sweeps_and_steps_are_right(hidden):
    model = small_model("mixed", hidden)
    ends = Engine().run_chains(model, draw_base(model, flat(model), 4000, 0), SweepPlan(np.ones(30), 0)).chains
    assert Exact(model).surprise(ends.visible) < LIMIT
    check_steps(Engine(), {"adam": True, "centering": True}, (130, 67, 33), rank=5 * (hidden == "spin"))


def test_rectified_units_over_the_whole_range_of_fields():
    fields = np.r_[-300, -30, np.linspace(-8, 8, 41), 30, 300]
    hidden, n = Layer(Rectified(len(fields))), 20_000
    model, rows = Model(Layer(Bernoulli(1)), hidden, np.zeros((1, len(fields))), np.zeros(1), fields), np.zeros((n, 1))
    np.testing.assert_allclose(Engine().hidden_means(model, rows[:1])[0], hidden.mean(fields), atol=1e-4)
    draws = Engine().run_chains(model, Chains(rows), SweepPlan(np.ones(1), 0)).chains.hidden
    assert (
        min(kstest(each, truncnorm(-at, np.inf, at).cdf).pvalue for each, at in zip(draws.T, fields, strict=True))
        > 1e-4
    )


@pytest.mark.parametrize("n_hidden", [7, 70])
def test_sparse_and_dense_rows_give_the_same_results(n_hidden):
    rows, rbm = sparse.random_array((70, 900), density=0.004, rng=0).astype(bool), binary_rbm(900, n_hidden)
    for method in (rbm.transform, rbm.free_energy, partial(rbm.pseudo_log_likelihood, exact=False)):
        for form in (sparse.csr_matrix, sparse.csc_array):
            np.testing.assert_allclose(method(form(rows)), method(rows.toarray()), atol=1e-5)
