"""Random streams named by what they are for, so that no result depends on threads or on call order."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from boltzkit.compute.arrays import Array, like


def root_key(random_state: Any) -> int:
    """A key from scikit-learn's kinds of `random_state`, or from a NumPy Generator."""
    if isinstance(random_state, int | np.integer):
        return derive(int(random_state))
    source = random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
    return derive(source.bytes(16))


def derive(*names: int | str | bytes) -> int:
    """The 63-bit key of the stream with these names, such as a parent key, a purpose and a step."""
    digest = hashlib.blake2b(digest_size=8)
    for name in names:
        digest.update((name if isinstance(name, bytes) else str(name).encode()) + b"/")
    return int.from_bytes(digest.digest(), "little") >> 1


def generator(*names: int | str | bytes) -> np.random.Generator:
    return np.random.default_rng(derive(*names))


class Random:
    """Draws for array code, shaped and typed like a given array."""

    def __init__(self, *names: int | str | bytes) -> None:
        self.restart(*names)

    def restart(self, *names: int | str | bytes) -> None:
        """Go to the start of the stream with these names."""
        self._generator = generator(*names)

    def uniform(self, model: Array) -> Array:
        """Strictly between 0 and 1, in float32 too."""
        return like(
            self._generator.random(model.shape, np.float32) * np.float32(1 - 2**-23) + np.float32(2**-25), model
        )

    def normal(self, model: Array) -> Array:
        return like(self._generator.standard_normal(model.shape, np.float32), model)


def _scramble(keys: np.ndarray) -> np.ndarray:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def _column_keys(count: int) -> np.ndarray:
    return _scramble(np.arange(1, count + 1, dtype=np.uint64))


def row_keys(rows: Any) -> np.ndarray:
    """A key for each row, dense or sparse, that depends on its values as float32 and on nothing else."""
    cells = rows.data if sparse.issparse(rows) else rows
    bits = np.fmin(cells.astype(np.float32) + np.float32(0), np.finfo(np.float32).max).view(np.uint32).astype(np.uint64)
    if sparse.issparse(rows):
        bits = type(rows)((bits, rows.indices, rows.indptr), rows.shape)
    return _scramble(bits @ _column_keys(rows.shape[1]) + np.uint64(1))


def uniform_by_content(rows: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each cell, fixed by the content of its row."""
    return np.asarray((_scramble(row_keys(rows)[:, None] + _column_keys(rows.shape[1])) >> np.uint64(11)) * 2.0**-53)
