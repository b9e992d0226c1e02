"""Minimises ½‖X − mean − V Uᵀ‖² + (strength / 2) tr(VᵀLV) over V and orthonormal U.

For a given U the best V is (I + strength · L)⁻¹ X U, so the best U spans the leading eigenvectors
of Xᵀ(I + strength · L)⁻¹X, which block Lanczos finds. Alternating steps in V and U follow. They
only confirm that answer, unless entries are missing: then each also refills those from the model.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._linalg.blocks import Blocks, map_blocks, split_like, whole
from ..._linalg.krylov import dense_eigenpairs, largest_eigenpairs
from ..._linalg.moments import checked_moments, column_moments
from ..._linalg.operators import MatrixOperator
from ..._linalg.qr import thin_qr
from ..._linalg.svd import leading_signs
from ..._ops.products import cross, multiply
from ..._runtime.progress import progress, warn_unconverged
from .missing import refill
from .smoothing import Smoother


class Centred:
    """Complete rows less their `mean`, which is 0 without `center`. Products are local arrays."""

    def __init__(self, rows: Blocks, center: bool) -> None:
        self.rows, self.moments = rows, checked_moments(rows, squared=True)
        self.mean = self.moments.means if center else np.zeros_like(self.moments.means)
        self.operator = MatrixOperator(rows, self.mean if center else None)
        spread = float(self.moments.variances.sum()) if center else self.moments.mean_square
        self.energy = rows.shape[0] * spread

    def project(self, axes: np.ndarray) -> np.ndarray:
        projections = whole(self.operator.matmat(axes))
        if self.operator.mean is not None:
            # Smoothing shrinks all but constants, so it would magnify the mean's rounding error.
            projections -= column_moments(projections).means.astype(projections.dtype)
        return projections

    def gather(self, coordinates: np.ndarray) -> np.ndarray:
        return self.operator.rmatmat(split_like(self.rows, coordinates))


class Factors(NamedTuple):
    axes: np.ndarray
    coordinates: np.ndarray
    mean: np.ndarray
    losses: list[float]


@dataclass
class Solver:
    smoother: Smoother | None
    strength: float
    tol: float

    def _smooth(
        self, values: np.ndarray, tol: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        if self.smoother is None:
            return values
        return self.smoother.solve(self.strength, values, tol, start)

    @property
    def _rough_tol(self) -> float:
        """For solves on the way to the axes, whose errors reach the objective only squared."""
        return min(math.sqrt(self.tol) / 3, 1e-2)

    def leading_axes(self, data: Centred, rank: int, rng: np.random.Generator) -> np.ndarray:
        norm = math.sqrt(data.energy) or 1.0

        def apply(block: np.ndarray) -> np.ndarray:
            return data.gather(self._smooth(data.project(block) / norm, self._rough_tol)) / norm

        size, dtype = data.rows.shape[1], data.rows.dtype
        floor = max(self.tol, float(np.finfo(dtype).eps))
        return largest_eigenpairs(
            apply, size, dtype, rank, rng, lambda values: floor * values.sum(), like=data.rows
        ).vectors

    def alternate(
        self, data: Centred, axes: np.ndarray, holed: Blocks, max_iter: int, verbose: bool | int
    ) -> Factors:
        """From `axes` to the optimum. `holed` is the rows with their NaNs, if they have any."""
        losses: list[float] = []
        coordinates = projections = data.project(axes)
        solve_tol = min(self.tol, 1e-4) if holed is None else self._rough_tol / 10
        least_gain = max(self.tol, float(np.finfo(axes.dtype).eps)) * data.energy / 2
        for step in progress(range(max_iter), "ManifoldMF", verbose):
            if step:
                if holed is not None:
                    split = split_like(holed, coordinates)
                    filled = map_blocks(refill, holed, split, axes, data.mean)
                    data = Centred(filled, data.operator.mean is not None)
                # This spans what the Procrustes solution does, and keeps the columns in place.
                axes = thin_qr(data.gather(coordinates).astype(np.float64))[0].astype(axes.dtype)
                projections = data.project(axes)
            coordinates = self._smooth(projections, solve_tol, coordinates if step else None)
            values, rotation = dense_eigenpairs(cross(projections, coordinates), axes.shape[1])
            rotation *= leading_signs(multiply(axes, rotation))
            axes, coordinates = multiply(axes, rotation), multiply(coordinates, rotation)
            losses.append(max(float(data.energy - values.sum()) / 2, 0.0))
            if step and losses[-2] - losses[-1] <= least_gain:
                break
        else:
            warn_unconverged("ManifoldMF", max_iter)
        return Factors(axes, coordinates, data.mean, losses)
