"""Which cells a sparse matrix stores."""

import numpy as np
import scipy.sparse as sp

from .csr import with_values


def holds(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A flag for each of these cells. A stored zero counts."""
    if not len(rows):
        return np.zeros(0, bool)
    return with_values(matrix, np.ones(matrix.nnz, bool))[rows, columns]
