"""The two floors that every other recommender should beat."""

import numpy as np
import scipy.sparse as sp

from .._runtime.progress import warn_unconverged
from .._runtime.rules import AUTO, NONE, real
from .._solvers.biases import fit_biases, row_counts, solve_biases
from .parts.factors import FactorRecommender, Side


class _WithoutFactors(FactorRecommender):
    _accepts_dask = True

    def _set_biases(self, mean: float, users: np.ndarray, items: np.ndarray) -> None:
        self.global_mean_ = mean
        self.user_biases_, self.item_biases_ = users.astype(np.float32), items.astype(np.float32)
        self.user_factors_ = np.empty((len(users), 0), np.float32)
        self.item_factors_ = np.empty((len(items), 0), np.float32)


class Baseline(_WithoutFactors):
    """Predicts the mean rating plus a user bias and an item bias.

    Minimises Σ (r − mean − b_u − b_i)² + α_u Σ b_u² + α_i Σ b_i².

    Parameters
    ----------
    alpha : float or "auto"
        The ridge on both sides. "auto" estimates one for each by empirical Bayes.
    max_iter, tol : int, float
        Sweeps stop once the biases move by less than `tol` times the ratings' deviation.
    n_jobs : int, optional
        Threads; by default every usable core.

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
    _state = {"alpha_": "float64[2]", "n_iter_": "integer", "loss_history_": "float64[*]"}

    def __init__(
        self,
        alpha: float | str = "auto",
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
        biases = fit_biases(self._history, self._by_item, ridge, self.max_iter, self.tol)
        if not biases.converged:
            warn_unconverged("Baseline", self.max_iter)
        self._set_biases(biases.mean, biases.users, biases.items)
        self.alpha_ = biases.ridges
        self.n_iter_, self.loss_history_ = len(biases.losses), np.array(biases.losses)

    def _fold_in(
        self, side: Side, rows: sp.csr_array, codes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        others = self.item_biases_ if side == "user" else self.user_biases_
        ridge = self.alpha_[int(side == "item")]
        biases = solve_biases(rows, others.astype(np.float64) + self.global_mean_, ridge)
        return np.empty((len(biases), 0)), biases


class Popular(_WithoutFactors):
    """Ranks items by their number of users, the same for everyone.

    Parameters
    ----------
    min_rating : float, optional
        Rows below it count as seen, but not towards popularity.
    n_jobs : int, optional
        Threads; by default every usable core.

    Examples
    --------
    >>> clicks = [["a", "tea"], ["b", "tea"], ["b", "jam"], ["c", "oat"]]
    >>> Popular().fit(clicks).recommend("c", n=1).items.tolist()
    ['tea']
    """

    predicts_ratings = False
    _rules = {"min_rating": real() | NONE}

    def __init__(self, min_rating: float | None = None, *, n_jobs: int | None = None) -> None:
        self.min_rating = min_rating
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        self._set_biases(0.0, np.zeros(len(self._user_index)), self._popularity)

    def _fold_in(
        self, side: Side, rows: sp.csr_array, codes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.empty((rows.shape[0], 0)), row_counts(rows) * (side == "item")
