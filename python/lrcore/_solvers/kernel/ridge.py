"""Kernel ridge regression on landmarks.

Minimises Σ w_i ‖y_i − Aᵀ k(x_i)‖² + ridge · trace(Aᵀ W A), where k(x) holds the kernel between x
and the m landmarks, and W is their own block. Rows stream through the tiles, so memory is O(m²).

Few landmarks are solved directly, in O(n m²). Many take conjugate gradients at O(n m) a step,
preconditioned as in Falkon (Rudi, Carratino and Rosasco): the landmarks stand in for the rows,
which makes the normal matrix about (n / m) W (W + δ) with δ = ridge · m / n. Here W + δ replaces W
in the penalty too. That changes only directions that the ridge removes anyway, and it makes
(W + δ)² the preconditioner: one Cholesky factor where Falkon needs two.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._linalg.blocks import Blocks, sum_blocks
from ..._linalg.cg import block_cg
from ..._linalg.whitening import rounding_level, whiten
from ..._ops.csr import Matrix, spans
from ..._ops.devices import HOST, beside, model_array, require_room, to_host
from ..._ops.kernel_tiles import (
    Packed,
    Strips,
    cholesky_in_place,
    cholesky_solve,
    inverse_diagonal,
    misfit_gradient,
    strip_spans,
)
from ..._ops.products import cross, gram, multiply
from .embedding import run_of
from .functions import FLOAT64, FeatureMap, Kernel
from .sampling import row_entries

# Up to here one exact pass with a Gram matrix costs about as much as conjugate gradients.
MOST_DIRECT = 768
_MOST_STEPS = 200
# Cluster means are smoother than rows, so W's small eigenvalues understate the normal matrix's. A
# shift of this share of what the landmarks miss, seen from a few points, saves some steps.
_SHIFT_PER_MISSED, _PROBES, _NEAREST = 0.25, 32, 48
# Solves with a factor lose symmetry, and CG its way, once its condition nears 1 / eps.
_LEAST_SHIFT_IN_EPS = 2
# The shift is a rough choice, so each step of the factorisation may be off by this share of it.
_SLACK = 0.05

Embed = Callable[[Matrix], Matrix] | None


class Examples(NamedTuple):
    """Rows, which `embed` turns into points unless they are points already. Weights average one."""

    rows: Blocks
    targets: Blocks
    weights: Blocks
    embed: Embed = None

    def part(self, rows: slice) -> "Examples":
        """Some of the rows, which must be here."""
        return Examples(self.rows[rows], self.targets[rows], self.weights[rows], self.embed)


def _runs(block: Matrix, embed: Embed, width: int) -> Iterator[tuple[slice, Matrix]]:
    for span in spans(block.shape[0], max(width, row_entries(block))):
        yield span, embed(run_of(block, span)) if embed else run_of(block, span)


def require_landmarks(count: int, dtype: np.dtype, exact: bool, device: str) -> None:
    """Refuse more landmarks than memory can factor. Only the core's iteration keeps a triangle."""
    n_bytes = (3 if exact or device != HOST else 0.7) * dtype.itemsize * count**2
    require_room(device, n_bytes, f"a kernel model with {count:,} landmarks")


