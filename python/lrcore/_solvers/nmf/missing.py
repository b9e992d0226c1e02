"""A matrix with missing cells, as the alternating solver of NMF sees it.

Left out altogether, missing cells can be fitted with any value, and on real data get huge ones.
So each counts as its column's mean, at a small weight.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.moments import Moments
from ..._linalg.operators import MatrixOperator
from ..._ops import csr
from ..._ops.csr import MOST_ENTRIES, Matrix, with_values
from .rows import Mask

# Below this share of non-zeros the sparse product is the quicker, unless the matrix is small.
_SPARSE_SHARE, _SMALL_SIZE = 0.3, 1 << 18


def _cells(chosen: np.ndarray, X: np.ndarray) -> sp.csr_array:
    positions = np.flatnonzero(chosen)
    if len(positions) > MOST_ENTRIES:
        raise ValueError(f"NMF's limit is {MOST_ENTRIES:,} missing cells, or as many observed ones")
    starts = np.arange(X.shape[0] + 1) * X.shape[1]
    indptr = np.searchsorted(positions, starts)
    columns = positions - starts[:-1].repeat(np.diff(indptr))
    return csr.wrap(X.take(positions), columns.astype(np.int32), indptr.astype(np.int32), X.shape)


def _values(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data


def product_cost(X: Matrix) -> float:
    """The size of a dense matrix that takes as long to multiply."""
    return X.nnz / _SPARSE_SHARE if isinstance(X, sp.csr_array) else X.size


class Observations(NamedTuple):
    """`known` has zeros in place of the missing cells, and `mask` says where those are."""

    known: Matrix
    mask: Mask | None

    @classmethod
    def of(cls, X: Matrix) -> "Observations":
        """Of a dense or CSR matrix whose NaNs are missing."""
        values = _values(X)
        if not np.isnan(values.min(initial=0)):
            return cls(X, None)
        missing = np.isnan(values)
        if sp.issparse(X):
            cells = csr.select_entries(X, missing)
            return cls(with_values(X, np.where(missing, 0, values)), Mask(cells, observed=False))
        if 2 * np.count_nonzero(missing) > missing.size:
            observed = _cells(~missing, X)
            return cls(observed, Mask(observed, observed=True))
        return cls(np.where(missing, 0, X), Mask(_cells(missing, X), observed=False))

    def nonnegative(self) -> "Observations":
        """The same, or a ValueError that names a negative cell."""
        if _values(self.known).min(initial=0) < 0:
            row, column = divmod(int(self.known.argmin()), self.known.shape[1])
            cell = f"X[{row}, {column}] is {self.known[row, column]:g}"
            raise ValueError(f"Negative values in data passed to NMF: {cell}")
        return self

    def compressed(self) -> "Observations":
        """With a CSR copy of dense values that are so empty that the copy multiplies faster."""
        if sp.issparse(self.known) or self.known.size < _SMALL_SIZE:
            return self
        nonzero = self.known != 0
        empty = np.count_nonzero(nonzero) < min(_SPARSE_SHARE * nonzero.size, MOST_ENTRIES)
        return self._replace(known=_cells(nonzero, self.known)) if empty else self

    def missing_counts(self) -> np.ndarray:
        """Per column."""
        n_rows, n_columns = self.known.shape
        if self.mask is None:
            return np.zeros(n_columns)
        listed = csr.column_counts(self.mask.cells)
        return n_rows - listed if self.mask.observed else listed

    def means(self, moments: Moments) -> np.ndarray:
        """The mean of each column's observed cells, given the moments of `known`."""
        n_rows = self.known.shape[0]
        return moments.means * n_rows / np.maximum(n_rows - self.missing_counts(), 1)

    def weighted(self, means: np.ndarray, weight: float) -> tuple[MatrixOperator, Mask | None]:
        """The matrix of weight × value, where a missing cell has `weight` and its column's mean."""
        if self.mask is None:
            return MatrixOperator(self.known), None
        cells, mask = self.mask.cells, self.mask._replace(missing_weight=weight)
        guesses = (weight * means).astype(self.known.dtype)
        if mask.observed:
            excess = with_values(cells, cells.data - guesses[cells.indices])
            return MatrixOperator(excess, -guesses), mask
        whole = self.known + with_values(cells, guesses[cells.indices])
        return MatrixOperator(csr.as_csr(whole) if sp.issparse(whole) else whole), mask
