"""The smallest eigenpairs of a sparse positive semidefinite matrix, by filtered subspace iteration.

A block a little wider than the number of pairs is filtered, orthonormalised and rotated to its
Ritz vectors until their residuals are small. The filter is a Chebyshev polynomial, whose degree
must grow as the inverse root of the spectral gap. Where that would cost more than a sparse
factorisation, as on graphs of low-dimensional data, the filter becomes the matrix's inverse.
Being a block method, it finds every copy of a repeated eigenvalue. A device has no sparse
factorisation, and keeps to the polynomial.
"""

import math
from functools import cached_property

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from .._ops import lapack
from .._ops.csr import as_csr, densified, transpose, with_values
from .._ops.devices import HOST, beside, require_room, to_device
from .._ops.floats import require_finite
from .._ops.graph.chebyshev import chebyshev_step
from .._ops.graph.sparse_cholesky import CholeskyPlan, plan_cholesky, rough_work
from .._ops.products import aligned_empty, cross, multiply
from .._runtime.memory import memory_limit
from .._runtime.progress import warn
from .krylov import Eigenpairs
from .qr import thin_qr
from .svd import leading_signs

_EPS = np.finfo(np.float64).eps
# Limits that only a spectrum without any gap reaches; they make such a call end.
_MOST_ROUNDS = 100
_MOST_DEGREE = 20_000
# Up to this size LAPACK's dense solver is the quickest.
_DENSE_SIZE = 256
# One pass of Cholesky QR is orthogonal to rounding times the square of the block's condition.
_ONE_PASS_CONDITION = 30
# The overhead of one product, in its multiply-adds.
_CALL_WORK = 50_000
# Float32 moves eigenvalues by 1e-7 of the largest, and ends at e⁸⁸. So it filters only if the cut
# is above this share of the largest, and nothing grows by more than this power of e.
_LEAST_FLOAT32_CUT, _MOST_FLOAT32_GROWTH = 2e-5, 60


def _rayleigh_ritz(matrix: sp.csr_array, block: np.ndarray) -> tuple[Eigenpairs, np.ndarray]:
    """The Ritz pairs of the block's span, and their residuals."""
    basis, triangle = thin_qr(block, 1)
    spread = lapack.svdvals(triangle / (np.linalg.norm(triangle, axis=0) + _EPS))
    if spread[-1] * _ONE_PASS_CONDITION < spread[0]:
        basis, _ = thin_qr(basis, 1)
    image = multiply(matrix, basis)
    values, rotation = lapack.eigh(cross(basis, image))
    vectors = multiply(basis, rotation)
    return Eigenpairs(values, vectors), multiply(image, rotation, vectors * values, keep=-1)


def _chebyshev_filter(
    factors: list[sp.csr_array],
    pairs: Eigenpairs,
    residuals: np.ndarray,
    cut: float,
    upper: float,
    degree: int,
) -> np.ndarray:
    """Magnifies the eigenvectors below `cut`, and none in [cut, upper], of the factors' product A.

    For a Ritz pair, T(A) v = T(θ) v + z, where z obeys T's recurrence with the residual as a
    forcing term. Only z is computed. It shrinks with the residual, and so does its rounding, which
    lets float32 steps reach float64's accuracy.
    """
    is_bounded = degree * _growth(0, cut, upper) < _MOST_FLOAT32_GROWTH
    dtype = np.float32 if is_bounded and cut > _LEAST_FLOAT32_CUT * upper else np.float64
    slope, shift = -4 / (upper - cut), 2 * (upper + cut) / (upper - cut)
    outer = with_values(factors[0], (slope * factors[0].data).astype(dtype))
    inner = [with_values(factor, factor.data.astype(dtype)) for factor in factors[1:]]
    rates = np.arccosh(np.maximum((shift + slope * pairs.values) / 2, 1))
    polynomials = np.cosh(np.arange(degree + 1, like=rates)[:, None] * rates)
    scales = (slope * polynomials).astype(dtype)
    forcing, previous, current, between = (
        aligned_empty(residuals.shape, dtype, like=residuals) for _ in range(4)
    )
    forcing[:], previous[:], current[:] = residuals, 0, slope / 2 * residuals
    for step in range(1, degree):
        source = multiply(inner[0], current, between) if inner else current
        chebyshev_step(outer, source, shift, current, forcing, scales[step], previous)
        previous, current = current, previous
    return pairs.vectors + current / polynomials[-1]