def _shifted_factor(
    kernel: Kernel, points: Matrix, dtype: np.dtype, shift: np.ndarray | float
) -> Strips:
    """The Cholesky factor of W + shift, where the shift is raised as far as rounding demands."""
    count, parts = points.shape[0], strip_spans(points)
    # The mean sum of a row is close to the largest eigenvalue.
    largest = float(kernel.matrix(points[:: count // 64 + 1], points, dtype).mean()) * count
    least = _LEAST_SHIFT_IN_EPS * float(np.finfo(dtype).eps) * largest
    while True:
        shifts = np.maximum(shift, np.full(count, least, like=model_array(points)))
        strips = tuple(kernel.matrix(points[span], points[: span.stop], dtype) for span in parts)
        for span, strip in zip(parts, strips, strict=True):
            np.fill_diagonal(strip[:, span], strip[:, span].diagonal() + shifts[span])
        if cholesky_in_place(strips, _SLACK * shifts.min()):
            return strips
        del strips
        least *= 8


def exact_ridge(kernel: Kernel, examples: Examples, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """With every row as a landmark: the coefficients and leave-one-out residuals, on the host."""
    factor = _shifted_factor(kernel, examples.rows, FLOAT64, ridge / examples.weights)
    coefficients = cholesky_solve(factor, examples.targets)
    return to_host((coefficients, coefficients / inverse_diagonal(factor)[:, None]))


def _normal_equations(
    block: Matrix, targets: np.ndarray, weights: np.ndarray, embed: Embed, features: FeatureMap
) -> tuple[np.ndarray, np.ndarray]:
    left = np.zeros((features.rank,) * 2, like=targets)
    right = np.zeros((features.rank, targets.shape[1]), like=targets)
    for span, points in _runs(block, embed, features.rank):
        F, roots = features.transform(points), np.sqrt(weights[span, None])
        F *= roots.astype(F.dtype)
        left += gram(F)
        right += cross(F, targets[span] * roots)
    return left, right


def _gradient(
    block: Matrix,
    targets: np.ndarray | None,
    weights: np.ndarray,
    embed: Embed,
    packed: Packed,
    at: np.ndarray,
) -> np.ndarray:
    total = np.zeros_like(at)
    for span, points in _runs(block, embed, 1):
        wanted = None if targets is None else targets[span]
        total += misfit_gradient(points, packed, at, wanted, weights[span])
    return total


def unexplained(kernel: Kernel, landmarks: Matrix, points: Matrix) -> float:
    """The share of a typical point's kernel that its nearest landmarks leave unexplained."""
    shares = []
    for values in kernel.matrix(points[:_PROBES], landmarks):
        near = landmarks[nearest := np.argsort(-values, kind="stable")[:_NEAREST]]
        active, projection, _ = whiten(kernel.matrix(near, near), rounding_level(FLOAT64))
        shares.append(1 - np.square(projection @ values[nearest[active]]).sum())
    return float(np.median(shares))


class LandmarkRidge:
    """The problem on fixed landmarks. A later `solve`, on more rows, starts from the last one.

    `missed` is the share of a row's kernel that is `unexplained`.
    """

    def __init__(self, kernel: Kernel, points: Matrix, ridge: float, missed: float = 0) -> None:
        self.kernel, self.points, self.ridge, self.missed = kernel, points, ridge, missed
        self._factor: Strips | None = None
        self._solution: np.ndarray | None = None

    def solve(self, examples: Examples, tol: float, steps: int = _MOST_STEPS) -> np.ndarray:
        """The coefficients. Iteration ends with fitted values within about `tol` of their size.

        With tol=0 it takes all the `steps`, each of which lowers the objective.
        """
        if self.points.shape[0] <= MOST_DIRECT:
            return self._solve_directly(examples)
        return self._iterate(examples, tol, steps)

    def _solve_directly(self, examples: Examples) -> np.ndarray:
        points, dtype = self.points, self.points.dtype
        whitening = whiten(self.kernel.matrix(points, points), rounding_level(dtype))
        features = FeatureMap(self.kernel, points[whitening.active], dtype, *whitening[1:])
        left, right = sum_blocks(_normal_equations, *examples, features)
        # The rounding of the Gram matrix acts as a ridge of either sign, which this one outweighs.
        np.fill_diagonal(left, left.diagonal() + max(self.ridge, np.finfo(dtype).eps * left.max()))
        root = whiten(left, 0).columns(len(left))
        return multiply(whitening.columns(points.shape[0]), root @ (root.T @ right))

    def _iterate(self, examples: Examples, tol: float, steps: int) -> np.ndarray:
        rows, targets, weights, embed = examples
        count, dtype = self.points.shape[0], self.points.dtype
        if self._factor is None:
            shift = max(self.ridge * count / rows.shape[0], _SHIFT_PER_MISSED * self.missed)
            self._factor = _shifted_factor(self.kernel, self.points, dtype, shift)
        factor, packed = self._factor, self.kernel.pack(self.points, dtype)

        def gradient(at: np.ndarray, wanted: Blocks) -> np.ndarray:
            total = sum_blocks(_gradient, rows, wanted, weights, embed, packed, at)
            return cholesky_solve(factor, total) + self.ridge * at

        # The unknown is (W + δ) A.
        def apply(block: np.ndarray, out: np.ndarray) -> None:
            out[:, width:] = 0
            out[:, :width] = gradient(cholesky_solve(factor, block[:, :width]), None)

        width, ones = targets.shape[1], np.ones(count, like=factor[0])
        right = -gradient(np.zeros((count, width), like=ones), targets)
        self._solution = block_cg(apply, ones, right, tol, steps, self._solution)
        return cholesky_solve(factor, self._solution)


def predictions(
    kernel: Kernel, landmarks: Matrix, coefficients: np.ndarray, points: Matrix
) -> np.ndarray:
    """k(points, landmarks) · coefficients on the host, computed where and as the points are."""
    features = FeatureMap(kernel, beside(points, landmarks), points.dtype, coefficients.T)
    return to_host(features.transform(points))
