"""From a graph of distances to weights and Laplacians.

Graphs here are as `as_csr` leaves them. A stored zero is an edge between equal rows, and SciPy's
sparse arithmetic drops it: turn distances into weights first.
"""

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..csr import MOST_ENTRIES, Matrix, as_csr, reduce_rows, transpose, with_values, wrap
from ..products import multiply

# A row whose neighbours are all its duplicates gets this share of the typical scale.
_SCALE_FLOOR = 1e-3


def local_scales(distances: sp.csr_array, floor: float | None = None) -> np.ndarray:
    """Each row's distance to its farthest listed neighbour, and always positive.

    For new rows pass the least training scale as `floor`, so that they do not affect one another.
    """
    scales = reduce_rows(np.maximum, distances)
    if floor is None:
        floor = _SCALE_FLOOR * float(np.median(scales[scales > 0])) if scales.any() else 1.0
    return np.maximum(scales, floor, dtype=distances.dtype)


def heat_weights(
    distances: sp.csr_array, scales: np.ndarray, column_scales: np.ndarray | None = None
) -> sp.csr_array:
    """exp(−d_ij² / (s_i s_j)) per edge, never 0. A fixed bandwidth σ is s = √2 σ throughout."""
    ends = (scales, scales if column_scales is None else column_scales)
    row_ends, column_ends = (np.ascontiguousarray(end, distances.dtype) for end in ends)
    weights = np.empty_like(distances.data)
    kernels.heat_weights(distances, row_ends, column_ends, weights)
    return with_values(distances, weights)


def symmetrize(graph: sp.csr_array) -> sp.csr_array:
    """max(G, Gᵀ) over the edges of either, zeros kept; so it serves weights and distances alike."""
    room = 2 * int(graph.indptr[-1])
    if room > MOST_ENTRIES:
        raise ValueError(f"a graph may have at most {MOST_ENTRIES // 2:,} edges; got {room // 2:,}")
    indptr, indices = np.empty_like(graph.indptr), np.empty(room, np.int32)
    values = np.empty(room, graph.dtype)
    kernels.larger_entries(graph, transpose(graph), indptr, indices, values)
    return wrap(values[: indptr[-1]], indices[: indptr[-1]], indptr, graph.shape)


def degrees(weights: sp.csr_array) -> np.ndarray:
    return reduce_rows(np.add, weights)


def scaled_to_sum(weights: sp.csr_array, total: float = 1) -> sp.csr_array:
    """Positive weights, scaled so that each row's sum to `total`."""
    return with_values(
        weights, total * weights.data / np.repeat(degrees(weights), np.diff(weights.indptr))
    )


def neighbor_means(weights: sp.csr_array, values: np.ndarray) -> np.ndarray:
    """Σ_j w_ij values[j] / Σ_j w_ij for each row i."""
    return multiply(scaled_to_sum(weights), values)


def laplacian(weights: sp.csr_array, *, normalized: bool = False) -> sp.csr_array:
    """D − W for symmetric W, or I − D^-½ W D^-½. A row without edges is zero in both."""
    totals = degrees(weights)
    if normalized:
        inverse_roots = 1 / np.sqrt(np.where(totals > 0, totals, 1))
        ends = np.repeat(inverse_roots, np.diff(weights.indptr)) * inverse_roots[weights.indices]
        weights, totals = with_values(weights, weights.data * ends), np.sign(totals)
    return as_csr(sp.diags_array(totals, format="csr") - weights, weights.dtype)


def reconstruction_weights(
    graph: sp.csr_array, rows: Matrix, queries: Matrix | None = None, ridge: float = 1e-3
) -> sp.csr_array:
    """LLE's weights: each query, by default each row, as an affine mix of its neighbours.

    `queries` must be `stored_like` the rows. `ridge` is relative, as scikit-learn's `reg` is.
    """
    weights = np.empty(graph.indptr[-1], rows.dtype)
    kernels.reconstruction_weights(
        graph, rows if queries is None else queries, rows, ridge, weights
    )
    return with_values(graph, weights)
