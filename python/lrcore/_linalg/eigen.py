"""The smallest eigenpairs of a sparse positive semidefinite matrix, by filtered subspace iteration.

A block a little wider than the number of pairs is filtered, orthonormalised and rotated to its
Ritz vectors until their residuals are small. The filter is a Chebyshev polynomial, whose degree
must grow as the inverse root of the spectral gap. Where that would cost more than a sparse
factorisation, as on graphs of low-dimensional data, the filter becomes the matrix's inverse.
Being a block method, it finds every copy of a repeated eigenvalue.
"""

import math
from functools import cached_property

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from sklearn.exceptions import ConvergenceWarning

from .._ops import lapack
from .._ops.csr import as_csr, entry_rows, identity, transpose, with_values
from .._ops.floats import require_finite
from .._ops.graph.sparse_cholesky import CholeskyPlan, plan_cholesky
from .._ops.products import aligned_empty, cross, multiply
from .._runtime.memory import memory_limit, require_memory
from .._runtime.progress import warn
from .krylov import Eigenpairs
from .qr import thin_qr
from .svd import leading_signs

_EPS = np.finfo(np.float64).eps
# Limits that only a spectrum without any gap reaches; they make such a call end.
_MOST_ROUNDS = 100
_MOST_DEGREE = 20_000
# Up to this size LAPACK's dense solver is the quickest.
_DENSE_SIZE = 320
# The overhead of one product, in its multiply-adds.
_CALL_WORK = 50_000


def _rayleigh_ritz(matrix: sp.csr_array, block: np.ndarray) -> tuple[Eigenpairs, np.ndarray]:
    """The Ritz pairs of the block's span, and the norms of their residuals."""
    basis, _ = thin_qr(block)
    image = multiply(matrix, basis)
    values, rotation = lapack.eigh(cross(basis, image))
    residual = multiply(basis, rotation * -values, multiply(image, rotation), keep=1)
    norms = np.sqrt(np.einsum("ij,ij->j", residual, residual))
    return Eigenpairs(values, multiply(basis, rotation)), norms


def _chebyshev_filter(
    matrix: sp.csr_array,
    root: sp.csr_array | None,
    block: np.ndarray,
    cut: float,
    upper: float,
    degree: int,
) -> np.ndarray:
    """Magnifies the eigenvectors below `cut`, and none in [cut, upper]."""
    size, shift = len(block), identity(len(block), (upper + cut) / 2)
    # With a root, the filter reads each block with root @ block beneath it.
    doubled = as_csr(
        shift - matrix if root is None else sp.hstack([shift, -transpose(root)], "csr")
    )
    doubled.data *= 4 / (upper - cut)
    previous, current = (aligned_empty((doubled.shape[1], block.shape[1]), float) for _ in range(2))
    current[:size] = block
    for step in range(degree):
        if root is not None:
            multiply(root, current[:size], current[size:])
        multiply(doubled, current, previous[:size], keep=-1 if step else 0)
        previous, current = current, previous
        if not step:
            current[:size] /= 2
    return current[:size]


def _growth(value: float, cut: float, upper: float) -> float:
    """The logarithm of what each degree of the filter magnifies `value` by."""
    return math.acosh(1 + 2 * max(cut - value, _EPS * upper) / (upper - cut))


def _upper_bound(matrix: sp.csr_array) -> float:
    """No eigenvalue is above max(|A| v / v) for a positive v, and power steps tighten that."""
    magnitudes, vector = with_values(matrix, np.abs(matrix.data)), np.ones((matrix.shape[0], 1))
    for _ in range(6):
        image = multiply(magnitudes, vector)
        bound = float((image / vector).max())
        vector = image / (bound or 1) + 1e-3 * vector
    return 1.01 * bound


class _Factoring:
    """What a factorisation would cost, in multiply-adds of the sparse product."""

    def __init__(self, matrix: sp.csr_array, width: int) -> None:
        self.matrix, self.width = matrix, width

    @cached_property
    def _rough_work(self) -> float:
        """A breadth-first level is a separator, and the factor is dense across one."""
        position = np.argsort(reverse_cuthill_mckee(self.matrix, symmetric_mode=True))
        spans = position[entry_rows(self.matrix)] - position[self.matrix.indices]
        return float(spans.max()) ** 3 / 30

    @cached_property
    def plan(self) -> CholeskyPlan | None:
        return plan_cholesky(self.matrix)

    def beats(self, work: float) -> bool:
        """Costlier estimates are made only once the cheaper ones look promising."""
        if work < 1000 * self.matrix.nnz or work < self._rough_work or self.plan is None:
            return False
        entries = self.plan.entries
        fits = 8 * entries < memory_limit() / 2
        return fits and self.plan.flops / 4 + 15 * self.width * entries < work


