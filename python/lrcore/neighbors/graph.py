"""Nearest neighbours, and the graph of distances that the manifold methods share."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Partitioned, collect_blocks, row_offsets
from .._ops.csr import as_csr, densified, with_values, wrap
from .._ops.products import aligned_empty, row_major, squared_norms
from .._runtime.memory import require_memory
from .._runtime.random import generator
from .._runtime.rules import AUTO, BOOLEAN, N_JOBS, RANDOM_STATE, integer, one_of
from .._runtime.threads import threads
from ..base.matrix import as_features
from .approximate import approximate_lists
from .exact import TREE_FEATURES, Lists, Search, empty_lists, exact_search
from .sketch import spread_sample

METRIC = one_of("euclidean", "cosine")
# From this many dense rows on, approximate="auto" is approximate.
APPROXIMATE_ROWS = 500_000


class Neighbors(NamedTuple):
    """Queries × k arrays, nearest first. Ties go to the lower index."""

    indices: np.ndarray
    distances: np.ndarray

    def to_graph(self, n_rows: int) -> sp.csr_array:
        """Queries × rows, nearest first. `as_csr` sorts it by column, as the kernels need."""
        count, k = self.indices.shape
        indptr = np.arange(count + 1, dtype=np.int32) * np.int32(k)
        return wrap(self.distances.ravel(), self.indices.ravel(), indptr, (count, n_rows))


def require_graph_room(n_rows: int, k: int) -> None:
    """For the lists, and the weighted and symmetric matrices that estimators make of them."""
    require_memory(80 * n_rows * k, f"a graph of {k:,} neighbours for each of {n_rows:,} rows")


def _checked(found: Neighbors) -> Neighbors:
    if not np.isfinite(found.distances[:, -1]).all():
        raise ValueError(f"distances between these rows overflow {found.distances.dtype}")
    return found


def stored_like(rows: Any, matrix: Any) -> Any:
    """`matrix` in the dtype of `rows`, and sparse exactly if they are."""
    if sp.issparse(rows):
        return as_csr(matrix if sp.issparse(matrix) else sp.csr_array(matrix), rows.dtype)
    return row_major(densified(matrix), rows.dtype)


def _directions(rows: Any) -> Any:
    """Unit rows. A last column marks those of zeros, which are then orthogonal to all others."""
    squares = squared_norms(rows)
    is_zero = (squares == 0).astype(rows.dtype)[:, None]
    lengths = np.sqrt(np.where(squares > 0, squares, 1)).astype(rows.dtype)
    if sp.issparse(rows):
        unit = with_values(rows, rows.data / np.repeat(lengths, np.diff(rows.indptr)))
        return as_csr(sp.hstack([unit, sp.csr_array(is_zero)], "csr"))
    marked = aligned_empty((len(rows), rows.shape[1] + 1), rows.dtype)
    np.divide(rows, lengths[:, None], out=marked[:, :-1])
    marked[:, -1:] = is_zero
    return marked


def _safe_unit(rows: Any) -> float:
    """1, or the power of two that keeps squares of such values from overflow and underflow."""
    values = rows.data if sp.issparse(rows) else spread_sample(rows, 32)
    exponent = int(np.frexp(np.abs(values).max(initial=0))[1])
    limit = np.finfo(rows.dtype).maxexp
    return 2.0 ** min(exponent, limit - 1) if abs(exponent) > limit // 4 else 1.0


class NeighborIndex:
    """Rows from `as_features`, ready to be searched many times. Use it inside `threads`.

    The first search builds the structure that the later ones use. `n_queries` tells it that only
    so many will ever come.
    """

    def __init__(self, rows: Any, metric: str = "euclidean", n_queries: int | None = None) -> None:
        self.metric, self.n_queries, self.unit = metric, n_queries, _safe_unit(rows)
        self.rows = self._prepare(rows)
        self._exact: Search | None = None

    def _prepare(self, rows: Any) -> Any:
        rows = rows if self.unit == 1 else rows / rows.dtype.type(self.unit)
        return _directions(rows) if self.metric == "cosine" else rows

    def improve(self, lists: Lists, queries: Any = None) -> None:
        """Enter these rows in the lists of `queries`, by default the rows themselves."""
        exact = self._exact or exact_search(self.rows, lists.indices.shape[1], self.n_queries)
        self._exact = exact
        exact.improve(
            exact.rows if queries is None else stored_like(exact.rows, self._prepare(queries)),
            lists,
        )

    def finish(self, lists: Lists) -> Neighbors:
        """The neighbours, once the lists have met every block of rows."""
        return _checked(Neighbors(lists.indices, self._distances(lists.squared)))

    def _distances(self, squared: np.ndarray) -> np.ndarray:
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared) * self.unit

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance from row first[e] to row second[e], for each e."""
        gaps = self.rows[first] - self.rows[second]
        return self._distances((gaps * gaps).sum(axis=1))

    def search(self, k: int, queries: Any = None) -> Neighbors:
        """The `k` nearest rows of each query; without queries, of each row, itself left out."""
        if queries is None:
            lists = empty_lists(self.rows.shape[0], k, self.rows.dtype, first_query=0)
        else:
            lists = empty_lists(queries.shape[0], k, self.rows.dtype)
        self.improve(lists, queries)
        return self.finish(lists)

    def graph(
        self, k: int, approximate: bool | str = "auto", random_state: Any = 0
    ) -> sp.csr_array:
        """The rows' own graph, nearest first. It is exact wherever that is about as quick."""
        n, features = self.rows.shape
        wanted = n >= APPROXIMATE_ROWS if approximate == "auto" else approximate
        if (
            wanted
            and not sp.issparse(self.rows)
            and features > TREE_FEATURES
            and n > 48 * k * max(k, 10)
        ):
            return self.finish(approximate_lists(self.rows, k, generator(random_state))).to_graph(n)
        return self.search(k).to_graph(n)


