"""User and item nearest-neighbour prediction.

Both compare the *rows* of one matrix, users × items or its transpose, and predict in its *columns*.
Similarities are computed when they are needed, a row at a time, so a model is only its ratings.
"""

import numpy as np
import scipy.sparse as sp

from .._ops.csr import select_rows, transpose, with_values
from .._ops.ratings.similarity import Neighborhood, Similarity, StoredRows, constant_rows
from .._runtime.backend import kernels
from .._runtime.rules import one_of, real
from .._solvers.biases import fit_biases, less_offsets, row_counts, solve_biases
from ..base.estimator import derived
from .base import Recommender
from .parts.filters import TopLists

# ItemKNN's lists keep at most this many bytes of similarities, and each thread this many more.
_STORED_BYTES, _WORKING_BYTES = 1 << 29, 1 << 25

_SHARED_DOC = """
    Parameters
    ----------
    n_neighbors : int
        k. Only positive similarities count, and neighbours tied for the last places share them.
    similarity : "pearson", "cosine", "adjusted_cosine" or "constrained_pearson"
        A cosine over the ratings that two rows share. It is taken of the ratings less their
        baselines (with `center="mean"`, less each row's mean over the shared ratings); of the bare
        ratings; less their column's mean; or less the middle of the rating range.
    center : "biases" or "mean"
        The baseline b: that of `Baseline`, or the mean of the compared user or item.
    shrinkage : float
        A similarity that rests on n ratings is multiplied by (n − 1) / (n − 1 + shrinkage).
    damping : float
        Draws a prediction towards its baseline where the neighbours are few or weak.
        `center="mean", shrinkage=0, damping=0` is the textbook method.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    global_mean_ : float
    user_biases_, item_biases_ : ndarray of shape (n_users,), (n_items,)
        With `center="mean"`, each one's mean less the global mean.

    References
    ----------
    Resnick et al. 1994; Shardanand and Maes 1995; Sarwar et al. 2001; Koren 2010.
"""


