"""The part of an estimator that builds a neighbour graph of its rows and places new rows by it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._linalg.blocks import Blocks, detached, is_local, map_blocks, split_like, take_rows
from .._linalg.streamed import placed
from .._ops.csr import Matrix, as_csr, entry_rows, from_pairs, select_entries, with_values
from .._ops.devices import device_of, to_host
from ..base.matrix import clamp
from .copies import by_first_appearance
from .index import Metric, NeighborIndex, Neighbors, require_graph_room, stored_like
from .partitioned import PartitionedIndex, index_of

# The fitted attributes from which an estimator makes its `TrainingRows`, in the order of `state`.
TRAINING_STATE = {
    "training_rows_": "matrix[rows, features]",
    "n_neighbors_": "integer",
    "_graph_unit": "real?",
}
# Text for the docstrings of estimators that are fitted on a graph.
GRAPH_DOCS = {
    "graph": """
        graph : sparse matrix of shape (n_samples, n_samples), optional
            The distances from each row to its neighbours, as `knn_graph` gives them. It saves the
            search, and is used whole in place of `n_neighbors`.
        """,
    "n_neighbors": """
        n_neighbors : int
            The edges from each row in the neighbour graph.
        """,
    "metric": """
        metric : {"euclidean", "cosine"}
            The distance by which neighbours are found.
        """,
    "returns_coordinates": """
        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            The coordinates of the rows.
        """,
}
# A given graph is compared with the rows on this many edges: a share is then known to about 0.04.
_CHECKED_EDGES = 512
# How much more often than not a neighbour must be nearer than a random row: 3 standard errors.
_CHANCE_NEARNESS = 0.15
# In standard errors, of how often the graph and the rows order two edges in opposite ways.
_CLEAR_DISAGREEMENT = 4


def checked_graph(graph: sp.sparray, n_rows: int, dtype: np.dtype) -> sp.csr_array:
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


def _unit_of(graph: sp.csr_array, X: Blocks, metric: Metric) -> float | None:
    """The graph's distances over the rows' own, if they differ, as when it comes from other
    features. Refuses a graph that disagrees with the rows."""
    rng, counts = np.random.default_rng(0), np.diff(graph.indptr)
    edges = rng.choice(graph.nnz, min(_CHECKED_EDGES, graph.nnz), replace=False)
    sources = np.searchsorted(graph.indptr, edges, "right") - 1
    # Each edge is compared with another of its row, or if it has no other with any edge.
    steps = edges - graph.indptr[sources] + rng.integers(1, np.maximum(counts[sources], 2))
    rivals = np.where(
        counts[sources] > 1, graph.indptr[sources] + steps % counts[sources], edges[::-1]
    )
    ends = [sources, graph.indices[edges], rng.integers(X.shape[0], size=len(edges))]
    ends += [np.where(counts[sources] > 1, sources, sources[::-1]), graph.indices[rivals]]
    sample = to_host(take_rows(X, np.concatenate(ends)))
    source, target, stranger, *rival = np.arange(sample.shape[0]).reshape(len(ends), -1)
    indexes = {name: NeighborIndex(sample, name) for name in get_args(Metric)}
    stated, lengths = graph.data[edges], indexes[metric].between(source, target)
    if np.allclose(stated, lengths, rtol=1e-2, atol=1e-2 * np.median(lengths)):
        return None
    nearness, agreement = [], []
    for index in indexes.values():
        own = index.between(source, target)
        nearness.append(np.sign(index.between(source, stranger) - own).mean())
        votes = np.sign(index.between(*rival) - own) * np.sign(graph.data[rivals] - stated)
        agreement.append(votes.sum() / np.sqrt(np.abs(votes).sum() or 1))
    if min(agreement) < -max(_CLEAR_DISAGREEMENT, max(agreement)):
        raise ValueError(
            "the graph does not match the rows of X: its values fall as rows lie farther apart, as "
            "similarities do; pass distances, as knn_graph gives them"
        )
    like_knn = graph.shape[0] >= 100 and not np.ptp(counts) and np.ptp(stated)
    if like_knn and max(nearness) < _CHANCE_NEARNESS:
        raise ValueError(
            "the graph does not match the rows of X: its neighbours are no nearer than random "
            "rows; build it from exactly these rows, in this order"
        )
    both = (stated > 0) & (lengths > 0)
    return float(np.median(stated[both] / lengths[both])) if both.any() else None


def _graph_of(
    sources: np.ndarray, targets: np.ndarray, lengths: np.ndarray, n_rows: int
) -> sp.csr_array:
    """These edges, less any from a row to itself."""
    apart = sources != targets
    return from_pairs(sources[apart], targets[apart], lengths[apart], (n_rows, n_rows))


@dataclass
class TrainingRows:
    """The rows that a model keeps, so that new rows can be placed by their neighbours among them.

    `unit` turns distances between rows into those of a graph that the caller gave.
    """

    rows: Blocks
    n_neighbors: int
    unit: float | None = None
    metric: Metric = "euclidean"

    @classmethod
    def of(cls, X: Blocks, n_neighbors: int, metric: Metric = "euclidean") -> "TrainingRows":
        """Validated rows, for a model that needs no graph of them."""
        n_rows = X.shape[0]
        if n_rows < 2:
            raise ValueError("a neighbour graph needs at least 2 rows; got 1 sample")
        n_neighbors = clamp("n_neighbors", n_neighbors, n_rows - 1, f"{n_rows} rows")
        return cls(X, n_neighbors, None, metric)

    @classmethod
    def with_graph(
        cls, X: Blocks, n_neighbors: int, metric: Metric, graph: sp.sparray | None
    ) -> tuple["TrainingRows", sp.csr_array]:
        """Also the distances from each row to its neighbours. A given `graph` is used whole."""
        if graph is None:
            kept = cls.of(X, n_neighbors, metric)
            require_graph_room(X.shape[0], kept.n_neighbors)
            return kept, as_csr(kept.index.graph(kept.n_neighbors))
        graph = checked_graph(graph, X.shape[0], X.dtype)
        n_neighbors = max(int(np.median(np.diff(graph.indptr))), 1)
        return cls(X, n_neighbors, _unit_of(graph, X, metric), metric), graph

    @property
    def state(self) -> tuple[Blocks, int, float | None]:
        """What a model keeps, with its own copy of the rows."""
        return detached(self.rows), self.n_neighbors, self.unit

    @cached_property
    def index(self) -> NeighborIndex | PartitionedIndex:
        return index_of(self.rows, self.metric)

    def distinct(self, distances: sp.csr_array) -> tuple["TrainingRows", sp.csr_array, np.ndarray]:
        """The first of each group of rows that edges of length 0 join, their graph, and each row's
        group. Copies would crowd out true neighbours, and cut the graph."""
        if distances.data.all():
            return self, distances, np.arange(distances.shape[0])
        equal = select_entries(distances, distances.data == 0)
        firsts, groups = by_first_appearance(connected_components(equal, directed=False)[1])
        kept, listed = replace(self, rows=take_rows(self.rows, firsts)), distances[firsts]
        rows, columns, lengths = entry_rows(listed), groups[listed.indices], listed.data
        merged = _graph_of(rows, columns, lengths, len(firsts))
        short = np.diff(merged.indptr) < np.diff(listed.indptr)
        if short.any():  # rows that have lost neighbours look for them again
            asking = take_rows(kept.rows, np.flatnonzero(short))
            found = kept.index.search(min(self.n_neighbors + 1, len(firsts)), asking)
            complete = ~short[rows]
            rows = np.append(rows[complete], np.flatnonzero(short).repeat(found.indices.shape[1]))
            columns = np.append(columns[complete], found.indices)
            lengths = np.append(lengths[complete], found.distances * (self.unit or 1))
            merged = _graph_of(rows, columns, lengths, len(firsts))
        return kept, merged, groups

    def search(self, queries: Blocks) -> Neighbors:
        """Queries on a device are answered there, by a copy of the rows that is not kept."""
        rows = placed(self.rows, device_of(queries))
        index = self.index if rows is self.rows else index_of(rows, self.metric, queries)
        return index.search(int(np.clip(self.n_neighbors, 1, rows.shape[0])), queries)

    def found_ahead(self, X: Blocks, complete: Callable[[Matrix], Matrix]) -> list[Blocks]:
        """The indices and distances of each block's neighbours, if it cannot seek them itself."""
        if is_local(self.rows):
            return []
        return [split_like(X, side) for side in self.search(map_blocks(complete, X))]

    def place(
        self,
        X: Matrix,
        fitted: np.ndarray,
        extend: Callable[[Matrix, sp.csr_array], np.ndarray],
        found: Neighbors | None = None,
    ) -> np.ndarray:
        """extend(rows, distances to their training neighbours) for the validated rows `X`.

        A row that equals a training row gets that row of `fitted` instead. The distances and the
        result are on the host.
        """
        rows = X if found else stored_like(self.rows, X)
        found = found or self.search(rows)
        known = found.distances[:, 0] == 0
        distances = as_csr(found.to_graph(len(fitted)))
        result = to_host(extend(rows, with_values(distances, distances.data * (self.unit or 1))))
        result[known] = fitted[found.indices[known, 0]]
        return result
