"""The compiled steps of non-negative factorisations."""

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .passes import column_sums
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


def poisson_steps(
    factors: np.ndarray,
    counts: sp.csr_array,
    basis: np.ndarray,
    steps: int = 1,
    tol: float = 0,
    *,
    with_loss: bool = False,
) -> float:
    """Multiplicative updates of `factors`, in place, towards counts ≈ factors @ basisᵀ.

    The divergence is Kullback and Leibler's, and stored counts must be positive. A row stops once
    its loss is within `tol` per count of the least. Returns Σ count · log(count / fit) where each
    row stopped, or else before its last step; 0 without `with_loss`.
    """
    totals = column_sums(basis, np.zeros(basis.shape[1]))[0]
    inverses = np.divide(1, totals, out=np.zeros(len(totals), basis.dtype), where=totals > 0)
    return kernels.poisson_steps(counts, basis, inverses, steps, tol, with_loss, factors)
