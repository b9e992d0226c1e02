"""Conjugate gradients for many right-hand sides, with a diagonal preconditioner.

The columns share each product with the matrix and keep their own step lengths, so dependent or
zero columns need no care. A step costs one product and three passes over the block.
"""

import math
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._ops.graph.solves import cg_advance, cg_reduce, column_dots
from .._ops.products import aligned_empty
from .._runtime.progress import warn


def block_cg(
    apply: Callable[[np.ndarray, np.ndarray], object],
    diagonal: np.ndarray,
    right: np.ndarray,
    tol: float,
    max_iter: int,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Solves A X = `right`, in the dtype of A's `diagonal`, for symmetric positive definite A.

    apply(block, out) must write A @ block to `out`. Each column's preconditioned residual ends
    below `tol` times its right-hand side's. With tol=0 it takes `max_iter` steps and never warns.
    """
    dtype, (rows, columns) = diagonal.dtype, right.shape
    width = 8 * math.ceil(columns / 8)  # whole registers
    solution, residual, direction, image = (
        aligned_empty((rows, width), dtype, like=right) for _ in range(4)
    )
    solution[:] = residual[:] = direction[:] = 0
    # One unit for the block keeps squares in range, whatever the scale of the input.
    unit = 2.0 ** int(np.frexp(max(right.max(), -right.min()))[1])
    np.divide(right, unit, out=residual[:, :columns])
    preconditioner = 1 / diagonal
    zeros = np.zeros(width, dtype, like=right)
    energy = cg_reduce(residual, solution, zeros, preconditioner)
    goal = np.maximum(tol**2 * energy, np.finfo(dtype).tiny ** 0.75)
    if start is not None:
        np.divide(start, unit, out=solution[:, :columns], where=(energy > goal)[:columns])
        apply(solution, image)
        energy = cg_reduce(residual, image, zeros + 1, preconditioner)
    steps = keeps = zeros
    for remaining in range(max_iter, -1, -1):
        cg_advance(solution, direction, residual, steps, keeps, preconditioner)
        active = energy > goal
        if not (active.any() and remaining):
            break
        apply(direction, image)
        steps = np.divide(energy, column_dots(direction, image), out=zeros.copy(), where=active)
        previous, energy = energy, cg_reduce(residual, image, steps, preconditioner)
        keeps = np.divide(energy, previous, out=zeros.copy(), where=active)
    if active.any() and tol:
        warn(f"conjugate gradients did not converge in {max_iter} steps", ConvergenceWarning)
    return (solution[:, :columns] * unit).astype(right.dtype, copy=False)
