"""Columns from formats that say which cells are numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io.cells import LARGEST_EXACT


def number_column(cells: Sequence[float | None]) -> Any:
    """Whole numbers are integers, with or without gaps, as they are in delimited text."""
    values = np.array(cells, float)
    known = values[~(gaps := np.isnan(values))]
    if not len(known) or (known != np.rint(known)).any() or np.abs(known).max() >= LARGEST_EXACT:
        return values
    whole = np.where(gaps, 0, values).astype(np.int64)
    return pd.arrays.IntegerArray(whole, gaps) if gaps.any() else whole


def is_exact(number: float) -> bool:
    """Whether a float can hold it. Larger whole numbers are identifiers."""
    return isinstance(number, float) or abs(number) < LARGEST_EXACT
