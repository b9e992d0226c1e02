"""Matrix factorisation averaged over its posterior."""

import numpy as np

from .._runtime.memory import require_memory
from .._runtime.random import Seed, generator
from .._solvers.gibbs.posterior import sample_posterior
from .._solvers.gibbs.priors import Priors
from ..base.estimator import derived, using
from ..base.matrix import clamp
from ..data.pairs import Given
from .base import Recommender
from .parts.factors import FACTOR_STATE, FactorScorer, factors_of, keep_factors
from .parts.history import News


class BayesianMF(Recommender):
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
    $n_jobs
    $verbose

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

    _takes_features = True
    # The private attributes are the fields of `Priors`.
    _state = FACTOR_STATE | {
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

    def __init__(
        self,
        n_components: int = 32,
        *,
        max_iter: int = 128,
        random_state: Seed = 0,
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
        priors, self.noise_std_, self.loss_history_ = sample_posterior(
            self._history, rank, self.max_iter, generator(self.random_state), self.verbose
        )
        self.n_iter_ = len(self.loss_history_)
        self._keep(priors)

    def _update(self, news: News) -> None:
        self._keep(self._priors.moved(news.earlier, news.touched))

    def _keep(self, priors: Priors) -> None:
        keep_factors(self, priors.fit)
        self._centres, self._prior_precisions = priors.centres, priors.precisions
        self._spreads = priors.spreads
        self._user_effects, self._item_effects = priors.effects
        self._user_noises, self._item_noises = priors.noises

    @derived
    def _priors(self) -> Priors:
        shared = (self._centres, self._prior_precisions, self._spreads)
        effects = (self._user_effects, self._item_effects)
        noises = (self._user_noises, self._item_noises)
        return Priors(factors_of(self), self._history, *shared, effects, noises)

    @derived
    def _scorer(self) -> FactorScorer:
        return FactorScorer(self._priors)

    @using
    def predict(  # type: ignore[override]
        self, X: Given, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict ratings, with error bars if they are asked for.

        Parameters
        ----------
        X : Ratings, dataframe, sparse matrix or array of id pairs
            The user and the item of each row.
        return_std : bool
            Whether to return `std` too.

        Returns
        -------
        predicted : ndarray of shape (n_rows,)
            One rating per row, within the training range.
        std : ndarray of shape (n_rows,)
            The standard deviation of the true rating around each: the noise of that user and item,
            together with the doubt about their factors.
        """
        users, items = self._pairs(X)
        predicted = self._predict_codes(users, items)
        if not return_std:
            return predicted
        return predicted, self.noise_std_ * np.sqrt(self._priors.variances(users, items))
