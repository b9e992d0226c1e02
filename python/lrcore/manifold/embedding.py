"""What the manifold embeddings share: distinct rows, one piece of the graph at a time, new rows."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._linalg.eigen import require_eigenvector_room, smallest_eigenpairs
from .._linalg.svd import leading_signs
from .._ops import lapack
from .._ops.csr import Matrix, select_entries
from .._ops.products import aligned_empty, multiply
from .._runtime.random import Seed, generator
from ..base.estimator import Estimator, derived, fitting, using
from ..base.matrix import TRANSFORMER_STATE, MatrixLike, checked_matrix, clamp, preserving_floats
from ..neighbors.graph import check_units
from ..neighbors.index import METRIC, Metric
from ..neighbors.training import GRAPH_DOCS, TRAINING_STATE, TrainingRows
from .pieces import Pieces, without_wild_edges


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Gives rows coordinates from their neighbour graph. Subclasses see distinct rows only."""

    _n_features_out = property(lambda self: self.n_components_)
    _docs = GRAPH_DOCS
    _rules = {"metric": METRIC}
    _state = TRANSFORMER_STATE | {
        **TRAINING_STATE,
        "embedding_": "float[samples, rank]",
        "distinct_indices_": "index:samples[rows]",
        "piece_labels_": "index:pieces[samples]",
        "piece_offsets_": "float64[pieces, rank]",
    }
    _graph_unit: float | None = None
    n_components: int
    n_neighbors: int
    metric: Metric
    random_state: Seed

    def _require_room(self, n_rows: int, rank: int, itemsize: int) -> None:
        """Refuses what cannot fit, before the search for neighbours."""
        require_eigenvector_room(n_rows, rank)

    def _embed(self, distances: sp.csr_array, pieces: Pieces) -> np.ndarray:
        """Coordinates for `training_rows_`, each piece around the origin."""
        raise NotImplementedError

    def _extend(self, rows: Matrix, distances: sp.csr_array, pieces: np.ndarray) -> np.ndarray:
        """Coordinates for new rows, from their neighbours, which all lie in the row's piece."""
        raise NotImplementedError

    @fitting
    def fit(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: sp.sparray | None = None
    ) -> Self:
        """Embed the rows of `X`.

        Parameters
        ----------
        $X
        $no_y
        $graph

        $returns_self
        """
        X = checked_matrix(self, X, reset=True)
        n_rows = X.shape[0]
        self._require_room(n_rows, min(self.n_components, n_rows), X.dtype.itemsize)
        if graph is None:
            check_units(X)
        training, distances = TrainingRows.with_graph(X, self.n_neighbors, self.metric, graph)
        training, distances, groups = training.distinct(distances)
        self.training_rows_, self.n_neighbors_, self._graph_unit = training.state
        self.n_components_ = clamp("n_components", self.n_components, n_rows - 1, f"{n_rows} rows")
        self.distinct_indices_ = np.unique(groups, return_index=True)[1]
        distances = without_wild_edges(distances)
        pieces = Pieces(distances)
        coordinates = self._embed(distances, pieces)
        self.piece_offsets_, self.piece_labels_ = pieces.offsets(coordinates), pieces.labels[groups]
        coordinates += self.piece_offsets_[pieces.labels]
        self.embedding_ = coordinates.astype(X.dtype)[groups]
        return self

    def fit_transform(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: sp.sparray | None = None
    ) -> np.ndarray:
        """Fit, and return a copy of `embedding_`.

        Parameters
        ----------
        $X
        $no_y
        $graph

        $returns_coordinates
        """
        return self.fit(X, graph=graph).embedding_.copy()

    @using
    def transform(self, X: MatrixLike) -> np.ndarray:
        """Place rows by their training neighbours. A training row gets its fitted coordinates.

        Parameters
        ----------
        $X

        $returns_coordinates
        """
        X = checked_matrix(self, X, reset=False)
        placed = self._training.place(X, self._coordinates, self._extend_in_nearest_piece)
        return placed.astype(X.dtype, copy=False)

    @derived
    def _training(self) -> TrainingRows:
        return TrainingRows(self.training_rows_, self.n_neighbors_, self._graph_unit, self.metric)

    @derived
    def _coordinates(self) -> np.ndarray:
        return self.embedding_[self.distinct_indices_]

    def _extend_in_nearest_piece(self, rows: Matrix, distances: sp.csr_array) -> np.ndarray:
        lists = (rows.shape[0], -1)
        found = self.piece_labels_[self.distinct_indices_[distances.indices]].reshape(lists)
        pieces = found[np.arange(len(found)), distances.data.reshape(lists).argmin(axis=1)]
        inside = (found == pieces[:, None]).ravel()
        return self._extend(
            rows, distances if inside.all() else select_entries(distances, inside), pieces
        )

    def _zero_coordinates(self) -> np.ndarray:
        coordinates = aligned_empty((self.training_rows_.shape[0], self.n_components_), np.float64)
        coordinates[:] = 0
        return coordinates

    def _spectral_coordinates(
        self, matrix: sp.csr_array, trivial: np.ndarray, pieces: Pieces, squared: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's lowest eigenvectors apart from the null vector `trivial`, and eigenvalues.

        Vectors have the piece's share of the rows as their length, so small pieces stay small.
        With `squared`, they are those of matrixᵀ matrix.
        """
        coordinates, rng = self._zero_coordinates(), generator(self.random_state)
        eigenvalues = np.zeros((len(pieces.sizes), self.n_components_))
        for piece, (members, block) in enumerate(pieces.split(matrix)):
            count = min(self.n_components_, len(members) - 1)
            if count == 0:
                break
            values, vectors = smallest_eigenpairs(block, count + 1, rng, squared=squared)
            # Where 0 is a repeated eigenvalue, the trivial vector need not come first.
            others = np.linalg.qr((trivial[members] @ vectors)[:, None], "complete")[0][:, 1:]
            eigenvalues[piece, :count], rotation = lapack.eigh(others.T * values @ others)
            vectors = multiply(vectors, others @ rotation)
            share = len(members) / len(coordinates)
            coordinates[members, :count] = vectors * (leading_signs(vectors) * share)
        return coordinates, np.maximum(eigenvalues, 0)

    def __sklearn_tags__(self) -> Tags:
        return preserving_floats(super().__sklearn_tags__())
