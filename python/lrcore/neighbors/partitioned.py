"""The neighbour search over blocks of rows, which stay on Dask workers or stream to a device."""

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Blocks, collect_blocks, is_local, row_offsets, visiting
from .._ops.csr import Matrix
from .index import Metric, NeighborIndex, Neighbors


def _search_block(
    rows: Matrix, first_row: int, queries: Matrix, first_query: int, metric: Metric, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The queries' neighbours within one block, which may have fewer than `k` rows."""
    asking = None if first_query == first_row else queries
    index = NeighborIndex(rows, metric, None if asking is None else asking.shape[0])
    indices, distances = index.nearest(k, asking)
    return indices + first_row, distances


class PartitionedIndex:
    """An exact search of rows that stay in place: each block of queries visits them all."""

    def __init__(self, rows: Blocks, metric: Metric) -> None:
        self.rows, self.metric = rows, metric

    def search(self, k: int, queries: Blocks = None) -> Neighbors:
        blocks = visiting(self.rows if queries is None else queries)
        firsts = self.rows.bounds[:-1].tolist() if queries is None else [-1] * len(blocks)
        offsets, found = row_offsets(self.rows), []
        for block, first in zip(blocks, firsts, strict=True):
            parts = collect_blocks(_search_block, self.rows, offsets, block, first, self.metric, k)
            indices, distances = map(np.hstack, zip(*parts, strict=True))
            nearest = np.argsort(distances, kind="stable")[:, :k]
            found.append([np.take_along_axis(side, nearest, 1) for side in (indices, distances)])
        return Neighbors(*map(np.vstack, zip(*found, strict=True))).checked()

    def graph(self, k: int, *_: object) -> sp.csr_array:
        return self.search(k).to_graph(self.rows.shape[0])


def index_of(
    rows: Blocks, metric: Metric, queries: Blocks = None
) -> NeighborIndex | PartitionedIndex:
    """The search of `rows`, for these `queries` alone if they are given."""
    if is_local(rows):
        return NeighborIndex(rows, metric, None if queries is None else queries.shape[0])
    return PartitionedIndex(rows, metric)
