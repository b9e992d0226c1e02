"""MCSVD: complete the ratings matrix, then keep the leading part of its SVD."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Blocks, map_blocks, split_like, stack_blocks, sum_blocks
from .._linalg.operators import MatrixOperator
from .._linalg.svd import Svd, block_svd, product_svd
from .._ops.products import multiply
from .._ops.ratings.entries import residual_sums
from .._ops.ratings.row_solves import RowSystem
from .._ops.ratings.side import ITEM, USER, Side
from .._runtime.random import generator
from .._runtime.rules import AUTO, BOOLEAN, NONE, integer, one_of, real
from .._solvers.alm.entries import squared_norm
from .._solvers.alm.iteration import Axis, Problem
from .._solvers.alm.schedule import complete
from .._solvers.biases import fit_biases, less_offsets, row_counts, solve_biases
from .._solvers.factors import FoldIn, RidgeFoldIn, Solved, until_moved
from ..base.estimator import derived
from ..base.matrix import clamp
from .base import Recommender
from .parts.factors import FACTOR_STATE, FactorScorer, factors_of, keep_factors
from .parts.history import News

# Without ALM the spectrum is nearly flat, and 99% of it would take hundreds of components.
MOST_UNCOMPLETED_COMPONENTS = 100
# On large sets the optimum has hundreds of further components, which only fit noise.
_MOST_COMPONENTS = 64
# Added to each count, so that the rarest users and items are not left almost unpenalised.
_EXTRA_COUNT = 10


def _penalties(counts: np.ndarray, typical: float) -> np.ndarray:
    """s² for rows with these counts."""
    return np.sqrt((counts + _EXTRA_COUNT) / typical)


def _fills(by_item: Blocks, mean: float, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """What stands in each item's unrated cells, once these biases are taken out."""
    if by_item is None:
        return np.zeros(len(items))
    counts = row_counts(by_item)
    sums = stack_blocks(residual_sums, by_item, users.astype(np.float64) + mean)[:, 0]
    sums -= counts * items
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum() / counts.sum())


@dataclass
class _Regression(RidgeFoldIn):
    bias_ridges: Sequence[float | None]
    ridge: float
    typical_counts: np.ndarray | None

    def system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        typical, vectors = self.typical_counts, self.fit.vectors[side.other]
        ridges = self.ridge * (
            1 if typical is None else _penalties(row_counts(rows), typical[side])
        )
        return RowSystem(
            rows, vectors, ridges, self.offsets(side), bias_ridge=self.bias_ridges[side]
        )


@dataclass
class _Projection(FoldIn):
    """Without ALM a row's factors are its filled cells @ axes."""

    bias_ridges: Sequence[float | None]
    singular_values: np.ndarray
    by_item: Blocks  # None where cells are filled with zeros

    @until_moved
    def _fills(self) -> np.ndarray:
        return _fills(self.by_item, self.fit.mean, *self.fit.biases)

    @until_moved
    def _axes(self, side: Side) -> np.ndarray:
        return self.fit.vectors[side.other] / self.singular_values.astype(np.float32)

    def _biases(self, side: Side, rows: sp.csr_array) -> np.ndarray:
        ridge, offsets = self.bias_ridges[side], self.offsets(side)
        return np.zeros(rows.shape[0]) if ridge is None else solve_biases(rows, offsets, ridge)

    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        axes, offsets, biases = self._axes(side), self.offsets(side), self._biases(side, rows)
        if side == USER:
            deviations = less_offsets(rows, biases, offsets + self._fills())
            return multiply(deviations, axes) + self._fills() @ axes, biases
        fills = ((self._fills() + self.fit.biases[ITEM])[codes] - biases) * (
            self.by_item is not None
        )
        deviations = less_offsets(rows, biases + fills, offsets)
        return multiply(deviations, axes) + np.outer(fills, axes.sum(0)), biases

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        offsets = self.offsets(USER) + self._fills()
        deviations = less_offsets(history, self._biases(USER, history), offsets)
        return deviations.data * (self._axes(USER)[history.indices] @ self.fit.vectors[ITEM][item])


