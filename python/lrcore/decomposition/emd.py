"""Clusters and a low-rank approximation, both within the span of a few exemplar rows."""

from typing import Literal, Self

import numpy as np

from .._linalg.moments import checked_moments
from .._linalg.operators import project
from .._linalg.pivoting import pivoted_rows
from .._ops import lapack
from .._ops.kernel_tiles import nearest
from .._ops.products import multiply
from .._runtime.progress import progress, warn, warn_unconverged
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, integer
from .._solvers.convergence import descend
from .._solvers.exemplars import cluster_centers
from .._solvers.nmf.rows import RowProblems
from .._solvers.nmf.semi import relaxed_centers
from ..base.decomposition import Decomposition
from ..base.estimator import fitting, using
from ..base.matrix import MatrixLike, checked_matrix, clamp

# Pivots are outlying rows, so it takes several per cluster to span the centres well.
_EXEMPLARS_PER_CLUSTER, _FEWEST_EXEMPLARS = 4, 32


class EMD(Decomposition):
    """Clusters and factorises the rows in terms of a few exemplars among them.

    Minimises ½‖X − G F‖² over indicators G ≥ 0 and centroids F in the span of exemplar rows.
    The exemplar-based decomposition of Wang and Dong, with exemplars chosen by pivoted QR. G is
    first held to a single 1 per row, which is k-means and gives the clusters; it is then freed.

    Parameters
    ----------
    n_components : int, default 10
        The number of clusters, and the rank.
    n_exemplars : int or "auto", default "auto"
        "auto" is four per cluster, and at least 32. Never more than the rank of X are taken.
    max_iter : int, default 500
        The most iterations with a free G.
    tol : float, default 1e-3
        Stop once an iteration lowers the loss by less than this share of it.
    random_state : int, generator or None, default 0
        Seeds k-means.
    $verbose
    $n_jobs

    Attributes
    ----------
    exemplar_indices_ : ndarray of shape (n_exemplars,)
        In the order of choice.
    exemplars_ : ndarray or sparse matrix of shape (n_exemplars, n_features)
        Those rows; sparse if X is.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    cluster_centers_, components_ : ndarray of shape (n_components, n_features)
        The centroids while G is one-hot, and F.
    n_iter_, loss_history_
        The iterations with a free G, and the objective after each.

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
        n_exemplars: int | Literal["auto"] = "auto",
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: Seed = 0,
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
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Decompose and cluster the rows.

        Parameters
        ----------
        $X
        $no_y

        $returns_self
        """
        X = checked_matrix(self, X, reset=True, finite=False)
        energy = checked_moments(X, squared=True).mean_square * X.shape[0]
        count = clamp("n_components", self.n_components, X.shape[0], f"{X.shape[0]} rows")
        most = min(X.shape)
        usual = min(max(_EXEMPLARS_PER_CLUSTER * count, _FEWEST_EXEMPLARS), most)
        wanted = usual if self.n_exemplars == "auto" else self.n_exemplars
        wanted = clamp("n_exemplars", wanted, most, f"a matrix of shape {X.shape}")
        pivots, basis, coordinates = pivoted_rows(X, wanted)
        basis = basis.astype(X.dtype)
        self.n_components_, self.exemplar_indices_, self.exemplars_ = count, pivots, X[pivots]

        centers = cluster_centers(coordinates, count, generator(self.random_state))
        self.cluster_centers_ = multiply(centers, basis.T)
        self.labels_ = self._labels(X)
        if (found := len(np.unique(self.labels_))) < count:
            warn(f"only {found} of the {count} clusters are distinct")

        iterates = relaxed_centers(coordinates, centers, self.labels_, energy)
        steps = progress(range(self.max_iter), "EMD", self.verbose)
        centers, self.loss_history_, settled = descend(iterates, steps, self.tol, energy, X.dtype)
        if not settled:
            warn_unconverged("EMD", self.max_iter)
        self.components_, self.n_iter_ = multiply(centers, basis.T), len(self.loss_history_)
        return self

    def fit_predict(self, X: MatrixLike, y: None = None) -> np.ndarray:
        """Fit, and tell each row its cluster.

        Parameters
        ----------
        $X
        $no_y

        Returns
        -------
        ndarray of shape (n_samples,)
            `labels_`.
        """
        return self.fit(X).labels_

    @using
    def transform(self, X: MatrixLike) -> np.ndarray:
        """The weights on the components that best rebuild each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            G, which is never negative.
        """
        X = checked_matrix(self, X, reset=False)
        basis = self.components_.T.astype(X.dtype)
        return RowProblems.of(basis, multiply(X, basis)).solve()

    @using
    def predict(self, X: MatrixLike) -> np.ndarray:
        """Each row's nearest cluster centre.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            Positions in `cluster_centers_`.
        """
        return self._labels(checked_matrix(self, X, reset=False))

    def _labels(self, X: MatrixLike) -> np.ndarray:
        # Only the centres' span decides which is nearest, and sparse rows are short in it.
        mean = self.cluster_centers_.mean(axis=0)
        axes, centers = lapack.qr((self.cluster_centers_ - mean).T)
        return nearest(project(X, axes, mean), centers.T)[0]
