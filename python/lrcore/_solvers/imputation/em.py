"""Gaussians and their mixtures, fitted by EM to standardised rows whose NaNs are missing.

A covariance is the rows' expected scatter plus imaginary rows, a few per column. Some of those have
independent columns, each with the variance that the other columns leave unexplained: a ridge that
sets itself, and vanishes where a column is determined. A mixture's components also get rows that
spread as all components do. The constants were chosen on ten tables of 4 to 49 columns and five of
200 to 784.
"""

import numpy as np

from ..._ops import lapack
from ..._ops.devices import to_host
from ..._ops.mixture import Mixture, mixture_expectations
from ..._ops.products import gram
from ..kmeans import lloyd, spread_centers
from .conditioning import NARROW, refill

# Imaginary rows per column: the independent ones, and those that spread as the components do.
_RIDGE_ROWS, _POOLED_ROWS = 0.7, 0.7
# This share of the pooled spread is the whole table's, which no component can make singular.
_OVERALL_SHARE = 0.1
# No ridge is below this share of the median one, lest a nearly constant column get huge weights.
_LEAST_RIDGE_SHARE = 0.05
# Variances that keep a precision within reach of float64, and of a wide table's float32.
_LEAST_VARIANCE, _LEAST_WIDE_VARIANCE = 1e-8, 1e-5
# The unexplained variances fall by a steady factor for many steps. They start at the first value,
# and are carried on by this power of their last factor, within bounds.
_FIRST_UNEXPLAINED, _MOMENTUM, _FACTORS = 0.3, 0.7, (0.25, 2)
# A wide table's fills only need to keep up with its covariance: so many steps of CG each time.
_CG_STEPS = 2
# EM learns a column at the rate at which it is observed. One that has under this share of the
# fullest one's cells is regressed on its own rows alone, at the cost of so many passes at most.
_SCARCE, _EXTRA_PASSES = 0.9, 4
# k-means starts a mixture. It sees values clipped here, so that outliers take no component.
_CLIPPED_AT, _LLOYD_STEPS = 3, 5


def _moments(rows: np.ndarray, mixture: Mixture) -> tuple[np.ndarray, ...]:
    """The filled rows, and each component's number of rows, their mean and their scatter."""
    filled, sums = mixture_expectations(rows, mixture, moments=True)
    counts = sums[:, -1, -1]
    shifts = sums[:, -1, :-1] / np.maximum(counts, 1e-12)[:, None]
    scatters = sums[:, :-1, :-1] - sums[:, :-1, -1:] * shifts[:, None]
    return filled, counts, mixture.means + shifts, scatters


def _raise_diagonal(matrix: np.ndarray, by: np.ndarray | float) -> None:
    np.fill_diagonal(matrix, matrix.diagonal() + by)


