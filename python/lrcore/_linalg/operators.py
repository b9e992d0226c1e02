"""Matrices as the block solvers see them: through products alone."""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import iadd
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, as_csr, spans, transpose
from .._ops.devices import beside, device_of, model_array, to_host
from .._ops.passes import normal_product, split_gram
from .._ops.products import cross, multiply
from .blocks import Blocks, map_blocks, stacked, sum_blocks, take_rows

# A column is far from zero if its mean is this many times its spread: a squared product would then
# lose 8 of float32's 24 bits. A few evenly spaced rows are enough to tell.
_FAR, _PROBED_ROWS = 16, 16
# Shifted rows are used while they are still in cache.
_RUN_ENTRIES = 1 << 20


class Operator(Protocol):
    """An n × p matrix A. Blocks with n rows may be `Partitioned`; those with p rows are local.

    An operator on a device names it in an attribute `lives_on`.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def matmat(self, right: np.ndarray) -> Blocks:
        """A @ right"""

    def rmatmat(self, left: Blocks) -> np.ndarray:
        """Aᵀ @ left"""


def _far_origin(rows: Blocks, mean: np.ndarray) -> np.ndarray | None:
    """What must be taken from the rows before a product; None if all columns lie near zero."""
    n_rows = rows.shape[0]
    probe = take_rows(rows, np.arange(0, n_rows, max(n_rows // _PROBED_ROWS, 1)))
    if not sp.issparse(probe):
        if n_rows <= _PROBED_ROWS:
            return mean
        # A constant column does harm only if it is large beside the others' spread.
        spreads = abs(probe - mean).mean(axis=0)
        return mean if (abs(mean) > _FAR * np.maximum(spreads, np.median(spreads))).any() else None
    means = mean[probe.indices]
    near = probe.indices[abs(means) > _FAR * abs(probe.data - means)]
    is_far = np.bincount(near, minlength=len(mean)) > probe.shape[0] / 2
    return mean * is_far if is_far.any() else None


def _shifted(block: Matrix, origin: np.ndarray) -> Matrix:
    """A sparse block less `origin`, which is zero but in its full columns. A dense one waits."""
    if not sp.issparse(block):
        return block
    ones = sp.csr_array(np.ones((block.shape[0], 1), origin.dtype))
    return beside(block, as_csr(to_host(block) - ones @ sp.csr_array(to_host(origin)[None])))


def _runs(block: Matrix, origin: np.ndarray | None) -> Iterator[tuple[slice, Matrix]]:
    """The block less `origin`, in the dtype of that, without a dense copy of the whole."""
    if origin is None or sp.issparse(block) or not block.shape[0]:
        return iter([(slice(None), block)])
    return (
        (span, block[span] - origin) for span in spans(len(block), block.shape[1], _RUN_ENTRIES)
    )


def _transposed(block: Matrix) -> sp.csr_array | None:
    return transpose(block) if sp.issparse(block) else None


def _matmat(
    block: Matrix, origin: np.ndarray | None, right: np.ndarray, mean: np.ndarray | None
) -> np.ndarray:
    product = stacked([multiply(rows, right) for _, rows in _runs(block, origin)])
    if mean is not None:
        product -= (mean @ right).astype(product.dtype)
    return product


def _rmatmat(
    block: Matrix, origin: np.ndarray | None, transposed: sp.csr_array | None, left: np.ndarray
) -> np.ndarray:
    if transposed is not None:
        return multiply(transposed, left)
    return reduce(iadd, (cross(rows, left[span]) for span, rows in _runs(block, origin)))


def _normal_product(
    block: Matrix, origin: np.ndarray | None, transposed: sp.csr_array | None, right: np.ndarray
) -> np.ndarray:
    if transposed is not None:
        return multiply(transposed, multiply(block, right))
    return reduce(iadd, (normal_product(rows, right) for _, rows in _runs(block, origin)))


def _gram(block: np.ndarray, origin: np.ndarray | None) -> np.ndarray:
    return reduce(iadd, (split_gram(rows) for _, rows in _runs(block, origin)))


class MatrixOperator:
    """A dense or CSR matrix, local or partitioned, less `mean` in every row if that is given.

    The mean's part is usually taken from the product. Where that would cancel most digits, an
    `origin` is first taken from the rows, and `self.mean` is what remains. With `precise`, products
    are formed in float64.
    """

    def __init__(
        self, matrix: Blocks, mean: np.ndarray | None = None, precise: bool = False
    ) -> None:
        self.shape, self.dtype = matrix.shape, np.dtype(np.float64) if precise else matrix.dtype
        origin = None if mean is None else _far_origin(matrix, mean)
        if origin is None and self.dtype != matrix.dtype:
            origin = np.zeros(matrix.shape[1], like=model_array(matrix))
        self.matrix, self.mean, self.origin = matrix, mean, origin
        self.lives_on = device_of(matrix)
        if origin is not None:
            self.origin = origin.astype(self.dtype)
            self.matrix = map_blocks(_shifted, matrix, self.origin)
            self.mean = None if mean is None else mean - self.origin

    @cached_property
    def transposed(self) -> Blocks:
        return map_blocks(_transposed, self.matrix)

    def matmat(self, right: np.ndarray) -> Blocks:
        """A @ right"""
        return map_blocks(_matmat, self.matrix, self.origin, right, self.mean)

    def rmatmat(self, left: Blocks) -> np.ndarray:
        """Aᵀ @ left"""
        product = sum_blocks(_rmatmat, self.matrix, self.origin, self.transposed, left)
        if self.mean is not None:
            product = product - np.outer(self.mean, sum_blocks(np.sum, left, 0, np.float64))
        return product.astype(self.dtype, copy=False)

    def normal(self, right: np.ndarray) -> np.ndarray:
        """Aᵀ A @ right, in one visit to each block. `mean` must be the rows' own."""
        product = sum_blocks(_normal_product, self.matrix, self.origin, self.transposed, right)
        if self.mean is not None:
            product -= np.outer(self.mean, self.shape[0] * (self.mean @ right))
        return product.astype(self.dtype, copy=False)

    def gram(self) -> np.ndarray:
        """Aᵀ A in float64, for dense rows. `mean` must be their own."""
        product = sum_blocks(_gram, self.matrix, self.origin)
        if self.mean is not None:
            product -= np.outer(self.mean, self.shape[0] * self.mean)
        return product


class FactoredOperator:
    """The matrix left @ rightᵀ, for two thin factors."""

    def __init__(self, left: np.ndarray, right: np.ndarray) -> None:
        self.left, self.right, self.lives_on = left, right, device_of(left)
        self.shape, self.dtype = (len(left), len(right)), left.dtype

    def matmat(self, right: np.ndarray) -> np.ndarray:
        """A @ right"""
        return multiply(self.left, cross(self.right, right))

    def rmatmat(self, left: np.ndarray) -> np.ndarray:
        """Aᵀ @ left"""
        return multiply(self.right, cross(self.left, left))


def project(block: Matrix, right: np.ndarray, mean: np.ndarray | None) -> np.ndarray:
    """(block − mean) @ right, without forming the difference."""
    return MatrixOperator(block, mean).matmat(right)
