"""The estimators inside scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM as SklearnRBM
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from boltzkit import RBM, BernoulliRBM, GaussianRBM, RBMClassifier

WEIGHTS = "Weighted rows are drawn at random, so the model equals that of repeated rows only in distribution."
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS,
}


def is_out_of_range(error):
    return error is not None and (
        "need values in [0, 1]" in str(error) or is_out_of_range(error.__cause__ or error.__context__)
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [RBM(2, n_iter=2), GaussianRBM(2, n_iter=2), BernoulliRBM(2, n_iter=2), RBMClassifier(4, n_iter=60)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimator_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXCEPTIONS, on_fail=None, on_skip=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    if isinstance(estimator, BernoulliRBM):
        failed = {name: error for name, error in failed.items() if not is_out_of_range(error)}
    assert failed == {}
    assert sum(result["status"] == "passed" for result in results) > 15


def test_pipeline_search_clone_pickle_and_set_output(digits):
    search = GridSearchCV(BernoulliRBM(n_iter=30, random_state=0), {"n_components": [1, 12]}, cv=2).fit(digits.train)
    assert search.best_params_ == {"n_components": 12}
    rbm = clone(search.best_estimator_).set_params(n_components=40).set_output(transform="pandas")
    pipeline = make_pipeline(rbm, LogisticRegression(max_iter=500)).fit(digits.train, digits.train_labels)
    assert pickle.loads(pickle.dumps(pipeline)).score(digits.test, digits.test_labels) > 0.85
    features = rbm.transform(digits.test)
    assert isinstance(features, pd.DataFrame)
    assert features.columns[0] == "bernoullirbm0"


def test_a_scikit_learn_model_carries_over(digits):
    theirs = SklearnRBM(10, n_iter=2, random_state=0).fit(digits.train)
    ours = BernoulliRBM.from_parameters(theirs.components_, theirs.intercept_visible_, theirs.intercept_hidden_)
    np.testing.assert_allclose(ours.transform(digits.test), theirs.transform(digits.test), atol=1e-5)
    before = ours.score(digits.test)
    assert ours.set_params(warm_start=True, n_iter=30).fit(digits.train).score(digits.test) > before
