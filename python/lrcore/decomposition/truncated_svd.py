"""The best low-rank approximation of a dense or sparse matrix."""

from typing import Self

import numpy as np

from .._linalg.blocks import Blocks, map_blocks
from .._linalg.moments import checked_moments, column_moments
from .._linalg.operators import project
from .._linalg.principal import principal_components
from .._ops.devices import beside, to_host
from .._runtime.random import Seed, generator
from .._runtime.rules import BOOLEAN
from ..base.decomposition import Decomposition
from ..base.estimator import fitting, using
from ..base.matrix import MatrixLike, checked_matrix


class TruncatedSVD(Decomposition):
    """Compresses a dense or sparse matrix to a few columns, with the least error; also PCA.

    Minimises ‖X − X VᵀV‖² over V with `n_components` orthonormal rows, by block Lanczos (Golub and
    Underwood 1977) on XᵀX or XXᵀ.

    Parameters
    ----------
    n_components : int, default 2
        The rank.
    center : bool, default False
        Subtract the column means first, which gives PCA. Sparse input stays sparse.
    tol : float, default 1e-4
        Stop once a step lowers the squared error by less than this share of it.
    random_state : int, generator or None, default 0
        Seeds the starting block.
    $n_jobs
    $device

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        V. Each row's largest entry is positive.
    singular_values_ : ndarray of shape (n_components,)
        Largest first.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of each output column, with divisor n, and its share of the variance of X.
    mean_ : ndarray of shape (n_features,)
        The column means, or None without `center`.

    Examples
    --------
    >>> X = np.diag([3.0, 1.0, 2.0])
    >>> TruncatedSVD(2).fit(X).singular_values_.round(6)
    array([3., 2.])
    """

    _rules = {"center": BOOLEAN}
    _state = {
        "singular_values_": "float[rank]",
        "explained_variance_": "float[rank]",
        "explained_variance_ratio_": "float[rank]",
        "mean_": "float64[features]?",
    }
    _accepts_dask = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        center: bool = False,
        tol: float = 1e-4,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    @fitting
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Find the components.

        Parameters
        ----------
        $X
        $no_y

        $returns_self
        """
        self._fit(X)
        return self

    @fitting
    def fit_transform(self, X: MatrixLike, y: None = None) -> np.ndarray:
        """Find the components, and project the rows on them.

        Parameters
        ----------
        $X
        $no_y

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates U Σ.
        """
        X, scores = self._fit(X)
        return self._project(X) if scores is None else scores

    @using
    def transform(self, X: MatrixLike) -> np.ndarray:
        """Project rows on the components.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Their coordinates.
        """
        return self._project(checked_matrix(self, X, reset=False))

    def inverse_transform(self, X: MatrixLike) -> np.ndarray:
        """The rows that coordinates stand for.

        $inverse_transform
        """
        rows, mean = super().inverse_transform(X), self.mean_
        return rows if mean is None else rows + mean.astype(rows.dtype)

    def _project(self, X: Blocks) -> Blocks:
        return map_blocks(project, X, *beside(X, (self.components_.T, self.mean_)))

    def _fit(self, X: MatrixLike) -> tuple[Blocks, Blocks | None]:
        """Returns the checked rows, and their coordinates if the fit had to find them."""
        X = checked_matrix(self, X, reset=True, finite=False)
        moments, rank, rng = checked_moments(X), self._fit_rank(X), generator(self.random_state)
        axes, known = principal_components(X, rank, rng, self.center, self.tol, moments)
        self.components_ = axes.T.copy()
        self.mean_ = moments.means if self.center else None
        scores = None if known else self._project(X)
        means, variances = to_host(known or column_moments(scores))
        # Equal singular values can come out of order by a rounding error.
        lengths = np.minimum.accumulate(np.sqrt(X.shape[0] * (variances + means**2)))
        self.singular_values_ = lengths.astype(X.dtype)
        self.explained_variance_ = variances
        self.explained_variance_ratio_ = variances / (moments.variances.sum() or np.inf)
        return X, scores