class MCSVD(Recommender):
    """Completes the ratings by nuclear-norm minimisation (ALM), then truncates their SVD.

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
    random_state : int, optional
        Seeds the starting block and the held-out ratings.
    verbose : bool
        Show progress.
    n_jobs : int, optional
        Threads; by default every usable core.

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
    _accepts_dask = True

    def __init__(
        self,
        completion: str | None = "alm",
        energy: float = 0.99,
        alpha: float | str = "auto",
        center: bool = True,
        n_components: int | None = None,
        *,
        max_rank: int | str | None = "auto",
        max_iter: int = 5000,
        tol: float | str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.completion = completion
        self.energy = energy
        self.alpha = alpha
        self.center = center
        self.n_components = n_components
        self.max_rank = max_rank
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        counts = (row_counts(self._history), row_counts(self._by_item))
        self._typical_counts = np.array([count.mean() + _EXTRA_COUNT for count in counts])
        sums = stack_blocks(residual_sums, self._history, np.zeros(len(counts[1])))
        self._mean_rating = float(sums[:, 0].sum() / counts[0].sum())
        self.global_mean_, self._bias_ridges = 0.0, np.zeros(2)
        biases = [np.zeros(len(count)) for count in counts]
        if self.center:
            self.global_mean_, *biases, self._bias_ridges = fit_biases(
                self._history, self._by_item
            )[:4]
        self._set_biases(*biases)
        if self.completion == "alm":
            self._derived.clear()  # frees the transpose, which ALM does not need
            self._fit_completed(counts)
        else:
            self._fit_filled()
        self.n_components_, self.n_iter_ = len(self.singular_values_), len(self.loss_history_)

    def _fit_completed(self, counts: tuple[np.ndarray, np.ndarray]) -> None:
        if self.alpha == 0:
            data = self._centred(np.zeros(len(counts[1]))) if self.center else self._history
            problem = Problem(data, Axis.plain(data.shape[0]), Axis.plain(data.shape[1]))
        else:
            ridges = self._bias_ridges if self.center else (np.inf, np.inf)
            users, items = (
                Axis(
                    np.sqrt(_penalties(counts[side], self._typical_counts[side])),
                    biases,
                    ridges[side],
                )
                for side, biases in enumerate((self.user_biases_, self.item_biases_))
            )
            problem = Problem(self._history, users, items, self.global_mean_)
        most: Any = self.max_rank
        if most == "auto":  # a limit overfits, unless alpha is chosen under it
            most = _MOST_COMPONENTS if self.alpha == "auto" else None
        problem = problem._replace(max_rank=most and max(most, self.n_components or 0))
        options: Any = {"max_iter": self.max_iter, "tol": self.tol, "verbose": self.verbose}
        done = complete(problem, self.alpha, generator(self.random_state), name="MCSVD", **options)
        self.alpha_ = self._factor_ridge = done.alpha
        self.loss_history_ = done.losses
        whole = product_svd(done.left, done.right)
        kept = self._truncate(whole, whole.values @ whole.values)
        if self.alpha == 0:
            # What truncation drops acts as noise: its variance over the factors' is their ridge.
            dropped = whole.values[len(kept.values) :]
            spread = kept.values.sum() / len(counts[0]) / max(len(kept.values), 1)
            noise = dropped @ dropped / len(counts[0]) / len(counts[1])
            self._factor_ridge = float(max(noise / spread, 1e-4 * spread)) if spread else 0.0
            return self._set_factors(kept)
        # Balanced under the weights, each user's factors solve a plain ridge regression.
        user_weights, item_weights = (
            axis.weights.astype(np.float32)[:, None] for axis in (problem.rows, problem.columns)
        )
        self._set_biases(done.row_biases, done.column_biases)
        right = kept.right * item_weights * kept.values.astype(np.float32)
        del done, whole
        self._set_factors(product_svd(kept.left * user_weights, right))
        self.user_factors_ /= user_weights
        self.item_factors_ /= item_weights

    def _fit_filled(self) -> None:
        """The filled matrix is its rated cells' deviations, plus one row of fills repeated."""
        n_users, n_items = self._history.shape
        fills = _fills(self._mean_filled, self.global_mean_, self.user_biases_, self.item_biases_)
        deviations = self._centred(fills)
        total = sum_blocks(squared_norm, deviations) + n_users * fills @ fills
        rank = min(self.n_components or MOST_UNCOMPLETED_COMPONENTS, n_users, n_items)
        operator = MatrixOperator(deviations, -fills)
        left, values, right = block_svd(operator, rank, generator(self.random_state), steps=10)
        real_rank = np.count_nonzero(values > 1e-6 * max(values[0], *np.abs(self.rating_range_)))
        left = stack_blocks(np.asarray, left)
        self._set_factors(self._truncate(Svd(left, values[:real_rank], right), total))
        self.alpha_, self._factor_ridge, self.loss_history_ = 0.0, 0.0, np.empty(0)

    def _truncate(self, svd: Svd, total: float) -> Svd:
        if self.n_components is None:
            rank = int(np.searchsorted(np.cumsum(svd.values**2), self.energy * total)) + 1
        else:
            shape = self._history.shape
            reason = f"{shape[0]:,} users and {shape[1]:,} items"
            rank = clamp("n_components", self.n_components, min(shape), reason)
        self.rank_, self.singular_values_ = len(svd.values), svd.values[:rank].copy()
        rank = len(self.singular_values_)
        return Svd(svd.left[:, :rank], self.singular_values_, svd.right[:, :rank])

    def _set_biases(self, users: np.ndarray, items: np.ndarray) -> None:
        self.user_biases_, self.item_biases_ = users.astype(np.float32), items.astype(np.float32)

    def _set_factors(self, svd: Svd) -> None:
        roots = np.sqrt(svd.values).astype(np.float32)
        self.user_factors_ = np.multiply(svd.left, roots, order="C")
        self.item_factors_ = np.multiply(svd.right, roots, order="C")

    def _centred(self, fills: np.ndarray) -> Any:
        own = split_like(self._history, self.user_biases_)
        return map_blocks(
            less_offsets, self._history, own, self.item_biases_ + fills + self.global_mean_
        )

    @property
    def _mean_filled(self) -> Blocks:
        return self._by_item if self.completion == "mean" and self._history is not None else None

    def _update(self, news: News) -> None:
        keep_factors(self, self._scorer.fold_in.updated(self._history, news.touched))

    @derived
    def _scorer(self) -> FactorScorer:
        fit, ridges = factors_of(self), self._bias_ridges.tolist() if self.center else [None] * 2
        # Without biases, an unknown id has only the mean to fall back on.
        fallback = None if self.center else self._mean_rating
        if self.completion != "alm":
            projection = _Projection(fit, ridges, self.singular_values_, self._mean_filled)
            return FactorScorer(projection, fallback)
        typical = self._typical_counts if self.alpha_ else None
        return FactorScorer(_Regression(fit, ridges, self._factor_ridge, typical), fallback)
