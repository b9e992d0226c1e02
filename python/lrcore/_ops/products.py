"""Threaded matrix products. Inside lrcore NumPy's `@` has one thread: large products come here."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._runtime.backend import kernels
from .._runtime.memory import require_memory
from .csr import Matrix, spans, transpose, with_values
from .devices import HOST, device_of, model_array, require_room, two_forms


@two_forms
def row_major(matrix: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """`matrix` itself if a kernel can read its rows as `dtype`; otherwise a copy that it can."""
    dtype = np.dtype(dtype or matrix.dtype)
    row_step, column_step = matrix.strides
    readable = column_step == dtype.itemsize and row_step >= column_step * matrix.shape[1]
    if readable and matrix.dtype == dtype and matrix.flags.aligned:
        return matrix
    require_memory(matrix.size * dtype.itemsize, f"a {dtype} copy of a {matrix.shape} array")
    return np.array(matrix, dtype, order="C")


def readable_runs(matrix: np.ndarray, dtype: DTypeLike) -> Iterator[tuple[slice, np.ndarray]]:
    """`row_major` without a copy of the whole: where one is needed, it is made run by run."""
    whole = device_of(matrix) != HOST or (
        matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned
    )
    for span in [slice(None)] if whole else spans(*matrix.shape):
        yield span, row_major(matrix[span], dtype)


def aligned_empty(shape: tuple[int, int], dtype: DTypeLike, like: object = None) -> np.ndarray:
    """Uninitialised, beside `like`, and on a cache line, so that gathered rows straddle fewer."""
    n_bytes = int(shape[0]) * int(shape[1]) * np.dtype(dtype).itemsize
    device = device_of(like)
    if n_bytes < 1 << 16 and device == HOST:
        return np.empty(shape, dtype)
    require_room(device, n_bytes, f"an array of {shape[0]:,} × {shape[1]:,}")
    if device != HOST:
        return np.empty(shape, dtype, like=model_array(like))
    raw = np.empty(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


@two_forms
def multiply(
    a: Matrix, b: np.ndarray, out: np.ndarray | None = None, keep: float = 0
) -> np.ndarray:
    """a @ b + keep · out, in the dtype of `a`, which is dense or CSR. `b` may be a transpose."""
    if out is None:
        out = aligned_empty((a.shape[0], b.shape[1]), a.dtype)
    if not isinstance(a, np.ndarray):
        kernels.sparse_multiply(a, row_major(b, a.dtype), keep, out)
    elif b.flags.f_contiguous and not b.flags.c_contiguous:
        kernels.multiply(row_major(a), row_major(b.T, a.dtype), True, 1, keep, out)
    else:
        kernels.multiply(row_major(a), row_major(b, a.dtype), False, 1, keep, out)
    return out


@two_forms
def cross(a: Matrix, b: np.ndarray) -> np.ndarray:
    """aᵀ b in float64. A sparse `a` is transposed each time: in a loop, keep its transpose."""
    if sp.issparse(a):
        return multiply(transpose(a), b).astype(np.float64, copy=False)
    out = aligned_empty((a.shape[1], b.shape[1]), np.float64)
    left = row_major(a)
    kernels.cross_product(left, left if a is b else row_major(b, a.dtype), out)
    return out


def gram(a: np.ndarray) -> np.ndarray:
    """aᵀ a in float64."""
    return cross(a, a)


@two_forms
def sampled_products(pattern: sp.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The entries of left @ rightᵀ where `pattern` stores one, in its order."""
    out = np.empty(pattern.indptr[-1], left.dtype)
    kernels.sampled_products(pattern, row_major(left), row_major(right, left.dtype), out)
    return out


@two_forms
def pair_products(
    rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """left[rows[e]] · right[columns[e]] for each e; 0 where an index is negative."""
    out = np.empty(len(rows), left.dtype)
    rows, columns = np.ascontiguousarray(rows, np.int32), np.ascontiguousarray(columns, np.int32)
    kernels.pair_products(rows, columns, row_major(left), row_major(right, left.dtype), out)
    return out


@two_forms
def squared_norms(rows: Matrix) -> np.ndarray:
    """Each row's squared norm, in float64."""
    if sp.issparse(rows):
        return with_values(rows, np.square(rows.data, dtype=float)) @ np.ones(rows.shape[1])
    return np.einsum("ij,ij->i", rows, rows, dtype=float, casting="unsafe")


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """The rows at length 1, or 0, in float32."""
    norms = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    return (vectors / np.where(norms > 0, norms, 1)).astype(np.float32, order="C")
