"""Lloyd's k-means, on the kernel tiles with arg-min as their last step."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, from_pairs
from .._ops.kernel_tiles import nearest
from .._ops.products import multiply

# Seeds are drawn in this many rounds, each of which costs one call of the tiles.
_SEEDING_ROUNDS = 8


class Clusters(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float


def cluster_means(rows: Matrix, labels: np.ndarray, count: int) -> tuple[Matrix, np.ndarray]:
    """Each cluster's mean (zero if it is empty) and its size."""
    totals = np.bincount(labels, minlength=count)
    shares = (1 / totals[labels]).astype(rows.dtype)
    averaging = from_pairs(labels, np.arange(len(labels)), shares, (count, len(labels)))
    return averaging @ rows if sp.issparse(rows) else multiply(averaging, rows), totals


def spread_centers(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ seeds, drawn in rounds when they are many. Together they cost one assignment."""
    distances, chosen = np.ones(len(rows)), np.empty(0, int)
    while len(chosen) < count:
        size = min(max(count // _SEEDING_ROUNDS, 1), count - len(chosen))
        picked = draw(distances, size, rng)
        added = nearest(rows, rows[picked])[1]
        distances = np.minimum(distances, added) if len(chosen) else added
        chosen = np.concatenate([chosen, picked])
    return rows[chosen]


def draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` positions, drawn without replacement in proportion to `weights`."""
    keys = weights / rng.standard_exponential(len(weights))
    largest = np.argpartition(-keys, count - 1)[:count]
    return largest[np.argsort(-keys[largest], kind="stable")]


def lloyd(rows: np.ndarray, centers: np.ndarray, iterations: int) -> Clusters:
    """At most `iterations` assignments from `centers`. An empty cluster moves to a far row."""
    previous = np.empty(0, int)
    for iteration in range(iterations):
        labels, distances = nearest(rows, centers)
        if iteration == iterations - 1 or np.array_equal(labels, previous):
            break
        previous = labels
        centers, totals = cluster_means(rows, labels, len(centers))
        if len(empty := np.flatnonzero(totals == 0)):
            # Equal distances are mostly repeated rows, which should get one centre.
            farthest = np.unique(-distances, return_index=True)[1]
            centers[empty] = rows[np.resize(farthest, len(empty))]
    return Clusters(centers, labels, float(distances.mean()))
