"""Sparse matrices' layouts."""

from typing import Any

import torch
from torch import Tensor

from .tensors import Csr


def _offsets(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0, dtype=torch.int32), (1, 0))


def select_rows(matrix: Csr, rows: Tensor) -> Csr:
    starts = matrix.indptr[rows]
    counts = torch.where(rows < 0, 0, matrix.indptr[rows + 1] - starts)
    indptr = _offsets(counts)
    entries = (starts - indptr[:-1]).repeat_interleave(counts)
    entries += torch.arange(len(entries), dtype=entries.dtype, device=entries.device)
    return Csr(matrix.data[entries], matrix.indices[entries], indptr, (len(rows), matrix.shape[1]))


def select_entries(matrix: Csr, keep: Tensor) -> Csr:
    kept = keep.nonzero()[:, 0]
    return Csr(matrix.data[kept], matrix.indices[kept], _offsets(keep)[matrix.indptr], matrix.shape)


def observed_entries(matrix: Tensor | Csr) -> Csr:
    if isinstance(matrix, Csr):
        return select_entries(matrix, ~matrix.data.isnan())
    observed = ~matrix.isnan()
    rows, columns = observed.nonzero(as_tuple=True)
    shape = (matrix.shape[0], matrix.shape[1])
    return Csr(matrix[rows, columns], columns.int(), _offsets(observed.sum(1)), shape)


def entry_rows(matrix: Csr) -> Tensor:
    return matrix.entry_rows()


def densified(matrix: Tensor | Csr) -> Tensor:
    return matrix.tensor().to_dense() if isinstance(matrix, Csr) else matrix


def transpose(matrix: Csr) -> Csr:
    columns, order = matrix.indices.sort(stable=True)
    ends = torch.arange(matrix.shape[1] + 1, dtype=torch.int32, device=matrix.device)
    indptr = torch.searchsorted(columns, ends, out_int32=True)
    return Csr(matrix.data[order], matrix.entry_rows()[order], indptr, matrix.shape[::-1])


def reduce_rows(operation: Any, matrix: Csr) -> Tensor:
    kind = {"add": "sum", "maximum": "max", "minimum": "min"}[operation.__name__]
    result = torch.segment_reduce(matrix.data, kind, offsets=matrix.indptr, unsafe=True)
    return torch.where(matrix.indptr.diff() > 0, result, 0)
