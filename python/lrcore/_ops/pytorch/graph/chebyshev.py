"""The step of the sparse eigensolver's recurrence."""

from torch import Tensor

from ..products import multiply
from ..tensors import Csr


def chebyshev_step(
    matrix: Csr,
    source: Tensor,
    shift: float,
    current: Tensor,
    forcing: Tensor,
    scales: Tensor,
    previous: Tensor,
) -> None:
    multiply(matrix, source, previous, keep=-1).add_(current, alpha=shift).addcmul_(forcing, scales)
