"""Each check passes the model that made the data, and catches a model with that check's fault."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

from boltzkit import RBM, BernoulliRBM, diagnose
from boltzkit.rbm.analysis.diagnostics.overlap import leaked_rows, row_hashes
from boltzkit.rbm.data.table import Table
from tests.rbm.truths import bits as true_model


@pytest.fixture(scope="module")
def splits():
    """Test rows, then training rows."""
    return np.split(true_model().sample(1500), [500])


@pytest.mark.parametrize(("seed", "n_test", "n_train"), [(0, 500, 1000), (1, 30, 100), (2, 100, 3000), (3, 1000, 200)])
def test_the_true_model_passes(seed, n_test, n_train):
    model = true_model(seed)
    test, train = np.split(model.sample(n_test + n_train), [n_test])
    found = diagnose(model, test, train, n_samples=400)
    assert found.ok and found["likelihood"].numbers["log_likelihood"] == pytest.approx(model.score(test))
    assert all(finding.advice for finding in found.findings)


def test_independent_columns_miss_the_correlations(splits):
    model = BernoulliRBM.from_parameters(np.zeros((2, 24)), logit(splits[1].mean(0)), [0, 0])
    found = diagnose(model, *splits)
    assert found.problems == ["likelihood", "rival", "correlations", "energy", "classifier", "adversarial"]
    assert "Do not rely" in found.verdict
    assert found["hidden"].numbers["idle"] == 2
    assert found["mixing"].numbers["autocorrelation_time"] < 1.5


def test_a_wrong_mean_is_named(splits):
    model = true_model()
    model.intercept_visible_[5] += 3
    means = diagnose(model, *splits)["means"]
    assert means.verdict == "problem" and "column '5'" in means.summary


def test_a_model_that_knows_its_rows_by_heart_is_caught():
    test, train = np.split(true_model(n_visible=60).sample(112), [100])
    model = BernoulliRBM(12, n_iter=3000, l1=0, learning_rate=0.02, optimizer="adam", method="pcd", random_state=0).fit(
        train
    )
    assert {"likelihood", "gap", "nearness"} <= set(diagnose(model, test, train).problems)


def test_stuck_units_are_counted(splits):
    model = true_model()
    model.intercept_hidden_[:3] = -100, -100, 100
    hidden = diagnose(model, splits[0], n_samples=50)["hidden"]
    assert hidden.verdict == "problem"
    assert [hidden.numbers[state] for state in ("dead", "saturated", "active")] == [2, 1, 1]


def two_modes(strength, size=8):
    return BernoulliRBM.from_parameters(
        np.full((1, size), strength), np.full(size, -strength / 2), [-size * strength / 2]
    )


def test_the_autocorrelation_time_is_near_the_exact_one():
    model = two_modes(2.0)
    states = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(float)
    on = model.transform(states)[:, 0]
    p, count = np.exp(model.score_samples(states)), states.sum(1) - 4
    # The one hidden unit is a two-state chain, so correlations fall geometrically after the first sweep.
    first, ratio = (p @ (count * (2 * on - 1))) ** 2 / (p @ count**2), p @ (2 * on - 1) ** 2
    found = diagnose(model, model.sample(500))["mixing"]
    assert found.numbers["autocorrelation_time"] == pytest.approx(1 + 2 * first / (1 - ratio), rel=0.35)


def test_chains_that_never_change_mode_are_reported():
    model = two_modes(12.0)
    mixing = diagnose(model, model.sample(200), n_samples=100)["mixing"]
    assert mixing.verdict == "note" and mixing.numbers["is_lower_bound"] and "over" in mixing.summary


def test_it_repeats_and_leaves_the_models_draws_alone(splits):
    twin = copy.deepcopy(model := true_model())
    first, second = (diagnose(model, splits[0], n_samples=50) for _ in range(2))
    assert json.dumps(first.as_dict()) == json.dumps(second.as_dict())
    assert first.verdict.endswith("Not checked: rival, gap, nearness.")
    assert np.array_equal(model.sample(5), twin.sample(5))


@pytest.mark.parametrize("hidden", ["bernoulli", "spin", "gaussian", "relu"])
def test_a_table_with_gaps_gets_finite_numbers(table, hidden):
    table = table.assign(height=table.height.mask(table.rings % 9 == 0))
    model = RBM(3, hidden=hidden, n_iter=5, random_state=0).fit(table[:300])
    found = diagnose(model, table[300:330], table[:300], n_samples=40)
    assert np.isfinite([number for each in found.findings for number in each.numbers.values()]).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (40, 1)])
def test_tiny_and_constant_data_is_no_problem(shape):
    model = BernoulliRBM(2, n_iter=20, random_state=0).fit(np.zeros((50, shape[1])))
    found = diagnose(model, np.zeros(shape), n_samples=20)
    assert found["correlations"].verdict == "skipped" and found.ok


def test_training_rows_are_not_scored_as_held_out(splits):
    test, train = splits
    with pytest.warns(UserWarning, match="are training rows"):
        found = diagnose(true_model(), np.r_[train[:300], test], sparse.csr_array(train), n_samples=20)
    assert 300 < found["likelihood"].numbers["n_rows"] <= 500
    with pytest.raises(ValueError, match="All of the rows"):
        diagnose(true_model(), train[::-1], train)


@pytest.mark.parametrize("n_patterns", [5, 300, 3000, 10**9])
def test_repeats_by_chance_are_no_leak(n_patterns):
    random = np.random.default_rng(0)
    for n_test, n_train in random.integers(20, 3000, (50, 2)):
        assert not leaked_rows(*(random.integers(n_patterns, size=size) for size in (n_test, n_train))).any()


def test_a_rows_hash_follows_only_its_modelled_cells():
    values, types = np.array([[0, 1, 5], [0, 1, 6], [1, 0, 5], [np.nan, 1, 5]]), ["bernoulli", "bernoulli", "ignore"]
    forms = sparse.csr_array(values), values.astype("f4"), pd.DataFrame(values).astype({0: "Int8", 2: str})
    hashes = row_hashes(Table(values), types)
    assert pd.factorize(hashes)[0].tolist() == [0, 0, 1, 2]
    assert all(np.array_equal(row_hashes(Table(form), types), hashes) for form in forms)
