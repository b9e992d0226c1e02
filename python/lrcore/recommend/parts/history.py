"""What a recommender remembers of its training data, and how new rows join it."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import (
    Blocks,
    collect_blocks,
    map_blocks,
    resize_blocks,
    row_offsets,
    split_like,
    sum_blocks,
    transpose_blocks,
    whole,
)
from ..._linalg.robust import WILD, isolated_values
from ..._ops.csr import as_csr, column_counts, entry_rows, from_pairs, merged, with_values
from ..._runtime.progress import warn
from ...data.ids import IdIndex
from ...data.pairs import Given
from ...data.ratings import Ratings
from ...data.selection import Visit
from ...data.table import Rows, Table
from ...evaluation.measures import are_likes
from .recency import LEAST_WEIGHT, Decay

# The saved attributes of a recommender that hold the fields of `History`, in their order.
HISTORY_STATE = {
    "_user_index": "ids[users]",
    "_item_index": "ids[items]",
    "_history": "csr32[users, items]",
    "_dismissed": "csr32[users, items]?",
    "rating_range_": "float64[2]",
}
# Models work in float32, which must hold the squares of ratings and their sums.
_LARGEST_VALUE = 1e15


def _range_of(values: np.ndarray) -> np.ndarray:
    limits = np.array([values.min(), values.max()], np.float64)
    if not np.abs(limits).max() <= _LARGEST_VALUE:
        raise ValueError(f"ratings must lie within ±{_LARGEST_VALUE:g}; got {limits.tolist()}")
    return limits


def _wild_rows(rows: Rows, first_user: int) -> list[tuple[int, int, int, float]]:
    """The row, user, item and value of the first rating that is far from all the others."""
    return [
        (at, first_user + rows.users[at], rows.items[at], rows.values[at])
        for at in isolated_values(rows.values)[:1]
    ]


def _wild_rating(row: int | None, user: object, item: object, value: float) -> ValueError:
    place = "" if row is None else f" in row {row:,}"
    return ValueError(
        f"the rating {value:g}{place} (user {str(user)!r}, item {str(item)!r}) is far outside the "
        "scale of all the others, and would spoil the model. Correct it or leave it out; if it "
        "marks a missing rating, read_ratings takes missing="
    )


def _matrices(
    rows: Rows, n_items: int, reading: "Reading", all_liked: bool
) -> tuple[sp.csr_array, sp.csr_array | None]:
    """(history, dismissed). A ranker's row is a like from `min_rating` up; by default, above 0."""
    users, items, values, times, n_users = rows
    shape = (n_users, n_items)
    if reading.predicts_ratings:
        return from_pairs(users, items, np.asarray(values, np.float32), shape, "last", times), None
    if reading.keeps_counts:
        counts = np.maximum(values, 0, dtype=np.float32)
    else:
        counts = np.ones(len(users), np.float32)
    if reading.decay:
        counts *= reading.decay.weights(times)

    def matrix(kept: np.ndarray | slice) -> sp.csr_array:
        pairs = users[kept], items[kept], counts[kept], shape
        if reading.keeps_counts:
            return from_pairs(*pairs, "sum")
        return from_pairs(*pairs, "last", counts[kept] if reading.decay else None)

    if all_liked:
        return matrix(np.s_[:]), None
    liked = are_likes(values, reading.min_rating)
    return matrix(liked), matrix(~liked)


def _column_weights(history: sp.csr_array) -> np.ndarray:
    """Each item's sum of weights, to which one user adds at most 1."""
    return np.bincount(history.indices, np.minimum(history.data, 1), history.shape[1])


def _joined(old: sp.csr_array, new: sp.csr_array, reading: "Reading", aging: float) -> sp.csr_array:
    """`old`, whose weights time has multiplied by `aging`, with the entries of `new`."""
    if aging < 1:
        old = with_values(old, np.maximum(old.data * aging, np.minimum(old.data, LEAST_WEIGHT)))
    if reading.keeps_counts:
        return merged(old, new, "sum")
    return as_csr(old.maximum(new)) if reading.decay else merged(old, new, "last")


