"""Landmarks and rows in the form that the compiled tiles read."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .csr import as_csr, densified, transpose, with_values
from .products import aligned_empty, readable_runs, row_major, spans, squared_norms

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


def pack(points: Any, dtype: np.dtype, term: Term = Term.PRODUCT) -> Packed:
    """`points` scaled by a power of two, which is exact, so that no square leaves the range."""
    count, n_features = points.shape
    is_sparse = sp.issparse(points) and points.nnz < _SPARSE_BELOW * count * n_features
    points = as_csr(points) if is_sparse else densified(points)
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


def readable(block: Any, dtype: np.dtype, sparse: bool) -> Iterator[tuple[slice, Any]]:
    """Runs of `block` that a kernel can read as `dtype`, and as CSR if `sparse`."""
    if sp.issparse(block):
        return iter([(slice(None), as_csr(block, dtype))])
    if sparse:
        runs = ((span, row_major(block[span], dtype)) for span in spans(*block.shape))
        return ((span, as_csr(sp.csr_array(rows))) for span, rows in runs)
    return readable_runs(block, dtype)
