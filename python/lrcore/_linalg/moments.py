"""Column means and variances of a dense or CSR matrix, local or partitioned, in one pass."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._ops.floats import compute_dtype, require_finite
from .._ops.products import readable_runs
from .._runtime.backend import kernels
from .._runtime.memory import require_memory
from .blocks import collect_blocks


class Moments(NamedTuple):
    """In float64. Not finite where the column holds a value that is not."""

    means: np.ndarray
    variances: np.ndarray

    @property
    def mean_square(self) -> float:
        """The mean squared length of a row."""
        return float(self.variances.sum() + self.means @ self.means)


def _block_moments(block: Any) -> tuple[int, np.ndarray, np.ndarray]:
    count, sums = block.shape[0], np.empty((2, block.shape[1]))
    origin = np.zeros(block.shape[1])
    if sp.issparse(block):
        kernels.sparse_column_sums(block, sums)
    else:
        origin = block[0].astype(np.float64) if count else origin
        total = np.zeros_like(sums)
        for _, rows in readable_runs(block, compute_dtype(block.dtype)):
            kernels.column_sums(rows, origin, sums)
            with np.errstate(invalid="ignore", over="ignore"):
                total += sums
        sums = total
    with np.errstate(invalid="ignore", over="ignore"):
        offsets, squares = sums / max(count, 1)
        return count, origin + offsets, np.maximum(squares - offsets**2, 0)


def column_moments(rows: Any) -> Moments:
    require_memory(96 * rows.shape[1], f"the moments of {rows.shape[1]:,} columns")
    counts, means, variances = map(
        np.array, zip(*collect_blocks(_block_moments, rows), strict=True)
    )
    shares = counts / counts.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        overall = shares @ means
        return Moments(overall, shares @ (variances + (means - overall) ** 2))


def checked_moments(X: Any, *, squared: bool = False) -> Moments:
    """The column moments, whose pass over the data also shows that it is finite.

    The norm of `X`, or if `squared` its square, must be finite in its dtype too.
    """
    moments = column_moments(X)
    with np.errstate(over="ignore"):
        energy = moments.mean_square * X.shape[0]
    if not (energy if squared else math.sqrt(energy)) < float(np.finfo(X.dtype).max):
        collect_blocks(require_finite, X)
        raise ValueError(f"the norm of X overflows {X.dtype}; rescale it")
    return moments
