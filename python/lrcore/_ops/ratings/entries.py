"""Single passes over the stored entries of a ratings matrix."""

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..devices import two_forms


@two_forms
def residual_sums(ratings: sp.csr_array, offsets: np.ndarray) -> np.ndarray:
    """Per row, the sum and the sum of squares of its ratings less their columns' offsets."""
    sums = np.empty((ratings.shape[0], 2))
    kernels.residual_sums(ratings, np.ascontiguousarray(offsets, np.float64), sums)
    return sums


@two_forms
def draw_entries(ratings: sp.csr_array, first_row: int, seed: int) -> np.ndarray:
    """A uniform draw per entry that depends only on the seed, its global row and its column."""
    draws = np.empty(ratings.nnz, np.float32)
    kernels.draw_entries(ratings, first_row, seed, draws)
    return draws
