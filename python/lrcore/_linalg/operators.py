"""Matrices as the block solvers see them: through products alone."""

from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, transpose
from .._ops.passes import normal_product
from .._ops.products import cross, multiply
from .blocks import Blocks, map_blocks, sum_blocks


class Operator(Protocol):
    """An n × p matrix A. Blocks with n rows may be `Partitioned`; those with p rows are local."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def matmat(self, right: np.ndarray) -> Blocks:
        """A @ right"""

    def rmatmat(self, left: Blocks) -> np.ndarray:
        """Aᵀ @ left"""


def _transposed(block: Matrix) -> sp.csr_array | None:
    return transpose(block) if sp.issparse(block) else None


def _rmatmat(block: Matrix, transposed: sp.csr_array | None, left: np.ndarray) -> np.ndarray:
    return cross(block, left) if transposed is None else multiply(transposed, left)


def _normal_product(
    block: Matrix, transposed: sp.csr_array | None, right: np.ndarray
) -> np.ndarray:
    if transposed is None:
        return normal_product(block, right)
    return multiply(transposed, multiply(block, right))


def project(block: Matrix, right: np.ndarray, mean: np.ndarray | None) -> np.ndarray:
    """(block − mean) @ right, without forming the difference."""
    product = multiply(block, right)
    if mean is not None:
        product -= (mean @ right).astype(product.dtype)
    return product


class MatrixOperator:
    """A dense or CSR matrix, local or partitioned, less `mean` in every row if that is given."""

    def __init__(self, matrix: Blocks, mean: np.ndarray | None = None) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        self.mean = mean

    @cached_property
    def transposed(self) -> Blocks:
        return map_blocks(_transposed, self.matrix)

    def matmat(self, right: np.ndarray) -> Blocks:
        return map_blocks(project, self.matrix, right, self.mean)

    def rmatmat(self, left: Blocks) -> np.ndarray:
        product = sum_blocks(_rmatmat, self.matrix, self.transposed, left)
        if self.mean is not None:
            product = product - np.outer(self.mean, sum_blocks(np.sum, left, 0, np.float64))
        return product.astype(self.dtype, copy=False)

    def normal(self, right: np.ndarray) -> np.ndarray:
        """Aᵀ A @ right, in one visit to each block. `mean` must be the rows' own."""
        product = sum_blocks(_normal_product, self.matrix, self.transposed, right)
        if self.mean is not None:
            product -= np.outer(self.mean, self.shape[0] * (self.mean @ right))
        return product.astype(self.dtype, copy=False)
