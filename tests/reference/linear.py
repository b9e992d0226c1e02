"""Plain NumPy and SciPy versions of the linear decompositions."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import kl_div


def with_spectrum(n_rows, n_columns, values, seed=0):
    """A random matrix with these singular values."""
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(n, len(values))))[0] for n in (n_rows, n_columns))
    return left * values @ right.T


def best_error(X, rank):
    return np.linalg.norm(np.linalg.svd(X, compute_uv=False)[rank:])


def nonnegative_rows(X, H):
    """The best W ≥ 0 for X ≈ W H over the cells that are not NaN, by an active-set method."""
    return np.array([nnls(H.T[seen], x[seen])[0] for x, seen in zip(X, ~np.isnan(X), strict=True)])


def divergence(X, W, H):
    """The Kullback-Leibler divergence of W H from X, and its gradients in W and H."""
    fitted = W @ H
    slopes = 1 - np.divide(X, fitted, out=np.zeros(X.shape), where=X > 0)
    return kl_div(X, fitted).sum(), slopes @ H.T, W.T @ slopes


def heat_laplacian(distances):
    """D − W, from a dense matrix of neighbour distances, with local bandwidths."""
    scales = distances.max(axis=1)
    weights = np.exp(-(distances**2) / np.outer(scales, scales)) * (distances > 0)
    weights = np.maximum(weights, weights.T)
    return np.diag(weights.sum(axis=1)) - weights


def nmf_gradients(X, W, H, laplacian, missing_weight):
    """The objective of NMF, and its gradients in W and H."""
    weights = np.where(np.isnan(X), missing_weight, 1)
    difference = W @ H - np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    residual = weights * difference
    lengths, roughness = (H**2).sum(axis=1), np.diag(W.T @ laplacian @ W)
    value = ((residual * difference).sum() + lengths @ roughness) / 2
    return value, residual @ H.T + laplacian @ W * lengths, W.T @ residual + roughness[:, None] * H
