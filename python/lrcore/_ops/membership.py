"""Which cells a sparse matrix stores."""

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels


def holds(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A flag for each of these cells. A stored zero counts, and a cell outside does not."""
    flags = np.empty(len(rows), bool)
    rows, columns = (np.ascontiguousarray(one, np.int32) for one in (rows, columns))
    kernels.flag_stored(matrix, rows, columns, flags)
    return flags
