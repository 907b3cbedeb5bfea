"""Units with parameters of their own, through the public interface. `counts.py` defines a type from outside."""

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, softmax

from boltzkit import RBM, BernoulliRBM, ModelFileError, load
from boltzkit.rbm.units import UNIT_TYPES
from tests.rbm.support import TORCH_DEVICES, Exact, all_bits, grid, same_parameters

NU = np.array([0.4, 1.0, 2.5, 0.7])


@pytest.fixture(scope="module")
def truth():
    arrays = [[0.9, 0.8, 1.5, -0.9]], [-0.5, 0.3, 1.5, 0.8], [-5.5]
    return RBM.from_parameters(*arrays, visible="counts", visible_parameters={"counts.nu": NU}, random_state=0)


def test_counts_are_scored_and_sampled_as_defined(truth):
    states, (weights,) = grid(truth._current().model.visible)[0], truth.components_
    masses = states @ truth.intercept_visible_ - gammaln(states + 1) @ NU + np.logaddexp(0, states @ weights - 5.5)
    np.testing.assert_allclose(truth.score_samples(states), masses - logsumexp(masses), atol=1e-9)
    assert Exact(truth._current().model).surprise(truth.sample(3000, method="annealing")) < 4.6
    row, fits = np.array([[2, np.nan, 1, np.nan]]), (states[:, 0] == 2) & (states[:, 2] == 1)
    assert truth.score_samples(row)[0] == pytest.approx(logsumexp(masses[fits]) - logsumexp(masses))
    np.testing.assert_array_equal(truth.impute(row)[0], np.rint(softmax(masses[fits]) @ states[fits]))
    lines = [np.delete(states == states[900], column, 1).all(1) for column in range(4)]
    expected = sum(masses[900] - logsumexp(masses[line]) for line in lines)
    assert truth.pseudo_log_likelihood(states[[900]])[0] == pytest.approx(expected)


def test_many_gaps_among_counts_are_summed_over_the_hidden_states(truth):
    row = np.array([[3, np.nan, np.nan, np.nan]])
    states = grid(truth._current().model.visible)[0]
    assert truth.score_samples(row)[0] == pytest.approx(logsumexp(truth.score_samples(states[states[:, 0] == 3])))


@pytest.mark.parametrize("device", ["cpu", *TORCH_DEVICES])
def test_counts_train_impute_and_save(truth, device, tmp_path, monkeypatch):
    rows, test = np.split(truth.sample(4000, random_state=1), 2)
    rbm = RBM(
        2, visible="counts", n_iter=60, k=1, l1=0, optimizer="adam", learning_rate=0.06, device=device, random_state=0
    )
    assert rbm.fit(rows).score(test) > truth.score(test) - 0.08
    np.testing.assert_allclose(rbm.visible_parameters_["counts.nu"], NU, atol=0.4)
    holed = np.where(np.arange(4) == 2, np.nan, test[:300])
    assert np.mean((rbm.impute(holed) - test[:300])[:, 2] ** 2) < test[:, 2].var()
    assert set(np.unique(rbm.sample(200, method="annealing", n_steps=20))) <= set(range(7))
    rbm.save(path := tmp_path / "model")
    np.testing.assert_array_equal(load(path).score_samples(test), rbm.score_samples(test))
    with pytest.raises(ValueError, match="Counts units need 0, 1, 2, 3, 4, 5 or 6, but column 0 has 7"):
        rbm.score([[7, 0, 0, 0]])
    monkeypatch.delitem(UNIT_TYPES["visible"], "counts")
    with pytest.raises(ModelFileError, match="unknown type 'counts'"):
        load(path)


def test_double_rectified_units_learn_their_shapes_and_resume(digits, tmp_path):
    def model():
        return BernoulliRBM(6, hidden="drelu", n_iter=60, random_state=0)

    rbm = model().fit(digits.train)
    assert rbm.score(digits.test) > BernoulliRBM(6, n_iter=60, random_state=0).fit(digits.train).score(digits.test)
    assert list(rbm.hidden_parameters_) == ["gamma_plus", "gamma_minus", "theta_plus", "theta_minus"]
    assert all(np.ptp(values) > 0.01 for values in rbm.hidden_parameters_.values())
    model().fit(digits.train, callback=lambda rbm: rbm.n_iter_ == 20).save(tmp_path / "model")
    assert same_parameters(load(tmp_path / "model").set_params(warm_start=True).fit(digits.train), rbm)


def test_the_public_parameters_of_double_rectified_units_give_the_documented_energy():
    shape = {"gamma_plus": 0.5, "gamma_minus": 3.0, "theta_plus": -1.0, "theta_minus": 0.4}
    rbm = BernoulliRBM.from_parameters([[1, -0.5, 0.7]], [0.2, 0, -1], [0.3], hidden="drelu", hidden_parameters=shape)
    h, states = np.linspace(-30, 30, 60_001), all_bits(3)
    energy = np.where(h > 0, 0.5 * h**2 / 2 - h, 3 * h**2 / 2 + 0.4 * h)
    joint = np.exp((states @ rbm.components_.T + 0.3) * h - energy)
    np.testing.assert_allclose(
        -rbm.free_energy(states), states @ [0.2, 0, -1] + np.log(np.trapezoid(joint, h)), atol=1e-6
    )
    np.testing.assert_allclose(rbm.transform(states)[:, 0], joint @ h / joint.sum(1), atol=1e-4)
    rbm.hidden_parameters_["gamma_plus"][0] = -1
    with pytest.raises(ValueError, match=r"gamma_plus.*must be positive"):
        rbm.score(states)
    assert BernoulliRBM.from_parameters([[1]], [0], [0]).hidden_parameters_ == {}
