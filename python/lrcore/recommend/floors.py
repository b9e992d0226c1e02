"""The two floors that every other recommender should beat."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from .._ops.ratings.side import Side
from .._runtime.progress import warn_unconverged
from .._runtime.rules import AUTO, NONE, real
from .._solvers.biases import fit_biases, solve_biases
from .._solvers.factors import Factors, FoldIn, Solved
from ..base.estimator import derived
from .base import Recommender
from .parts.factors import FACTOR_STATE, FactorScorer, factors_of, keep_factors
from .parts.history import News
from .parts.recency import HalfLife


@dataclass
class _BiasFoldIn(FoldIn):
    ridges: np.ndarray

    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        offsets = self.fit.biases[side.other].astype(np.float64) + self.fit.mean
        return np.empty((rows.shape[0], 0)), solve_biases(rows, offsets, self.ridges[side])


class _SameForAll(FoldIn):
    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        return np.empty((rows.shape[0], 0)), np.zeros(rows.shape[0])


class Baseline(Recommender):
    """Predicts the mean rating plus a user bias and an item bias.

    Minimises Σ (r − mean − b_u − b_i)² + α_u Σ b_u² + α_i Σ b_i².

    Parameters
    ----------
    alpha : float or "auto"
        The ridge on both sides. "auto" estimates one for each by empirical Bayes.
    max_iter, tol : int, float
        Sweeps stop once the biases move by less than `tol` times the ratings' deviation.
    $n_jobs

    Attributes
    ----------
    global_mean_, user_biases_, item_biases_
    alpha_ : ndarray of shape (2,)
        The ridges on users and on items.
    n_iter_, loss_history_
        The sweeps run, and the training RMSE after each.

    Examples
    --------
    >>> model = Baseline(alpha=0).fit([["a", 1], ["a", 2], ["b", 1]], [4, 5, 2])
    >>> model.predict([["b", 2]]).round(1)
    array([3.])
    """

    _rules = {"alpha": real(0) | AUTO}
    _accepts_dask = True
    _state = FACTOR_STATE | {
        "alpha_": "float64[2]",
        "n_iter_": "integer",
        "loss_history_": "float64[*]",
    }

    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        *,
        max_iter: int = 200,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        ridge = None if isinstance(self.alpha, str) else self.alpha
        biases = fit_biases(self._history, self._activity.by_item, ridge, self.max_iter, self.tol)
        if not biases.converged:
            warn_unconverged("Baseline", self.max_iter)
        keep_factors(self, Factors.of_biases(*biases[:3]))
        self.alpha_ = biases.ridges
        self.n_iter_, self.loss_history_ = len(biases.losses), np.array(biases.losses)

    def _update(self, news: News) -> None:
        keep_factors(self, self._scorer.fold_in.updated(self._history, news.touched))

    @derived
    def _scorer(self) -> FactorScorer:
        return FactorScorer(_BiasFoldIn(factors_of(self), self.alpha_))


class Popular(Recommender):
    """Ranks items by their number of users, the same for everyone.

    Parameters
    ----------
    min_rating : float, optional
        Rows below it count as seen, but not towards popularity.
    $half_life
    $n_jobs

    Examples
    --------
    >>> clicks = [["a", "tea"], ["b", "tea"], ["b", "jam"], ["c", "oat"]]
    >>> Popular().fit(clicks).recommend("c", n=1).items.tolist()
    ['tea']
    """

    predicts_ratings = False
    _rules = {"min_rating": real() | NONE}
    _accepts_dask = True
    _state = FACTOR_STATE

    def __init__(
        self,
        min_rating: float | None = None,
        *,
        half_life: HalfLife = None,
        n_jobs: int | None = None,
    ) -> None:
        self.min_rating = min_rating
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        keep_factors(
            self, Factors.of_biases(0.0, np.zeros(len(self._user_index)), self._activity.recent_use)
        )

    def _update(self, news: News) -> None:
        self._fit()

    @derived
    def _scorer(self) -> FactorScorer:
        return FactorScorer(_SameForAll(factors_of(self)))
