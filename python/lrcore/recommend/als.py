"""Biased matrix factorisation of ratings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import split_like, sum_blocks, transpose_blocks
from .._ops.csr import entry_rows
from .._ops.products import sampled_products
from .._runtime.rules import real
from .._solvers.als.alternation import Problem
from .._solvers.als.party import Party, RidgeLaw
from .._solvers.biases import fit_biases
from .._solvers.tuning.search import Scale
from .parts.alternating import AlternatingRecommender, Graphs

# Between a constant ridge and one in proportion to the count; best on validation data of five sets.
_LAW = RidgeLaw(1, 50, 0.75)


def _squared_errors(
    held: sp.csr_array,
    user_factors: np.ndarray,
    user_offsets: np.ndarray,
    item_factors: np.ndarray,
    item_biases: np.ndarray,
    limits: np.ndarray,
) -> tuple[float, int]:
    offsets = user_offsets[entry_rows(held)] + item_biases[held.indices]
    errors = (
        np.clip(sampled_products(held, user_factors, item_factors) + offsets, *limits) - held.data
    )
    return float(errors @ errors), len(errors)


class ALS(AlternatingRecommender):
    """Predicts ratings as mean + user bias + item bias + user factors · item factors.

    Minimises the squared error plus ridges on the biases and on the factors, by alternating least
    squares. A row's ridge grows with its number of ratings. `fit` also takes graphs among users
    and among items, which pull linked rows together.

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

    _alphas = Scale(0.72, 1.13, 1e-3, 4)
    _rules = {"concavity": real(0, 100)}

    def __init__(
        self,
        n_components: int = 64,
        alpha: float | str = "auto",
        graph_weight: float | str = "auto",
        *,
        concavity: float = 0.4,
        solver: str = "cg",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Any = 0,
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
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _problem(self, history: Any, graphs: Callable[[Any], Graphs]) -> Problem:
        rows = (history, transpose_blocks(history))
        start = fit_biases(*rows, tol=3e-3)
        deviation = float(np.sqrt(start.noise)) or 1.0
        counts = start.counts
        total = counts[0].sum()
        # Means over the ratings of 1 / ridge and of count / ridge, for the users and the items.
        inverse, ratio = (
            np.array([(count**power / _LAW.ridges(count)).sum() / total for count in counts])
            for power in (1, 2)
        )
        # About the spectral norm of noise on this pattern, once the ridges have scaled it.
        threshold = deviation * np.sqrt(ratio * inverse[::-1]).sum()
        law = _LAW._replace(scale=threshold)
        users, items = (
            Party(np.empty((len(count), 0)), biases.astype(np.float32), count, law, ridge, graph)
            for count, biases, ridge, graph in zip(
                counts, (start.users, start.items), start.ridges.tolist(), graphs(rows), strict=True
            )
        )
        strength = float(total * threshold**2 / ratio.prod())
        return Problem(rows, (users, items), start.mean, deviation, strength, self.concavity, None)

    def _judge(self, training: Any, held: Any, seed: int) -> Callable[[Problem], float]:
        def loss(problem: Problem) -> float:
            users, items = problem.parties
            offsets = users.biases.astype(np.float64) + problem.mean
            by_user = (split_like(held, array) for array in (users.factors, offsets))
            total, count = sum_blocks(
                _squared_errors, held, *by_user, items.factors, items.biases, self.rating_range_
            )
            return count / 2 * np.log(total / count / problem.deviation**2 + 1e-12)

        return loss
