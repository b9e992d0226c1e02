"""The largest eigenpairs of a symmetric operator, by block Lanczos with thick restarts.

The basis is kept fully orthogonal. A narrow block needs the fewest products, but sees no more
copies of an eigenvalue than it has columns; where it finds that many, a wide block starts again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._ops import lapack
from .._ops.products import aligned_empty, cross, multiply
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .qr import thin_qr

Product = Callable[[np.ndarray], np.ndarray]
_MOST_STEPS = 500


class Eigenpairs(NamedTuple):
    """`vectors` has one orthonormal column per value, the most extreme value first."""

    values: np.ndarray
    vectors: np.ndarray


def block_width(count: int) -> int:
    return 16 * max(count // 64, 1)


def fewest_products(count: int) -> int:
    """The number of vectors that are multiplied before convergence is first tested."""
    width = block_width(count)
    return (2 * count // width + 4) * width


def dense_eigenpairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    """The `count` largest eigenpairs by LAPACK, in float64."""
    values, vectors = lapack.eigh(matrix.astype(np.float64, copy=False))
    return Eigenpairs(values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count]))


def _project_out(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Removes the basis's span from `block` in place, and returns the coefficients."""
    coefficients = cross(basis, block)
    multiply(basis, -coefficients, block, keep=1)
    return coefficients


def extend_basis(basis: np.ndarray, block: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Orthonormal columns for what `block` adds to `basis`; random ones where it adds nothing."""
    block, _ = thin_qr(block, 1)
    while True:
        _project_out(basis, block)
        block, triangle = thin_qr(block, 1)
        kept = lapack.svdvals(triangle)[-1]
        if kept > 0.7:
            return block
        if kept < 1e-3:
            lost = triangle.diagonal() < 1e-3
            block[:, lost] = rng.uniform(-1, 1, (len(block), lost.sum()))
            block, _ = thin_qr(block, 1)


def _lanczos(
    apply: Product,
    block: np.ndarray,
    count: int,
    rng: np.random.Generator,
    tolerance: Callable[[np.ndarray], float],
) -> Eigenpairs:
    size, width = block.shape
    first_test = max(fewest_products(count), 4 * width)
    capacity = min(first_test + max(count, 4 * width), size - width)
    basis, projected = aligned_empty((size, capacity), block.dtype), np.zeros((capacity, capacity))
    block, _ = thin_qr(block)
    used = coupled = 0
    for step in range(1, _MOST_STEPS + 1):
        newest = slice(used, used + width)
        basis[:, newest], used = block, used + width
        image = apply(block)
        # Only the last two blocks, or the vectors kept at a restart, couple to the newest.
        projected[newest, coupled:used] = _project_out(basis[:, coupled:used], image).T
        coupled, full = newest.start, used + width > capacity
        if full or step * width >= first_test:
            values, rotation = dense_eigenpairs(projected[:used, :used], count + width)
            before = lapack.eigvalsh(projected[:coupled, :coupled])[-count:]
            if values[:count].sum() - before.sum() <= tolerance(values[:count]):
                break
        block = extend_basis(basis[:, :used], image, rng)
        if full and step < _MOST_STEPS:
            basis[:, : len(values)] = multiply(basis[:, :used], rotation)
            used, coupled = len(values), 0
            projected[:] = 0
            projected[:used, :used] = np.diag(values)
    else:
        warn(f"the eigensolver did not converge in {_MOST_STEPS} steps", ConvergenceWarning)
    return Eigenpairs(values[:count], multiply(basis[:, :used], rotation[:, :count]))


def _may_hide_copies(values: np.ndarray, width: int, noise: float) -> bool:
    """Whether `width` values nearly coincide, well above the last."""
    highs, lows = values[: 1 - width], values[width - 1 :]
    return bool((100 * (highs - lows) + noise < lows - values[-1]).any())


def largest_eigenpairs(
    apply: Product,
    size: int,
    dtype: Any,
    count: int,
    rng: np.random.Generator,
    tolerance: Callable[[np.ndarray], float],
) -> Eigenpairs:
    """The `count` largest eigenpairs of the size × size matrix A, where apply(B) = A B.

    Stops once a step adds no more than tolerance(values) to the sum of the values.
    """
    for width in (block_width(count), count):
        columns = max(fewest_products(count), 4 * width) + width
        require_memory(24 * size * min(columns, size), f"{count:,} vectors of length {size:,}")
        if size <= columns:
            values, vectors = dense_eigenpairs(apply(np.eye(size, dtype=dtype)), count)
            return Eigenpairs(values, vectors.astype(dtype))
        start = rng.uniform(-1, 1, (size, width)).astype(dtype)
        pairs = _lanczos(apply, start, count, rng, tolerance)
        noise = 10 * np.finfo(dtype).eps * pairs.values[0]
        if count <= width or not _may_hide_copies(pairs.values, width, noise):
            break
    return pairs


def leading_eigenpairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    """`dense_eigenpairs` of a semidefinite matrix, by Lanczos where few of them are wanted."""
    if len(matrix) <= max(2.5 * fewest_products(count), 500):
        return dense_eigenpairs(matrix, count)
    matrix, rng = matrix.astype(np.float64, copy=False), np.random.default_rng(0)
    apply = partial(multiply, matrix)
    return largest_eigenpairs(apply, len(matrix), float, count, rng, lambda v: 1e-12 * abs(v).sum())
