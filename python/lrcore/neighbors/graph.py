"""The graph of distances that the manifold methods and clustering share."""

from typing import Literal

import scipy.sparse as sp

from .._runtime.random import Seed
from .._runtime.rules import AUTO, BOOLEAN, N_JOBS, RANDOM_STATE, integer
from .._runtime.threads import threads
from ..base.matrix import MatrixLike, as_features
from .index import METRIC, Metric
from .partitioned import index_of, within_reach


def knn_graph(
    X: MatrixLike,
    n_neighbors: int = 10,
    *,
    metric: Metric = "euclidean",
    queries: MatrixLike = None,
    approximate: bool | Literal["auto"] = "auto",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> sp.csr_array:
    """The distances from each row of `X` to its nearest other rows.

    Parameters
    ----------
    X : array, sparse matrix or Dask array, rows × features
    n_neighbors : int
        At most the number of rows less one; with `queries`, the number of rows.
    metric : "euclidean" or "cosine"
        Cosine distance is 1 − cos. A row of zeros is at 0 from its like and at 1 from all others.
    queries : array or sparse matrix, queries × features, optional
        Find the neighbours of these among the rows of `X`.
    approximate : bool or "auto"
        Whether NN-descent (Dong, Charikar and Li 2011) may be used. It misses a few neighbours,
        but its distances are true. "auto" allows it from 500,000 rows on. Queries, sparse rows,
        small sets and rows of up to 7 features are always searched exactly.
    random_state : int, generator or None
        Seeds the approximate search.
    n_jobs : int, optional
        Threads; by default every core.

    Returns
    -------
    scipy.sparse.csr_array, rows × rows or queries × rows
        Each row stores exactly `n_neighbors` entries, nearest first, with ties going to the lower
        index. There are no self edges, and an edge between equal rows is a stored zero.

    Examples
    --------
    >>> import lrcore
    >>> graph = lrcore.knn_graph([[0.0], [1.0], [3.0]], n_neighbors=1)
    >>> graph.indices.tolist(), graph.data.tolist()
    ([1, 0, 1], [1.0, 1.0, 2.0])
    """
    integer().check("n_neighbors", n_neighbors)
    METRIC.check("metric", metric)
    (BOOLEAN | AUTO).check("approximate", approximate)
    RANDOM_STATE.check("random_state", random_state)
    N_JOBS.check("n_jobs", n_jobs)
    with threads(n_jobs):
        X, k = as_features(X, partitioned=True), int(n_neighbors)
        n_rows, most = X.shape[0], X.shape[0] - (queries is None)
        if k > most:
            raise ValueError(f"n_neighbors={k} is too large: {n_rows} rows allow at most {most}")
        if queries is None:
            return index_of(X, metric).graph(k, approximate, random_state)
        queries = within_reach(as_features(queries, partitioned=True), X)
        if queries.shape[1] != X.shape[1]:
            raise ValueError(f"queries has {queries.shape[1]} columns, but X has {X.shape[1]}")
        return index_of(X, metric, queries).search(k, queries).to_graph(n_rows)
