"""The base of estimators that are fitted on a neighbour graph and place new rows by it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Partitioned, take_rows
from .._ops.csr import as_csr, entry_rows, select_entries, with_values
from ..base.estimator import Estimator, derived
from ..base.matrix import MATRIX_STATE, clamp
from .graph import (
    METRIC,
    NeighborIndex,
    Neighbors,
    PartitionedIndex,
    index_of,
    require_graph_room,
    stored_like,
)

_CHECKED_EDGES = 512


def checked_graph(graph: Any, n_rows: int, dtype: Any) -> sp.csr_array:
    """A caller's graph of distances as the kernels need it, less any self edges."""
    if not sp.issparse(graph):
        raise TypeError(f"graph must be a sparse matrix, as from knn_graph; got {type(graph)}")
    if graph.shape != (n_rows, n_rows):
        raise ValueError(
            f"the graph has shape {graph.shape}, which does not match the {n_rows} rows of X; "
            "build it from exactly these rows, and in cross-validation leave it out"
        )
    graph = as_csr(graph, dtype)
    if not (np.isfinite(graph.data) & (graph.data >= 0)).all():
        raise ValueError("the graph's distances must be finite and not negative")
    graph = select_entries(graph, entry_rows(graph) != graph.indices)
    if not graph.nnz:
        raise ValueError("the graph has no edges between different rows")
    return graph


def _unit_of(graph: sp.csr_array, X: Any, metric: str) -> float | None:
    """The graph's distances over the rows' own, if they differ, as when it comes from other
    features. Refuses a nearest-neighbour graph whose edges join rows no nearer than chance does."""
    rng = np.random.default_rng(0)
    edges = rng.integers(graph.nnz, size=_CHECKED_EDGES)
    sources = np.searchsorted(graph.indptr, edges, "right") - 1
    strangers = rng.integers(X.shape[0], size=len(edges))
    sample = take_rows(X, np.r_[sources, graph.indices[edges], strangers])
    first, second, third = np.arange(3 * len(edges)).reshape(3, -1)
    index = NeighborIndex(sample, metric)
    stated, lengths = graph.data[edges], index.between(first, second)
    if np.allclose(stated, lengths, rtol=1e-2, atol=1e-2 * lengths.mean()):
        return None
    like_knn = graph.shape[0] >= 100 and not np.ptp(np.diff(graph.indptr)) and np.ptp(stated)
    indexes = (NeighborIndex(sample, name) for name in ("euclidean", "cosine"))
    if like_knn and all(
        np.sign(index.between(first, third) - index.between(first, second)).mean() < 0.15
        for index in indexes
    ):
        raise ValueError(
            "the graph does not match the rows of X: its neighbours are no nearer than random "
            "rows; build it from exactly these rows, in this order"
        )
    return float(stated.mean() / lengths.mean()) if stated.any() and lengths.any() else None


def _detached(rows: Any) -> Any:
    """Rows that the caller cannot change under the model; read-only ones need no copy."""
    is_read_only = isinstance(rows, np.ndarray) and not rows.flags.writeable
    return rows if is_read_only or isinstance(rows, Partitioned) else rows.copy()


class GraphEstimator(Estimator):
    """Keeps its training rows, so that new rows can be placed by their neighbours among them.

    `fit` calls `_fit_graph`, and `transform` calls `_place`. List it after `Transformer`.
    """

    _rules = {"metric": METRIC}
    _state = MATRIX_STATE | {
        "training_rows_": "matrix[rows, features]",
        "n_neighbors_": "integer",
        "_graph_unit": "real?",
    }
    _graph_unit: float | None = None
    n_neighbors: int
    metric: str = "euclidean"

    def _keep_rows(self, X: Any) -> None:
        n_rows = X.shape[0]
        if n_rows < 2:
            raise ValueError("a neighbour graph needs at least 2 rows; got 1 sample")
        self.training_rows_ = _detached(X)
        self.n_neighbors_ = clamp("n_neighbors", self.n_neighbors, n_rows - 1, f"{n_rows} rows")

    def _fit_graph(self, X: Any, graph: Any = None) -> sp.csr_array:
        """The distances from each validated row to its neighbours; a given graph is used whole."""
        if graph is None:
            self._keep_rows(X)
            require_graph_room(X.shape[0], self.n_neighbors_)
            return as_csr(self._index.graph(self.n_neighbors_))
        graph = checked_graph(graph, X.shape[0], X.dtype)
        self.training_rows_, self._graph_unit = _detached(X), _unit_of(graph, X, self.metric)
        self.n_neighbors_ = max(int(np.median(np.diff(graph.indptr))), 1)
        return graph

    @derived
    def _index(self) -> NeighborIndex | PartitionedIndex:
        return index_of(self.training_rows_, self.metric)

    def _search(self, rows: Any) -> Neighbors:
        count = int(np.clip(self.n_neighbors_, 1, self.training_rows_.shape[0]))
        return self._index.search(count, rows)

    def _place(
        self,
        X: Any,
        fitted: np.ndarray,
        extend: Callable[[Any, sp.csr_array], np.ndarray],
        found: Neighbors | None = None,
    ) -> np.ndarray:
        """extend(rows, distances to their training neighbours) for the validated rows `X`.

        A row that equals a training row gets that row of `fitted` instead.
        """
        rows = X if found else stored_like(self.training_rows_, X)
        found = found or self._search(rows)
        known = found.distances[:, 0] == 0
        distances = as_csr(found.to_graph(len(fitted)))
        placed = extend(rows, with_values(distances, distances.data * (self._graph_unit or 1)))
        placed[known] = fitted[found.indices[known, 0]]
        return placed
