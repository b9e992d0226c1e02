"""QR of a tall matrix, over blocks of rows.

Cholesky QR, run twice, is all GEMM and as accurate as Householder's while the first pass leaves a
nearly orthonormal matrix. Other matrices take Householder's on each block, then on the stacked
triangles (TSQR).
"""

from operator import itemgetter
from typing import Any

import numpy as np
import scipy.linalg as la

from .._ops import lapack
from .._ops.products import gram, multiply
from .blocks import Partitioned, collect_blocks, map_blocks, sum_blocks


def _gram_triangle(tall: Any) -> np.ndarray | None:
    """R with RᵀR = tallᵀ tall, unless rounding leaves too little of its smallest direction."""
    products = sum_blocks(gram, tall)
    lower = lapack.cholesky(products)
    if lower is None or not np.isfinite(lower).all():
        return None
    triangle = lower.T
    inverse_condition, _ = la.lapack.dtrcon(triangle / np.sqrt(products.diagonal()))
    return triangle if inverse_condition**2 > np.finfo(tall.dtype).eps / len(triangle) else None


def _rotate(factors: tuple[np.ndarray, np.ndarray], rotation: np.ndarray) -> np.ndarray:
    return multiply(factors[0], rotation)


def householder_qr(tall: Any) -> tuple[Any, np.ndarray]:
    """Q and R of any matrix, with R's diagonal non-negative as Cholesky QR leaves it."""
    factors = map_blocks(lapack.qr, tall)
    triangles = collect_blocks(itemgetter(1), factors)
    rotation, triangle = lapack.qr(np.vstack(triangles).astype(np.float64))
    signs = np.where(triangle.diagonal() < 0, -1, 1)
    rotations: Any = rotation * signs
    if isinstance(tall, Partitioned):
        rotations = tall.scatter(np.split(rotations, np.cumsum([len(r) for r in triangles[:-1]])))
    return map_blocks(_rotate, factors, rotations), triangle * signs[:, None]


def thin_qr(tall: Any, passes: int = 2) -> tuple[Any, np.ndarray]:
    """Q with orthonormal columns and float64 R. One pass is enough inside an iteration."""
    basis, total = tall, np.eye(tall.shape[1])
    for _ in range(passes if tall.shape[1] else 0):
        triangle = _gram_triangle(basis) if tall.shape[0] >= tall.shape[1] else None
        if triangle is None:
            return householder_qr(tall)
        basis = map_blocks(multiply, basis, lapack.invert_lower(triangle.T).T)
        total = triangle @ total
    return basis, total


def range_basis(tall: Any) -> tuple[Any, np.ndarray]:
    """An orthonormal basis Q of the range, to within rounding, and T with Q = tall @ T."""
    basis, triangle = thin_qr(tall)
    left, values, right = lapack.svd(triangle)
    kept = values > 8 * np.finfo(tall.dtype).eps * values[0]
    return map_blocks(multiply, basis, left[:, kept]), right[kept].T / values[kept]
