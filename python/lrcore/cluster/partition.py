"""Splits distinct points into clusters along the weak cuts of their neighbour graph.

Edges weigh exp(−d² / (f² s_i s_j)). For each of a few bandwidths f, k-means clusters the unit rows
of the normalised Laplacian's lowest eigenvectors (Ng, Jordan and Weiss); the tightest result wins.
"""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from .._linalg.eigen import smallest_eigenpairs
from .._ops import lapack
from .._ops.csr import as_csr, entry_rows, with_values
from .._ops.graph.weights import heat_weights, laplacian, symmetrize
from .._solvers.kmeans import Clusters, lloyd, spread_centers
from ..neighbors.index import NeighborIndex, Neighbors

_SCALE_NEIGHBOR = 7
_BANDWIDTHS = (0.35, 0.5, 0.7)
# Added to every weight, so that the eigensolver can tell a weak cut from none; and to those of
# outliers, so that they stay with their neighbours.
_FLOOR, _OUTLIER_FLOOR = 1e-9, 1e-2
# Inertias, of unit rows: no other bandwidth is worth trying, and what a tiny cluster costs.
_CLEAR_CUT, _TINY_PENALTY = 1e-3, 0.1
_RESTARTS = 3
_GAP_SAMPLE = 1024


class Partition(NamedTuple):
    """`bandwidth` is None where the graph's separate pieces were the clusters."""

    labels: np.ndarray
    bandwidth: float | None = None


class _Candidate(NamedTuple):
    cost: float
    has_tiny: bool
    partition: Partition


def partition(
    points: Any,
    n_clusters: int,
    n_neighbors: int,
    bandwidth: float | None,
    rng: np.random.Generator,
) -> Partition:
    """`bandwidth=None` chooses one. There must be more points than clusters and neighbours."""
    count = points.shape[0]
    neighbors = NeighborIndex(points).search(n_neighbors)
    distances = as_csr(neighbors.to_graph(count), np.float64)
    n_pieces, pieces = connected_components(distances, directed=False)
    is_stray = np.bincount(pieces)[pieces] < _tiny_size(count / n_clusters, 0.01)
    if is_stray.any() and np.count_nonzero(~is_stray) > max(count / 2, n_clusters):
        kept = np.flatnonzero(~is_stray)
        found = partition(points[kept], n_clusters, n_neighbors, bandwidth, rng)
        return found._replace(
            labels=found.labels[nearest_rows(NeighborIndex(points[kept]), points)]
        )
    if n_pieces >= n_clusters:
        return Partition(_join_pieces(points, pieces, n_clusters, rng)[pieces])
    return _best_cut(distances, _local_scales(neighbors), n_clusters, bandwidth, rng)


def _tiny_size(typical: float, share: float) -> float:
    """A group below this size is more likely a few outliers than a cluster."""
    return min(0.2 * typical, max(10, share * typical))


def _best_cut(
    distances: sp.csr_array,
    scales: np.ndarray,
    n_clusters: int,
    bandwidth: float | None,
    rng: np.random.Generator,
) -> Partition:
    tiny = _tiny_size(len(scales) / n_clusters, 0.05)
    floors = np.full(len(scales), _FLOOR)
    tried: list[_Candidate] = []

    def attempt(factor: float) -> bool:
        """Whether the result has tiny clusters. Their points count as outliers from then on."""
        weights = symmetrize(heat_weights(distances, factor * scales))
        raised = weights.data + np.maximum(floors[entry_rows(weights)], floors[weights.indices])
        clusters = _cut(with_values(weights, raised), n_clusters, rng)
        is_tiny = np.bincount(clusters.labels, minlength=n_clusters) < tiny
        floors[is_tiny[clusters.labels]] = _OUTLIER_FLOOR
        has_tiny = bool(is_tiny.any())
        # One cluster and crumbs is the last resort.
        cost = clusters.inertia + _TINY_PENALTY * has_tiny + (is_tiny.sum() == n_clusters - 1)
        tried.append(_Candidate(cost, has_tiny, Partition(clusters.labels, factor)))
        return has_tiny

    for factor in _BANDWIDTHS if bandwidth is None else [bandwidth]:
        if attempt(factor):
            attempt(factor)
        best = min(tried, key=attrgetter("cost"))
        # Once widening has made sound clusters worse, more of it does not help.
        if best.cost < _CLEAR_CUT or (best.partition.bandwidth != factor and not best.has_tiny):
            break
    if best.has_tiny:
        floors[:] = _OUTLIER_FLOOR
        attempt(bandwidth or 1.0)
    return min(tried, key=attrgetter("cost")).partition


def nearest_rows(index: NeighborIndex, queries: Any) -> np.ndarray:
    return index.search(1, queries).indices[:, 0]


def _local_scales(neighbors: Neighbors) -> np.ndarray:
    """Halfway, on a log scale, between each point's own scale and the typical one.

    Its own alone would make a sparse gap between clusters look as dense as the clusters.
    """
    own = neighbors.distances[:, :_SCALE_NEIGHBOR][:, -1].astype(float)
    typical = float(np.median(own[own > 0])) if own.any() else 1.0
    return np.sqrt(np.maximum(own, 1e-6 * typical) * typical)


def _cut(weights: sp.csr_array, n_clusters: int, rng: np.random.Generator) -> Clusters:
    matrix = laplacian(weights, normalized=True)
    vectors = smallest_eigenpairs(matrix, n_clusters, rng, tol=3e-2).vectors
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = np.divide(vectors, np.maximum(lengths, 1e-300), order="C").astype(np.float32)
    # Separate clusters lie along orthogonal directions, which pivoted QR finds one by one.
    pivots = lapack.qr_pivots(rows.T)[:n_clusters]
    best = lloyd(rows, rows[pivots], 30)
    for _ in range(_RESTARTS if best.inertia > _TINY_PENALTY else 0):
        other = lloyd(rows, spread_centers(rows, n_clusters, rng), 30)
        best = other if other.inertia < 0.999 * best.inertia else best
    return best


def _join_pieces(
    points: Any, pieces: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Each piece's cluster, by single linkage on the gaps between samples of the pieces."""
    n_pieces = pieces.max() + 1
    if n_pieces == n_clusters:
        return np.arange(n_pieces)
    firsts = np.unique(pieces, return_index=True)[1]
    sample = np.union1d(firsts, rng.permutation(len(pieces))[:_GAP_SAMPLE])
    sample = sample[np.argsort(pieces[sample], kind="stable")]
    starts = np.searchsorted(pieces[sample], np.arange(n_pieces))
    sampled = points[sample]
    gaps = [
        np.minimum.reduceat(NeighborIndex(points[piece]).search(1, sampled).distances[:, 0], starts)
        for piece in np.split(sample, starts[1:])
    ]
    tree = linkage(squareform(np.array(gaps, float), checks=False), "single")
    return cut_tree(tree, n_clusters)[:, 0]
