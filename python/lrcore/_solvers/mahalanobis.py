"""Coordinates in which Euclidean distance is a Mahalanobis distance between rows of ratings.

The sample covariance of fewer rows than columns is singular, and under its pseudo-inverse all rows
are equally far apart. So the covariance keeps its leading eigenpairs (V, Λ), and the next
eigenvalue ρ, a ridge, stands for noise in every direction. Rows are compared by their estimated
signal, the share 1 − ρ/Λ of their part along V. Only sparse products are needed.
"""

import numpy as np
import scipy.sparse as sp

from .._linalg.svd import block_svd
from .._ops.products import multiply
from .._runtime.memory import require_memory
from .biases import row_counts

# A row or column is scaled by (its count + the prior) to the minus this power.
_COUNT_PRIOR = 10
_ROW_DAMPING, _COLUMN_DAMPING = 0.5, 0.25


def _damping(ratings: sp.csr_array, power: float) -> np.ndarray:
    return ((row_counts(ratings) + _COUNT_PRIOR) ** -power).astype(np.float32)[:, None]


class _Damped:
    """The centred ratings, scaled so that busy rows and columns do not set every direction."""

    def __init__(self, rows: sp.csr_array, columns: sp.csr_array, unit: float) -> None:
        self.rows, self.columns, self.shape, self.dtype = rows, columns, rows.shape, rows.dtype
        self.row_scales = _damping(rows, _ROW_DAMPING)
        self.column_scales = _damping(columns, _COLUMN_DAMPING) / np.float32(unit)

    def matmat(self, right: np.ndarray) -> np.ndarray:
        return coordinates(self.rows, right * self.column_scales)

    def rmatmat(self, left: np.ndarray) -> np.ndarray:
        return multiply(self.columns, left * self.row_scales) * self.column_scales


def whitening_directions(
    rows: sp.csr_array, columns: sp.csr_array, count: int, unit: float, rng: np.random.Generator
) -> np.ndarray:
    """V (1 − ρ/Λ) Λ^-½, from the centred ratings, their transpose and their typical size."""
    count = min(count, *rows.shape)
    require_memory(24 * sum(rows.shape) * (count + 16), f"{count:,} directions of the covariance")
    operator = _Damped(rows, columns, unit)
    _, values, vectors = block_svd(operator, min(count + 1, *rows.shape), rng)
    variances = np.maximum(values**2, 1e-6)
    ridge = variances[count] if len(variances) > count else 0
    weights = (1 - ridge / variances[:count]) / np.sqrt(variances[:count])
    whitened = vectors[:, :count] * operator.column_scales * weights
    return np.ascontiguousarray(whitened, np.float32)


def coordinates(rows: sp.csr_array, directions: np.ndarray) -> np.ndarray:
    """Of centred rows of ratings."""
    product = multiply(rows, directions)
    product *= _damping(rows, _ROW_DAMPING)
    return product
