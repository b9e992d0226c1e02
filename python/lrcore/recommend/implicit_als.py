"""Weighted matrix factorisation of clicks and play counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import collect_blocks, map_blocks, sum_blocks, transpose_blocks
from .._ops.csr import with_values
from .._ops.ratings.row_solves import RowSystem
from .._runtime.backend import kernels
from .._runtime.interrupts import long_call
from .._runtime.rules import AUTO, NONE, one_of, real
from .._solvers.als.alternation import Problem
from .._solvers.als.party import Party, RidgeLaw
from .._solvers.biases import row_counts
from .._solvers.tuning.search import Scale
from .._solvers.tuning.validation import RankingJudge
from .parts.alternating import AlternatingRecommender, Graphs
from .parts.factors import Side


def _extremes(counts: sp.csr_array) -> tuple[float, float]:
    return counts.data.min(initial=np.inf), counts.data.max(initial=0)


def _log_sum(counts: sp.csr_array) -> tuple[float, int]:
    positive = counts.data[counts.data > 0]
    return np.log(positive, out=positive).sum(dtype=np.float64), len(positive)


def _total(weights: sp.csr_array) -> float:
    return weights.data.sum(dtype=np.float64)


def _weights(counts: sp.csr_array, confidence: str, unit: float) -> sp.csr_array:
    """The confidence of each interaction, less 1 and up to a factor."""
    if confidence == "binary":
        return with_values(counts, np.ones_like(counts.data))
    # The cap keeps the weights' sums and squares within float32.
    weights = np.minimum(counts.data, np.float32(1e12 * unit))
    weights /= np.float32(unit)
    if confidence == "log":
        long_call(len(weights), np.log1p, weights, out=weights)
    return with_values(counts, weights)


class ImplicitALS(AlternatingRecommender):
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
    _alphas = Scale(0.45, 1.5, 1e-2, 2)
    _rules = {
        "confidence": one_of("auto", "binary", "log", "linear"),
        "confidence_scale": real(0, 1e6) | AUTO,
        "min_rating": real() | NONE,
    }
    _state = {"confidence_": "text", "confidence_scale_": "real", "_typical_count": "real"}

    def __init__(
        self,
        n_components: int = 64,
        alpha: float | str = "auto",
        confidence: str = "auto",
        min_rating: float | None = None,
        *,
        confidence_scale: float | str = "auto",
        graph_weight: float | str = "auto",
        solver: str = "cg",
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = 0,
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

    def _fit(self, given: Any = (None, None)) -> None:
        self.confidence_, self._typical_count = self.confidence, 1.0
        if self.confidence == "auto":
            least, most = np.transpose(collect_blocks(_extremes, self._history))
            self.confidence_ = "log" if least.min() < most.max() else "binary"
        if self.confidence_ != "binary":
            log_sum, n_positive = sum_blocks(_log_sum, self._history)
            self._typical_count = float(np.exp(log_sum / max(n_positive, 1)))
        super()._fit(given)
        self._place_idle_users()

    def _update(self, users: np.ndarray, items: np.ndarray) -> None:
        super()._update(users, items)
        self._place_idle_users()

    def _place_idle_users(self) -> None:
        """Zero factors would tie every item. A trace of the mean user lists popular ones first."""
        idle = np.flatnonzero(row_counts(self._history) == 0)
        idle = idle[~self.user_factors_[idle].any(axis=1)]
        if len(idle):
            self.user_factors_[idle] = 1e-3 * self.user_factors_.mean(axis=0, dtype=np.float64)

    def _problem(self, history: Any, graphs: Callable[[Any], Graphs]) -> Problem:
        weights = map_blocks(_weights, history, self.confidence_, self._typical_count)
        rows = (weights, transpose_blocks(weights))
        counts = [row_counts(side).astype(np.float64) for side in rows]
        # Ids without interactions play no part, however many there are.
        total, sizes = counts[0].sum(), np.array([np.count_nonzero(count) for count in counts])
        scale = self.confidence_scale
        if isinstance(scale, str):
            scale = np.clip(0.5 * np.sqrt(sizes.prod() / total), 1, 40)
        self.confidence_scale_ = scale = float(scale)
        # About the spectral norm of a random pattern with these counts and confidences.
        threshold = (1 + scale) * np.sqrt(total / sizes).sum()
        # A row's ridge is in proportion to its total confidence, over all pairs.
        offsets = sizes[::-1] / max(scale, 1e-6)
        users, items = (
            Party(
                np.empty((len(count), 0)),
                np.zeros(len(count), np.float32),
                count,
                RidgeLaw(threshold / offset, offset, 1),
                None,
                graph,
            )
            for count, offset, graph in zip(counts, offsets, graphs(rows), strict=True)
        )
        confidence = scale * total / (sum_blocks(_total, weights) or 1)
        strength = float(threshold**2 / (1 + scale))
        return Problem(rows, (users, items), 0.0, 1.0, strength, 0, float(confidence))

    def _judge(self, training: Any, held: Any, seed: int) -> Callable[[Problem], float]:
        judge = RankingJudge(training, held, seed)

        def loss(problem: Problem) -> float:
            users, items = problem.parties
            kernels.top_products(users.factors[judge.users], items.factors, judge.lists)
            return judge.loss()

        return loss

    def _row_system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        weights = _weights(rows, self.confidence_, self._typical_count)
        return super()._row_system(side, weights, codes)
