"""Rows that are too many for a device. They stay on the host, and visit it a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, row_range, transpose
from .._ops.devices import HOST, device_memory, device_of, require_room, to_device, to_host
from .blocks import Blocks, Partitioned, stacked

# Rows stay on a device if they take at most the first share of its free memory, which leaves room
# for copies and results. Otherwise a block takes about the second.
_RESIDENT_SHARE, _BLOCK_SHARE = 1 / 4, 1 / 16


@dataclass
class _Handle:
    block: Any


class Streamed(Partitioned):
    """What a solver sees of these rows is on the device, as are the other arguments of a call."""

    def __init__(self, blocks: list[Any], bounds: np.ndarray, device: str) -> None:
        self.blocks, self.bounds, self.lives_on = blocks, bounds, device

    @property
    def shape(self) -> tuple[int, ...]:
        return int(self.bounds[-1]), *self.blocks[0].shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.blocks[0].dtype

    def _argument(self, value: Any, block: int) -> Any:
        if isinstance(value, Streamed):
            return self._argument(to_device(value.blocks[block], self.lives_on), block)
        return to_device(value.block, self.lives_on) if isinstance(value, _Handle) else value

    def _results(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Iterator[Any]:
        for block in range(len(self.blocks)):
            yield function(*(self._argument(arg, block) for arg in args))

    def map(self, function: Callable[..., Any], *args: Any) -> "Streamed":
        return self.scatter([to_host(result) for result in self._results(function, args)])

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return list(self._results(function, args))

    def scatter(self, values: list[Any]) -> "Streamed":
        return Streamed(values, self.bounds, self.lives_on)

    def transposed(self) -> "Streamed":
        return _in_blocks(transpose(self.to_collection()), len(self.blocks), self.lives_on)

    def handles(self) -> list[Any]:
        return [_Handle(block) for block in self.blocks]

    def gathered(self) -> Any:
        return to_device(self.to_collection(), self.lives_on)

    def to_collection(self) -> Any:
        blocks = to_host(self.blocks)
        return stacked(blocks) if len(blocks) > 1 else blocks[0].copy()


def _in_blocks(X: Matrix, count: int, device: str) -> Streamed:
    """About `count` blocks, of about equally many entries."""
    entries = X.indptr if isinstance(X, sp.csr_array) else np.arange(X.shape[0] + 1)
    starts = np.searchsorted(entries, np.linspace(0, entries[-1], count, endpoint=False))
    bounds = np.unique(np.append(starts, X.shape[0]))
    pairs = zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    blocks = [row_range(X, a, b) if sp.issparse(X) else X[a:b] for a, b in pairs]
    return Streamed(blocks, bounds, device)


def placed(X: Blocks, device: str, streams: bool = True, copies: float = 1) -> Blocks:
    """A matrix where `device` computes on it. One that is too large streams, or is refused.

    The solver's working arrays take `copies` times as much memory as the matrix.
    """
    if device == HOST or device_of(X) != HOST:
        return X
    if isinstance(X, Partitioned):
        raise TypeError(f"rows on Dask workers cannot use device={device!r}; use device='cpu'")
    if X.dtype == np.uint16:  # PyTorch lacks it, and a wider integer would mean float64
        X = X.astype(np.float32)
    # A dense matrix is computed on in float32 at least.
    n_bytes = X.nnz * (X.dtype.itemsize + 4) if sp.issparse(X) else X.size * max(X.itemsize, 4)
    n_bytes *= copies
    if streams and n_bytes > _RESIDENT_SHARE * (free := device_memory(device)):
        return _in_blocks(X, int(np.ceil(n_bytes / (_BLOCK_SHARE * free))), device)
    require_room(device, n_bytes, f"a matrix of {X.shape[0]:,} × {X.shape[1]:,}")
    return to_device(X, device)