def _search_block(
    rows: Any, first_row: int, queries: Any, first_query: int, metric: str, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The queries' neighbours within one block, which may have fewer than `k` rows."""
    lists = empty_lists(queries.shape[0], k, rows.dtype, first_query)._replace(first_row=first_row)
    is_own = first_query == first_row
    index = NeighborIndex(rows, metric, None if is_own else queries.shape[0])
    index.improve(lists, None if is_own else queries)
    return lists.indices, index._distances(lists.squared)


class PartitionedIndex:
    """An exact search of rows that stay in place: each block of queries visits them all."""

    def __init__(self, rows: Any, metric: str) -> None:
        self.rows, self.metric = rows, metric

    def search(self, k: int, queries: Any = None) -> Neighbors:
        asking = self.rows if queries is None else queries
        blocks = asking.handles() if isinstance(asking, Partitioned) else [asking]
        firsts = asking.bounds[:-1].tolist() if queries is None else [-1] * len(blocks)
        offsets, found = row_offsets(self.rows), []
        for block, first in zip(blocks, firsts, strict=True):
            parts = collect_blocks(_search_block, self.rows, offsets, block, first, self.metric, k)
            indices, distances = map(np.hstack, zip(*parts, strict=True))
            nearest = np.argsort(distances, kind="stable")[:, :k]
            found.append([np.take_along_axis(side, nearest, 1) for side in (indices, distances)])
        return _checked(Neighbors(*map(np.vstack, zip(*found, strict=True))))

    def graph(self, k: int, *_: Any) -> sp.csr_array:
        return self.search(k).to_graph(self.rows.shape[0])


def index_of(rows: Any, metric: str, queries: Any = None) -> NeighborIndex | PartitionedIndex:
    """The search of `rows`, for these `queries` alone if they are given."""
    if isinstance(rows, Partitioned):
        return PartitionedIndex(rows, metric)
    return NeighborIndex(rows, metric, None if queries is None else queries.shape[0])


def knn_graph(
    X: Any,
    n_neighbors: int = 10,
    *,
    metric: str = "euclidean",
    queries: Any = None,
    approximate: bool | str = "auto",
    random_state: Any = 0,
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
        queries = as_features(queries, partitioned=isinstance(X, Partitioned))
        if queries.shape[1] != X.shape[1]:
            raise ValueError(f"queries has {queries.shape[1]} columns, but X has {X.shape[1]}")
        return index_of(X, metric, queries).search(k, queries).to_graph(n_rows)
