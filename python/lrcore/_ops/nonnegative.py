"""The steps of non-negative factorisations."""

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .csr import MOST_ENTRIES, Matrix, wrap
from .devices import two_forms
from .passes import column_sums
from .products import row_major

# Below this share of non-zeros the sparse product is the quicker, unless the matrix is small.
SPARSE_SHARE, _SMALL_SIZE = 0.3, 1 << 18


def chosen_cells(chosen: np.ndarray, X: np.ndarray) -> sp.csr_array:
    """The cells of a dense matrix where the mask `chosen` holds."""
    positions = np.flatnonzero(chosen)
    if len(positions) > MOST_ENTRIES:
        raise ValueError(f"NMF's limit is {MOST_ENTRIES:,} counts, missing cells or observed ones")
    starts = np.arange(X.shape[0] + 1, like=X) * X.shape[1]
    indptr = np.searchsorted(positions, starts)
    columns = positions - starts[:-1].repeat(np.diff(indptr))
    return wrap(X.take(positions), columns.astype(np.int32), indptr.astype(np.int32), X.shape)


@two_forms
def compressed(X: Matrix) -> Matrix:
    """`X`, or a CSR copy if it is dense and so empty that the copy multiplies faster."""
    if sp.issparse(X) or X.size < _SMALL_SIZE:
        return X
    nonzero = X != 0
    is_empty = np.count_nonzero(nonzero) < min(SPARSE_SHARE * X.size, MOST_ENTRIES)
    return chosen_cells(nonzero, X) if is_empty else X


@two_forms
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


@two_forms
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
