"""One ridge regression per row of a sparse matrix, solved exactly or improved by a few steps."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..csr import with_values
from ..devices import two_forms
from ..products import aligned_empty, row_major

# The floats in a register of the widest instruction set.
_MOST_LANES = 16


class RowSystem(NamedTuple):
    """For each row i, with entries r_ij and v_j = vectors[j], the x that minimises

        Σ_j w_ij (r_ij − offsets_j − x·v_j)² + xᵀ(base + ridges_i diag(ridge_shape))x − 2 x·pulls_i

    `weights` has one w ≥ 0 per stored entry, and `ridges` may be one number. With `confidence`,
    an entry's term is instead (1 + confidence · r_ij)(1 − x·v_j)² − (x·v_j)²: it replaces the
    zero target that base = VᵀV gives to every column. With `bias_ridge`, x and `pulls` end in
    a bias, whose v is 1. Mirrors the C++ struct.
    """

    rows: sp.csr_array
    vectors: np.ndarray
    ridges: Any
    offsets: np.ndarray | None = None
    weights: np.ndarray | None = None
    ridge_shape: np.ndarray | None = None
    base: np.ndarray | None = None
    pulls: np.ndarray | None = None
    confidence: float | None = None
    bias_ridge: float | None = None

    def design(self, columns: Any) -> np.ndarray:
        """The v of these columns."""
        vectors = self.vectors[columns]
        return vectors if self.bias_ridge is None else np.insert(vectors, vectors.shape[-1], 1, -1)

    def for_kernel(self) -> "RowSystem":
        """The same in float32, copying only what is not."""
        ridges = np.full(self.rows.shape[0], self.ridges, np.float32)
        arrays: Any = (
            None if array is None else np.ascontiguousarray(array, np.float32)
            for array in self[3:-2]
        )
        vectors = row_major(self.vectors, np.float32)
        return RowSystem._make((self.rows, vectors, ridges, *arrays, *self[-2:]))


@two_forms
def solve_rows(system: RowSystem) -> np.ndarray:
    """Every row's exact solution, by Cholesky, in float32. What is undetermined solves to 0."""
    unknowns = system.vectors.shape[1] + (system.bias_ridge is not None)
    out = aligned_empty((system.rows.shape[0], unknowns), np.float32)
    kernels.solve_rows(system.for_kernel(), out)
    return out


def whole_registers(width: int, on_any_cpu: bool = False) -> int:
    """The least width, at or above this one, that `refine_rows` takes: here, or on any machine."""
    lanes = _MOST_LANES if on_any_cpu else kernels.float_lanes()
    return max(width + -width % lanes, lanes)


@two_forms
def refine_rows(
    system: RowSystem,
    moments: np.ndarray,
    factors: np.ndarray,
    biases: np.ndarray,
    steps: int,
    relaxation: float = 1,
    tolerance: float = 0.3,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Better factors and biases, and their objective without its ridges and pulls.

    Each row takes conjugate-gradient steps until its residual has shrunk by `tolerance`, and moves
    `relaxation` times that far. `moments`, the mean v² over the entries, preconditions them. The
    vectors must fill whole registers, any base must be diagonal, and without a `bias_ridge` the
    biases must be 0.
    """
    refined, biases = aligned_empty(factors.shape, np.float32), biases.astype(np.float32)
    start = row_major(factors, np.float32)
    options = (moments.astype(np.float32), steps, tolerance, relaxation)
    misfit = kernels.refine_rows(system.for_kernel(), *options, start, refined, biases)
    return refined, biases, misfit


@two_forms
def weighted_squares(factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ_i weights_i x_i² for each column of the factors, in float64."""
    sums = np.empty(factors.shape[1])
    kernels.weighted_squares(row_major(factors, np.float32), weights.astype(np.float32), sums)
    return sums


def entry_contributions(system: RowSystem, query: np.ndarray) -> np.ndarray:
    """What each entry of a one-row system adds to query · x."""
    row, weights = system.rows, system.weights
    if system.confidence is not None:
        weights = system.confidence * row.data
        coefficients = 1 + weights
    else:
        coefficients = row.data - (0 if system.offsets is None else system.offsets[row.indices])
        coefficients = coefficients * (1 if weights is None else weights)
    without_targets = system._replace(
        rows=with_values(row, np.zeros_like(row.data)),
        offsets=None,
        weights=weights,
        pulls=query[None],
        confidence=None,
    )
    return coefficients * (system.design(row.indices) @ solve_rows(without_targets)[0])
