"""The leading right singular vectors of a data matrix A, to a stated accuracy.

They are the eigenvectors of AᵀA, which block Lanczos finds. Where A's short side is small that
matrix is formed; otherwise each step is one pass over A. Squaring loses singular values far below
the first, so where such are wanted, subspace iteration on A itself finishes the work.
"""

import math

import numpy as np
import scipy.sparse as sp

from .._ops.products import gram, multiply
from .blocks import Blocks, collect_blocks, sum_blocks, whole
from .krylov import Product, fewest_products, largest_eigenpairs
from .moments import Moments, column_moments
from .operators import MatrixOperator
from .qr import thin_qr
from .svd import block_svd, leading_signs

# Squaring keeps eigenvalues above the first times this power of the rounding unit.
_RESOLVED_POWER = 0.7


def _row_products(rows: np.ndarray) -> np.ndarray:
    return multiply(rows, rows.T).astype(np.float64)


def _short_gram(operator: MatrixOperator, wide: bool) -> np.ndarray:
    """AAᵀ if `wide`, else AᵀA."""
    rows, mean = operator.matrix, operator.mean
    products = sum_blocks(_row_products if wide else gram, rows)
    if mean is not None and wide:
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    elif mean is not None:
        products -= np.outer(mean, operator.shape[0] * mean)
    return products


def _squared(operator: MatrixOperator, rank: int, norm: float) -> tuple[Product, bool, bool]:
    """The product with AᵀA / norm², or with AAᵀ / norm² (wide), and whether that was formed."""
    n_rows, n_columns = operator.shape
    kinds = collect_blocks(sp.issparse, operator.matrix)
    # AAᵀ couples every row to every other, so it needs them in one block.
    sparse, wide = any(kinds), n_rows < n_columns and len(kinds) == 1
    # Per entry of A, forming costs its side (twice if wide), and a Lanczos vector about 5.
    cheap = (2 * n_rows if wide else n_columns) <= 5 * fewest_products(rank)
    if cheap and not sparse and 1e-15 < norm < 1e15:
        formed = (_short_gram(operator, wide) / norm**2).astype(operator.dtype)
        return lambda block: multiply(formed, block), wide, True
    if wide and (sparse or cheap):
        return (
            lambda block: whole(operator.matmat(operator.rmatmat(block / norm))) / norm,
            True,
            False,
        )
    return lambda block: operator.normal(block / norm) / norm, False, False


def principal_axes(
    rows: Blocks,
    rank: int,
    rng: np.random.Generator,
    *,
    center: bool = False,
    tol: float = 1e-4,
    moments: Moments | None = None,
) -> np.ndarray:
    """Features × `rank` orthonormal columns for dense or CSR `rows`, local or partitioned.

    Stops once a step lowers the squared error of the approximation by less than `tol` of it.
    """
    moments = moments or column_moments(rows)
    means = moments.means
    operator = MatrixOperator(rows, means if center else None)
    mean_square, eps = moments.mean_square or 1.0, float(np.finfo(rows.dtype).eps)
    # Eigenvalues come as shares of the uncentred matrix's squared norm.
    mean_share = float(means @ means) / mean_square if center else 0
    apply, wide, formed = _squared(operator, rank, math.sqrt(mean_square * rows.shape[0]))
    if formed:  # steps are then nearly free
        tol = tol / 100

    def tolerance(values: np.ndarray) -> float:
        return max(tol * (1 - mean_share - values.sum()), eps * (values[0] + mean_share))

    size = rows.shape[0 if wide else 1]
    values, vectors = largest_eigenpairs(apply, size, rows.dtype, rank, rng, tolerance)
    if wide:
        vectors, _ = thin_qr(operator.rmatmat(vectors))
    if values[-1] < eps**_RESOLVED_POWER * (values[0] + mean_share):
        spans_all = rank == rows.shape[1] or rank + 8 >= min(rows.shape)
        return block_svd(operator, rank, rng, 1 if spans_all else 5, vectors).right
    return vectors * leading_signs(vectors)
