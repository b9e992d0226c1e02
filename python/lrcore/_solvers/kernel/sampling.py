"""Ways to choose landmarks. Each takes (problem, count, rng) and returns at most `count`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, take_rows
from ..._linalg.qr import extend_basis
from ..._linalg.robust import lower_median
from ..._linalg.whitening import rounding_level
from ..._ops import lapack
from ..._ops.csr import Matrix, densified, spans, with_values, wrap
from ..._ops.devices import beside, to_host
from ..._ops.kernel_tiles import accept_proposals, nearest
from ..._ops.products import multiply, row_major, squared_norms
from ..kmeans import cluster_means, draw, lloyd, spread_centers
from .functions import FLOAT64, FeatureMap, Kernel, PrecomputedKernel

# Samplers that look at a pool of rows take this many per landmark, within this many entries.
_POOL_PER_LANDMARK = 32
_POOL_ENTRIES = 1 << 24
_ADAPTIVE_ROUNDS = 20  # as in the paper
_PROPOSAL_BLOCK = 160  # proposals whose kernel matrix is formed at once
# Landmarks need only be spread well, so k-means gets a coarse view of the rows and few steps.
_SKETCH_WIDTH = 64
_LLOYD_ITERATIONS = 3
# On so few rows, each round of k-means costs more in calls than it gains in error.
_SMALL_POOL = 1024


class Problem(NamedTuple):
    """The kernel matrix of `rows`, which may be anywhere, and its diagonal on the host."""

    kernel: Kernel
    rows: Blocks
    dtype: np.dtype
    diagonal: np.ndarray

    def at(self, indices: np.ndarray) -> "Landmarks":
        return Landmarks(take_rows(self.rows, indices), indices)


class Landmarks(NamedTuple):
    """`indices` are their row numbers, where they are rows of the data."""

    points: Matrix
    indices: np.ndarray | None = None


def _subset(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    n_rows = len(problem.diagonal)
    return rng.choice(n_rows, count, replace=False) if count < n_rows else np.arange(n_rows)


def _pool_size(count: int, width: int) -> int:
    return max(min(_POOL_PER_LANDMARK * count, _POOL_ENTRIES // width), 4 * count)


def uniform(problem: Problem, count: int, rng: np.random.Generator) -> Landmarks:
    return problem.at(_subset(problem, count, rng))


def adaptive(
    problem: Problem, count: int, rng: np.random.Generator, greedy: bool = False
) -> Landmarks:
    """Rounds of columns, by the squared norm of their part outside the chosen columns' span."""
    if isinstance(problem.kernel, PrecomputedKernel):
        pool, columns = np.arange(len(problem.diagonal)), problem.kernel.values
    else:
        probes = uniform(problem, max(2 * count, 256), rng).points
        pool = _subset(problem, _pool_size(max(count, 128), probes.shape[0]), rng)
        columns = problem.kernel.matrix(problem.at(pool).points, probes, problem.dtype)

    def over_columns(measure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        chunks = (row_major(densified(columns[span]), FLOAT64) for span in spans(*columns.shape))
        return np.concatenate([squared_norms(measure(chunk)) for chunk in chunks])

    norms = over_columns(lambda chunk: chunk)
    # Once every column is explained, this floor leaves a choice among those not yet chosen.
    floor = max(1e-14 * norms.max(), 1e-200)
    basis, chosen = np.empty((columns.shape[1], 0)), np.empty(0, int)
    for size in map(len, np.array_split(np.arange(count), min(_ADAPTIVE_ROUNDS, count))):
        weights = np.maximum(norms, floor)
        weights[chosen] = 0
        picked = np.argsort(-weights, kind="stable")[:size] if greedy else draw(weights, size, rng)
        chosen = np.concatenate([chosen, picked])
        if len(chosen) < min(count, len(basis)):
            added = extend_basis(basis, row_major(densified(columns[picked]).T, FLOAT64), rng)
            norms -= over_columns(lambda chunk, added=added: multiply(chunk, added))  # type: ignore[misc]
            basis = np.hstack([basis, added])
    return problem.at(pool[chosen])


def rpcholesky(problem: Problem, count: int, rng: np.random.Generator) -> Landmarks:
    """Each landmark is drawn in proportion to the diagonal that those before it leave.

    Rows are proposed from upper bounds on that residual, and accepted with the ratio of the
    residual to its bound. Only proposals are evaluated, so no n × c factor is kept.
    """
    kernel, diagonal = problem.kernel, problem.diagonal
    noise = rounding_level(problem.dtype)
    bounds = np.maximum(diagonal, 0)
    chosen, inverse = np.empty(0, int), np.zeros((count, count))
    n_proposals, failures = _PROPOSAL_BLOCK, 0
    most_proposals = max(min(_POOL_ENTRIES // 2 // row_entries(problem.rows), 1 << 17), 1024)

    def tighten(indices: np.ndarray, residuals: np.ndarray) -> None:
        bounds[indices] = np.where(residuals > noise * diagonal[indices], residuals, 0)

    while len(chosen) < count and failures < 3 and bounds.any():
        proposals = rng.choice(len(bounds), n_proposals, p=bounds / bounds.sum())
        thresholds = rng.random(n_proposals) * bounds[proposals]
        thresholds = np.maximum(thresholds, noise * diagonal[proposals])
        done = len(chosen)
        if done:
            points, whitening = problem.at(chosen).points, inverse[:done, :done]
            distinct = np.unique(proposals)
            screen = FeatureMap(kernel, points, problem.dtype, whitening, lower=True)
            explained = to_host(screen.scan(problem.at(distinct).points).norms)
            tighten(distinct, diagonal[distinct] - explained)
        survivors = np.flatnonzero(bounds[proposals] > thresholds)
        n_proposals = min(n_proposals * _PROPOSAL_BLOCK // max(len(survivors), 8), most_proposals)
        n_proposals = max(n_proposals, _PROPOSAL_BLOCK)
        survivors = survivors[:_PROPOSAL_BLOCK]
        if not len(survivors):
            continue
        block = problem.at(proposals[survivors]).points
        residual, known = to_host(kernel.matrix(block, block)), np.empty((len(survivors), 0))
        if done:
            exactly = FeatureMap(kernel, points, FLOAT64, whitening, lower=True)
            known = to_host(exactly.transform(block))
            residual -= known @ known.T
        accepted, factor = accept_proposals(residual, thresholds[survivors], count - done)
        tighten(proposals[survivors], residual.diagonal() - squared_norms(factor.T))
        # A survivor is refused first in its block only where its residual is rounding noise.
        failures = 0 if accepted else failures + 1
        if accepted:
            chosen = np.concatenate([chosen, proposals[survivors[accepted]]])
            bounds[chosen] = 0
            corner = lapack.invert_lower(factor[:, accepted].T)
            inverse[done : len(chosen), :done] = -corner @ multiply(
                known[accepted], inverse[:done, :done]
            )
            inverse[done : len(chosen), done : len(chosen)] = corner
    return problem.at(chosen if len(chosen) else np.zeros(1, int))


def row_entries(rows: Blocks) -> int:
    """How many values a row stores, on average."""
    return rows.nnz // max(rows.shape[0], 1) + 1 if sp.issparse(rows) else rows.shape[1]


def _sketch(sample: Matrix, rng: np.random.Generator) -> np.ndarray:
    """Centred float32 coordinates of `sample` in a few dimensions that roughly keep distances."""
    if sample.shape[1] > _SKETCH_WIDTH:
        if isinstance(sample, sp.csr_array) and sample.shape[1] > 1 << 15:
            used, columns = np.unique(sample.indices, return_inverse=True)
            shape = (sample.shape[0], max(len(used), 1))
            sample = wrap(sample.data, columns.astype(np.int32), sample.indptr, shape)
        signs = rng.integers(2, size=(sample.shape[1], _SKETCH_WIDTH)) * 2.0 - 1
        sample = multiply(sample, beside(sample, signs))
    sample = densified(sample)
    # An outlier would drag a mean away from the other rows, whose distances would then cancel.
    centred = sample - lower_median(sample[:: len(sample) // 32 + 1])
    return (centred / (abs(centred).max() or 1)).astype(np.float32, copy=False)


def _quick_clusters(sketch: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Labels of the nearest seeds, of which half are uniform and half lie far from those."""
    seeds = beside(sketch, rng.choice(len(sketch), count - count // 2, replace=False))
    far = draw(nearest(sketch, sketch[seeds])[1], count // 2, rng)
    return nearest(sketch, sketch[np.append(seeds, far)])[0]


def kmeans(problem: Problem, count: int, rng: np.random.Generator) -> Landmarks:
    """The means of clusters that k-means finds in a sketch of a sample of the rows."""
    if not problem.kernel.takes_points:
        raise ValueError("sampling='kmeans' needs the data itself, not a precomputed kernel")
    pool = np.sort(_subset(problem, _pool_size(count, row_entries(problem.rows)), rng))
    sample = problem.at(pool).points
    is_sparse = sp.issparse(sample)
    if isinstance(sample, sp.csr_array):
        sample = with_values(sample, sample.data.astype(problem.dtype, copy=False))
    else:
        sample = sample.astype(problem.dtype, copy=False)
    sketch = _sketch(sample, rng)
    if len(pool) > _SMALL_POOL:
        labels = lloyd(sketch, spread_centers(sketch, count, rng), _LLOYD_ITERATIONS).labels
    else:
        labels = _quick_clusters(sketch, count, rng)
    # Only SciPy multiplies two sparse matrices.
    means, sizes = cluster_means(
        *(to_host((sample, labels)) if is_sparse else (sample, labels)), count
    )
    return Landmarks(beside(sketch, means[np.flatnonzero(sizes)]))


SAMPLERS: dict[str, Callable[[Problem, int, np.random.Generator], Landmarks]] = {
    "uniform": uniform,
    "adaptive": adaptive,
    "greedy": partial(adaptive, greedy=True),
    "rpcholesky": rpcholesky,
    "kmeans": kmeans,
}
