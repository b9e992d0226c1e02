"""Matrix completion and MCSVD on dense arrays, with a full SVD at every step. NaN is missing."""

import numpy as np


def shrink(matrix, threshold):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return left * np.maximum(values - threshold, 0) @ right


def published_alm(matrix, steps=1500):
    """The least nuclear norm that matches the observed cells: inexact ALM at a fixed μ."""
    observed, D = ~np.isnan(matrix), np.nan_to_num(matrix)
    mu = 10 / np.linalg.norm(D, 2)
    E, Y = np.zeros_like(D), np.zeros_like(D)
    for _ in range(steps):
        A = shrink(D - E + Y / mu, 1 / mu)
        E = np.where(observed, 0, D - A + Y / mu)
        Y += mu * (D - A - E)
    return A


def penalised(matrix, alpha, weights=1.0, ridges=None, steps=2000):
    """(A, biases) that minimise α ‖weights · A‖_* + ½ Σ (matrix − biases − A)², by proximal steps.

    With `ridges`, the biases are a row's plus a column's, each under its ridge.
    """
    observed, D = ~np.isnan(matrix), np.nan_to_num(matrix)
    A, rows, columns = np.zeros_like(D), np.zeros((len(D), 1)), np.zeros(D.shape[1])
    step = np.min(weights) ** 2
    for _ in range(steps):
        if ridges is not None:
            rows = ((observed * (D - A - columns)).sum(1) / (observed.sum(1) + ridges[0]))[:, None]
            columns = (observed * (D - A - rows)).sum(0) / (observed.sum(0) + ridges[1])
        residual = observed * (D - A - rows - columns)
        A = shrink(A * weights + step * residual / weights, step * alpha) / weights
    return A, rows + columns


def count_weights(matrix):
    counts = ((~np.isnan(matrix)).sum(axis) + 10 for axis in (1, 0))
    return np.outer(*((count / count.mean()) ** 0.25 for count in counts))


def truncated(matrix, energy):
    """The matrix cut to the least rank that has this share of its energy, and that rank."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.argmax(np.cumsum(values**2) >= energy * (values @ values)) + 1
    return left[:, :rank] * values[:rank] @ right[:rank], rank


def mixture_expectations(rows, weights, means, covariances):
    """The filled rows and each component's moments, from the covariances' own blocks."""
    filled, moments = np.zeros(rows.shape), np.zeros((len(means), *[rows.shape[1] + 1] * 2))
    for row, out in zip(rows, filled, strict=True):
        seen, parts, logs = ~np.isnan(row), [], np.log(weights)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            block, known = covariance[np.ix_(seen, seen)], (row - mean)[seen]
            gain = np.linalg.solve(block, covariance[seen]).T
            logs[k] -= (known @ np.linalg.solve(block, known) + np.linalg.slogdet(block)[1]) / 2
            parts.append((np.append(gain @ known, 1), covariance - gain @ covariance[seen]))
        shares = np.exp(logs - logs.max())
        for k, (shift, spread) in enumerate(parts):
            share = shares[k] / shares.sum()
            out += share * (means[k] + shift[:-1])
            moments[k] += share * (np.outer(shift, shift) + np.pad(spread, (0, 1)))
    return filled, moments
