"""The two Gibbs steps whose cost grows with the ratings. Both move their state in place.

All arrays are float32. `noise` is standard normal. A draw is over-relaxed: its mean lies
`relaxation` times as far beyond the conditional mean as the old value lay before it.
"""

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..products import aligned_empty


def draw_rows(
    rows: np.ndarray,
    ratings: sp.csr_array,
    others: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray],
    prior: tuple[np.ndarray, np.ndarray],
    noise: np.ndarray,
    relaxation: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws `rows`, factors and then a bias, given `others`, which are the same for the columns.

    A rating's precision is the product of its row's and its column's `weights`. `prior` holds each
    row's mean and each unknown's precision. Returns the conditional means, and each row's sum of
    squared errors under its columns' weights.
    """
    vectors = aligned_empty((len(others), others.shape[1] - 1), np.float32)
    vectors[:] = others[:, :-1]
    means, errors = np.empty_like(rows), np.empty(len(rows), np.float32)
    given = (ratings, vectors, others[:, -1].copy(), *weights, *prior, noise, relaxation)
    kernels.draw_rows(*given, rows, means, errors)
    return means, errors


def draw_effects(
    effects: np.ndarray,
    residuals: np.ndarray,
    members: sp.csr_array,
    scales: np.ndarray,
    precisions: tuple[np.ndarray, np.ndarray],
    noise: np.ndarray,
    relaxation: float,
) -> None:
    """Draws `effects` one after another, and keeps `residuals` in step with them.

    Effect j explains `scales[i]` times itself of each residual i in row j of `members`. The
    `precisions` are those of the residuals and of the effects.
    """
    kernels.draw_effects(members, scales, *precisions, noise, relaxation, effects, residuals)
