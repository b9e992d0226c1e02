"""The search for nearest rows, under either metric and in any unit."""

from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Blocks, stack_blocks, take_rows
from .._ops.csr import Matrix, as_csr, densified, with_values, wrap
from .._ops.devices import beside, to_host
from .._ops.graph.approximate import approximate_lists, approximation_pays
from .._ops.graph.exact import FEW_QUERIES, Lists, Search, empty_lists, exact_search
from .._ops.graph.sketch import typical_exponent
from .._ops.products import aligned_empty, row_major, squared_norms
from .._runtime.memory import require_memory
from .._runtime.random import Seed, generator
from .._runtime.rules import one_of
from .copies import spare_copies

Metric = Literal["euclidean", "cosine"]
METRIC = one_of("euclidean", "cosine")
# From this many dense rows on, approximate="auto" is approximate.
APPROXIMATE_ROWS = 500_000


class Neighbors(NamedTuple):
    """Queries × k arrays on the host, nearest first. Ties go to the lower index."""

    indices: np.ndarray
    distances: np.ndarray

    def checked(self) -> "Neighbors":
        if not np.isfinite(self.distances[:, -1]).all():
            raise ValueError(f"distances between these rows overflow {self.distances.dtype}")
        return self

    def to_graph(self, n_rows: int) -> sp.csr_array:
        """Queries × rows, nearest first. `as_csr` sorts it by column, as the kernels need."""
        count, k = self.indices.shape
        indptr = np.arange(count + 1, dtype=np.int32) * np.int32(k)
        return wrap(self.distances.ravel(), self.indices.ravel(), indptr, (count, n_rows))


def require_graph_room(n_rows: int, k: int) -> None:
    """For the lists, and the weighted and symmetric matrices that estimators make of them."""
    require_memory(80 * n_rows * k, f"a graph of {k:,} neighbours for each of {n_rows:,} rows")


def stored_like(rows: Blocks, matrix: Matrix) -> Matrix:
    """`matrix` in the dtype of `rows`, and sparse exactly if they are. It keeps its device."""
    if sp.issparse(rows):
        here = to_host(matrix)
        return beside(matrix, as_csr(here if sp.issparse(here) else sp.csr_array(here), rows.dtype))
    return row_major(densified(matrix), rows.dtype)


def _directions(rows: Matrix) -> Matrix:
    """Unit rows. A last column marks those of zeros, which are then orthogonal to all others."""
    squares = squared_norms(rows)
    is_zero = (squares == 0).astype(rows.dtype)[:, None]
    lengths = np.sqrt(np.where(squares > 0, squares, 1)).astype(rows.dtype)
    if isinstance(rows, sp.csr_array):
        unit = with_values(rows, rows.data / np.repeat(lengths, np.diff(rows.indptr)))
        joined = sp.hstack([to_host(unit), sp.csr_array(to_host(is_zero))], "csr")
        return beside(rows, as_csr(joined))
    marked = aligned_empty((len(rows), rows.shape[1] + 1), rows.dtype, like=rows)
    np.divide(rows, lengths[:, None], out=marked[:, :-1])
    marked[:, -1:] = is_zero
    return marked


def _safe_unit(rows: Matrix) -> float:
    """1, or the power of two that keeps squares of such values from overflow and underflow."""
    exponent = typical_exponent(rows.data[:, None] if isinstance(rows, sp.csr_array) else rows)
    limit = np.finfo(rows.dtype).maxexp
    return 2.0 ** min(exponent, limit - 1) if abs(exponent) > limit // 4 else 1.0


def checks_rows(rows: object, metric: Metric, queries: Blocks) -> bool:
    """Whether the core's search itself refuses rows that are not finite. For a few queries, a pass
    of its own would double the time."""
    are_few = queries is not None and queries.shape[0] <= FEW_QUERIES
    return are_few and type(rows) is np.ndarray and metric == "euclidean"


class NeighborIndex:
    """Rows from `as_features`, ready to be searched many times. Use it inside `threads`.

    The first search builds the structure that the later ones use. `n_queries` tells it that only
    so many will ever come. The search runs on the rows' device, and queries are brought there.
    """

    def __init__(
        self, rows: Matrix, metric: Metric = "euclidean", n_queries: int | None = None
    ) -> None:
        self.metric, self.n_queries, self.unit = metric, n_queries, _safe_unit(rows)
        self.rows = self._prepare(rows)
        self._searches: dict[int, Search] = {}
        self._copies: dict[int, tuple[np.ndarray, np.ndarray] | None] = {}

    def _prepare(self, rows: Matrix) -> Matrix:
        if self.unit != 1:
            unit, is_sparse = rows.dtype.type(self.unit), isinstance(rows, sp.csr_array)
            rows = with_values(rows, rows.data / unit) if is_sparse else rows / unit
        return _directions(rows) if self.metric == "cosine" else rows

    def nearest(
        self, k: int, queries: Matrix | None = None, rng: np.random.Generator | None = None
    ) -> Neighbors:
        """As `search`, with infinite distances where rows run out. `rng` allows approximation."""
        if k not in self._copies:
            # Ties go to the lower index, so later copies of a row are nobody's neighbours.
            is_brief = self.n_queries is not None and self.n_queries <= FEW_QUERIES
            self._copies[k] = None if is_brief else spare_copies(self.rows, k + 1)
        kept, places = self._copies[k] or (None, None)
        indices, squared = self._lists(k, kept, queries, rng)[:2]
        if kept is not None:
            asked = places if queries is None else slice(None)
            indices, squared = kept[indices][asked], squared[asked]
        return Neighbors(indices, self._distances(squared))

    def _lists(
        self,
        k: int,
        kept: np.ndarray | None,
        queries: Matrix | None,
        rng: np.random.Generator | None,
    ) -> Lists:
        if k not in self._searches:
            rows = self.rows if kept is None else take_rows(self.rows, kept)
            if rng and isinstance(rows, np.ndarray) and approximation_pays(rows, k):
                return approximate_lists(rows, k, rng)
            self._searches[k] = exact_search(rows, k, self.n_queries)
        exact = self._searches[k]
        asking, first_query = exact.rows, 0
        if queries is not None:
            asking, first_query = stored_like(asking, self._prepare(beside(asking, queries))), -1
        lists = beside(asking, empty_lists(asking.shape[0], k, asking.dtype, first_query))
        exact.improve(asking, lists)
        return to_host(lists)

    def _distances(self, squared: np.ndarray) -> np.ndarray:
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared) * self.unit

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance from row first[e] to row second[e], for each e."""
        gaps = self.rows[first] - self.rows[second]
        return self._distances((gaps * gaps).sum(axis=1))

    def search(self, k: int, queries: Blocks = None) -> Neighbors:
        """The `k` nearest rows of each query; without queries, of each row, itself left out."""
        return Neighbors(*stack_blocks(self.nearest, k, queries)).checked()

    def graph(
        self, k: int, approximate: bool | Literal["auto"] = "auto", random_state: Seed = 0
    ) -> sp.csr_array:
        """The rows' own graph, nearest first. It is exact wherever that is about as quick."""
        n_rows = self.rows.shape[0]
        wanted = n_rows >= APPROXIMATE_ROWS if approximate == "auto" else approximate
        rng = generator(random_state) if wanted else None
        return self.nearest(k, rng=rng).checked().to_graph(n_rows)
