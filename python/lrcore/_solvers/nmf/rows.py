"""Non-negative least squares for every row of a matrix at once: X ≈ W Bᵀ with W ≥ 0."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.nonnegative import nonnegative_sweeps
from ..._ops.products import gram, row_major, sampled_products

# Only nearly dependent components need more than some dozens.
_MOST_SWEEPS = 2000


class Mask(NamedTuple):
    """The `cells` that are observed, or, where that list is shorter, those that are missing."""

    cells: sp.csr_array
    observed: bool
    missing_weight: float = 0

    @property
    def weights(self) -> tuple[float, float]:
        """The weight of every cell, and what the listed ones have in addition."""
        rest = 1 - self.missing_weight
        return (self.missing_weight, rest) if self.observed else (1, -rest)


@dataclass(frozen=True)
class RowProblems:
    """Minimise ½‖x_i − B w_i‖² + ½ ridges_i ‖w_i‖², with cells weighted by the mask.

    `targets` is (weights ∘ X) B, plus any further linear term. `gram` is BᵀB at the weight of
    unlisted cells, plus any further quadratic term.
    """

    basis: np.ndarray
    gram: np.ndarray
    targets: np.ndarray
    mask: Mask | None = None
    ridges: np.ndarray | None = None

    @classmethod
    def of(cls, basis: np.ndarray, targets: np.ndarray, mask: Mask | None = None) -> "RowProblems":
        """The problems without ridges or further terms."""
        products = gram(basis) * (mask.weights[0] if mask else 1)
        return cls(row_major(basis), products, targets, mask)

    def pulled(self, strengths: np.ndarray, sums: np.ndarray) -> "RowProblems":
        """With Σ_j a_ij ‖w_i − v_j‖² / 2 added, given strengths Σ_j a_ij and sums Σ_j a_ij v_j."""
        return replace(self, targets=self.targets + sums, ridges=strengths)

    def improve(self, factors: np.ndarray, sweeps: int, tol: float = 0) -> np.ndarray:
        """Sweeps of coordinate descent on `factors`, in place."""
        listed = self.mask and (self.mask.cells, self.mask.weights[1], self.basis)
        terms = (self.gram, self.targets, self.ridges, listed)
        return nonnegative_sweeps(factors, *terms, sweeps, tol)

    def solve(self, start: np.ndarray | None = None) -> np.ndarray:
        """The solutions, from zero or, in place, from `start`."""
        factors = np.zeros_like(self.targets, self.basis.dtype) if start is None else start
        return self.improve(factors, _MOST_SWEEPS, np.finfo(factors.dtype).eps ** 0.5 / 10)

    def value(self, factors: np.ndarray) -> float:
        """The objective without ridges, summed over rows, less ½‖X‖²."""
        exact = factors.astype(np.float64)
        total = np.vdot(self.gram, gram(exact)) / 2 - np.vdot(exact, self.targets)
        if self.mask:
            fitted = sampled_products(self.mask.cells, factors, self.basis)
            squares = np.square(fitted, out=fitted).sum(dtype=np.float64)
            total += self.mask.weights[1] * squares / 2
        return float(total)
