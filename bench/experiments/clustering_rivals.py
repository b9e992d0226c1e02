"""The two clustering methods that the Nyström paper compares with, in plain NumPy."""

import numpy as np
from scipy.spatial.distance import cdist


def kernel_fuzzy_c_means(
    K: np.ndarray, n_clusters: int, rng: np.random.Generator, fuzziness: float = 2.0
) -> np.ndarray:
    """Labels from minimising Σ u_ic^m ‖φ(x_i) − v_c‖², with centres in the kernel's space."""
    memberships = rng.dirichlet(np.full(n_clusters, 0.1), len(K))
    for _ in range(100):
        weights = memberships**fuzziness
        weights /= weights.sum(axis=0)
        products = K @ weights
        distances = K.diagonal()[:, None] - 2 * products + (weights * products).sum(axis=0)
        closeness = np.maximum(distances, 1e-12) ** (-1 / (fuzziness - 1))
        memberships = closeness / closeness.sum(axis=1, keepdims=True)
    return memberships.argmax(axis=1)


def _representatives(points: np.ndarray, count: int, shrink: float) -> np.ndarray:
    """Well-scattered points, moved towards their mean."""
    mean = points.mean(axis=0, keepdims=True)
    chosen = points[[cdist(points, mean).argmax()]]
    while len(chosen) < min(count, len(points)):
        chosen = np.vstack([chosen, points[cdist(points, chosen).min(axis=1).argmax()]])
    return chosen + shrink * (mean - chosen)


def cure(
    sample: np.ndarray, X: np.ndarray, n_clusters: int, count: int = 10, shrink: float = 0.3
) -> np.ndarray:
    """Labels of X. Clusters of `sample` merge by their closest representatives (Guha et al.)."""
    members = {i: [i] for i in range(len(sample))}
    # Each cluster's representatives, repeated to fill `count` places.
    scattered = np.repeat(sample[:, None], count, axis=1)
    gaps = cdist(sample, sample)
    np.fill_diagonal(gaps, np.inf)
    while len(members) > n_clusters:
        kept, gone = divmod(int(gaps.argmin()), len(gaps))
        members[kept] += members.pop(gone)
        chosen = _representatives(sample[members[kept]], count, shrink)
        scattered[kept] = np.resize(chosen, scattered[kept].shape)
        others = [cluster for cluster in members if cluster != kept]
        between = cdist(chosen, scattered[others].reshape(-1, X.shape[1])).min(axis=0)
        gaps[kept, others] = gaps[others, kept] = between.reshape(-1, count).min(axis=1)
        gaps[gone] = gaps[:, gone] = np.inf
    return cdist(X, scattered[list(members)].reshape(-1, X.shape[1])).argmin(axis=1) // count
