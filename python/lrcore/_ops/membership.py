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


def holds_listed(matrix: sp.csr_array, lists: np.ndarray) -> np.ndarray:
    """`holds` for a list of columns per row, in which −1 marks an empty place."""
    rows = np.arange(len(lists), dtype=np.int32).repeat(lists.shape[1])
    return holds(matrix, rows, lists.ravel()).reshape(lists.shape)
