"""What a recommender remembers of its training data, and how new rows join it."""

from collections.abc import Mapping
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import (
    Partitioned,
    map_blocks,
    resize_blocks,
    split_like,
    sum_blocks,
    take_rows,
    transpose_blocks,
)
from ..._ops.csr import as_csr, column_counts, entry_rows, from_pairs, merged, select_rows
from ..._runtime.progress import warn
from ...base.estimator import Estimator, derived
from ...data.columns import as_values
from ...data.ids import IdIndex
from ...data.ratings import Ratings
from ...data.table import Rows
from .filters import as_id_list
from .sources import training_table

# Models work in float32, which must hold the squares of ratings and their sums.
_LARGEST_VALUE = 1e15


def _range_of(values: np.ndarray) -> np.ndarray:
    limits = np.array([values.min(), values.max()], np.float64)
    if not np.abs(limits).max() <= _LARGEST_VALUE:
        raise ValueError(f"ratings must lie within ±{_LARGEST_VALUE:g}; got {limits.tolist()}")
    return limits


def _matrices(
    rows: Rows, n_items: int, predicts_ratings: bool, min_rating: float | None
) -> tuple[sp.csr_array, sp.csr_array | None]:
    users, items, values, times, n_users = rows
    shape = (n_users, n_items)
    if predicts_ratings:
        return from_pairs(users, items, np.asarray(values, np.float32), shape, "last", times), None
    counts = np.maximum(values, 0, dtype=np.float32)
    if min_rating is None:
        return from_pairs(users, items, counts, shape, "sum"), None
    liked = values >= min_rating
    history, dismissed = (
        from_pairs(users[kept], items[kept], counts[kept], shape, "sum") for kept in (liked, ~liked)
    )
    return history, dismissed


def rows_of(matrix: Any, rows: np.ndarray) -> sp.csr_array:
    """These rows of a local or partitioned history; −1 gives an empty one."""
    if isinstance(matrix, Partitioned):
        matrix = as_csr(take_rows(matrix, np.maximum(rows, 0)))
        rows = np.where(rows < 0, -1, np.arange(len(rows)))
    return select_rows(matrix, rows)


class HistoryKeeper(Estimator):
    """Holds the ids and `_history`, the float32 users × items matrix that the model learns from.

    A ranker's history has counts of at least 0, and each stored entry is an interaction. Rows below
    its `min_rating` go to `_dismissed` instead: they count as seen, and teach nothing.
    """

    predicts_ratings = True
    _state = {
        "_user_index": "ids[users]",
        "_item_index": "ids[items]",
        "_history": "csr32[users, items]",
        "_dismissed": "csr32[users, items]?",
        "rating_range_": "float64[2]",
    }
    _user_index: IdIndex
    _item_index: IdIndex
    _history: Any
    _dismissed: Any
    rating_range_: np.ndarray

    @property
    def user_ids_(self) -> np.ndarray:
        return self._user_index.ids

    @property
    def item_ids_(self) -> np.ndarray:
        return self._item_index.ids

    @derived
    def _by_item(self) -> Any:
        """The history as items × users."""
        return transpose_blocks(self._history)

    @derived
    def _seen(self) -> Any:
        if self._dismissed is None:
            return self._history
        return map_blocks(merged, self._history, self._dismissed)

    @derived
    def _popularity(self) -> np.ndarray:
        """Each item's number of users."""
        return sum_blocks(column_counts, self._history).astype(np.float32)

    def _matrices(self, rows: Any) -> tuple[Any, Any]:
        """(history, dismissed) for these `Rows`."""
        min_rating = getattr(self, "min_rating", None)
        both = map_blocks(_matrices, rows, len(self._item_index), self.predicts_ratings, min_rating)
        dismissed = None if min_rating is None else map_blocks(itemgetter(1), both)
        return map_blocks(itemgetter(0), both), dismissed

    def _check_values(self, has_values: bool) -> None:
        if self.predicts_ratings and not has_values:
            raise ValueError(
                f"{type(self).__name__} predicts ratings, but the data has none; "
                "clicks need ImplicitALS or EASE"
            )
        if getattr(self, "min_rating", None) is not None and not has_values:
            raise ValueError("min_rating needs ratings, but the data has only clicks")

    def _remember(self, X: Any, y: Any) -> None:
        """The first step of every fit."""
        name = type(self).__name__
        table = training_table(X, y, name, self._accepts_dask)
        if not table.n_rows:
            raise ValueError(f"cannot fit {name}: the data has no rows")
        self._check_values(table.has_values)
        self.rating_range_ = _range_of(table.extremes)
        self._user_index, self._item_index = table.user_index, table.item_index
        self._history, self._dismissed = self._matrices(table.rows)
        n_entries = sum_blocks(attrgetter("nnz"), self._history)
        if not n_entries:
            highest = self.rating_range_[1]
            raise ValueError(f"min_rating is above every rating; the highest is {highest:g}")
        if self.predicts_ratings and (repeats := table.n_rows - n_entries):
            warn(f"{repeats:,} repeated user-item pairs; the latest rating of each is kept")

    def _add_ids(self, users: Any = (), items: Any = ()) -> None:
        """Append any new ids, with empty histories."""
        self._user_index = self._user_index.extended(users) if len(users) else self._user_index
        self._item_index = self._item_index.extended(items) if len(items) else self._item_index
        shape = (len(self._user_index), len(self._item_index))
        self._history = resize_blocks(self._history, shape)
        if self._dismissed is not None:
            self._dismissed = resize_blocks(self._dismissed, shape)
        self._derived.clear()

    def _remember_more(self, ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
        """Merge new rows in, and return the users and items that they touch."""
        self._check_values(ratings.has_values)
        self.rating_range_ = _range_of(np.append(self.rating_range_, ratings.values))
        self._add_ids(ratings.user_index, ratings.item_index)
        users, items = ratings.codes_in(self._user_index, self._item_index)
        history, dismissed = self._matrices(
            Rows(users, items, ratings.values, ratings.times, len(self._user_index))
        )
        old, repeats = self._history, "last" if self.predicts_ratings else "sum"
        self._history = map_blocks(merged, old, split_like(old, history), repeats)
        if dismissed is not None:
            known, added = self._dismissed, split_like(old, dismissed)
            self._dismissed = added if known is None else map_blocks(merged, known, added)
        return np.unique(entry_rows(history)), np.unique(history.indices)

    def _new_history(self, given: Any) -> tuple[sp.csr_array, sp.csr_array | None]:
        """(history, dismissed) of one new user, from ratings by item or from a list of items."""
        if isinstance(given, Mapping):
            ids, values = list(given), as_values(list(given.values()))
        else:
            ids, values = as_id_list(given), None
        items = self._item_index.lookup(ids)
        known = items >= 0
        if not known.all():
            warn(
                f"{np.count_nonzero(~known):,} of the {len(items):,} items are unknown, and ignored"
            )
        users = np.zeros(np.count_nonzero(known), np.int32)
        if values is not None and len(values):
            _range_of(values)
            return self._matrices(Rows(users, items[known], values[known], None, 1))
        least = getattr(self, "min_rating", None)
        liked = 1 if not self.predicts_ratings and least is None else self.rating_range_[1]
        return self._matrices(Rows(users, items[known], np.full(len(users), liked), None, 1))
