"""The patterns, in the coordinates that a method works in. All right-hand sides share them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.device import Device
from boltzkit.compute.threads import for_each_slice
from boltzkit.phase.planes import Operator, to_planes

_PANEL = 128  # fixed, so that rounding does not depend on the number of threads


@dataclass(frozen=True)
class Basis:
    """Columns whose weights m make up the field z, and in which the posterior is taken to factorise."""

    columns: Operator
    gains: Array
    """The squared length of each column."""
    gram: Array | None
    """Row i holds column i of the Gram matrix, as planes. None if the columns are orthogonal."""


class Spectrum(NamedTuple):
    """A Gram matrix with its eigenvalues, rising, and its eigenvectors."""

    gram: np.ndarray
    gains: np.ndarray
    vectors: np.ndarray

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.gains > self.gains[-1] * max(len(self.gains), 100) * np.finfo(float).eps))


def gram_matrix(patterns: np.ndarray, threads: int) -> np.ndarray:
    gram = np.empty((patterns.shape[1],) * 2, patterns.dtype)

    def fill(panel: slice) -> None:
        gram[panel, panel.start :] = upper = patterns[:, panel].conj().T @ patterns[:, panel.start :]
        gram[panel.start :, panel] = upper.conj().T

    for_each_slice(fill, len(gram), _PANEL, threads)
    return gram


def decompose(gram: np.ndarray) -> Spectrum:
    return Spectrum(gram, *np.linalg.eigh(gram))


class Frame:
    """Patterns on a device, in one precision. Estimates pass between frames as x."""

    def __init__(self, patterns: np.ndarray, spectrum: Spectrum, device: Device, dtype: Any, sequential: bool) -> None:
        self.device, self.dtype = device, dtype
        precision = np.result_type(dtype, np.complex64) if np.iscomplexobj(patterns) else dtype
        columns = np.matmul(patterns, spectrum.vectors, dtype=precision)
        self.orthogonal = Basis(Operator(columns, device, dtype), device.put(spectrum.gains), None)
        self.rotation = Operator(spectrum.vectors, device, dtype)
        """From weights of the orthogonal columns to x."""
        self.shares = device.put(np.abs(spectrum.vectors.T) ** 2)
        """From the variances of those weights to the variances of x."""
        self.original = None
        if sequential:
            gains, gram = np.diag(spectrum.gram).real.copy(), to_planes(spectrum.gram.T).astype(dtype, order="C")
            self.original = Basis(Operator(patterns, device, dtype), device.put(gains), device.put(gram))

    def weights(self, x: np.ndarray) -> Array:
        """Complex rows x as weights of the orthogonal columns."""
        return self.rotation.adjoint(self.device.put(to_planes(x), self.dtype))
