"""The closed-form linear item model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._ops.csr import select_rows, transpose, with_values
from .._ops.products import multiply
from .._ops.ratings.item_weights import (
    invert_definite,
    pair_weighted_sums,
    shared_counts,
    top_weighted_sums,
)
from .._ops.ratings.top_lists import Request, TopLists
from .._runtime.memory import require_memory
from .._runtime.random import generator, seed_from
from .._runtime.rules import AUTO, NONE, integer, real
from .._solvers.tuning.search import Scale, line_search
from .._solvers.tuning.validation import RankingJudge, search_split
from ..base.estimator import derived
from .base import Recommender
from .parts.history import News
from .parts.scorer import Scorer

# Past this condition number, float32 would leave the weights fewer than two digits.
_FLOAT32_CONDITION = 1e5
# Popularity, at this weight, orders the items that the model cannot tell apart.
_TIE_BREAK = 1e-7


def _most_used(popularity: np.ndarray, most: int) -> np.ndarray:
    order = np.argsort(-popularity, kind="stable")[: min(most, np.count_nonzero(popularity))]
    return np.sort(order).astype(np.int32)


def _clicks(history: sp.csr_array, items: np.ndarray) -> sp.csr_array:
    """These columns, with 1 for each interaction."""
    kept = history if len(items) == history.shape[1] else history[:, items]
    return with_values(kept, np.ones_like(kept.data))


class _Regressions:
    """The item weights of 0/1 `clicks`, at any ridge.

    With fewer users than items, Woodbury's identity inverts the users' Gram matrix instead.
    """

    def __init__(self, clicks: sp.csr_array) -> None:
        self.clicks, self.by_item = clicks, transpose(clicks)
        self.by_users = clicks.shape[0] < 0.7 * clicks.shape[1]
        # No eigenvalue of the Gram matrix exceeds its largest row sum.
        self.bound = (self.by_item @ np.diff(clicks.indptr).astype(np.float32)).max(initial=0)
        self.gram: np.ndarray | None = None

    def _gram(self, dtype: Any) -> np.ndarray:
        rows, columns = (self.clicks, self.by_item)[:: 1 if self.by_users else -1]
        return shared_counts(rows, columns, dtype)

    def keep_gram(self) -> None:
        self.gram = self._gram(np.float32)

    def weights(self, alpha: float) -> np.ndarray:
        dtype = np.dtype(np.float32 if self.bound < _FLOAT32_CONDITION * alpha else np.float64)
        n_items = self.clicks.shape[1]
        copies = 2 if self.by_users or dtype == np.float64 else 1
        require_memory(copies * dtype.itemsize * n_items**2, f"EASE on {n_items:,} items")
        inverse = self._gram(dtype) if self.gram is None else self.gram.astype(dtype)
        inverse.flat[:: len(inverse) + 1] += alpha
        if self.bound > 1e13 * alpha or invert_definite(inverse) is None:
            raise ValueError(f"alpha={alpha:g} is too small: the Gram matrix stays singular")
        if self.by_users:
            by_item = with_values(self.by_item, self.by_item.data.astype(dtype))
            inverse = multiply(by_item, multiply(by_item, inverse).T)
            inverse.flat[:: n_items + 1] -= 1
        inverse *= -1 / inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        return inverse.astype(np.float32, copy=False)


def _priors(popularity: np.ndarray) -> np.ndarray:
    return popularity * np.float32(_TIE_BREAK / max(popularity.max(), 1))


@dataclass
class _WeightScorer(Scorer):
    history: sp.csr_array
    weights: np.ndarray
    modelled: np.ndarray
    priors: np.ndarray

    @cached_property
    def _clicks(self) -> sp.csr_array:
        return _clicks(self.history, self.modelled)

    @cached_property
    def _columns(self) -> np.ndarray:
        """Each item's column in the weights, or −1; the last entry serves unknown items."""
        columns = np.full(len(self.priors) + 1, -1, np.int32)
        columns[self.modelled] = np.arange(len(self.modelled))
        return columns

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = pair_weighted_sums(self._clicks, self.weights, users, self._columns[items])
        return scores + np.where(items >= 0, self.priors[items], 0)

    def _rank(self, clicks: sp.csr_array, request: Request) -> TopLists:
        return top_weighted_sums(clicks, self.weights, self.modelled, self.priors, request)

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        return self._rank(select_rows(self._clicks, users), request)

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        return self._rank(_clicks(history, self.modelled), request)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        rows, column = self._columns[history.indices], self._columns[item]
        return np.where((rows >= 0) & (column >= 0), self.weights[rows, column], 0)