def _growth(value: float, cut: float, upper: float) -> float:
    """The logarithm of what each degree of the filter magnifies `value` by."""
    return math.acosh(1 + 2 * max(cut - value, _EPS * upper) / (upper - cut))


def _upper_bound(matrix: sp.csr_array) -> float:
    """No eigenvalue is above max(|A| v / v) for a positive v, and power steps tighten that."""
    magnitudes = with_values(matrix, np.abs(matrix.data))
    vector = np.ones((matrix.shape[0], 1), like=matrix.data)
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
        return rough_work(self.matrix)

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
    """Half as many again, in whole registers, and at least a cache line of float32."""
    return max(8 * math.ceil((count + count // 2) / 8), 16)


def require_eigenvector_room(size: int, count: int, device: str = HOST) -> None:
    """Callers that must first build the matrix ask this before they do."""
    width = min(_block_width(count), size)
    require_room(device, 72 * size * width, f"{count:,} eigenvectors of length {size:,}")


def smallest_eigenpairs(
    matrix: sp.csr_array,
    count: int,
    rng: np.random.Generator,
    tol: float = 1e-6,
    squared: bool = False,
    device: str = HOST,
) -> Eigenpairs:
    """The `count` smallest eigenpairs, in float64, of a symmetric positive semidefinite matrix.

    Residuals end below `tol` times the eigenvalues just past the wanted ones, or at rounding
    level. For the largest pairs of a normalised adjacency matrix A, pass I − A. With `squared`, the
    pairs are those of matrixᵀ matrix, for any square matrix: products with it are the cheaper.
    The matrix is moved to `device`, and the pairs are left there.
    """
    matrix = as_csr(matrix, np.float64)
    require_finite(matrix)
    size, width = matrix.shape[0], _block_width(count)
    require_eigenvector_room(size, count, device)
    # With entries near 1 nothing overflows, in the inverse least of all.
    scale = np.abs(matrix.data).max(initial=0) or 1
    matrix = with_values(matrix, matrix.data / scale)
    factors = [transpose(matrix), matrix] if squared else []
    if squared:  # the product is symmetric, so a transpose sorts its rows
        matrix, scale = as_csr((factors[0] @ matrix).T), scale**2
    matrix, factors = to_device((matrix, factors), device)
    if size <= 6 * width:
        values, vectors = lapack.eigh(densified(matrix))
    elif size <= _DENSE_SIZE and device == HOST:
        values, vectors = la.eigh(matrix.toarray(), subset_by_index=(0, count - 1))
    else:
        start = beside(matrix, rng.uniform(-1, 1, (size, width)))
        values, vectors = _iterate(matrix, factors or [matrix], start, count, tol)
    vectors = vectors[:, :count]
    return Eigenpairs(values[:count] * scale, vectors * leading_signs(vectors))


def _iterate(
    matrix: sp.csr_array, factors: list[sp.csr_array], block: np.ndarray, count: int, tol: float
) -> Eigenpairs:
    upper, factoring = _upper_bound(matrix), _Factoring(matrix, block.shape[1])
    entries = sum(len(factor.data) + 8 * len(block) for factor in factors)
    # The filter's multiply-adds are in float32, at half the cost.
    work_per_degree = (entries * block.shape[1] + _CALL_WORK) / 2
    solve, degree, spent, rounds_at_floor = None, 8, 0, 0
    for _ in range(_MOST_ROUNDS):
        pairs, residuals = _rayleigh_ritz(matrix, block)
        first, last, beyond = (pairs.values[place] for place in (0, count - 1, -1))
        squares = np.einsum("ij,ij->j", residuals, residuals)
        residual, floor = math.sqrt(squares[:count].max()), 64 * _EPS * upper
        # The inverse still improves the vectors after rounding has come to hide their residuals.
        rounds_at_floor += int(residual <= floor)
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
        block = _chebyshev_filter(factors, pairs, residuals, cut, upper, degree)
        spent += degree
    warn(f"the eigensolver did not converge in {_MOST_ROUNDS} rounds", ConvergenceWarning)
    return pairs
