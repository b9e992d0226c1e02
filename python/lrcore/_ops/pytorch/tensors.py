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


def torch_dtype(dtype: Any) -> Any:
    return None if dtype is None else TORCH_DTYPES[np.dtype(dtype)]


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return memory_limit()


def tiles(n_rows: int, row_bytes: int, device: torch.device) -> Iterator[slice]:
    """Runs of rows whose working arrays, at `row_bytes` each, fit `device` with room to spare."""
    budget = min(_TILE_SHARE * total_memory(device), _LARGEST_TILE[device.type])
    step = max(int(budget // max(row_bytes, 1)), 1)
    return (slice(begin, min(begin + step, n_rows)) for begin in range(0, n_rows, step))


@functools.cache
def _spend_beta_notice() -> None:
    """PyTorch says once that its CSR tensors are in beta, which no caller of lrcore can act on."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        torch.zeros(1, 1, device="cpu").to_sparse_csr()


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
        _spend_beta_notice()
        buffers = (self.indptr.contiguous(), self.indices.contiguous(), self.data.contiguous())
        return torch.sparse_csr_tensor(
            *buffers, self.shape, device=self.device, check_invariants=False
        )

    def entry_rows(self) -> Tensor:
        """The row of each stored entry."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.data))

    def row_sums(self, values: Tensor) -> Tensor:
        """Per row, the sum of `values`, which has one float or one row of them per entry."""
        return torch.segment_reduce(values, "sum", offsets=self.indptr, unsafe=True)
