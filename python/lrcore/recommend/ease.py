"""The closed-form linear item model."""

from typing import Literal

import numpy as np

from .._ops.devices import HOST, to_host
from .._runtime.random import Seed, generator, seed_from
from .._runtime.rules import AUTO, NONE, integer, real
from .._solvers.item_models import ease
from .._solvers.item_models.local_ridge import affordable_neighbors
from .._solvers.item_models.scoring import ItemModel, priors
from ..base.estimator import derived
from .base import Recommender
from .parts.history import News
from .parts.item_models.scorer import ItemScorer
from .parts.recency import HalfLife
from .parts.scorer import Scorer

# The exact weights take seconds for the first number of items, and minutes for the second. Between
# the two they are worth it only for dense clicks, at most this many weights for each.
_ALWAYS_EXACT, _EVER_EXACT, _WEIGHTS_PER_CLICK = 10_000, 30_000, 100


class EASE(Recommender):
    """Ranks items by a weighted sum over the user's own items.

    With X the 0/1 matrix of interactions, the weights B minimise ‖X − X B‖² + alpha ‖B‖² under a
    zero diagonal. That takes one inverse: for m items, m³ operations and 4 m² bytes. In a catalogue
    too large for that, each item is regressed only on the items that share most users with it.
    `update` computes the weights again.

    Parameters
    ----------
    alpha : float or "auto"
        The ridge. "auto" chooses it by NDCG@10 on held-out training interactions.
    min_rating : float, optional
        Rows below it count as seen, and teach nothing.
    $half_life
    max_items : int, optional
        If given, only this many of the most used items get weights, and the others score about 0.
    n_neighbors : int or "auto"
        How many items each item is regressed on. "auto" is the exact solve for up to 10,000 items,
        for up to 30,000 if there is a click for every 100 weights, and if `max_items` is given.
    random_state : int, NumPy generator or None
        The seed of the held-out sample.
    $n_jobs
    $device

    Attributes
    ----------
    weights_ : ndarray or sparse array of shape (m, m)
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
        "max_items": integer() | NONE,
        "n_neighbors": integer() | AUTO,
    }
    _state = {
        "alpha_": "real",
        "weights_": "matrix[modelled, modelled]",
        "modelled_items_": "index:items[modelled]",
    }

    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        min_rating: float | None = None,
        *,
        half_life: HalfLife = None,
        max_items: int | None = None,
        n_neighbors: int | Literal["auto"] = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        device: str = HOST,
    ) -> None:
        self.alpha = alpha
        self.min_rating = min_rating
        self.half_life = half_life
        self.max_items = max_items
        self.n_neighbors = n_neighbors
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def _plan(self) -> ease.Plan:
        items = ease.most_used(self._activity.popularity, self.max_items)
        if self.n_neighbors != "auto":
            return ease.Plan(items, int(self.n_neighbors), self.device)
        most = np.clip((_WEIGHTS_PER_CLICK * self._history.nnz) ** 0.5, _ALWAYS_EXACT, _EVER_EXACT)
        if self.max_items is None and len(items) > most:
            return ease.Plan(items, affordable_neighbors(len(items)), self.device)
        ease.ExactWeights.require_room(len(items), self.device)
        return ease.Plan(items, None, self.device)

    def _fit(self) -> None:
        if self.alpha == "auto":
            data = self._history, self._activity.popularity, self._plan()
            self.alpha_ = ease.choose_alpha(*data, seed_from(generator(self.random_state)))
        else:
            self.alpha_ = float(self.alpha)
        self._solve()

    def _update(self, news: News) -> None:
        self._solve()

    def _solve(self) -> None:
        clicks, plan = self._history, self._plan()
        if plan.n_neighbors is None:
            self.modelled_items_ = plan.items
            self.weights_ = to_host(ease.ExactWeights(clicks, plan.items, plan.device)(self.alpha_))
        else:
            self.modelled_items_ = np.arange(clicks.shape[1], dtype=np.int32)
            self.weights_ = ease.sparse_weights(
                clicks, self._activity.popularity, plan, self.alpha_
            )

    @derived
    def _scorer(self) -> Scorer:
        weights = self.weights_.astype(np.float32, copy=False)
        clicks, prior = self._history, priors(self._activity.recent_use)
        if isinstance(weights, np.ndarray):
            return ItemScorer(clicks, ease.DenseModel(weights, self.modelled_items_, prior))
        return ItemScorer(clicks, ItemModel.sparse(weights, prior))
