"""Exact Euclidean searches of one block of rows, and the choice between them.

Each improves the lists that it is given, so a block of queries can meet each block of rows in turn.
A device has only the search by tiles.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from ..._runtime.backend import isa, kernels
from ..._runtime.memory import memory_limit, require_memory
from ..csr import MOST_ENTRIES, Matrix, transpose
from ..devices import HOST, device_of, two_forms
from ..floats import require_finite
from ..products import aligned_empty
from .sketch import Frame, Sketcher

# As in graph/kd_tree.hpp.
_PANEL_ROWS = _BOX_COLUMNS = 16
# Beyond this many features a tree's boxes rule out too little.
TREE_FEATURES = 7
# Up to this many queries, the rows are not worth screening; and not worth a tree.
FEW_QUERIES, _FEW_FOR_TREE = 16, 32
# Multiplications of a dense matrix product in the time of one of a sparse product.
_SPARSE_COST = 48
# With fewer rows or pairs, tiles are done before a sketch is ready.
_SKETCH_ROWS, _SKETCH_PAIRS = 1024, 3e7
# A tile's pair costs as much as this many further features, and tiles multiply this many times as
# fast as sketches do. Measured on images and on tables of 8 to 180 columns.
_PAIR_OVERHEAD, _TILE_SPEED = 70, 4 if isa == "x86-64-v4" else 2
# For each pair that passes the first stage, the tree lets about this many reach it.
_REACHING = 650


class Lists(NamedTuple):
    """Each query's nearest rows so far, nearest first.

    The block's row 0 is listed as `first_row`. Query 0 is row `first_query` of all the rows, and
    is not its own neighbour; −1 marks queries that are not among them.
    """

    indices: np.ndarray
    squared: np.ndarray
    first_row: int
    first_query: int


def empty_lists(n_queries: int, k: int, dtype: DTypeLike, first_query: int = -1) -> Lists:
    """Lists that any row would enter."""
    purpose = f"{k:,} neighbours for each of {n_queries:,} rows"
    require_memory(n_queries * k * (4 + np.dtype(dtype).itemsize), purpose)
    if n_queries * k > MOST_ENTRIES:
        raise ValueError(f"{purpose} are past the limit of {MOST_ENTRIES:,} edges")
    shape = (n_queries, k)
    return Lists(np.full(shape, -1, np.int32), np.full(shape, np.inf, dtype), 0, first_query)


def kd_order(points: np.ndarray, leaf: int = _PANEL_ROWS) -> np.ndarray:
    """An order of the rows in which each run of `leaf` lies close together."""
    order = np.empty(len(points), np.int32)
    kernels.kd_order(points, leaf, order)
    return order


class KdTree(NamedTuple):
    order: np.ndarray
    panels: np.ndarray
    boxes: np.ndarray
    lowest: np.ndarray


def _build_tree(points: np.ndarray) -> KdTree:
    leaves = math.ceil(len(points) / _PANEL_ROWS)
    tree = KdTree(
        kd_order(points),
        aligned_empty((leaves, _PANEL_ROWS * points.shape[1]), points.dtype),
        aligned_empty((2 * leaves - 1, 2 * _BOX_COLUMNS), points.dtype),
        np.empty(2 * leaves - 1, np.int32),
    )
    kernels.fill_tree(points, tree)
    return tree


class Search(Protocol):
    rows: Matrix

    def improve(self, queries: Matrix, lists: Lists) -> None:
        """Enter `rows` in the lists of `queries`, which are stored like them, or are them."""


class TreeSearch:
    """A k-d tree, for few features."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.tree = rows, _build_tree(rows)

    def improve(self, queries: np.ndarray, lists: Lists) -> None:
        sequence = self.tree.order if queries is self.rows else kd_order(queries)
        kernels.search_tree(queries, sequence, self.tree, lists)


