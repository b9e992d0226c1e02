"""What a recommender remembers of its training data, and how new rows join it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base import Estimator, derived
from .._progress import warn
from ..data.columns import as_values
from ..data.ids import IdIndex
from ..data.ratings import Ratings, as_ratings
from ..data.sparse import entry_rows, from_pairs, merged, resized
from ..solvers.blocks import sum_blocks, transpose_blocks
from .top_lists import as_id_list

# Models work in float32, which must hold the squares of ratings and their sums.
_LARGEST_VALUE = 1e15


def _range_of(values: np.ndarray) -> np.ndarray:
    limits = np.array([values.min(), values.max()], np.float64)
    if not np.abs(limits).max() <= _LARGEST_VALUE:
        raise ValueError(f"ratings must lie within ±{_LARGEST_VALUE:g}; got {limits.tolist()}")
    return limits


def _column_counts(ratings: sp.csr_array) -> np.ndarray:
    return np.bincount(ratings.indices, minlength=ratings.shape[1])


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
        return self._history if self._dismissed is None else merged(self._history, self._dismissed)

    @derived
    def _popularity(self) -> np.ndarray:
        """Each item's number of users."""
        return sum_blocks(_column_counts, self._history).astype(np.float32)

    def _matrices(
        self, users: np.ndarray, items: np.ndarray, values: np.ndarray, n_users: int, times: Any
    ) -> tuple[sp.csr_array, sp.csr_array | None]:
        """(history, dismissed) for these rows."""
        shape = (n_users, len(self._item_index))
        if self.predicts_ratings:
            return from_pairs(
                users, items, np.asarray(values, np.float32), shape, "last", times
            ), None
        counts = np.maximum(values, 0, dtype=np.float32)
        if (min_rating := getattr(self, "min_rating", None)) is None:
            return from_pairs(users, items, counts, shape, "sum"), None
        liked = values >= min_rating
        history, dismissed = (
            from_pairs(users[rows], items[rows], counts[rows], shape, "sum")
            for rows in (liked, ~liked)
        )
        return history, dismissed

    def _checked_range(self, ratings: Ratings) -> np.ndarray:
        name = type(self).__name__
        if self.predicts_ratings and not ratings.has_values:
            raise ValueError(
                f"{name} predicts ratings, but the data has none; clicks need ImplicitALS or EASE"
            )
        if getattr(self, "min_rating", None) is not None and not ratings.has_values:
            raise ValueError("min_rating needs ratings, but the data has only clicks")
        return _range_of(ratings.values)

    def _remember(self, X: Any, y: Any) -> None:
        """The first step of every fit."""
        ratings = as_ratings(X, y)
        if not len(ratings):
            raise ValueError(f"cannot fit {type(self).__name__}: the data has no rows")
        self.rating_range_ = self._checked_range(ratings)
        self._user_index, self._item_index = ratings.user_index, ratings.item_index
        self._history, self._dismissed = self._matrices(
            ratings.user_codes, ratings.item_codes, ratings.values, ratings.n_users, ratings.times
        )
        if not self._history.nnz:
            raise ValueError(
                f"min_rating is above every rating; the highest is {ratings.values.max()}"
            )
        if self.predicts_ratings and (repeats := len(ratings) - self._history.nnz):
            warn(f"{repeats:,} repeated user-item pairs; the latest rating of each is kept")

    def _add_ids(self, users: Any = (), items: Any = ()) -> None:
        """Append any new ids, with empty histories."""
        self._user_index = self._user_index.extended(users) if len(users) else self._user_index
        self._item_index = self._item_index.extended(items) if len(items) else self._item_index
        shape = (len(self._user_index), len(self._item_index))
        self._history = resized(self._history, shape)
        if self._dismissed is not None:
            self._dismissed = resized(self._dismissed, shape)
        self._derived.clear()

    def _remember_more(self, ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
        """Merge new rows in, and return the users and items that they touch."""
        limits = np.concatenate([self.rating_range_, self._checked_range(ratings)])
        self.rating_range_ = np.array([limits.min(), limits.max()])
        self._add_ids(ratings.user_index, ratings.item_index)
        users = self._user_index.lookup(ratings.user_index)[ratings.user_codes]
        items = self._item_index.lookup(ratings.item_index)[ratings.item_codes]
        history, dismissed = self._matrices(
            users, items, ratings.values, len(self._user_index), ratings.times
        )
        self._history = merged(self._history, history, "last" if self.predicts_ratings else "sum")
        if dismissed is not None:
            known = self._dismissed
            self._dismissed = dismissed if known is None else merged(known, dismissed)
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
            return self._matrices(users, items[known], values[known], 1, None)
        least = getattr(self, "min_rating", None)
        liked = 1 if not self.predicts_ratings and least is None else self.rating_range_[1]
        return self._matrices(users, items[known], np.full(len(users), liked), 1, None)
