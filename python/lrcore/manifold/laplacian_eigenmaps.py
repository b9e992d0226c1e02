"""Coordinates that vary as slowly as possible along the neighbour graph."""

from typing import Literal

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, as_csr
from .._ops.graph.weights import (
    degrees,
    heat_weights,
    laplacian,
    local_scales,
    neighbor_means,
    symmetrize,
)
from .._runtime.random import Seed
from .._runtime.rules import AUTO, real
from ..neighbors.index import Metric
from .embedding import Embedding
from .pieces import Pieces

# Dividing by the root of a degree below this share of the largest would magnify the solver's error.
_FAINT_DEGREE = 1e-6


class LaplacianEigenmaps(Embedding):
    """Coordinates that keep neighbours close, and so pull clusters apart.

    They minimise tr(Yᵀ L Y) subject to Yᵀ D Y = I and Yᵀ D 1 = 0 (Belkin and Niyogi 2003).
    L = D − W, where W holds the heat weights of the neighbour graph. A new row gets the weighted
    mean of its neighbours. Equal rows count once, and each piece of the graph is embedded alone.

    Parameters
    ----------
    n_components : int
        The dimensions of the embedding.
    $n_neighbors
    bandwidth : float or "auto"
        σ in exp(−d² / 2σ²). "auto" is exp(−d² / (s_i s_j)), with s the distance to a
        row's last neighbour.
    $metric
    random_state : int, generator or None
        Seeds the eigensolver.
    $n_jobs

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components_)
        Y.
    eigenvalues_ : ndarray of shape (n_components_,)
        Those of the largest piece, ascending.
    affinity_matrix_ : csr_array
        W, over the rows `distinct_indices_`.
    piece_labels_ : ndarray of shape (n_samples,)
        Each row's piece of the graph; 0 is the largest.

    Examples
    --------
    >>> angles = np.arange(20) * np.pi / 10
    >>> ring = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> LaplacianEigenmaps(4, n_neighbors=2).fit(ring).eigenvalues_.round(5)
    array([0.04894, 0.04894, 0.19098, 0.19098])
    """

    _rules = {"bandwidth": AUTO | real(0, above=True)}
    _state = {
        "eigenvalues_": "float64[rank]",
        "affinity_matrix_": "csr[rows, rows]",
        "scales_": "float[rows]",
    }

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        *,
        bandwidth: float | Literal["auto"] = "auto",
        metric: Metric = "euclidean",
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _scales(self, distances: sp.csr_array, floor: float | None = None) -> np.ndarray:
        if isinstance(self.bandwidth, str):
            return local_scales(distances, floor)
        return np.full(distances.shape[0], 2**0.5 * self.bandwidth)

    def _embed(self, distances: sp.csr_array, pieces: Pieces) -> np.ndarray:
        distances = as_csr(distances, np.float64)
        self.scales_ = self._scales(distances)
        weights = self.affinity_matrix_ = symmetrize(heat_weights(distances, self.scales_))
        totals = degrees(weights)
        roots = np.sqrt(np.where(totals > 0, totals, 1))
        vectors, eigenvalues = self._spectral_coordinates(
            laplacian(weights, normalized=True), roots, pieces
        )
        self.eigenvalues_, coordinates = eigenvalues[0], vectors / roots[:, None]
        if (faint := (totals > 0) & (totals < _FAINT_DEGREE * totals.max())).any():
            coordinates[faint] = 0
            coordinates[faint] = neighbor_means(weights[faint], coordinates)
        return coordinates

    def _extend(self, rows: Matrix, distances: sp.csr_array, pieces: np.ndarray) -> np.ndarray:
        scales = self._scales(distances, self.scales_.min())
        return neighbor_means(heat_weights(distances, scales, self.scales_), self._coordinates)
