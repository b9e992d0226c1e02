"""Biased matrix factorisation of ratings."""

from typing import Literal

from .._linalg.streamed import placed
from .._runtime.random import Seed, generator, seed_from
from .._runtime.rules import real
from .._solvers.als.graphs import Graphs
from .._solvers.als.ratings import RatingsSolver
from ..base.estimator import derived
from . import alternating
from .base import Recommender
from .parts.earlier import WARM_TEXT, earlier_factors, earlier_model
from .parts.factors import FactorScorer
from .parts.history import News


class ALS(Recommender):
    """Predicts ratings from a short vector for each user and each item, and fits fast.

    A rating is mean + user bias + item bias + user factors · item factors. Alternating least
    squares minimises the squared error plus ridges, which grow with a row's number of ratings.
    `fit` also takes graphs among users and among items, which pull linked rows together.

    Parameters
    ----------
    n_components : int
        The most factors. Those that the data does not support end as columns of zeros.
    alpha : float or "auto"
        The ridge on the factors, without units: near 1, pure noise would give no factors. "auto"
        chooses it by the RMSE on held-out training ratings; it is usually near 0.7.
    graph_weight : float or "auto"
        The weight of the graphs' Laplacian terms against the plain ridge.
    concavity : float
        How much less a strong component is shrunk than a weak one. 0 gives the plain ridge of PMF.
    solver : "cg" or "cholesky"
        A few conjugate-gradient steps per row and sweep, or the exact and slower solution.
    max_iter, tol : int, float
        Sweeps stop once one lowers the objective by less than the share `tol`; 0 runs them all.
    $warm_start
    $device
    random_state, n_jobs, verbose
        The seed, the threads (by default every usable core), and whether to show progress.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components)
        In the order of `user_ids_` and `item_ids_`.
    global_mean_, user_biases_, item_biases_
    alpha_, graph_weight_ : float
        The values used.
    n_iter_, loss_history_
        The sweeps run, and the objective after each.

    References
    ----------
    Salakhutdinov and Mnih (2007), Probabilistic matrix factorization. Zhou, Wilkinson, Schreiber
    and Pan (2008), Large-scale parallel collaborative filtering for the Netflix Prize.

    Examples
    --------
    >>> import lrcore
    >>> ratings = lrcore.datasets.make_ratings(rank=3)
    >>> train, test = lrcore.model_selection.holdout(ratings, 0.2)
    >>> ALS().fit(train).score(test) > lrcore.Baseline().fit(train).score(test)
    True
    """

    _rules = alternating.RULES | {"concavity": real(0, 100)}
    _state, _docs = alternating.STATE, WARM_TEXT
    _accepts_dask = _takes_features = True

    def __init__(
        self,
        n_components: int = 64,
        alpha: float | Literal["auto"] = "auto",
        graph_weight: float | Literal["auto"] = "auto",
        *,
        concavity: float = 0.4,
        solver: Literal["cg", "cholesky"] = "cg",
        max_iter: int = 200,
        tol: float = 1e-3,
        warm_start: bool = False,
        device: str = "cpu",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.graph_weight = graph_weight
        self.concavity = concavity
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    fit = alternating.fit

    def _fit(self, graphs: Graphs = (None, None)) -> None:
        earlier, seed = earlier_model(self), seed_from(generator(self.random_state))
        options = alternating.options(vars(self), earlier and vars(earlier))
        solver = RatingsSolver(options, graphs, seed, self.concavity, self.rating_range_)
        fitted = solver.solve(placed(self._history, self.device), earlier_factors(self))
        self.__dict__.update(alternating.fitted_state(fitted))

    def _update(self, news: News) -> None:
        solution = alternating.solution(vars(self), self._history)
        self.__dict__.update(alternating.updated_state(solution, news.touched))

    @derived
    def _scorer(self) -> FactorScorer:
        return FactorScorer(alternating.solution(vars(self), self._history))
