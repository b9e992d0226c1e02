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
from ..._ops.csr import Matrix, with_values
from ..._ops.devices import model_array, to_host
from ..._ops.nonnegative import SPARSE_SHARE, chosen_cells, compressed
from ..tuning.validation import Fold
from .rows import Mask


def _values(X: Matrix) -> np.ndarray:
    return X.data if isinstance(X, sp.csr_array) else X


def product_cost(X: Matrix) -> float:
    """The size of a dense matrix that takes as long to multiply."""
    return X.nnz / SPARSE_SHARE if isinstance(X, sp.csr_array) else X.size


def hidden(X: Matrix, fold: Fold) -> tuple[Matrix, sp.csr_array]:
    """A copy of `X` with NaN in the fold's share of its observed cells, and those cells."""
    observed, values = csr.observed_entries(X), _values(X).copy()
    is_held = fold.holds_entries(observed)
    values[~np.isnan(values)] = np.where(is_held, np.nan, observed.data)
    rest = with_values(X, values) if sp.issparse(X) else values
    return rest, csr.select_entries(observed, is_held)


class Observations(NamedTuple):
    """`known` is `given` with zeros for its missing cells, and `mask` says where those are."""

    given: Matrix
    known: Matrix
    mask: Mask | None

    @classmethod
    def of(cls, X: Matrix) -> "Observations":
        """Of a dense or CSR matrix whose NaNs are missing."""
        values = _values(X)
        if not np.isnan(values.min(initial=0)):
            return cls(X, X, None)
        missing = np.isnan(values)
        if sp.issparse(X):
            mask = Mask(csr.select_entries(X, missing), observed=False)
            return cls(X, with_values(X, np.where(missing, 0, values)), mask)
        if 2 * np.count_nonzero(missing) > missing.size:
            observed = chosen_cells(~missing, X)
            return cls(X, observed, Mask(observed, observed=True))
        return cls(X, np.where(missing, 0, X), Mask(chosen_cells(missing, X), observed=False))

    def nonnegative(self) -> "Observations":
        """The same, or a ValueError that names a negative cell."""
        if _values(self.known).min(initial=0) < 0:
            known = to_host(self.known)
            row, column = divmod(int(known.argmin()), known.shape[1])
            cell = f"X[{row}, {column}] is {known[row, column]:g}"
            raise ValueError(f"Negative values in data passed to NMF: {cell}")
        return self

    def compressed(self) -> "Observations":
        """With the known values in the form that multiplies fastest."""
        return self._replace(known=compressed(self.known))

    def missing_counts(self) -> np.ndarray:
        """Per column."""
        n_rows, n_columns = self.known.shape
        if self.mask is None:
            return np.zeros(n_columns, like=model_array(self.known))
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
        whole = csr.filled(self.given, guesses)
        return MatrixOperator(compressed(whole) if sp.issparse(self.known) else whole), mask
