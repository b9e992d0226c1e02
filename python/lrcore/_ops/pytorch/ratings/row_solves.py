"""One ridge regression per row, for all rows at once.

A conjugate-gradient step is one sampled and one sparse product, which read the vectors where they
lie, and its launches do not depend on the rows' lengths. An exact solution needs each row's own
matrix, so rows of like length are gathered for batched products.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..lapack import cholesky_factors
from ..products import multiply, sampled_products
from ..tensors import Csr, tiles

# As in normal_equations.hpp, a pivot below this share of its diagonal entry is only rounding.
_LEAST_PIVOT_SHARE = 16 * torch.finfo(torch.float32).eps


class _Terms:
    """A `RowSystem` of tensors in float32, with any bias as one more unknown."""

    def __init__(self, system: Any) -> None:
        self.rows: Csr = system.rows
        self.vectors: Tensor = system.vectors.float().contiguous()
        values, (n_rows, _), self.width = self.rows.data, self.rows.shape, self.vectors.shape[1]
        self.has_bias = system.bias_ridge is not None
        self.implicit = system.confidence is not None
        if self.implicit:
            self.weights, self.targets = system.confidence * values, torch.ones_like(values)
        else:
            given, offsets = system.weights, system.offsets
            self.weights = torch.ones_like(values) if given is None else given.float()
            self.targets = (
                values if offsets is None else values - offsets.float()[self.rows.indices]
            )
        shape = values.new_ones(self.width) if system.ridge_shape is None else system.ridge_shape
        ridges = (values.new_ones(n_rows) * system.ridges).float()[:, None] * shape.float()
        self.ridges = self.with_bias(ridges, system.bias_ridge)
        self.pulls = None if system.pulls is None else system.pulls.float()
        self._entry_rows = self.rows.entry_rows() if self.has_bias else None

    def with_bias(self, array: Tensor, value: float) -> Tensor:
        return torch.nn.functional.pad(array, (0, 1), value=value) if self.has_bias else array

    def scores(self, unknowns: Tensor) -> Tensor:
        """x·v for each entry."""
        scores = sampled_products(self.rows, unknowns[:, : self.width], self.vectors)
        return scores + unknowns[self._entry_rows, -1] if self.has_bias else scores

    def combined(self, slopes: Tensor) -> Tensor:
        """Σ slope · v over each row's entries."""
        rows = self.rows
        sums = multiply(Csr(slopes, rows.indices, rows.indptr, rows.shape), self.vectors)
        return torch.column_stack([sums, rows.row_sums(slopes)]) if self.has_bias else sums


def weighted_squares(factors: Tensor, weights: Tensor) -> Tensor:
    return (weights.float()[:, None] * factors.square()).sum(0, dtype=torch.float64)


def refine_rows(
    system: Any,
    moments: Tensor,
    factors: Tensor,
    biases: Tensor,
    steps: int,
    relaxation: float = 1,
    tolerance: float = 0.3,
) -> tuple[Tensor, Tensor, Tensor]:
    terms = _Terms(system)
    rows, weights, ridges = terms.rows, terms.weights, terms.ridges
    start = (torch.column_stack([factors, biases]) if terms.has_bias else factors).float()
    errors = terms.targets - terms.scores(start)
    slopes = weights * errors + terms.implicit
    misfits = errors * (slopes + 1) - 1 if terms.implicit else errors * slopes
    misfit, diagonal = misfits.sum(dtype=torch.float64), ridges
    if system.base is not None:
        base = terms.with_bias(system.base.diagonal().float(), 0)
        misfit, diagonal = misfit + (base * start.square()).sum(dtype=torch.float64), ridges + base
    residual = terms.combined(slopes) - diagonal * start
    if terms.pulls is not None:
        residual += terms.pulls
    scale = diagonal.addcmul(rows.row_sums(weights)[:, None], terms.with_bias(moments.float(), 1))
    inverse = torch.where(scale > torch.finfo(scale.dtype).tiny, 1 / scale, 0)
    direction, change = inverse * residual, torch.zeros_like(start)
    energy = (direction * residual).sum(1)
    enough = tolerance**2 * energy
    # A row that has finished takes steps of no length, so that nothing waits to ask which have.
    for left in reversed(range(steps)):
        scores, image = terms.scores(direction), diagonal * direction
        weighted = weights * scores
        curvature = rows.row_sums(weighted * scores) + (image * direction).sum(1)
        going = (energy > enough) & (curvature > 1e-6 * energy)
        length = torch.where(going, energy / curvature, 0)
        change.addcmul_(length[:, None], direction)
        misfit -= relaxation * (2 - relaxation) * (length * energy).sum(dtype=torch.float64)
        if left:
            residual -= length[:, None] * (image + terms.combined(weighted))
            scaled = inverse * residual
            before, energy = energy, torch.where(going, (scaled * residual).sum(1), 0)
            direction = scaled.addcmul(torch.where(going, energy / before, 0)[:, None], direction)
    change *= relaxation
    solved = start + change
    penalty = ridges * (start + solved)
    if terms.pulls is not None:
        penalty -= 2 * terms.pulls
    misfit -= (change * penalty).sum(dtype=torch.float64)
    return (
        solved[:, : terms.width].contiguous(),
        solved[:, -1] if terms.has_bias else biases,
        misfit,
    )


def _buckets(rows: Csr, size: int) -> Iterator[tuple[Tensor, int]]:
    """Rows whose numbers of entries are within a factor of 2, and a length that holds each."""
    powers, order = torch.frexp(rows.indptr.diff().float()).exponent.sort(stable=True)
    kinds, counts = (part.tolist() for part in powers.unique_consecutive(return_counts=True))
    for power, bucket in zip(kinds, order.split(counts), strict=True):
        length = 2**power - 1
        for tile in tiles(len(bucket), 8 * size * (length + 4 * size), rows.device):
            yield bucket[tile], length


def solve_rows(system: Any) -> Tensor:
    terms = _Terms(system)
    rows, design = terms.rows, terms.with_bias(terms.vectors, 1)
    size = design.shape[1]
    solved = terms.combined(terms.weights * terms.targets + terms.implicit)
    if terms.pulls is not None:
        solved += terms.pulls
    for chosen, length in _buckets(rows, size):
        places = rows.indptr[chosen, None] + torch.arange(length, device=rows.device)
        present = places < rows.indptr[chosen + 1, None]
        places = places * present
        gathered = design[rows.indices[places]]
        matrices = gathered.mT @ (gathered * (terms.weights[places] * present)[..., None])
        if system.base is not None:
            matrices[:, : terms.width, : terms.width] += system.base.float()
        # A batched factorisation cannot drop an undetermined unknown, so the diagonal is lifted.
        diagonal = matrices.diagonal(0, 1, 2)
        diagonal += terms.ridges[chosen]
        diagonal += torch.where(diagonal > 0, _LEAST_PIVOT_SHARE * diagonal, 1)
        lower, failed = cholesky_factors(matrices.double())
        solution = torch.cholesky_solve(solved[chosen, :, None].double(), lower)[..., 0]
        solved[chosen] = torch.where(failed[:, None], 0, solution.float())
    return solved
