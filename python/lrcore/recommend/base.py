"""The interface of every recommender. Subclasses work in indices and never see an id."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .. import metrics
from .._linalg.blocks import Partitioned, on_cluster, row_offsets, stack_blocks, whole
from .._ops.csr import merged, with_values, wrap
from .._runtime.backend import kernels
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .._runtime.rules import integer, one_of
from ..base.estimator import derived, fitting, updating, using
from ..data.ids import IdIndex, factorize
from ..data.ratings import as_ratings, pair_codes
from .parts.filters import Filters, TopLists, as_id_list, read_filters
from .parts.history import HistoryKeeper, rows_of
from .parts.results import Recommendations

_LIST_LENGTH = integer(1)
_UNKNOWN = one_of("raise", "popular")


def _find(
    index: IdIndex, ids: Any, role: str, hint: str | None = ""
) -> tuple[np.ndarray, np.ndarray]:
    """The ids' positions, and the ids. Unknown ones raise, or with `hint=None` get −1."""
    ids = as_id_list(ids)
    codes = index.lookup(ids)
    if codes.min(initial=0) >= 0:
        return codes, index.ids[codes]
    distinct, positions = factorize(ids, f"{role} id")
    if hint is not None:
        unknown = distinct.ids[np.unique(positions[codes < 0])].tolist()
        more = f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else ""
        raise UnknownIdError(f"unknown {role} {', '.join(map(repr, unknown[:5]))}{more}{hint}")
    index = index.extended(distinct)
    return codes, index.ids[index.lookup(distinct)[positions]]


class UnknownIdError(KeyError, ValueError):
    """An id that the model has not seen."""

    __str__ = ValueError.__str__


