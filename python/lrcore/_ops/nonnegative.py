"""The compiled steps of non-negative factorisations."""

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .products import row_major


def nonnegative_sweeps(
    factors: np.ndarray,
    gram: np.ndarray,
    targets: np.ndarray,
    ridges: np.ndarray | None,
    listed: tuple[sp.csr_array, float, np.ndarray] | None,
    sweeps: int,
    tol: float,
) -> np.ndarray:
    """Coordinate descent on ½ wᵀ (gram + ridges_i I) w − targets_i · w, over each row w ≥ 0.

    Works in place on `factors`, and returns it. With `listed` = (cells, weight, basis), row i's
    `gram` gains weight · b bᵀ for each row b of `basis` that row i of `cells` lists. A row stops
    once a sweep moves it by at most `tol` of its length.
    """
    dtype = factors.dtype
    ridges = np.empty(0, dtype) if ridges is None else ridges
    kernel = kernels.masked_nonnegative_sweeps if listed else kernels.nonnegative_sweeps
    terms = (gram.astype(dtype), ridges, row_major(targets, dtype), *(listed or ()))
    kernel(*terms, sweeps, tol, factors)
    return factors
