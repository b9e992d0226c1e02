"""Dense item-to-item weights: the counts that they come from, and the scores that they give."""

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..products import row_major
from .top_lists import Request, TopLists, fill_lists


def shared_counts(rows: sp.csr_array, columns: sp.csr_array, dtype: npt.DTypeLike) -> np.ndarray:
    """For each pair of rows, how many columns they share. `columns` is the transpose."""
    counts = np.zeros((rows.shape[0],) * 2, dtype)
    kernels.shared_counts(rows, columns, counts)
    return counts


def invert_definite(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse, in place; None if the matrix is not positive definite."""
    return matrix if kernels.invert_definite(matrix) else None


def pair_weighted_sums(
    clicks: sp.csr_array, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The entries of clicks @ weights at these pairs; 0 where an index is negative."""
    scores = np.empty(len(rows), np.float32)
    kernels.pair_weighted_sums(clicks, row_major(weights), rows, columns, scores)
    return scores


def top_weighted_sums(
    clicks: sp.csr_array,
    weights: np.ndarray,
    items: np.ndarray,
    priors: np.ndarray,
    request: Request,
) -> TopLists:
    """Lists by each item's prior plus clicks @ weights, whose columns stand for `items`."""
    model = (row_major(weights), items.astype(np.int32, copy=False), priors)
    return fill_lists(
        request, clicks.shape[0], lambda lists: kernels.top_weighted_sums(clicks, *model, lists)
    )
