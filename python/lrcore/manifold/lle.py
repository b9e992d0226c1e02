"""Coordinates that keep each row the same affine mix of its neighbours."""

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, as_csr
from .._ops.graph.weights import degrees, reconstruction_weights
from .._ops.products import multiply
from .._runtime.random import Seed
from .._runtime.rules import real
from ..neighbors.index import Metric
from .embedding import Embedding
from .pieces import Pieces


class LLE(Embedding):
    """Minimises ‖Y − W Y‖² subject to Yᵀ Y = I and Yᵀ 1 = 0 (Roweis and Saul 2000).

    Row i of W sums to 1 and best rebuilds x_i from its neighbours; a new row gets the same mix of
    their coordinates. Equal rows count once, and each piece of the graph is embedded alone.

    Parameters
    ----------
    n_components : int
        The dimensions of the embedding.
    $n_neighbors
    reg : float
        The ridge on each row's weights, as a share of the trace of its local Gram matrix.
    $metric
    random_state : int, generator or None
        Seeds the eigensolver.
    n_jobs : int, optional
        Threads; by default every core.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components_)
        Y.
    reconstruction_error_ : float
        The objective, summed over the pieces at unit scale.
    piece_labels_ : ndarray of shape (n_samples,)
        Each row's piece of the graph; 0 is the largest.

    Examples
    --------
    >>> t = np.linspace(0, 6, 200)
    >>> helix = np.column_stack([np.cos(t), np.sin(t), t])
    >>> position = LLE(1).fit_transform(helix)[:, 0]
    >>> bool(abs(np.corrcoef(position, t)[0, 1]) > 0.99)
    True
    """

    _rules = {"reg": real(0, above=True)}
    _state = {"reconstruction_error_": "real"}

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        *,
        reg: float = 1e-3,
        metric: Metric = "euclidean",
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _embed(self, distances: sp.csr_array, pieces: Pieces) -> np.ndarray:
        weights = reconstruction_weights(distances, self.training_rows_, ridge=self.reg)
        weights = as_csr(weights, np.float64)
        # Sums in place of ones keep constants exactly in the null space, whatever was rounded.
        residual = as_csr(sp.diags_array(degrees(weights), format="csr") - weights)
        coordinates, eigenvalues = self._spectral_coordinates(
            residual, np.ones(residual.shape[0]), pieces, squared=True
        )
        self.reconstruction_error_ = float(eigenvalues.sum())
        return coordinates

    def _extend(self, rows: Matrix, distances: sp.csr_array, pieces: np.ndarray) -> np.ndarray:
        weights = reconstruction_weights(distances, self.training_rows_, rows, self.reg)
        return multiply(weights, self._coordinates)
