"""Reductions of a tall matrix over its rows."""

import torch
from torch import Tensor

from .csr import transpose
from .products import cross
from .tensors import Csr, tiles


def column_sums(matrix: Tensor | Csr, origin: Tensor) -> Tensor:
    if isinstance(matrix, Csr):
        by_column = transpose(matrix)
        values = by_column.data.double()
        return torch.stack([by_column.row_sums(values), by_column.row_sums(values.square())])
    total = origin.new_zeros(2, len(origin))
    for tile in tiles(len(matrix), 8 * len(origin), matrix.device):
        offsets = matrix[tile].to(origin.dtype, copy=True).sub_(origin)
        total[0] += offsets.sum(0)
        total[1] += offsets.square_().sum(0)
    return total


def normal_product(matrix: Tensor, right: Tensor) -> Tensor:
    return cross(matrix, matrix @ right.to(matrix.dtype))


def split_gram(matrix: Tensor) -> Tensor:
    """A GPU multiplies zeros sooner than it finds them."""
    return cross(matrix, matrix)
