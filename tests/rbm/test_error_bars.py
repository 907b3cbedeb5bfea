"""Annealed log Z and its standard error, on models that are hard to anneal and yet have a known one."""

import json

import numpy as np
import pytest
from scipy.special import binom, logit, logsumexp, softmax
from threadpoolctl import threadpool_limits

from boltzkit import RBM, BernoulliRBM, load, storage
from boltzkit.cli import main
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference import partition
from boltzkit.rbm.inference.annealing import Path, anneal, draw_base
from boltzkit.rbm.inference.mode_map import k_means, map_modes
from boltzkit.rbm.inference.partition import _bennett, annealed_log_partition
from boltzkit.rbm.model import Base
from tests.rbm.support import PAIRINGS, Exact, all_bits, small_model

SHARE = 0.23


def two_populations():
    """32 equal hidden units can only turn on together, which sets nearly all bits. Straight paths never get there."""
    usual, far = np.repeat([[-16.0, 1], [2, 20]], [60, 140], axis=1)
    counts = np.arange(33)
    masses = np.logaddexp(0, usual + np.outer(counts / 32, far - usual)).sum(1)
    bias = (logit(SHARE) + masses[0] - masses[-1]) / 32
    rbm = BernoulliRBM.from_parameters(np.tile((far - usual) / 32, (32, 1)), usual, np.full(32, bias), random_state=0)
    return rbm, logsumexp(masses + bias * counts, b=binom(32, counts))


def far_share(rbm):
    return np.mean(rbm.sample(1000).mean(1) > 0.8)


def frozen_parts():
    """As when few hidden units learn wide images: a thousand states matter, and sweeps seldom leave one."""
    states, hidden_bias = all_bits(12), np.zeros(12)
    weights = 21 * np.linalg.qr(np.random.default_rng(0).normal(size=(200, 12)))[0].T
    masses = np.logaddexp(0, (states - 0.5) @ weights - 1).sum(1)
    for _ in range(300):
        hidden_bias += 0.5 - softmax(masses + states @ hidden_bias) @ states
    return BernoulliRBM.from_parameters(weights, -1 - weights.sum(0) / 2, hidden_bias)


@pytest.mark.parametrize(("visible", "hidden"), PAIRINGS)
def test_weights_on_a_bent_path_estimate_z(visible, hidden):
    """With so few steps, the path cannot turn at its knots."""
    model, random = small_model(visible, hidden), np.random.default_rng(0)
    base = Base(*(random.normal(size=size) / 2 for size in model.weights.shape))
    found = anneal(Engine(), model, base, draw_base(model, base, 4000, 0), Path(14, is_bent=True), 0)
    ratios = np.exp(found.log_weights + model.log_partition_of(base) - Exact(model).log_z)
    assert abs(ratios.mean() - 1) < 4.6 * ratios.std() / np.sqrt(len(ratios)) < 0.25


def test_chains_that_only_retrace_their_parents_do_not_shrink_the_error():
    random, deviations = np.random.default_rng(0), []
    for forward in random.normal(-0.5, 1, (300, 400)):
        parents = random.choice(400, 400, p=softmax(forward))
        value, _, _, error = _bennett(forward, forward[parents], parents)
        deviations.append(value / error)
    assert np.std(deviations) == pytest.approx(1, abs=0.15)


def test_errors_are_of_the_stated_size_where_chains_freeze():
    rbm, engine = frozen_parts(), Engine()
    model, mode_map = rbm._current().model, rbm._current().mode_map(engine)
    found = [annealed_log_partition(engine, model, mode_map, key, most_work=6e7) for key in range(10)]
    deviations = np.array([(each.value - rbm.log_partition().value) / each.standard_error for each in found])
    assert abs(deviations.mean()) < 1 and 0.4 < deviations.std() < 1.7
    assert max(each.standard_error for each in found) < 0.4  # the work allows only a first round


def test_a_given_model_finds_a_far_population():
    rbm, log_z = two_populations()
    found = rbm.log_partition()
    assert found.settled and abs(found.value - log_z) < 4 * found.standard_error < 0.1
    assert far_share(rbm) == pytest.approx(SHARE, abs=0.05)