class EASE(Recommender):
    """Ranks items by a weighted sum over the user's own items.

    With X the 0/1 matrix of interactions, the weights B minimise ‖X − X B‖² + alpha ‖B‖² under a
    zero diagonal. That takes one inverse: for m items, m³ operations and 4 m² bytes. `update`
    computes it again.

    Parameters
    ----------
    alpha : float or "auto"
        The ridge. "auto" chooses it by NDCG@10 on held-out training interactions.
    min_rating : float, optional
        Rows below it count as seen, and teach nothing.
    max_items : int
        Only this many of the most used items get weights. The others score about 0.
    random_state, n_jobs
        The seed of the held-out sample, and the threads (by default every usable core).

    Attributes
    ----------
    weights_ : ndarray of shape (m, m)
        What having a row's item adds to the score of a column's.
    modelled_items_ : ndarray of shape (m,)
        Those items, as positions in `item_ids_`.
    alpha_ : float

    References
    ----------
    Steck (2019), Embarrassingly shallow autoencoders for sparse data.

    Examples
    --------
    >>> clicks = [["a", "tea"], ["a", "jam"], ["b", "tea"], ["c", "oat"], ["d", "oat"]]
    >>> EASE().fit(clicks).recommend("b", n=1).items.tolist()
    ['jam']
    """

    predicts_ratings = False
    _rules = {
        "alpha": real(0, 1e30, above=True) | AUTO,
        "min_rating": real() | NONE,
        "max_items": integer(),
    }
    _state = {
        "alpha_": "real",
        "weights_": "float32[modelled, modelled]",
        "modelled_items_": "index:items[modelled]",
    }

    def __init__(
        self,
        alpha: float | str = "auto",
        min_rating: float | None = None,
        *,
        max_items: int = 10_000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.min_rating = min_rating
        self.max_items = max_items
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        n_items = min(self.max_items, int(np.count_nonzero(self._popularity)))
        require_memory(4 * n_items**2, f"EASE on {n_items:,} items")
        self.alpha_ = self._choose(n_items) if isinstance(self.alpha, str) else float(self.alpha)
        self._solve()

    def _update(self, news: News) -> None:
        self._solve()

    def _solve(self) -> None:
        self.modelled_items_ = _most_used(self._popularity, self.max_items)
        self.weights_ = _Regressions(_clicks(self._history, self.modelled_items_)).weights(
            self.alpha_
        )

    def _choose(self, n_items: int) -> float:
        # The best ridge lay near this on validation data of six sets.
        typical = 0.6 * float(self._history.nnz) ** 0.5
        seed = seed_from(generator(self.random_state))
        if (split := search_split(self._history, seed)) is None:
            return typical
        # The more used items fill nearly every list, and cost a fraction of the whole inverse.
        items = _most_used(self._popularity, max(int(0.45 * n_items), min(n_items, 500)))
        judge, regressions = RankingJudge(*split, seed), _Regressions(_clicks(split[0], items))
        histories = select_rows(regressions.clicks, judge.users)
        regressions.keep_gram()
        priors = _priors(self._popularity)

        def loss(alpha: float) -> float:
            weights = regressions.weights(alpha)
            return judge.loss(top_weighted_sums(histories, weights, items, priors, judge.request))

        return line_search(loss, Scale(typical, 2.5, typical / 300, typical * 300))

    @derived
    def _scorer(self) -> Scorer:
        priors = _priors(self._popularity)
        return _WeightScorer(self._history, self.weights_, self.modelled_items_, priors)
