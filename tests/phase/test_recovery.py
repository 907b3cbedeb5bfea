"""Recovery rates, and verdicts against the known answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boltzkit import align_phase, retrieve_phase
from boltzkit.phase.inputs import METHODS
from boltzkit.phase.problem import choose_held_out
from tests.phase.simulate import FAULTS, complex_normal, errors, in_single, problem


@pytest.mark.parametrize(
    ("method", "kind", "ratio", "least"),
    [
        ("vamp", "complex", 2.5, 95),
        ("vamp", "complex", 4, 100),
        ("vbem", "complex", 3, 95),
        ("block-vbem", "complex", 3, 95),
        ("vamp", "0/1", 6, 95),
        ("vamp", "±1", 4, 95),
    ],
)
def test_noiseless_recovery_rate(method, kind, ratio, least):
    recovered = 0
    for seed in range(2):
        A, y, x, _ = problem(kind, 64, ratio, 50, seed=seed)
        result = retrieve_phase(in_single(A), in_single(y), method)
        np.testing.assert_array_equal(result.recovered, errors(result.x, x, A) < 1e-3)
        recovered += result.recovered.sum()
    assert recovered >= least


@pytest.mark.parametrize("method", METHODS)
def test_noise_and_error_are_estimated(method):
    A, y, x, noise = problem("complex", 64, 4, 40, snr=30)
    result = retrieve_phase(A, y, method)
    assert np.median(result.noise_variance) == pytest.approx(noise, rel=0.1)
    assert np.median(result.error / errors(result.x, x, A)) == pytest.approx(1, abs=0.15)
    assert np.median(result.prior_variance) == pytest.approx(1, abs=0.15)
    assert result.recovered.all()
    assert (result.starts == 1).all()


@pytest.mark.parametrize("tol", [1e-3, 1e-7, 1e-12])
def test_tol_is_about_the_error(tol):
    A, y, x, _ = problem()
    assert tol / 100 < errors(retrieve_phase(A, y, tol=tol).x, x, A).max() < 3 * tol


@pytest.mark.parametrize("method", ["vamp", "block-vbem"])
@pytest.mark.parametrize(("kind", "ratio"), [("complex", 2.2), ("0/1", 2.5), ("±1", 3)])
@pytest.mark.parametrize("restarts", [0, 3])
def test_a_failure_is_never_called_a_success(method, kind, ratio, restarts):
    A, y, x, _ = problem(kind, 24, ratio, 100)
    result = retrieve_phase(in_single(A), in_single(y), method, restarts=restarts)
    failed = errors(result.x, x, A) > 1e-3
    assert failed.any() or restarts
    assert set(result.verdict[failed]) <= {"poor start", "too few measurements"}


def test_only_those_in_doubt_are_restarted():
    A, _, x, _ = problem("±1", 32, 5, 60)
    x = x.real + 0.3j * x.imag  # nearly real signals have the most wrong minima
    once, again = (retrieve_phase(A, abs(A @ x), restarts=restarts) for restarts in (0, 10))
    failed = errors(once.x, x, A) > 1e-3
    assert set(once.verdict[failed]) == {"poor start"}
    assert once.converged.all()
    np.testing.assert_array_equal(again.starts > 1, failed)
    assert errors(again.x, x, A).max() < 1e-6


@pytest.mark.parametrize("ratio", [1, 1.5, 2])
def test_too_few_measurements(ratio):
    assert retrieve_phase(*problem(ratio=ratio)[:2]).counts() == {"too few measurements": 4}


@pytest.mark.parametrize("fault", ["repeated", "separate groups"])
def test_an_exact_fit_does_not_count_when_the_patterns_are_ambiguous(fault):
    A, _, x, _ = problem(ratio=12)
    A = np.tile(A[:24], (8, 1)) if fault == "repeated" else A * np.kron(np.eye(2), np.ones((96, 8)))
    result = retrieve_phase(A, abs(A @ x))
    assert result.residual.max() < 1e-4
    assert errors(result.x, x, A).max() > 0.1
    assert result.counts() == {"too few measurements": 4}


def test_multiples_of_a_pattern_count_once():
    A, _, x, _ = problem(unknowns=6, ratio=2)
    A = np.concatenate([A, -2j * A[:3], 0 * A[:1]])
    assert retrieve_phase(A, abs(A @ x)).counts() == {"too few measurements": 4}


def test_each_column_has_its_own_verdict():
    A, y, *_ = problem(unknowns=32, ratio=8)
    noise = complex_normal(np.random.default_rng(1), len(y))
    y[:, 1], y[:, 2], y[:, 3] = abs(y[:, 1] + 5 * noise), abs(noise), 0
    result = retrieve_phase(A, y)
    assert result.verdict.tolist() == ["recovered", "noise", "noise", "recovered"]
    assert not result.x[:, 3].any()
    assert np.isfinite(result.free_energy).all()


def test_a_run_cut_short_is_unfinished():
    result = retrieve_phase(*problem()[:2], "vbem", max_iter=20)
    assert result.free_energy.shape == (20, 4)
    assert not result.converged.any()
    assert result.counts() == {"unfinished": 4}


def test_held_out_measurements_are_not_fitted():
    A, y, *_ = problem(unknowns=64, ratio=5, count=40, snr=30)
    result = retrieve_phase(A, y)
    np.testing.assert_allclose(result.residual, np.sqrt(np.sum((y - abs(A @ result.x)) ** 2, 0) / np.sum(y**2, 0)))
    assert 1.4 < np.median(result.held_out_residual / result.residual) < 2  # M / (M − 2N) is 1.7
    assert np.isnan(retrieve_phase(A[:200], y[:200, 0]).held_out_residual)


def test_patterns_that_alone_see_an_unknown_are_not_held_out():
    A, _, x, _ = problem(unknowns=16, ratio=20, count=1)
    held_out = choose_held_out(*A.shape)
    A[np.delete(np.arange(len(A)), held_out), 0] = 0
    result = retrieve_phase(A, abs(A @ x))
    assert np.isnan(result.held_out_residual)
    assert errors(result.x, x, A) < 1e-6


@pytest.mark.parametrize("kind", ["0/1", "±1"])
def test_a_real_signal_through_real_patterns(kind):
    A, _, x, _ = problem(kind)
    result = retrieve_phase(A, abs(A @ x.real))
    assert errors(result.x, x.real, A).max() < 1e-6
    assert result.recovered.all()


def test_binary_phase_patterns_count_as_real():
    bits, _, x, _ = problem("0/1")
    A = np.exp(1j * np.pi * bits)
    result = retrieve_phase(A, abs(A @ x))
    assert errors(result.x, x, A.real).max() < 1e-6
    assert result.recovered.all()


def test_align_phase():
    x = complex_normal(np.random.default_rng(0), 5, 2)
    turned = x * np.exp([1j, -2j])
    np.testing.assert_allclose(align_phase(turned * 1e-200, x * 1e-200), x * 1e-200)
    np.testing.assert_allclose(align_phase(turned[:, 0], x[:, 0]), x[:, 0])
    turned[:, 1] = turned[:, 1].conj()
    np.testing.assert_allclose(align_phase(turned, x, conjugate=True), x)
    assert not np.allclose(align_phase(turned, x), x)
    with pytest.raises(ValueError, match="one shape"):
        align_phase(x, x.T)


def recorded(fault, strength, kind, seed=0):
    """The result for 12 signals that a faulty camera saw, and its true errors."""
    A, y, x, _ = problem(kind, 24, 20, 12, seed=seed)
    x /= np.sqrt(np.mean(y**2, axis=0))
    result = retrieve_phase(A, FAULTS[fault][0](A @ x, strength, np.random.default_rng(seed)), intensities=True)
    return result, errors(result.x, x, A)


@pytest.mark.parametrize("kind", ["0/1", "±1", "half on", "phases"])
@pytest.mark.parametrize("photons", [5, 100, 10_000])
def test_counts_that_do_not_depend_on_the_patterns_are_noise(kind, photons):
    result, _ = recorded("No signal", photons, kind)
    assert result.counts() == {"noise": 12}


@pytest.mark.parametrize("kind", ["0/1", "±1", "half on"])
def test_a_constant_is_no_signal_even_where_some_x_fits_it_exactly(kind):
    A = problem(kind, ratio=12)[0]
    result = retrieve_phase(A, np.full(len(A), 7.0))
    assert (result.verdict, result.error) == ("noise", 1)


@pytest.mark.parametrize("kind", ["0/1", "±1", "complex", "half on"])
@pytest.mark.parametrize(
    ("fault", "strength"),
    [
        ("Background", 1),
        ("Background", 30),
        ("Offset of the magnitudes", 1),
        ("Clipping", 0.5),
        ("Soft saturation", 0.5),
    ],
)
def test_a_distorted_signal_is_not_recovered_wrongly(kind, fault, strength):
    result, error = recorded(fault, strength, kind)
    assert np.median(error) > 0.35
    assert not result.recovered[error > 0.35].any()


@pytest.mark.parametrize(("fault", "strength"), [("Offset of the magnitudes", 0.5), ("Clipping", 1)])
def test_a_distortion_is_named_and_its_error_estimated(fault, strength):
    result, error = recorded(fault, strength, "complex")
    assert not result.recovered.any()
    assert result.counts()["distorted"] >= 10  # where starts disagree, that is named first
    assert np.median(result.error / error) == pytest.approx(1, abs=0.2)
    assert set(result.as_arrays()["verdict"][result.verdict == "distorted"]) == {5}


@pytest.mark.parametrize("kind", ["0/1", "±1", "complex", "half on"])
@pytest.mark.parametrize(
    ("fault", "strength"), [("Few photons", 30), ("Noise in the field", 18), ("Background", 0.03), ("Clipping", 4)]
)
def test_mild_faults_cost_no_recovery(kind, fault, strength):
    result, error = recorded(fault, strength, kind)
    assert error.max() < 0.2
    # Clipped outliers among the held-out measurements can fail their check, which is not about distortion.
    assert result.recovered[result.held_out_residual < 1.8 * result.residual].all()
    assert result.recovered.sum() >= 11


@pytest.mark.parametrize("kind", ["one always on", "half on"])
@pytest.mark.parametrize("seed", range(3))
def test_an_offset_is_found_where_the_patterns_can_all_but_mimic_it(kind, seed):
    A, y, x, _ = problem(kind, 48, 5, 12, seed=seed)
    result = retrieve_phase(*map(in_single, (A, y + 2 * np.sqrt(np.mean(y**2, axis=0)))))
    assert errors(result.x, x, A).min() > 0.35
    assert not result.recovered.any()


def test_a_camera_that_is_mostly_saturated_gives_no_recovery():
    A, y, *_ = problem("quarter turns", 20, 40, 40)
    result = retrieve_phase(*map(in_single, (A, np.minimum(y, np.quantile(y, 0.25, axis=0)))))
    assert set(result.error) == {1}
    assert not result.recovered.any()


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sampled_from(["0/1", "most on", "−1/0/1", "quarter turns"]), st.floats(2, 1000), st.integers(0, 10_000))
def test_no_large_background_passes_for_a_signal(kind, level, seed):
    result, error = recorded("Background", level, kind, seed)
    assert not result.recovered[error > 0.35].any()


def test_pytorch_finds_the_same_distortion():
    pytest.importorskip("torch")
    A, y, *_ = problem(ratio=20)
    here, there = (retrieve_phase(A, y + y.mean() / 2, device=device) for device in ("cpu", "torch:cpu"))
    assert here.counts() == there.counts() == {"distorted": 4}
    np.testing.assert_allclose(here.error, there.error, rtol=0.01)
