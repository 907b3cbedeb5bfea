"""Gaussian visible units: learned σ, users' own units, and models that stay normalisable."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, trim_mean
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.mixture import GaussianMixture

from boltzkit import GaussianRBM
from tests.rbm.support import nearest_shares

NOISE = np.array([0.1, 0.2, 0.4, 0.8, 0.05, 0.3, 0.15, 0.5])


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    return (random.random((3000, 3)) < 0.5) @ random.normal(size=(3, 8)) + NOISE * random.normal(size=(3000, 8))


def quick(**parameters):
    return GaussianRBM(**{"n_components": 8, "n_iter": 20, "random_state": 0, **parameters})


def test_unequal_noise_is_recovered(rows):
    np.testing.assert_allclose(GaussianRBM(random_state=0).fit(rows).sigma_, NOISE, rtol=0.1)


@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.4, 0.3, 0.2, 0.1]])
def test_clusters_with_unequal_noise(shares):
    random, noise = np.random.default_rng(0), np.geomspace(0.2, 1, 10)
    centres, which = 2 * random.normal(size=(len(shares), 10)), random.choice(len(shares), 3000, p=shares)
    rbm = GaussianRBM(random_state=0).fit(centres[which] + noise * random.normal(size=(3000, 10)))
    np.testing.assert_allclose(rbm.sigma_, noise, rtol=0.1)
    np.testing.assert_allclose(nearest_shares(rbm.sample(2000), centres), shares, atol=0.05)


@pytest.mark.parametrize(("n_clusters", "n_columns"), [(8, 2), (6, 30), (12, 5)])
def test_many_narrow_clusters(n_clusters, n_columns):
    random, shares = np.random.default_rng(1), softmax(np.linspace(0, 1.5, n_clusters))
    centres, which = random.uniform(-10, 10, (n_clusters, n_columns)), random.choice(n_clusters, 2500, p=shares)
    rows = centres[which] + 0.2 * random.normal(size=(2500, n_columns))
    rbm = GaussianRBM(n_iter=40, random_state=0).fit(rows[:2000])
    densities = [multivariate_normal(centre, 0.04).logpdf(rows[2000:]) for centre in centres]
    assert rbm.score(rows[2000:]) > logsumexp(densities, 0, shares[:, None]).mean() - 0.3
    np.testing.assert_allclose(nearest_shares(rbm.sample(2000), centres), shares, atol=0.04)


def test_two_rings_are_told_from_a_blob():
    rows = make_circles(2000, noise=0.05, factor=0.5, random_state=1)[0]
    rbm = GaussianRBM(random_state=0).fit(rows[:1500])
    assert rbm.score(rows[1500:]) > rbm.baseline_score_samples(rows[1500:]).mean() + 0.4
    assert np.mean(np.linalg.norm(rbm.sample(1000), axis=1) < 0.25) < 0.03


def test_defaults_beat_a_mixture_on_real_measurements():
    rows = np.random.default_rng(0).permutation(load_breast_cancer().data)
    mixture = GaussianMixture(10, covariance_type="diag", random_state=0).fit(rows[:450])
    models = GaussianRBM(random_state=0).fit(rows[:450]), mixture
    # One outlying row can cost either model a thousand nats.
    ours, theirs = (trim_mean(model.score_samples(rows[450:]), 0.02) for model in models)
    assert ours > theirs


def test_the_public_parameters_give_the_documented_energy(rows):
    rbm, v = quick().fit(rows * 3 + 5), rows[:9] * 3 + 5
    field = rbm.intercept_hidden_ + (v / rbm.sigma_) @ rbm.components_.T
    energy = np.sum((v - rbm.intercept_visible_) ** 2 / (2 * rbm.sigma_**2), axis=1) - np.logaddexp(0, field).sum(1)
    np.testing.assert_allclose(rbm.free_energy(v), energy, atol=1e-6)
    np.testing.assert_allclose(rbm.score_samples(v), -energy - rbm.log_partition().value, atol=1e-6)
    hidden = rbm.transform(v)
    np.testing.assert_allclose(
        rbm.reconstruct(v), rbm.intercept_visible_ + rbm.sigma_ * (hidden @ rbm.components_), atol=1e-4
    )


@pytest.mark.parametrize("whiten", [False, True])
def test_the_density_integrates_to_one(rows, whiten):
    rbm, axis = quick(whiten=whiten).fit(rows[:, 2:4] * [1, 30]), np.linspace(-12, 12, 300)
    points = np.stack(np.meshgrid(axis, 30 * axis), -1).reshape(-1, 2)
    assert np.exp(rbm.score_samples(points)).sum() * 30 * (axis[1] - axis[0]) ** 2 == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(rbm.sample(5000).std(0), rows[:, 2:4].std(0) * [1, 30], rtol=0.1)


def test_a_change_of_units_changes_nothing_else(rows):
    plain, scaled = quick().fit(rows), quick().fit(100 * rows + 7)
    assert scaled.score(100 * rows + 7) == pytest.approx(plain.score(rows) - 8 * np.log(100), abs=1e-3)
    np.testing.assert_allclose(scaled.sigma_, 100 * plain.sigma_, rtol=1e-3)


def test_narrow_and_nearly_constant_columns():
    random = np.random.default_rng(0)
    rows = np.c_[random.normal(size=(500, 2)) * [0.05, 40], np.arange(500) == 0, np.full(500, 3.0)]
    rbm = GaussianRBM(random_state=0).fit(rows)
    assert rbm.sample(3000)[:, 0].std() == pytest.approx(0.05, rel=0.15)
    assert (rbm.sigma_[2:] >= 0.005 * np.array([rows[:, 2].std(), 1]) * 0.999).all()
    assert np.isfinite(rbm.score(rows))


def test_sigma_can_be_held(rows):
    np.testing.assert_allclose(quick(learn_sigma=False).fit(rows).sigma_, rows.std(0), rtol=1e-6)


def test_the_sparsity_target_is_reached(rows):
    activity = quick(n_components=32, n_iter=60, sparsity_target=0.05).fit(rows).transform(rows).mean()
    assert activity == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("method", ["cd", "pcd", "gibbs", "tempering"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_every_method_learns(rows, method, optimizer):
    rbm = quick(
        method=method, optimizer=optimizer, k=20 if method == "gibbs" else 3, n_iter=60, momentum=[0.5, 0.9]
    ).fit(rows)
    assert rbm.score(rows) > rbm.baseline_score_samples(rows).mean() + 1


def test_gaussian_hidden_units_learn_a_covariance(rows):
    rbm = quick(hidden="gaussian", n_iter=150).fit(rows)
    best = multivariate_normal(rows.mean(0), np.cov(rows.T, bias=True)).logpdf(rows).mean()
    assert best - 1.5 < rbm.score(rows) <= best
    assert rbm.log_partition().exact


@pytest.mark.parametrize("hidden", ["gaussian", "relu"])
def test_a_model_that_cannot_be_normalised_is_refused(rows, hidden):
    rbm = quick(hidden=hidden, n_iter=2).fit(rows)
    rbm.components_ += 3 * np.eye(8)
    for call in (rbm.log_partition, rbm.sample, lambda: rbm.score(rows)):
        with pytest.raises(ValueError, match="cannot be normalised"):
            call()
