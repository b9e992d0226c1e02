"""The Nyström approximation on given landmarks, from one pass over the rows.

With C the landmarks' columns, W their block and Pᵀ P = W⁺, the features Z = C Pᵀ have
Z Zᵀ = C W⁺ Cᵀ. If C = QR, then ZᵀZ has the eigenvalues of R W⁺ Rᵀ, and its leading eigenvectors V
make Z V the QR method's features. Costs O(n c (p + c)) time and O(c²) memory.
"""

from typing import Any, NamedTuple

import numpy as np

from .._linalg.blocks import Partitioned, map_blocks, sum_blocks
from .._linalg.krylov import leading_eigenpairs
from .._linalg.svd import leading_signs
from .._linalg.whitening import CLEARLY_WRONG, not_definite, rounding_level, whiten, whiten_leading
from .._ops.products import aligned_empty, multiply
from .._runtime.memory import require_memory
from .functions import FeatureMap
from .sampling import Landmarks, Problem, uniform

# Z is kept between the pass and its rotation, and not computed twice, up to this size.
_MOST_KEPT_BYTES = 160e6
# Unrotated features need ZᵀZ only for eigenvalues_; past this many rows, a sample estimates it.
_EXACT_SPECTRUM_WORK = 1e10
_SPECTRUM_SAMPLE = 2048


class Approximation(NamedTuple):
    """Features F = projection · k(points[active], x), and what they hold of the kernel's trace."""

    landmarks: Landmarks
    active: np.ndarray
    projection: np.ndarray
    gram: np.ndarray  # FᵀF
    sampled_rows: int | None  # from which `gram` is estimated, if it is
    trace_error: float
    truncated: float  # the share of the trace that the landmarks hold and the rank cuts off
    features: Any


def _summarise(
    block: Any, features: FeatureMap, out: np.ndarray | None, gram: bool, slack: float
) -> tuple[Any, float]:
    scan = features.scan(block, out, gram)
    if not features.kernel.is_definite:
        diagonal = features.kernel.diagonal(block)
        if (scan.norms - diagonal > CLEARLY_WRONG * abs(diagonal) + slack).any():
            raise not_definite()
    return 0 if scan.gram is None else scan.gram, float(scan.norms.sum())


def _transform(block: Any, features: FeatureMap) -> np.ndarray:
    return features.transform(block)


def approximate(
    problem: Problem,
    landmarks: Landmarks,
    rank: int | None,
    method: str,
    rng: np.random.Generator,
    with_features: bool,
) -> Approximation:
    """`rank=None` keeps every direction, and leaves the features unrotated."""
    kernel, rows, dtype, diagonal = problem
    count, n_rows = landmarks.points.shape[0], len(diagonal)
    W = kernel.matrix(landmarks.points, landmarks.points)
    is_cut = method != "qr" and rank is not None
    if not (is_cut and kernel.is_definite):
        active, projection, lower = whiten(W, dtype, kernel.is_definite)
    if is_cut:
        source = rng if method == "randomized" else None
        active, projection, lower = whiten_leading(W, rank or count, dtype, source)
    del W
    points = landmarks.points[active]
    whitened = FeatureMap(kernel, points, dtype, projection, lower)

    kept_bytes = n_rows * whitened.rank * dtype.itemsize
    keep = with_features and not isinstance(rows, Partitioned)
    keep = keep and (rank is None or kept_bytes <= _MOST_KEPT_BYTES)
    features: Any = aligned_empty((n_rows, whitened.rank), dtype) if keep else None
    exact = rank is not None or n_rows <= max(_EXACT_SPECTRUM_WORK / count**2, 2 * _SPECTRUM_SAMPLE)
    slack = 100 * rounding_level(dtype) * abs(diagonal).max()
    gram, held = sum_blocks(_summarise, rows, whitened, features, exact, slack)
    if not exact:
        gram, sampled = _summarise(
            uniform(problem, _SPECTRUM_SAMPLE, rng).points, whitened, None, True, slack
        )
        gram *= held / (sampled or 1)

    captured, final = held, whitened
    if rank is not None:
        values, rotation = leading_eigenpairs(gram, rank)
        projection = multiply(rotation.T, projection)
        signs = leading_signs(projection.T)
        projection *= signs[:, None]
        values = np.maximum(values, 0)
        gram, captured = np.diag(values), min(float(values.sum()), held)
        if keep:
            features = multiply(features, rotation * signs)
        elif with_features:
            final = FeatureMap(kernel, points, dtype, projection)
    if with_features and not keep:
        features = map_blocks(_transform, rows, final)
    trace = float(diagonal.sum())
    error, truncated = (
        (max(1 - captured / trace, 0), (held - captured) / trace) if trace else (0, 0)
    )
    projection = np.ascontiguousarray(projection, dtype)
    spectrum = (gram, None if exact else _SPECTRUM_SAMPLE)
    return Approximation(
        landmarks, active, projection, *spectrum, float(error), truncated, features
    )


def require_room(count: int, n_features: int) -> None:
    require_memory(count * (80 * count + 24 * n_features), f"Nystrom with {count:,} landmarks")
