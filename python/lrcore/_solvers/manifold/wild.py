"""Cells so far out that one of them outweighs all the ordinary cells together.

Such a cell would take a component, move the mean, and set every tolerance and ridge.
"""

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, sum_blocks
from ..._linalg.moments import Moments
from ..._ops.csr import Matrix, with_values
from ..._ops.devices import beside, to_host

# Wild cells are at least as many as the cells that come within this factor of being wild.
_GAP = 10


def _cells(block: Matrix, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stored values, and the bounds laid out to match them."""
    bounds = beside(block, bounds)
    if isinstance(block, sp.csr_array):
        return block.data, bounds[:, block.indices]
    return block, bounds


def _count_outside(block: Matrix, bounds: np.ndarray) -> int:
    if not sp.issparse(block):
        lows, highs = to_host((block.min(axis=0), block.max(axis=0)))
        suspects = np.flatnonzero(~((lows >= bounds[0]) & (highs <= bounds[1])))  # NaN is one
        block, bounds = block[:, beside(block, suspects)], bounds[:, suspects]
    values, (low, high) = _cells(block, bounds)
    return int(np.count_nonzero((values < low) | (values > high)))


def wild_bounds(rows: Blocks, robust: Moments) -> tuple[np.ndarray, int]:
    """Each column's least and greatest value that is not wild, and the number of wild cells."""
    reach = np.sqrt(rows.shape[0] * np.nansum(robust.variances)) * np.array([[-1], [1]])
    while count := reach.any() and sum_blocks(_count_outside, rows, robust.means + reach):
        # A long tail leads up to its largest values, and is the data's own.
        if sum_blocks(_count_outside, rows, robust.means + reach / _GAP) <= 2 * count:
            break
        reach *= _GAP
    return robust.means + reach, int(count)


def tamed(block: Matrix, bounds: np.ndarray) -> Matrix:
    """The block with its column's mean for each cell outside the `bounds`."""
    values, (low, high) = _cells(block, bounds)
    means = ((low + high) / 2).astype(block.dtype)
    values = np.where((values < low) | (values > high), means, values)
    return with_values(block, values) if sp.issparse(block) else values
