"""Rows with NaNs, as ManifoldMF meets them. Dense blocks only."""

import numpy as np

from ..._linalg.blocks import Blocks, map_blocks, sum_blocks
from ..._ops.csr import Matrix, filled
from ..._ops.devices import beside
from ..._ops.floats import require_finite
from ..._ops.graph.solves import fit_observed
from ..._ops.products import multiply
from ..._runtime.progress import warn

# The least share of the variance that counts as noise, and of the noise that counts as signal.
_LEAST_SHARE = 1e-6
# Keeps the system of a row with few observed entries solvable in float32.
_LEAST_RIDGE = 1e-4


def has_nan(block: Matrix) -> bool:
    """Also refuses infinities."""
    try:
        require_finite(block)
    except ValueError:
        require_finite(block, allow_nan=True)
        return True
    return False


def _observed_totals(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    observed = ~np.isnan(block)
    sums = np.where(observed, block, 0).sum(axis=0, dtype=np.float64)
    return sums, observed.sum(axis=0), int((~observed.any(axis=1)).sum())


def mean_filled(rows: Blocks) -> Blocks:
    """The rows with each column's mean for its NaNs, or 0 where it has nothing else."""
    sums, counts, empty_rows = sum_blocks(_observed_totals, rows)
    if not counts.any():
        raise ValueError("every entry of X is NaN")
    if empty_rows or not counts.all():
        warn(f"{empty_rows} rows and {(counts == 0).sum()} columns of X are wholly missing")
    return map_blocks(filled, rows, sums / np.maximum(counts, 1))


def refill(
    block: np.ndarray, coordinates: np.ndarray, axes: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    """The block with the model's values for its NaNs."""
    model = multiply(coordinates, axes.T)
    model += mean.astype(model.dtype)
    return np.where(np.isnan(block), model, block)


def noise_ridge(variances: np.ndarray, total: float, n_features: int) -> np.ndarray:
    """Probabilistic PCA's noise-to-signal ratio along axes with these variances."""
    spare = n_features - len(variances)
    noise = (total - variances.sum()) / spare if spare else variances.min()
    noise = max(noise, _LEAST_SHARE * total) or 1.0
    return np.maximum(noise / np.maximum(variances - noise, _LEAST_SHARE * noise), _LEAST_RIDGE)


def imputed(
    block: np.ndarray, mean: np.ndarray, components: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """The block with its NaNs' expected values under probabilistic PCA, row by row."""
    holed, block = np.isnan(block).any(axis=1), block.copy()
    toward = np.zeros((holed.sum(), len(components)), like=block)
    force = np.zeros_like(toward[:, 0])
    model = beside(block, (mean, components, ridge))
    block[holed] = fit_observed(block[holed], *model, toward, force)[1]
    return block
