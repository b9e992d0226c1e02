"""Conditional Gaussians. Rows with about equally many gaps are padded and solved as one batch."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .lapack import cholesky_factors
from .tensors import Csr, tiles

# As in the compiled kernel, a component this far below a row's best log-density has no share.
_NEGLIGIBLE = 16
# Systems up to this size cost less to pad than to launch on their own.
_SMALL_SYSTEM = 8
# Each system counts as at least this many bytes, which keeps a batch within CUDA's limits.
_LEAST_BYTES = 4096


def _batches(sizes: Tensor, width: int, copies: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Rows, and which of their padded unknowns are real. Each has `copies` systems of its size.

    A system's working arrays are as long as its unknowns, and `width` wider.
    """
    sizes, order = sizes.sort(descending=True, stable=True)
    while len(order):
        size = max(int(sizes[0]), 1)
        alike = int((2 * sizes > size).sum()) if size > _SMALL_SYSTEM else len(order)
        row_bytes = copies * max(32 * (size + 1) * (size + width), _LEAST_BYTES)
        count = next(tiles(alike, row_bytes, sizes.device)).stop
        yield order[:count], torch.arange(size, device=sizes.device) < sizes[:count, None]
        sizes, order = sizes[count:], order[count:]


def _factors(matrices: Tensor, at: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
    """Per row of `at`, the Cholesky factor of that submatrix, and whether it failed."""
    identity = torch.eye(at.shape[1], dtype=matrices.dtype, device=at.device)
    chosen = matrices[..., at[:, :, None], at[:, None]]
    padded = torch.where(is_real[:, :, None] & is_real[:, None], chosen, identity)
    return cholesky_factors(padded)


def _shares(densities: Tensor) -> Tensor:
    """The components' chances, from their log-densities. Where those overflow, the first serves."""
    gaps = densities.amax(0) - densities
    shares = torch.where(gaps < _NEGLIGIBLE, (-gaps).exp(), 0)
    shares[0] += shares.sum(0) == 0
    return shares / shares.sum(0)


def mixture_expectations(
    rows: Tensor, mixture: tuple[Tensor, ...], *, moments: bool
) -> tuple[Tensor, Tensor]:
    """The formulas are in cpp/lrcore/impute/mixture.hpp. Axes are components, rows and columns."""
    offsets, means, precisions = (part.double() for part in mixture)
    filled, (count, size) = rows.to(torch.float64, copy=True), means.shape
    sums = means.new_zeros(count * moments, size + 1, size + 1)
    columns = torch.arange(size, device=rows.device)
    for batch, is_real in _batches(rows.isnan().sum(1), size, count):
        given = filled[batch]
        missing = given.isnan()
        at = (~missing).byte().argsort(dim=1, stable=True)[:, : is_real.shape[1]]
        lower = _factors(precisions, at, is_real)[0]
        picks = ((at[..., None] == columns) & is_real[..., None]).double()
        # rootsᵀ roots is the covariance of the missing cells, with zeros for the observed ones.
        roots = torch.linalg.solve_triangular(lower, picks.expand(count, -1, -1, -1), upper=False)
        residuals = torch.where(missing, 0, given - means[:, None])
        slopes = residuals @ precisions
        solved = roots @ slopes[..., None]
        energies = (residuals * slopes).sum(2) - solved.square().sum((2, 3))
        half_logs = lower.diagonal(0, 2, 3).log().sum(2)
        shares = _shares(offsets[:, None] - energies / 2 - half_logs)[..., None]
        residuals -= (roots.mT @ solved)[..., 0]
        filled[batch] = torch.where(missing, (shares * (residuals + means[:, None])).sum(0), given)
        if moments:
            extended = torch.nn.functional.pad(residuals, (0, 1), value=1)
            spreads = (roots * shares.sqrt()[..., None]).flatten(1, 2)
            sums += (shares * extended).mT @ extended
            sums[:, :-1, :-1] += spreads.mT @ spreads
    return filled, sums


def solve_submatrices(matrix: Tensor, systems: Csr) -> Tensor:
    n_entries = len(systems.data)
    solutions = matrix.new_empty(n_entries + 1)  # the padding lands in the last
    indices, values = (torch.nn.functional.pad(x, (0, 1)) for x in (systems.indices, systems.data))
    for batch, is_real in _batches(systems.indptr.diff(), 0, 1):
        places = systems.indptr[batch, None] + torch.arange(is_real.shape[1], device=batch.device)
        places = torch.where(is_real, places, n_entries)
        lower, failures = _factors(matrix, indices[places], is_real)
        if failures.any():
            raise ValueError("the precision matrix is not positive definite")
        solutions[places] = torch.cholesky_solve(values[places][..., None], lower)[..., 0]
    return solutions[:-1]
