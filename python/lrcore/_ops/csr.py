"""CSR matrices as the kernels need them: int32 indices, sorted, in range and without repeats.

Stored zeros are kept throughout: to a recommender they are ratings, to a graph edges.
"""

import functools
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._runtime.backend import kernels
from .._runtime.interrupts import long_call
from .._runtime.memory import require_memory
from .._runtime.threads import threads
from .devices import two_forms
from .floats import compute_dtype

MOST_ENTRIES = 2**31 - 1
# The entries of a run that may be copied whole, and of one that stays in the cache.
_COPIED_ENTRIES, CACHED_ENTRIES = 1 << 22, 1 << 16
# Below one insertion in this many entries, copying the slices between them beats np.insert.
_FEW_INSERTIONS = 5000
Matrix: TypeAlias = np.ndarray | sp.csr_array
Repeats = Literal["last", "sum"]


def wrap(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    """A CSR array over exactly these buffers, skipping SciPy's 30 µs of checks and casts."""
    matrix = object.__new__(sp.csr_array)
    matrix.__dict__ = vars(_hollow(*shape)).copy()
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


@functools.lru_cache(256)
def _hollow(n_rows: int, n_columns: int) -> sp.csr_array:
    """What a CSR array of this shape holds besides its three buffers."""
    matrix = sp.csr_array((n_rows, n_columns))
    matrix.indptr = None
    return matrix


def spans(n_rows: int, width: int = 1, entries: int = _COPIED_ENTRIES) -> Iterator[slice]:
    """Runs of rows, each small enough to be copied or worked on in Python."""
    step = max(entries // max(width, 1), 1)
    return (slice(begin, min(begin + step, n_rows)) for begin in range(0, n_rows, step))


def with_values(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The pattern of `matrix`, shared, with other values."""
    return wrap(values, matrix.indices, matrix.indptr, matrix.shape)


def identity(size: int, scale: float = 1.0, dtype: DTypeLike = np.float64) -> sp.csr_array:
    indptr = np.arange(size + 1, dtype=np.int32)
    return wrap(np.full(size, scale, dtype), indptr[:-1], indptr, (size, size))


def row_range(matrix: sp.csr_array, begin: int, end: int) -> sp.csr_array:
    """Rows [begin, end), without copying their entries."""
    indptr = matrix.indptr[begin : end + 1]
    entries = slice(indptr[0], indptr[-1])
    shape = (len(indptr) - 1, matrix.shape[1])
    return wrap(matrix.data[entries], matrix.indices[entries], indptr - indptr[0], shape)


@two_forms
def select_rows(matrix: sp.csr_array, rows: np.ndarray) -> sp.csr_array:
    """The given rows, in order; −1 gives an empty one."""
    if len(rows) == 1 and rows[0] >= 0:
        return row_range(matrix, rows[0], rows[0] + 1)
    n_rows, n_columns = matrix.shape
    return resized(matrix, (n_rows + 1, n_columns))[rows] if len(rows) else row_range(matrix, 0, 0)


@two_forms
def select_entries(matrix: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    """The stored entries where the mask `keep` holds."""
    result = _empty(matrix.shape, int(np.count_nonzero(keep)), matrix.dtype)
    # Runs of entries keep the positions in cache, and let Ctrl-C in between.
    done = 0
    for run in spans(len(keep) + 1, entries=CACHED_ENTRIES):
        positions = np.flatnonzero(keep[run]) + run.start
        rows = slice(*np.searchsorted(matrix.indptr, np.array([run.start, run.stop], np.int32)))
        kept = slice(done, done + len(positions))
        result.indptr[rows] = done + np.searchsorted(positions, matrix.indptr[rows])
        result.data[kept], result.indices[kept] = matrix.data[positions], matrix.indices[positions]
        done = kept.stop
    return result


@two_forms
def observed_entries(matrix: Matrix) -> sp.csr_array:
    """The cells of a dense array, or the stored entries of a CSR one, that are not NaN."""
    if sp.issparse(matrix):
        missing = np.isnan(matrix.data)
        return select_entries(matrix, ~missing) if missing.any() else matrix
    observed = ~np.isnan(matrix)
    indptr = np.append(0, np.count_nonzero(observed, axis=1).cumsum())
    _check_size(matrix.shape, indptr[-1])
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
    return wrap(matrix[observed], columns[observed], indptr.astype(np.int32), matrix.shape)


def with_gaps(observed: sp.csr_array, dtype: DTypeLike) -> np.ndarray:
    """A dense array with NaN wherever nothing is stored."""
    rows = np.full(observed.shape, np.nan, dtype, like=observed.data)
    rows[entry_rows(observed), observed.indices] = observed.data
    return rows


def resized(matrix: sp.csr_array, shape: tuple[int, int]) -> sp.csr_array:
    """`matrix` with empty rows and columns added."""
    added = np.full(shape[0] - matrix.shape[0], matrix.indptr[-1], np.int32, like=matrix.data)
    return wrap(matrix.data, matrix.indices, np.concatenate([matrix.indptr, added]), shape)


def _inserted(array: np.ndarray, ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """np.insert, whose copy through a mask is slower than copying a few long slices."""
    if _FEW_INSERTIONS * len(ascending) >= len(array):
        return np.insert(array, ascending, values)
    pieces = zip(np.split(array, ascending), [*values[:, None], values[:0]], strict=True)
    return np.concatenate([piece for pair in pieces for piece in pair], dtype=array.dtype)


def merged(old: sp.csr_array, new: sp.csr_array, repeats: Repeats = "last") -> sp.csr_array:
    """The entries of both, at the cost of one copy of `old` where `new` is small."""
    _check_size(old.shape, old.nnz + new.nnz)
    rows = np.flatnonzero(np.diff(new.indptr))
    touched, slots = select_rows(old, rows), np.searchsorted(rows, entry_rows(new))
    old_keys = entry_rows(touched) * np.int64(old.shape[1]) + touched.indices
    new_keys = slots * np.int64(old.shape[1]) + new.indices
    found = np.searchsorted(old_keys, new_keys)
    is_new = np.append(old_keys, -1)[found] != new_keys
    positions = found - touched.indptr[slots] + old.indptr[rows[slots]]
    data = _inserted(old.data, positions[is_new], new.data[is_new] * 0)
    targets = positions + np.cumsum(is_new) - is_new
    data[targets] = new.data + (data[targets] if repeats == "sum" else 0)
    indices = _inserted(old.indices, positions[is_new], new.indices[is_new])
    return wrap(data, indices, old.indptr + select_entries(new, is_new).indptr, old.shape)


def column_counts(matrix: sp.csr_array) -> np.ndarray:
    """The number of stored entries in each column."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


@two_forms
def entry_rows(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


@two_forms
def densified(matrix: Any) -> np.ndarray:
    """A sparse matrix as an array, if that fits; anything else as it is."""
    if not sp.issparse(matrix):
        return matrix
    rows, columns = matrix.shape
    require_memory(rows * columns * matrix.dtype.itemsize, f"a dense {rows:,} × {columns:,} copy")
    return matrix.toarray()


def _check_size(shape: tuple[int, ...], n_entries: int) -> None:
    if len(shape) != 2:
        raise ValueError(f"expected a 2-D sparse matrix; got one of shape {shape}")
    purpose = f"a sparse matrix of {shape[0]:,} × {shape[1]:,} with {n_entries:,} entries"
    require_memory(16 * sum(shape) + 8 * n_entries, purpose)
    if max(*shape, n_entries) > MOST_ENTRIES:
        raise ValueError(
            f"{purpose} is past the limit of {MOST_ENTRIES:,} rows, columns or entries"
        )


def _as_codes(indices: np.ndarray) -> np.ndarray:
    wide = indices.dtype != np.int32 and indices.size
    if wide and (indices.min() < 0 or indices.max() > MOST_ENTRIES):
        raise ValueError("an index lies outside the matrix")
    return np.require(indices, np.int32, ("C", "A"))


def _empty(shape: tuple[int, int], n_entries: int, dtype: np.dtype) -> sp.csr_array:
    indices, indptr = np.empty(n_entries, np.int32), np.empty(shape[0] + 1, np.int32)
    return wrap(np.empty(n_entries, dtype), indices, indptr, shape)


@two_forms
def transpose(matrix: sp.csr_array) -> sp.csr_array:
    """The transpose as CSR. Values are float32, float64 or int32."""
    result = _empty(matrix.shape[::-1], int(matrix.indptr[-1]), matrix.dtype)
    with threads():
        kernels.transpose(matrix, result.indptr, result.indices, result.data)
    return result


def _canonical(matrix: sp.csr_array, repeats: Repeats) -> sp.csr_array:
    with threads():
        disorder = kernels.disorder(matrix)
        if disorder == 2:
            matrix = transpose(transpose(matrix))
            disorder = kernels.disorder(matrix)
    if not disorder:
        return matrix
    is_first = np.ones(len(matrix.indices) + 1, bool)
    np.not_equal(matrix.indices[1:], matrix.indices[:-1], out=is_first[1:-1])
    is_first[matrix.indptr] = True
    bounds = np.flatnonzero(is_first)
    if repeats == "sum":
        data = np.add.reduceat(matrix.data, bounds[:-1], dtype=matrix.dtype)
    else:
        data = matrix.data[bounds[1:] - 1]
    indptr = np.searchsorted(bounds, matrix.indptr).astype(np.int32)
    return wrap(data, matrix.indices[bounds[:-1]], indptr, matrix.shape)


def _as_values(values: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return np.require(values, np.dtype(dtype or compute_dtype(values.dtype)), ("C", "A"))


def from_pairs(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, int],
    repeats: Repeats = "last",
    times: np.ndarray | None = None,
) -> sp.csr_array:
    """CSR from triples. A repeated pair keeps its sum, or its last value (by `times`, if given)."""
    _check_size(shape, len(rows))
    triples = (_as_codes(rows), _as_codes(columns), _as_values(values))
    matrix = _empty(shape, len(rows), triples[2].dtype)
    with threads():
        kernels.group_by_row(*triples, matrix.indptr, matrix.indices, matrix.data)
    matrix = _canonical(matrix, repeats)
    if matrix.nnz < len(rows) and repeats == "last" and times is not None:
        order = long_call(len(times), np.argsort, times, kind="stable")
        return from_pairs(rows[order], columns[order], values[order], shape)
    return matrix


def as_csr(matrix: sp.sparray | sp.spmatrix, dtype: DTypeLike | None = None) -> sp.csr_array:
    """Any SciPy sparse matrix as checked CSR of floats. Shares clean input, and changes none."""
    _check_size(matrix.shape, matrix.nnz)
    shape = (int(matrix.shape[0]), int(matrix.shape[1]))
    if matrix.format not in ("csr", "csc"):
        pairs = matrix.tocoo()
        return from_pairs(pairs.row, pairs.col, _as_values(pairs.data, dtype), shape, "sum")
    if len(matrix.data) < matrix.indptr[-1]:
        raise ValueError("the sparse matrix has fewer values than indices")
    stored = slice(matrix.indptr[-1])
    result = wrap(
        _as_values(matrix.data[stored], dtype),
        _as_codes(matrix.indices[stored]),
        _as_codes(matrix.indptr),
        shape if matrix.format == "csr" else shape[::-1],
    )
    result = _canonical(result, "sum")
    return result if matrix.format == "csr" else transpose(result)


def filled(X: Matrix, means: np.ndarray) -> Matrix:
    """`X` with each NaN at its column's mean."""
    means = means.astype(X.dtype)
    if isinstance(X, sp.csr_array):
        return with_values(X, np.where(np.isnan(X.data), means[X.indices], X.data))
    return np.where(np.isnan(X), means, X)


@two_forms
def reduce_rows(operation: np.ufunc, matrix: sp.csr_array) -> np.ndarray:
    """`operation` over each row's stored values; 0 for a row without any."""
    stores = np.diff(matrix.indptr) > 0
    result = np.zeros(matrix.shape[0], matrix.dtype)
    result[stores] = operation.reduceat(matrix.data, matrix.indptr[:-1][stores])
    return result
