"""Matrices as the block solvers see them: through products alone."""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from ..data.sparse import transpose
from .blocks import map_blocks, sum_blocks
from .products import cross, multiply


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


class MatrixOperator:
    """A dense or CSR matrix, local or partitioned."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        self.transposed = map_blocks(_transposed, matrix)

    def matmat(self, right: np.ndarray) -> Any:
        return map_blocks(multiply, self.matrix, right)

    def rmatmat(self, left: Any) -> np.ndarray:
        product = sum_blocks(_rmatmat, self.matrix, self.transposed, left)
        return product.astype(self.dtype, copy=False)
