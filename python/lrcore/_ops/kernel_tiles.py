"""Kernel matrices between rows and landmarks, a tile at a time: no tile outlives its use."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from . import lapack
from .csr import Matrix, as_csr, densified, spans, transpose, with_values
from .devices import HOST, device_of, require_room, two_forms
from .products import aligned_empty, readable_runs, row_major, squared_norms

# Below this density, going through shared features beats the dense tiles.
_SPARSE_BELOW = 0.08
# ‖x‖² + ‖y‖² − 2 x·y is quicker than differences, but it cancels far from the origin. It serves
# while γ‖y‖² is at most this, by the size of the float.
_MOST_EXPANDED = {4: 16, 8: 256}
# Matérn kernels fall more slowly, and in many dimensions their matrices are far from singular.
_WIDE, _WIDE_MATERN_SLACK = 24, 16
# Rows in a strip of a triangle: enough for the rate of a product, in blocks that stay in cache.
_STRIP = 384

# What is summed over the features, and what becomes of that sum; see cpp/lrcore/kernel/.
Term = IntEnum("Term", "PRODUCT SQUARED_DIFFERENCE ABSOLUTE_DIFFERENCE", start=0)
Finish = IntEnum("Finish", "DISTANCE EXPONENTIAL POLYNOMIAL COSINE MATERN GIVEN", start=0)
# A lower triangle in runs of rows, each of which ends with its block on the diagonal.
Strips = tuple[np.ndarray, ...]


class Packed(NamedTuple):
    """Landmarks, multiplied by `scale` as the rows will be, and the function to evaluate.

    Only this module and its PyTorch form look inside.
    """

    points: Matrix
    norms: np.ndarray
    term: Term = Term.PRODUCT
    finish: Finish = Finish.DISTANCE
    scale: float = 1.0
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    evaluate: Callable[[Matrix], np.ndarray] | None = None


class Scan(NamedTuple):
    """Of features F: FᵀF, or 0 if it was not asked for, and each row's squared norm."""

    gram: np.ndarray
    norms: np.ndarray


@two_forms
def panels(points: np.ndarray) -> np.ndarray:
    """Dense landmarks as the tiles read them: a few registers' worth, feature by feature."""
    (count, n_features), width = points.shape, kernels.panel_bytes() // points.itemsize
    whole, rest = divmod(count, width)
    out = aligned_empty(((whole + (rest > 0)) * n_features, width), points.dtype)
    by_landmark = out.reshape(-1, n_features, width).swapaxes(1, 2)
    by_landmark[:whole] = points[: count - rest].reshape(whole, width, n_features)
    by_landmark[whole:, :rest], by_landmark[whole:, rest:] = points[count - rest :], 0
    return out


def _pack(points: Matrix, dtype: np.dtype, term: Term = Term.PRODUCT) -> Packed:
    """`points` scaled by a power of two, which is exact, so that no square leaves the range."""
    count, n_features = points.shape
    is_sparse = sp.issparse(points) and points.size < _SPARSE_BELOW * count * n_features
    points = as_csr(points) if is_sparse else densified(points)
    values = points.data if isinstance(points, sp.csr_array) else points
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    most = np.finfo(dtype).maxexp // 2 - 4
    scale = 2.0 ** -int(np.clip(np.frexp(largest)[1], -most, most))
    values = values.astype(dtype, copy=False) * dtype.type(scale)
    points = with_values(points, values) if is_sparse else values
    is_absolute = term == Term.ABSOLUTE_DIFFERENCE
    norms = abs(points).astype(float).sum(axis=1) if is_absolute else squared_norms(points)
    return Packed(transpose(points) if is_sparse else panels(points), norms, term, scale=scale)


