"""Scores and completions of the public estimator against enumeration."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from boltzkit import BernoulliRBM
from boltzkit.rbm.inference import gaps, partition
from tests.rbm.support import Exact, all_bits, binary_rbm


def log_probabilities(rbm, states):
    return Exact(rbm._current().model).log_density(states.astype(float))


def test_scores_are_normalised_log_likelihoods():
    rbm, states = binary_rbm(7, 5), all_bits(7)
    np.testing.assert_allclose(rbm.score_samples(states), log_probabilities(rbm, states), atol=1e-9)
    np.testing.assert_allclose(rbm.score_samples(states), -rbm.free_energy(states) - rbm.log_partition().value)
    assert rbm.log_partition().exact


def test_pseudo_likelihood():
    rbm, states = binary_rbm(7, 5), all_bits(7)
    own = log_probabilities(rbm, states)
    each = np.stack(
        [own - np.logaddexp(own, log_probabilities(rbm, states ^ flip)) for flip in np.eye(7, dtype="u1")], 1
    )
    np.testing.assert_allclose(rbm.pseudo_log_likelihood(states), each.sum(1), atol=1e-9)
    assert np.isclose(rbm.pseudo_log_likelihood(states, exact=False)[:, None], 7 * each).any(1).all()


def test_annealing_lengthens_until_it_settles():
    rbm = binary_rbm(60, 14, scale=0.7)
    exact, rough = rbm.log_partition().value, rbm.log_partition(n_steps=2)
    fitted, engine = rbm._current(), rbm._engine()
    found = partition.annealed_log_partition(engine, fitted.model, fitted.mode_map(engine), 0)
    assert not rough.settled
    assert found.settled
    assert not found.exact
    assert abs(found.value - exact) < 4 * found.standard_error + 0.005
    assert max(abs(found.forward - exact), abs(found.reverse - exact)) < 0.2


def test_an_unsettled_estimate_is_reported(monkeypatch):
    monkeypatch.setattr(partition, "_WANTED_ERROR", 1e-6)
    monkeypatch.setattr(partition, "_MOST_STEPS", 250)
    with pytest.warns(ConvergenceWarning, match="unsettled"):
        binary_rbm(40, 40, scale=0.5).score(np.zeros((1, 40)))


def test_annealing_finds_a_narrow_far_mode():
    """One hidden unit opens a mode that holds most of the mass, and that no chain from the common base meets."""
    weights = np.zeros((12, 100))
    weights[0] = 8
    rbm = BernoulliRBM.from_parameters(weights, np.full(100, -3.0), np.r_[-494.0, np.zeros(11)], random_state=0)
    assert rbm.log_partition(n_steps=300).value == pytest.approx(rbm.log_partition().value, abs=0.1)
    assert rbm.sample(1000, method="annealing").mean() == pytest.approx(rbm.sample(4000).mean(), abs=0.05)


def test_all_parameters_zero():
    rbm = BernoulliRBM.from_parameters(np.zeros((40, 50)), np.zeros(50), np.zeros(40))
    np.testing.assert_allclose(rbm.score_samples(np.eye(50)[:3]), -50 * np.log(2), atol=1e-6)


def test_a_row_scores_the_same_alone_or_in_a_batch():
    rbm, rows = binary_rbm(50, 30, scale=0.2), np.random.default_rng(0).random((70, 50)) ** 3
    rows[5, :20] = np.nan
    rows[60] = rows[3]
    scores, features = rbm.score_samples(rows), rbm.transform(rows)
    for at in (3, 5, 60):
        assert rbm.score_samples(rows[[at]])[0] == pytest.approx(scores[at], abs=1e-9)
        np.testing.assert_allclose(rbm.transform(rows[[at]])[0], features[at], atol=1e-9)
    assert scores[60] == pytest.approx(scores[3], abs=1e-9)
    np.testing.assert_array_equal(scores, rbm.score_samples(rows))


def test_huge_fields_in_float32():
    weights = np.float32([[1000, -1000], [-1000, 1000]])
    rbm, states = BernoulliRBM.from_parameters(weights, np.zeros(2, "f4"), np.zeros(2, "f4")), all_bits(2).astype("f4")
    np.testing.assert_allclose(rbm.free_energy(states), -np.logaddexp(0, states.astype(float) @ weights).sum(1))
    np.testing.assert_allclose(rbm.transform(states)[1], [0, 1], atol=1e-12)


def test_gibbs_moves_on_and_a_fresh_model_repeats_it():
    start = np.zeros((20, 30))
    one, other = ([rbm.gibbs(start), rbm.gibbs(start)] for rbm in (binary_rbm(30, 9), binary_rbm(30, 9)))
    assert not np.array_equal(*one)
    np.testing.assert_array_equal(one, other)


def test_editing_the_parameters_changes_the_scores():
    rbm, states = binary_rbm(5, 3), all_bits(5)
    before = rbm.score_samples(states)
    rbm.components_[0] += 1
    assert not np.allclose(before, rbm.score_samples(states))
    assert logsumexp(rbm.score_samples(states)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("way", ["over gaps", "over hidden states", "annealing"])
def test_gaps_agree_with_enumeration(way, monkeypatch):
    if way != "over gaps":
        monkeypatch.setattr(gaps, "_MOST_COMPLETIONS", 1)
    if way == "annealing":
        monkeypatch.setattr(gaps, "_MOST_HIDDEN_STATES", 1)
        monkeypatch.setattr(gaps, "_CHAINS", 400)
    rbm, states, tolerance = binary_rbm(8, 4), all_bits(8), 0.05 if way == "annealing" else 1e-6
    row = np.array([[1, np.nan, 0, np.nan, np.nan, 1, np.nan, 0]])
    fits = states[(np.isnan(row) | (states == row)).all(1)]
    log_p = log_probabilities(rbm, fits)
    mean = softmax(log_p) @ fits
    assert rbm.score_samples(row)[0] == pytest.approx(logsumexp(log_p), abs=tolerance)
    np.testing.assert_allclose(rbm.transform(row)[0], softmax(log_p) @ rbm.transform(fits), atol=tolerance)
    assert (rbm.impute(row)[0] == (mean > 0.5))[np.abs(mean - 0.5) > tolerance].all()
    np.testing.assert_allclose(np.mean(rbm.impute(row, n_draws=1500), axis=(0, 1)), mean, atol=0.07)
    assert rbm.score_samples(np.full((1, 8), np.nan))[0] == pytest.approx(0, abs=tolerance)


def test_annealed_gaps_span_far_apart_modes(monkeypatch):
    """No chain crosses between the two modes, and the known cells favour one by two to one."""
    weights = np.full((1, 40), 7.0)
    weights[0, 0] = 0.7
    rbm = BernoulliRBM.from_parameters(weights, -weights[0] / 2, [-weights.sum() / 2], random_state=0)
    rows = np.where(np.arange(40) < [[1], [1], [3]], [[0.0], [1], [1]], np.nan)
    exact = rbm.score_samples(rows), rbm.transform(rows)
    monkeypatch.setattr(gaps, "_MOST_HIDDEN_STATES", 1)
    np.testing.assert_allclose(rbm.score_samples(rows), exact[0], atol=0.1)
    np.testing.assert_allclose(rbm.transform(rows), exact[1], atol=0.05)
