"""What the PyTorch forms share: dtypes, a sparse matrix, and the size of a tile."""

import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._runtime.memory import memory_limit

NUMPY_DTYPES: dict[torch.dtype, np.dtype] = {
    getattr(torch, name): np.dtype(name)
    for name in (
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
    )
}
TORCH_DTYPES = {numpy: own for own, numpy in NUMPY_DTYPES.items()}
# A tile takes this share of the device, and at most this much: enough to hide a launch.
_TILE_SHARE, _LARGEST_TILE = 1 / 32, {"cuda": 1 << 30, "cpu": 1 << 25}
# CUDA's grids are bounded. Past 2¹⁹ matrices a batched solver can fail, and past 2²⁰ columns
# cuSPARSE before CUDA 13.1 leaves a product at zero.
_MOST_TILE_ROWS = 1 << 18
# cuSPARSE reads this many bytes at once, and some of its kernels fault on a buffer that starts
# between two such steps.
_ALIGNMENT = 16


def torch_dtype(dtype: Any) -> Any:
    return None if dtype is None else TORCH_DTYPES[np.dtype(dtype)]


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return memory_limit()


def tiles(n_rows: int, row_bytes: int, device: torch.device) -> Iterator[slice]:
    """Runs of rows whose working arrays, at `row_bytes` each, fit `device` with room to spare."""
    budget = min(_TILE_SHARE * total_memory(device), _LARGEST_TILE[device.type])
    step = min(max(int(budget // max(row_bytes, 1)), 1), _MOST_TILE_ROWS)
    return (slice(begin, min(begin + step, n_rows)) for begin in range(0, n_rows, step))


def sparse_operand(tensor: Tensor) -> Tensor:
    """A vector or a matrix as cuSPARSE needs it: aligned, and row-major even on an axis of 1."""
    if tensor.stride() == (*tensor.shape[1:], 1) and not tensor.data_ptr() % _ALIGNMENT:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


@functools.cache
def _spend_notices() -> None:
    """PyTorch says once that CSR tensors are in beta and unchecked, which no caller can act on."""
    zero = torch.zeros(1, dtype=torch.int32, device="cpu")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        torch.sparse_csr_tensor(zero, zero[:0], zero[:0], (0, 0), device="cpu")


@dataclass(frozen=True)
class Csr:
    """A CSR matrix as a PyTorch form gets and returns it, with int32 indices."""

    data: Tensor
    indices: Tensor
    indptr: Tensor
    shape: tuple[int, int]

    @property
    def dtype(self) -> torch.dtype:
        return self.data.dtype

    @property
    def device(self) -> torch.device:
        return self.data.device

    def tensor(self) -> Tensor:
        """The same buffers as PyTorch's own sparse tensor."""
        _spend_notices()
        indptr, indices, data = map(sparse_operand, (self.indptr, self.indices, self.data))
        return torch.sparse_csr_tensor(
            indptr, indices, data, self.shape, device=self.device, check_invariants=False
        )

    def entry_rows(self) -> Tensor:
        """The row of each stored entry."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.data))

    def row_sums(self, values: Tensor) -> Tensor:
        """Per row, the sum of `values`, which has one float or one row of them per entry."""
        return torch.segment_reduce(values, "sum", offsets=self.indptr, unsafe=True)
