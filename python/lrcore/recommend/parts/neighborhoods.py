"""How UserKNN and ItemKNN score.

Both compare the *rows* of one matrix, users × items or its transpose, and predict in its *columns*.
Similarities are computed when they are needed, a row at a time, so a model is only its ratings.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import select_rows, transpose, with_values
from ..._ops.ratings.side import ITEM, USER, Side
from ..._ops.ratings.similarity import Neighborhood, Similarity, StoredRows, constant_rows
from ..._ops.ratings.top_lists import Request, TopLists
from ..._solvers.biases import less_offsets, row_counts, solve_biases
from .scorer import Scorer

Measure = Literal["pearson", "cosine", "adjusted_cosine", "constrained_pearson"]
Center = Literal["biases", "mean"]
# ItemKNN's lists keep at most this many bytes of similarities.
_STORED_BYTES = 1 << 29


def mean_shifts(rows: sp.csr_array, mean: float) -> np.ndarray:
    """Each row's mean less the global `mean`; 0 for an empty row."""
    return solve_biases(rows, np.full(rows.shape[1], mean), 0)


@dataclass
class NeighborScorer(Scorer):
    """The fields are an estimator's parameters and state, under their names there."""

    side: ClassVar[Side]  # whose rows are compared
    n_neighbors: int
    similarity: Measure
    center: Center
    shrinkage: float
    damping: float
    global_mean_: float
    user_biases_: np.ndarray
    item_biases_: np.ndarray
    rating_range_: np.ndarray
    _user_ridge: float
    _history: sp.csr_array

    def _rows_of(self, side: Side) -> sp.csr_array:
        return self._history if side == USER else transpose(self._history)

    @cached_property
    def _offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' and the items' parts of the baseline."""
        rows, columns = self.side.first((self.user_biases_, self.item_biases_))
        return self.side.first((rows + self.global_mean_, columns * (self.center == "biases")))

    @cached_property
    def _item_offsets(self) -> np.ndarray:
        return self._offsets[ITEM].astype(np.float32)

    @cached_property
    def _deviations(self) -> sp.csr_array:
        """Ratings less baselines, as users × items."""
        return less_offsets(self._history, *self._offsets)

    @cached_property
    def _column_means(self) -> np.ndarray:
        return self.global_mean_ + mean_shifts(self._rows_of(self.side.other), self.global_mean_)

    def _compared(self, rows: sp.csr_array, offsets: np.ndarray) -> sp.csr_array:
        """The values whose cosine is the similarity. `offsets` are the rows' own baselines."""
        columns = np.zeros(rows.shape[1])
        if self.similarity == "pearson":
            columns = self._offsets[self.side.other]
        else:
            middle = self.rating_range_.mean() if self.similarity == "constrained_pearson" else 0.0
            offsets = np.full(rows.shape[0], middle)
            if self.similarity == "adjusted_cosine":
                columns = self._column_means
        values = less_offsets(rows, offsets, columns).data
        values /= np.abs(self.rating_range_).max() or 1
        # What is zero but for the ratings' rounding has no direction.
        values[np.abs(values) <= np.finfo(np.float32).eps] = 0
        if self.similarity == "pearson":
            values[np.repeat(constant_rows(rows), row_counts(rows))] = 0
        return with_values(rows, values)

    @cached_property
    def neighborhood(self) -> Neighborhood:
        compared = self._compared(self._rows_of(self.side), self._offsets[self.side])
        recenter = self.similarity == "pearson" and self.center == "mean"
        similarity = Similarity(compared, transpose(compared), True, recenter, self.shrinkage)
        deviations = transpose(self._deviations) if self.side == USER else self._deviations
        k = int(min(self.n_neighbors, compared.shape[0]))
        return Neighborhood(similarity, deviations.data, k, self.damping)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.where(users < 0, 0, self.user_biases_[users]) + self.global_mean_
        scores += np.where(items < 0, 0, self.item_biases_[items])
        known = (users | items) >= 0
        users, items = users[known], items[known]
        scores[known] = self._offsets[USER][users] + self._offsets[ITEM][items]
        scores[known] += self.neighborhood.scores(*self.side.first((users, items)))
        return scores

    def _new_offset(self, history: sp.csr_array) -> np.ndarray:
        """A new user's part of the baseline."""
        mean, compared = self.global_mean_, self.side == USER
        if self.center == "mean":
            return (mean + mean_shifts(history, mean)) * compared
        return solve_biases(history, self.item_biases_ + mean, self._user_ridge) + mean * compared


class SimilarUsers(NeighborScorer):
    side = USER

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        lists = self.neighborhood.top_by_users(users, self._deviations, self._item_offsets, request)
        return lists.shifted(self._offsets[USER][users])

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        hood, offset = self.neighborhood, self._new_offset(history)
        similarity = hood.similarity._replace(queries=self._compared(history, offset), own=False)
        hood, only = hood._replace(similarity=similarity), np.zeros(1, np.int32)
        lists = hood.top_by_users(only, self._deviations, self._item_offsets, request)
        return lists.shifted(offset)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        neighbors, terms = self.neighborhood.terms(user, item)
        return self.neighborhood.similarity.shares(user, neighbors[terms != 0], terms[terms != 0])


class SimilarItems(NeighborScorer):
    side = ITEM

    @cached_property
    def stored(self) -> StoredRows:
        return StoredRows(self.neighborhood.similarity, _STORED_BYTES)

    def _rank(self, deviations: sp.csr_array, request: Request) -> TopLists:
        return self.neighborhood.top_by_items(deviations, self.stored, self._item_offsets, request)

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        lists = self._rank(select_rows(self._deviations, users), request)
        return lists.shifted(self._offsets[USER][users])

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        offset = self._new_offset(history)
        deviations = less_offsets(history, offset, self._offsets[ITEM])
        return self._rank(deviations, request).shifted(offset)

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists:
        return self.neighborhood.similarity.top(items, request)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        return self.neighborhood.terms(item, user)[1]
