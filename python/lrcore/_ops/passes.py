"""Operations that read a tall matrix once, and reduce it over its rows in float64."""

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .csr import Matrix
from .floats import compute_dtype
from .products import readable_runs, row_major


def column_sums(matrix: Matrix, origin: np.ndarray) -> np.ndarray:
    """Two rows: each column's sum, and its sum of squares, of `matrix` − `origin`.

    A dense matrix may have any real dtype and layout. For a sparse one, `origin` must be zero.
    """
    total, sums = np.zeros((2, 2, matrix.shape[1]))
    if sp.issparse(matrix):
        kernels.sparse_column_sums(matrix, total)
        return total
    for _, rows in readable_runs(matrix, compute_dtype(matrix.dtype)):
        kernels.column_sums(rows, origin, sums)
        total += sums
    return total


def normal_product(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """matrixᵀ (matrix @ right), for a narrow `right`."""
    product = np.empty(right.shape)
    kernels.normal_product(row_major(matrix), row_major(right, matrix.dtype), product)
    return product
