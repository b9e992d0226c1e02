"""Nearest-neighbour prediction pair by pair, on a dense matrix with NaN for a missing rating."""

import numpy as np


def similarities(ratings, baselines, similarity, center, shrinkage):
    """Between rows, rounded to the documented steps; 0 on the diagonal."""
    known = ~np.isnan(ratings)
    subtracted = {
        "pearson": baselines,
        "cosine": 0,
        "adjusted_cosine": np.nansum(ratings, 0) / np.maximum(known.sum(0), 1),
        "constrained_pearson": (np.nanmin(ratings) + np.nanmax(ratings)) / 2,
    }
    values = ratings - subtracted[similarity]
    varies = [len(set(row[mask])) > 1 for row, mask in zip(ratings, known, strict=True)]
    result = np.zeros((len(ratings), len(ratings)))
    for x, y in np.ndindex(result.shape):
        shared = known[x] & known[y]
        a, b, n = values[x, shared], values[y, shared], shared.sum()
        if x == y or n == 0 or (similarity == "pearson" and not (varies[x] and varies[y])):
            continue
        if similarity == "pearson" and center == "mean":
            a, b = a - a.mean(), b - b.mean()
        if min(a @ a, b @ b) > 1e-12:
            support = (n - 1) / (n - 1 + shrinkage) if shrinkage else 1
            result[x, y] = support * (a @ b) / np.sqrt((a @ a) * (b @ b))
    return np.floor(result * 32767 + 0.53) / 32767


def predictions(ratings, baselines, similarities, k, damping):
    result = np.array(baselines, float)
    for x, column in np.ndindex(ratings.shape):
        raters = np.flatnonzero(~np.isnan(ratings[:, column]) & (similarities[x] > 0))
        s = similarities[x, raters]
        better, equal = (s > s[:, None]).sum(1), (s == s[:, None]).sum(1)
        weights = s * np.clip((k - better) / np.maximum(equal, 1), 0, 1)
        if len(raters):
            deviations = (ratings - baselines)[raters, column]
            result[x, column] += weights @ deviations / (damping + weights.sum())
    return result
