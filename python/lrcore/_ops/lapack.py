"""Dense factorisations that Ctrl-C can leave. SciPy's own wrappers of most would hold the GIL."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg as la

from .._runtime.backend import kernels
from .._runtime.interrupts import interruptible
from .devices import two_forms

# Up to this many rows × columns × the lesser of them, any factorisation takes a moment.
_SHORT_WORK = 2e8


def _factor(function: Callable[..., Any], matrix: np.ndarray, *args: Any, **options: Any) -> Any:
    if matrix.size * min(matrix.shape) <= _SHORT_WORK:
        return function(matrix, *args, **options)
    return interruptible(function, matrix, *args, **options)


@two_forms
def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and their vectors, from the lower triangle."""
    return _factor(np.linalg.eigh, matrix)


@two_forms
def eigvalsh(matrix: np.ndarray) -> np.ndarray:
    return _factor(np.linalg.eigvalsh, matrix)


@two_forms
def svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin U, Σ and Vᵀ."""
    return _factor(np.linalg.svd, matrix, full_matrices=False)


@two_forms
def svdvals(matrix: np.ndarray) -> np.ndarray:
    return _factor(np.linalg.svdvals, matrix)


@two_forms
def qr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The thin Q and R, by Householder reflections."""
    return _factor(la.qr, matrix, mode="economic", check_finite=False)


def qr_pivots(matrix: np.ndarray) -> np.ndarray:
    """The order in which pivoted QR takes the columns."""
    return _factor(la.qr, matrix, mode="r", pivoting=True, check_finite=False)[1]


def _lower_triangle(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.tril(matrix), np.float64)


@two_forms
def cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """Lower triangular L with L Lᵀ = matrix; None unless that is positive definite."""
    lower = _lower_triangle(matrix)
    return lower if _factor(kernels.potrf, lower) else None


@two_forms
def pivoted_cholesky(matrix: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """L and an order, with L Lᵀ ≈ matrix[order][:, order]. L has a column per pivot above `least`.

    The first pivot need only be positive.
    """
    lower, order = _lower_triangle(matrix), np.arange(1, len(matrix) + 1, dtype=np.int32)
    return lower[:, : _factor(kernels.pstrf, lower, least, order)], order - 1


@two_forms
def invert_lower(lower: np.ndarray) -> np.ndarray:
    inverse = np.array(lower, np.float64, order="C")
    _factor(kernels.trtri, inverse)
    return inverse
