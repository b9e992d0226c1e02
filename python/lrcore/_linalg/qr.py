"""QR of a tall matrix, over blocks of rows.

Cholesky QR, run twice, is all GEMM and as accurate as Householder's while the first pass leaves a
nearly orthonormal matrix. Other matrices take Householder's on each block, then on the stacked
triangles (TSQR).
"""

from operator import itemgetter

import numpy as np

from .._ops import lapack
from .._ops.devices import beside, model_array
from .._ops.products import cross, gram, multiply
from .blocks import Blocks, collect_blocks, map_blocks, per_block, sum_blocks

# Of a unit column's length, after a projection. Above the first, once was enough (Kahan's √½);
# below the second, what is left is mostly rounding.
_ENOUGH_KEPT, _NOTHING_KEPT = 0.7, 1e-3


def gram_triangle(tall: Blocks) -> tuple[np.ndarray, np.ndarray] | None:
    """R with RᵀR = tallᵀ tall, and R⁻¹, unless rounding leaves too little of a direction."""
    products = sum_blocks(gram, tall)
    if (lower := lapack.cholesky(products)) is None:
        return None
    inverse, lengths = lapack.invert_lower(lower), np.sqrt(products.diagonal())
    with np.errstate(over="ignore", invalid="ignore"):  # NaN then fails the comparison
        condition = (abs(lower).sum(axis=1) / lengths).max() * (abs(inverse) @ lengths).max()
        is_usable = condition**2 < len(lower) / np.finfo(tall.dtype).eps
    return (lower.T, inverse.T) if is_usable else None


def _rotate(factors: tuple[np.ndarray, np.ndarray], rotation: np.ndarray) -> np.ndarray:
    return multiply(factors[0], rotation)


def householder_qr(tall: Blocks) -> tuple[Blocks, np.ndarray]:
    """Q and R of any matrix, with R's diagonal non-negative as Cholesky QR leaves it."""
    factors = map_blocks(lapack.qr, tall)
    triangles = collect_blocks(itemgetter(1), factors)
    rotation, triangle = lapack.qr(np.vstack(triangles).astype(np.float64))
    signs = np.where(triangle.diagonal() < 0, -1, 1)
    ends = np.cumsum([len(each) for each in triangles]).tolist()
    rotations = np.split(rotation * signs, ends[:-1])
    return map_blocks(_rotate, factors, per_block(tall, rotations)), triangle * signs[:, None]


def thin_qr(tall: Blocks, passes: int = 2) -> tuple[Blocks, np.ndarray]:
    """Q with orthonormal columns and float64 R. One pass is enough inside an iteration."""
    basis, total = tall, np.eye(tall.shape[1], like=model_array(tall))
    for _ in range(passes if tall.shape[1] else 0):
        found = gram_triangle(basis) if tall.shape[0] >= tall.shape[1] else None
        if found is None:
            return householder_qr(tall)
        triangle, inverse = found
        basis, total = map_blocks(multiply, basis, inverse), triangle @ total
    return basis, total


def range_basis(tall: Blocks) -> tuple[Blocks, np.ndarray]:
    """An orthonormal basis Q of the range, to within rounding, and T with Q = tall @ T."""
    basis, triangle = thin_qr(tall)
    left, values, right = lapack.svd(triangle)
    kept = values > 8 * np.finfo(tall.dtype).eps * values[0]
    return map_blocks(multiply, basis, left[:, kept]), right[kept].T / values[kept]


def project_out(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Removes the basis's span from `block` in place, and returns the coefficients."""
    coefficients = cross(basis, block)
    multiply(basis, -coefficients, block, keep=1)
    return coefficients


def extend_basis(
    basis: np.ndarray, block: np.ndarray, rng: np.random.Generator, rough: bool = False
) -> np.ndarray:
    """Orthonormal columns for what `block` adds to `basis`; random ones where it adds nothing.

    `rough` saves two thirds of the work on a random `block`, which it overwrites, and leaves an
    overlap with `basis` of some tens of rounding errors.
    """
    block = block if rough else thin_qr(block, 1)[0]
    while True:
        project_out(basis, block)
        block, triangle = thin_qr(block, 1)
        if rough or (kept := lapack.svdvals(triangle)[-1]) > _ENOUGH_KEPT:
            return block
        if kept < _NOTHING_KEPT:
            lost = triangle.diagonal() < _NOTHING_KEPT
            block[:, lost] = beside(block, rng.uniform(-1, 1, (len(block), lost.sum())))
            block, _ = thin_qr(block, 1)
