"""The leading right singular vectors of a data matrix A, to a stated accuracy.

They are the eigenvectors of AᵀA, which block Lanczos finds. Where A's short side is small that
matrix is formed; otherwise each step is one pass over A. Squaring loses singular values far below
the first, so where such are wanted, subspace iteration on A itself finishes the work.
"""

import math
from functools import partial

import numpy as np
import scipy.sparse as sp

from .._ops.products import multiply
from .blocks import Blocks, collect_blocks, sum_blocks, whole
from .krylov import Product, fewest_products, largest_eigenpairs
from .moments import Moments, column_moments
from .operators import MatrixOperator
from .qr import thin_qr
from .svd import block_svd, leading_signs

# Squaring keeps eigenvalues above the first times this power of the rounding unit, and above the
# second power it keeps enough of their digits to report.
_RESOLVED_POWER, _ACCURATE_POWER = 0.7, 0.4
# Columns are in different units if one's square is this many times the median one's. Small singular
# values then matter as much as large ones, and get float64 and more steps of subspace iteration.
_MIXED_UNITS, _STEPS, _MIXED_STEPS = 1e4, 5, 15
# Per entry of A, forming its Gram matrix costs that matrix's side, and a Lanczos vector about this.
_VECTOR_COST = 5
# With the Gram matrix formed, steps are nearly free, and go on to this share of the tolerance.
_FORMED_TOL = 0.01
# Outside these norms, the squares leave float32's range.
_LEAST_NORM, _MOST_NORM = 1e-15, 1e15


def _row_products(rows: np.ndarray, center: bool) -> np.ndarray:
    products = multiply(rows, rows.T).astype(np.float64)
    if center:
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    return products


def _squared(operator: MatrixOperator, rank: int, norm: float) -> tuple[Product, bool, bool]:
    """The product with AᵀA / norm², or with AAᵀ / norm² (wide), and whether that was formed."""
    (n_rows, n_columns), rows = operator.shape, operator.matrix
    kinds = collect_blocks(sp.issparse, rows)
    # AAᵀ couples every row to every other, so it needs them in one block.
    sparse, wide = any(kinds), n_rows < n_columns and len(kinds) == 1
    cheap = (2 * n_rows if wide else n_columns) <= _VECTOR_COST * fewest_products(rank)
    can_form = not sparse and _LEAST_NORM < norm < _MOST_NORM
    if cheap and can_form and (not wide or operator.origin is None):
        center = operator.mean is not None
        products = sum_blocks(_row_products, rows, center) if wide else operator.gram()
        return partial(multiply, products / norm**2), wide, True
    if wide and (sparse or cheap):
        return lambda v: whole(operator.matmat(operator.rmatmat(v / norm))) / norm, True, False
    return lambda v: operator.normal(v / norm) / norm, False, False


def _lanczos_axes(
    operator: MatrixOperator, rank: int, rng: np.random.Generator, tol: float, moments: Moments
) -> tuple[np.ndarray, bool, Moments | None]:
    """The axes, whether squaring left enough of the last, and their moments if well known."""
    # Eigenvalues come as shares of the squared norm of the matrix that is multiplied.
    offsets = moments.means if operator.mean is None else operator.mean
    mean_square = Moments(offsets, moments.variances).mean_square or 1.0
    mean_share = 0 if operator.mean is None else float(offsets @ offsets) / mean_square
    apply, wide, formed = _squared(operator, rank, math.sqrt(mean_square * operator.shape[0]))
    tol, eps = tol * _FORMED_TOL if formed else tol, float(np.finfo(operator.dtype).eps)

    def tolerance(values: np.ndarray) -> float:
        return max(tol * (1 - mean_share - values.sum()), eps * (values[0] + mean_share))

    size = operator.shape[0 if wide else 1]
    dtype = np.float64 if formed else operator.dtype
    values, vectors = largest_eigenpairs(apply, size, dtype, rank, rng, tolerance, operator)
    vectors = vectors.astype(operator.dtype, copy=False)
    if wide:
        vectors, _ = thin_qr(operator.rmatmat(vectors))
    top = values[0] + mean_share
    is_resolved = values[-1] >= eps**_RESOLVED_POWER * top
    if wide or not is_resolved:
        return vectors, is_resolved, None
    means = offsets @ vectors if operator.mean is None else np.zeros_like(values)
    variances = values * mean_square - means**2
    # Products are rounded in proportion to their own columns, and eigenvalues to the first.
    least = np.maximum(
        eps**_ACCURATE_POWER * (moments.variances + offsets**2) @ np.square(vectors),
        float(np.finfo(dtype).eps) ** _ACCURATE_POWER * top * mean_square,
    )
    return vectors, True, Moments(means, variances) if (variances > least).all() else None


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
    return principal_components(rows, rank, rng, center, tol, moments or column_moments(rows))[0]


def principal_components(
    rows: Blocks, rank: int, rng: np.random.Generator, center: bool, tol: float, moments: Moments
) -> tuple[np.ndarray, Moments | None]:
    """`principal_axes`, and the moments of the rows' coordinates where those come at no cost.

    The sign of a coordinate's mean is arbitrary.
    """
    mean = moments.means if center else None
    operator = MatrixOperator(rows, mean)
    vectors, is_resolved, scores = _lanczos_axes(operator, rank, rng, tol, moments)
    squares = moments.variances if center else moments.variances + moments.means**2
    typical = 0 if is_resolved or not squares.any() else np.median(squares[squares > 0])
    is_mixed = typical and squares.max() > _MIXED_UNITS * typical
    if is_mixed and rows.dtype != np.float64:
        operator = MatrixOperator(rows, mean, precise=True)
        vectors, is_resolved, scores = _lanczos_axes(operator, rank, rng, tol, moments)
    if not is_resolved:
        spans_all = rank == rows.shape[1] or rank + 8 >= min(rows.shape)
        steps = 1 if spans_all else _MIXED_STEPS if is_mixed else _STEPS
        vectors = block_svd(operator, rank, rng, steps, vectors).right
    return (vectors * leading_signs(vectors)).astype(rows.dtype, copy=False), scores
