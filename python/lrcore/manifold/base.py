"""The base of estimators that are fitted on a neighbour graph and place new rows by it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base import derived
from .._features import FeatureEstimator, clamp
from ..data.sparse import as_csr, entry_rows, from_pairs
from .neighbors import METRIC, NeighborIndex, stored_like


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
    rows = entry_rows(graph)
    kept = rows != graph.indices
    if not kept.any():
        raise ValueError("the graph has no edges between different rows")
    if kept.all():
        return graph
    return from_pairs(rows[kept], graph.indices[kept], graph.data[kept], graph.shape)


def _detached(rows: Any) -> Any:
    """Rows that the caller cannot change under the model; read-only ones need no copy."""
    return rows if isinstance(rows, np.ndarray) and not rows.flags.writeable else rows.copy()


class GraphEstimator(FeatureEstimator):
    """Keeps its training rows, so that new rows can be placed by their neighbours among them.

    `fit` calls `_fit_graph`, and `transform` calls `_place`. List it after `Transformer`.
    """

    _rules = {"metric": METRIC}
    _state = {"training_rows_": "matrix[rows, features]", "n_neighbors_": "integer"}
    n_neighbors: int
    metric: str = "euclidean"

    def _fit_graph(self, X: Any, graph: Any = None) -> sp.csr_array:
        """The distances from each validated row to its neighbours; a given graph is used whole."""
        n_rows = X.shape[0]
        if n_rows < 2:
            raise ValueError("a neighbour graph needs at least 2 rows; got 1 sample")
        self.training_rows_ = _detached(X)
        if graph is not None:
            graph = checked_graph(graph, n_rows, X.dtype)
            self.n_neighbors_ = max(int(np.median(np.diff(graph.indptr))), 1)
            return graph
        self.n_neighbors_ = clamp("n_neighbors", self.n_neighbors, n_rows - 1, f"{n_rows} rows")
        return as_csr(self._index.graph(self.n_neighbors_))

    @derived
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.training_rows_, self.metric)

    def _place(
        self, X: Any, fitted: np.ndarray, extend: Callable[[Any, sp.csr_array], np.ndarray]
    ) -> np.ndarray:
        """extend(rows, distances to their training neighbours) for the validated rows `X`.

        A row that equals a training row gets that row of `fitted` instead.
        """
        rows = stored_like(self.training_rows_, X)
        n_rows = self.training_rows_.shape[0]
        found = self._index.search(int(np.clip(self.n_neighbors_, 1, n_rows)), rows)
        placed = extend(rows, as_csr(found.to_graph(n_rows)))
        known = found.distances[:, 0] == 0
        placed[known] = fitted[found.indices[known, 0]]
        return placed
