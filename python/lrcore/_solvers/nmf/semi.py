"""Semi-NMF, the last stage of EMD: only the weights are held to be non-negative."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg as la

from ..._ops.products import cross, gram, multiply
from .rows import RowProblems

# Sweeps over the indicators cost little beside the two products of an iteration.
_SWEEPS = 4


def relaxed_centers(
    rows: np.ndarray, centers: np.ndarray, labels: np.ndarray, energy: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Ever better F for ½‖X − G F‖² over G ≥ 0, with that loss, from a clustering of `rows`.

    `rows` are the coordinates of X in an orthonormal basis, and `energy` is ‖X‖².
    """
    indicators = np.eye(len(centers), dtype=rows.dtype)[labels]
    while True:
        RowProblems.of(centers.T, multiply(rows, centers.T)).improve(indicators, _SWEEPS)
        targets = cross(indicators, rows)
        solution = la.pinvh(gram(indicators), rtol=np.finfo(rows.dtype).eps) @ targets
        centers = solution.astype(rows.dtype)
        yield centers, max(energy - np.vdot(solution, targets), 0) / 2
