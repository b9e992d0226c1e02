"""The interface of every recommender. Subclasses work in indices and never see an id."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .. import metrics
from .._linalg.blocks import (
    Blocks,
    Partitioned,
    map_blocks,
    on_cluster,
    row_offsets,
    stack_blocks,
    sum_blocks,
    transpose_blocks,
    whole,
)
from .._ops.csr import column_counts, merged, with_values, wrap
from .._ops.ratings.top_lists import Request, TopLists, top_products, top_sparse_products
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .._runtime.rules import integer, one_of
from ..base.estimator import Estimator, derived, fitting, updating, using
from ..data.ids import IdIndex, factorize
from ..data.ratings import as_ratings, pair_codes
from ..data.table import Table
from .parts.filters import as_id_list, read_request
from .parts.history import HISTORY_STATE, History, News, Reading, rows_of
from .parts.results import Recommendations
from .parts.scorer import Scorer
from .parts.sources import training_table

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


class Recommender(Estimator, ABC):
    """Fits, predicts, recommends and updates in the caller's own ids.

    Every recommender derives directly from this class, and gives `_fit`, `_update` and `_scorer`.
    """

    predicts_ratings = True
    _state = HISTORY_STATE
    _user_index: IdIndex
    _item_index: IdIndex
    _history: Blocks
    _dismissed: Blocks
    rating_range_: np.ndarray

    @abstractmethod
    def _fit(self) -> None:
        """Learn from `_history`."""

    @abstractmethod
    def _update(self, news: News) -> None:
        """Catch up with `_history`, which has the new rows already and may have grown."""

    @derived
    def _scorer(self) -> Scorer:
        """What answers from the fitted state."""
        raise NotImplementedError

    @property
    def user_ids_(self) -> np.ndarray:
        return self._user_index.ids

    @property
    def item_ids_(self) -> np.ndarray:
        return self._item_index.ids

    @property
    def _reading(self) -> Reading:
        min_rating = getattr(self, "min_rating", None)
        return Reading(type(self).__name__, self.predicts_ratings, min_rating)

    @derived
    def _known(self) -> History:
        return History(*(getattr(self, name) for name in HISTORY_STATE))

    def _keep_history(self, history: History) -> None:
        self.__dict__.update(zip(HISTORY_STATE, history, strict=True))
        self._derived.clear()

    def _remember(self, X: Any, y: Any) -> Table:
        """The first step of every fit. The table has what the history drops, such as times."""
        table = training_table(X, y, type(self).__name__, self._accepts_dask)
        self._keep_history(self._reading.first(table))
        return table

    @derived
    def _by_item(self) -> Blocks:
        """The history as items × users."""
        return transpose_blocks(self._history)

    @derived
    def _seen(self) -> Blocks:
        if self._dismissed is None:
            return self._history
        return map_blocks(merged, self._history, self._dismissed)

    @derived
    def _popularity(self) -> np.ndarray:
        """Each item's number of users."""
        return sum_blocks(column_counts, self._history).astype(np.float32)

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
            history, news = self._reading.more(self._known, ratings)
            self._keep_history(history)
            self._update(news)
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
        return self._clipped(self._scorer.predict(users, items))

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
            request = self._request(n, exclude, candidates, self.user_ids_)
            return self._result(self._rank_everyone(request, exclude_seen), self.user_ids_)
        hint = '; use recommend_new, or unknown="popular"' if unknown == "raise" else None
        codes, askers = _find(self._user_index, users, "user", hint)
        request = self._request(n, exclude, candidates, askers)
        if exclude_seen:
            request = request.blocking(rows_of(self._seen, codes))
        if codes.min(initial=0) >= 0:
            return self._result(self._scorer.rank(codes, request), askers)
        lists, known = self._rank_popular(len(codes), request), np.flatnonzero(codes >= 0)
        lists.items[known], lists.scores[known] = self._scorer.rank(
            codes[known], request.for_rows(known)
        )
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
        row, dismissed = self._reading.stranger(self._known, history)
        request = self._request(n, exclude, candidates, None)
        if exclude_seen:
            request = request.blocking(row if dismissed is None else merged(row, dismissed))
        lists = self._scorer.rank_new(row, request) if row.nnz else self._rank_popular(1, request)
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
        request = self._request(n, exclude, candidates, askers).blocking(themselves)
        lists = self._scorer.rank_similar(codes, request) or self._rank_by_usage(codes, request)
        return self._result(lists, askers, "query")

    @using
    def explain(self, user: Any, item: Any, n: int = 5) -> Recommendations:
        """The `n` items in the user's history that add most to the item's score, and how much."""
        _LIST_LENGTH.check("n", n)
        users, askers = _find(self._user_index, [user], "user")
        items, _ = _find(self._item_index, [item], "item")
        history = rows_of(self._history, users)
        parts = self._scorer.contributions(int(users[0]), history, int(items[0]))
        if parts is None:
            raise NotImplementedError(
                f"{type(self).__name__} cannot explain: "
                "its scores are not sums over a user's history"
            )
        best = np.argsort(-parts, kind="stable")[None, :n]
        return self._result(TopLists(history.indices[best], parts[best]), askers)

    def _request(self, n: int, exclude: Any, candidates: Any, askers: np.ndarray | None) -> Request:
        _LIST_LENGTH.check("n", n)
        request = read_request(n, exclude, candidates, askers, self._item_index)
        n_lists, length = 1 if askers is None else len(askers), request.length
        require_memory(40 * n_lists * length, f"{n_lists:,} lists of {length:,} items")
        return request

    def _rank_everyone(self, request: Request, exclude_seen: bool) -> TopLists:
        seen = self._seen
        model = self._without_partitions() if isinstance(seen, Partitioned) else self
        options = (row_offsets(seen), request, exclude_seen)
        return TopLists(*stack_blocks(model._rank_block, seen, *options))

    def _rank_block(
        self, seen: sp.csr_array, first: int, request: Request, exclude_seen: bool
    ) -> TopLists:
        users = np.arange(first, first + seen.shape[0], dtype=np.int32)
        request = request.for_rows(users)
        return self._scorer.rank(users, request.blocking(seen) if exclude_seen else request)

    def _rank_popular(self, n_lists: int, request: Request) -> TopLists:
        return top_products(np.ones((n_lists, 1), np.float32), self._popularity[:, None], request)

    def _rank_by_usage(self, items: np.ndarray, request: Request) -> TopLists:
        """Lists of items like these, by the cosine of who used them."""
        queries = rows_of(self._by_item, items)
        weights = np.repeat(self._usage_scales[items], np.diff(queries.indptr))
        return top_sparse_products(with_values(queries, weights), self._unit_usage, request)

    def _result(self, lists: TopLists, askers: np.ndarray, column: str = "user") -> Recommendations:
        listed = lists.items >= 0
        rows, places = listed.nonzero()
        items, scores = lists.items[listed], lists.scores[listed].astype(np.float64)
        return Recommendations(rows, items, scores, places + 1, askers, self._item_index, column)
