"""Matrix products."""

import torch
from torch import Tensor

from .csr import transpose
from .tensors import Csr, sparse_operand, tiles, torch_dtype

# Float32 products are summed over this many rows at most, and their sums in float64.
_SUMMED_ROWS = 4096


def row_major(matrix: Tensor, dtype: object = None) -> Tensor:
    return matrix.to(torch_dtype(dtype) or matrix.dtype)


def multiply(a: Tensor | Csr, b: Tensor, out: Tensor | None = None, keep: float = 0) -> Tensor:
    b = b.to(a.dtype)
    product = a.tensor() @ sparse_operand(b) if isinstance(a, Csr) else a @ b
    if out is None:
        return product
    return out.copy_(product.add_(out, alpha=keep) if keep else product)


def cross(a: Tensor | Csr, b: Tensor) -> Tensor:
    if isinstance(a, Csr):
        return multiply(transpose(a), b).double()
    b = b.to(a.dtype)
    runs = len(a) // _SUMMED_ROWS if a.dtype == torch.float32 else 0
    split = runs * _SUMMED_ROWS
    total = (a[split:].T @ b[split:]).double()
    left, right = (x[:split].unflatten(0, (runs, _SUMMED_ROWS)) for x in (a, b))
    for tile in tiles(runs, 4 * total.numel(), a.device):
        total += (left[tile].mT @ right[tile]).sum(0, dtype=torch.float64)
    return total


def sampled_products(pattern: Csr, left: Tensor, right: Tensor) -> Tensor:
    zeros = Csr(left.new_zeros(len(pattern.data)), pattern.indices, pattern.indptr, pattern.shape)
    if not (len(pattern.data) and left.shape[1]):
        return zeros.data
    left, right = sparse_operand(left), sparse_operand(right.to(left.dtype))
    return torch.sparse.sampled_addmm(zeros.tensor(), left, right.T, beta=0).values()


def pair_products(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(len(rows))
    for tile in tiles(len(rows), 3 * left.shape[1] * left.itemsize, left.device):
        out[tile] = (left[rows[tile]] * right[columns[tile]]).sum(1)
    return out.masked_fill_((rows < 0) | (columns < 0), 0)


def squared_norms(rows: Tensor | Csr) -> Tensor:
    if isinstance(rows, Csr):
        return rows.row_sums(rows.data.double().square())
    out = rows.new_empty(len(rows), dtype=torch.float64)
    for tile in tiles(len(rows), 16 * rows.shape[1], rows.device):
        out[tile] = rows[tile].double().square().sum(1)
    return out
