"""Spectral clustering on landmarks."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from .._linalg.eigen import require_room
from .._ops.products import spans
from .._runtime.memory import require_memory
from .._runtime.progress import progress, warn
from .._runtime.random import generator
from .._runtime.rules import AUTO, integer, real
from ..base.estimator import Estimator, derived, fitting, using
from ..base.matrix import MATRIX_STATE, as_features, checked_matrix, clamp
from ..neighbors.copies import by_first_appearance, distinct_rows
from ..neighbors.index import NeighborIndex, require_graph_room
from .partition import Partition, nearest_rows, partition

_LANDMARKS, _LANDMARKS_PER_CLUSTER = 20_000, 50


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters of any shape, from a normalised cut of the landmarks' neighbour graph.

    The landmarks are a uniform sample of the rows, and every row takes the label of its nearest
    landmark. Time is linear in the number of rows, and nothing n × n is formed.

    Parameters
    ----------
    n_clusters : int
    n_landmarks : int or "auto"
        "auto" takes every row up to 20,000, or 50 per cluster if that is more.
    n_neighbors : int
        Neighbours of each landmark in the graph.
    bandwidth : float or "auto"
        f in the weights exp(−d² / (f² s_i s_j)), where s follows the local density. "auto" tries
        several and keeps the one whose clusters are the most clearly apart.
    random_state, n_jobs, verbose
        The seed, the threads (None for all), and whether to show progress.

    Attributes
    ----------
    labels_ : array (n,)
        Clusters are numbered in the order of their first landmarks.
    landmarks_ : array (n_landmarks_, p)
        The distinct rows of the sample.
    landmark_labels_ : array (n_landmarks_,)
    bandwidth_ : float or None
        None where the graph's separate pieces settled the clusters.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, moon = make_moons(500, noise=0.05, random_state=0)
    >>> model = SpectralClustering(n_clusters=2).fit(X)
    >>> len(set(zip(model.labels_, moon)))
    2

    References
    ----------
    Ng, Jordan and Weiss (the embedding); Zelnik-Manor and Perona (local scales).
    """

    _rules = {
        "n_clusters": integer(),
        "n_landmarks": integer() | AUTO,
        "bandwidth": real(0, above=True) | AUTO,
    }
    _state = MATRIX_STATE | {
        "labels_": "integer[rows]",
        "n_landmarks_": "size:landmarks",
        "landmarks_": "matrix[landmarks, features]",
        "landmark_labels_": "integer[landmarks]",
        "bandwidth_": "real?",
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_landmarks: int | str = "auto",
        n_neighbors: int = 10,
        bandwidth: float | str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_landmarks = n_landmarks
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X (n × p), which may be dense, sparse or memory-mapped."""
        X = checked_matrix(self, X, reset=True, cast=False)
        rng, n_rows = generator(self.random_state), X.shape[0]
        if isinstance(self.n_landmarks, str):
            count = min(max(_LANDMARKS, _LANDMARKS_PER_CLUSTER * self.n_clusters), n_rows)
        else:
            count = clamp("n_landmarks", self.n_landmarks, n_rows, f"{n_rows} rows")
        require_memory(64 * X.shape[1], f"a search among {X.shape[1]:,} features")
        sample = as_features(X[np.sort(rng.choice(n_rows, count, replace=False))], finite=False)
        firsts, copies = distinct_rows(sample)
        self.landmarks_ = sample if len(firsts) == count else sample[firsts]
        self.n_landmarks_ = len(firsts)
        labels, self.bandwidth_ = self._partition(rng)
        self.landmark_labels_ = by_first_appearance(labels)[1]
        if (found := self.landmark_labels_.max() + 1) < self.n_clusters:
            message = f"found only {found} distinct clusters, not n_clusters={self.n_clusters}"
            warn(f"{message}, among {len(firsts)} distinct points", ConvergenceWarning)
        self.labels_ = self.landmark_labels_[copies] if count == n_rows else self._assign(X)
        return self

    @using
    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row's nearest landmark."""
        return self._assign(checked_matrix(self, X, reset=False, cast=False))

    def _partition(self, rng: np.random.Generator) -> Partition:
        count = self.n_landmarks_
        if count <= self.n_clusters or self.n_clusters == 1:
            return Partition(np.arange(count) % self.n_clusters)
        n_neighbors = clamp("n_neighbors", self.n_neighbors, count - 1, f"{count} distinct points")
        bandwidth = None if isinstance(self.bandwidth, str) else self.bandwidth
        require_graph_room(count, n_neighbors)
        require_room(count, self.n_clusters)
        return partition(self.landmarks_, self.n_clusters, n_neighbors, bandwidth, rng)

    @derived
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.landmarks_)

    def _assign(self, X: Any) -> np.ndarray:
        both_sparse = sp.issparse(X) and sp.issparse(self.landmarks_)
        chunks = list(spans(X.shape[0], 16 if both_sparse else max(X.shape[1] // 2, 16)))
        nearest = [
            nearest_rows(self._index, as_features(X[span], finite=False))
            for span in progress(chunks, "SpectralClustering", self.verbose)
        ]
        return self.landmark_labels_[np.concatenate(nearest)]
