"""The checks against a mixture and against held-out rows catch their faults, and let a perfect model pass."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

from boltzkit import RBM, GaussianRBM, diagnose
from boltzkit.rbm.analysis.diagnostics.adversarial import Adversary, Halves, check_adversarial
from boltzkit.rbm.analysis.diagnostics.classifier import Detection, check_classifier
from boltzkit.rbm.analysis.diagnostics.evidence import Evidence
from boltzkit.rbm.analysis.diagnostics.rival import Rival
from tests.rbm import truths


def evidence_of(model, test, train=None, weights=None, n_samples=300):
    return Evidence.gather(model, test, train, weights, n_samples, 0)


def test_a_perfect_sampler_passes_19_times_in_20():
    names = itertools.cycle(name for name in truths.TRUTHS if name != "lattice")  # which is slower to draw from
    found = [diagnose(*truths.splits_of(next(names), seed, 50, 100), n_samples=80) for seed in range(20)]
    assert sum(each.ok for each in found) >= 19
    assert all(finding.verdict != "skipped" for each in found for finding in each.findings)


def test_a_specific_heat_that_is_a_quarter_too_low_fails():
    """Rows from two temperatures have the mean energy of one between them, and a wider spread."""
    model, rows = truths.lattice(0, 2.6), np.r_[truths.lattice(1, 2.0).sample(750), truths.lattice(2, 3.4).sample(750)]
    found = diagnose(model, rows)
    assert found["energy"].numbers["variance_ratio"] == pytest.approx(0.75, abs=0.08)
    assert "energy" in found.problems and found["means"].verdict == found["correlations"].verdict == "ok"
    assert "Do not use this model's samples" in found.verdict and "ahead of independent columns" in found.verdict


def test_a_rule_that_a_quarter_of_samples_break_fails_and_its_columns_are_named():
    """Each of 60 zones lies in one of two boroughs."""
    random, labels = np.random.default_rng(0), {"zone": range(60), "borough": ["east", "west"], "day": range(7)}
    zones = random.integers(60, size=1300)
    rows = pd.DataFrame({"zone": zones, "borough": np.where(zones % 2, "west", "east"), "day": np.arange(1300) % 7})
    weights = np.r_[np.resize([-5, 5], 60), np.log(3) / 2 * np.array([-1, 1]), np.zeros(7)]
    model = RBM.from_parameters([weights], np.zeros(69), [0], labels=labels, hidden="spin")
    found = diagnose(model, rows[:300], rows[300:])
    samples = found.evidence.samples
    assert np.mean((samples.zone % 2 == 1) != (samples.borough == "west")) == pytest.approx(0.25, abs=0.04)
    assert found["classifier"].verdict == "problem" and set(found["classifier"].columns) == {"zone", "borough"}


def test_gaps_that_depend_on_other_cells_do_not_give_samples_away():
    model, test, train = truths.splits_of("table", 0, 400, 300)
    test = test.assign(b=test.b.mask(test.a > test.a.median()))
    evidence = evidence_of(model, test, train)
    assert check_classifier(Detection.of(evidence, None)).verdict == "ok"
    assert check_adversarial(Adversary.of(evidence)).verdict == "ok"


def test_narrow_clusters_name_the_mixture():
    random = np.random.default_rng(0)
    rows = random.normal(0, 5, (40, 3))[random.integers(40, size=1400)] + random.normal(0, 0.2, (1400, 3))
    model = GaussianRBM.from_parameters(np.zeros((1, 3)), rows.mean(0), [0], sigma=rows.std(0))
    found = diagnose(model, rows[:200], rows[200:], n_samples=200)
    truth = stats.norm(scale=0.2).entropy() * -3 - np.log(40)
    assert found["rival"].numbers["log_likelihood"] == pytest.approx(truth, abs=0.5)
    assert {"rival", "adversarial"} <= set(found.problems) and found.verdict.startswith("Do not rely")
    assert "behind a mixture of 64 Gaussians" in found.verdict


def test_the_rival_scores_the_users_own_values_and_sums_out_gaps():
    random, truth = np.random.default_rng(0), stats.multivariate_normal([5000, 0], [[1e6, 990], [990, 1]])
    test, train = np.split(truth.rvs(2200, random), [200])
    expected = np.r_[stats.norm.logpdf(test[:50, 1]), 0, truth.logpdf(test[51:])]
    test[:51, 0] = test[50, 1] = train[:300, 0] = np.nan
    rival = Rival.of(evidence_of(GaussianRBM.from_parameters([[0, 0]], [4000, 1], [0], sigma=[300, 2]), test, train))
    assert np.abs(rival.scores - expected[rival.rows]).mean() < 0.1


def test_the_rival_is_a_distribution_that_follows_weighted_training_rows_alone():
    states = pd.DataFrame(itertools.product([0, 1], [-1, 1], "xyz"), columns=list("abc"))
    visible = {"a": "bernoulli", "b": "spin", "c": "categorical"}
    model = RBM.from_parameters(np.zeros((1, 5)), np.zeros(5), [0], visible=visible, labels=list("xyz"))
    train, weights = states.iloc[[0, 11, 5] * 100], [3, 1, 0] * 100
    rival = Rival.of(evidence_of(model, states, train, weights))
    chances = np.exp(rival.scores[np.argsort(rival.rows)])
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    assert chances[[0, 11, 5]] == pytest.approx([0.75, 0.25, 0], abs=0.03)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 30), st.integers(1, 6), st.booleans(), st.integers(0, 100))
def test_both_halves_follow_their_definition(size, width, has_ties, seed):
    random = np.random.default_rng(seed)
    real, samples = random.integers(2, size=(2, size, width)) if has_ties else random.normal(size=(2, size, width))

    def half(own, other):
        return np.mean(1 + np.sign(cdist(own, other).min(1) - np.sort(cdist(own, own))[:, 1])) / 2

    assert Halves.of(real, samples, random).accuracies == pytest.approx([half(real, samples), half(samples, real)])


@pytest.mark.parametrize(("sigma", "words"), [(1.5, "more scattered"), (0.6, "commonest rows")])
def test_the_halves_tell_scattered_samples_from_crowded_ones(sigma, words):
    model = GaussianRBM.from_parameters(np.zeros((1, 40)), np.zeros(40), [0], sigma=sigma)
    found = check_adversarial(Adversary.of(evidence_of(model, np.random.default_rng(0).normal(size=(300, 40)))))
    assert found.verdict == "problem" and words in found.advice
    assert found.numbers["accuracy"] == pytest.approx(0.5, abs=0.1)


def test_copies_of_training_rows_are_a_privacy_loss():
    evidence = evidence_of(*truths.splits_of("normal", 0, 200, 200))
    evidence.samples = evidence.train.source
    found = check_adversarial(Adversary.of(evidence))
    assert found.verdict == "problem" and found.numbers["privacy_loss"] == pytest.approx(0.5, abs=0.08)


def test_one_training_row_is_no_privacy_loss():
    model = RBM.from_parameters([[0, 0]], [-20, -20], [0])
    assert diagnose(model, np.zeros((40, 2)), np.zeros((1, 2)), n_samples=30).ok
