"""NMF under the Kullback-Leibler divergence, which is the Poisson model of counts.

Minimises Σ x log(x / y) − x + y over the cells of X and Y = W H, for W, H ≥ 0, by multiplicative
updates. Σ y is a product of the factors' sums, so only the non-zeros are visited: an iteration
costs 8 · entries · rank operations.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp

from ..._linalg.moments import column_moments
from ..._linalg.operators import project
from ..._linalg.principal import principal_axes
from ..._ops import csr
from ..._ops.devices import beside
from ..._ops.kernel_tiles import nearest
from ..._ops.nonnegative import poisson_steps
from ..._ops.products import multiply, squared_norms
from ..convergence import descend
from ..exemplars import cluster_centers

# The start's clusters need only rough axes.
_START_TOL = 1e-2
# Updates multiply, and so are slow to raise what starts near zero. This share of each component
# starts as the whole table's, varied by up to the second share so that no two are alike.
_BACKGROUND, _JITTER = 0.5, 0.1
_WINDOW = 5
# A row's weights are final once its loss is within this much per count of the least.
_ROW_TOL, _MOST_ROW_STEPS = 2e-4, 1000


def _scaled(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    return values / np.where(by > 0, by, 1).astype(values.dtype)


def _x_log_x(values: np.ndarray) -> float:
    """Summed over the values, where 0 log 0 is 0."""
    return float((values * np.log(values + (values == 0))).sum())


def _in_unit(counts: sp.csr_array) -> tuple[sp.csr_array, float]:
    """The positive entries as multiples of their mean, which keeps products in range; and that."""
    if not counts.data.all():
        counts = csr.select_entries(counts, counts.data > 0)
    unit = float(counts.data.mean(dtype=np.float64)) if counts.nnz else 1.0
    return csr.with_values(counts, counts.data / unit), unit


def _start(
    counts: sp.csr_array, by_column: sp.csr_array, rank: int, rng: np.random.Generator
) -> np.ndarray:
    """Hᵀ from clusters of the rows, found as in latent semantic analysis.

    A start from the SVD of the counts spends its components on long rows and common columns.
    """
    rarity = np.log((counts.shape[0] + 1) / (np.diff(by_column.indptr) + 0.5)).astype(counts.dtype)
    rows = csr.with_values(counts, np.sqrt(counts.data) * rarity[counts.indices])
    rows.data = _scaled(rows.data, np.sqrt(squared_norms(rows)).repeat(np.diff(rows.indptr)))
    moments = column_moments(rows)
    axes = principal_axes(rows, rank, rng, center=True, tol=_START_TOL, moments=moments)
    points = project(rows, axes, moments.means)
    points = _scaled(points, np.sqrt(squared_norms(points))[:, None])
    labels = nearest(points, cluster_centers(points, rank, rng))[0]
    sums = multiply(by_column, np.eye(rank, like=points)[labels])
    jitter = beside(sums, rng.uniform(1 - _JITTER, 1 + _JITTER, sums.shape))
    overall = sums.sum(axis=1, keepdims=True) * jitter
    own, overall = (_scaled(part, part.sum(axis=0)) for part in (sums, overall))
    return ((1 - _BACKGROUND) * own + _BACKGROUND * overall).astype(counts.dtype)


def _iterate(
    counts: sp.csr_array, by_column: sp.csr_array, loadings: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    weights = np.ones((counts.shape[0], loadings.shape[1]), counts.dtype, like=loadings)
    while True:
        poisson_steps(weights, counts, loadings)
        # That step has made Σ y equal to Σ x, so the logarithms are all of the loss.
        yield loadings, max(poisson_steps(loadings, by_column, weights, with_loss=True), 0)


def fit_poisson(
    counts: sp.csr_array, rank: int, steps: Iterable[int], tol: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, bool]:
    """H with rows that sum to 1, the losses on the way, and whether they settled within `steps`."""
    counts, unit = _in_unit(counts)
    by_column = csr.transpose(counts)
    # The loss at rank 1, where rows and columns are independent, is what there is to explain.
    exact = [csr.with_values(each, each.data.astype(np.float64)) for each in (counts, by_column)]
    margins = [csr.reduce_rows(np.add, each) for each in exact]
    cells, total, rows, columns = map(_x_log_x, (exact[0].data, margins[0].sum(), *margins))
    del exact
    energy = 2 * max(cells + total - rows - columns, 0)
    iterates = _iterate(counts, by_column, _start(counts, by_column, rank, rng))
    loadings, losses, settled = descend(iterates, steps, tol, energy, counts.dtype, _WINDOW)
    components = _scaled(loadings, loadings.sum(axis=0, dtype=np.float64)).T
    return components.copy(), losses * unit, settled


def poisson_weights(counts: sp.csr_array, components: np.ndarray) -> tuple[np.ndarray, float]:
    """The best W for a given H, and the loss; columns that H lacks are left out."""
    counts, unit = _in_unit(counts)
    basis = beside(counts, components).T.astype(counts.dtype, order="C")
    weights = np.ones((counts.shape[0], len(components)), counts.dtype, like=basis)
    loss = poisson_steps(weights, counts, basis, _MOST_ROW_STEPS, _ROW_TOL, with_loss=True)
    return weights * unit, max(loss, 0) * unit
