"""Projections P with P W Pᵀ = I, for a Gram or kernel matrix W that may be singular."""

from typing import NamedTuple

import numpy as np

from .._ops import lapack
from .._ops.products import cross, multiply, squared_norms
from .krylov import dense_eigenpairs, leading_eigenpairs
from .operators import MatrixOperator
from .svd import block_svd

# Shares of the diagonal beyond which a negative or asymmetric part is not rounding.
CLEARLY_WRONG = 1e-2
_FLOAT64_NOISE = 1e-12


class Whitening(NamedTuple):
    """`projection` has a column for each of W's rows `active`, in that order."""

    active: np.ndarray
    projection: np.ndarray
    lower: bool

    def columns(self, size: int) -> np.ndarray:
        """Pᵀ with all of W's `size` rows: if W = AᵀA, then A Pᵀ has orthonormal columns."""
        full = np.zeros((size, len(self.projection)), like=self.projection)
        full[self.active] = self.projection.T
        return full


def rounding_level(dtype: np.dtype) -> float:
    """The share of a kernel's diagonal below which a residual is noise."""
    return max(32 * float(np.finfo(dtype).eps), _FLOAT64_NOISE)


def not_definite() -> ValueError:
    return ValueError(
        "the kernel has a clearly negative eigenvalue; "
        "the Nyström method needs a positive semidefinite kernel"
    )


def _inverse_factor(unit: np.ndarray, least: float) -> np.ndarray | None:
    """Where no row would be left out, the factor needs no pivots, which a device takes singly."""
    factor = lapack.cholesky(unit)
    if factor is None or factor.diagonal().min() ** 2 <= least:
        return None
    inverse = lapack.invert_lower(factor)
    # The inverse of this is the least share of a row that all the others leave unexplained.
    precision = squared_norms(inverse.T).max()
    return inverse if precision * max(least, _FLOAT64_NOISE) < 1 else None


def whiten(W: np.ndarray, least: float, trusted: bool = True) -> Whitening:
    """The inverse of W's Cholesky factor, in float64; a single zero if W is zero.

    A row is left out once the others explain all but the share `least` of its diagonal. Unless W
    is `trusted`, it is checked to be symmetric and semidefinite.
    """
    diagonal = W.diagonal()
    lengths = np.sqrt(np.where(diagonal > 0, diagonal, abs(W).max() or 1))
    unit = W if (lengths == 1).all() else W / lengths / lengths[:, None]
    if not trusted and abs(unit - unit.T).max() > CLEARLY_WRONG:
        raise ValueError("the kernel is not symmetric")
    if (inverse := _inverse_factor(unit, least)) is not None:
        return Whitening(np.arange(len(W), like=W), inverse / lengths, True)
    factor, order = lapack.pivoted_cholesky(unit, least)
    rank = factor.shape[1]
    active, dropped = order[:rank], order[rank:]
    if not trusted and len(dropped):
        left = unit[np.ix_(dropped, dropped)] - multiply(factor[rank:], factor[rank:].T)
        if abs(left).max() > CLEARLY_WRONG:
            raise not_definite()
    if rank == 0:
        return Whitening(np.zeros(1, int, like=W), np.zeros((1, 1), like=W), True)
    inverse = lapack.invert_lower(factor[:rank])
    inverse /= lengths[active]
    return Whitening(active, inverse, True)


def whiten_leading(
    W: np.ndarray, rank: int, least: float, rng: np.random.Generator | None
) -> Whitening:
    """Λ^-½ Uᵀ for W's `rank` leading eigenpairs: exact ones, or with `rng` randomized ones."""
    if rng is None:
        values, vectors = leading_eigenpairs(W, rank)
    else:
        # Ritz pairs make Uᵀ W U diagonal, which keeps the residual positive semidefinite.
        basis = block_svd(MatrixOperator(W), min(rank + 8, len(W)), rng, steps=2).right
        values, rotation = dense_eigenpairs(cross(basis, multiply(W, basis)), rank)
        vectors = multiply(basis, rotation)
    kept = max(np.count_nonzero(values > least * abs(W.diagonal()).max()), 1)
    roots = np.sqrt(np.where(values[:kept] > 0, values[:kept], np.inf))
    return Whitening(np.arange(len(W), like=W), (vectors[:, :kept] / roots).T, False)