def test_half_ordered_anchors_do_not_join_two_modes():
    """Spins with four strong bonds each are all up or all down."""
    random = np.random.default_rng(0)
    weights = 0.45 * sum(random.permutation(np.eye(64)) for _ in range(4))
    rbm = RBM.from_parameters(weights, np.zeros(64), np.zeros(64), visible="spin", hidden="spin")
    model = rbm._current().model
    anchors = np.sign(random.random((256, 64)) - random.random((256, 1))).astype(np.float32)
    up, down = map_modes(Engine(), model, anchors).mode_of(np.outer([1, -1], np.ones(64)))
    assert up != down


def test_a_map_that_its_modes_have_filled_is_not_vouched_for(monkeypatch):
    monkeypatch.setattr(partition, "MOST_REGIONS", 2)
    found = two_populations()[0].log_partition()
    assert found.standard_error < 0.03 and not found.settled


@pytest.fixture(scope="module")
def blinkered(tmp_path_factory):
    """The file of a model whose training met only one population, rows of both, and the true log Z."""
    (rbm, log_z), path = two_populations(), tmp_path_factory.mktemp("models") / "blinkered"
    rbm._current().anchors = np.zeros((64, 32), np.float32)
    assert rbm.log_partition().value == pytest.approx(log_z + np.log(1 - SHARE), abs=0.05)
    rbm.save(path)
    rows = np.tile(np.arange(200) >= 60, (400, 1)).astype(float)
    rows[7] = 1
    return path, rows, log_z


def test_one_row_leads_to_a_missed_mode(blinkered):
    path, rows, log_z = blinkered
    rbm, holed = load(path), np.where(np.random.default_rng(0).random(rows.shape) < 0.02, np.nan, rows)
    assert rbm.log_partition(rows=holed).value == pytest.approx(log_z, abs=0.05)
    assert rbm.score(rows) == pytest.approx(-rbm.free_energy(rows).mean() - log_z, abs=0.05)
    assert far_share(rbm) == pytest.approx(SHARE, abs=0.05)
    rbm.save(path.with_name("searched"))
    assert far_share(load(path.with_name("searched"))) == pytest.approx(SHARE, abs=0.05)


def test_scores_do_not_search_and_known_rows_change_nothing(blinkered):
    path, rows, _ = blinkered
    rbm, before = load(path), load(path).log_partition()
    assert rbm.score_samples(rows)[0] == pytest.approx(load(path).score(rows[:1]), abs=1e-9)
    assert rbm.log_partition(rows=rows[8:]) == before
    with pytest.raises(ValueError, match="200"):
        rbm.log_partition(rows=rows[:, :5])


def test_a_file_gets_no_state_that_began_at_a_searched_row(tmp_path):
    """The last unit is a trap of slight mass, in which the secret row stays."""
    given, _ = two_populations()
    weights = np.zeros((33, 230))
    weights[:32, :200], weights[32, 200:] = given.components_, 12
    biases = np.r_[given.intercept_visible_, np.full(30, -6)], np.r_[given.intercept_hidden_, -200]
    rbm = BernoulliRBM.from_parameters(weights, *biases, random_state=0)
    rbm._current().anchors = np.zeros((64, 33), np.float32)
    rows = np.ones((2, 230))
    rows[0, 200:] = 0
    assert rbm.transform(rbm.gibbs(rows, 20))[1, 32] > 0.99
    rbm.log_partition(rows=rows)
    rbm.save(tmp_path / "model")
    anchors = storage.read(tmp_path / "model")[1]["anchors"]
    assert anchors[:, :32].all(1).any() and not anchors[:, 32].any()


def test_evaluate_searches_from_its_rows(blinkered, capsys):
    path, rows, log_z = blinkered
    np.save(data := path.with_name("rows.npy"), rows)
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", str(path), str(data), "--json"])
    assert json.loads(capsys.readouterr().out)["log_partition"]["value"] == pytest.approx(log_z, abs=0.05)


def test_k_means_drops_empty_clusters_and_ignores_the_threads():
    points = np.random.default_rng(0).random((600, 300), np.float32)
    with threadpool_limits(1):
        alone = k_means(points, [0, 0, 1, 2])
    with threadpool_limits(2):
        np.testing.assert_array_equal(k_means(points, [0, 0, 1, 2]), alone)
    assert len(k_means(np.repeat(points[:2], 5, axis=0), [0, 1, 9])) == 2
