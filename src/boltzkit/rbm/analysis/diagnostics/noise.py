"""How large a difference chance can explain."""

import math

import numpy as np
from scipy import stats

SURE = 3
"""The standard errors that make a difference clear."""
NEGLIGIBLE_NATS = 0.05


def standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.inf


def margin_of(error: float, n_rows: int) -> float:
    """Few rows give a poor standard error, which Student's t allows for."""
    return error * float(stats.t.isf(stats.norm.sf(SURE), max(n_rows - 1, 1)))


def rank_error(n: int, m: int) -> float:
    """Of the chance that one of n values exceeds one of m, if all come from one source."""
    return math.sqrt((n + m + 1) / (12 * n * m))