class SketchSearch:
    """Lower bounds from principal coordinates, which rule out most pairs of real data."""

    def __init__(self, rows: np.ndarray, sketcher: Sketcher) -> None:
        self.rows, self.sketcher, self.sketches = rows, sketcher, sketcher.sketch(rows)
        self.tree = _build_tree(self.sketches)

    def improve(self, queries: np.ndarray, lists: Lists) -> None:
        sketches = self.sketches if queries is self.rows else self.sketcher.sketch(queries)
        sequence = self.tree.order if queries is self.rows else kd_order(sketches)
        depths, scale = self.sketcher.depths, self.sketcher.frame.scale
        kernels.search_sketches(
            queries, sketches, sequence, self.rows, self.tree, depths, scale, lists
        )


@two_forms
def search_tiles(queries: np.ndarray, rows: np.ndarray, lists: Lists) -> None:
    """For `FEW_QUERIES` the core reads the rows once, and refuses them if they are not finite."""
    if len(queries) <= FEW_QUERIES:
        if not kernels.search_directly(queries, rows, lists):
            require_finite(rows)
        return
    frame = Frame(rows)
    asking = frame.screen(queries)
    if queries is rows:
        kernels.search_tiles(asking, asking, frame.scale, lists)
        return
    # A few megabytes of rows at a time stay in cache, and need no copy of the whole.
    step = max((1 << 20) // rows.shape[1], 1024)
    for begin in range(0, len(rows), step):
        shifted = lists._replace(first_row=lists.first_row + begin)
        kernels.search_tiles(asking, frame.screen(rows[begin : begin + step]), frame.scale, shifted)


class TileSearch:
    """All pairs, at the speed of a matrix product. It builds nothing ahead."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def improve(self, queries: np.ndarray, lists: Lists) -> None:
        search_tiles(queries, self.rows, lists)


class SparseSearch:
    """All pairs, through the columns that they share."""

    def __init__(self, rows: sp.csr_array) -> None:
        self.rows, self.columns = rows, transpose(rows)

    def improve(self, queries: sp.csr_array, lists: Lists) -> None:
        kernels.search_sparse(queries, self.rows, self.columns, lists)


def _better_dense(rows: sp.csr_array) -> bool:
    """Whether a dense copy fits and is quicker."""
    n, features = rows.shape
    if features <= TREE_FEATURES:
        return True
    fits = n * features * rows.dtype.itemsize <= memory_limit() / 8
    if not fits or _SPARSE_COST * rows.nnz < n * features:
        return False
    counts = np.bincount(rows.indices).astype(np.float64)
    return bool(_SPARSE_COST * counts @ counts > n * n * features)


def _pair_costs(sketcher: Sketcher, features: int) -> np.ndarray:
    """Multiplications per pair if the sketch ends after each stage."""
    # A block of pairs takes a stage if any one of them needs it.
    entering = np.minimum(
        np.r_[min(_REACHING * sketcher.survival[0], 0.75), 6 * sketcher.survival[:-1]], 1
    )
    screening = np.cumsum(entering * (np.diff(sketcher.depths, prepend=0) + 4))
    return screening + sketcher.survival * (6 * features + 300)


def exact_search(rows: Matrix, k: int, n_queries: int | None = None) -> Search:
    """The search that should be quickest for `n_queries` new rows, or for the rows themselves."""
    if device_of(rows) != HOST:
        return TileSearch(rows)
    if not isinstance(rows, np.ndarray):
        if not _better_dense(rows):
            return SparseSearch(rows)
        rows = rows.toarray()
    n, features = rows.shape
    if features <= TREE_FEATURES and (n_queries is None or n_queries > _FEW_FOR_TREE):
        return TreeSearch(rows)
    # Among the rows themselves, tiles use each product twice.
    products_per_row = n / 2 if n_queries is None else n_queries
    if min(n, 2 * products_per_row) < _SKETCH_ROWS or n * products_per_row < _SKETCH_PAIRS:
        return TileSearch(rows)
    sketcher = Sketcher(rows, k, np.random.default_rng(0))
    costs = (n_queries or n) * _pair_costs(sketcher, features) + features * sketcher.depths
    if costs.min() > products_per_row * (features + _PAIR_OVERHEAD) / _TILE_SPEED:
        return TileSearch(rows)
    sketcher.keep_stages(int(costs.argmin()) + 1)
    return SketchSearch(rows, sketcher)
