"""An imputer that fills a table's gaps from Gaussian models or from a low-rank fit."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._linalg.streamed import placed
from .._linalg.svd import Svd, full_svd, product_svd
from .._ops import csr
from .._ops.csr import Matrix, observed_entries, with_gaps, with_values
from .._ops.devices import HOST, to_device, to_host
from .._ops.products import pair_products
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, BOOLEAN, one_of, real
from .._solvers.alm.iteration import WORKING_COPIES, Axis, Problem, require_block
from .._solvers.alm.schedule import Completion, complete
from .._solvers.imputation.choice import Fitted, fit_gaussians, suits_gaussians
from .._solvers.imputation.conditioning import Ensemble, regressed_rows
from ..base.estimator import Estimator, derived, fitting, using
from ..base.matrix import MATRIX_STATE, MatrixLike, as_features, checked_matrix, preserving_floats
from ..data.encoding import Encoding, is_eager_frame
from .columns import Indicators, column_bounds, column_fences, is_selective, means_and_deviations

# The "auto" tolerance of EM. Fills stop improving well before the covariance stops moving.
_EM_TOL = 1e-2
# The next value passes a normal column's n earlier ones with a chance of 2 / n, so clipping to
# them adds about 0.6 / n to the squared error. Below this error × n, that is over a tenth of it.
_CLIPPING_HURTS = 6
# A model with a larger squared error is not trusted beyond the extremes, however few the rows.
_TRUSTED_ERROR = 0.1


def _is_table(X: MatrixLike) -> bool:
    return hasattr(X, "columns") and is_eager_frame(X)  # the second is slow to say no


class MatrixCompletion(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills the missing cells of a table, by the model that best predicts held-out cells.

    One model is a Gaussian, averaged with mixtures of Gaussians and fitted by EM: a gap gets its
    expected value given the rest of its row. The other is the matrix A that minimises
    α ‖A‖_* + ½ Σ_observed (X − A)², found by inexact ALM (Lin, Chen and Ma 2010). At `alpha=0` it
    matches every observed cell, which recovers a low-rank matrix exactly.

    In an array the NaNs are missing, and in a sparse matrix the cells that are not stored. A
    dataframe may also hold categories, text, booleans and dates, and comes back as a dataframe.
    Unless `alpha` or `standardize` is set, fills stay within each column's range, and a wild cell
    is kept but not learned from.

    Parameters
    ----------
    alpha : float or "auto", default "auto"
        The low-rank fit's penalty, in the units of X after any standardising. A number selects
        that fit; "auto" picks it on held-out cells.
    standardize : bool, default True
        Whether to centre and scale the columns inside. False selects the low-rank fit.
    method : "auto", "gaussian" or "low-rank", default "auto"
        The model.
    max_iter : int, default 5000
        The most iterations of EM or ALM.
    tol : float or "auto", default "auto"
        EM stops once `loss_history_` moves by less than this share per iteration; "auto" is 0.01.
        ALM stops once its relative residuals are within it; "auto" is 1e-4 at `alpha=0`, and
        otherwise 5e-3, or up to ten times that where held-out errors far exceed training ones.
    random_state : int, generator or None, default 0
        Seeds the held-out cells and the starts.
    $verbose
    $n_jobs
    $device

    Attributes
    ----------
    method_ : "gaussian" or "low-rank"
        The model that was fitted.
    U_, singular_values_, Vt_ : ndarray of shape (n_samples, rank_), (rank_,), (rank_, n_features)
        The SVD of A, or of the standardised table as the Gaussians fill it. The completed matrix
        is `U_ * singular_values_ @ Vt_ * scale_ + mean_`. A category's column tells whether a row
        has its commonest level, and its other levels add columns at the end.
    mean_, scale_ : ndarray of shape (n_features,)
        Zeros and ones without `standardize`. A constant column has a scale of 0.
    rank_ : int
        The number of singular values.
    alpha_ : float
        The penalty that was used; 0 for Gaussians.
    n_iter_, loss_history_
        The iterations, and after each the RMSE on the observed, standardised cells, or for
        Gaussians the mean deviation of a column that the others leave unexplained.

    Examples
    --------
    >>> X = np.outer(np.arange(1.0, 7), np.arange(1.0, 6))
    >>> X[2, 1] = np.nan
    >>> MatrixCompletion(alpha=0, standardize=False, tol=1e-6).fit_transform(X)[2].round(2)
    array([ 3.,  6.,  9., 12., 15.])
    """

    _accepts_nan = True
    _rules = {
        "alpha": real(0) | AUTO,
        "tol": real(0) | AUTO,
        "standardize": BOOLEAN,
        "method": one_of("auto", "gaussian", "low-rank"),
    }
    _state = MATRIX_STATE | {
        "method_": "text",
        "U_": "float[*, rank]",
        "singular_values_": "float[rank]",
        "Vt_": "float[rank, columns]",
        "mean_": "float64[columns]",
        "scale_": "float64[columns]",
        "rank_": "size:rank",
        "alpha_": "real",
        "n_iter_": "integer",
        "loss_history_": "float64[*]",
        "_encoding": "json?",
        "_sources": "index:features[columns]",
        "_fences": "float64[2, columns]?",
        "_bounds": "float64[2, columns]?",
        "_shares": "float64[mixtures]?",
        "_members": "index:mixtures[gaussians]?",
        "_offsets": "float64[gaussians]?",
        "_means": "float64[gaussians, columns]?",
        "_precisions": "float64[gaussians, columns, columns]?",
    }
    _docs = {
        "returns_filled": """
            Returns
            -------
            ndarray or dataframe of shape (n_samples, n_features)
                A copy of X with its gaps filled and its other cells unchanged. A dataframe keeps
                its library, index and dtypes; anything else gives a dense array.
            """
    }
    _encoding: list[list[Any]] | None = None
    _fences: np.ndarray | None = None
    _bounds: np.ndarray | None = None

    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        standardize: bool = True,
        *,
        method: Literal["auto", "gaussian", "low-rank"] = "auto",
        max_iter: int = 5000,
        tol: float | Literal["auto"] = "auto",
        random_state: Seed = 0,
        verbose: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.alpha = alpha
        self.standardize = standardize
        self.method = method
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    @fitting
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Learn how the columns depend on each other.

        Parameters
        ----------
        $X
        $no_y

        $returns_self
        """
        self._fit(self._numbers(X, reset=True))
        return self

    @fitting
    def fit_transform(self, X: MatrixLike, y: None = None) -> MatrixLike:
        """Fit, and fill the gaps of the same table.

        Parameters
        ----------
        $X
        $no_y

        $returns_filled
        """
        numbers = self._numbers(X, reset=True)
        filled = self._fit(numbers)
        return self._like(X, self._filled(numbers) if filled is None else filled)

    @using
    def transform(self, X: MatrixLike) -> MatrixLike:
        """Fill the gaps of rows, new or not, each from its own observed cells.

        Parameters
        ----------
        $X

        $returns_filled
        """
        return self._like(X, self._filled(self._numbers(X, reset=False)))

    @using
    def entries(self, rows: MatrixLike, columns: MatrixLike) -> np.ndarray:
        """Read cells of the completed training matrix, even where it is too large to be dense.

        Parameters
        ----------
        rows, columns : array-like of int
            The positions of the cells, which are broadcast against each other.

        Returns
        -------
        ndarray
            The fitted values there, in the units of X.
        """
        rows, columns = np.broadcast_arrays(rows, columns)
        sizes = {"rows": len(self.U_), "columns": self.n_features_in_}
        for (name, size), given in zip(sizes.items(), (rows, columns), strict=True):
            is_index = given.dtype.kind in "iu"
            if given.size and not (is_index and 0 <= given.min() <= given.max() < size):
                raise ValueError(f"{name} must be integers from 0 to {size - 1:,}")
        at = columns.ravel().astype(np.intp)
        values = pair_products(rows.ravel(), at, self.U_, self.Vt_.T * self.singular_values_)
        return self._in_units(values, at).reshape(rows.shape)

    def _numbers(self, X: MatrixLike, *, reset: bool) -> Matrix:
        """`X` as floats, with indicators for its categories."""
        if _is_table(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            encoding = self._encoding_for(X)
            codes = as_features(encoding.codes(X), finite=False)
            if reset:
                self._encoding = encoding.state
                self._sources = Indicators.sources_of(codes, encoding.n_levels)
            elif self._encoding is None and encoding.n_levels.any():
                raise ValueError("X has text or categories, but the model was fitted on numbers")
            return self._indicators.spread(codes)
        numbers = checked_matrix(self, X, reset=reset, device=HOST)
        if reset:
            self._sources = np.arange(numbers.shape[1])
        elif self._indicators.groups:
            raise ValueError("the model was fitted on a dataframe with categories; X must be one")
        return numbers

    def _like(self, X: MatrixLike, filled: np.ndarray) -> MatrixLike:
        if not _is_table(X):
            return filled
        encoding, codes = self._encoding_for(X), self._indicators.gathered(filled)
        # A category that had no level at all has nothing to be filled with.
        is_blank = [kind == "category" and not levels for _, kind, levels in encoding.columns]
        codes[:, is_blank] = np.nan
        return encoding.filled(X, codes)

    def _encoding_for(self, frame: MatrixLike) -> Encoding:
        return Encoding.from_state(self._encoding) if self._encoding else Encoding.learn(frame)

    @derived
    def _indicators(self) -> Indicators:
        return Indicators(Encoding.from_state(self._encoding or []).n_levels, self._sources)

    def _fit(self, X: Matrix) -> np.ndarray | None:
        """Returns `X` filled, if the fit has done that anyway."""
        is_tuned = self.alpha == "auto" and self.standardize
        if self.method == "gaussian" and not is_tuned:
            raise ValueError('method="gaussian" takes neither an alpha nor standardize=False')
        observed = self._observed(X)
        suits = is_tuned and (self.method == "gaussian" or suits_gaussians(observed))
        if suits:
            self._fences = column_fences(observed)
            is_wild = self._is_wild(observed.data, observed.indices)
            observed = csr.select_entries(observed, ~is_wild) if is_wild.any() else observed
        self.mean_, self.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self.standardize:
            self.mean_, self.scale_ = means_and_deviations(observed)
        # float32 is twice as quick, and its rounding is far below the least alpha that is tried.
        dtype = np.float32 if is_tuned and self.tol == "auto" else X.dtype
        values = self._standardized(observed.data, observed.indices).astype(dtype)
        done = self._solve(with_values(observed, values), suits and self.method != "low-rank")
        self.n_iter_, self.loss_history_ = len(done.losses), done.losses
        if is_tuned:
            trusted = min(_CLIPPING_HURTS * X.shape[1] / observed.nnz, _TRUSTED_ERROR)
            extremes, ends = column_bounds(observed)
            self._bounds = ends if done.error < trusted else extremes
        if isinstance(done, Completion):
            self.method_, self.alpha_ = "low-rank", done.alpha
            self._keep(product_svd(done.left.astype(X.dtype), done.right.astype(X.dtype)))
            return None

        self.method_, self.alpha_ = "gaussian", 0.0
        self._shares, self._members, self._offsets, self._means, self._precisions = done.ensemble
        filled = self._filled(X)
        if (too_tight := is_selective(observed, filled, extremes) & (self._bounds != ends)).any():
            self._bounds = np.where(too_tight, ends, extremes)
            filled = self._filled(X)
        tame = np.where(self._is_wild(filled), self.mean_, filled)
        self._keep(full_svd(placed(self._standardized(tame).astype(X.dtype), self.device)))
        return filled

    def _solve(self, targets: sp.csr_array, try_gaussians: bool) -> Fitted | Completion:
        limits: dict[str, Any] = {"max_iter": self.max_iter, "verbose": self.verbose}
        rng, name = generator(self.random_state), "MatrixCompletion"

        def low_rank(entries: sp.csr_array, max_rank: int | None = None) -> Completion:
            rows, columns = map(Axis.plain, entries.shape)
            data = placed(entries, self.device, copies=WORKING_COPIES)
            problem = Problem(data, rows, columns, max_rank=max_rank)
            return complete(problem, self.alpha, rng, tol=self.tol, name=name, **limits)

        if not try_gaussians:
            return low_rank(targets)
        rival = low_rank if self.method == "auto" else None
        tol = _EM_TOL if self.tol == "auto" else self.tol
        fitted = fit_gaussians(
            targets, self._sources, rival, rng, tol=tol, device=self.device, **limits
        )
        return fitted or low_rank(targets)

    def _is_wild(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self._fences is None:
            return np.zeros(values.shape, bool)
        return (values < self._fences[0, at]) | (values > self._fences[1, at])

    def _observed(self, X: Matrix) -> sp.csr_array:
        """The entries of `X`, with a word on rows and columns that have none."""
        observed = observed_entries(X)
        if not observed.nnz:
            raise ValueError("cannot fit MatrixCompletion: every cell of X is missing")
        require_block(observed.shape)
        counts = {"rows": np.diff(observed.indptr), "columns": csr.column_counts(observed)}
        for kind, sizes in counts.items():
            if empty := np.count_nonzero(sizes == 0):
                fill = "the column means" if self.standardize and kind == "rows" else "0"
                warn(f"wholly missing {kind} ({empty:,} of {len(sizes):,}) are filled with {fill}")
        return observed

    def _keep(self, svd: Svd) -> None:
        self.U_, self.Vt_, self.rank_ = svd.left, svd.right.T.copy(), len(svd.values)
        self.singular_values_ = svd.values.astype(svd.left.dtype)

    def _standardized(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        inverses = np.divide(1, self.scale_, out=np.zeros_like(self.scale_), where=self.scale_ > 0)
        return (values - self.mean_[at]) * inverses[at]

    def _in_units(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = values * self.scale_[at] + self.mean_[at]
        return values if self._bounds is None else np.clip(values, *self._bounds[:, at], out=values)

    def _filled(self, X: Matrix) -> np.ndarray:
        purpose = f"a completed matrix of {X.shape[0]:,} × {X.shape[1]:,}"
        require_memory(X.shape[0] * X.shape[1] * X.dtype.itemsize, purpose)
        out, estimate = np.empty(X.shape, X.dtype), self._estimator(X.dtype)
        for span in csr.spans(*X.shape):
            batch = out[span]
            batch[:] = with_gaps(X[span], X.dtype) if sp.issparse(X) else X[span]
            missing = np.isnan(batch)
            if (incomplete := missing.any(axis=1)).any():
                rows = batch[incomplete]
                rows[self._is_wild(rows)] = np.nan
                standard = to_host(estimate(to_device(self._standardized(rows), self.device)))
                batch[missing] = self._in_units(standard)[missing[incomplete]]
        return out

    def _estimator(self, dtype: np.dtype) -> Callable[[np.ndarray], np.ndarray]:
        """From standardised rows on the device to rows whose missing cells have their values."""
        if self.method_ == "gaussian":
            parts = (self._shares, self._members, self._offsets, self._means, self._precisions)
            return to_device(Ensemble(*parts), self.device).filled
        values, right = to_device((self.singular_values_, self.Vt_), self.device)
        return lambda rows: regressed_rows(
            observed_entries(rows.astype(dtype, copy=False)), values, right, self.alpha_
        )

    @classmethod
    def _from_format_1(cls, parameters: dict[str, Any], state: dict[str, Any]) -> None:
        super()._from_format_1(parameters, state)
        state.update(method_="low-rank", _sources=np.arange(np.size(state.get("mean_", ()))))

    def __sklearn_tags__(self) -> Tags:
        return preserving_floats(super().__sklearn_tags__())