class _NeighborRecommender(Recommender):
    _rules = {
        "similarity": one_of("pearson", "cosine", "adjusted_cosine", "constrained_pearson"),
        "center": one_of("biases", "mean"),
        "shrinkage": real(0, 1e4),
        "damping": real(0, 1e6),
    }
    _state = {
        "global_mean_": "real",
        "user_biases_": "float64[users]",
        "item_biases_": "float64[items]",
        "_user_ridge": "real",
    }
    # 1 if the rows are users, and −1 if they are items: a step that orders any (user, item) pair.
    _order: int

    def __init__(
        self,
        n_neighbors: int = 40,
        similarity: str = "pearson",
        *,
        center: str = "biases",
        shrinkage: float = 100.0,
        damping: float = 0.4,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.similarity = similarity
        self.center = center
        self.shrinkage = shrinkage
        self.damping = damping
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        if self.center == "biases":
            biases = fit_biases(self._history, self._by_item)
            self.global_mean_, self._user_ridge = biases.mean, float(biases.ridges[0])
            self.user_biases_, self.item_biases_ = biases.users, biases.items
        else:
            self.global_mean_ = float(self._history.data.mean(dtype=np.float64))
            self._user_ridge = 0.0
            self.user_biases_ = self._means(self._history) - self.global_mean_
            self.item_biases_ = self._means(self._by_item) - self.global_mean_

    def _update(self, users: np.ndarray, items: np.ndarray) -> None:
        self._fit()

    def _means(self, rows: sp.csr_array) -> np.ndarray:
        offsets = np.full(rows.shape[1], self.global_mean_)
        return self.global_mean_ + solve_biases(rows, offsets, 0)

    @derived
    def _offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' and the items' parts of the baseline."""
        rows, columns = (self.user_biases_, self.item_biases_)[:: self._order]
        parts = (rows + self.global_mean_, columns * (self.center == "biases"))
        return parts if self._order > 0 else (parts[1], parts[0])

    @derived
    def _deviations(self) -> sp.csr_array:
        """Ratings less baselines, as users × items."""
        return less_offsets(self._history, *self._offsets)

    def _compared(self, rows: sp.csr_array, offsets: np.ndarray) -> sp.csr_array:
        """The values whose cosine is the similarity. `offsets` are the rows' own baselines."""
        columns = np.zeros(rows.shape[1])
        if self.similarity == "pearson":
            columns = self._offsets[:: self._order][1]
        else:
            middle = self.rating_range_.mean() if self.similarity == "constrained_pearson" else 0.0
            offsets = np.full(rows.shape[0], middle)
            if self.similarity == "adjusted_cosine":
                columns = self._column_means
        values = less_offsets(rows, offsets, columns).data
        values /= np.abs(self.rating_range_).max() or 1
        # What is zero but for the ratings' rounding has no direction.
        values[np.abs(values) < 1.2e-7] = 0
        if self.similarity == "pearson":
            values[np.repeat(constant_rows(rows), row_counts(rows))] = 0
        return with_values(rows, values)

    @derived
    def _column_means(self) -> np.ndarray:
        return self._means(self._by_item if self._order > 0 else self._history)

    @derived
    def _neighborhood(self) -> Neighborhood:
        rows = self._history if self._order > 0 else self._by_item
        compared = self._compared(rows, self._offsets[:: self._order][0])
        recenter = self.similarity == "pearson" and self.center == "mean"
        similarity = Similarity(compared, transpose(compared), True, recenter, self.shrinkage)
        deviations = transpose(self._deviations) if self._order > 0 else self._deviations
        k = int(min(self.n_neighbors, rows.shape[0]))
        return Neighborhood(similarity, deviations.data, k, self.damping)

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.where(users < 0, 0, self.user_biases_[users]) + self.global_mean_
        scores += np.where(items < 0, 0, self.item_biases_[items])
        known = (users | items) >= 0
        users, items = users[known], items[known]
        scores[known] = self._offsets[0][users] + self._offsets[1][items]
        scores[known] += self._neighborhood.scores(*(users, items)[:: self._order])
        return scores

    def _new_offset(self, history: sp.csr_array) -> np.ndarray:
        """A new user's part of the baseline."""
        if self.center == "mean":
            return self._means(history) * (self._order > 0)
        bias = solve_biases(history, self.item_biases_ + self.global_mean_, self._user_ridge)
        return bias + self.global_mean_ * (self._order > 0)

    @derived
    def _item_offsets(self) -> np.ndarray:
        return self._offsets[1].astype(np.float32)


class UserKNN(_NeighborRecommender):
    """Predicts from the k most similar users who rated the item.

    The prediction is b_ui + Σ_v s_uv (r_vi − b_vi) / (damping + Σ_v s_uv). `explain` splits each
    neighbour's term over the items that make the two users similar.

    Examples
    --------
    >>> pairs = [["a", 1], ["a", 2], ["b", 1], ["b", 2], ["b", 3]]
    >>> model = UserKNN(center="mean", shrinkage=0, damping=0).fit(pairs, [2, 4, 1, 3, 5])
    >>> model.predict([["a", 3]])
    array([5.])
    """

    __doc__ = (__doc__ or "") + _SHARED_DOC
    _order = 1

    def _rank_with(
        self, hood: Neighborhood, rows: np.ndarray, offsets: np.ndarray, lists: TopLists
    ) -> None:
        kernels.top_by_similar_users(hood, rows, self._deviations, self._item_offsets, lists)
        np.add(lists.scores, offsets[:, None], out=lists.scores)

    def _rank(self, users: np.ndarray, lists: TopLists) -> None:
        self._rank_with(self._neighborhood, users, self._offsets[0][users], lists)

    def _rank_new(self, history: sp.csr_array, lists: TopLists) -> None:
        hood, offset = self._neighborhood, self._new_offset(history)
        similarity = hood.similarity._replace(queries=self._compared(history, offset), own=False)
        self._rank_with(hood._replace(similarity=similarity), np.zeros(1, np.int32), offset, lists)

    def _contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        neighbors, terms = self._neighborhood.terms(user, item)
        return self._neighborhood.similarity.shares(user, neighbors[terms != 0], terms[terms != 0])


class ItemKNN(_NeighborRecommender):
    """Predicts from the k most similar items that the user rated.

    The prediction is b_ui + Σ_j s_ij (r_uj − b_uj) / (damping + Σ_j s_ij). `explain` gives the
    terms of that sum, and `similar_items` the similarities s.

    Examples
    --------
    >>> pairs = [["a", "tea"], ["a", "jam"], ["b", "tea"], ["b", "jam"], ["c", "tea"]]
    >>> model = ItemKNN(center="mean", shrinkage=0, damping=0).fit(pairs, [1, 2, 3, 4, 5])
    >>> model.predict([["c", "jam"]])
    array([5.])
    """

    __doc__ = (__doc__ or "") + _SHARED_DOC
    _order = -1

    @derived
    def _stored(self) -> StoredRows:
        return StoredRows(self._neighborhood.similarity, _STORED_BYTES)

    def _rank_with(self, deviations: sp.csr_array, offsets: np.ndarray, lists: TopLists) -> None:
        stored = self._stored
        rows = (stored.slots_with(deviations.indices), stored.levels)
        kernels.top_by_similar_items(
            self._neighborhood, deviations, *rows, self._item_offsets, _WORKING_BYTES // 2, lists
        )
        np.add(lists.scores, offsets[:, None], out=lists.scores)

    def _rank(self, users: np.ndarray, lists: TopLists) -> None:
        self._rank_with(select_rows(self._deviations, users), self._offsets[0][users], lists)

    def _rank_new(self, history: sp.csr_array, lists: TopLists) -> None:
        offset = self._new_offset(history)
        self._rank_with(less_offsets(history, offset, self._offsets[1]), offset, lists)

    def _rank_similar(self, items: np.ndarray, lists: TopLists) -> None:
        kernels.top_similarities(self._neighborhood.similarity, items, lists)

    def _contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        return self._neighborhood.terms(item, user)[1]
