"""Spectral clustering on landmarks."""

from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from .._linalg.blocks import take_rows
from .._linalg.eigen import require_eigenvector_room
from .._ops.csr import Matrix, densified, spans
from .._ops.devices import HOST, beside, device_of, from_tensor, is_tensor, to_device, to_host
from .._runtime.memory import require_memory
from .._runtime.progress import progress, warn
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, BOOLEAN, integer, real
from ..base.estimator import Estimator, derived, fitting, using
from ..base.matrix import MATRIX_STATE, MatrixLike, as_features, checked_matrix, clamp
from ..neighbors.copies import by_first_appearance, distinct_rows
from ..neighbors.index import NeighborIndex
from ..neighbors.training import GRAPH_DOCS, TrainingRows
from .partition import Clustering, rows_with_graph
from .units import column_scales

# An exact graph of this many rows takes about a second, and shows clusters of a thousandth of them.
_LANDMARKS, _LANDMARKS_PER_CLUSTER = 20_000, 50


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters of any shape, from the weak cuts of the landmarks' neighbour graph.

    The graph's lowest eigenvectors cut it into segments, which are merged by the evidence at their
    borders, so outliers and noise take no cluster. Where Gaussians explain the data, they draw the
    borders. The landmarks are a uniform sample of the rows, and every row takes the label of its
    nearest landmark. Time is linear in the number of rows, and nothing n × n is formed.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes the number that the data shows most clearly, which may be 1.
    n_landmarks : int or "auto"
        "auto" takes every row up to 20,000, or 50 per cluster if that is more. With a given graph,
        every row is a landmark.
    $n_neighbors
    bandwidth : float or "auto"
        f in the weights exp(−d² / (f² s_i s_j)), where s follows the local density. "auto" follows
        the number of columns, and of dimensions in which the rows spread.
    standardize : bool or "auto"
        Whether to divide each column of a dense `X` by its spread. "auto" does so if columns are in
        such different units that half of them would count for nothing, and no graph is given.
    random_state : int, generator or None
        Seeds the landmarks, the eigensolver and k-means.
    $device
    $n_jobs
    $verbose

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered in the order of their first landmarks.
    n_clusters_ : int
        The number of clusters that were found.
    landmarks_ : matrix of shape (n_landmarks_, n_features)
        The distinct rows of the sample.
    landmark_labels_ : ndarray of shape (n_landmarks_,)
        Their clusters.
    bandwidth_ : float or None
        The bandwidth; None where there was nothing to cut.
    column_scales_ : ndarray of shape (n_features,) or None
        What the columns are divided by, if they are.

    References
    ----------
    Ng, Jordan and Weiss (the embedding); Zelnik-Manor and Perona (local scales).

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, moon = make_moons(500, noise=0.05, random_state=0)
    >>> model = SpectralClustering(n_clusters="auto").fit(X)
    >>> model.n_clusters_, len(set(zip(model.labels_, moon)))
    (2, 2)
    """

    _docs = GRAPH_DOCS | {
        "returns_labels": """
            Returns
            -------
            ndarray of shape (n_samples,)
                Each row's cluster, from 0.
            """
    }
    _rules = {
        "n_clusters": integer() | AUTO,
        "n_landmarks": integer() | AUTO,
        "bandwidth": real(0, above=True) | AUTO,
        "standardize": BOOLEAN | AUTO,
    }
    _state = MATRIX_STATE | {
        "labels_": "integer[rows]",
        "n_clusters_": "integer",
        "n_landmarks_": "size:landmarks",
        "landmarks_": "matrix[landmarks, features]",
        "landmark_labels_": "integer[landmarks]",
        "bandwidth_": "real?",
        "column_scales_": "float64[features]?",
    }

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = 8,
        *,
        n_landmarks: int | Literal["auto"] = "auto",
        n_neighbors: int = 10,
        bandwidth: float | Literal["auto"] = "auto",
        standardize: bool | Literal["auto"] = "auto",
        random_state: Seed = 0,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_landmarks = n_landmarks
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.standardize = standardize
        self.random_state = random_state
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: sp.sparray | None = None
    ) -> Self:
        """Cluster the rows of `X`, which may be memory-mapped.

        Parameters
        ----------
        $X
        $no_y
        $graph

        $returns_self
        """
        X = self._checked(X, reset=True)
        if self.standardize != "auto" and self.standardize and sp.issparse(X):
            raise TypeError("standardize=True needs dense rows; scale a sparse X beforehand")
        rng, n_rows = generator(self.random_state), X.shape[0]
        wanted = None if isinstance(self.n_clusters, str) else self.n_clusters
        require_memory(64 * X.shape[1], f"a search among {X.shape[1]:,} features")
        count = n_rows if graph is not None else self._sample_size(n_rows, wanted)
        chosen = np.sort(rng.choice(n_rows, count, replace=False))
        sample = as_features(to_host(take_rows(X, chosen)), finite=False)
        is_unscaled = not self.standardize or (graph is not None and self.standardize == "auto")
        self.column_scales_ = (
            None if is_unscaled else column_scales(sample, self.standardize != "auto")
        )

        if graph is None:
            firsts, copies = distinct_rows(self._scaled(sample))
        else:
            kept, distances = TrainingRows.with_graph(self._scaled(sample), 1, "euclidean", graph)
            kept, distances, copies = kept.distinct(distances)
            firsts = by_first_appearance(copies)[0]
        self.landmarks_ = sample if len(firsts) == count else sample[firsts]
        self.n_landmarks_, self.bandwidth_ = len(firsts), None
        if len(firsts) <= (wanted or 1) or wanted == 1:
            labels = np.arange(len(firsts)) % (wanted or 1)
        else:
            if graph is None:
                rows = self._scaled(self.landmarks_)
                kept, distances = rows_with_graph(rows, self.n_neighbors, self.device)
            require_eigenvector_room(len(firsts), wanted or 1, self.device)
            bandwidth = None if isinstance(self.bandwidth, str) else self.bandwidth
            clustering = Clustering(kept, distances, bandwidth, rng, self.device)
            labels = clustering.labels(wanted or clustering.count())
            self.bandwidth_ = clustering.weighting.bandwidth

        self.landmark_labels_ = by_first_appearance(labels)[1]
        self.n_clusters_ = int(self.landmark_labels_.max()) + 1
        if wanted and self.n_clusters_ < wanted:
            message = f"found only {self.n_clusters_} distinct clusters, not n_clusters={wanted}"
            warn(f"{message}, among {len(firsts)} distinct points", ConvergenceWarning)
        self.labels_ = self.landmark_labels_[copies] if count == n_rows else self._assign(X)
        return self

    def fit_predict(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: sp.sparray | None = None
    ) -> np.ndarray:
        """Fit, and return `labels_`.

        Parameters
        ----------
        $X
        $no_y
        $graph

        $returns_labels
        """
        return self.fit(X, graph=graph).labels_

    @using
    def predict(self, X: MatrixLike) -> np.ndarray:
        """The cluster of each row's nearest landmark.

        Parameters
        ----------
        $X

        $returns_labels
        """
        return self._assign(self._checked(X, reset=False))

    @classmethod
    def _from_format_1(cls, parameters: dict[str, Any], state: dict[str, Any]) -> None:
        super()._from_format_1(parameters, state)
        state.update(n_clusters_=int(state["landmark_labels_"].max()) + 1, column_scales_=None)

    def _checked(self, X: MatrixLike, reset: bool) -> Matrix:
        """Only a dense tensor is left on the device. Other rows go there a run at a time."""
        X = from_tensor(X, self.device) if is_tensor(X) else X
        return checked_matrix(self, X, reset=reset, cast=False, device=device_of(X))

    def _sample_size(self, n_rows: int, n_clusters: int | None) -> int:
        if isinstance(self.n_landmarks, str):
            return min(max(_LANDMARKS, _LANDMARKS_PER_CLUSTER * (n_clusters or 1)), n_rows)
        return clamp("n_landmarks", self.n_landmarks, n_rows, f"{n_rows} rows")

    def _scaled(self, rows: Matrix) -> Matrix:
        """In float64, where a column far from 0 loses no digits to the division."""
        scales = self.column_scales_
        return rows if scales is None else densified(rows) / beside(rows, scales)

    @derived
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self._scaled(self.landmarks_))

    def _assign(self, X: Matrix) -> np.ndarray:
        both_sparse = sp.issparse(X) and sp.issparse(self.landmarks_)
        chunks = list(spans(X.shape[0], 16 if both_sparse else max(X.shape[1] // 2, 16)))
        # The device may change between calls, so only the host's index is kept.
        index = (
            self._index
            if self.device == HOST
            else NeighborIndex(to_device(self._scaled(self.landmarks_), self.device))
        )
        runs = (
            as_features(X[span], finite=False, device=self.device)
            for span in progress(chunks, "SpectralClustering", self.verbose)
        )
        nearest = [index.search(1, self._scaled(run)).indices[:, 0] for run in runs]
        return self.landmark_labels_[np.concatenate(nearest)]
