"""Leading singular triplets of an operator by block subspace iteration.

A step costs two products with the operator and O((n + p) k²). A block method finds repeated
singular values, which Lanczos can miss.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._ops import lapack
from .._ops.devices import beside
from .._ops.products import gram, multiply, squared_norms
from .blocks import Blocks, map_blocks, sum_blocks
from .operators import Operator
from .qr import thin_qr

# The last triplets of a block converge slowly, so it has at least this many more than are wanted.
_SPARE_COLUMNS = 8


class Svd(NamedTuple):
    """left · diag(values) · rightᵀ, largest value first."""

    left: Blocks
    values: np.ndarray
    right: np.ndarray


def factored_svd(left: Blocks, right: np.ndarray, rank: int | None = None) -> Svd:
    """The SVD of left @ rightᵀ, where `left` has orthonormal columns, cut to `rank`."""
    right_basis, triangle = thin_qr(right)
    right_rotation, values, left_rotation = lapack.svd(triangle)
    right = multiply(right_basis, right_rotation[:, :rank])
    signs = leading_signs(right)
    left = map_blocks(multiply, left, left_rotation[:rank].T * signs)
    return Svd(left, values[:rank], right * signs)


def product_svd(left: np.ndarray, right: np.ndarray) -> Svd:
    """The SVD of left @ rightᵀ for any two thin factors, by a QR of each."""
    if not left.shape[1]:
        return Svd(left, np.empty(0, like=left), right)
    basis, triangle = thin_qr(left)
    return factored_svd(basis, multiply(right, triangle.T))


def _squared_lengths(block: np.ndarray) -> np.ndarray:
    return squared_norms(block.T)


def _divided_columns(block: np.ndarray, kept: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    return block.take(kept, axis=1) / divisors.astype(block.dtype)


def full_svd(matrix: Blocks) -> Svd:
    """Every triplet above rounding, through the Gram matrix: several times quicker than LAPACK's.

    Their product is `matrix`, but left vectors of the smallest values are only roughly orthogonal.
    """
    right = lapack.eigh(sum_blocks(gram, matrix))[1].astype(matrix.dtype)
    left = map_blocks(multiply, matrix, right)
    values = np.sqrt(sum_blocks(_squared_lengths, left))
    kept = np.argsort(-values, kind="stable")[: min(matrix.shape)]
    kept = kept[values[kept] > np.finfo(matrix.dtype).eps ** 0.75 * values.max()]
    return Svd(map_blocks(_divided_columns, left, kept, values[kept]), values[kept], right[:, kept])


def leading_signs(vectors: np.ndarray) -> np.ndarray:
    """±1 per column, such that its largest entry becomes positive."""
    return np.where(vectors.max(axis=0) < -vectors.min(axis=0), -1, 1).astype(vectors.dtype)


def block_svd(
    operator: Operator, rank: int, rng: Generator, steps: int = 5, start: np.ndarray | None = None
) -> Svd:
    """`rank` triplets after `steps` steps from a block that is a little wider.

    The block is random, apart from the right vectors given as `start`.
    """
    width = min(8 * math.ceil((rank + _SPARE_COLUMNS) / 8), *operator.shape)  # whole registers
    right = beside(operator, rng.standard_normal((operator.shape[1], width)).astype(operator.dtype))
    if start is not None:
        right[:, : start.shape[1]] = start
    for step in range(steps):
        left, _ = thin_qr(operator.matmat(thin_qr(right, 1)[0]), 1 if step < steps - 1 else 2)
        right = operator.rmatmat(left)
    return factored_svd(left, right, rank)
