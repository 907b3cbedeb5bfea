"""Compiled steps against the array code, and the array code on PyTorch against NumPy."""

import numpy as np
import pytest
from scipy import integrate

from boltzkit import retrieve_phase
from boltzkit.phase import inputs, phases, variational
from boltzkit.phase.planes import to_planes
from tests.phase.simulate import complex_normal, errors, in_single, problem

PRECISIONS = pytest.mark.parametrize(("dtype", "accuracy"), [(np.float32, 5e-5), (np.float64, 1e-9)])


@pytest.mark.parametrize("kappa", [0, 0.01, 1, 7, 700, 9_999, 10_001, 1e12])
def test_bessel_functions_match_their_integrals(kappa):
    def integral(power):
        def integrand(angle):
            gap = 2 * np.sin(angle / 2) ** 2
            return gap**power * np.exp(-kappa * gap) / np.pi

        return integrate.quad(integrand, 0, min(np.pi, 20 / np.sqrt(kappa + 1)), epsabs=0, epsrel=1e-12)[0]

    found = phases.scaled_bessel_and_gap(np.array(kappa, float))
    np.testing.assert_allclose(found, [integral(0), integral(1) / integral(0)], rtol=1e-10)


@PRECISIONS
@pytest.mark.parametrize("length", [1, 15, 16, 17, 70, 65_537])
def test_phases_match_the_array_code(dtype, accuracy, length):
    rng, noise = np.random.default_rng(length), np.geomspace(1e-28, 1e3, 200 if length < 100 else 3)
    y, z = rng.rayleigh(size=(len(noise), length)).astype(dtype), rng.normal(size=(len(noise), 2, length)).astype(dtype)
    y[1, 0] = z[2, :, 0] = 0
    for found, wanted in zip(phases.infer(y, z, noise), phases.infer_reference(y, z, noise), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=accuracy, atol=accuracy * 2)
    np.testing.assert_allclose(phases.misfit(y, z), phases.misfit_reference(y, z), rtol=accuracy, atol=accuracy)


@PRECISIONS
@pytest.mark.parametrize("length", [1, 8, 9, 67])
def test_sweep_matches_the_array_code(dtype, accuracy, length):
    rng = np.random.default_rng(length)
    gram, slope = (to_planes(complex_normal(rng, rows, length)).astype(dtype) for rows in (length, 3))
    weights = rng.uniform(0, 0.2, (3, length)).astype(dtype)
    wanted = variational.sweep_reference(gram, weights, slope.copy())
    np.testing.assert_allclose(variational.sweep(gram, weights, slope), wanted, atol=accuracy)


@pytest.mark.parametrize("method", inputs.METHODS)
@pytest.mark.parametrize(("kind", "snr", "cast"), [("complex", np.inf, np.asarray), ("±1", 22, in_single)])
def test_pytorch_agrees_with_numpy(method, kind, snr, cast):
    pytest.importorskip("torch")
    A, y, *_ = problem(kind, unknowns=12, ratio=24 if snr == np.inf else 4.5, snr=snr)
    wanted, found = (retrieve_phase(cast(A), cast(y), method, device=device) for device in ("cpu", "torch:cpu"))
    assert found.x.dtype == wanted.x.dtype
    assert errors(found.x, wanted.x, A).max() < wanted.error.min()
    np.testing.assert_allclose(found.variance, wanted.variance, rtol=0.02)
    assert found.recovered.all()
    assert found.starts.max() == wanted.starts.max()
    assert (np.diff(found.free_energy, axis=0) <= 0).all()


def test_pytorch_recovers_a_real_signal():
    pytest.importorskip("torch")
    A, _, x, _ = problem("±1", count=1)
    assert errors(retrieve_phase(A, abs(A @ x.real), max_iter=100, device="torch:cpu").x, x.real, A) < 1e-6


def test_the_spectral_start_hands_eigh_a_bounded_batch(monkeypatch):
    A, y, x, _ = problem(unknowns=2, ratio=12, count=2100)
    eigh, batches = np.linalg.eigh, []
    monkeypatch.setattr(np.linalg, "eigh", lambda matrices: batches.append(len(matrices)) or eigh(matrices))
    assert errors(retrieve_phase(A, y).x, x, A).max() < 1e-3
    assert max(batches) == 2048
