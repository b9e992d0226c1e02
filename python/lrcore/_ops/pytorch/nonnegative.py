"""The steps of non-negative factorisations, taken by all rows at once."""

import torch
from torch import Tensor

from .csr import select_rows
from .products import multiply, sampled_products
from .tensors import Csr, tiles

# As in the compiled kernels: what is rounding in a curvature, and the floor of a Poisson weight.
_ROUNDING_UNITS, _LEAST_SHARE = 32, 1e-12
# Poisson steps between two looks at which rows still move.
_UNCHECKED_STEPS = 8


def compressed(X: Tensor | Csr) -> Tensor | Csr:
    """A GPU multiplies zeros sooner than it finds them."""
    return X


def _listed_grams(cells: Csr, basis: Tensor) -> Tensor:
    """rank × rank × rows: the sum of b bᵀ over the rows b of `basis` that each row lists."""
    rank = basis.shape[1]
    ones = Csr(basis.new_ones(len(cells.data)), cells.indices, cells.indptr, cells.shape)
    sums = basis.new_empty(rank, rank, cells.shape[0])
    for part in tiles(rank, basis.nbytes, basis.device):
        outer = basis[:, part, None] * basis[:, None]
        sums[part] = multiply(ones, outer.flatten(1)).T.unflatten(0, (-1, rank))
    return sums


def _descended(
    start: Tensor, couplings: Tensor, inverses: Tensor, targets: Tensor, sweeps: int, tol: float
) -> Tensor:
    """Each column is a problem. `couplings` has no diagonal, and may have an axis of problems."""
    weights = start.clone(memory_format=torch.contiguous_format)
    moving = torch.ones_like(weights[0], dtype=torch.bool)
    slopes = torch.empty_like(weights)
    coordinates = list(zip(weights, couplings, inverses, slopes, strict=True))
    for _ in range(sweeps):
        before = weights.clone()
        slopes.copy_(targets)
        for weight, coupling, inverse, slope in coordinates:
            if coupling.ndim == 1:
                slope.addmv_(weights.T, coupling, alpha=-1)
            else:
                slope -= torch.linalg.vecdot(coupling, weights, dim=0)
            torch.mul(slope.relu_(), inverse, out=weight)
        if tol:
            torch.where(moving, weights, before, out=weights)
            moving = (weights - before).square().sum(0) > tol**2 * weights.square().sum(0)
            if not moving.any():
                break
    return weights


def nonnegative_sweeps(
    factors: Tensor,
    gram: Tensor,
    targets: Tensor,
    ridges: Tensor | None,
    listed: tuple[Csr, float, Tensor] | None,
    sweeps: int,
    tol: float,
) -> Tensor:
    gram, (n_rows, rank) = gram.to(factors.dtype), factors.shape
    rounding = _ROUNDING_UNITS * torch.finfo(gram.dtype).eps * gram.diagonal()[:, None]
    row_bytes = rank * (6 + 3 * rank * bool(listed)) * gram.itemsize
    for tile in tiles(n_rows, row_bytes, factors.device):
        couplings, own = gram.clone(), gram.diagonal()[:, None]
        if listed:
            cells, weight, basis = listed
            if tile != slice(0, n_rows):
                cells = select_rows(cells, torch.arange(tile.start, tile.stop, device=gram.device))
            couplings = _listed_grams(cells, basis).mul_(weight).add_(gram[..., None])
            own = couplings.diagonal().T
        curvatures = torch.where(own > rounding, own, 0) + (0 if ridges is None else ridges[tile])
        inverses = torch.where(curvatures > 0, 1 / curvatures, 0).to(gram.dtype)
        couplings.diagonal().zero_()
        start, goals = factors[tile].T, targets[tile].T
        factors[tile] = _descended(start, couplings, inverses, goals, sweeps, float(tol)).T
    return factors


def poisson_steps(
    factors: Tensor,
    counts: Csr,
    basis: Tensor,
    steps: int = 1,
    tol: float = 0,
    *,
    with_loss: bool = False,
) -> float:
    totals, loss = basis.sum(0, dtype=torch.float64), 0.0
    inverses = torch.where(totals > 0, 1 / totals, 0).to(basis.dtype)
    floors = _LEAST_SHARE * (totals > 0).to(basis.dtype)
    for step in range(steps):
        fitted = sampled_products(counts, factors, basis)
        ratios = torch.where(fitted > 0, counts.data / fitted, 1)
        gains = inverses * multiply(Csr(ratios, counts.indices, counts.indptr, counts.shape), basis)
        moving = (gains.amax(1) > 1 + tol) | (step == 0)
        if step % _UNCHECKED_STEPS == _UNCHECKED_STEPS - 1 and 2 * moving.sum() < len(moving):
            # A few rows take most of the steps, and go on alone.
            if len(rows := moving.nonzero()[:, 0]):
                rest, own = factors[rows], select_rows(counts, rows)
                loss = poisson_steps(rest, own, basis, steps - step, tol, with_loss=with_loss)
                factors[rows] = rest
            ratios.masked_fill_(moving[counts.entry_rows()], 1)
            break
        stepped = factors * gains
        stepped = stepped.maximum(floors * stepped.amax(1, keepdim=True))
        factors.copy_(torch.where(moving[:, None], stepped, factors))
    return loss + float((counts.data * ratios.log()).sum(dtype=torch.float64)) if with_loss else 0.0