def _block_width(count: int) -> int:
    return -(-(count + max(count // 2, 5)) // 4) * 4


def require_room(size: int, count: int) -> None:
    """Callers that must first build the matrix ask this before they do."""
    width = min(_block_width(count), size)
    require_memory(56 * size * width, f"{count:,} eigenvectors of length {size:,}")


def smallest_eigenpairs(
    matrix: sp.csr_array,
    count: int,
    rng: np.random.Generator,
    tol: float = 1e-6,
    squared: bool = False,
) -> Eigenpairs:
    """The `count` smallest eigenpairs, in float64, of a symmetric positive semidefinite matrix.

    Residuals end below `tol` times the eigenvalues just past the wanted ones, or at rounding
    level. For the largest pairs of a normalised adjacency matrix A, pass I − A. With `squared`, the
    pairs are those of matrixᵀ matrix, for any square matrix: products with it are the cheaper.
    """
    root = as_csr(matrix, np.float64)
    matrix = as_csr(transpose(root) @ root) if squared else root
    require_finite(matrix.data)
    size, width = matrix.shape[0], _block_width(count)
    require_room(size, count)
    if size <= 6 * width:
        values, vectors = lapack.eigh(matrix.toarray())
    elif size <= _DENSE_SIZE:
        values, vectors = la.eigh(matrix.toarray(), subset_by_index=(0, count - 1))
    else:
        # With entries near 1 nothing overflows, in the inverse least of all.
        scale = np.abs(matrix.data).max(initial=0) or 1
        start = rng.uniform(-1, 1, (size, width))
        root = with_values(root, root.data / scale**0.5) if squared else None
        matrix = with_values(matrix, matrix.data / scale)
        values, vectors = _iterate(matrix, root, start, count, tol)
        values = values * scale
    return Eigenpairs(values[:count], vectors[:, :count] * leading_signs(vectors[:, :count]))


def _iterate(
    matrix: sp.csr_array, root: sp.csr_array | None, block: np.ndarray, count: int, tol: float
) -> Eigenpairs:
    upper, factoring = _upper_bound(matrix), _Factoring(matrix, block.shape[1])
    entries = matrix.nnz if root is None else 2 * root.nnz + 8 * len(block)
    work_per_degree = (entries + 8 * len(block)) * block.shape[1] + _CALL_WORK
    solve, degree, spent, rounds_at_floor = None, 8, 0, 0
    for _ in range(_MOST_ROUNDS):
        pairs, residuals = _rayleigh_ritz(matrix, block)
        first, last, beyond = pairs.values[[0, count - 1, -1]]
        residual, floor = residuals[:count].max(), 64 * _EPS * upper
        # The inverse still improves the vectors after rounding has come to hide their residuals.
        rounds_at_floor += residual <= floor
        if residual <= tol * beyond or rounds_at_floor > (2 if solve else 0):
            return pairs
        if solve is None:
            reduction = math.log(4 * residual / max(tol * beyond, floor))
            needed = reduction / _growth(last, beyond, upper)
            # Early Ritz values can be far out either way, so what has been spent counts too.
            expected = max(min(needed, 50 * spent), spent / 2) * work_per_degree
            if factoring.beats(expected) and factoring.plan:
                solve = factoring.plan.factor(matrix, 1e-14 * upper)
        if solve:
            block = solve(pairs.vectors)
            continue
        degree = min(3 * degree, _MOST_DEGREE, math.ceil(needed) + 1)
        # Inside a cluster that is wider than the block, the Ritz values show no gap to cut at.
        cut = max(beyond, last + (upper - last) / (degree + 1) ** 2)
        # More growth than this would bury the last wanted vector under the first.
        lead = _growth(first, cut, upper) - _growth(last, cut, upper) / 2
        degree = min(degree, math.ceil(16 / lead))
        block = _chebyshev_filter(matrix, root, pairs.vectors, cut, upper, degree)
        spent += degree
    warn(f"the eigensolver did not converge in {_MOST_ROUNDS} rounds", ConvergenceWarning)
    return pairs
