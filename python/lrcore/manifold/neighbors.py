"""Nearest neighbours, and the graph of distances that the manifold methods share."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from .._features import as_features
from .._memory import require_memory
from .._rules import N_JOBS, integer, one_of
from .._threads import threads
from ..data.sparse import MOST_ENTRIES, as_csr, wrap
from ..solvers.products import row_major
from .neighbors_exact import Lists, exact_search

METRIC = one_of("euclidean", "cosine")


class Neighbors(NamedTuple):
    """Queries × k arrays, nearest first. Ties go to the lower index."""

    indices: np.ndarray
    distances: np.ndarray

    def to_graph(self, n_rows: int) -> sp.csr_array:
        """Queries × rows, nearest first. `as_csr` sorts it by column, as the kernels need."""
        count, k = self.indices.shape
        indptr = np.arange(count + 1, dtype=np.int32) * np.int32(k)
        return wrap(self.distances.ravel(), self.indices.ravel(), indptr, (count, n_rows))


def stored_like(rows: Any, matrix: Any) -> Any:
    """`matrix` in the dtype of `rows`, and sparse exactly if they are."""
    if sp.issparse(rows):
        return as_csr(matrix if sp.issparse(matrix) else sp.csr_array(matrix), rows.dtype)
    if sp.issparse(matrix):
        require_memory(np.prod(matrix.shape, dtype=float) * 8, "a dense copy of the sparse rows")
        matrix = matrix.toarray()
    return row_major(matrix, rows.dtype)


def _directions(rows: Any) -> Any:
    """Unit rows. A last column marks those of zeros, which are then orthogonal to all others."""
    unit = normalize(rows)
    is_zero = (abs(unit).sum(axis=1) == 0).astype(rows.dtype).reshape(-1, 1)
    if sp.issparse(rows):
        return as_csr(sp.hstack([unit, sp.csr_array(is_zero)], "csr"))
    return np.hstack([unit, is_zero])


class NeighborIndex:
    """Rows from `as_features`, ready to be searched many times. Use it inside `threads`."""

    def __init__(self, rows: Any, metric: str = "euclidean") -> None:
        self.metric = metric
        self.rows = self._prepare(rows)
        self.exact = exact_search(self.rows)

    def _prepare(self, rows: Any) -> Any:
        return _directions(rows) if self.metric == "cosine" else rows

    def search(self, k: int, queries: Any = None) -> Neighbors:
        """The `k` nearest rows of each query; without queries, of each row, itself left out."""
        own = queries is None
        queries = self.rows if own else stored_like(self.rows, self._prepare(queries))
        shape = (queries.shape[0], k)
        purpose = f"{k:,} neighbours for each of {shape[0]:,} rows"
        require_memory(shape[0] * k * (4 + queries.dtype.itemsize), purpose)
        if shape[0] * k > MOST_ENTRIES:
            raise ValueError(f"{purpose} are past the limit of {MOST_ENTRIES:,} edges")
        indices, squared = np.full(shape, -1, np.int32), np.full(shape, np.inf, queries.dtype)
        self.exact.improve(queries, Lists(indices, squared, 0, 0 if own else -1))
        if indices[:, -1].min() < 0:
            raise ValueError(f"distances between these rows overflow {queries.dtype}; rescale them")
        return Neighbors(indices, squared / 2 if self.metric == "cosine" else np.sqrt(squared))


def knn_graph(
    X: Any,
    n_neighbors: int = 10,
    *,
    metric: str = "euclidean",
    queries: Any = None,
    n_jobs: int | None = None,
) -> sp.csr_array:
    """The distances from each row to its nearest other rows, as CSR, nearest first."""
    integer().check("n_neighbors", n_neighbors)
    METRIC.check("metric", metric)
    N_JOBS.check("n_jobs", n_jobs)
    with threads(n_jobs):
        X = as_features(X)
        n_rows, most = X.shape[0], X.shape[0] - (queries is None)
        if n_neighbors > most:
            raise ValueError(f"n_neighbors={n_neighbors}, but {n_rows} rows allow at most {most}")
        if queries is not None:
            queries = as_features(queries)
            if queries.shape[1] != X.shape[1]:
                raise ValueError(f"queries has {queries.shape[1]} columns, but X has {X.shape[1]}")
        return NeighborIndex(X, metric).search(int(n_neighbors), queries).to_graph(n_rows)
