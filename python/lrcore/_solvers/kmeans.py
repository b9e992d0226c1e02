"""Lloyd's k-means, on the kernel tiles with arg-min as their last step."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, transpose, with_values, wrap
from .._ops.devices import beside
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
    starts = np.arange(len(labels) + 1, dtype=np.int32, like=labels)
    ones = np.ones(len(labels), rows.dtype, like=labels)
    members = transpose(wrap(ones, labels.astype(np.int32), starts, (len(labels), count)))
    totals = np.diff(members.indptr)
    averaging = with_values(members, (1 / totals[labels[members.indices]]).astype(rows.dtype))
    return averaging @ rows if sp.issparse(rows) else multiply(averaging, rows), totals


def _first_to_ring(weights: np.ndarray, clocks: np.ndarray, count: int) -> np.ndarray:
    """The `count` positions whose exponential `clocks` end first, if each runs at its weight."""
    keys = weights / clocks
    largest = np.argpartition(-keys, count - 1)[:count]
    return largest[np.argsort(-keys[largest], kind="stable")]


def draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` positions, drawn without replacement in proportion to `weights`."""
    return _first_to_ring(weights, beside(weights, rng.standard_exponential(len(weights))), count)


def spread_centers(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ seeds, drawn in rounds when they are many. Together they cost one assignment."""
    step = max(count // _SEEDING_ROUNDS, 1)
    sizes = [min(step, count - done) for done in range(0, count, step)]
    clocks = beside(rows, rng.standard_exponential((len(sizes), len(rows))))
    distances, chosen = np.ones(len(rows), like=rows), []
    for turn, size in enumerate(sizes):
        chosen.append(rows[_first_to_ring(distances, clocks[turn], size)])
        added = nearest(rows, chosen[-1])[1]
        distances = np.minimum(distances, added) if turn else added
    return np.vstack(chosen)


def lloyd(rows: np.ndarray, centers: np.ndarray, iterations: int) -> Clusters:
    """At most `iterations` assignments from `centers`. An empty cluster moves to a far row."""
    previous = np.empty(0, int, like=rows)
    for iteration in range(iterations):
        labels, distances = nearest(rows, centers)
        if iteration == iterations - 1 or np.array_equal(labels, previous):
            break
        previous = labels
        centers, totals = cluster_means(rows, labels, len(centers))
        if len(empty := np.flatnonzero(totals == 0)):
            # Equal distances are mostly repeated rows, which should get one centre.
            order = np.argsort(-distances, kind="stable")
            farthest = order[np.searchsorted(-distances[order], np.unique(-distances))]
            centers[empty] = rows[farthest[np.arange(len(empty), like=rows) % len(farthest)]]
    return Clusters(centers, labels, float(distances.mean()))
