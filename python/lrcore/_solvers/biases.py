"""User and item biases: minimises Σ (r − mean − b_u − b_i)² + α_u Σ b_u² + α_i Σ b_i².

The two sides alternate, at one pass over the ratings each. Left to itself, each ridge α is the
noise variance over that side's bias variance, re-estimated at every sweep by MacKay's evidence
update. That needs no validation data and does not depend on the ratings' units.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Blocks, stack_blocks
from .._ops.csr import row_range, spans, with_values
from .._ops.ratings.entries import residual_sums
from .._ops.ratings.side import ITEM, USER

# An estimate outside this range comes from data with no noise, or with no biases.
_RIDGE_RANGE = (1e-3, 1e3)
# Pseudo-observations of a typical ridge, which steady the estimate where there are few rows.
_PRIOR_RIDGE, _PRIOR_WEIGHT = 5.0, 2.0


class Biases(NamedTuple):
    mean: float
    users: np.ndarray
    items: np.ndarray
    ridges: np.ndarray  # for users and for items
    noise: float  # the variance that the biases leave
    losses: list[float]  # training RMSE per sweep
    converged: bool
    counts: list[np.ndarray]  # of each user's and each item's ratings


def _counts(ratings: sp.csr_array) -> np.ndarray:
    return np.diff(ratings.indptr)


def row_counts(ratings: Blocks) -> np.ndarray:
    return stack_blocks(_counts, ratings)


def solve_biases(ratings: sp.csr_array, offsets: np.ndarray, ridge: float) -> np.ndarray:
    """Each row's bias, with its columns' offsets (the mean included) held fixed."""
    return residual_sums(ratings, offsets)[:, 0] / np.maximum(_counts(ratings) + ridge, 1)


def fit_biases(
    by_user: Blocks,
    by_item: Blocks,
    ridge: float | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
) -> Biases:
    """Sweeps until the biases move by less than `tol` times the ratings' deviation."""
    sides = (by_user, by_item)
    counts = [row_counts(side).astype(np.float64) for side in sides]
    total = max(counts[USER].sum(), 1)
    biases = [np.zeros_like(count) for count in counts]
    ridges = np.full(2, _PRIOR_RIDGE if ridge is None else ridge, np.float64)
    mean = stack_blocks(residual_sums, by_user, biases[ITEM])[:, 0].sum() / total
    variance = stack_blocks(residual_sums, by_user, biases[ITEM] + mean)[:, 1].sum() / total
    noise, moved = variance, variance
    losses: list[float] = []
    while (moved > tol**2 * variance and len(losses) < max_iter) or not losses:
        moved, freedom = 0.0, np.zeros(2)
        for side in (ITEM, USER):
            sums, squares = stack_blocks(residual_sums, sides[side], biases[side.other] + mean).T
            count = counts[side]
            divisor = np.maximum(count + ridges[side], 1)
            freedom[side] = (count / divisor).sum()
            # The mean is solved along with the biases; alone it would converge slowly.
            shift = (sums / divisor).sum() / max(freedom[side], 1e-300)
            new = (sums - count * shift) / divisor
            moved += count @ (new + shift - biases[side]) ** 2 / total
            biases[side], mean = new, mean + shift
        error = max((squares - (new + shift) * (2 * sums - count * (new + shift))).sum(), 0)
        losses.append(float(np.sqrt(error / total)))
        noise = (error + _PRIOR_WEIGHT * variance) / (max(total - freedom.sum(), 0) + _PRIOR_WEIGHT)
        if ridge is None and noise > 0:
            spread = np.array([bias @ bias for bias in biases]) / noise
            estimate = (freedom + _PRIOR_WEIGHT) / (spread + _PRIOR_WEIGHT / _PRIOR_RIDGE)
            ridges = np.clip(estimate, *_RIDGE_RANGE)
    converged = bool(moved <= tol**2 * variance)
    return Biases(
        float(mean), biases[USER], biases[ITEM], ridges, float(noise), losses, converged, counts
    )


def less_offsets(ratings: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
    """Each entry less its row's and its column's offset: in float64, a run of rows at a time."""
    values = np.empty(ratings.nnz, np.float32, like=ratings.data)
    for span in spans(ratings.shape[0], ratings.nnz // max(ratings.shape[0], 1), 1 << 18):
        run = row_range(ratings, span.start, span.stop)
        offsets = np.repeat(rows[span].astype(np.float64), _counts(run))
        offsets += columns.take(run.indices)
        values[ratings.indptr[span.start] : ratings.indptr[span.stop]] = run.data - offsets
    return with_values(ratings, values)