def pack_kernel(
    points: Matrix, dtype: np.dtype, name: str, gamma: float, coef0: float, degree: int
) -> Packed:
    """The landmarks of the kernel that `Nystrom` calls `name`, to be evaluated in `dtype`.

    "matern" is a function of √(γ ‖x − y‖²), and `coef0` its smoothness, from 0.5 to 2.5.
    """
    if sp.issparse(points) and (device := device_of(points)) != HOST:
        count, width = points.shape
        require_room(device, 32 * count * width, f"{count:,} dense landmarks of {width:,} columns")
        points = densified(points)
    if name == "laplacian":
        packed = _pack(points, dtype, Term.ABSOLUTE_DIFFERENCE)
        return packed._replace(finish=Finish.EXPONENTIAL, gamma=gamma / packed.scale)
    packed = _pack(points, dtype)
    if name == "cosine":
        # The rows keep the points' scale; the points themselves get length one.
        lengths = np.sqrt(np.where(packed.norms > 0, packed.norms, 1)) / packed.scale
        is_sparse = sp.issparse(points)
        unit = _pack(
            sp.diags_array(1 / lengths) @ points if is_sparse else points / lengths[:, None], dtype
        )
        points = (unit.points / dtype.type(unit.scale)).astype(dtype, copy=False)
        return unit._replace(points=points, finish=Finish.COSINE, scale=packed.scale)
    gamma, coef0, degree = (1, 0, 1) if name == "linear" else (gamma, coef0, degree)
    gamma /= packed.scale**2
    if name in ("linear", "polynomial"):
        return packed._replace(finish=Finish.POLYNOMIAL, gamma=gamma, coef0=coef0, degree=degree)
    slack = _WIDE_MATERN_SLACK if name == "matern" and points.shape[1] > _WIDE else 1
    is_near = gamma * packed.norms.max() <= slack * _MOST_EXPANDED[dtype.itemsize]
    # The Laplace kernel's cusp would magnify the rounding of a small distance.
    is_near &= name != "matern" or coef0 >= 1
    term = Term.PRODUCT if is_near and not sp.issparse(packed.points) else Term.SQUARED_DIFFERENCE
    gamma = min(gamma, float(np.finfo(dtype).max) / 2)
    finish = Finish.MATERN if name == "matern" else Finish.EXPONENTIAL
    return packed._replace(term=term, finish=finish, gamma=gamma, coef0=coef0)


def pack_given(evaluate: Callable[[Matrix], np.ndarray], count: int, dtype: np.dtype) -> Packed:
    """For a kernel whose values between a run of rows and `count` landmarks come from Python."""
    return Packed(np.empty((0, 0), dtype), np.zeros(count), finish=Finish.GIVEN, evaluate=evaluate)


