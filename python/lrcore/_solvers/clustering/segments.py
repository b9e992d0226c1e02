"""Cuts a neighbour graph at its weak places: k-means on the unit rows of the normalised Laplacian's
lowest eigenvectors (Ng, Jordan and Weiss 2002)."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import take_rows
from ..._linalg.eigen import smallest_eigenpairs
from ..._linalg.krylov import Eigenpairs
from ..._ops import lapack
from ..._ops.csr import as_csr, transpose, with_values
from ..._ops.devices import to_host
from ..._ops.graph.weights import heat_weights, laplacian
from ..kmeans import lloyd, spread_centers
from .density import Density

_LLOYD_STEPS = 15


class Weighting(NamedTuple):
    """Edges weigh exp(−d² / (f² s_i s_j)), plus a `floor` that ties outliers to the rest.

    f is the `bandwidth`, and the floor is a share of the median weight. The scale s is the typical
    radius where `locality` is 0, and the point's own where it is 1.
    """

    bandwidth: float
    locality: float
    floor: float

    def weights(self, distances: sp.csr_array, density: Density) -> sp.csr_array:
        """Symmetric; an edge that both of its ends list counts twice."""
        scales = self.bandwidth * density.unit * density.radii**self.locality
        weights = heat_weights(distances, scales)
        weights = with_values(weights, weights.data + self.floor * np.median(weights.data))
        return as_csr(weights + transpose(weights))


def spectrum(
    weights: sp.csr_array, count: int, tol: float, rng: np.random.Generator, device: str
) -> Eigenpairs:
    """The normalised Laplacian's lowest eigenpairs, on `device`."""
    return smallest_eigenpairs(laplacian(weights, normalized=True), count, rng, tol, device=device)


def segments_of(vectors: np.ndarray, rng: np.random.Generator, restarts: int = 0) -> np.ndarray:
    """Each point's segment, of at most one per eigenvector, on the host."""
    count = vectors.shape[1]
    lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(float).tiny)
    rows = (vectors / lengths).astype(np.float32, order="C")
    # Separate segments lie along orthogonal directions, which pivoted QR finds one by one.
    starts = [take_rows(rows, lapack.qr_pivots(to_host(rows).T)[:count])]
    starts += [spread_centers(rows, count, rng) for _ in range(restarts)]
    # Rounding keeps the last bits from choosing between equal results.
    tried = (lloyd(rows, start, _LLOYD_STEPS) for start in starts)
    return to_host(min(tried, key=lambda found: round(found.inertia, 4)).labels)
