"""Neighbour graphs and graph-regularised factorisation in plain, dense NumPy."""

import numpy as np
from scipy.spatial.distance import cdist


def distances(X, queries=None, metric="euclidean"):
    """All distances in float64; a row's own is infinite."""
    found = cdist(X if queries is None else queries, X, metric)
    if queries is None:
        np.fill_diagonal(found, np.inf)
    return found


def nearest(X, k, queries=None):
    found = distances(X, queries)
    indices = np.argsort(found, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(found, indices, axis=1)


def weights(X, k, bandwidth="auto", penalty="laplacian", queries=None):
    """Directed weights from each query, or each row, to its neighbours."""
    indices, near = nearest(X, k, queries)
    if penalty == "lle":
        offsets = X[indices] - (X if queries is None else queries)[:, None]
        grams = offsets @ offsets.transpose(0, 2, 1)
        grams += 1e-3 * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(k)
        values = np.linalg.solve(grams, np.ones(k))
        values /= values.sum(axis=1, keepdims=True)
    elif isinstance(bandwidth, str):
        scales = nearest(X, k)[1][:, -1]
        own = np.maximum(near[:, -1:], scales.min())
        values = np.exp(-(near**2) / (own * scales[indices]))
        if bandwidth == "auto":
            values = 4 * values**8 / (values**8).sum(axis=1, keepdims=True)
    else:
        values = np.exp(-(near**2) / (2 * bandwidth**2))
    W = np.zeros((len(indices), len(X)))
    np.put_along_axis(W, indices, values, axis=1)
    return W


def penalty_matrix(W, penalty="laplacian"):
    if penalty == "lle":
        return (np.eye(len(W)) - W).T @ (np.eye(len(W)) - W)
    W = np.maximum(W, W.T)
    return np.diag(W.sum(axis=1)) - W


def objective(X, U, V, L, alpha):
    return np.nansum((X - V @ U.T) ** 2) / 2 + alpha * np.trace(V.T @ L @ V)


def alternate(X, L, alpha, rank, steps):
    """The report's alternating least squares, with U kept orthonormal."""
    smoothed = np.linalg.solve(np.eye(len(X)) + 2 * alpha * L, X)
    U = np.linalg.svd(X, full_matrices=False)[2][:rank].T
    for _ in range(steps):
        left, _, right = np.linalg.svd(X.T @ (smoothed @ U), full_matrices=False)
        U = left @ right
    return U, smoothed @ U
