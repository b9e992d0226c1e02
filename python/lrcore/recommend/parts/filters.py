"""A request for top-n lists as kernels take it: the caller's filters, and room for the result."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from ..._ops.csr import from_pairs, merged, select_rows
from ...data.ids import IdIndex
from ...data.ratings import Ratings, as_ratings


class TopLists(NamedTuple):
    """Mirrors the C++ struct. A kernel fills `items` (−1 after a list's end) and `scores`."""

    blocked: sp.csr_array | None
    allowed: sp.csr_array | None
    available: np.ndarray | None
    items: np.ndarray
    scores: np.ndarray


class Filters(NamedTuple):
    """What may be listed: pairs have one row per list, and `available` one flag per item."""

    blocked: sp.csr_array | None = None
    allowed: sp.csr_array | None = None
    available: np.ndarray | None = None

    def blocking(self, pairs: sp.csr_array) -> "Filters":
        return self._replace(blocked=pairs if self.blocked is None else merged(pairs, self.blocked))

    def for_rows(self, rows: np.ndarray) -> "Filters":
        blocked, allowed = (
            None if pairs is None else select_rows(pairs, rows) for pairs in self[:2]
        )
        return Filters(blocked, allowed, self.available)

    def longest_list(self, n: int, n_items: int) -> int:
        most = n_items if self.available is None else np.count_nonzero(self.available)
        if self.allowed is not None:
            most = min(most, np.diff(self.allowed.indptr).max(initial=0))
        return int(min(n, most))

    def empty_lists(self, n_lists: int, length: int) -> TopLists:
        shape = (n_lists, length)
        return TopLists(*self, np.empty(shape, np.int32), np.empty(shape, np.float32))


def as_id_list(ids: Any) -> Any:
    """One id, or any collection of them, as something that `IdIndex.lookup` takes."""
    if isinstance(ids, str | bytes) or not hasattr(ids, "__iter__"):
        return [ids]
    if isinstance(ids, np.ndarray):
        return np.atleast_1d(ids)
    return ids if hasattr(ids, "__array__") else list(ids)


def _pairs_or_ids(given: Any) -> Any:
    if nw.dependencies.is_into_dataframe(given):
        table = nw.from_native(given, eager_only=True)
        if len(table.columns) == 1:
            return table.get_column(table.columns[0]).to_native()
    elif not (isinstance(given, Ratings) or sp.issparse(given)):
        given = as_id_list(given)
        first = given[0] if isinstance(given, list | np.ndarray) and len(given) else None
        if not isinstance(first, tuple | list | np.ndarray):
            return given
    return as_ratings(given, ids_only=True)


def _read_filter(
    given: Any, askers: np.ndarray | None, item_index: IdIndex
) -> tuple[sp.csr_array | None, np.ndarray | None]:
    """Either pairs, one row per asker, or a flag per item. Unknown ids match nothing."""
    given = _pairs_or_ids(given)
    if isinstance(given, Ratings):
        items = item_index.lookup(given.item_index)[given.item_codes]
        if askers is not None:
            known = items >= 0
            ones = np.ones(np.count_nonzero(known), np.float32)
            shape = (given.n_users, len(item_index))
            pairs = from_pairs(given.user_codes[known], items[known], ones, shape)
            return select_rows(pairs, given.user_index.lookup(askers)), None
    else:
        items = item_index.lookup(given)
    flags = np.zeros(len(item_index) + 1, bool)
    flags[items] = True
    return None, flags[:-1]


def read_filters(
    exclude: Any, candidates: Any, askers: np.ndarray | None, item_index: IdIndex
) -> Filters:
    """Filters for the ids in `askers`. Without askers, a table of pairs counts as its items."""
    blocked = allowed = available = None
    if candidates is not None:
        allowed, available = _read_filter(candidates, askers, item_index)
    if exclude is not None:
        blocked, excluded = _read_filter(exclude, askers, item_index)
        if excluded is not None:
            available = ~excluded if available is None else available & ~excluded
    return Filters(blocked, allowed, available)
