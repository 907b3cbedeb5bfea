"""Random problems with known answers."""

import numpy as np

from boltzkit import align_phase


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def patterns(kind, measurements, unknowns, rng):
    if kind == "complex":
        return complex_normal(rng, measurements, unknowns)
    bits = rng.integers(0, 2, (measurements, unknowns)).astype(float)
    return {"0/1": bits, "±1": 2 * bits - 1}[kind]


def problem(kind="complex", unknowns=16, ratio=6, count=4, snr=np.inf, seed=0):
    """A, y, x and the noise variance. `snr` is in decibels, against the mean power of all columns."""
    rng = np.random.default_rng(seed)
    A, x = patterns(kind, round(ratio * unknowns), unknowns, rng), complex_normal(rng, unknowns, count)
    fields = A @ x
    noise = np.mean(abs(fields) ** 2) * 10 ** (-snr / 10)
    return A, abs(fields + np.sqrt(noise) * complex_normal(rng, *fields.shape)), x, noise


def in_single(array):
    return array.astype(np.complex64 if np.iscomplexobj(array) else np.float32)


def errors(estimate, x, A):
    apart = align_phase(estimate, x, conjugate=np.isrealobj(A)) - x
    return np.linalg.norm(apart, axis=0) / np.linalg.norm(x, axis=0)
