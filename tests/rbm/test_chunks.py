"""`partial_fit` on streams that are not as their first chunk."""

import numpy as np
import pytest

from boltzkit import RBM, BernoulliRBM, GaussianRBM, load
from tests.rbm.support import same_parameters


def streamed(rbm, rows, chunk, passes=1):
    for start in list(range(0, len(rows), chunk)) * passes:
        rbm.partial_fit(rows[start : start + chunk])
    return rbm


def measurements(seed):
    z, one, other, wide = np.random.default_rng(seed).normal(size=(4, 2000))
    return np.c_[z + one / 2, z + other / 2, 50 * wide]


@pytest.mark.parametrize(("chunk", "passes"), [(100, 10), (10, 2)])
def test_a_stream_sorted_by_class(digits, chunk, passes):
    shuffled, by_class = (
        streamed(BernoulliRBM(14, random_state=0), rows, chunk, passes).score(digits.test)
        for rows in (digits.train, digits.train[np.argsort(digits.train_labels, kind="stable")])
    )
    assert by_class > shuffled - 2


def test_a_shuffled_stream_and_the_textbook_algorithm_replay_nothing(digits):
    by_class = digits.train[np.argsort(digits.train_labels)]
    for rbm, rows in (BernoulliRBM(4), digits.train), (BernoulliRBM(4, method="pcd"), by_class):
        assert streamed(rbm, rows[:1400], 100)._record.clock.updates == 14


@pytest.mark.parametrize("estimator", [GaussianRBM, RBM])
@pytest.mark.parametrize(("cells", "value"), [((slice(100), 2), 3), ((700, 0), 1e6)], ids=["late", "outlier"])
def test_late_variation_and_an_outlier(estimator, cells, value, tmp_path):
    rows, test = measurements(0), measurements(1)
    clean = streamed(estimator(8, random_state=0), rows, 100)
    rows[cells] = value
    rbm = streamed(estimator(8, random_state=0), rows, 100)
    assert rbm.score(test) > clean.score(test) - 0.2
    assert rbm.sample(2000)[:, 2].std() == pytest.approx(50, rel=0.15)
    rbm.save(tmp_path / "model")
    assert same_parameters(load(tmp_path / "model").partial_fit(test), rbm.partial_fit(test))
