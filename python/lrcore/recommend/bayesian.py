"""Matrix factorisation averaged over its posterior."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import linalg

from .._ops.csr import column_counts, resized, select_rows, transpose, with_values
from .._ops.products import multiply
from .._ops.ratings.row_solves import RowSystem, solve_rows
from .._runtime.memory import require_memory
from .._runtime.progress import progress
from .._runtime.random import generator
from .._solvers.biases import row_counts
from .._solvers.gibbs.chain import Chain, history_scales
from .._solvers.gibbs.posterior import PosteriorMean, row_variances
from ..base.estimator import derived, using
from ..base.matrix import clamp
from ..data.ratings import Ratings
from .parts.factors import Side, grown, with_ones
from .parts.least_squares import LeastSquaresRecommender

# The share of the sweeps that the chain gets to forget its start.
_BURN_IN = 1 / 8
_SIDES = ("user", "item")


def _counts(history: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return row_counts(history), column_counts(history)


class BayesianMF(LeastSquaresRecommender):
    """Predicts ratings, with error bars, by Gibbs sampling. It has no regularisation to tune.

    The model is r_ui ~ N(mean + b_u + b_i + p_u · q_i, σ² / (w_u w_i)). The prior of a user's
    factors and bias is centred on a learnt sum over the items that the user rated, and likewise
    for an item. All variances have hyperpriors. The fitted factors are the best approximation of
    rank `n_components` to the posterior mean of the predictions; no sample is kept.

    Parameters
    ----------
    n_components : int
        The number of factors. More cost time, but do not overfit.
    max_iter : int
        The number of sweeps, all of which are run. The first eighth are discarded.
    random_state : int, Generator or None
        The seed.
    n_jobs : int, optional
        Threads; by default every usable core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    global_mean_ : float
    user_biases_, item_biases_ : ndarray of shape (n_users,), (n_items,)
    user_factors_, item_factors_ : ndarray of shape (n_users, n_components), (n_items, n_components)
    noise_std_ : float
        σ, in the ratings' units.
    n_iter_, loss_history_
        The sweeps run, and the training RMSE of each one's draw, weighted by w_u w_i.

    Examples
    --------
    >>> import lrcore
    >>> ratings = lrcore.datasets.make_ratings(300, 100, 6000)
    >>> model = BayesianMF(n_components=8).fit(ratings)
    >>> predicted, std = model.predict([[0, 1], [0, 2]], return_std=True)
    >>> bool((std > 0.5).all())
    True

    References
    ----------
    Salakhutdinov and Mnih 2008; Koren 2008; Lakshminarayanan, Bouchard and Archambeau 2011.
    """

    # Along an axis of length 2 lie the users and the items. Priors are in the factors' units,
    # and `_spreads` in units of the noise variance.
    _state = {
        "noise_std_": "real",
        "n_iter_": "integer",
        "loss_history_": "float64[*]",
        "_centres": "float32[2, unknowns]",
        "_prior_precisions": "float64[2, unknowns, unknowns]",
        "_spreads": "float64[2, unknowns]",
        "_user_effects": "float32[items, unknowns]",
        "_item_effects": "float32[users, unknowns]",
        "_user_noises": "float32[users]",
        "_item_noises": "float32[items]",
    }
    _user_effects: np.ndarray
    _item_effects: np.ndarray
    _user_noises: np.ndarray
    _item_noises: np.ndarray

    def __init__(
        self,
        n_components: int = 32,
        *,
        max_iter: int = 128,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self) -> None:
        n_users, n_items = self._history.shape
        sizes = f"{n_users:,} users and {n_items:,} items"
        rank = clamp("n_components", self.n_components, min(n_users, n_items), sizes)
        n_bytes = 80 * (n_users + n_items) * (rank + 1) + 700 * rank**2 + 24 * self._history.nnz
        require_memory(n_bytes, f"{rank:,} factors for {sizes}")
        mean = float(self._history.data.mean(dtype=np.float64))
        # Equal ratings have no deviation to go by.
        scale = float(self._history.data.std(dtype=np.float64)) or abs(mean) or 1.0
        by_user, by_item = (
            with_values(side, np.divide(side.data - mean, scale, dtype=np.float32))
            for side in (self._history, self._by_item)
        )
        chain = Chain(by_user, by_item, rank, generator(self.random_state))
        discarded = int(_BURN_IN * self.max_iter)
        posterior = PosteriorMean(chain, self.max_iter - discarded)
        for sweep in progress(range(self.max_iter), "Sampling", self.verbose):
            chain.sweep()
            if sweep >= discarded:
                posterior.add()
        self._keep(posterior, mean, scale)
        self.n_iter_, self.loss_history_ = len(chain.losses), scale * np.array(chain.losses)

    def _keep(self, posterior: PosteriorMean, mean: float, scale: float) -> None:
        """Sets the fitted state, in the ratings' own units."""
        shift, summaries = posterior.summary()
        self.global_mean_ = mean + scale * shift
        self.noise_std_ = scale * posterior.precision**-0.5
        units = np.append(np.full(posterior.rank, scale**0.5), scale).astype(np.float32)
        for side, summary in zip(_SIDES, summaries, strict=True):
            setattr(self, f"{side}_factors_", summary.rows[:, :-1] * units[:-1])
            setattr(self, f"{side}_biases_", summary.rows[:, -1] * units[-1])
            setattr(self, f"_{side}_effects", summary.effects * units)
            setattr(self, f"_{side}_noises", summary.noises.astype(np.float32))
        self._centres = np.array([summary.centre * units for summary in summaries])
        self._spreads = posterior.precision * np.array([summary.spreads for summary in summaries])
        # Times the noise variance, as a least-squares system takes them.
        floor, per_unit = 1e-5 * np.eye(len(units)), self.noise_std_ / units.astype(np.float64)
        precisions = [linalg.pinvh(summary.covariance + floor) for summary in summaries]
        self._prior_precisions = np.array(precisions) * np.outer(per_unit, per_unit)

    @using
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """One rating per row, within the training range.

        With `return_std`, also the standard deviation of the true rating around each: the noise of
        that user and item, together with the doubt about their factors.
        """
        users, items = self._pairs(X)
        predicted = self._clipped(self._predict(users, items))
        if not return_std:
            return predicted
        (user_noises, user_doubts), (item_noises, item_doubts) = self._variances
        variances = (
            user_noises[users] * item_noises[items] + user_doubts[users] + item_doubts[items]
        )
        return predicted, self.noise_std_ * np.sqrt(variances)

    @derived
    def _variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._variances_given(self._history)

    def _variances_given(self, history: sp.csr_array) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each side's noise and doubt over σ², with a last entry that an unknown id picks."""
        counts, result = _counts(history), []
        for s, known in enumerate((self._user_noises, self._item_noises)):
            noises = np.append(known, np.ones(1))
            result.append(
                (noises, row_variances(self._spreads[s], np.pad(counts[s], (0, 1)), noises))
            )
        return result

    def _remember_more(self, ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
        earlier = self._history
        touched = super()._remember_more(ratings)
        self._derived["earlier history"] = earlier
        return touched

    def _update(self, users: np.ndarray, items: np.ndarray) -> None:
        """Solves new rows, and moves known ones by as much as the news moves their solution.

        Solving known rows afresh would trade their posterior mean for a mode, which overfits.
        """
        earlier = resized(self._derived["earlier history"], self._history.shape)
        sizes = self._history.shape
        for side, (n, n_others) in zip(_SIDES, (sizes, sizes[::-1]), strict=True):
            for name in (f"{side}_factors_", f"{side}_biases_"):
                setattr(self, name, grown(getattr(self, name), n))
            setattr(self, f"_{side}_effects", grown(getattr(self, f"_{side}_effects"), n_others))
            setattr(self, f"_{side}_noises", 1 + grown(getattr(self, f"_{side}_noises") - 1, n))
        # Known rows go first, and with the earlier doubts: a new row that had already been fitted
        # to a rating would hand its noise back to them.
        self._derived["_variances"] = self._variances_given(earlier)
        known_user, known_item = (counts > 0 for counts in _counts(earlier))
        self._move("user", users[known_user[users]], earlier)
        self._move("item", items[known_item[items]], earlier)
        self._move("user", users[~known_user[users]], None)
        self._move("item", items[~known_item[items]], None)

    def _move(self, side: Side, codes: np.ndarray, earlier: sp.csr_array | None) -> None:
        def solution(history: sp.csr_array) -> np.ndarray:
            rows = select_rows(history, codes) if side == "user" else transpose(history[:, codes])
            return solve_rows(self._row_system(side, rows, codes))

        if not len(codes):
            return
        factors, biases = (getattr(self, f"{side}_{name}_") for name in ("factors", "biases"))
        moved = solution(self._history)
        if earlier is not None:
            moved += np.column_stack([factors[codes], biases[codes]]) - solution(earlier)
        factors[codes], biases[codes] = moved[:, :-1], moved[:, -1]
        self._derived.pop(f"_{side}_regressors", None)

    @derived
    def _user_regressors(self) -> np.ndarray:
        return with_ones(self.user_factors_)

    @derived
    def _item_regressors(self) -> np.ndarray:
        return with_ones(self.item_factors_)

    def _row_system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        s, counts = int(side == "item"), row_counts(rows)
        vectors = self._user_regressors if s else self._item_regressors
        offsets = (self.user_biases_ if s else self.item_biases_) + self.global_mean_
        noises, doubts = self._variances[1 - s]
        own_noises = 1 if codes is None else np.repeat(self._variances[s][0][codes], counts)
        weights = 1 / (own_noises * noises[rows.indices] + doubts[rows.indices])
        rated = with_values(rows, np.repeat(history_scales(counts), counts))
        priors = self._centres[s] + multiply(rated, getattr(self, f"_{side}_effects"))
        base = self._prior_precisions[s]
        return RowSystem(rows, vectors, 0, offsets, weights, base=base, pulls=priors @ base)

    def _contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        """A rating counts by its value, and by moving the user's prior through being there."""
        system = self._row_system("user", history, np.array([user]))
        unrated = with_values(history, np.zeros_like(history.data))
        query = system._replace(rows=unrated, offsets=None, pulls=system.vectors[[item]])
        through_prior = self._prior_precisions[0] @ solve_rows(query)[0]
        effects = self._user_effects[history.indices] * history_scales(row_counts(history))
        return super()._contributions(user, history, item) + effects @ through_prior
