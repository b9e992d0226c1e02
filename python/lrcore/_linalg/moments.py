"""Column means and variances of a dense or CSR matrix, local or partitioned, in one pass."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, densified, select_rows, transpose
from .._ops.devices import beside, model_array
from .._ops.floats import require_finite
from .._ops.passes import column_sums
from .._runtime.memory import require_memory
from .blocks import Blocks, collect_blocks

# A variance below this share of the mean square has lost half of its digits.
_CANCELLED = 1e-8


class Moments(NamedTuple):
    """In float64. Not finite where the column holds a value that is not."""

    means: np.ndarray
    variances: np.ndarray

    @property
    def mean_square(self) -> float:
        """The mean squared length of a row."""
        return float(self.variances.sum() + self.means @ self.means)


def _block_moments(block: Matrix) -> tuple[int, np.ndarray, np.ndarray]:
    count = block.shape[0]
    # An origin among the rows keeps the variances from cancelling.
    is_plain = sp.issparse(block) or not count
    origin = (
        np.zeros(block.shape[1], like=model_array(block))
        if is_plain
        else block[0].astype(np.float64)
    )
    with np.errstate(invalid="ignore", over="ignore"):
        offsets, squares = column_sums(block, origin) / max(count, 1)
        means, variances = origin + offsets, np.maximum(squares - offsets**2, 0)
    # Only a column that is stored in nearly every row can be so far from zero.
    if sp.issparse(block) and len(far := np.flatnonzero(variances < _CANCELLED * squares)):
        columns = densified(select_rows(transpose(block), far))
        _, means[far], variances[far] = _block_moments(columns.T)
    return count, means, variances


def column_moments(rows: Blocks) -> Moments:
    """The mean and the variance, with divisor n, of each column."""
    require_memory(96 * rows.shape[1], f"the moments of {rows.shape[1]:,} columns")
    parts = collect_blocks(_block_moments, rows)
    if len(parts) == 1:
        return Moments(*parts[0][1:])
    counts, means, variances = map(np.stack, zip(*parts, strict=True))
    shares = beside(rows, counts / counts.sum())
    with np.errstate(invalid="ignore", over="ignore"):
        overall = shares @ means
        return Moments(overall, shares @ (variances + (means - overall) ** 2))


def checked_moments(X: Blocks, *, squared: bool = False) -> Moments:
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
