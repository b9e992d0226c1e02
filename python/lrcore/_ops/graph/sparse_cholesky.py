"""Sparse Cholesky factorisation, whose cost is known before any of it is spent.

SciPy's SuperLU takes several times as long on graph Laplacians, and can be neither costed in
advance nor interrupted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._runtime.backend import kernels
from ..._runtime.interrupts import interruptible
from ..._runtime.memory import require_memory
from ..csr import MOST_ENTRIES, as_csr, entry_rows, identity, wrap
from ..devices import two_forms


class CholeskyPlan(NamedTuple):
    """The order of elimination, each dense panel's first column, and each panel's rows."""

    order: np.ndarray
    starts: np.ndarray
    rows: sp.csr_array

    @property
    def entries(self) -> int:
        return int(np.diff(self.starts).astype(np.int64) @ np.diff(self.rows.indptr))

    @property
    def flops(self) -> float:
        return float(np.diff(self.starts) @ np.square(np.diff(self.rows.indptr), dtype=float))

    def factor(self, matrix: sp.csr_array, shift: float) -> Callable[[np.ndarray], np.ndarray]:
        """A function that overwrites B with (matrix + shift · I)⁻¹ B.

        `matrix` is the planned one. The positive `shift` grows until it outweighs rounding.
        """
        require_memory(8 * self.entries, f"the factor of a matrix of {len(self.order):,} rows")
        values = np.zeros(self.entries)
        while not kernels.sparse_cholesky(matrix, shift, *self, values):
            values[:], shift = 0, 100 * shift

        def solve(sides: np.ndarray) -> np.ndarray:
            kernels.cholesky_solve(*self, values, sides)
            return sides

        return solve


@two_forms
def rough_work(matrix: sp.csr_array) -> float:
    """A quick guess at the factor's cost, in multiply-adds of a sparse product.

    A breadth-first level is a separator, and the factor is dense across one.
    """
    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    spans = position[entry_rows(matrix)] - position[matrix.indices]
    return float(spans.max()) ** 3 / 30


def plan_cholesky(matrix: sp.csr_array) -> CholeskyPlan | None:
    """The plan for a symmetric float64 matrix; None if the factor would be hopelessly full."""
    size = matrix.shape[0]
    # Eigen's ordering needs the diagonal, and keeps its 20% larger workspace in 32 bits.
    if matrix.nnz + 3 * size > MOST_ENTRIES // 2:
        return None
    present = wrap(np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr, matrix.shape)
    pattern = as_csr(present + present.T + identity(size, dtype=np.float32))
    order, starts, indptr = (np.empty(length, np.int32) for length in (size, size + 1, size + 1))
    rows = np.empty(min(12 * pattern.nnz, MOST_ENTRIES), np.int32)
    count = interruptible(kernels.plan_cholesky, pattern, order, starts, indptr, rows)
    if count == 0:
        return None
    rows = rows[: indptr[count]].copy()
    return CholeskyPlan(
        order, starts[: count + 1], wrap(rows, rows, indptr[: count + 1], (count, size))
    )
