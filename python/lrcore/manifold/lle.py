"""Coordinates that keep each row the same affine mix of its neighbours."""

from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, as_csr, select_rows
from .._ops.graph.weights import degrees, reconstruction_weights
from .._ops.products import multiply, squared_norms
from .._runtime.random import Seed
from .._runtime.rules import AUTO, real
from ..neighbors.index import Metric
from .embedding import Embedding
from .pieces import Pieces

# What "auto" tries, in turn, on about this many rows. The first is Roweis and Saul's.
_RIDGES, _TRIED_ROWS = (1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3), 256
# The most that a row's weights may vary: their variance over their squared mean, and their summed
# squared deviations. Surfaces of two dimensions stay below at the first ridge. The limits were
# chosen by trustworthiness on 21 real and generated sets, with 5 to 40 neighbours.
_MOST_VARIATION, _MOST_DEVIATION = 2.5, 0.35


def _calm_ridge(distances: sp.csr_array, rows: Matrix) -> float:
    """The least ridge that keeps the weights from swinging far to both sides of 0.

    Such weights spread W's eigenvalues over a disc that covers 1. I − W then has near-null vectors
    by chance, which say nothing about the rows and crowd out those that do.
    """
    tried = np.flatnonzero(np.diff(distances.indptr))
    if not len(tried):
        return _RIDGES[0]
    tried = tried[:: len(tried) // _TRIED_ROWS + 1]
    edges, queries = select_rows(distances, tried), rows[tried]
    even = np.mean(1 / np.diff(edges.indptr))
    for ridge in _RIDGES:
        squares = squared_norms(reconstruction_weights(edges, rows, queries, ridge)).mean()
        if squares - even <= min(_MOST_VARIATION * even, _MOST_DEVIATION):
            break
    return ridge


class LLE(Embedding):
    """Locally linear embedding: coordinates that keep the local shape of a smooth surface.

    It minimises ‖Y − W Y‖² subject to Yᵀ Y = I and Yᵀ 1 = 0 (Roweis and Saul 2000). Row i of W sums
    to 1 and best rebuilds x_i from its neighbours; a new row gets the same mix of their
    coordinates. Equal rows count once, and each piece of the graph is embedded alone.

    Parameters
    ----------
    n_components : int
        The dimensions of the embedding.
    $n_neighbors
    reg : float or "auto"
        The ridge on each row's weights, as a share of the trace of its local Gram matrix. "auto"
        starts at 0.001, and raises it while the weights swing so far that Y would be noise.
    $metric
    random_state : int, generator or None
        Seeds the eigensolver.
    $n_jobs

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components_)
        Y.
    reg_ : float
        The ridge that was used.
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

    _rules = {"reg": AUTO | real(0, above=True)}
    _state = {"reg_": "real", "reconstruction_error_": "real"}

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        *,
        reg: float | Literal["auto"] = "auto",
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

    @classmethod
    def _from_format_1(cls, parameters: dict[str, Any], state: dict[str, Any]) -> None:
        super()._from_format_1(parameters, state)
        state["reg_"] = parameters["reg"]

    def _embed(self, distances: sp.csr_array, pieces: Pieces) -> np.ndarray:
        rows = self.training_rows_
        self.reg_ = _calm_ridge(distances, rows) if isinstance(self.reg, str) else float(self.reg)
        weights = as_csr(reconstruction_weights(distances, rows, ridge=self.reg_), np.float64)
        # Sums in place of ones keep constants exactly in the null space, whatever was rounded.
        residual = as_csr(sp.diags_array(degrees(weights), format="csr") - weights)
        coordinates, eigenvalues = self._spectral_coordinates(
            residual, np.ones(residual.shape[0]), pieces, squared=True
        )
        self.reconstruction_error_ = float(eigenvalues.sum())
        return coordinates

    def _extend(self, rows: Matrix, distances: sp.csr_array, pieces: np.ndarray) -> np.ndarray:
        weights = reconstruction_weights(distances, self.training_rows_, rows, self.reg_)
        return multiply(weights, self._coordinates)
