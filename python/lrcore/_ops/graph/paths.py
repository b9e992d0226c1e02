"""Shortest paths through a graph of distances."""

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels


def shortest_paths(
    graph: sp.csr_array, sources: np.ndarray, places: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Sets out[places[i], s] to the length of the shortest path from sources[s] to node i.

    `graph` is symmetric. It works in place, since the pieces of a graph share one large `out`.
    """
    kernels.shortest_paths(graph, sources.astype(np.int32), places, out)
    return out


def extended_paths(edges: sp.csr_array, known: np.ndarray) -> np.ndarray:
    """For each new node i and source s, the least edges[i, j] + known[j, s]."""
    lengths = np.empty((edges.shape[0], known.shape[1]), known.dtype)
    kernels.extend_paths(edges, known, lengths)
    return lengths
