"""The divergences by name, and which of them suits given data."""

from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.nmf.cells import TILE, blocks, lit_lines

Loss = str | float
ITAKURA_SAITO, KULLBACK_LEIBLER, FROBENIUS = "itakura-saito", "kullback-leibler", "frobenius"
BETAS = {ITAKURA_SAITO: 0, KULLBACK_LEIBLER: 1, FROBENIUS: 2}


def beta_of(loss: Loss) -> float:
    return float(BETAS[loss] if isinstance(loss, str) else loss)


def named(loss: Loss) -> Loss:
    """The name of a divergence that has one, and otherwise its β."""
    return next((name for name, beta in BETAS.items() if beta == beta_of(loss)), beta_of(loss))


def suited_loss(values: Any, is_chunk: bool) -> str:
    """Itakura-Saito would give up on every other cell to come closer to a zero, and counts have Poisson noise."""
    return KULLBACK_LEIBLER if _are_whole(values) or count_stray_zeros(values, is_chunk) else ITAKURA_SAITO


def count_stray_zeros(values: Any, is_chunk: bool) -> int:
    """Zeros outside rows and columns that are all zero. A chunk cannot show that a column is."""
    if not sparse.issparse(values) and np.fmin.reduce(values, None) != 0:
        return 0
    rows, columns = lit_lines(values, axis=1), lit_lines(values, axis=0) | is_chunk
    if sparse.issparse(values):
        return int(rows.sum()) * int(columns.sum()) - int(values[rows][:, columns].count_nonzero())
    height = 1 + 4 * TILE // len(columns)
    bands = (slice(first, first + height) for first in range(0, len(rows), height))
    return sum(int(np.count_nonzero((values[band] == 0) & rows[band, None] & columns)) for band in bands)


def _are_whole(values: Any) -> bool:
    """Floats too large to have fractions show nothing by lacking them."""
    limit = 1 / np.finfo(values.dtype).eps
    has_fractions = any((np.floor(block) < block).any() for block in blocks(values))
    return not has_fractions and any(((block > 0) & (block < limit)).any() for block in blocks(values))
