"""The Nyström approximation on given landmarks, from one pass over the rows.

With C the landmarks' columns, W their block and Pᵀ P = W⁺, the features Z = C Pᵀ have
Z Zᵀ = C W⁺ Cᵀ. If C = QR, then ZᵀZ has the eigenvalues of R W⁺ Rᵀ, and its leading eigenvectors V
make Z V the QR method's features. Costs O(n c (p + c)) time and O(c²) memory.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..._linalg.blocks import Blocks, map_blocks, sum_blocks, take_rows
from ..._linalg.krylov import leading_eigenpairs
from ..._linalg.svd import leading_signs
from ..._linalg.whitening import CLEARLY_WRONG, not_definite, rounding_level, whiten, whiten_leading
from ..._ops.csr import Matrix
from ..._ops.devices import device_of, require_room
from ..._ops.products import aligned_empty, multiply
from .functions import FeatureMap
from .sampling import Landmarks, Problem, row_entries, uniform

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
    features: Blocks


def _summarise(
    block: Matrix, features: FeatureMap, keep: bool, gram: bool, slack: float
) -> tuple[np.ndarray, float, np.ndarray | None]:
    """FᵀF, its trace, and F if it is to be kept."""
    out = aligned_empty((block.shape[0], features.rank), features.dtype, block) if keep else None
    scan = features.scan(block, out, gram)
    if not features.kernel.is_definite:
        diagonal = features.kernel.diagonal(block)
        if (scan.norms - diagonal > CLEARLY_WRONG * abs(diagonal) + slack).any():
            raise not_definite()
    return scan.gram, float(scan.norms.sum()), out


def check_definite(problem: Problem) -> None:
    """Looks at a sample of its own, because a sampler may favour the rows that look definite."""
    count = 64 if problem.kernel.takes_points else 512
    points = uniform(problem, count, np.random.default_rng(0)).points
    whiten(problem.kernel.matrix(points, points), rounding_level(problem.dtype), trusted=False)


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
    is_cut, noise = method != "qr" and rank is not None, rounding_level(dtype)
    if not (is_cut and kernel.is_definite):
        active, projection, lower = whiten(W, noise, kernel.is_definite)
        projection = projection.astype(dtype, copy=False)
    if is_cut:
        source = rng if method == "randomized" else None
        active, projection, lower = whiten_leading(W, rank or count, noise, source)
    del W
    points = take_rows(landmarks.points, active)
    final = FeatureMap(kernel, points, dtype, projection, lower)

    kept_bytes = n_rows * final.rank * dtype.itemsize
    keep = with_features and (rank is None or kept_bytes <= _MOST_KEPT_BYTES)
    exact = rank is not None or n_rows <= max(_EXACT_SPECTRUM_WORK / count**2, 2 * _SPECTRUM_SAMPLE)
    slack = 100 * noise * abs(diagonal).max()
    summaries = map_blocks(_summarise, rows, final, keep, exact, slack)
    gram, held = sum_blocks(itemgetter(0, 1), summaries)
    features = map_blocks(itemgetter(2), summaries) if keep else None
    if not exact:
        sample = uniform(problem, _SPECTRUM_SAMPLE, rng).points
        gram, sampled, _ = _summarise(sample, final, False, True, slack)
        gram *= held / (sampled or 1)

    captured = held
    if rank is not None:
        values, rotation = leading_eigenpairs(gram, rank)
        projection = multiply(rotation.T, projection)
        signs = leading_signs(projection.T)
        projection *= signs[:, None]
        values = np.maximum(values, 0)
        gram, captured = np.diag(values), min(float(values.sum()), held)
        if keep:
            features = map_blocks(multiply, features, rotation * signs)
        elif with_features:
            final = FeatureMap(kernel, points, dtype, projection)
            features = map_blocks(FeatureMap.transform, final, rows)
    trace = float(diagonal.sum())
    error, cut = (max(1 - captured / trace, 0.0), (held - captured) / trace) if trace else (0, 0)
    projection = projection.astype(dtype, "C", copy=False)
    spectrum = (gram, None if exact else _SPECTRUM_SAMPLE)
    return Approximation(landmarks, active, projection, *spectrum, float(error), cut, features)


def require_landmark_room(problem: Problem, count: int) -> None:
    """Refuse more landmarks than memory can factor."""
    n_bytes = count * (80 * count + 24 * row_entries(problem.rows))
    require_room(device_of(problem.rows), n_bytes, f"Nystrom with {count:,} landmarks")
