"""The graph of distances that the manifold methods and clustering share."""

from functools import partial
from typing import Literal

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Blocks, take_rows
from .._linalg.robust import robust_moments, warn_of_mixed_units
from .._ops.devices import HOST, require_device, require_host, to_host
from .._runtime.random import Seed
from .._runtime.rules import AUTO, BOOLEAN, N_JOBS, RANDOM_STATE, integer
from .._runtime.threads import threads
from ..base.matrix import MatrixLike, as_features
from ..data.tables.frames import without_bookkeeping
from .index import METRIC, Metric, Neighbors, checks_rows
from .partitioned import index_of

# Units are judged on this many rows, and with care only if the columns' spans are this far apart.
_UNIT_SAMPLE, _SUSPECT_RATIO = 128, 5


def check_units(X: Blocks) -> None:
    """Warns if a few columns of dense rows decide every distance."""
    if sp.issparse(X):
        return
    sample = to_host(take_rows(X, np.arange(0, X.shape[0], X.shape[0] // _UNIT_SAMPLE + 1)))
    if isinstance(sample, np.ndarray):
        spans = np.sort(sample.max(axis=0) / 2 - sample.min(axis=0) / 2)
        if spans[-1] / _SUSPECT_RATIO > spans[(len(spans) - 1) // 2]:
            warn_of_mixed_units(*robust_moments(sample))


def _require_same_order(X: MatrixLike, queries: MatrixLike) -> None:
    """Columns are compared by position, which must not contradict two dataframes' names."""
    ours, theirs = (list(getattr(table, "columns", ())) for table in (X, queries))
    if ours != theirs and set(ours) == set(theirs):
        raise ValueError(f"queries has the columns of X in another order; X has {ours!r:.200}")


def _with_self_edges(graph: sp.csr_array) -> sp.csr_array:
    rows = np.arange(graph.shape[0], dtype=np.int32)
    indices, distances = (side.reshape(len(rows), -1) for side in (graph.indices, graph.data))
    return Neighbors(np.c_[rows, indices], np.insert(distances, 0, 0, axis=1)).to_graph(len(rows))


def knn_graph(
    X: MatrixLike,
    n_neighbors: int = 10,
    *,
    metric: Metric = "euclidean",
    queries: MatrixLike = None,
    include_self: bool = False,
    approximate: bool | Literal["auto"] = "auto",
    random_state: Seed = 0,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> sp.csr_array:
    """The distances from each row of `X` to its nearest other rows.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        One row per sample.
    n_neighbors : int
        At most the number of rows less one; with `queries` or `include_self`, the number of rows.
    metric : "euclidean" or "cosine"
        Cosine distance is 1 − cos. A row of zeros is at 0 from its like and at 1 from all others.
    queries : array or sparse matrix, queries × features, optional
        Find the neighbours of these among the rows of `X`.
    include_self : bool
        Whether each row is its own first neighbour, as UMAP and scikit-learn's estimators expect.
        It then counts among the `n_neighbors`.
    approximate : bool or "auto"
        Whether NN-descent (Dong, Charikar and Li 2011) may be used. It misses a few neighbours,
        but its distances are true. "auto" allows it from 500,000 rows on. Queries, sparse rows,
        small sets and rows of up to 7 features are always searched exactly.
    random_state : int, generator or None
        Seeds the approximate search.
    n_jobs : int, optional
        Threads; by default every core.
    device : str
        Where to search: "cpu" is the compiled core, "cuda" or "cuda:1" a GPU through PyTorch, and
        "torch:cpu" the GPU's code on PyTorch's CPU device. A GPU always searches exactly.

    Returns
    -------
    scipy.sparse.csr_array, rows × rows or queries × rows
        Each row stores exactly `n_neighbors` entries, nearest first, with ties going to the lower
        index. An edge between equal rows is a stored zero.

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
    BOOLEAN.check("include_self", include_self)
    if include_self and queries is not None:
        raise ValueError("include_self is for the rows' own graph, and cannot go with queries")
    RANDOM_STATE.check("random_state", random_state)
    N_JOBS.check("n_jobs", n_jobs)
    require_device(device)
    if approximate and approximate != "auto":
        require_host(device, "approximate=True")
    features, k = partial(as_features, partitioned=True, device=device), int(n_neighbors)
    with threads(n_jobs):
        if hasattr(X, "columns") and hasattr(queries, "columns"):
            X, queries = without_bookkeeping(X), without_bookkeeping(queries)
            _require_same_order(X, queries)
        queries = None if queries is None else features(queries)
        X = features(X, finite=device != HOST or not checks_rows(X, metric, queries))
        n_rows, most = X.shape[0], X.shape[0] - (queries is None and not include_self)
        if k > most:
            raise ValueError(f"n_neighbors={k} is too large: {n_rows} rows allow at most {most}")
        if queries is None:
            check_units(X)
            others = k - include_self
            graph = (
                index_of(X, metric).graph(others, approximate, random_state)
                if others
                else sp.csr_array((n_rows, n_rows), dtype=X.dtype)
            )
            return _with_self_edges(graph) if include_self else graph
        if queries.shape[1] != X.shape[1]:
            raise ValueError(f"queries has {queries.shape[1]} columns, but X has {X.shape[1]}")
        return index_of(X, metric, queries).search(k, queries).to_graph(n_rows)
