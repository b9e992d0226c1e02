"""The caller's filters, read into a request for top-n lists."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from ..._ops.csr import from_pairs, select_rows
from ..._ops.ratings.top_lists import Request
from ...data.ids import IdIndex
from ...data.ratings import Ratings, as_ratings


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


def read_request(
    n: int, exclude: Any, candidates: Any, askers: np.ndarray | None, item_index: IdIndex
) -> Request:
    """The request of the ids in `askers`. Without askers, a table of pairs counts as its items."""
    blocked = allowed = available = None
    if candidates is not None:
        allowed, available = _read_filter(candidates, askers, item_index)
    if exclude is not None:
        blocked, excluded = _read_filter(exclude, askers, item_index)
        if excluded is not None:
            available = ~excluded if available is None else available & ~excluded
    most = len(item_index) if available is None else np.count_nonzero(available)
    if allowed is not None:
        most = min(most, np.diff(allowed.indptr).max(initial=0))
    return Request(int(min(n, most)), blocked, allowed, available)
