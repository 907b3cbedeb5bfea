"""Parallel trajectory tempering, judged in standard errors like the other samplers."""

from dataclasses import replace

import numpy as np
import pytest

from boltzkit import BernoulliRBM, load
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.backend.update import Learner
from boltzkit.rbm.model import Model
from boltzkit.rbm.train.trajectory import Trajectory
from boltzkit.rbm.units import Layer, Spin
from tests.rbm.support import Exact, clusters, nearest_shares, same_parameters, small_model
from tests.rbm.test_samplers import LIMIT

N_CHAINS = 1000


def swept(model, hidden, n_sweeps, key):
    chains = Chains(np.zeros((len(hidden), model.visible.size), np.float32), np.float32(hidden))
    return Engine().run_chains(model, chains, SweepPlan(np.ones(n_sweeps + 1), key)).chains


def two_modes(coupling, field):
    return Model(Layer(Spin(5)), Layer(Spin(3)), np.full((5, 3), coupling), np.full(5, field), np.zeros(3))


def learner_of(model):
    chains = swept(model, np.zeros((N_CHAINS, model.hidden.size)), 20, 0).hidden
    return replace(Learner.of(model, {}, np.zeros(model.visible.size)), chains=np.array(chains))


def surprise_after_parting(trajectory_type):
    """The modes part while they are equal, and only then does one grow heavier."""
    models = [two_modes(coupling, 0) for coupling in np.linspace(0, 1.5, 31)]
    models += [two_modes(1.5, field) for field in np.linspace(0, 0.1, 20)]
    learner = learner_of(models[0])
    trajectory = trajectory_type and trajectory_type.begin(Engine(), learner, 0)
    for key, model in enumerate(models):
        learner.model, learner.chains = model, np.array(swept(model, learner.chains, 4, key).hidden)
        if trajectory:
            trajectory.swap(model, learner.chains, key)
            trajectory.freeze(Engine(), model, 4, key)
    return Exact(models[-1]).surprise(swept(models[-1], learner.chains, 1, 99).visible)


def test_chains_follow_the_modes_weights_where_gibbs_cannot():
    assert surprise_after_parting(Trajectory) < LIMIT < surprise_after_parting(None)


class Unweighted(Trajectory):
    def _gains(self, model, hidden):
        return np.zeros(len(hidden))


def test_a_trajectory_without_its_weights_fails():
    assert surprise_after_parting(Unweighted) > 1.5 * LIMIT


@pytest.mark.parametrize(("visible", "hidden"), [("bernoulli", "bernoulli"), ("mixed", "spin"), ("spin", "relu")])
def test_swaps_keep_the_chains_at_their_model(visible, hidden):
    model = small_model(visible, hidden)
    earlier = replace(model, weights=model.weights * 0.3, hidden_bias=model.hidden_bias - 1)
    trajectory, chains = Trajectory.begin(Engine(), learner_of(earlier), 0), learner_of(model).chains
    for key in range(10):
        before = chains.copy()
        trajectory.swap(model, chains, key)
        assert (chains != before).any(1).mean() > 0.1
    assert Exact(model).surprise(swept(model, chains, 1, 1).visible) < LIMIT


def test_updates_that_lose_touch_are_undone():
    learner = learner_of(start := two_modes(0, 0))
    trajectory = Trajectory.begin(Engine(), learner, 0)
    learner.model.hidden_bias[:], learner.chains[:] = 30, 1
    trajectory.reservoir[:, 0] = -1
    trajectory.follow(Engine(), learner, 4, 0)
    np.testing.assert_array_equal(learner.model.hidden_bias, start.hidden_bias)
    assert trajectory.rate_factor == 0.5 and (learner.chains[:, 0] == -1).all()


@pytest.mark.parametrize("seed", [0, 2])
def test_training_keeps_both_far_apart_modes(seed):
    """A given rate turns off the weighing that would otherwise end the run."""
    rows, prototypes, _ = clusters(1500, 40, [0.7, 0.3])
    rbm = BernoulliRBM(
        12, method="trajectory", optimizer="adam", learning_rate=0.01, n_iter=100, random_state=seed
    ).fit(rows)
    np.testing.assert_allclose(nearest_shares(rbm.sample(2000), prototypes), nearest_shares(rows, prototypes), atol=0.2)


def test_a_checkpoint_resumes_exactly(digits, tmp_path):
    def new():
        return BernoulliRBM(8, method="trajectory", n_iter=6, random_state=0)

    new().fit(digits.train, callback=lambda rbm: rbm.n_iter_ == 3, checkpoint=tmp_path / "model")
    assert same_parameters(
        new().fit(digits.train), load(tmp_path / "model").set_params(warm_start=True).fit(digits.train)
    )
