"""QR with pivoting on the rows of a matrix: each pivot is the row farthest from the span so far.

Distances only shrink, so among the farthest few hundred rows pivots can be taken for as long as
they beat the best row outside. One product with the matrix then serves all of those pivots.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from .._ops import lapack
from .._ops.csr import Matrix, densified
from .._ops.products import aligned_empty, multiply
from .qr import extend_basis

# Their Gram matrix costs far less than a pass over the matrix, and holds many pivots.
_CANDIDATES = 384
# A squared distance below this share of the longest row's squared length is rounding.
_NEGLIGIBLE = 1e-12


class PivotedRows(NamedTuple):
    """`basis` (features × pivots) is orthonormal and spans the pivots; coordinates = X basis."""

    pivots: np.ndarray
    basis: np.ndarray
    coordinates: np.ndarray


def _residual_gram(rows: Matrix, basis: np.ndarray) -> np.ndarray:
    inside = multiply(rows, basis)
    products = densified(rows @ rows.T) if sp.issparse(rows) else multiply(rows, rows.T)
    return products - multiply(inside, inside.T)


def pivoted_rows(X: Matrix, count: int) -> PivotedRows:
    """The first `count` pivots of dense or CSR `X`; fewer (one at least) if its rank is less."""
    n_rows, n_columns = X.shape
    basis = aligned_empty((n_columns, count), np.float64)
    coordinates = aligned_empty((n_rows, count), X.dtype)
    distances = row_norms(X, squared=True).astype(np.float64)
    floor, size = _NEGLIGIBLE * distances.max(), min(_CANDIDATES, n_rows)
    pivots: list[int] = []
    rng = np.random.default_rng(0)  # draws only for a matrix of zeros
    while len(pivots) < count:
        order = np.argpartition(-distances, min(size, n_rows - 1))
        candidates = np.sort(order[:size])
        bound = max(distances[order[size]] if size < n_rows else 0, floor)
        rows, known = X[candidates].astype(np.float64), basis[:, : len(pivots)]
        products = _residual_gram(rows, known)
        if pivots and products.diagonal().max() <= floor:
            break
        factor, picks = lapack.pivoted_cholesky(products, bound)
        picks = picks[: np.clip(factor.shape[1], 1, count - len(pivots))]
        added = extend_basis(known, densified(rows[picks]).T, rng)
        newest = slice(len(pivots), len(pivots) + len(picks))
        basis[:, newest] = added
        distances -= row_norms(multiply(X, added, coordinates[:, newest]), squared=True)
        distances[candidates[picks]] = -np.inf
        pivots += candidates[picks].tolist()
    return PivotedRows(np.array(pivots), basis[:, : len(pivots)], coordinates[:, : len(pivots)])
