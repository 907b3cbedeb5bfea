"""Default fits against known truths, and the starts, whitening and budget that they rest on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from benchmarks import distributions, truths
from boltzkit import RBM, BernoulliRBM, GaussianRBM
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.inference.partition import exact_log_partition
from boltzkit.rbm.train import policy
from boltzkit.rbm.train.starts.staircases import normal_models
from boltzkit.rbm.train.supervisor import Supervisor
from boltzkit.rbm.units import Gaussian, Layer
from tests.rbm.support import all_bits


@pytest.mark.parametrize(
    ("truth", "states"),
    [
        (distributions.Lattice(3, 2.269), 2.0 * all_bits(9) - 1),
        (distributions.planted_rbm(np.random.default_rng(0), 7, 3, 1.0), 1.0 * all_bits(7)),
        (distributions.MarkovChain(np.array([[0.9, 0.1], [0.3, 0.7]]), 6), 1.0 * all_bits(6)),
    ],
)
def test_the_truths_are_normalised_and_drawn_from(truth, states):
    logs, drawn = truth.log_density(states), truth.log_density(truth.draw(np.random.default_rng(0), 20_000))
    assert np.exp(logs).sum() == pytest.approx(1)
    assert drawn.mean() == pytest.approx(np.exp(logs) @ logs, abs=4 * drawn.std() / np.sqrt(len(drawn)))


@pytest.mark.parametrize("name", ["Normal, 8 columns", "Planted RBM, few rows"])
def test_defaults_recover_most_of_a_known_truth_from_few_rows(name):
    found = truths.measure(truths.CASES[name], seed=2)
    assert found.lead > 3 and found.implausible <= 0.01
    assert found.shortfall < found.independent_shortfall / 3


@pytest.mark.parametrize("seed", [0, 3])
def test_two_correlated_columns_get_no_false_modes(seed):
    z, noise = np.random.default_rng(0).normal(size=(2, 600))
    whole = pd.DataFrame({"a": 1000 * z + 5000, "b": z + 0.3 * noise})
    holed = whole.assign(a=whole.a.mask(whole.index < 100))
    errors = (RBM(random_state=seed).fit(holed).impute(holed).a - whole.a)[:100]
    best = (1000 * whole.b / 1.09 + 5000 - whole.a)[:100]
    assert np.sqrt(np.mean(errors**2)) < 1.1 * np.sqrt(np.mean(best**2))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), width=st.integers(2, 6))
def test_staircases_make_a_normal_distribution(seed, width):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(3000, 1)) * random.uniform(0.7, 1.5, width) + random.normal(size=(3000, width)) + 1
    name, model = next(normal_models(Layer(Gaussian(width)), rows, np.ones(3000), np.full(width, 0.005), 14, 0))
    scores = -model.free_energy(model.visible.states_of(rows)) - model.visible.log_scale.sum()
    best = multivariate_normal(rows.mean(0), np.cov(rows.T)).logpdf(rows).mean()
    assert name == "normal"
    assert scores.mean() - exact_log_partition(Engine(), model).value == pytest.approx(best, abs=0.03 * width)


def test_a_solved_start_is_a_listed_trial_and_is_then_trained():
    rows = distributions.blobs(random := np.random.default_rng(0), 4, 3, 0.2).draw(random, 500)
    rbm = GaussianRBM(10, n_iter=50, batch_size=50, random_state=0).fit(rows)
    assert max(rbm.trials_, key=lambda trial: trial["held_out"])["start"] == "clusters"
    assert (rbm.n_iter_, rbm.n_components_, len(rbm.history_["score"])) == (50, 10, 50)
    assert GaussianRBM(10, n_iter=50, learning_rate=0.01).fit(rows).trials_ == []


@pytest.mark.parametrize(
    "given",
    [{"learning_rate": 0.01, "optimizer": "adam"}, {"l1": 0.01}, {"weight_decay": 0.01}, {"mask": np.eye(4, 64)}],
)
def test_what_the_user_gives_is_not_bent_by_whitening(digits, given):
    def axes(**parameters):
        return BernoulliRBM(4, n_iter=1, **parameters).fit(digits.train)._training.learner.damped_axes

    assert axes(**given) is None and axes().shape == (32, 64)


def test_a_rate_that_is_just_too_high_is_named(digits):
    with pytest.raises(ValueError, match="below independent columns with learning_rate=24"):
        BernoulliRBM(learning_rate=24, n_iter=5, random_state=0).fit(digits.train)
    assert BernoulliRBM(learning_rate=3, n_iter=5, random_state=0).fit(digits.train).n_iter_ == 5


def test_the_budget_counts_gaps_and_wide_labels(monkeypatch):
    plans = []

    def only_plan(supervisor, *_, **__):
        assert list(supervisor.policy.choose()) == []
        plans.append(supervisor.policy)
        raise InterruptedError

    monkeypatch.setattr(Supervisor, "carry_out", only_plan)
    labels = np.random.default_rng(0).integers(50, size=(1000, 150)) * 1.0
    for rows in (labels, np.where(np.eye(1000, 150), np.nan, labels)):
        with pytest.raises(InterruptedError):
            RBM(visible="categorical").fit(rows)
    whole, holed = (plan.recipe.n_iter * plan.epoch for plan in plans)
    assert holed < 0.7 * whole < 700
    assert holed * plans[1].update_work == pytest.approx(policy._MOST_WORK, rel=0.05)
