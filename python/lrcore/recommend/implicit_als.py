"""Weighted matrix factorisation of clicks and play counts."""

from typing import Literal, Self

import numpy as np

from .._runtime.random import Seed
from .._runtime.rules import AUTO, NONE, one_of, real
from .._solvers.als.clicks import ClicksObjective, Weighting
from .._solvers.biases import row_counts
from ..base.estimator import derived, fitting
from ..data.pairs import Given
from . import alternating
from .base import Recommender
from .parts.factors import FactorScorer
from .parts.history import News


class ImplicitALS(Recommender):
    """Ranks items from clicks or play counts, by user factors · item factors.

    Minimises Σ c (p − u·v)² over all pairs, plus a ridge. An interaction has p = 1 and a confidence
    c above 1; every other pair has p = 0 and c = 1. `fit` also takes graphs, as that of `ALS` does.

    Parameters
    ----------
    n_components : int
        The most factors.
    alpha : float or "auto"
        The ridge, without units. "auto" chooses it by NDCG@10 on held-out training interactions;
        it is usually near 0.5.
    confidence : "auto", "binary", "log" or "linear"
        How c − 1 grows with the count r: not at all, as log(1 + r / the typical count), or as r.
        "auto" is "log", unless all counts are equal.
    min_rating : float, optional
        Rows below it count as seen, and teach nothing.
    confidence_scale : float or "auto"
        The mean of c − 1. "auto" is 0.5 / √density, between 1 and 40.
    graph_weight, solver, max_iter, tol, random_state, n_jobs, verbose
        As for `ALS`.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components)
        In the order of `user_ids_` and `item_ids_`.
    alpha_, confidence_, confidence_scale_, graph_weight_
        The values used.
    n_iter_, loss_history_
        The sweeps run, and the objective after each.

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
        "confidence": one_of("auto", "binary", "log", "linear"),
        "confidence_scale": real(0, 1e6) | AUTO,
        "min_rating": real() | NONE,
    }
    _state = alternating.STATE | {
        "confidence_": "text",
        "confidence_scale_": "real",
        "_typical_count": "real",
    }
    _docs = alternating.DOCS
    _accepts_dask = True
    user_factors_: np.ndarray

    def __init__(
        self,
        n_components: int = 64,
        alpha: float | Literal["auto"] = "auto",
        confidence: Literal["auto", "binary", "log", "linear"] = "auto",
        min_rating: float | None = None,
        *,
        confidence_scale: float | Literal["auto"] = "auto",
        graph_weight: float | Literal["auto"] = "auto",
        solver: Literal["cg", "cholesky"] = "cg",
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.confidence = confidence
        self.min_rating = min_rating
        self.confidence_scale = confidence_scale
        self.graph_weight = graph_weight
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(
        self, X: Given, y: Given = None, user_graph: Given = None, item_graph: Given = None
    ) -> Self:
        """Learn the factors.

        $fit_with_graphs

        $returns_self
        """
        self._remember(X, y)
        self._fit(alternating.read_graphs(self, user_graph, item_graph))
        return self

    def _fit(self, graphs: alternating.Graphs = (None, None)) -> None:
        weighting = Weighting.of(self._history, self.confidence)
        objective = ClicksObjective(weighting, self.confidence_scale)
        alternating.fit(self, objective, graphs)
        self.confidence_, self._typical_count = weighting
        self.confidence_scale_ = objective.scale_for([row_counts(self._history), self._popularity])
        self._place_idle_users()

    def _update(self, news: News) -> None:
        alternating.update(self, news, self._weighting.weights)
        self._place_idle_users()

    @property
    def _weighting(self) -> Weighting:
        return Weighting(self.confidence_, self._typical_count)

    @derived
    def _scorer(self) -> FactorScorer:
        return FactorScorer(alternating.fold_in(self, self._weighting.weights))

    def _place_idle_users(self) -> None:
        """Zero factors would tie every item. A trace of the mean user lists popular ones first."""
        idle = np.flatnonzero(row_counts(self._history) == 0)
        idle = idle[~self.user_factors_[idle].any(axis=1)]
        if len(idle):
            self.user_factors_[idle] = 1e-3 * self.user_factors_.mean(axis=0, dtype=np.float64)
