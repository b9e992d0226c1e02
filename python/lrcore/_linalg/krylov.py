"""The largest eigenpairs of a symmetric operator, by block Lanczos with thick restarts.

The basis is kept fully orthogonal. A narrow block needs the fewest products, but sees no more
copies of an eigenvalue than it has columns; where it finds that many, a wide block starts again.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from .._ops import lapack
from .._ops.devices import beside, device_of, model_array, require_room
from .._ops.products import aligned_empty, multiply
from .._runtime.progress import warn
from .qr import extend_basis, project_out, thin_qr

Product = Callable[[np.ndarray], np.ndarray]
Tolerance = Callable[[np.ndarray], float]
# Flat spectra take some tens of steps; this only ends a solve that cannot converge.
_MOST_STEPS = 500
# Up to this size LAPACK finds all eigenpairs sooner than Lanczos finds a few.
_DENSE_SIZE = 500


class Eigenpairs(NamedTuple):
    """`vectors` has one orthonormal column per value, the most extreme value first."""

    values: np.ndarray
    vectors: np.ndarray


def block_width(count: int) -> int:
    """The columns in a block: whole registers, and a quarter of `count` or less if it is large."""
    return 16 * max(count // 64, 1)


def fewest_products(count: int) -> int:
    """The number of vectors that are multiplied before convergence is first tested."""
    width = block_width(count)
    return (2 * count // width + 4) * width


def dense_eigenpairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    """The `count` largest eigenpairs by LAPACK, in float64."""
    values, vectors = lapack.eigh(matrix.astype(np.float64, copy=False))
    return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count].copy())


def _lanczos(
    apply: Product, block: np.ndarray, count: int, rng: Generator, tolerance: Tolerance
) -> Eigenpairs:
    size, width = block.shape
    first_test = max(fewest_products(count), 4 * width)
    capacity = min(first_test + max(count, 4 * width), size - width)
    basis = aligned_empty((size, capacity), block.dtype, like=block)
    projected = np.zeros((capacity, capacity), like=block)
    block, _ = thin_qr(block)
    used = coupled = 0
    for step in range(1, _MOST_STEPS + 1):
        newest = slice(used, used + width)
        basis[:, newest], used = block, used + width
        image = apply(block)
        # Only the last two blocks, or the vectors kept at a restart, couple to the newest.
        projected[newest, coupled:used] = project_out(basis[:, coupled:used], image).T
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
    dtype: DTypeLike,
    count: int,
    rng: Generator,
    tolerance: Tolerance,
    like: object = None,
) -> Eigenpairs:
    """The `count` largest eigenpairs of the size × size matrix A, where apply(B) = A B.

    Stops once a step adds no more than tolerance(values) to the sum of the values. B is on the
    device of `like`.
    """
    for width in (block_width(count), count):
        columns = max(fewest_products(count), 4 * width) + width
        purpose = f"{count:,} vectors of length {size:,}"
        require_room(device_of(like), 24 * size * min(columns, size), purpose)
        if size <= columns:
            identity = np.eye(size, dtype=dtype, like=model_array(like))
            values, vectors = dense_eigenpairs(apply(identity), count)
            return Eigenpairs(values, vectors.astype(dtype))
        start = beside(like, rng.uniform(-1, 1, (size, width)).astype(dtype))
        pairs = _lanczos(apply, start, count, rng, tolerance)
        noise = 10 * np.finfo(start.dtype).eps * pairs.values[0]
        if count <= width or not _may_hide_copies(pairs.values, width, noise):
            break
    return pairs


def leading_eigenpairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    """`dense_eigenpairs` of a semidefinite matrix, by Lanczos where few of them are wanted."""
    if len(matrix) <= max(2.5 * fewest_products(count), _DENSE_SIZE):
        return dense_eigenpairs(matrix, count)
    matrix, rng = matrix.astype(np.float64, copy=False), np.random.default_rng(0)
    apply = partial(multiply, matrix)
    return largest_eigenpairs(
        apply, len(matrix), float, count, rng, lambda v: 1e-12 * abs(v).sum(), matrix
    )
