"""The smallest eigenpairs of a sparse positive semidefinite matrix, by filtered subspace iteration.

A block a little wider than the number of pairs is filtered, orthonormalised and rotated to its
Ritz vectors until their residuals are small. The filter is a Chebyshev polynomial, whose degree
must grow as the inverse root of the spectral gap. Where that would cost more than a sparse
factorisation, as on graphs of low-dimensional data, the filter becomes the matrix's inverse.
Being a block method, it finds every copy of a repeated eigenvalue.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu
from sklearn.exceptions import ConvergenceWarning

from .._memory import require_memory
from .._progress import warn
from ..data.sparse import as_csr, entry_rows
from .krylov import Eigenpairs
from .products import cross, multiply
from .qr import thin_qr
from .svd import leading_signs

_EPS = np.finfo(np.float64).eps
_MOST_ROUNDS = 100
_MOST_DEGREE = 2000
# Up to this size LAPACK's dense solver is the quickest.
_DENSE_SIZE = 256


def _rayleigh_ritz(matrix: sp.csr_array, block: np.ndarray) -> tuple[Eigenpairs, np.ndarray]:
    """The Ritz pairs of the block's span, and the norms of their residuals."""
    basis, _ = thin_qr(block)
    image = multiply(matrix, basis)
    values, rotation = la.eigh(cross(basis, image), check_finite=False)
    residual = multiply(basis, rotation * -values, multiply(image, rotation), keep=1)
    norms = np.sqrt(np.einsum("ij,ij->j", residual, residual))
    return Eigenpairs(values, multiply(basis, rotation)), norms


def _chebyshev_filter(
    matrix: sp.csr_array, block: np.ndarray, cut: float, upper: float, degree: int
) -> np.ndarray:
    """Magnifies the eigenvectors below `cut`, and none in [cut, upper]. Overwrites `block`."""
    identity = sp.eye_array(matrix.shape[0], format="csr")
    doubled = as_csr((identity * ((upper + cut) / 2) - matrix) * (4 / (upper - cut)))
    previous, current = block, multiply(doubled, block)
    current /= 2
    for _ in range(degree - 1):
        previous, current = current, multiply(doubled, current, previous, keep=-1)
    return current


def _growth(value: float, cut: float, upper: float) -> float:
    """The logarithm of what each degree of the filter magnifies `value` by."""
    return math.acosh(1 + 2 * max(cut - value, _EPS * upper) / (upper - cut))


def _factoring_work(matrix: sp.csr_array) -> float:
    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    separator = float(np.abs(position[entry_rows(matrix)] - position[matrix.indices]).max())
    return 3 * separator**3 + 3000 * matrix.nnz


def _inverse(matrix: sp.csr_array, shift: float) -> Callable[[np.ndarray], np.ndarray]:
    shifted = (matrix + shift * sp.eye_array(matrix.shape[0])).tocsc()
    return splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve


def smallest_eigenpairs(
    matrix: sp.csr_array, count: int, rng: np.random.Generator, tol: float = 1e-6
) -> Eigenpairs:
    """The `count` smallest eigenpairs, in float64, of a symmetric positive semidefinite matrix.

    Residuals end below `tol` times the eigenvalues just past the wanted ones, or at rounding
    level. For the largest pairs of a normalised adjacency matrix A, pass I − A.
    """
    matrix = as_csr(matrix, np.float64)
    size, width = matrix.shape[0], -(-(count + max(count // 2, 5)) // 4) * 4
    require_memory(56 * size * width, f"{count:,} eigenvectors of length {size:,}")
    if size <= max(_DENSE_SIZE, 6 * width):
        values, vectors = la.eigh(matrix.toarray(), subset_by_index=(0, count - 1))
    else:
        values, vectors = _iterate(matrix, rng.uniform(-1, 1, (size, width)), count, tol)
    return Eigenpairs(values[:count], vectors[:, :count] * leading_signs(vectors[:, :count]))


def _iterate(matrix: sp.csr_array, block: np.ndarray, count: int, tol: float) -> Eigenpairs:
    upper = 1.01 * abs(matrix).sum(axis=1).max()
    work_per_degree = (matrix.nnz + 4 * len(block)) * block.shape[1]
    factoring_work = _factoring_work(matrix) if matrix.nnz else 0
    solve, degree, spent = None, 8, 0
    for _ in range(_MOST_ROUNDS):
        pairs, residuals = _rayleigh_ritz(matrix, block)
        first, last, beyond = pairs.values[[0, count - 1, -1]]
        goal = max(tol * beyond, 64 * _EPS * upper)
        if residuals[:count].max() <= goal:
            return pairs
        reduction = math.log(4 * residuals[:count].max() / goal)
        needed = reduction / _growth(last, beyond, upper)
        if solve is None and min(needed, 8 * spent) * work_per_degree > factoring_work:
            solve = _inverse(matrix, 1e-13 * upper)
        if solve is not None:
            block = solve(pairs.vectors)
            continue
        degree = min(3 * degree, _MOST_DEGREE, math.ceil(needed) + 1)
        # Inside a cluster that is wider than the block, the Ritz values show no gap to cut at.
        cut = max(beyond, last + (upper - last) / (degree + 1) ** 2)
        # More growth than this would bury the last wanted vector under the first.
        lead = _growth(first, cut, upper) - _growth(last, cut, upper) / 2
        degree = min(degree, math.ceil(16 / lead))
        block = _chebyshev_filter(matrix, pairs.vectors, cut, upper, degree)
        spent += degree
    warn(f"the eigensolver did not converge in {_MOST_ROUNDS} rounds", ConvergenceWarning)
    return pairs
