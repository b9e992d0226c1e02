"""Weighted matrix factorisation of clicks and play counts."""

from typing import Any, Literal

import numpy as np

from .._linalg.blocks import sum_blocks
from .._linalg.streamed import placed
from .._ops.csr import column_counts
from .._runtime.random import Seed, generator, seed_from
from .._runtime.rules import AUTO, NONE, integer, one_of, real
from .._solvers.als.clicks import ClicksSolver, Weighting, usage_odds
from .._solvers.als.graphs import Graphs
from .._solvers.als.solution import Solution
from .._solvers.biases import row_counts
from ..base.estimator import derived
from . import alternating
from .base import Recommender
from .parts.earlier import WARM_TEXT, earlier_factors, earlier_model
from .parts.factors import FactorScorer
from .parts.history import News
from .parts.recency import HalfLife

# The share of the mean user that one without clicks gets. It orders items, and scores about 0.
_TRACE = 1e-3


class ImplicitALS(Recommender):
    """Ranks items from clicks or play counts, by user factors · item factors.

    Minimises Σ c (p − u·v)² over all pairs, plus a ridge. An interaction has p = 1 and a confidence
    c above 1; every other pair has p = 0 and c = 1. `fit` also takes graphs, as that of `ALS` does.

    Parameters
    ----------
    n_components : int or "auto"
        The most factors. "auto" starts at 64, and doubles that while NDCG on held-out training
        interactions rises: up to 512 on small data, and to 256 from some 30,000 users and items on.
    alpha : float or "auto"
        The ridge, without units. "auto" chooses it by the same NDCG, and it is usually near 0.3.
        Plain clicks that show clear tastes on a large catalogue get 0.3 without a search.
    confidence : "auto", "binary", "log" or "linear"
        How c − 1 grows with the count r: not at all, as log(1 + r / the typical count), or as r.
        "auto" is "log", unless all counts are equal.
    min_rating : float, optional
        Rows below it count as seen, and teach nothing.
    $half_life
    confidence_scale : float or "auto"
        The mean of c − 1. "auto" is the larger of 0.5 / √density and 0.025 / density, from 1 to 50.
    popularity_weight : float or "auto"
        A score gains this weight times the item's odds: the users who have it over those who lack
        it. "auto" is chosen along with `n_components` and `alpha`, and is 0 if both are given or
        the factors need no such help.
    graph_weight, solver, max_iter, tol
        As for `ALS`.
    $warm_start
    $device
    random_state, n_jobs, verbose
        The seed, the threads (by default every usable core), and whether to show progress.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components_)
        In the order of `user_ids_` and `item_ids_`.
    item_biases_ : ndarray of shape (n_items,)
        What popularity adds to each item's score.
    n_components_, alpha_, confidence_, confidence_scale_, popularity_weight_, graph_weight_
        The values used.
    n_iter_, loss_history_
        The sweeps run after any search, and the objective after each.

    References
    ----------
    Hu, Koren and Volinsky (2008), Collaborative filtering for implicit feedback datasets. Rendle,
    Krichene, Zhang and Koren (2022), Revisiting the performance of iALS.

    Examples
    --------
    >>> clicks = [["a", "tea"], ["a", "jam"], ["b", "tea"], ["b", "jam"], ["c", "tea"]]
    >>> clicks += [["d", "oat"]]
    >>> ImplicitALS().fit(clicks).recommend("c", n=1).items.tolist()
    ['jam']
    """

    predicts_ratings = False
    _rules = alternating.RULES | {
        "n_components": integer() | AUTO,
        "popularity_weight": real(0, 1e6) | AUTO,
        "confidence": one_of("auto", "binary", "log", "linear"),
        "confidence_scale": real(0, 1e6) | AUTO,
        "min_rating": real() | NONE,
    }
    _state = alternating.STATE | {
        "n_components_": "size:rank",
        "popularity_weight_": "real",
        "confidence_": "text",
        "confidence_scale_": "real",
        "_typical_count": "real",
    }
    _docs = WARM_TEXT
    _accepts_dask = _takes_features = _keeps_counts = True
    user_factors_: np.ndarray

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        confidence: Literal["auto", "binary", "log", "linear"] = "auto",
        min_rating: float | None = None,
        *,
        half_life: HalfLife = None,
        confidence_scale: float | Literal["auto"] = "auto",
        popularity_weight: float | Literal["auto"] = "auto",
        graph_weight: float | Literal["auto"] = "auto",
        solver: Literal["cg", "cholesky"] = "cg",
        max_iter: int = 200,
        tol: float = 5e-3,
        warm_start: bool = False,
        device: str = "cpu",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.confidence = confidence
        self.min_rating = min_rating
        self.half_life = half_life
        self.confidence_scale = confidence_scale
        self.popularity_weight = popularity_weight
        self.graph_weight = graph_weight
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    fit = alternating.fit

    @classmethod
    def _from_format_1(cls, parameters: dict[str, Any], state: dict[str, Any]) -> None:
        super()._from_format_1(parameters, state)
        state.update(n_components_=parameters["n_components"], popularity_weight_=0.0)

    def _fit(self, graphs: Graphs = (None, None)) -> None:
        history = placed(self._history, self.device)
        weighting = Weighting.of(history, self.confidence)
        if self._decay is not None:
            # Weights by age must show in the confidence, and old clicks must not set its unit.
            growth = "recent" if self.confidence == "binary" else weighting.growth
            weighting = Weighting("log" if growth == "binary" else growth, max(weighting.unit, 1))
        earlier, seed = earlier_model(self), seed_from(generator(self.random_state))
        given = (vars(self), earlier and vars(earlier))
        options = alternating.options(*given)
        popularity = alternating.settled("popularity_weight", *given)
        solver = ClicksSolver(options, graphs, seed, weighting, self.confidence_scale, popularity)
        self.__dict__.update(alternating.fitted_state(solver.solve(history, earlier_factors(self))))
        self.n_components_ = self.user_factors_.shape[1]
        self.popularity_weight_ = 0.0 if solver.popularity == "auto" else float(solver.popularity)
        self.confidence_, self._typical_count = weighting
        self.confidence_scale_ = solver.scale_for(
            [row_counts(history), sum_blocks(column_counts, history)]
        )
        self._add_popularity()

    def _update(self, news: News) -> None:
        self.__dict__.update(alternating.updated_state(self._solution(), news.touched))
        self._add_popularity()

    def _solution(self) -> Solution:
        weighting = Weighting(self.confidence_, self._typical_count)
        return alternating.solution(vars(self), self._history, weighting.weights)

    @derived
    def _scorer(self) -> FactorScorer:
        return FactorScorer(self._solution())

    def _add_popularity(self) -> None:
        counts = row_counts(self._history)
        if self.popularity_weight_:
            self.item_biases_ = self.popularity_weight_ * usage_odds(
                counts, self._activity.recent_use
            )
        # Zero factors would tie every item. A trace of the mean user lists popular ones first.
        idle = np.flatnonzero(counts == 0)
        idle = idle[~self.user_factors_[idle].any(axis=1)]
        if len(idle):
            self.user_factors_[idle] = _TRACE * self.user_factors_.mean(axis=0, dtype=np.float64)
