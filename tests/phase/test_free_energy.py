"""The free energy against its definition, and each way in which other implementations make it diverge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from boltzkit import retrieve_phase
from boltzkit.compute.device import Device
from boltzkit.phase import inputs, phases, variational
from boltzkit.phase.basis import Frame, decompose, gram_matrix
from boltzkit.phase.planes import to_complex, to_planes
from tests.phase.simulate import complex_normal, errors, in_single, problem

VARIATIONAL = ["vbem", "block-vbem"]


def prepared(A, y, method, dtype=np.float64):
    """The basis of a method, scaled magnitudes, and a random start."""
    A, y = inputs.scaled_patterns(A)[0], inputs.scaled_rows(y, False, dtype)[0]
    frame = Frame(A, decompose(gram_matrix(A, 1)), Device(), dtype, method == "vbem")
    start = to_planes(complex_normal(np.random.default_rng(1), len(y), A.shape[1])).astype(dtype)
    return frame.original or frame.orthogonal, y, start


def raw_energies(basis, y, start, floor=1e-8, steps=80):
    """Without the guard that drops a step which rounding made worse."""
    states = [variational.evaluate(basis, y, start, None, floor)]
    for _ in range(steps):
        states.append(variational.step(basis, y, states[-1], floor))
    return np.array([state.energy for state in states])


@pytest.mark.parametrize("method", VARIATIONAL)
@pytest.mark.parametrize("kind", ["complex", "0/1"])
def test_free_energy_is_the_mean_of_log_q_less_log_p(method, kind):
    A, y, *_ = problem(kind, unknowns=3, ratio=5, count=1, snr=10)
    A, y = 7 * A, 0.3 * y[:, 0]
    result = retrieve_phase(A, y, method)
    noise, prior, rng, draws = result.noise_variance, result.prior_variance, np.random.default_rng(0), 100_000
    gram = A.conj().T @ A
    covariance = noise * np.linalg.inv(
        (np.diag(np.diag(gram)) if method == "vbem" else gram) + noise / prior * np.eye(3)
    )
    np.testing.assert_allclose(result.variance, np.diag(covariance).real)
    standard, fields = complex_normal(rng, draws, 3), A @ result.x
    x = result.x + standard @ np.linalg.cholesky(covariance).T
    posterior = stats.vonmises(2 * y * abs(fields) / noise, np.angle(fields))
    angles = posterior.rvs((draws, len(y)), rng)
    log_q = posterior.logpdf(angles).sum(1) - np.sum(abs(standard) ** 2, 1) - np.linalg.slogdet(np.pi * covariance)[1]
    log_p = np.sum(-np.log(2 * np.pi**2 * noise) - abs(y * np.exp(1j * angles) - x @ A.T) ** 2 / noise, 1)
    log_p += np.sum(-np.log(np.pi * prior) - abs(x) ** 2 / prior, 1)
    assert abs(result.free_energy[-1] - np.mean(log_q - log_p)) < 4 * stats.sem(log_q - log_p) < 0.1


@pytest.mark.parametrize("method", VARIATIONAL)
@pytest.mark.parametrize("kind", ["complex", "0/1"])
@pytest.mark.parametrize("snr", [0, 20, 60, np.inf])
@pytest.mark.parametrize(("dtype", "rounding"), [(np.float64, 1e-8), (np.float32, 0.05)])
def test_no_step_raises_it_beyond_rounding(method, kind, snr, dtype, rounding):
    A, y, *_ = problem(kind, snr=snr)
    energies = raw_energies(*prepared(A, y, method, dtype))
    assert np.diff(energies, axis=0).max() < rounding
    assert (energies[-1] < energies[0] - 1).all()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    method=st.sampled_from(inputs.METHODS),
    kind=st.sampled_from(["complex", "0/1", "±1"]),
    snr=st.sampled_from([0, 10, 40, 100, np.inf]),
    single=st.booleans(),
    exponents=st.tuples(st.integers(-15, 15), st.integers(-15, 15)),
    unknowns=st.integers(1, 9),
    measurements=st.integers(30, 70),
)
def test_it_is_finite_and_never_rises(method, kind, snr, single, exponents, unknowns, measurements):
    A, y, *_ = problem(kind, unknowns, measurements / unknowns, 2, snr)
    A, y = A * 10.0 ** exponents[0], np.asfortranarray(y) * 10.0 ** exponents[1]
    result = retrieve_phase(*map(in_single if single else np.asarray, (A, y)), method, restarts=2, max_iter=200)
    assert all(np.isfinite(part).all() for part in (result.free_energy, result.x, result.variance))
    assert (np.diff(result.free_energy, axis=0) <= 0).all()
    assert (result.noise_variance > 0).all()
    assert result.x.dtype == (np.complex64 if single else np.complex128)


@pytest.mark.parametrize(("of_a", "of_y"), [(1e-140, 1e-140), (1e140, 1e20), (1.0, 1e-100)])
def test_units_only_shift_it(of_a, of_y):
    A, y, *_ = problem(snr=30)
    plain, scaled = retrieve_phase(A, y), retrieve_phase(A * of_a, y * of_y)
    assert errors(scaled.x * (of_a / of_y), plain.x, A).max() < 1e-4
    np.testing.assert_allclose(scaled.noise_variance / of_y**2, plain.noise_variance, rtol=1e-3)
    np.testing.assert_allclose(scaled.free_energy[-1] - 2 * len(y) * np.log(of_y), plain.free_energy[-1], atol=0.01)


def test_it_is_finite_where_the_bessel_function_overflows():
    A, y, *_ = problem(snr=50)
    result = retrieve_phase(A, y, "vbem")
    assert np.isinf(special.i0(np.median(2 * y * abs(A @ result.x) / result.noise_variance)))
    assert np.isfinite(result.free_energy).all()
    assert result.recovered.all()


def test_noiseless_data_stop_at_the_floor():
    A, y, *_ = problem()
    result = retrieve_phase(A, y, "vbem", tol=1e-6)
    np.testing.assert_allclose(result.noise_variance, 1e-12 * np.mean(y**2, axis=0))
    assert result.converged.all()
    unfloored = raw_energies(*prepared(A, y, "block-vbem"), floor=0, steps=120)
    assert (unfloored[-2] - unfloored[-1] > 10).all()


def test_moving_every_weight_at_once_diverges_on_correlated_columns(monkeypatch):
    A, y, *_ = problem("0/1", snr=30)
    assert np.diff(raw_energies(*prepared(A, y, "vbem"), steps=5), axis=0).max() < 0
    monkeypatch.setattr(variational, "sweep", lambda gram, weights, slope: weights[:, None] * slope)
    assert np.diff(raw_energies(*prepared(A, y, "vbem"), steps=5), axis=0).max() > 100


def test_a_noise_step_that_loses_a_term_raises_it(monkeypatch):
    A, y, *_ = problem(snr=10)
    whole = phases.infer
    monkeypatch.setattr(phases, "infer", lambda *given: whole(*given)._replace(blur=0))
    assert np.diff(raw_energies(*prepared(A, y, "block-vbem")), axis=0).max() > 1


def test_a_sequential_step_follows_the_papers_equations():
    A, y, *_ = problem(count=1, snr=10)
    basis, y, start = prepared(A, y, "vbem")
    state = variational.step(basis, y, variational.evaluate(basis, y, start, np.array([0.3]), 0), 0)
    A, y, mean = inputs.scaled_patterns(A)[0], y[0], to_complex(start)[0]
    gram, fields = A.conj().T @ A, A @ mean
    gains, kappa = np.diag(gram).real, 2 * y * abs(fields) / 0.3
    rho = special.i1(kappa) / special.i0(kappa)
    restored = y * rho * fields / abs(fields)
    noise = (np.sum(abs(restored - fields) ** 2 + y**2 * (1 - rho**2)) + np.sum(gains * 0.3 / (gains + 0.3))) / len(y)
    for i in range(len(mean)):
        mean[i] = (A[:, i].conj() @ restored - gram[i] @ mean + gains[i] * mean[i]) / (gains[i] + noise)
    np.testing.assert_allclose(state.noise, noise)
    np.testing.assert_allclose(to_complex(state.mean)[0], mean)
