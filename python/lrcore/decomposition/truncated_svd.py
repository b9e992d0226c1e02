"""The best low-rank approximation of a dense or sparse matrix."""

from typing import Any, Self

import numpy as np

from .._linalg.blocks import map_blocks
from .._linalg.moments import checked_moments, column_moments
from .._linalg.operators import project
from .._linalg.principal import principal_axes
from .._runtime.random import generator
from .._runtime.rules import BOOLEAN
from ..base.estimator import fitting, using
from ..base.matrix import checked_matrix
from .base import Decomposition


class TruncatedSVD(Decomposition):
    """Minimises ‖X − X VᵀV‖² over V with `n_components` orthonormal rows.

    Block Lanczos (Golub and Underwood 1977) on XᵀX or XXᵀ.

    Parameters
    ----------
    n_components : the rank.
    center : subtract the column means first, which gives PCA. Sparse input stays sparse.
    tol : stop once a step lowers the squared error by less than this share of it.
    random_state : seeds the starting block.
    n_jobs : threads; None uses every core.

    Attributes
    ----------
    components_ : (n_components, n_features), V. Each row's largest entry is positive.
    singular_values_ : (n_components,), largest first.
    explained_variance_ : (n_components,), the variance of each output column, with divisor n.
    explained_variance_ratio_ : (n_components,), that as a share of the variance of X.
    mean_ : (n_features,), or None without `center`.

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
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of the n × n_features matrix `X`."""
        self._fit(X)
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the rows' coordinates U Σ."""
        return self._fit(X)

    @using
    def transform(self, X: Any) -> np.ndarray:
        """The n × `n_components_` coordinates of the rows of `X`."""
        return map_blocks(
            project, checked_matrix(self, X, reset=False), self.components_.T, self.mean_
        )

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that the n × `n_components_` coordinates `X` stand for."""
        rows = super().inverse_transform(X)
        return (
            rows if self.mean_ is None else map_blocks(np.add, rows, self.mean_.astype(rows.dtype))
        )

    def _fit(self, X: Any) -> np.ndarray:
        X = checked_matrix(self, X, reset=True, finite=False)
        moments, rng = checked_moments(X), generator(self.random_state)
        axes = principal_axes(
            X, self._fit_rank(X), rng, center=self.center, tol=self.tol, moments=moments
        )
        self.components_ = np.ascontiguousarray(axes.T)
        self.mean_ = moments.means if self.center else None
        scores = map_blocks(project, X, self.components_.T, self.mean_)
        means, variances = column_moments(scores)
        # Equal singular values can come out of order by a rounding error.
        lengths = np.minimum.accumulate(np.sqrt(X.shape[0] * (variances + means**2)))
        self.singular_values_ = lengths.astype(X.dtype)
        self.explained_variance_ = variances
        self.explained_variance_ratio_ = variances / (moments.variances.sum() or np.inf)
        return scores
