"""Sparse matrices from files."""

from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.io.errors import Refusal


def checked_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, and crash on bad ones."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # which SciPy checks only if the last is positive
            raise Refusal("Its sparse matrix is damaged.")
    return sparse.csr_matrix(matrix)
