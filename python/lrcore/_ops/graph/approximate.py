"""An approximate neighbour graph of dense rows, in time nearly linear in their number.

The leaves of a few randomly turned k-d trees start the lists, and NN-descent improves them. Both
work on principal coordinates where those hold most of a near pair's distance. The lists are
longer than asked for, and the rows themselves pick the nearest from them.
"""

import math

import numpy as np

from ..._runtime.backend import kernels
from ..._runtime.random import seed_from
from ..products import aligned_empty, multiply
from .exact import TREE_FEATURES, Lists, empty_lists, kd_order
from .sketch import NARROW_ROWS, Sketcher

# The share of a near pair's squared distance that principal coordinates must hold to stand in.
_RESOLVED_SHARE = 0.75
_TREES = 4
_MOST_ROUNDS = 24
# The descent ends once a round has replaced no more than this share of the entries.
_SETTLED_SHARE = 0.02


def approximation_pays(rows: np.ndarray, k: int) -> bool:
    """Whether it beats a tree, and the descent's k² pairs a round beat all pairs."""
    return rows.shape[1] > TREE_FEATURES and len(rows) > 48 * k * max(k, 10)


def _points(rows: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Stand-ins for the rows: float32, and a whole number of registers wide."""
    sketcher = Sketcher(rows, k, rng)
    enough = np.flatnonzero(sketcher.resolved >= _RESOLVED_SHARE)
    if len(enough) and rows.shape[1] > NARROW_ROWS:
        sketcher.keep_stages(int(enough[0]) + 1)
        sketcher.depths = sketcher.depths[-1:]
        values = sketcher.sketch(rows)[:, :-2]
    else:
        values = sketcher.frame.screen(rows)[1]
    points = aligned_empty((len(rows), 16 * math.ceil(values.shape[1] / 16)), np.float32)
    points[:, : values.shape[1]], points[:, values.shape[1] :] = values, 0
    return points


def _random_order(points: np.ndarray, leaf: int, rng: np.random.Generator) -> np.ndarray:
    """A k-d order along 16 directions, each of which joins two random points."""
    ends = points[rng.integers(len(points), size=(2, 16))].astype(np.float64)
    return kd_order(multiply(points, np.linalg.qr((ends[0] - ends[1]).T)[0]), leaf)


def approximate_lists(rows: np.ndarray, k: int, rng: np.random.Generator) -> Lists:
    """Nearly the `k` nearest other rows of each row, with their true squared distances."""
    length = k + max(k // 2, 6)
    leaf = max(64, 2 * length)
    points = _points(rows, k, rng)
    # Near rows that are stored together share the cache.
    order = _random_order(points, leaf, rng)
    points = np.take(
        points, order, axis=0, out=aligned_empty(points.shape, np.float32), mode="clip"
    )
    candidates = empty_lists(len(rows), length, np.float32, 0)
    kernels.join_leaves(points, np.arange(len(rows), dtype=np.int32), leaf, candidates)
    for _ in range(_TREES - 1):
        kernels.join_leaves(points, _random_order(points, leaf, rng), leaf, candidates)
    joined = np.full_like(candidates.indices, -1)
    for _ in range(_MOST_ROUNDS):
        n_replaced = kernels.descend(points, joined, seed_from(rng), candidates)
        if n_replaced <= _SETTLED_SHARE * joined.size:
            break
    lists = empty_lists(len(rows), k, rows.dtype, 0)
    kernels.rank_candidates(rows, order, candidates.indices, lists)
    return lists
