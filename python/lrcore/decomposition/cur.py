"""A matrix in terms of a few of its own columns and rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._linalg.moments import checked_moments
from .._linalg.principal import principal_axes
from .._linalg.qr import range_basis
from .._ops import lapack
from .._ops.csr import densified
from .._ops.products import cross, multiply, row_major
from .._runtime.random import generator
from .._runtime.rules import AUTO, integer
from ..base.estimator import fitting, using
from ..base.matrix import checked_matrix, clamp
from .base import Decomposition


def _sample(vectors: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` distinct rows, each with a chance in proportion to its leverage (Pareto sampling).

    Unlike successive draws, this always takes a row that alone holds a direction.
    """
    leverages = np.einsum("ij,ij->i", vectors, vectors).astype(np.float64)
    chances = np.clip(leverages * count / max(vectors.shape[1], 1), 1e-30, 1)
    draws = rng.random(len(chances))
    ranks = draws / (1 - draws) * (1 - chances) / chances
    return np.sort(np.argpartition(ranks, count - 1)[:count])


class CUR(Decomposition):
    """X ≈ C U R, where C holds columns of X, R holds rows, and U minimises ‖X − C U R‖.

    Columns and rows are drawn by their leverage on the top `n_components` singular vectors
    (Mahoney and Drineas 2009). `transform` selects the chosen columns, and `inverse_transform`
    predicts all columns from them.

    Parameters
    ----------
    n_components : the number of columns.
    n_rows : the number of rows; "auto" is four times the number of columns.
    random_state : seeds the draws.
    n_jobs : threads; None uses every core.

    Attributes
    ----------
    column_indices_, row_indices_ : the positions of the chosen columns and rows, ascending.
    rows_ : (n_rows, n_features), R; sparse if X is.
    linking_ : (n_components, n_rows), U.
    components_ : (n_components, n_features), U R.

    Examples
    --------
    >>> X = np.outer([1.0, 2, 3, 4, 5], [1.0, 0, 2])
    >>> model = CUR(1).fit(X)
    >>> np.allclose(X[:, model.column_indices_] @ model.linking_ @ X[model.row_indices_], X)
    True
    """

    _rules = {"n_rows": AUTO | integer()}
    _state = {
        "column_indices_": "index:features[rank]",
        "row_indices_": "integer[chosen]",
        "rows_": "matrix[chosen, features]",
        "linking_": "float[rank, chosen]",
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        n_rows: int | str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_rows = n_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose columns and rows of the n × n_features matrix `X`."""
        X = checked_matrix(self, X, reset=True, finite=False)
        moments, rank, rng = checked_moments(X), self._fit_rank(X), generator(self.random_state)
        wanted = min(4 * rank, X.shape[0]) if isinstance(self.n_rows, str) else self.n_rows
        n_rows = clamp("n_rows", wanted, X.shape[0], f"{X.shape[0]} rows")

        right = principal_axes(X, rank, rng, tol=1e-3, moments=moments)
        left, to_left = range_basis(multiply(X, right))
        # Directions beyond the rank of X are arbitrary, and must lend no leverage.
        right = multiply(right, lapack.qr(to_left)[0])
        self.column_indices_ = _sample(right, rank, rng)
        self.row_indices_ = _sample(left, n_rows, rng)
        self.rows_ = X[self.row_indices_]

        column_basis, to_column_basis = range_basis(densified(X[:, self.column_indices_]))
        row_basis, to_row_basis = range_basis(densified(self.rows_.T))
        core = to_column_basis @ cross(cross(X, column_basis), row_basis)
        self.linking_ = core @ to_row_basis.T
        self.components_ = multiply(core.astype(X.dtype), row_basis.T)
        return self

    @using
    def transform(self, X: Any) -> np.ndarray:
        """The chosen columns of `X`, as a dense array."""
        return row_major(densified(checked_matrix(self, X, reset=False)[:, self.column_indices_]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the chosen columns."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return names[self.column_indices_]
