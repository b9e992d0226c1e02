"""Exact Euclidean searches of one block of rows. Each improves the lists that it is given."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from .._backend import kernels
from ..data.sparse import transpose
from ..solvers.products import aligned_empty


class Lists(NamedTuple):
    """Each query's nearest rows so far, nearest first; see graph/neighbor_lists.hpp."""

    indices: np.ndarray
    squared: np.ndarray
    first_row: int
    first_query: int


class Search(Protocol):
    def improve(self, queries: Any, lists: Lists) -> None:
        """Enter this block's rows in the lists of `queries`, which may be those very rows."""


def spread_sample(rows: Any, count: int) -> Any:
    """At most `count` rows, evenly spaced."""
    return rows[:: -(-rows.shape[0] // count)]


class Frame:
    """An origin and a unit in which float32 products of rows lose little to rounding."""

    def __init__(self, rows: np.ndarray) -> None:
        sample = spread_sample(rows, 256)
        self.centre = sample.mean(axis=0)
        reach = np.abs(sample - self.centre).max()
        self.scale = 2.0 ** -int(np.frexp(reach)[1])

    def screen(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, their float32 copy in this frame, and half its squared lengths."""
        centred, halves = aligned_empty(rows.shape, np.float32), np.empty(len(rows), np.float32)
        kernels.centre_rows(rows, self.centre, self.scale, centred, halves)
        return rows, centred, halves


class TileSearch:
    """All pairs, at the speed of a matrix product."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.frame = rows, Frame(rows)
        self.screened = self.frame.screen(rows)

    def improve(self, queries: np.ndarray, lists: Lists) -> None:
        screened = self.screened if queries is self.rows else self.frame.screen(queries)
        kernels.search_tiles(screened, self.screened, self.frame.scale, lists)


class SparseSearch:
    """All pairs, through the columns that they share."""

    def __init__(self, rows: sp.csr_array) -> None:
        self.rows, self.columns = rows, transpose(rows)

    def improve(self, queries: sp.csr_array, lists: Lists) -> None:
        kernels.search_sparse(queries, self.rows, self.columns, lists)


def exact_search(rows: Any) -> Search:
    return SparseSearch(rows) if sp.issparse(rows) else TileSearch(rows)