def _ridges(unexplained: np.ndarray) -> np.ndarray:
    middle = np.sort(unexplained)[..., unexplained.shape[-1] // 2, None]
    return unexplained + _LEAST_RIDGE_SHARE * middle


def _scarce_columns(missing: np.ndarray) -> np.ndarray:
    """The columns that are observed clearly less often than the fullest, the scarcest last."""
    counts = len(missing) - missing.sum(axis=0)
    order = np.argsort(counts, kind="stable")
    # By chance alone, counts differ by up to some 2 √n.
    is_scarce = (counts > 0) & (counts < _SCARCE * counts.max() - 2 * len(missing) ** 0.5)
    order = order[is_scarce[order]]
    return order[np.cumsum(counts[order] + len(counts)) <= _EXTRA_PASSES * len(missing)][::-1]


def _adopt_regression(
    mean: np.ndarray, covariance: np.ndarray, column: int, own_mean: np.ndarray, own: np.ndarray
) -> None:
    """Makes `column` depend on the others as it does under `own_mean` and `own`, in place."""
    line = np.linalg.solve(own, np.arange(len(own), like=own) == column)
    weights = -line / line[column]
    weights[column] = 0
    mean[column] = own_mean[column] + weights @ (mean - own_mean)
    covariance[column] = covariance[:, column] = products = covariance @ weights
    covariance[column, column] = products @ weights + 1 / line[column]


class Gaussian:
    """The fit of one Gaussian. `rows` may be replaced between steps by a version with fewer NaNs.

    For a wide table the expectation step is the mean-field one: missing cells count as independent.
    """

    mixture: Mixture

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.filled = rows, np.nan_to_num(rows)
        self.is_wide, self.steps = rows.shape[1] > NARROW, 0
        self._least = _LEAST_WIDE_VARIANCE if self.is_wide else _LEAST_VARIANCE
        self.unexplained = self._ahead = np.full(rows.shape[1], _FIRST_UNEXPLAINED, like=rows)

    def step(self) -> float:
        """One iteration. Returns the mean deviation of a column that the others leave."""
        missing = np.isnan(self.rows)
        if self.steps and self.is_wide:
            start = np.where(missing, self.filled, self.rows)
            self.filled = refill(start, missing, self.mixture, 0, _CG_STEPS)
        mean, self.covariance = self._estimate(slice(None))
        for column in _scarce_columns(missing):
            _adopt_regression(mean, self.covariance, column, *self._estimate(~missing[:, column]))
        least = self._least
        while (factor := lapack.cholesky(self.covariance)) is None:  # float32's rounding won
            _raise_diagonal(self.covariance, least := 10 * least)
        precision = gram(lapack.invert_lower(factor))
        self.mixture = Mixture(np.zeros(1, like=mean), mean[None], precision[None])
        before, self.unexplained = self.unexplained, 1 / precision.diagonal()
        trend = np.clip(self.unexplained / before, *_FACTORS) if self.steps else 1
        self._ahead, self.steps = self.unexplained * trend**_MOMENTUM, self.steps + 1
        return float(np.sqrt(self.unexplained).mean())

    def _estimate(self, chosen: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of the `chosen` rows, as the present model completes them."""
        rows = self.rows[chosen]
        if self.steps and not self.is_wide:
            self.filled[chosen], _, (mean,), (scatter,) = _moments(rows, self.mixture)
        else:
            mean = self.filled[chosen].mean(axis=0, dtype=np.float64)
            scatter = gram(self.filled[chosen] - mean.astype(self.filled.dtype))
            _raise_diagonal(scatter, np.isnan(rows).sum(axis=0) * self._ahead)
        extra = _RIDGE_ROWS * len(mean)
        _raise_diagonal(scatter, extra * _ridges(self._ahead) + len(rows) * self._least)
        return mean, scatter / (len(rows) + extra)


class Clusters:
    """The fit of a mixture of `count` Gaussians, started by k-means on the `whole` one's fills."""

    def __init__(self, whole: Gaussian, count: int, rng: np.random.Generator) -> None:
        self.rows, self.overall = whole.rows, whole.covariance
        self._identity = np.eye(len(self.overall), like=self.overall)
        points = np.clip(whole.filled, -_CLIPPED_AT, _CLIPPED_AT)
        labels = lloyd(points, spread_centers(points, count, rng), _LLOYD_STEPS).labels
        _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
        members = (labels == np.arange(len(counts), like=labels)[:, None]).astype(np.float64)
        means = members @ whole.filled / counts[:, None]
        centred = (whole.filled - means[labels])[np.argsort(labels, kind="stable")]
        groups = np.split(centred, to_host(counts).cumsum()[:-1].tolist())
        # The fills add what they leave unknown to the diagonal.
        unknown = members @ (np.isnan(self.rows) * whole.unexplained)
        scatters = np.stack([own.T @ own for own in groups]) + self._identity * unknown[..., None]
        self._update(counts, means, scatters, whole.unexplained)

    def step(self) -> None:
        """One iteration."""
        _, counts, means, scatters = _moments(self.rows, self.mixture)
        self._update(
            counts, means, scatters, 1 / self.mixture.precisions.diagonal(axis1=1, axis2=2)
        )

    def _update(
        self, counts: np.ndarray, means: np.ndarray, scatters: np.ndarray, unexplained: np.ndarray
    ) -> None:
        (n_rows, size), identity = self.rows.shape, self._identity
        pooled = (1 - _OVERALL_SHARE) / n_rows * scatters.sum(0) + _OVERALL_SHARE * self.overall
        ridges = identity * _ridges(unexplained)[..., None]
        totals = counts + (_POOLED_ROWS + _RIDGE_ROWS) * size
        sums = scatters + size * (_POOLED_ROWS * pooled + _RIDGE_ROWS * ridges)
        covariances = sums / totals[:, None, None] + _LEAST_VARIANCE * identity
        offsets = np.log(counts + 1) - np.linalg.slogdet(covariances)[1] / 2
        self.mixture = Mixture(offsets, means, np.linalg.inv(covariances))
