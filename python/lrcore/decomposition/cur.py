"""A matrix in terms of a few of its own columns and rows."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._linalg.moments import checked_moments
from .._ops.csr import densified
from .._ops.products import row_major
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, integer
from .._solvers.exemplars import cur
from ..base.decomposition import Decomposition
from ..base.estimator import fitting, using
from ..base.matrix import MatrixLike, checked_matrix, clamp

# Rows cost little to keep, and more of them than columns brings the error near that of C C⁺ X.
_ROWS_PER_COLUMN = 4


class CUR(Decomposition):
    """Summarises a matrix by a few of its own columns and rows.

    X ≈ C U R, where C holds columns of X, R holds rows, and U minimises ‖X − C U R‖.
    Columns and rows are drawn by their leverage on the top `n_components` singular vectors
    (Mahoney and Drineas 2009). `transform` selects the chosen columns, and `inverse_transform`
    predicts all columns from them.

    Parameters
    ----------
    n_components : int, default 10
        The number of columns.
    n_rows : int or "auto", default "auto"
        The number of rows; "auto" is four times the number of columns.
    random_state : int, generator or None, default 0
        Seeds the draws.
    $n_jobs

    Attributes
    ----------
    column_indices_, row_indices_ : ndarray of int
        The positions of the chosen columns and rows, ascending.
    rows_ : ndarray or sparse matrix of shape (n_rows, n_features)
        R; sparse if X is.
    linking_ : ndarray of shape (n_components, n_rows)
        U.
    components_ : ndarray of shape (n_components, n_features)
        U R.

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
        n_rows: int | Literal["auto"] = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_rows = n_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Choose columns and rows.

        Parameters
        ----------
        $X
        $no_y

        $returns_self
        """
        X = checked_matrix(self, X, reset=True, finite=False)
        moments, rank, rng = checked_moments(X), self._fit_rank(X), generator(self.random_state)
        wanted = min(_ROWS_PER_COLUMN * rank, X.shape[0]) if self.n_rows == "auto" else self.n_rows
        n_rows = clamp("n_rows", wanted, X.shape[0], f"{X.shape[0]} rows")
        parts = cur(X, moments, rank, n_rows, rng)
        self.column_indices_, self.row_indices_, self.linking_, self.components_ = parts
        self.rows_ = X[self.row_indices_]
        return self

    @using
    def transform(self, X: MatrixLike) -> np.ndarray:
        """Select the chosen columns.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Those columns of `X`, dense.
        """
        return row_major(densified(checked_matrix(self, X, reset=False)[:, self.column_indices_]))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The names of the chosen columns.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of all columns; by default those seen in `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of str
            One name per output column.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return names[self.column_indices_]
