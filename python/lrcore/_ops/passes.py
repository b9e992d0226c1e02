"""Operations that read a tall matrix once, and reduce it over its rows in float64."""

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .csr import Matrix
from .devices import two_forms
from .floats import compute_dtype
from .products import gram, readable_runs, row_major

# Smaller matrices do not repay a split, and for wider ones its partial sums would be too large.
_SPLIT_ROWS, _SPLIT_WIDTHS, _SAMPLED_ROWS = 4096, range(128, 1025), 256
# A sparse multiply-add takes about this many of BLAS's, and the split must cut the work to this.
_SPARSE_COST, _WORTHWHILE = 4, 0.7


@two_forms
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


@two_forms
def normal_product(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """matrixᵀ (matrix @ right), for a narrow `right`."""
    product = np.empty(right.shape)
    kernels.normal_product(row_major(matrix), row_major(right, matrix.dtype), product)
    return product


@two_forms
def split_gram(matrix: np.ndarray) -> np.ndarray:
    """matrixᵀ matrix in float64, at less cost where many columns are mostly zero."""
    n_rows, width = matrix.shape
    if n_rows < _SPLIT_ROWS or width not in _SPLIT_WIDTHS:
        return gram(matrix)
    densities = (matrix[:: n_rows // _SAMPLED_ROWS] != 0).mean(axis=0)
    order = np.argsort(densities, kind="stable").astype(np.int32)
    # Multiply-adds per row, with the first k columns in that order taken as sparse.
    costs = _SPARSE_COST * width * densities[order].cumsum() + np.arange(width)[::-1] ** 2 / 2
    if costs.min() > _WORTHWHILE * width**2 / 2:
        return gram(matrix)
    rare, full = map(np.sort, np.split(order, [min(costs.argmin() + 1, width - 1)]))
    sums, product = np.empty(len(full) ** 2 + len(rare) * width), np.empty((width, width))
    kernels.split_gram(row_major(matrix), full, rare, sums)
    lower = sums[: len(full) ** 2].reshape(len(full), -1)
    product[np.ix_(full, full)] = lower + np.tril(lower, -1).T
    product[rare] = sums[lower.size :].reshape(-1, width)
    product[:, rare] = product[rare].T
    return product
