"""An imputer that fills a matrix's missing cells from a low-rank fit."""

from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._linalg.cg import block_cg
from .._linalg.svd import product_svd
from .._ops.csr import column_counts, entry_rows, observed_entries, row_range, with_values
from .._ops.products import multiply, pair_products, sampled_products
from .._ops.ratings.row_solves import RowSystem, solve_rows
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .._runtime.random import generator
from .._runtime.rules import AUTO, BOOLEAN, real
from .._solvers.alm.iteration import Axis, Problem, require_room
from .._solvers.alm.schedule import complete
from ..base.estimator import Estimator, derived, fitting, using
from ..base.matrix import MATRIX_STATE, checked_matrix

_CELLS_PER_BATCH = 1 << 22
# Rows are solved in float32, which needs a ridge of this share of the largest eigenvalue.
_LEAST_RIDGE = 1e-4


def _column_moments(observed: sp.csr_array, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column's entries; a constant column's deviation is 0."""
    columns, divisors = observed.indices.astype(np.intp), np.maximum(counts, 1)
    means = np.bincount(columns, observed.data, len(counts)) / divisors
    squares = np.square(observed.data - means[columns])
    deviations = np.sqrt(np.bincount(columns, squares, len(counts)) / divisors)
    is_rounding = deviations <= counts * np.finfo(np.float64).eps * np.abs(means)
    return means, np.where(is_rounding, 0, deviations)


def _regress_by_cholesky(targets: sp.csr_array, vectors: np.ndarray, ridge: float) -> np.ndarray:
    ridges = np.maximum(ridge, _LEAST_RIDGE * np.diff(targets.indptr) / targets.shape[1])
    factors, residuals = np.zeros((targets.shape[0], vectors.shape[1])), targets.data
    # Solving again for the residual takes out both the larger ridge and float32's rounding.
    for remaining in reversed(range(1 if ridge >= _LEAST_RIDGE else 4)):
        rows = with_values(targets, residuals.astype(np.float32))
        factors += solve_rows(RowSystem(rows, vectors, ridges, pulls=-ridge * factors))
        if remaining:
            residuals = targets.data - sampled_products(targets, factors, vectors)
    return factors


def _regress_by_cg(
    targets: sp.csr_array, vectors: np.ndarray, ridge: float, density: float
) -> np.ndarray:
    """The same with every row as one column of a block, so that each step is two GEMMs."""
    n_rows, transposed = targets.shape[0], vectors.T.copy()
    observed = with_values(targets, np.ones(targets.nnz, bool)).T.toarray(order="C")

    def apply(block: np.ndarray, out: np.ndarray) -> None:
        cells = multiply(vectors, block)
        cells[:, :n_rows] *= observed
        out[:] = block
        multiply(transposed, cells, out, keep=ridge)

    diagonal = density * np.square(vectors).sum(axis=0) + ridge
    return block_cg(apply, diagonal, multiply(targets, vectors).T, 1e-6, 2000).T


class MatrixCompletion(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills missing cells from the matrix A that minimises α ‖A‖_* + ½ Σ_observed (X − A)².

    In a dense X the NaNs are missing. In a sparse X the stored entries are the observed ones, and
    `fit` forms nothing dense. At `alpha=0`, A matches every observed cell, which recovers a
    low-rank matrix exactly. The solver is inexact ALM (Lin, Chen and Ma 2010).

    Parameters
    ----------
    alpha : float or "auto"
        In the units of X, after any standardising; "auto" picks it on held-out observed cells.
    standardize : bool
        Whether to centre and scale the columns inside. Results are in the units of X.
    max_iter, tol : int, float or "auto"
        ALM stops once its relative primal and dual residuals are within `tol`. "auto" is 1e-4 at
        `alpha=0`, and otherwise 5e-3, or up to ten times that where held-out errors are that much
        larger than training ones.
    random_state : int, optional
        Seeds the starting block and the held-out cells.
    verbose : bool
        Show progress.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    U_, singular_values_, Vt_ : ndarray of shape (n_samples, rank_), (rank_,), (rank_, n_features)
        The SVD of A. The completed matrix is `U_ * singular_values_ @ Vt_ * scale_ + mean_`.
    mean_, scale_ : ndarray of shape (n_features,)
        Zeros and ones without `standardize`. A constant column has a scale of 0.
    rank_ : int
    alpha_ : float
    n_iter_, loss_history_
        The iterations at `alpha_`, and at each the RMSE on the observed, standardised cells.

    Examples
    --------
    >>> X = np.outer(np.arange(1.0, 7), np.arange(1.0, 6))
    >>> X[2, 1] = np.nan
    >>> MatrixCompletion(alpha=0, standardize=False, tol=1e-6).fit_transform(X)[2].round(2)
    array([ 3.,  6.,  9., 12., 15.])
    """

    _accepts_nan = True
    _rules = {"alpha": real(0) | AUTO, "tol": real(0) | AUTO, "standardize": BOOLEAN}
    _state = MATRIX_STATE | {
        "U_": "float[*, rank]",
        "singular_values_": "float[rank]",
        "Vt_": "float[rank, features]",
        "mean_": "float64[features]",
        "scale_": "float64[features]",
        "rank_": "size:rank",
        "alpha_": "real",
        "n_iter_": "integer",
        "loss_history_": "float64[*]",
    }

    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        standardize: bool = True,
        *,
        max_iter: int = 5000,
        tol: float | Literal["auto"] = "auto",
        random_state: Any = 0,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the low-rank matrix behind X, of shape (n_samples, n_features)."""
        observed = observed_entries(checked_matrix(self, X, reset=True))
        if not observed.nnz:
            raise ValueError("cannot fit MatrixCompletion: every cell of X is missing")
        n_rows, n_columns = observed.shape
        require_room(observed.shape)
        counts = column_counts(observed)
        for kind, sizes in (("rows", np.diff(observed.indptr)), ("columns", counts)):
            if empty := np.count_nonzero(sizes == 0):
                fill = "the column means" if self.standardize and kind == "rows" else "0"
                warn(f"wholly missing {kind} ({empty:,} of {len(sizes):,}) are filled with {fill}")
        self.mean_, self.scale_ = np.zeros(n_columns), np.ones(n_columns)
        if self.standardize:
            self.mean_, self.scale_ = _column_moments(observed, counts)
        targets = self._standardized(observed)
        if self.standardize and self.alpha == self.tol == "auto":
            # Twice as quick, and its rounding is far below the least alpha that "auto" tries.
            targets = with_values(targets, targets.data.astype(np.float32, copy=False))
        problem = Problem(targets, Axis.plain(n_rows), Axis.plain(n_columns))
        options: Any = {"max_iter": self.max_iter, "tol": self.tol, "verbose": self.verbose}
        rng = generator(self.random_state)
        done = complete(problem, self.alpha, rng, name="MatrixCompletion", **options)
        self.U_, values, right = product_svd(*(side.astype(observed.dtype) for side in done[:2]))
        self.singular_values_, self.Vt_ = values.astype(observed.dtype), right.T.copy()
        self.rank_, self.alpha_ = len(values), done.alpha
        self.n_iter_, self.loss_history_ = len(done.losses), done.losses
        return self

    @using
    def transform(self, X: Any) -> np.ndarray:
        """A dense copy of X with its missing cells filled, and the observed ones unchanged.

        Each row, new or not, is regressed on the fitted components as the objective prescribes.
        """
        X = checked_matrix(self, X, reset=False)
        n_rows, n_columns = X.shape
        purpose = f"a completed matrix of {n_rows:,} × {n_columns:,}"
        require_memory(n_rows * n_columns * X.dtype.itemsize, purpose)
        out = np.empty(X.shape, X.dtype)
        step = max(_CELLS_PER_BATCH // n_columns, 1)
        for begin in range(0, n_rows, step):
            batch = out[begin : begin + step]
            if sp.issparse(X):
                part = row_range(X, begin, begin + len(batch))
                batch[:] = np.nan
                batch[entry_rows(part), part.indices] = part.data
            else:
                batch[:] = X[begin : begin + step]
            missing = np.isnan(batch)
            if (incomplete := missing.any(axis=1)).any():
                estimates = self._estimates(observed_entries(batch[incomplete]))
                batch[missing] = estimates[missing[incomplete]]
        return out

    @using
    def entries(self, rows: Any, columns: Any) -> np.ndarray:
        """The fitted matrix at the cells (rows[e], columns[e]), in the units of X.

        This reads a completion that is too large to be dense.
        """
        rows, columns = np.broadcast_arrays(rows, columns)
        sizes = {"rows": len(self.U_), "columns": self.n_features_in_}
        for (name, size), given in zip(sizes.items(), (rows, columns), strict=True):
            is_index = given.dtype.kind in "iu"
            if given.size and not (is_index and 0 <= given.min() <= given.max() < size):
                raise ValueError(f"{name} must be integers from 0 to {size - 1:,}")
        at = columns.ravel().astype(np.intp)
        values = pair_products(rows.ravel(), at, self.U_, self.Vt_.T * self.singular_values_)
        return (values * self.scale_[at] + self.mean_[at]).reshape(rows.shape)

    def _standardized(self, observed: sp.csr_array) -> sp.csr_array:
        if not self.standardize:
            return observed
        inverses = np.divide(1, self.scale_, out=np.zeros_like(self.scale_), where=self.scale_ > 0)
        values = observed.data - self.mean_[observed.indices]
        values *= inverses[observed.indices]
        return with_values(observed, values.astype(observed.dtype, copy=False))

    @derived
    def _column_factors(self) -> np.ndarray:
        """V Σ^½, for a largest singular value of 1."""
        roots = np.sqrt(self.singular_values_ / self.singular_values_[0], dtype=np.float64)
        return np.multiply(self.Vt_.T, roots, order="C")

    def _estimates(self, observed: sp.csr_array) -> np.ndarray:
        """Every cell of these rows, by a ridge regression on V Σ^½ with the ridge α."""
        if not self.rank_:
            return np.broadcast_to(self.mean_, observed.shape)
        top, vectors = float(self.singular_values_[0]), self._column_factors
        targets = with_values(observed, self._standardized(observed).data / np.float64(top))
        ridge, density = self.alpha_ / top, observed.nnz / observed.shape[0] / observed.shape[1]
        # A row costs entries × rank² by Cholesky, and some 100 × columns × rank by CG.
        is_large = density * self.rank_ > 100 and ridge >= _LEAST_RIDGE
        if is_large:
            factors = _regress_by_cg(targets, vectors.astype(observed.dtype), ridge, density)
        else:
            factors = _regress_by_cholesky(targets, vectors, ridge)
        return multiply(factors, vectors.T) * (top * self.scale_) + self.mean_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
