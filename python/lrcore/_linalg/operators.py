"""Matrices as the block solvers see them: through products alone."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from .._ops.csr import transpose
from .._ops.products import cross, multiply, row_major
from .._runtime.backend import kernels
from .blocks import map_blocks, sum_blocks


class Operator(Protocol):
    """An n × p matrix A. Blocks with n rows may be `Partitioned`; those with p rows are local."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def matmat(self, right: np.ndarray) -> Any:
        """A @ right"""

    def rmatmat(self, left: Any) -> np.ndarray:
        """Aᵀ @ left"""


def _transposed(block: Any) -> Any:
    return transpose(block) if sp.issparse(block) else None


def _rmatmat(block: Any, transposed: Any, left: np.ndarray) -> np.ndarray:
    return cross(block, left) if transposed is None else multiply(transposed, left)


def _normal_product(block: Any, transposed: Any, right: np.ndarray) -> np.ndarray:
    if transposed is not None:
        return multiply(transposed, multiply(block, right))
    product = np.empty(right.shape)
    kernels.normal_product(row_major(block), row_major(right, block.dtype), product)
    return product


def project(block: Any, right: np.ndarray, mean: np.ndarray | None) -> np.ndarray:
    """(block − mean) @ right, without forming the difference."""
    product = multiply(block, right)
    if mean is not None:
        product -= (mean @ right).astype(product.dtype)
    return product


def _column_totals(block: np.ndarray) -> np.ndarray:
    return block.sum(axis=0, dtype=np.float64)


class MatrixOperator:
    """A dense or CSR matrix, local or partitioned, less `mean` in every row if that is given."""

    def __init__(self, matrix: Any, mean: np.ndarray | None = None) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        self.mean = mean

    @cached_property
    def transposed(self) -> Any:
        return map_blocks(_transposed, self.matrix)

    def matmat(self, right: np.ndarray) -> Any:
        return map_blocks(project, self.matrix, right, self.mean)

    def rmatmat(self, left: Any) -> np.ndarray:
        product = sum_blocks(_rmatmat, self.matrix, self.transposed, left)
        if self.mean is not None:
            product = product - np.outer(self.mean, sum_blocks(_column_totals, left))
        return product.astype(self.dtype, copy=False)

    def normal(self, right: np.ndarray) -> np.ndarray:
        """Aᵀ A @ right, in one visit to each block. `mean` must be the rows' own."""
        product = sum_blocks(_normal_product, self.matrix, self.transposed, right)
        if self.mean is not None:
            product -= np.outer(self.mean, self.shape[0] * (self.mean @ right))
        return product.astype(self.dtype, copy=False)
