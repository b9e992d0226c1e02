"""Landmarks and rows in the form that the compiled tiles read."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import kernels
from ..data.sparse import as_csr, transpose, with_values
from ..solvers.products import aligned_empty, row_major

# Rows that must be converted or evaluated in Python are taken this many entries at a time.
CHUNK_ENTRIES = 1 << 22
# Below this density, going through shared features beats the dense tiles.
_SPARSE_BELOW = 0.08


class Term(IntEnum):
    """What is summed over the features; see cpp/lrcore/kernel/comparisons.hpp."""

    PRODUCT = 0
    SQUARED_DIFFERENCE = 1
    ABSOLUTE_DIFFERENCE = 2


class Finish(IntEnum):
    """What becomes of that sum; see cpp/lrcore/kernel/tiles.hpp."""

    DISTANCE = 0
    EXPONENTIAL = 1
    POLYNOMIAL = 2
    COSINE = 3
    GIVEN = 4


class Packed(NamedTuple):
    """Landmarks, multiplied by `scale` as the rows will be, and the function to evaluate."""

    points: Any
    norms: np.ndarray
    term: Term = Term.PRODUCT
    finish: Finish = Finish.DISTANCE
    scale: float = 1.0
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def squared_norms(rows: Any) -> np.ndarray:
    """Each row's squared norm, in float64."""
    if sp.issparse(rows):
        return with_values(rows, np.square(rows.data, dtype=float)) @ np.ones(rows.shape[1])
    return np.einsum("ij,ij->i", rows, rows, dtype=float, casting="unsafe")


def pack(points: Any, dtype: np.dtype, term: Term = Term.PRODUCT) -> Packed:
    """`points` scaled by a power of two, which is exact, so that no square leaves the range."""
    count, n_features = points.shape
    is_sparse = sp.issparse(points) and points.nnz < _SPARSE_BELOW * count * n_features
    points = as_csr(points) if is_sparse else dense(points)
    values = points.data if is_sparse else points
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    most = np.finfo(dtype).maxexp // 2 - 4
    scale = 2.0 ** -int(np.clip(np.frexp(largest)[1], -most, most))
    values = np.multiply(values, scale, dtype=dtype, casting="unsafe")
    points = with_values(points, values) if is_sparse else values
    if term == Term.ABSOLUTE_DIFFERENCE:
        norms = abs(points).astype(float).sum(axis=1)
    else:
        norms = squared_norms(points)
    if is_sparse:
        return Packed(transpose(points), norms, term, scale=scale)
    width = kernels.panel_bytes() // values.itemsize
    whole, rest = divmod(count, width)
    panels = aligned_empty(((whole + (rest > 0)) * n_features, width), dtype)
    by_landmark = panels.reshape(-1, n_features, width).swapaxes(1, 2)
    by_landmark[:whole] = values[: count - rest].reshape(whole, width, n_features)
    by_landmark[whole:, :rest], by_landmark[whole:, rest:] = values[count - rest :], 0
    return Packed(panels, norms, term, scale=scale)


def spans(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that hold about CHUNK_ENTRIES entries each."""
    step = max(CHUNK_ENTRIES // max(width, 1), 1)
    return (slice(begin, begin + step) for begin in range(0, n_rows, step))


def readable(block: Any, dtype: np.dtype, sparse: bool = False) -> Iterator[tuple[slice, Any]]:
    """`block` whole if a kernel can read it as `dtype` (and as CSR, if `sparse`), or in chunks."""
    if sp.issparse(block):
        yield slice(None), as_csr(block, dtype)
    elif not sparse and block.dtype == dtype and block.flags.c_contiguous and block.flags.aligned:
        yield slice(None), block
    else:
        for span in spans(*block.shape):
            chunk = row_major(block[span], dtype)
            yield span, as_csr(sp.csr_array(chunk)) if sparse else chunk


def moments(block: Any, dtype: np.dtype, origin: np.ndarray) -> np.ndarray:
    """Per column, Σ (x − origin) and Σ (x − origin)²."""
    sums = np.zeros((2, block.shape[1]))
    for _, rows in readable(block, dtype):
        kernels.add_moments(rows, origin, sums)
    return sums
