"""From a fit's errors on rows that it did not see to standard deviations and probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtri, softmax

from ..._linalg.moments import column_moments
from ..._ops.csr import Matrix
from .functions import NamedKernel
from .ridge import predictions

# Standard deviations are scaled so that the normal interval of this level covers as it should.
_LEVEL = 0.9
# Errors are averaged over neighbourhoods of 1 / these shares of the points' radius.
_NARROWINGS = (1, 4, 10, 25, 60)
# The overall mean error counts as this many neighbours.
_PRIOR_NEIGHBORS = 0.5
# A point with less weight around it than all but this share of the known points is new ground.
_LONELY_SHARE = 0.01
# Scores of about 0 and 1 bend towards a logarithm below this.
_SOFTNESS = 0.05
# Precisions of the link's priors, which matter only where few rows or few errors were seen.
_STIFFNESS_OF_TERMS, _STIFFNESS_OF_OFFSETS = (0.5, 0.02), 4.0


class Spread(NamedTuple):
    """The size of the errors near a point, from the absolute errors at `points`."""

    points: Matrix
    errors: np.ndarray
    gamma: float
    lonely: float

    def _sums(self, points: Matrix) -> np.ndarray:
        """Around each point: the weighted errors, and in a last column the weights."""
        kernel = NamedKernel("matern", self.gamma, 0.5)
        values = np.c_[self.errors, np.ones(len(self.errors))]
        return predictions(kernel, self.points, values, points).astype(float)

    def _means(self, sums: np.ndarray) -> np.ndarray:
        prior = _PRIOR_NEIGHBORS * self.errors.mean(axis=0)
        return (sums[:, :-1] + prior) / (sums[:, -1:] + _PRIOR_NEIGHBORS)

    def deviations(self, points: Matrix, widest: float) -> np.ndarray:
        """One per point and target. Away from the known points they grow to `widest`."""
        sums = self._sums(points)
        means, novelty = self._means(sums), np.maximum(1 - sums[:, -1:] / self.lonely, 0)
        return means + novelty**2 * np.maximum(widest - means, 0)


def fit_spread(points: Matrix, residuals: np.ndarray) -> Spread:
    """The neighbourhood under which each residual is likeliest, given the others."""
    errors = np.maximum(abs(residuals), 1e-12)
    own, variance = np.c_[errors, np.ones(len(errors))], column_moments(points).variances.sum() or 1

    def trial(narrowing: float) -> tuple[float, Spread, np.ndarray]:
        spread = Spread(points, errors, float(narrowing**2 / variance), 0)
        sums = np.maximum(spread._sums(points) - own, 0)
        means, lonely = spread._means(sums), float(np.quantile(sums[:, -1], _LONELY_SHARE))
        # The loss is that of a Laplace distribution, which a few large errors sway less.
        loss = (errors / means + np.log(means)).sum()
        return loss, spread._replace(lonely=max(lonely, 1e-6)), means

    _, spread, means = min(map(trial, _NARROWINGS), key=lambda found: found[0])
    ratios = np.quantile(errors / means, _LEVEL, axis=0, method="weibull")
    return spread._replace(errors=errors * ratios / ndtri((1 + _LEVEL) / 2))


def _terms(scores: np.ndarray) -> np.ndarray:
    """A least-squares score is a probability where classes overlap, and a margin elsewhere."""
    softened = np.logaddexp(0, np.maximum(scores / _SOFTNESS, -30))
    return np.stack([np.log(softened), scores], axis=-1)


class Link(NamedTuple):
    """From scores to logits: the weights of a score's two terms, and an offset per class."""

    weights: np.ndarray
    offsets: np.ndarray

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(_terms(scores) @ self.weights + self.offsets, axis=1)


def fit_link(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Link:
    """The likeliest link, near the one that takes the scores as they are."""
    (count, n_classes), terms = scores.shape, _terms(scores)
    # As in Platt's scaling, rows without a single error must not promise that there is none.
    truth = (np.eye(n_classes)[labels] * count + 1 / n_classes) / (count + 1)
    start, weights = np.r_[1.0, np.zeros(1 + n_classes)], weights[:, None] / weights.mean()
    stiffness = np.r_[_STIFFNESS_OF_TERMS, np.full(n_classes, _STIFFNESS_OF_OFFSETS)]

    def loss(link: np.ndarray) -> tuple[float, np.ndarray]:
        logs, pull = log_softmax(terms @ link[:2] + link[2:], axis=1), stiffness * (link - start)
        misfit = weights * (np.exp(logs) - truth)
        gradient = np.r_[np.einsum("ij,ijk->k", misfit, terms), misfit.sum(axis=0)] + pull
        return pull @ (link - start) / 2 - (weights * truth * logs).sum(), gradient

    bounds = [(0, None)] * 2 + [(None, None)] * n_classes
    return Link(*np.split(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x, [2]))
