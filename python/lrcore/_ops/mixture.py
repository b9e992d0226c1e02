"""The expectation step of Gaussians and their mixtures, for rows with missing cells."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .devices import two_forms
from .products import row_major


class Mixture(NamedTuple):
    """Gaussians, one along the first axis of each float64 array."""

    offsets: np.ndarray  # log(weight) + ½ log|precision|
    means: np.ndarray
    precisions: np.ndarray


@two_forms
def mixture_expectations(
    rows: np.ndarray, mixture: Mixture, *, moments: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`rows` with each NaN at its expected value, in float64, and the moments of the components.

    Those are Σ_rows P(component | row) · E[(x − mean, 1) (x − mean, 1)ᵀ]; without `moments` there
    are none.
    """
    count, size = mixture.means.shape
    lower = np.tri(size + 1, dtype=bool)
    filled, packed = np.empty(rows.shape), np.empty((count * moments, lower.sum()))
    offsets, means, precisions = (np.ascontiguousarray(part, np.float64) for part in mixture)
    kernels.mixture_expectations(
        row_major(rows, np.float64), means, precisions.reshape(count, -1), offsets, filled, packed
    )
    sums = np.empty((len(packed), size + 1, size + 1))
    sums[:, lower] = sums.mT[:, lower] = packed
    return filled, sums


@two_forms
def solve_submatrices(matrix: np.ndarray, systems: sp.csr_array) -> np.ndarray:
    """For each row of `systems`, with the values b in the columns m, matrix[m, m]⁻¹ b.

    `matrix` is positive definite, and both are float64. The result is in the order of the entries.
    """
    solutions = np.empty(systems.nnz)
    kernels.solve_submatrices(row_major(matrix), systems, solutions)
    return solutions
