"""The expected values of a row's missing cells, given its observed ones and a fitted model."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.cg import block_cg
from ..._ops.csr import densified, observed_entries, spans, with_values
from ..._ops.devices import beside
from ..._ops.mixture import Mixture, mixture_expectations, solve_submatrices
from ..._ops.products import multiply, sampled_products
from ..._ops.ratings.row_solves import RowSystem, solve_rows

# Up to this many columns, EM is exact and mixtures are affordable.
NARROW = 128
# A wider row is solved by Cholesky while its missing cells³ are within this many columns². Past
# that, conjugate gradients on many rows at once are the quicker.
_MOST_DIRECT_WORK = 200
# Neighbouring pixels explain all but a thousandth of a pixel, and the solve must be finer still.
_GAUSSIAN_TOL, _LOW_RANK_TOL, _MOST_STEPS = 3e-4, 1e-6, 2000
# Rows are regressed in float32, which needs a ridge of this share of the largest eigenvalue.
_LEAST_RIDGE, _REFINEMENTS = 1e-4, 4
# A row costs entries × rank² by Cholesky, and about this many times columns × rank by CG.
_CG_PRODUCTS = 100


class Ensemble(NamedTuple):
    """Mixtures whose fills are averaged by `shares`; `members` tells whose each component is."""

    shares: np.ndarray
    members: np.ndarray
    offsets: np.ndarray
    means: np.ndarray
    precisions: np.ndarray

    @classmethod
    def of(cls, mixtures: list[Mixture], shares: np.ndarray) -> "Ensemble":
        """Of those `mixtures` that have a share."""
        kept = [mixtures[place] for place in np.flatnonzero(shares)]
        members = np.arange(len(kept)).repeat([len(mixture.means) for mixture in kept])
        own = beside(kept[0].means, (shares[shares > 0], members))
        return cls(*own, *map(np.concatenate, zip(*kept, strict=True)))

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """`rows`, with each NaN at its expected value."""
        total = np.zeros(rows.shape, like=rows)
        for member, share in enumerate(self.shares):
            mixture = Mixture(*(part[self.members == member] for part in self[2:]))
            total += share * expected_rows(rows, mixture)
        return total


def expected_rows(rows: np.ndarray, mixture: Mixture) -> np.ndarray:
    """`rows`, with each NaN at its expected value. A wide `mixture` must be a single Gaussian."""
    if rows.shape[1] <= NARROW:
        return mixture_expectations(rows, mixture, moments=False)[0]
    (mean,), (precision,), missing = mixture.means, mixture.precisions, np.isnan(rows)
    filled = np.where(missing, mean, rows)
    is_gappy = missing.sum(axis=1) ** 3 > _MOST_DIRECT_WORK * len(mean) ** 2
    if is_gappy.any():
        start = filled[is_gappy].astype(np.float32)
        filled[is_gappy] = refill(start, missing[is_gappy], mixture, _GAUSSIAN_TOL, _MOST_STEPS)
        missing[is_gappy] = False
    slopes = np.where(missing, multiply(filled - mean, precision), np.nan)
    filled[missing] -= solve_submatrices(precision, observed_entries(slopes))
    return filled


def refill(
    rows: np.ndarray, missing: np.ndarray, gaussian: Mixture, tol: float, steps: int
) -> np.ndarray:
    """Moves the `missing` cells of float32 `rows` to their expected values, in place.

    Those minimise (x − mean)ᵀ precision (x − mean), whose slope there shrinks by the factor `tol`,
    in at most `steps` steps.
    """
    mean = gaussian.means[0].astype(rows.dtype)
    precision = gaussian.precisions[0].astype(rows.dtype)

    def errors(block: np.ndarray, free: np.ndarray) -> np.ndarray:
        def apply(directions: np.ndarray, out: np.ndarray) -> None:
            multiply(precision, directions, out)[:, : len(block)] *= free

        slopes = multiply(precision, (block - mean).T) * free
        return block_cg(apply, precision.diagonal(), slopes, tol, steps).T

    for span in spans(*rows.shape):
        rows[span] -= errors(rows[span], missing[span].T.copy())
    return rows


def _regress_by_cholesky(targets: sp.csr_array, vectors: np.ndarray, ridge: float) -> np.ndarray:
    ridges = np.maximum(ridge, _LEAST_RIDGE * np.diff(targets.indptr) / targets.shape[1])
    factors, residuals = np.zeros((targets.shape[0], vectors.shape[1]), like=vectors), targets.data
    # Solving again for the residual takes out both the larger ridge and float32's rounding.
    for remaining in reversed(range(1 if ridge >= _LEAST_RIDGE else _REFINEMENTS)):
        rows = with_values(targets, residuals.astype(np.float32))
        factors += solve_rows(RowSystem(rows, vectors, ridges, pulls=-ridge * factors))
        if remaining:
            residuals = targets.data - sampled_products(targets, factors, vectors)
    return factors


def _regress_by_cg(
    targets: sp.csr_array, vectors: np.ndarray, ridge: float, density: float
) -> np.ndarray:
    """The same with every row as one column of a block, so that each step is two GEMMs."""
    n_rows, transposed = targets.shape[0], vectors.T.copy()
    observed = densified(with_values(targets, np.ones_like(targets.data))).T.copy()

    def apply(block: np.ndarray, out: np.ndarray) -> None:
        cells = multiply(vectors, block)
        cells[:, :n_rows] *= observed
        out[:] = block
        multiply(transposed, cells, out, keep=ridge)

    diagonal = density * np.square(vectors).sum(axis=0) + ridge
    return block_cg(apply, diagonal, multiply(targets, vectors).T, _LOW_RANK_TOL, _MOST_STEPS).T


def regressed_rows(
    observed: sp.csr_array, values: np.ndarray, right: np.ndarray, alpha: float
) -> np.ndarray:
    """Every cell of these rows, by a regression on V Σ^½ with the ridge α; `right` is Vᵀ."""
    if not len(values):
        return np.zeros(observed.shape, like=values)
    top = np.float64(values[0])
    vectors = right.T.copy() * np.sqrt(values / top)
    targets, ridge = with_values(observed, observed.data / top), float(alpha / top)
    density = observed.nnz / observed.shape[0] / observed.shape[1]
    if density * len(values) > _CG_PRODUCTS and ridge >= _LEAST_RIDGE:
        factors = _regress_by_cg(targets, vectors.astype(observed.dtype), ridge, density)
    else:
        factors = _regress_by_cholesky(targets, vectors, ridge)
    return multiply(factors, vectors.T) * top
