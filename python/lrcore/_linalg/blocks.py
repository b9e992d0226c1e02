"""The seam between an algorithm and where its rows live.

An algorithm reaches whatever grows with the rows only through these functions. With local arrays
each is a plain call. With `Partitioned` arguments the function runs once per block of rows, where
that block is stored; every other argument goes to all blocks. Functions given here must be pure
and importable, since a lost block is computed again.
"""

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, as_csr, resized, row_range, select_rows, transpose
from .._ops.devices import HOST, beside, device_of, to_host


class Partitioned(ABC):
    """One value per block of rows. `bounds[b]` is block b's first row, and the last is the total.

    `shape` and `dtype` describe the whole, where the blocks are matrices.
    """

    bounds: np.ndarray

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype: ...

    @abstractmethod
    def map(self, function: Callable[..., Any], *args: Any) -> "Partitioned":
        """function(*args) per block, left where it is computed. One of `args` is `self`."""

    @abstractmethod
    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """function(*args) per block, brought here in row order."""

    @abstractmethod
    def scatter(self, values: list[Any]) -> "Partitioned":
        """One given value per block."""

    @abstractmethod
    def transposed(self) -> "Partitioned":
        """For CSR blocks, the transpose in blocks of its own rows: an all-to-all exchange."""

    @abstractmethod
    def handles(self) -> list[Any]:
        """Per block, an argument that brings that block to the blocks of any other call."""

    @abstractmethod
    def gathered(self) -> Any:
        """The whole matrix, here, if it fits."""

    @abstractmethod
    def to_collection(self) -> Any:
        """The blocks as the kind of array that the caller passed in."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model outlives its cluster."""
        return itemgetter(0), ([self.gathered()],)


# A matrix, or any other value per block of rows, here or partitioned. Which it is shows only at
# run time, and only to the functions of this module.
Blocks: TypeAlias = Any


def on_cluster(X: Any) -> bool:
    """Whether `X` is a Dask collection and a client is running. Dask is not imported to tell."""
    return hasattr(X, "__dask_graph__") and has_cluster()


def has_cluster() -> bool:
    try:
        return "distributed" in sys.modules and bool(sys.modules["distributed"].default_client())
    except ValueError:
        return False


def _first_partitioned(args: tuple[Any, ...]) -> Partitioned | None:
    return next((arg for arg in args if isinstance(arg, Partitioned)), None)


def map_blocks(function: Callable[..., Any], *args: Any) -> Blocks:
    """A result with one row per row, which stays with the data."""
    rows = _first_partitioned(args)
    return function(*args) if rows is None else rows.map(function, *args)


def collect_blocks(function: Callable[..., Any], *args: Any) -> list[Any]:
    """Each block's small result, in row order."""
    rows = _first_partitioned(args)
    return [function(*args)] if rows is None else rows.collect(function, *args)


def sum_blocks(function: Callable[..., Any], *args: Any) -> Any:
    """The sum of the blocks' results in row order; tuples are summed by position."""
    first, *others = collect_blocks(function, *args)
    if isinstance(first, tuple):
        return tuple(sum(parts[1:], parts[0]) for parts in zip(first, *others, strict=True))
    return sum(others, first)


def stack_blocks(function: Callable[..., Any], *args: Any) -> Any:
    """The blocks' results, one under another, here; tuples are stacked by position."""
    return stacked(collect_blocks(function, *args))


def stacked(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], tuple):
        return tuple(map(stacked, zip(*parts, strict=True)))
    if sp.issparse(parts[0]):
        return beside(parts[0], sp.vstack(to_host(parts), "csr"))
    return np.concatenate(parts)


def per_block(rows: Blocks, values: list[Any]) -> Blocks:
    """An argument that gives each block its own one of `values`."""
    return rows.scatter(values) if isinstance(rows, Partitioned) else values[0]


def row_offsets(rows: Blocks) -> Blocks:
    """An argument that gives each block the global number of its first row."""
    return rows.scatter(rows.bounds[:-1].tolist()) if isinstance(rows, Partitioned) else 0


def split_like(rows: Blocks, local: Matrix) -> Blocks:
    """An argument that gives each block its own rows of `local`."""
    if not isinstance(rows, Partitioned):
        return local
    ends = itertools.pairwise(rows.bounds.tolist())
    return rows.scatter(
        [row_range(local, a, b) if sp.issparse(local) else local[a:b] for a, b in ends]
    )


def transpose_blocks(rows: Blocks) -> Blocks:
    """The transpose of a CSR matrix, stored as `rows` is."""
    return rows.transposed() if isinstance(rows, Partitioned) else transpose(rows)


def resize_blocks(rows: Blocks, shape: tuple[int, int]) -> Blocks:
    """A CSR matrix with empty rows and columns added. The last block takes the new rows."""
    if not isinstance(rows, Partitioned):
        return resized(rows, shape)
    longer = rows.scatter(rows.handles())
    longer.bounds = np.append(rows.bounds[:-1], shape[0])
    shapes = [(count, shape[1]) for count in np.diff(longer.bounds).tolist()]
    return longer.map(resized, longer, longer.scatter(shapes))


def is_local(rows: Blocks) -> bool:
    """Whether `rows` are one matrix in this process, so that what is built on them can be kept."""
    return not isinstance(rows, Partitioned)


def visiting(rows: Blocks) -> list[Any]:
    """Per block of `rows`, an argument that brings it to every block of another call."""
    return rows.handles() if isinstance(rows, Partitioned) else [rows]


def detached(rows: Blocks) -> Blocks:
    """Rows that the caller cannot change under a model; read-only ones need no copy."""
    if isinstance(rows, Partitioned) or (isinstance(rows, np.ndarray) and not rows.flags.writeable):
        return rows
    return rows if sp.issparse(rows) and device_of(rows) != HOST else rows.copy()


def require_local(rows: Blocks, message: str) -> None:
    """Refuse partitioned rows, for a step that has no form over blocks."""
    if isinstance(rows, Partitioned):
        raise TypeError(message)


def whole(value: Blocks) -> Any:
    """`value`, brought here if it is partitioned."""
    return value.gathered() if isinstance(value, Partitioned) else value


def _take(block: Matrix, offset: int, ascending: np.ndarray) -> Matrix:
    begin, end = np.searchsorted(ascending, [offset, offset + block.shape[0]])
    return take_rows(block, ascending[begin:end] - offset)


def take_rows(rows: Blocks, indices: np.ndarray) -> Any:
    """The rows at `indices`, in one piece. The indices may be on the host or beside the rows."""
    if isinstance(rows, Partitioned):
        ascending, indices = np.unique(to_host(indices), return_inverse=True)
        rows = stack_blocks(_take, rows, row_offsets(rows), ascending)
    if device_of(rows) == HOST:
        return rows[indices]
    indices = beside(rows, indices)
    return select_rows(rows, indices) if sp.issparse(rows) else rows[indices]


def rows_of(matrix: Blocks, rows: np.ndarray) -> sp.csr_array:
    """These rows of a CSR matrix, here; −1 gives an empty one."""
    if isinstance(matrix, Partitioned):
        matrix = as_csr(take_rows(matrix, np.maximum(rows, 0)))
        rows = np.where(rows < 0, -1, np.arange(len(rows)))
    return select_rows(matrix, rows)
