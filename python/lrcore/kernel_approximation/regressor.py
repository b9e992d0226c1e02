"""Kernel ridge regression that needs no tuning."""

from functools import partial
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length

from .._linalg.robust import WILD, isolated_values
from .._ops.csr import Matrix
from .._runtime.progress import warn
from .._solvers.kernel.calibration import Spread, fit_spread
from ..base.estimator import fitting, using
from ..base.matrix import MatrixLike
from .design import checked_weights, without_copies
from .supervised import KernelModel

# A long tail of targets is real, and belongs in the mean: at most this share is ever left out.
_MOST_WILD = 0.02


class KernelRegressor(RegressorMixin, KernelModel):
    """Kernel ridge regression on landmarks, with a learned metric.

    It minimises Σ w_i (y_i − f(x_i))² + alpha ‖f‖², where f is the targets' mean plus a sum of
    kernels at the landmarks. Columns need no scaling, and no parameter needs a search. For n rows
    and m landmarks, fitting takes O(n m + m³) time and O(m²) memory.

    Parameters
    ----------
    $parameters
    $random_state
    $n_jobs
    $verbose
    $device

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> import numpy as np, lrcore
    >>> X = np.random.default_rng(0).normal(size=(600, 5))
    >>> model = lrcore.KernelRegressor().fit(X, np.sin(2 * X[:, 3]))
    >>> int(model.feature_importances_.argmax())
    3
    >>> mean, std = model.predict(X[:2], return_std=True)
    """

    _state = {
        "_is_flat": "integer",
        "_spread_points": "matrix[checked, width]",
        "_spread_errors": "float64[checked, targets]",
        "_spread_gamma": "real",
        "_spread_lonely": "real",
    }

    @fitting
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Learn the metric and the kernel, and fit the targets.

        Parameters
        ----------
        $table
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Finite numbers. Several targets share one metric, and count alike whatever their units.
        $sample_weight

        $returns_self
        """
        rows = self._training_rows(X, y)
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        check_consistent_length(range(rows.shape[0]), y)
        self._is_flat, y = int(y.ndim == 1), y.reshape(len(y), -1)
        weights = _without_wild_targets(y, checked_weights(sample_weight, len(y)))
        rows, y, weights = without_copies(rows, y, weights)
        y = np.where(weights[:, None] > 0, y, y[weights.argmax()])
        checked = self._fit_targets(rows, y, weights, one_scale=False)
        scales = np.where(self._target_scales > 0, self._target_scales, 1)
        spread = fit_spread(checked.points, (y[checked.rows] - checked.predictions) / scales)
        self.__dict__.update({f"_spread_{name}": value for name, value in spread._asdict().items()})
        return self

    @using
    def predict(self, X: MatrixLike, return_std: bool = False) -> MatrixLike:
        """The expected targets of new rows.

        Parameters
        ----------
        $table
        return_std : bool
            Whether to return standard deviations too.

        Returns
        -------
        mean : array of shape (n_samples,) or (n_samples, n_targets)
            The predictions. A Dask array gives a Dask array.
        std : array of the same shape
            Only with `return_std`: the standard deviation of a new row's error, noise included.
            mean ± 1.645 std holds about 90% of the targets of rows like the training rows.
        """
        spread = Spread(*(getattr(self, f"_spread_{name}") for name in Spread._fields))
        answers = self._predict(X, spread if return_std else None)
        answers = answers[:, 0] if self._is_flat else answers
        return (answers[..., 0], answers[..., 1]) if return_std else answers

    @using
    def _predict(self, X: MatrixLike, spread: Spread | None) -> MatrixLike:
        """One array, local or of Dask, with the deviations along a third axis."""
        return self._answers(X, partial(_answer, spread, self._target_scales))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _answer(
    spread: Spread | None, scales: np.ndarray, points: Matrix, scores: np.ndarray
) -> np.ndarray:
    if spread is None:
        return scores
    # Standardised targets have a total variance of one.
    return np.stack([scores, spread.deviations(points, len(scales) ** -0.5) * scales], axis=-1)


def _without_wild_targets(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights, with 0 for the few rows whose target is far beyond all the others."""
    rows, is_wild = np.flatnonzero(weights), np.zeros(len(y), bool)
    for target in y[rows].T:
        is_wild[rows[isolated_values(target, _MOST_WILD)]] = True
    if is_wild.any():
        row = is_wild.argmax()
        warn(
            f"left out {is_wild.sum():,} of the rows, whose targets lie over {WILD} times as far "
            f"out as all the others; the first is row {row}, with {np.squeeze(y[row])}"
        )
    return np.where(is_wild, 0, weights)