class Recommender(HistoryKeeper, ABC):
    """Fits, predicts, recommends and updates in the caller's own ids."""

    @abstractmethod
    def _fit(self) -> None:
        """Learn from `_history`."""

    @abstractmethod
    def _update(self, users: np.ndarray, items: np.ndarray) -> None:
        """Solve these users and items again. `_history` has their new rows, and may have grown."""

    @abstractmethod
    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The unclipped score of each pair; −1 is an unknown user or item."""

    @abstractmethod
    def _rank(self, users: np.ndarray, lists: TopLists) -> None:
        """Fill `lists` for these known users, by the scores of `_predict`."""

    @abstractmethod
    def _rank_new(self, history: sp.csr_array, lists: TopLists) -> None:
        """Fill `lists` for a user who is known only by this row."""

    def _rank_similar(self, items: np.ndarray, lists: TopLists) -> None:
        """Fill `lists` with items like these: by default, by the cosine of who used them."""
        queries = rows_of(self._by_item, items)
        weights = np.repeat(self._usage_scales[items], np.diff(queries.indptr))
        kernels.top_sparse_products(with_values(queries, weights), self._unit_usage, lists)

    def _contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        """What each entry of the user's `history` adds to the item's score."""
        raise NotImplementedError(
            f"{type(self).__name__} cannot explain: its scores are not sums over a user's history"
        )

    @derived
    def _usage_scales(self) -> np.ndarray:
        return 1 / np.sqrt(np.maximum(self._popularity, 1))

    @derived
    def _unit_usage(self) -> sp.csr_array:
        history = whole(self._history)
        return with_values(history, self._usage_scales[history.indices])

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from Ratings, a dataframe, a file, a sparse matrix, or id pairs and `y`."""
        self._remember(X, y)
        self._fit()
        return self

    @updating
    def update(self, X: Any, y: Any = None) -> Self:
        """Take in new rows, and solve again the users and items that they touch.

        New ids are added. A new rating replaces the old one, and a ranker adds counts.
        Parameters that `fit` chose are kept, so refit once much of the data is new.
        """
        ratings = as_ratings(X, y)
        if len(ratings):
            self._update(*self._remember_more(ratings))
        return self

    def _pairs(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        users, items = pair_codes(X, self._user_index, self._item_index)
        if unknown := np.count_nonzero((users | items) < 0):
            warn(
                f"{unknown:,} of {len(users):,} rows have an unknown user or item; "
                "they are predicted from the biases that are known"
            )
        return users, items

    def _clipped(self, scores: np.ndarray) -> np.ndarray:
        scores = scores.astype(np.float64, copy=False)
        return np.clip(scores, *self.rating_range_) if self.predicts_ratings else scores

    @using
    def predict(self, X: Any) -> np.ndarray:
        """One value per row: a rating within the training range, or a ranker's score."""
        if on_cluster(X):
            from ..distributed.collections import map_frame

            return map_frame(self._without_partitions().predict, X)
        return self._predict_codes(*self._pairs(X))

    @using
    def _predict_codes(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._clipped(self._predict(users, items))

    def score(self, X: Any, y: Any = None) -> float:
        """Negated RMSE for a rating predictor, and NDCG@10 for a ranker."""
        if not self.predicts_ratings:
            return metrics.scorer("ndcg", n=10)(self, X, y)
        return metrics.scorer("rmse")(self, X, y)

    @using
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        exclude_seen: bool = True,
        exclude: Any = None,
        candidates: Any = None,
        unknown: str = "raise",
    ) -> Recommendations:
        """The `n` best items for one user, several, or all; fewer where fewer are left.

        `exclude` and `candidates` take item ids, or a table of (user, item) pairs. An unknown user
        raises `UnknownIdError`, or with `unknown="popular"` gets the most used items.
        """
        _UNKNOWN.check("unknown", unknown)
        if users is None:
            filters = read_filters(exclude, candidates, self.user_ids_, self._item_index)
            return self._result(self._rank_everyone(filters, n, exclude_seen), self.user_ids_)
        hint = '; use recommend_new, or unknown="popular"' if unknown == "raise" else None
        codes, askers = _find(self._user_index, users, "user", hint)
        filters = read_filters(exclude, candidates, askers, self._item_index)
        if exclude_seen:
            filters = filters.blocking(rows_of(self._seen, codes))
        lists = self._empty_lists(filters, len(codes), n)
        if codes.min(initial=0) >= 0:
            self._rank(codes, lists)
            return self._result(lists, askers)
        for rows, rank in ((codes >= 0, self._rank), (codes < 0, self._rank_popular)):
            part = filters.for_rows(np.flatnonzero(rows)).empty_lists(
                rows.sum(), lists.items.shape[1]
            )
            rank(codes[rows], part)
            lists.items[rows], lists.scores[rows] = part.items, part.scores
        return self._result(lists, askers)

    @using
    def recommend_new(
        self,
        history: Any,
        n: int = 10,
        exclude_seen: bool = True,
        exclude: Any = None,
        candidates: Any = None,
    ) -> Recommendations:
        """The `n` best items for someone outside the model, which is left unchanged.

        `history` maps items to ratings or counts, or lists items: each is then one click, or the
        highest rating. Without a known item, the most used items are returned.
        """
        row, dismissed = self._new_history(history)
        filters = read_filters(exclude, candidates, None, self._item_index)
        if exclude_seen:
            filters = filters.blocking(row if dismissed is None else merged(row, dismissed))
        lists = self._empty_lists(filters, 1, n)
        (self._rank_new if row.nnz else self._rank_popular)(row, lists)
        return self._result(lists, np.array([None]))

    @using
    def similar_items(
        self, items: Any = None, n: int = 10, exclude: Any = None, candidates: Any = None
    ) -> Recommendations:
        """The `n` items most like each of these (or of all), never the item itself."""
        codes, askers = _find(self._item_index, self.item_ids_ if items is None else items, "item")
        starts = np.arange(len(codes) + 1, dtype=np.int32)
        shape = (len(codes), len(self._item_index))
        themselves = wrap(np.ones(len(codes), np.float32), codes, starts, shape)
        filters = read_filters(exclude, candidates, askers, self._item_index).blocking(themselves)
        lists = self._empty_lists(filters, len(codes), n)
        self._rank_similar(codes, lists)
        return self._result(lists, askers, "query")

    @using
    def explain(self, user: Any, item: Any, n: int = 5) -> Recommendations:
        """The `n` items in the user's history that add most to the item's score, and how much."""
        _LIST_LENGTH.check("n", n)
        users, askers = _find(self._user_index, [user], "user")
        items, _ = _find(self._item_index, [item], "item")
        history = rows_of(self._history, users)
        parts = self._contributions(int(users[0]), history, int(items[0]))
        best = np.argsort(-parts, kind="stable")[None, :n]
        return self._result(TopLists(None, None, None, history.indices[best], parts[best]), askers)

    def _rank_everyone(self, filters: Filters, n: int, exclude_seen: bool) -> TopLists:
        length, seen = self._list_length(filters, len(self._user_index), n), self._seen
        model = self._without_partitions() if isinstance(seen, Partitioned) else self
        options = (row_offsets(seen), filters, length, exclude_seen)
        return TopLists(None, None, None, *stack_blocks(model._rank_block, seen, *options))

    def _rank_block(
        self, seen: sp.csr_array, first: int, filters: Filters, length: int, exclude_seen: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        users = np.arange(first, first + seen.shape[0], dtype=np.int32)
        filters = filters.for_rows(users)
        lists = (filters.blocking(seen) if exclude_seen else filters).empty_lists(
            len(users), length
        )
        self._rank(users, lists)
        return lists.items, lists.scores

    def _rank_popular(self, _: Any, lists: TopLists) -> None:
        ones = np.ones((len(lists.items), 1), np.float32)
        kernels.top_products(ones, self._popularity[:, None], lists)

    def _list_length(self, filters: Filters, n_lists: int, n: int) -> int:
        _LIST_LENGTH.check("n", n)
        length = filters.longest_list(n, len(self._item_index))
        require_memory(40 * n_lists * length, f"{n_lists:,} lists of {length:,} items")
        return length

    def _empty_lists(self, filters: Filters, n_lists: int, n: int) -> TopLists:
        return filters.empty_lists(n_lists, self._list_length(filters, n_lists, n))

    def _result(self, lists: TopLists, askers: np.ndarray, column: str = "user") -> Recommendations:
        listed = lists.items >= 0
        rows, places = listed.nonzero()
        items, scores = lists.items[listed], lists.scores[listed].astype(np.float64)
        return Recommendations(rows, items, scores, places + 1, askers, self._item_index, column)