def _readable(rows: Matrix, packed: Packed) -> Iterator[tuple[slice, Matrix]]:
    """Runs of `rows`, each as the tiles read it: in the landmarks' dtype, and CSR if they are."""
    dtype, evaluate = packed.points.dtype, packed.evaluate
    if evaluate:
        parts = spans(rows.shape[0], len(packed.norms) + rows.size // max(rows.shape[0], 1))
        return ((span, row_major(evaluate(rows[span]), dtype)) for span in parts)
    if sp.issparse(rows):
        return iter([(slice(None), as_csr(rows, dtype))])
    if sp.issparse(packed.points):
        runs = ((span, row_major(rows[span], dtype)) for span in spans(*rows.shape))
        return ((span, as_csr(sp.csr_array(run))) for span, run in runs)
    return readable_runs(rows, dtype)


@two_forms
def kernel_features(
    rows: Matrix,
    packed: Packed,
    projection: np.ndarray | None,
    lower: bool,
    out: np.ndarray | None,
    gram: bool,
) -> Scan:
    """One pass over F = k(rows, landmarks) · projectionᵀ, which is left in `out` if that is given.

    F may be too large to keep, so it is the caller who allocates it. `lower` says that the
    projection is lower triangular. Rows of any dtype and layout are converted a run at a time.
    """
    rank = len(packed.norms if projection is None else projection)
    norms, total = np.empty(rows.shape[0]), np.zeros(())
    for span, run in _readable(rows, packed):
        part, target = np.empty((rank, rank)) if gram else None, None if out is None else out[span]
        kernels.kernel_features(run, packed, projection, lower, target, norms[span], part)
        total = total if part is None else np.add(part, total, out=part)
    return Scan(total, norms)


@two_forms
def misfit_gradient(
    rows: Matrix,
    packed: Packed,
    coefficients: np.ndarray,
    targets: np.ndarray | None,
    weights: np.ndarray,
) -> np.ndarray:
    """Kᵀ diag(weights) (K coefficients − targets) in float64, for K = k(rows, landmarks)."""
    dtype = packed.points.dtype
    vectors, total = np.array(coefficients.T, dtype, order="C"), np.zeros(coefficients.T.shape)
    for span, run in _readable(rows, packed):
        part = np.empty_like(total)
        wanted = None if targets is None else row_major(targets[span], dtype)
        kernels.misfit_gradient(run, packed, vectors, wanted, np.array(weights[span], dtype), part)
        total += part
    return total.T


def leave_one_out_gradient(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray, ridge: float, smoothness: float
) -> tuple[np.ndarray, float, float]:
    """Derivatives of a Matérn fit's mean squared leave-one-out error, summed over blocks.

    The arrays' first two axes are the block and its rows. Returns the derivatives by the points,
    one block under another, by the logarithm of the ridge, and by the smoothness.
    """
    centred = np.subtract(points, points[:, :1], order="C").reshape(weights.size, -1)
    targets, weights = row_major(targets.reshape(weights.size, -1), points.dtype), weights.ravel()
    by_points, by_scalars = np.empty_like(centred), np.empty((len(points), 2))
    kernels.leave_one_out_gradient(
        centred, targets, weights, ridge, smoothness, by_points, by_scalars
    )
    return by_points, *by_scalars.sum(axis=0)


@two_forms
def strip_spans(points: Matrix) -> list[slice]:
    """The rows of each strip of the lower triangle of a matrix between `points`."""
    count = points.shape[0]
    return [slice(top, min(top + _STRIP, count)) for top in range(0, count, _STRIP)]


@two_forms
def cholesky_in_place(strips: Strips, slack: float) -> bool:
    """Overwrite a lower triangle with its Cholesky factor; False unless it is positive definite.

    Where that is faster, the factor is that of a matrix whose eigenvalues are off by about `slack`.
    """
    return bool(kernels.threaded_cholesky(strips, slack))


@two_forms
def cholesky_solve(factor: Strips, right: np.ndarray) -> np.ndarray:
    """(L Lᵀ)⁻¹ right in float64, for the lower triangle L in the strips of `factor`."""
    vectors = np.array(right.T, factor[0].dtype, order="C")
    kernels.solve_with_cholesky(factor, vectors)
    return vectors.T.astype(np.float64)


@two_forms
def inverse_diagonal(factor: Strips) -> np.ndarray:
    """The diagonal of (L Lᵀ)⁻¹, for a float64 `factor`."""
    lower = np.zeros((factor[-1].shape[1],) * 2)
    for span, strip in zip(strip_spans(lower), factor, strict=True):
        lower[span, : span.stop] = strip
        lower[span, span] *= np.tri(len(strip), dtype=bool)
    return squared_norms(lapack.invert_lower(lower).T)


@two_forms
def nearest(rows: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre and the squared distance. Rows must lie around the origin."""
    packed = _pack(centers, rows.dtype)
    labels, distances = np.empty(len(rows), np.int32), np.empty(len(rows), rows.dtype)
    kernels.nearest_landmarks(row_major(rows), packed, labels, distances)
    return labels, distances.astype(float) / packed.scale**2


@two_forms
def knot_positions(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Where each column's values lie in its own row of rising `knots`, counted in knots."""
    positions, numbers = np.empty(knots.shape[:1] + values.shape[:1]), np.arange(knots.shape[1])
    for column, own in enumerate(knots):
        positions[column] = np.interp(values[:, column], own, numbers)
    return positions.T


def accept_proposals(
    residual: np.ndarray, thresholds: np.ndarray, most: int
) -> tuple[list[int], np.ndarray]:
    """Cholesky steps in order, on at most `most` pivots that are still above their thresholds.

    Returns those pivots, and the factor's columns as rows.
    """
    factor = np.empty((min(most, len(thresholds)), len(thresholds)))
    accepted = kernels.accept_proposals(residual, thresholds, factor)
    return accepted, factor[: len(accepted)]
