"""Dense factorisations."""

import torch
from torch import Tensor

# Columns that pivoted Cholesky takes between two looks at whether it has ended.
_UNCHECKED_PIVOTS = 32


def eigh(matrix: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.linalg.eigh(matrix))


def eigvalsh(matrix: Tensor) -> Tensor:
    return torch.linalg.eigvalsh(matrix)


def _driver(matrix: Tensor) -> str | None:
    """CUDA's default, Jacobi's method, can stop short of full accuracy."""
    return "gesvd" if matrix.is_cuda else None


def svd(matrix: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.linalg.svd(matrix, full_matrices=False, driver=_driver(matrix)))


def svdvals(matrix: Tensor) -> Tensor:
    return torch.linalg.svdvals(matrix, driver=_driver(matrix))


def qr(matrix: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.linalg.qr(matrix))


def cholesky_factors(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Each matrix's lower factor, and whether it failed. CUDA may report none, and leave NaN."""
    lower, failures = torch.linalg.cholesky_ex(matrices)
    return lower, (failures != 0) | ~(lower.diagonal(0, -2, -1) > 0).all(-1)


def cholesky(matrix: Tensor) -> Tensor | None:
    lower, failure = cholesky_factors(matrix.double())
    return None if failure else lower


def pivoted_cholesky(matrix: Tensor, least: float) -> tuple[Tensor, Tensor]:
    """PyTorch has none, so this takes a column at a time. An ended search adds zero columns."""
    matrix = matrix.double().tril()
    matrix, size = matrix + matrix.tril(-1).T, len(matrix)
    residual, columns = matrix.diagonal().clone(), torch.zeros_like(matrix)
    turns = torch.full_like(residual, size)
    for step in range(size):
        largest, pivot = residual.max(0, keepdim=True)
        going = largest > (least if step else 0)
        if step % _UNCHECKED_PIVOTS == 0 and not going:
            break
        column = matrix[pivot][0] - columns[:step, pivot][:, 0] @ columns[:step]
        columns[step] = torch.where(going & (turns == size), column * largest.rsqrt(), 0)
        turns[pivot] = torch.where(going, step, turns[pivot])
        residual = torch.where(going & (turns == size), residual - columns[step] ** 2, -torch.inf)
    order = turns.argsort(stable=True)
    return columns[: int((turns < size).sum()), order].T, order.int()


def invert_lower(lower: Tensor) -> Tensor:
    identity = torch.eye(len(lower), dtype=torch.float64, device=lower.device)
    return torch.linalg.solve_triangular(lower.double(), identity, upper=False)
