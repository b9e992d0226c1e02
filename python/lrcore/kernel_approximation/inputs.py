"""What Nystrom checks in its inputs, and reads from them, before it samples."""

import numpy as np

from .._linalg.blocks import Blocks, collect_blocks
from .._linalg.moments import Moments, column_moments
from .._ops.devices import beside, to_host
from .._ops.floats import require_finite
from .._solvers.kernel.approximation import require_landmark_room
from .._solvers.kernel.sampling import Landmarks, Problem
from ..base.matrix import MatrixLike, as_features


def gamma_from_data(moments: Moments, kernel: object) -> float:
    """The γ of `gamma="scale"`."""
    if kernel == "laplacian":
        spread = np.sqrt(moments.variances).sum()
    elif kernel in ("matern", "laplace"):
        spread = np.sqrt(2 * moments.variances.sum())
    elif kernel in ("polynomial", "poly"):
        spread = moments.mean_square
    else:
        spread = 2 * moments.variances.sum()
    return 1 / spread if spread > np.finfo(float).tiny else 1.0


def finite_moments(X: Blocks) -> Moments:
    """The column moments, whose pass is also the check that X is finite."""
    moments = to_host(column_moments(X))
    if not np.isfinite(moments.variances).all():
        collect_blocks(require_finite, X)
        raise ValueError("X holds values whose squares overflow float64; scale it")
    return moments


def given_landmarks(problem: Problem, given: MatrixLike) -> Landmarks:
    """The landmarks that the caller named, as points or as row numbers."""
    n_rows, n_features = problem.rows.shape
    if np.ndim(given) == 2:
        if not problem.kernel.takes_points:
            raise ValueError("with a precomputed kernel, landmarks must be given as row numbers")
        points = as_features(given, dtype=problem.dtype).copy()
        if points.shape[1] != n_features:
            raise ValueError(f"the landmarks have {points.shape[1]} features; X has {n_features}")
        require_landmark_room(problem, points.shape[0])
        return Landmarks(beside(problem.rows, points))
    indices = np.array(given)
    is_list = indices.ndim == 1 and indices.size and indices.dtype.kind in "iu"
    if not (is_list and 0 <= indices.min() <= indices.max() < n_rows):
        raise ValueError(f"landmarks must be points (2-D), or row numbers from 0 to {n_rows - 1}")
    require_landmark_room(problem, len(indices))
    return problem.at(indices)
