"""Finds training rows among rows that are meant to be held out."""

import hashlib
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boltzkit.rbm.data.table import Table

_CELLS_A_BLOCK = 250_000
_STANDARD_ERRORS = 4


def row_hashes(table: Table, types: Sequence[str]) -> np.ndarray:
    """Equal for rows whose modelled cells are equal, whichever container and number type hold them."""
    factors = np.frombuffer(hashlib.shake_128().digest(8 * table.n_columns), "<u8") | np.uint64(1)
    factors[np.asarray(types) == "ignore"] = 0
    if sparse.issparse(matrix := table.matrix):
        return sparse.csr_array((_cell_hashes(matrix.data), matrix.indices, matrix.indptr), matrix.shape) @ factors
    if matrix is not None:
        blocks = np.array_split(matrix, 1 + matrix.size // _CELLS_A_BLOCK)
        return np.concatenate([_cell_hashes(block) @ factors for block in blocks])
    return sum(_cell_hashes(table.column(at)) * factors[at] for at in np.flatnonzero(factors).tolist())  # type: ignore[return-value]


def _cell_hashes(cells: np.ndarray) -> Any:
    """Zero for zero, so that sparse and dense rows agree."""
    if cells.dtype == object:
        return np.where(
            pd.isna(cells), _cell_hashes(np.array([np.nan])), pd.util.hash_array(cells.astype(str).astype(object))
        )
    if cells.dtype.kind == "f":  # one pattern of bits for NaN, and one for zero
        cells = np.where(np.isnan(cells), np.nan, cells + 0)
    with np.errstate(over="ignore"):
        bits = cells.astype(np.float32).view(np.uint32)
    return bits.byteswap().astype(np.uint64)  # round numbers end in zeros, which would waste a product's low bits


def leaked_rows(test: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Given hashes, mark the test rows that training saw; none, if chance explains their number.

    Discrete data repeats rows, and such repeats are a fair test. By Good and Turing's estimate, a new row equals
    one that training saw once with probability 2 N₂ / n, where N₂ counts the rows that it saw twice.
    """
    distinct, counts = np.unique(train, return_counts=True)
    ratio = 2 * len(test) / len(train)
    expected = ratio * (np.sum(counts == 2) + 1)
    found = np.isin(distinct[counts == 1], test).sum()
    is_leak = found > expected + _STANDARD_ERRORS * math.sqrt(expected * (1 + ratio))
    return np.isin(test, distinct) & (is_leak or np.array_equal(np.sort(test), np.sort(train)))


def fresh_rows(test: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Given hashes, the numbers of the test rows that are fit to test on."""
    if (leaked := leaked_rows(test, train)).all():
        raise ValueError("All of the rows to test on are training rows. Give rows that training did not see.")
    if leaked.any():
        words = f"{leaked.sum():,} of the {len(leaked):,} rows to test on are training rows, so they are left out."
        warnings.warn(words, stacklevel=2)
    return np.flatnonzero(~leaked)