class History(NamedTuple):
    """The ids, and `matrix`, the float32 users × items matrix that a model learns from.

    Each stored entry of a ranker's matrix is an interaction. It holds the weight of the pair's
    latest event, which is 1 without a half-life; or, if the ranker keeps counts, their sum under
    those weights. Rows that are no likes go to `dismissed`: they count as seen, and teach nothing.
    """

    user_index: IdIndex
    item_index: IdIndex
    matrix: Blocks
    dismissed: Blocks
    rating_range: np.ndarray

    def with_ids(self, users: Given = (), items: Given = ()) -> "History":
        """With any new ids appended, whose histories are empty."""
        users = self.user_index.extended(users) if len(users) else self.user_index
        items = self.item_index.extended(items) if len(items) else self.item_index
        matrix, dismissed = (
            None if old is None else resize_blocks(old, (len(users), len(items)))
            for old in (self.matrix, self.dismissed)
        )
        return History(users, items, matrix, dismissed, self.rating_range)


class News(NamedTuple):
    """What an `update` brought."""

    ratings: Ratings
    touched: tuple[np.ndarray, np.ndarray]  # the users and the items that have new entries
    earlier: Blocks  # the matrix without them, in its new shape

    @classmethod
    def of_ids(cls, history: History) -> "News":
        """No rows: the history has only gained ids."""
        nobody = np.empty(0, np.int32)
        return cls(Ratings(nobody, nobody), (nobody, nobody), history.matrix)


