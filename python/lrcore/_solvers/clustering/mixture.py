"""Gaussian mixtures by EM, for clusters that overlap or cross and so have no weak cut between them.

A Gaussian's log-density is linear in a point's monomials of degree up to 2, and its moments are
their means, so each step is two matrix products. An even background takes the outliers. Points
have few columns, lie around the origin, and are about 1 from their neighbours.
"""

from typing import NamedTuple

import numpy as np

from ..._ops import lapack
from ..._ops.products import gram, multiply
from ..kmeans import lloyd, spread_centers

# Each component has one imagined point of this variance, which keeps it from collapsing.
_PRIOR_VARIANCE = 0.25
# The background's share of the points: at the start, and at most, since it fits any even patch.
_FIRST_BACKGROUND, _MOST_BACKGROUND = 0.01, 0.2
# EM ends once a step gains less than this per point, in log-likelihood.
_SETTLED_GAIN, _MOST_STEPS = 1e-3, 40
# Keeps sizes and shares above 0, and exponentials out of the slow range of subnormal numbers.
_TRACE, _LEAST_LOG = 1e-9, -200
# Up to this many clusters, some starts let them cross in the middle or lie side by side.
_MOST_CROSSING = 4
_LLOYD_STEPS = 10


class Mixture(NamedTuple):
    """The Gaussians, and the likelihood per point and the labels of the points that they fit."""

    sizes: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    likelihood: float
    labels: np.ndarray

    def sample(self, like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As many new points as the fitted ones, `like`."""
        shares = np.append(self.sizes, max(len(like) - self.sizes.sum(), 0))
        drawn = rng.choice(len(shares), len(like), p=shares / shares.sum())
        points = rng.uniform(like.min(axis=0), like.max(axis=0), like.shape)
        inside = drawn < len(self.sizes)
        roots = np.linalg.cholesky(self.covariances)[drawn[inside]]
        noise = rng.standard_normal((len(roots), like.shape[1], 1))
        points[inside] = self.means[drawn[inside]] + (roots @ noise)[..., 0]
        return points


def _log_density_forms(
    shares: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> np.ndarray:
    """Components × monomials: the coefficients of log(share × density)."""
    identities = np.broadcast_to(np.eye(means.shape[1]), covariances.shape)
    centring = np.concatenate([-means[..., None], identities], axis=2)
    forms = -0.5 * centring.mT @ np.linalg.solve(covariances, centring)
    forms[:, 0, 0] += np.log(shares) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    return forms.reshape(len(forms), -1)


def _fit(points: np.ndarray, memberships: np.ndarray) -> Mixture:
    """From components × points `memberships`."""
    (n_points, width), extended = points.shape, np.vstack([np.ones(len(points)), points.T])
    monomials = (extended[:, None] * extended).reshape(-1, n_points)
    even, background = np.exp(-np.log1p(np.ptp(extended, axis=1)).sum()), _FIRST_BACKGROUND
    likelihood = -np.inf
    for _ in range(_MOST_STEPS):
        moments = multiply(memberships, monomials.T).reshape(-1, width + 1, width + 1)
        sizes = moments[:, 0, 0] + _TRACE
        means = moments[:, 0, 1:] / sizes[:, None]
        scatter = moments[:, 1:, 1:] - moments[:, 1:, :1] * means[:, None]
        covariances = (scatter + _PRIOR_VARIANCE * np.eye(width)) / (sizes + 1)[:, None, None]
        logs = multiply(_log_density_forms(sizes / n_points, means, covariances), monomials)
        memberships = np.exp(np.maximum(logs, _LEAST_LOG))
        densities = memberships.sum(axis=0) + background * even
        memberships /= densities
        background = np.clip(np.mean(background * even / densities), _TRACE, _MOST_BACKGROUND)
        previous, likelihood = likelihood, float(np.log(densities).mean())
        if likelihood - previous < _SETTLED_GAIN:
            break
    return Mixture(sizes, means, covariances, likelihood, logs.argmax(axis=0))


def best_mixture(
    points: np.ndarray, labels: np.ndarray, trusted: np.ndarray, rng: np.random.Generator
) -> Mixture:
    """The likeliest of the fits from `labels`, from k-means, and from sectors and stripes.

    Only the `trusted` points take part in a start.
    """
    count, core = int(labels.max()) + 1, points[trusted]
    starts = [labels[trusted], lloyd(core, spread_centers(core, count, rng), _LLOYD_STEPS).labels]
    if count <= _MOST_CROSSING and points.shape[1] > 1:
        across, along = multiply(core, lapack.eigh(gram(core))[1][:, -2:].copy()).T
        turns = np.arctan2(across, along) * count / np.pi
        starts += [np.floor(turns + shift).astype(int) % count for shift in (0, 0.5)]
        starts.append(np.argsort(np.argsort(across)) * count // len(core))
    fits = []
    for start in starts:
        memberships = np.zeros((count, len(points)))
        memberships[start, np.flatnonzero(trusted)] = 1
        fits.append(_fit(points, memberships))
    # Rounding keeps the last bits from choosing between equal results.
    return max(fits, key=lambda fit: round(fit.likelihood, 4))
