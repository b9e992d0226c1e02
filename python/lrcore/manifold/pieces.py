"""A neighbour graph's connected pieces, and where they go in an embedding."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from .._ops.csr import as_csr, row_range, select_entries, wrap
from .._ops.graph.weights import local_scales, symmetrize

# An edge is wild if it is this many times as long as those around its target, and as typical ones.
_WILD_LENGTH = 30


def without_wild_edges(distances: sp.csr_array) -> sp.csr_array:
    """Leaves rows with wild cells as pieces of their own. Attached, they would take coordinates."""
    scales = local_scales(distances)
    limits = _WILD_LENGTH * np.maximum(scales, np.median(scales))
    is_tame = distances.data <= limits[distances.indices]
    return distances if is_tame.all() else select_entries(distances, is_tame)


class Pieces:
    """The connected pieces of a graph, largest first. `labels` gives each row's piece."""

    def __init__(self, graph: sp.csr_array) -> None:
        graph = symmetrize(graph)
        # In a symmetric graph the strong components are the pieces, and need no transpose.
        _, found = connected_components(graph, connection="strong")
        _, firsts, sizes = np.unique(found, return_index=True, return_counts=True)
        ranking = np.lexsort((firsts, -sizes))
        self.labels, self.sizes = np.argsort(ranking)[found], sizes[ranking]
        self.bounds = np.concatenate([[0], np.cumsum(self.sizes)])
        # Breadth-first order within a piece keeps neighbours close in memory.
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        self.order = order[np.argsort(self.labels[order], kind="stable")]

    def split(self, matrix: sp.csr_array) -> Iterator[tuple[np.ndarray, sp.csr_array]]:
        """Each piece's rows, and its diagonal block of `matrix` in that order."""
        rows, places = matrix[self.order], np.argsort(self.order).astype(np.int32)
        ordered = as_csr(wrap(rows.data, places[rows.indices], rows.indptr, matrix.shape))
        for begin, end in pairwise(self.bounds.tolist()):
            rows, size = row_range(ordered, begin, end), end - begin
            block = wrap(rows.data, rows.indices - begin, rows.indptr, (size, size))
            yield self.order[begin:end], block

    def offsets(self, coordinates: np.ndarray) -> np.ndarray:
        """Pieces × dimensions: shifts that set the pieces apart, on a grid around the origin."""
        count, dimensions = len(self.sizes), coordinates.shape[1]
        offsets = np.zeros((count, dimensions))
        if count == 1:
            return offsets
        lengths = np.linalg.norm(coordinates, axis=1)[self.order]
        radii = np.maximum.reduceat(lengths, self.bounds[:-1])
        radii[radii == 0] = radii[radii > 0].min() if radii.any() else 1
        side, cells = max(int(np.ceil(count ** (1 / dimensions))), 2), np.arange(count)
        for axis in range(dimensions):
            cells, slots = np.divmod(cells, side)
            # Each piece has a margin as wide as its radius.
            widths = np.zeros(side)
            np.maximum.at(widths, slots, 4 * radii)
            offsets[:, axis] = (np.cumsum(widths) - widths / 2)[slots]
        # Far from the origin, the main piece would lose its digits to a few wild rows.
        is_main = self.sizes[0] > self.sizes[1:].sum()
        return offsets - (offsets[0] if is_main else self.sizes @ offsets / self.sizes.sum())
