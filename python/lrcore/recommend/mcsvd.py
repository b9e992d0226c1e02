"""MCSVD: complete the ratings matrix, then keep the leading part of its SVD."""

from typing import Literal

import numpy as np

from .._linalg.streamed import placed
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, BOOLEAN, NONE, integer, one_of, real
from .._solvers.alm.iteration import WORKING_COPIES
from .._solvers.completed_svd import CompletedSvd, Earlier, Options, Projection, Regression
from ..base.estimator import derived
from ..base.matrix import clamp
from .base import Recommender
from .parts.earlier import WARM_TEXT, earlier_factors
from .parts.factors import FACTOR_STATE, FactorScorer, factors_of, keep_factors
from .parts.history import News


class MCSVD(Recommender):
    """Predicts ratings from a low-rank completion of their matrix, whose rank it finds itself.

    It completes the ratings by nuclear-norm minimisation (ALM), and then truncates their SVD.
    With s = ((count + 10) / its mean)^¼ for each user and item, the completion A minimises

        α ‖diag(s_u) A diag(s_i)‖_* + ½ Σ (r − mean − b_u − b_i − A_ui)² + a ridge on the biases

    `alpha=0, center=False` is the method as published (Wang, Lei and Yan 2017): the least ‖A‖_*
    that matches every rating. No users × items array is formed.

    Parameters
    ----------
    completion : "alm", "mean" or None
        How unrated cells are filled: by ALM, with the item's mean (classic SVD filtering), or with
        zero. The last two keep at most 100 components unless `n_components` is given.
    energy : float
        Keep the fewest components whose squared singular values reach this share of the total.
    alpha : float or "auto"
        In the ratings' units; "auto" picks it on held-out training ratings. 0 also switches the
        weights s off. Only ALM uses it.
    center : bool
        Whether to model the mean and the biases apart from the low-rank term.
    n_components : int, optional
        Keep this many components in place of `energy`, or all if the completion has fewer.
    max_rank : int, None or "auto"
        The most components that ALM may use, unless `n_components` is more. "auto" is 64 with
        `alpha="auto"`, and otherwise None. No limit holds at or near `alpha=0`.
    max_iter, tol : int, float or "auto"
        ALM stops once its relative primal and dual residuals are within `tol`. "auto" is 1e-4 at
        `alpha=0`, and otherwise 5e-3, or up to ten times that where held-out errors are that much
        larger than training ones.
    $warm_start
        Only ALM with a positive `alpha` can start warm. "auto" scales the last one to the data.
    random_state : int, optional
        Seeds the starting block and the held-out ratings.
    $verbose
    $n_jobs
    $device

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components_)
        Their product is the truncated completion. Without weights they are U Σ^½ and V Σ^½.
    singular_values_ : ndarray of shape (n_components_,)
    global_mean_, user_biases_, item_biases_
    alpha_ : float
    rank_ : int
        The number of components before truncation.
    n_iter_, loss_history_
        ALM's iterations at `alpha_`, and the training RMSE at each.

    Examples
    --------
    >>> from lrcore import Baseline, datasets, model_selection
    >>> train, test = model_selection.holdout(datasets.make_ratings(300, 100, 15_000, rank=3))
    >>> MCSVD().fit(train).score(test) > Baseline().fit(train).score(test)
    True
    """

    _rules = {
        "completion": one_of("alm", "mean", None),
        "energy": real(0, 1, above=True),
        "alpha": real(0) | AUTO,
        "tol": real(0) | AUTO,
        "center": BOOLEAN,
        "n_components": integer() | NONE,
        "max_rank": integer() | NONE | AUTO,
    }
    _state = FACTOR_STATE | {
        "n_components_": "size:rank",
        "singular_values_": "float64[rank]",
        "rank_": "integer",
        "alpha_": "real",
        "n_iter_": "integer",
        "loss_history_": "float64[*]",
        # For users and for items: the ridge on biases, and the mean of count + 10.
        "_bias_ridges": "float64[2]",
        "_typical_counts": "float64[2]",
        "_factor_ridge": "real",
        "_mean_rating": "real",
    }
    _docs = WARM_TEXT
    _accepts_dask = True
    alpha_: float
    n_components_: int
    _typical_counts: np.ndarray

    def __init__(
        self,
        completion: Literal["alm", "mean"] | None = "alm",
        energy: float = 0.99,
        alpha: float | Literal["auto"] = "auto",
        center: bool = True,
        n_components: int | None = None,
        *,
        max_rank: int | Literal["auto"] | None = "auto",
        max_iter: int = 5000,
        tol: float | Literal["auto"] = "auto",
        warm_start: bool = False,
        random_state: Seed = 0,
        verbose: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.completion = completion
        self.energy = energy
        self.alpha = alpha
        self.center = center
        self.n_components = n_components
        self.max_rank = max_rank
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    def _fit(self) -> None:
        options = Options(*(getattr(self, name) for name in Options._fields))
        if self.n_components is not None:
            shape = self._history.shape
            reason = f"{shape[0]:,} users and {shape[1]:,} items"
            options = options._replace(
                n_components=clamp("n_components", self.n_components, min(shape), reason)
            )
        before, factors, earlier = self._earlier, earlier_factors(self), None
        if before and factors and before.alpha_ and before.n_components_:
            earlier = Earlier(factors, before.alpha_, before._typical_counts)
        ratings = placed(self._history, self.device, copies=WORKING_COPIES)
        done = CompletedSvd(ratings, options, generator(self.random_state), earlier)
        keep_factors(self, done.fit)
        self.singular_values_, self.rank_, self.alpha_ = done.values, done.rank, done.alpha
        self.n_components_ = len(done.values)
        self.n_iter_, self.loss_history_ = len(done.losses), done.losses
        self._bias_ridges, self._typical_counts = done.bias_ridges, done.typical_counts
        self._factor_ridge, self._mean_rating = done.factor_ridge, done.mean_rating

    def _update(self, news: News) -> None:
        keep_factors(self, self._scorer.fold_in.updated(self._history, news.touched))

    @derived
    def _scorer(self) -> FactorScorer:
        fit, ridges = factors_of(self), self._bias_ridges.tolist() if self.center else [None] * 2
        # Without biases, an unknown id has only the mean to fall back on.
        fallback = None if self.center else self._mean_rating
        if self.completion != "alm":
            filled = self._history if self.completion == "mean" else None
            return FactorScorer(Projection(fit, ridges, self.singular_values_, filled), fallback)
        typical = self._typical_counts if self.alpha_ else None
        return FactorScorer(Regression(fit, ridges, self._factor_ridge, typical), fallback)
