"""What Nystrom checks in its inputs, and reads from them, before it samples."""

from typing import Any

import numpy as np

from .._linalg.blocks import collect_blocks
from .._linalg.moments import column_moments
from .._linalg.whitening import whiten
from .._ops.floats import require_finite
from ..base.matrix import as_features
from .approximation import require_room
from .sampling import Landmarks, Problem, row_entries, uniform


def check_definite(problem: Problem) -> None:
    """Looks at a sample of its own, because a sampler may favour the rows that look definite."""
    count = 64 if problem.kernel.takes_points else 512
    points = uniform(problem, count, np.random.default_rng(0)).points
    whiten(problem.kernel.matrix(points, points), problem.dtype, trusted=False)


def gamma_from_data(X: Any, kernel: Any) -> float:
    """Also the check that X is finite: it shares this pass."""
    moments = column_moments(X)
    if not np.isfinite(moments.variances).all():
        collect_blocks(require_finite, X)
        raise ValueError("X holds values whose squares overflow float64; scale it")
    if kernel == "laplacian":
        spread = np.sqrt(moments.variances).sum()
    elif kernel in ("polynomial", "poly"):
        spread = moments.mean_square
    else:
        spread = 2 * moments.variances.sum()
    return 1 / spread if spread > np.finfo(float).tiny else 1.0


def given_landmarks(problem: Problem, given: Any) -> Landmarks:
    n_rows, n_features = problem.rows.shape
    if np.ndim(given) == 2:
        if not problem.kernel.takes_points:
            raise ValueError("with a precomputed kernel, landmarks must be given as row numbers")
        points = as_features(given, dtype=problem.dtype).copy()
        if points.shape[1] != n_features:
            raise ValueError(f"the landmarks have {points.shape[1]} features; X has {n_features}")
        require_room(points.shape[0], row_entries(problem))
        return Landmarks(points)
    indices = np.array(given)
    is_list = indices.ndim == 1 and indices.size and indices.dtype.kind in "iu"
    if not (is_list and 0 <= indices.min() <= indices.max() < n_rows):
        raise ValueError(f"landmarks must be points (2-D), or row numbers from 0 to {n_rows - 1}")
    require_room(len(indices), row_entries(problem))
    return problem.at(indices)
