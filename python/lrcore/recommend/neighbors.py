"""User and item nearest-neighbour prediction."""

from dataclasses import fields
from typing import get_args

import numpy as np

from .._runtime.rules import one_of, real
from .._solvers.biases import fit_biases
from ..base.estimator import derived
from .base import Recommender
from .parts.history import News
from .parts.neighborhoods import (
    Center,
    Measure,
    NeighborScorer,
    SimilarItems,
    SimilarUsers,
    mean_shifts,
)

_PARAMETERS = """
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

_STATE = {
    "global_mean_": "real",
    "user_biases_": "float64[users]",
    "item_biases_": "float64[items]",
    "_user_ridge": "real",
}


class UserKNN(Recommender):
    """Predicts from the k most similar users who rated the item.

    The prediction is b_ui + Σ_v s_uv (r_vi − b_vi) / (damping + Σ_v s_uv). `explain` splits each
    neighbour's term over the items that make the two users similar.

    $parameters

    Examples
    --------
    >>> pairs = [["a", 1], ["a", 2], ["b", 1], ["b", 2], ["b", 3]]
    >>> model = UserKNN(center="mean", shrinkage=0, damping=0).fit(pairs, [2, 4, 1, 3, 5])
    >>> model.predict([["a", 3]])
    array([5.])
    """

    _rules = {
        "similarity": one_of(*get_args(Measure)),
        "center": one_of(*get_args(Center)),
        "shrinkage": real(0, 1e4),
        "damping": real(0, 1e6),
    }
    _state, _docs = _STATE, {"parameters": _PARAMETERS}

    def __init__(
        self,
        n_neighbors: int = 40,
        similarity: Measure = "pearson",
        *,
        center: Center = "biases",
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
        sides = (self._history, self._activity.by_item)
        if self.center == "biases":
            mean, *biases, (ridge, _) = fit_biases(*sides)[:4]
        else:
            mean, ridge = float(self._history.data.mean(dtype=np.float64)), 0
            biases = [mean_shifts(rows, mean) for rows in sides]
        self.__dict__.update(zip(_STATE, (mean, *biases, float(ridge)), strict=True))

    def _update(self, news: News) -> None:
        self._fit()

    @derived
    def _scorer(self) -> SimilarUsers:
        return SimilarUsers(*(getattr(self, field.name) for field in fields(NeighborScorer)))


class ItemKNN(Recommender):
    """Predicts from the k most similar items that the user rated.

    The prediction is b_ui + Σ_j s_ij (r_uj − b_uj) / (damping + Σ_j s_ij). `explain` gives the
    terms of that sum, and `similar_items` the similarities s.

    $parameters

    Examples
    --------
    >>> pairs = [["a", "tea"], ["a", "jam"], ["b", "tea"], ["b", "jam"], ["c", "tea"]]
    >>> model = ItemKNN(center="mean", shrinkage=0, damping=0).fit(pairs, [1, 2, 3, 4, 5])
    >>> model.predict([["c", "jam"]])
    array([5.])
    """

    # It differs from UserKNN only in how it scores.
    _rules, _state, _docs = UserKNN._rules, UserKNN._state, UserKNN._docs
    __init__, _fit, _update = UserKNN.__init__, UserKNN._fit, UserKNN._update

    @derived
    def _scorer(self) -> SimilarItems:
        return SimilarItems(*(getattr(self, field.name) for field in fields(NeighborScorer)))
