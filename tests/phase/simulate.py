"""Random problems with known answers."""

import numpy as np
from scipy import special

from boltzkit import align_phase


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def patterns(kind, measurements, unknowns, rng):
    if kind == "complex":
        return complex_normal(rng, measurements, unknowns)
    if kind in ("0/1", "±1"):
        bits = rng.integers(0, 2, (measurements, unknowns)).astype(float)
        return bits if kind == "0/1" else 2 * bits - 1
    grey = rng.random((measurements, unknowns))
    return {
        "grey": grey,
        "phases": np.exp(2j * np.pi * grey),
        "normal": special.ndtri(grey),
        "eighth turns": np.exp(0.25j * np.pi * np.floor(8 * grey)),
        "a third on": 1.0 * (grey < 1 / 3),
        "a fifth on": 1.0 * (grey < 0.2),
        "most on": 1.0 * (grey < 0.7),
        "quarter turns": 1j ** np.floor(4 * grey),
        "−1/0/1": np.floor(3 * grey) - 1,
        "half on": 1.0 * (grey < np.median(grey, axis=1, keepdims=True)),
        "one always on": 1.0 * ((grey < 0.5) | (np.arange(unknowns) == 0)),
    }[kind]


def counted(light, photons, rng):
    return rng.poisson(photons * light) / photons


FAULTS = {
    "Noise in the field": (
        lambda z, decibels, rng: abs(z + 10 ** (-decibels / 20) * complex_normal(rng, *z.shape)) ** 2,
        [0, 5, 10, 15, 25],
    ),
    "Few photons": (lambda z, photons, rng: counted(abs(z) ** 2, photons, rng), [1, 3, 10, 30, 300]),
    "No signal": (lambda z, photons, rng: counted(np.ones(z.shape), photons, rng), [3, 30, 1000]),
    "Background": (lambda z, level, rng: counted(abs(z) ** 2 + level, 300, rng), [0.03, 0.1, 0.3, 1, 3, 30]),
    "Background, few photons": (lambda z, level, rng: counted(abs(z) ** 2 + level, 10, rng), [0.1, 0.3, 1, 3]),
    "Offset of the magnitudes": (lambda z, level, rng: (abs(z) + level) ** 2, [0.05, 0.2, 0.5, 2]),
    "Unmodulated light": (lambda z, level, rng: counted(abs(z + level) ** 2, 300, rng), [0.2, 0.5, 1, 3]),
    "Clipping": (lambda z, most, rng: np.minimum(counted(abs(z) ** 2, 300, rng), most), [0.3, 0.7, 1.5, 3]),
    "Soft saturation": (lambda z, most, rng: most * np.tanh(abs(z) ** 2 / most), [0.3, 0.7, 1.5, 3]),
}
"""The intensities that a camera records of fields z with a mean power of 1, and strengths to try, by the fault."""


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
