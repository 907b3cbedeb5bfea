"""Masks, models without biases, given parameters, temperatures, and the estimator's life after `fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.preprocessing import MinMaxScaler

from boltzkit import RBM, BernoulliRBM, GaussianRBM, RBMClassifier, diagnose, load, to_ising
from tests.rbm.support import Exact, all_bits, binary_rbm, clusters, same_parameters
from tests.rbm.test_samplers import LIMIT


def quick(**parameters):
    return BernoulliRBM(**{"n_components": 8, "n_iter": 6, "random_state": 0, **parameters})


@pytest.mark.parametrize("hidden", ["bernoulli", "relu"])
def test_a_mask_holds_its_weights_at_zero(table, hidden, tmp_path):
    mask = np.random.default_rng(0).random((12, 6)) < 0.6
    rbm = RBM(mask=mask, hidden=hidden, n_iter=100, momentum=0.5, random_state=0).fit(table)
    rbm.save(tmp_path / "model")
    columns = np.sort(rbm._current().encoding.column_of_unit)
    for each in (rbm, load(tmp_path / "model").partial_fit(table)):
        np.testing.assert_array_equal(each.components_ != 0, mask[:, columns])
    joint = RBMClassifier(mask=mask[:, 1:], n_iter=2).fit(table.drop(columns="kind"), table.kind).rbm_
    np.testing.assert_array_equal(joint.components_[:, 0] != 0, mask[:, 1])
    for wrong, words in ((mask[:, :5], "a column for each"), (mask[:3], "a row for each"), (mask / 2, "booleans")):
        with pytest.raises(ValueError, match=words):
            RBM(12, mask=wrong).fit(table)


def test_a_masked_fit_reaches_the_likelihood_of_a_truth_that_has_that_mask():
    weights = np.array([[3, -3, 2, 0, 0, 0], [0, 0, 2, 3, 3, -2.0]])
    truth, states = BernoulliRBM.from_parameters(weights, -weights.sum(0) / 2, -weights.sum(1) / 2), all_bits(6)
    chances = np.exp(truth.score_samples(states))
    rbm = BernoulliRBM(mask=weights != 0, l1=0, n_iter=100, random_state=0).fit(truth.sample(5000, random_state=0))
    assert chances @ (truth.score_samples(states) - rbm.score_samples(states)) < 0.01


def test_without_intercepts_a_spin_model_is_symmetric(table):
    spins = 2.0 * clusters(600, 8, [0.8, 0.2])[0] - 1
    rbm, states = RBM(4, hidden="spin", fit_intercept=False, random_state=0).fit(spins), 2.0 * all_bits(8) - 1
    np.testing.assert_allclose(rbm.score_samples(states), rbm.score_samples(-states), atol=1e-12)
    assert rbm.score(spins) > -3
    for each in (rbm, RBM(4, hidden="relu", fit_intercept=False, n_iter=60).fit(table).partial_fit(table)):
        assert not each.intercept_visible_.any() and not each.intercept_hidden_.any()
    with pytest.raises(ValueError, match="holds the biases at 0"):
        quick().fit(spins > 0).set_params(fit_intercept=False).partial_fit(spins > 0)


def test_the_squared_l1_penalty_shrinks_the_weights(digits):
    free, held = (quick(n_iter=30, l1=0, l1_squared=size).fit(digits.train) for size in ("auto", 1e-3))
    assert (free.l1_squared_, held.l1_squared_) == (0, 1e-3)
    assert np.abs(held.components_).mean() < 0.6 * np.abs(free.components_).mean()


@pytest.mark.parametrize("hidden", ["bernoulli", "spin", "gaussian", "relu", "drelu"])
def test_any_model_can_be_made_from_its_own_parameters(table, hidden):
    rows = table.drop(columns="grant").assign(side=2 * table.felled - 1)
    one = RBM(3, hidden=hidden, n_iter=5, random_state=0).fit(rows)
    given = {"sigma": one.sigma_, "labels": one.labels_, "hidden_parameters": one.hidden_parameters_}
    other = RBM.from_parameters(
        one.components_, one.intercept_visible_, one.intercept_hidden_, visible=one.visible_, hidden=hidden, **given
    )
    np.testing.assert_allclose(other.free_energy(rows), one.free_energy(rows), atol=1e-4)
    assert list(other.sample(2, n_steps=3)) == list(rows) and other.unit_names_ == one.unit_names_
    assert other.partial_fit(rows).n_iter_ == 1


def test_a_given_gaussian_model_is_diagnosed_beside_the_rows_own_marginals():
    rbm = GaussianRBM.from_parameters([[4, 4]], [0, 0], [-16], sigma=2, random_state=0)
    rows = rbm.sample(400)
    (finding,) = (each for each in diagnose(rbm, rows, n_samples=50).findings if each.name == "likelihood")
    assert finding.numbers["baseline"] == pytest.approx(
        norm(rows.mean(0), rows.std(0)).logpdf(rows).sum(1).mean(), 1e-4
    )


def test_given_gaussian_units_and_labels():
    rbm, v = GaussianRBM.from_parameters([[1.5]], [1000.0], [-50.5], sigma=30), np.linspace(700, 1400, 701)[:, None]
    energy = (v[:, 0] - 1000) ** 2 / 1800 - np.logaddexp(0, v[:, 0] / 20 - 50.5)
    np.testing.assert_allclose(rbm.score_samples(v), -energy - logsumexp(-energy), atol=1e-6)
    potts = RBM.from_parameters(np.zeros((1, 6)), [0, 0, 50, 50, 0, 0], [0], labels=list("CAB"))
    assert potts.sample(1).tolist() == [["B", "C"]]
    for options, words in (({"visible": "binned"}, "not 'binned'"), ({"labels": [1, 2, 3, 4]}, "have 4 units")):
        with pytest.raises(ValueError, match=words):
            RBM.from_parameters(np.zeros((1, 6)), np.zeros(6), [0], **options)


@pytest.mark.parametrize(
    ("temperature", "method"), [(1 / 3, "auto"), (0.5, "annealing"), (0.7, "annealing"), (2, "annealing"), (5, "auto")]
)
def test_a_temperature_gives_that_power_of_the_distribution(temperature, method):
    rbm = binary_rbm(6, 4)
    exact, samples = Exact(rbm._current().model), rbm.sample(3000, temperature=temperature, method=method)
    untempered = exact.surprise(samples)
    exact.joint = softmax(np.log(exact.joint.sum(1)) / temperature)[:, None]
    assert exact.surprise(samples) < LIMIT < untempered


@pytest.mark.parametrize("temperature", [0.25, 0.6, 2])
def test_a_temperature_with_a_real_column_and_a_held_one(temperature):
    types = {0: "gaussian", 1: "bernoulli"}
    rbm = RBM.from_parameters([[2.5, 1]], [10, 0], [-16.2], sigma=2, visible=types, random_state=0)
    v = np.linspace(-20, 45, 2000)
    chances = softmax(rbm.score_samples(np.c_[v, np.ones(2000)]) / temperature)
    samples = rbm.sample(3000, given={1: 1}, temperature=temperature)[:, 0]
    for values, found in ((v, samples), ((v - 12) ** 2, (samples - 12) ** 2)):
        error = np.sqrt(chances @ (values - chances @ values) ** 2 / 3000)
        assert abs(found.mean() - chances @ values) < LIMIT * error


def test_copies_of_a_model_draw_alike_only_with_a_seed(digits, tmp_path):
    for seed in (None, 3):
        (rbm := quick(random_state=seed).fit(digits.train)).save(tmp_path / "model")
        for twin in (lambda: load(tmp_path / "model"), lambda rbm=rbm: pickle.loads(pickle.dumps(rbm))):
            assert np.array_equal(twin().sample(20), twin().sample(20)) == (seed is not None)
        assert np.array_equal(rbm.sample(20, random_state=1), rbm.sample(20, random_state=1))
        assert not np.array_equal(rbm.sample(20, random_state=1), rbm.sample(20, random_state=2))


def test_samples_are_new_after_partial_fit(digits):
    rbm = quick().fit(digits.train)
    before = rbm.sample(50)
    assert np.mean(rbm.partial_fit(digits.train[:1]).sample(50) != before) > 0.15


def test_the_persistent_chains_are_shown_and_not_saved(digits, tmp_path):
    rbm = quick(n_iter=30, method="tempering", n_chains=40).fit(digits.train)
    assert (rbm.chains_.shape, rbm.h_samples_.shape) == ((40, 64), (40, 8))
    assert np.corrcoef(rbm.transform(rbm.chains_).ravel(), rbm.h_samples_.ravel())[0, 1] > 0.4
    rbm.save(tmp_path / "model")
    assert not hasattr(load(tmp_path / "model"), "chains_") and not hasattr(
        quick(method="cd").fit(digits.train), "h_samples_"
    )


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_finished_model_begins_a_new_plan_on_new_data(digits, tmp_path, is_loaded):
    rbm, zeros = quick(n_iter=40).fit(digits.train), digits.train[digits.train_labels == 0]
    rbm.save(tmp_path / "model")
    warm = (load(tmp_path / "model") if is_loaded else pickle.loads(pickle.dumps(rbm))).set_params(warm_start=True)
    assert same_parameters(warm.fit(digits.train), rbm)
    assert warm.fit(zeros).score(zeros) > rbm.score(zeros) + 1
    assert np.corrcoef(warm.components_.ravel(), rbm.components_.ravel())[0, 1] > 0.8
    assert warm.set_params(n_iter=45).fit(zeros).history_["epoch"] == list(range(1, 46))


def test_training_goes_on_from_a_callbacks_edit(digits):
    def plant(rbm):
        if rbm.n_iter_ == 3:
            rbm.components_[0, 0] = 9

    assert 8 < quick().fit(digits.train, callback=plant).components_[0, 0] != 9


def test_a_fitted_model_ignores_later_parameters():
    rbm = binary_rbm(4, 3)
    before = to_ising(rbm).couplings
    np.testing.assert_array_equal(to_ising(rbm.set_params(hidden="spin")).couplings, before)


def test_scores_use_the_best_estimate_of_log_z_so_far():
    rbm, row = binary_rbm(40, 40, scale=0.3), np.zeros((1, 40))
    costly = rbm.log_partition(n_steps=4000)
    assert rbm.log_partition(n_steps=3).value != costly.value
    assert rbm.score(row) == pytest.approx(-rbm.free_energy(row)[0] - costly.value, abs=1e-9)
    rough = (other := binary_rbm(40, 40, scale=0.3)).log_partition(4, 3)
    assert other.log_partition().standard_error < rough.standard_error


def test_values_that_rounding_put_just_past_one_are_taken():
    rows = MinMaxScaler().fit_transform(np.random.default_rng(0).normal(size=(50, 30)))
    assert rows.max() > 1 and np.isfinite(quick().fit(rows).score(rows))


def test_a_given_number_is_not_wrapped_into_a_narrow_type():
    rows = pd.DataFrame({"a": np.arange(100, dtype=np.int8), "b": [0, 1] * 50})
    rbm = RBM(2, n_iter=1).fit(rows)
    assert rbm.sample(2, given={"a": 200}).a.tolist() == [200, 200]
    assert rbm.sample(2, given={"a": 120}).a.dtype == np.int8


def test_gibbs_takes_one_row():
    assert binary_rbm(5, 3).gibbs(np.zeros(5)).shape == (5,)
