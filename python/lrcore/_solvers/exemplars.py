"""Decompositions that are made of a matrix's own rows and columns: CUR and EMD."""

import numpy as np

from .._linalg.blocks import take_rows
from .._linalg.moments import Moments, column_moments
from .._linalg.principal import principal_axes
from .._linalg.qr import range_basis
from .._ops import lapack
from .._ops.csr import Matrix, densified
from .._ops.products import cross, multiply, squared_norms
from .kmeans import lloyd, spread_centers

# Leverages only set chances, so rough singular vectors serve.
_LEVERAGE_TOL = 1e-3
# EMD's k-means picks its start among restarts on a sample, which costs less than one full run.
_RESTARTS, _SEEDING_ROWS_PER_CLUSTER, _LLOYD_STEPS = 8, 100, 15


def _by_leverage(vectors: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` distinct rows, each with a chance in proportion to its leverage (Pareto sampling).

    Unlike successive draws, this always takes a row that alone holds a direction.
    """
    chances = np.clip(squared_norms(vectors) * count / max(vectors.shape[1], 1), 1e-30, 1)
    draws = rng.random(len(chances))
    ranks = draws / (1 - draws) * (1 - chances) / chances
    return np.sort(np.argpartition(ranks, count - 1)[:count])


def cur(
    X: Matrix, moments: Moments, n_columns: int, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The indices of the columns C and the rows R, then U = C⁺ X R⁺, and U R."""
    right = principal_axes(X, n_columns, rng, tol=_LEVERAGE_TOL, moments=moments)
    left, to_left = range_basis(multiply(X, right))
    # Directions beyond the rank of X are arbitrary, and must lend no leverage.
    columns = _by_leverage(multiply(right, lapack.qr(to_left)[0]), n_columns, rng)
    rows = _by_leverage(left, n_rows, rng)
    column_basis, to_column_basis = range_basis(densified(X[:, columns]))
    row_basis, to_row_basis = range_basis(densified(X[rows].T))
    core = to_column_basis @ cross(cross(X, column_basis), row_basis)
    return columns, rows, core @ to_row_basis.T, multiply(core.astype(X.dtype), row_basis.T)


def cluster_centers(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means: the best of several runs on a sample, refined on all rows."""
    mean = column_moments(rows).means.astype(rows.dtype)
    rows = rows - mean
    sample = take_rows(rows, rng.permutation(len(rows))[: _SEEDING_ROWS_PER_CLUSTER * count])
    starts = (spread_centers(sample, count, rng) for _ in range(_RESTARTS))
    best = min((lloyd(sample, each, _LLOYD_STEPS) for each in starts), key=lambda run: run.inertia)
    return lloyd(rows, best.centers, _LLOYD_STEPS).centers + mean
