"""Coordinates whose distances match the shortest paths through the neighbour graph."""

from typing import Literal

import numpy as np
import scipy.sparse as sp

from .._linalg.krylov import largest_eigenpairs
from .._linalg.svd import leading_signs
from .._ops.csr import Matrix, row_range, spans
from .._ops.graph.paths import extended_paths, shortest_paths
from .._ops.graph.weights import symmetrize
from .._ops.products import multiply
from .._runtime.memory import require_memory
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, integer
from ..base.estimator import derived
from ..base.matrix import clamp
from ..neighbors.index import Metric
from .embedding import Embedding
from .pieces import Pieces

# "auto" keeps about this many path lengths, which is all of them up to 2,500 rows.
_PATHS = 2500**2
# Enough to place a row well in a few dimensions, and whole cache lines of path lengths.
_FEWEST_LANDMARKS = 192
# Path lengths are squared in float64 this many at a time, which bounds the copy.
_CHUNK_ENTRIES = 1 << 20


def _classical_scaling(lengths: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """The map from squared lengths to coordinates, given the lengths among the landmarks."""
    squares, size = np.square(lengths, dtype=np.float64), len(lengths)
    projection, scale = np.zeros((size, rank)), squares.sum() / size or 1

    def inner_products(block: np.ndarray) -> np.ndarray:
        product = multiply(squares, block - block.mean(axis=0))
        return (product.mean(axis=0) - product) / (2 * scale)

    values, vectors = largest_eigenpairs(
        inner_products, size, np.float64, min(rank, size), rng, lambda values: 1e-13 * values[0]
    )
    # Paths need not be Euclidean: a direction without a positive eigenvalue stays zero.
    count = np.count_nonzero(values > 100 * np.finfo(lengths.dtype).eps * values[0])
    vectors = vectors[:, :count] - vectors[:, :count].mean(axis=0)
    projection[:, :count] = vectors * (-0.5 / np.sqrt(values[:count] * scale))
    return projection


def _triangulate(lengths: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return multiply(np.square(lengths, dtype=np.float64), projection)


class Isomap(Embedding):
    """Coordinates that keep the distances along a curved surface.

    They minimise ‖Y Yᵀ + ½ J Δ J‖ (Tenenbaum, de Silva and Langford 2000).

    Δ holds the squared lengths of the shortest paths through the neighbour graph, and J centres.
    With fewer landmarks than rows this is solved for the landmarks, and every row is placed by its
    paths to them (de Silva and Tenenbaum 2003), as new rows always are. Equal rows count once, and
    each piece of the graph is embedded alone.

    Parameters
    ----------
    n_components : int
        The dimensions of the embedding.
    $n_neighbors
    n_landmarks : int or "auto"
        Rows drawn from each piece. "auto" is every row up to 2,500 rows, then
        2,500² / n, but at least 192 and 10 per component.
    $metric
    random_state : int, generator or None
        Seeds the landmarks and the eigensolver.
    $n_jobs

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components_)
        Y.
    landmarks_ : ndarray
        The landmarks' positions in `distinct_indices_`, piece by piece.
    geodesics_ : ndarray of shape (distinct rows, n_landmarks)
        Path lengths to the landmarks of the row's piece.
    piece_labels_ : ndarray of shape (n_samples,)
        Each row's piece of the graph; 0 is the largest.

    Examples
    --------
    >>> t = np.linspace(0, np.pi, 100)
    >>> arc = np.column_stack([np.cos(t), np.sin(t)])
    >>> float(np.ptp(Isomap(1, n_neighbors=2).fit_transform(arc)).round(2))
    3.14
    """

    _rules = {"n_landmarks": AUTO | integer(2)}
    _state = {
        "landmarks_": "index:rows[landmarks]",
        "geodesics_": "float[rows, *]",
        "projection_": "float64[landmarks, rank]",
        "centers_": "float64[pieces, rank]",
    }

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        *,
        n_landmarks: int | Literal["auto"] = "auto",
        metric: Metric = "euclidean",
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _wanted_landmarks(self, n_rows: int, rank: int) -> int:
        if isinstance(self.n_landmarks, str):
            return max(_PATHS // n_rows, _FEWEST_LANDMARKS, 10 * rank)
        return self.n_landmarks

    def _require_room(self, n_rows: int, rank: int, itemsize: int) -> None:
        most = min(self._wanted_landmarks(n_rows, rank), n_rows)
        needed = itemsize * most * (n_rows + most) + 8 * most**2 + 32 * n_rows * rank
        require_memory(needed, f"paths from {n_rows:,} rows to {most:,} landmarks")

    def _embed(self, distances: sp.csr_array, pieces: Pieces) -> np.ndarray:
        n_rows, rng = distances.shape[0], generator(self.random_state)
        most = self._wanted_landmarks(n_rows, self.n_components_)
        if most <= self.n_components_:
            raise ValueError(f"n_landmarks must be above n_components; got {most}")
        if most == self.n_landmarks:
            most = clamp("n_landmarks", most, n_rows, f"{n_rows} distinct rows")
        most = min(most, int(pieces.sizes[0]))
        self.geodesics_ = np.zeros((n_rows, most), distances.dtype)
        coordinates, landmarks, projections, centers = self._zero_coordinates(), [], [], []
        for members, graph in pieces.split(symmetrize(distances)):
            # Sorted sources lie close together, and so their sweeps end together.
            sources = np.sort(rng.permutation(len(members))[:most])
            lengths = shortest_paths(graph, sources, members, self.geodesics_[:, : len(sources)])
            projection = _classical_scaling(lengths[members[sources]], self.n_components_, rng)
            chunks = spans(len(members), len(sources), _CHUNK_ENTRIES)
            placed = np.vstack([_triangulate(lengths[members[at]], projection) for at in chunks])
            center = placed.mean(axis=0)
            signs = leading_signs(placed - center)
            coordinates[members] = (placed - center) * signs
            landmarks.append(members[sources])
            projections.append(projection * signs)
            centers.append(center * signs)
        self.landmarks_, self.projection_ = np.concatenate(landmarks), np.vstack(projections)
        self.centers_ = np.array(centers)
        return coordinates

    @derived
    def _landmark_pieces(self) -> np.ndarray:
        return self.piece_labels_[self.distinct_indices_[self.landmarks_]]

    def _extend(self, rows: Matrix, distances: sp.csr_array, pieces: np.ndarray) -> np.ndarray:
        placed = self.piece_offsets_[pieces] - self.centers_[pieces]
        for piece in np.unique(pieces):
            members = np.flatnonzero(pieces == piece)
            projection, edges = self.projection_[self._landmark_pieces == piece], distances[members]
            known = self.geodesics_[:, : len(projection)]
            for at in spans(len(members), len(projection), _CHUNK_ENTRIES):
                lengths = extended_paths(row_range(edges, at.start, at.stop), known)
                placed[members[at]] += _triangulate(lengths, projection)
        return placed
