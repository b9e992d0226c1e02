"""Clusters and a low-rank approximation, both within the span of a few exemplar rows."""

from typing import Any, Self

import numpy as np
import scipy.linalg as la

from .._linalg.moments import checked_moments, column_moments
from .._linalg.operators import project
from .._linalg.pivoting import pivoted_rows
from .._ops import lapack
from .._ops.nonnegative import row_problems
from .._ops.products import cross, gram, multiply
from .._runtime.progress import progress, warn, warn_unconverged
from .._runtime.random import generator
from .._runtime.rules import AUTO, integer
from .._solvers.convergence import has_settled
from .._solvers.kmeans import lloyd, nearest, spread_centers
from ..base.estimator import fitting, using
from ..base.matrix import checked_matrix, clamp
from .base import Decomposition

_RESTARTS = 8
_SEEDING_ROWS_PER_CLUSTER = 100


def _k_means(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Centres: the best of several runs on a sample, refined on all rows."""
    mean = column_moments(rows).means.astype(rows.dtype)
    rows = rows - mean
    sample = rows[rng.permutation(len(rows))[: _SEEDING_ROWS_PER_CLUSTER * count]]
    runs = (lloyd(sample, spread_centers(sample, count, rng), 15) for _ in range(_RESTARTS))
    return lloyd(rows, min(runs, key=lambda run: run.inertia).centers, 15).centers + mean


class EMD(Decomposition):
    """Minimises ½‖X − G F‖² over indicators G ≥ 0 and centroids F in the span of exemplar rows.

    The exemplar-based decomposition of Wang and Dong, with exemplars chosen by pivoted QR. G is
    first held to a single 1 per row, which is k-means and gives the clusters; it is then freed.

    Parameters
    ----------
    n_components : the number of clusters, and the rank.
    n_exemplars : "auto" is four per cluster, and at least 32. Never more than the rank of X.
    max_iter, tol : stop once an iteration lowers the loss by less than `tol` of it.
    random_state : seeds k-means.
    verbose : show a progress bar.
    n_jobs : threads; None uses every core.

    Attributes
    ----------
    exemplar_indices_ : (n_exemplars,), in the order of choice.
    exemplars_ : (n_exemplars, n_features), those rows; sparse if X is.
    labels_ : (n,), each row's cluster.
    cluster_centers_ : (n_components, n_features), the centroids while G is one-hot.
    components_ : (n_components, n_features), F.
    n_iter_, loss_history_ : the iterations with a free G, and the objective after each.

    Examples
    --------
    >>> X = np.array([[9.0, 0, 1], [8, 0, 0], [0, 7, 1], [0, 8, 0]])
    >>> labels = EMD(2).fit(X).labels_
    >>> bool(labels[0] == labels[1] != labels[2] == labels[3])
    True
    """

    _rules = {"n_exemplars": AUTO | integer()}
    _state = {
        "exemplar_indices_": "index:rows[exemplars]",
        "exemplars_": "matrix[exemplars, features]",
        "labels_": "index:rank[rows]",
        "cluster_centers_": "float[rank, features]",
        "n_iter_": "size:iterations",
        "loss_history_": "float64[iterations]",
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        n_exemplars: int | str = "auto",
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: Any = 0,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_exemplars = n_exemplars
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose and cluster the rows of the n × n_features matrix `X`."""
        X = checked_matrix(self, X, reset=True, finite=False)
        energy = checked_moments(X, squared=True).mean_square * X.shape[0]
        count = clamp("n_components", self.n_components, X.shape[0], f"{X.shape[0]} rows")
        most = min(X.shape)
        wanted = min(max(4 * count, 32), most) if self.n_exemplars == "auto" else self.n_exemplars
        pivots, basis, coordinates = pivoted_rows(
            X, clamp("n_exemplars", int(wanted), most, f"a matrix of shape {X.shape}")
        )
        basis = basis.astype(X.dtype)
        self.n_components_, self.exemplar_indices_, self.exemplars_ = count, pivots, X[pivots]

        centers = _k_means(coordinates, count, generator(self.random_state))
        self.cluster_centers_ = multiply(centers, basis.T)
        self.labels_ = self._labels(X)
        if (found := len(np.unique(self.labels_))) < count:
            warn(f"only {found} of the {count} clusters are distinct")
        self.components_ = multiply(self._relax(coordinates, centers, energy), basis.T)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X).labels_

    @using
    def transform(self, X: Any) -> np.ndarray:
        """G: the n × `n_components_` non-negative weights that best rebuild the rows of `X`."""
        return row_problems(checked_matrix(self, X, reset=False), self.components_.T).solve()

    @using
    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest cluster centre."""
        return self._labels(checked_matrix(self, X, reset=False))

    def _labels(self, X: Any) -> np.ndarray:
        # Only the centres' span decides which is nearest, and sparse rows are short in it.
        mean = self.cluster_centers_.mean(axis=0)
        axes, centers = lapack.qr((self.cluster_centers_ - mean).T)
        return nearest(project(X, axes, mean), centers.T)[0]

    def _relax(self, coordinates: np.ndarray, centroids: np.ndarray, energy: float) -> np.ndarray:
        """Alternates between G and F from the clusters, in the exemplars' coordinates."""
        indicators = np.zeros((len(coordinates), len(centroids)), coordinates.dtype)
        indicators[np.arange(len(indicators)), self.labels_] = 1
        eps, losses = np.finfo(coordinates.dtype).eps, [np.inf]
        for _ in progress(range(self.max_iter), "EMD", self.verbose):
            row_problems(coordinates, centroids.T).improve(indicators, 4)
            targets = cross(indicators, coordinates)
            solution = la.pinvh(gram(indicators), rtol=eps) @ targets
            centroids = solution.astype(coordinates.dtype)
            losses.append(max(energy - np.vdot(solution, targets), 0) / 2)
            if has_settled(losses, self.tol, energy, eps):
                break
        else:
            warn_unconverged("EMD", self.max_iter)
        self.n_iter_, self.loss_history_ = len(losses) - 1, np.array(losses[1:])
        return centroids