class Reading(NamedTuple):
    """How a model reads rows into a `History`."""

    model_name: str
    predicts_ratings: bool
    min_rating: float | None
    keeps_counts: bool = False
    decay: Decay | None = None

    def _matrices(self, rows: Blocks, n_items: int, values: np.ndarray) -> tuple[Blocks, Blocks]:
        """(matrix, dismissed) for these `Rows`, the least of whose values is among `values`."""
        keeps_all = self.predicts_ratings or are_likes(values, self.min_rating).all()
        both = map_blocks(_matrices, rows, n_items, self, keeps_all)
        dismissed = None if keeps_all else map_blocks(itemgetter(1), both)
        return map_blocks(itemgetter(0), both), dismissed

    def _check_values(self, has_values: bool) -> None:
        if self.predicts_ratings and not has_values:
            raise ValueError(
                f"{self.model_name} predicts ratings, but the data has none; "
                "clicks need a ranker, such as LinearRanker"
            )
        if self.min_rating is not None and not has_values:
            raise ValueError("min_rating needs ratings, but the data has only clicks")

    def first(self, table: Table) -> History:
        """The history that a fit starts from."""
        if not table.n_rows:
            raise ValueError(f"cannot fit {self.model_name}: the data has no rows")
        self._check_values(table.has_values)
        limits = _range_of(table.extremes)
        if self.predicts_ratings:
            for found in collect_blocks(_wild_rows, table.rows, row_offsets(table.rows)):
                for row, user, item, value in found:
                    ids = table.user_index.ids[user], table.item_index.ids[item]
                    # An exchange between workers loses the rows' order.
                    raise _wild_rating(row if isinstance(table.rows, Rows) else None, *ids, value)
        matrix, dismissed = self._matrices(table.rows, len(table.item_index), table.extremes)
        n_entries = sum_blocks(attrgetter("nnz"), matrix)
        if not n_entries:
            line = "min_rating is above every rating"
            if self.min_rating is None:
                line = "values of 0 or less are dislikes, unless min_rating says otherwise"
            raise ValueError(
                f"{self.model_name} has no likes to learn: {line}; the highest is {limits[1]:g}"
            )
        if self.predicts_ratings and (repeats := table.n_rows - n_entries):
            warn(f"{repeats:,} repeated user-item pairs; the latest rating of each is kept")
        return History(table.user_index, table.item_index, matrix, dismissed, limits)

    def more(self, history: History, ratings: Ratings, since: Decay | None) -> tuple[History, News]:
        """The history with new rows merged in. Its weights were those at the time `since`."""
        self._check_values(ratings.has_values)
        limits = _range_of(np.append(history.rating_range, ratings.values))
        low, high = history.rating_range
        if self.predicts_ratings and low < high:
            wild = abs(ratings.values - (low + high) / 2) > WILD * (high - low)
            for row in np.flatnonzero(wild)[:1]:
                raise _wild_rating(row, ratings.users[row], ratings.items[row], ratings.values[row])
        users, items, old, dismissed, _ = history.with_ids(ratings.user_index, ratings.item_index)
        rows = Rows(*ratings.codes_in(users, items), ratings.values, ratings.times, len(users))
        new, below = self._matrices(rows, len(items), ratings.values)
        aging = self.decay.weights(np.array([since.latest]))[0] if self.decay and since else 1
        matrix = map_blocks(_joined, old, split_like(old, new), self, aging)
        if below is not None:
            below = split_like(old, below)
            dismissed = below if dismissed is None else map_blocks(merged, dismissed, below)
        news = News(ratings, (np.unique(entry_rows(new)), np.unique(new.indices)), old)
        return History(users, items, matrix, dismissed, limits), news

    def stranger(
        self, history: History, visit: Visit
    ) -> tuple[sp.csr_array, sp.csr_array | None, Rows]:
        """(matrix, dismissed, the matrix's events in order) of a new user, who likes bare items."""
        ids, values, times = visit
        items = history.item_index.lookup(ids)
        known = items >= 0
        if not known.all():
            warn(
                f"{np.count_nonzero(~known):,} of the {len(items):,} items are unknown, and ignored"
            )
        if values is not None and len(values):
            _range_of(values)
        else:
            clicks = not self.predicts_ratings and self.min_rating is None
            values = np.full(len(items), 1 if clicks else history.rating_range[1])
        users = np.zeros(np.count_nonzero(known), np.int32)
        times = None if times is None else times[known]
        rows = Rows(users, items[known], values[known], times, 1)
        reading = self._replace(decay=self.decay.until(times)) if self.decay else self
        matrix, dismissed = reading._matrices(rows, len(history.item_index), rows.values)
        if dismissed is not None:
            liked = are_likes(rows.values, self.min_rating)
            times = None if times is None else times[liked]
            rows = Rows(users[liked], rows.items[liked], rows.values[liked], times, 1)
        return matrix, dismissed, rows


@dataclass
class Activity:
    """Who used what, in the forms that fits and lists ask for. Each is made on first use."""

    history: Blocks
    dismissed: Blocks
    is_aged: bool  # whether a half-life weighs the history

    @cached_property
    def by_item(self) -> Blocks:
        """The history as items × users."""
        return transpose_blocks(self.history)

    @cached_property
    def seen(self) -> Blocks:
        if self.dismissed is None:
            return self.history
        return map_blocks(merged, self.history, self.dismissed)

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's number of users."""
        return sum_blocks(column_counts, self.history).astype(np.float32)

    @cached_property
    def recent_use(self) -> np.ndarray:
        """The same, with each user at the weight that any half-life leaves them."""
        if not self.is_aged:
            return self.popularity
        return sum_blocks(_column_weights, self.history).astype(np.float32)

    @cached_property
    def usage_scales(self) -> np.ndarray:
        """What brings each item's column of ones to length 1."""
        return 1 / np.sqrt(np.maximum(self.popularity, 1))

    @cached_property
    def unit_usage(self) -> sp.csr_array:
        history = whole(self.history)
        return with_values(history, self.usage_scales[history.indices])
