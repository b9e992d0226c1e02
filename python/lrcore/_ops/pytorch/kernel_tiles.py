"""Kernel matrices between rows and dense landmarks, a tile of rows at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..kernel_tiles import Finish, Scan, Term
from .lapack import cholesky_factors
from .products import cross, multiply, squared_norms
from .tensors import Csr, tiles

# A `Packed`, with tensors in place of its arrays.
Landmarks = Any
# A squared distance below this share of the two squared lengths is float64's rounding.
_ROUNDING = 2e-15
# The exponential is zero from here on, and the bound keeps an overflow from giving ∞ · 0.
_FARTHEST = 1e4


def panels(points: Tensor) -> Tensor:
    return points


def _part(rows: Tensor | Csr, tile: slice, dtype: torch.dtype, scale: float) -> Tensor | Csr:
    """A scaled copy of some rows."""
    if not isinstance(rows, Csr):
        return rows[tile].to(dtype) * scale
    indptr = rows.indptr[tile.start : tile.stop + 1]
    entries = slice(int(indptr[0]), int(indptr[-1]))
    values, shape = rows.data[entries].to(dtype) * scale, (len(indptr) - 1, rows.shape[1])
    return Csr(values, rows.indices[entries], indptr - entries.start, shape)


def _squared_distances(rows: Tensor | Csr, points: Tensor) -> Tensor:
    """In float64 and around the points' mean, the expansion is as exact as differences are."""
    points = points.double()
    if not isinstance(rows, Csr):
        center = points.mean(0)
        rows, points = rows.sub_(center), points - center
    lengths = squared_norms(rows)[:, None] + squared_norms(points)
    distances = multiply(rows, points.T).mul_(-2).add_(lengths)
    return distances.masked_fill_(distances < lengths.mul_(_ROUNDING), 0)


def _values(rows: Tensor | Csr, packed: Landmarks) -> Tensor:
    points, dtype = packed.points, packed.points.dtype
    if packed.term == Term.ABSOLUTE_DIFFERENCE:
        sums = torch.cdist(rows.tensor().to_dense() if isinstance(rows, Csr) else rows, points, p=1)
    elif packed.term == Term.SQUARED_DIFFERENCE:
        sums = _squared_distances(rows, points).to(dtype)
    else:
        sums = multiply(rows, points.T)
        if packed.finish == Finish.POLYNOMIAL:
            return sums.mul_(packed.gamma).add_(packed.coef0).pow_(packed.degree)
        lengths = squared_norms(rows).to(dtype)[:, None]
        if packed.finish == Finish.COSINE:
            return sums.mul_(torch.where(lengths > 0, lengths.rsqrt(), 0))
        sums = torch.add(packed.norms.to(dtype), sums, alpha=-2, out=sums).add_(lengths)
    scaled = sums.mul_(packed.gamma).nan_to_num_(_FARTHEST**2).clamp_(0, _FARTHEST**2)
    if packed.finish == Finish.EXPONENTIAL:
        return scaled.neg_().exp_()
    r, a, b = scaled.sqrt_(), min(packed.coef0 - 0.5, 1), max(packed.coef0 - 1.5, 0) / 3
    factor = (r * b).add_(a).mul_(r) if b else r * a
    return factor.add_(1).mul_(r.neg_().exp_())


def _kernel_tiles(rows: Tensor | Csr, packed: Landmarks) -> Iterator[tuple[slice, Tensor]]:
    count, width = packed.points.shape
    if isinstance(rows, Csr) and packed.term != Term.ABSOLUTE_DIFFERENCE:
        width = len(rows.data) // max(rows.shape[0], 1)
    dtype = torch.float64 if packed.term == Term.SQUARED_DIFFERENCE else packed.points.dtype
    for tile in tiles(rows.shape[0], dtype.itemsize * (3 * count + 2 * width), rows.device):
        yield tile, _values(_part(rows, tile, dtype, packed.scale), packed)


def kernel_features(
    rows: Tensor | Csr,
    packed: Landmarks,
    projection: Tensor | None,
    lower: bool,
    out: Tensor | None,
    gram: bool,
) -> Scan:
    total: Any = 0.0
    norms: Any = packed.norms.new_empty(rows.shape[0])
    for tile, values in _kernel_tiles(rows, packed):
        features = values if projection is None else values @ projection.T
        norms[tile] = torch.linalg.vector_norm(features, dim=1).square()
        if out is not None:
            out[tile] = features
        if gram:
            total = total + cross(features, features)
    return Scan(total, norms)


def misfit_gradient(
    rows: Tensor | Csr,
    packed: Landmarks,
    coefficients: Tensor,
    targets: Tensor | None,
    weights: Tensor,
) -> Tensor:
    total = torch.zeros_like(coefficients, dtype=torch.float64)
    for tile, values in _kernel_tiles(rows, packed):
        misfits = multiply(values, coefficients) - (0 if targets is None else targets[tile])
        total += cross(values, misfits * weights[tile, None])
    return total


def strip_spans(points: Tensor | Csr) -> list[slice]:
    return [slice(0, points.shape[0])]


def cholesky_in_place(strips: tuple[Tensor], slack: float) -> bool:
    lower, failure = cholesky_factors(strips[0])
    strips[0].copy_(lower)
    return not failure


def cholesky_solve(factor: tuple[Tensor], right: Tensor) -> Tensor:
    """By two substitutions, since PyTorch's own would copy the factor."""
    lower = factor[0]
    half = torch.linalg.solve_triangular(lower, right.to(lower.dtype), upper=False)
    return torch.linalg.solve_triangular(lower.T, half, upper=True).double()


def inverse_diagonal(factor: tuple[Tensor]) -> Tensor:
    return torch.cholesky_inverse(factor[0]).diagonal().clone()


def nearest(rows: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    labels = rows.new_empty(len(rows), dtype=torch.int32)
    distances = rows.new_empty(len(rows), dtype=torch.float64)
    # A power of two, which is exact, keeps the squares in range.
    largest = centers.abs().max().double()
    unit = torch.where(largest > 0, largest, 1).log2().round().clamp(-60, 60).exp2()
    points = centers.to(rows.dtype) / unit
    norms = points.square().sum(1)
    for tile in tiles(len(rows), rows.itemsize * (len(points) + 2 * rows.shape[1]), rows.device):
        part = rows[tile] / unit
        least, labels[tile] = torch.addmm(norms, part, points.T, alpha=-2).min(1)
        distances[tile] = least.add_(part.square_().sum(1)).clamp_min_(0)
    return labels, distances.mul_(unit.square())


def knot_positions(values: Tensor, knots: Tensor) -> Tensor:
    columns, knots = values.T.contiguous(), knots.contiguous()
    above = torch.searchsorted(knots, columns, right=True).clamp_(1, knots.shape[1] - 1)
    low, high = knots.gather(1, above - 1), knots.gather(1, above)
    return (((columns - low) / (high - low)).clamp_(0, 1) + (above - 1)).T
