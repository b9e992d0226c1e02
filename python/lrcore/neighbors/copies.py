"""Equal rows. They are one another's only neighbours, which slows a search and cuts a graph."""

import math

import numpy as np

from .._linalg.robust import sample_rows
from .._ops.csr import Matrix, reduce_rows, spans, with_values
from .._ops.devices import to_host

# Below this many rows, comparing all copies with one another takes no time.
_FEW_ROWS = 2048
# Copies are sought among all rows if this share of a sample are repeats.
_COMMON_SHARE = 0.02


def by_first_appearance(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct key first appears, in order, and each key's number in that order."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts)).astype(np.int32)[numbers]


def _projections(values: np.ndarray, seed: int) -> np.ndarray:
    """A random combination of the bits of each row, modulo 2⁶⁴."""
    words = np.add(values, 0, order="C").view(np.uint32)  # adding turns −0 into 0
    multipliers = np.random.default_rng(seed).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return np.einsum("ij,j->i", words, multipliers)


def _keys(rows: Matrix, seed: int) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return np.concatenate([_projections(rows[span], seed) for span in spans(*rows.shape)])
    # The shift and the product mix each entry's column into its value, and leave 0 as 0.
    values, columns = (_projections(side[:, None], seed) for side in (rows.data, rows.indices + 1))
    terms = (values ^ values >> 32) * (columns ^ columns >> 32 | 1)
    return reduce_rows(np.add, with_values(rows, terms))


def distinct_rows(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The first of each group of equal rows, and each row's group.

    Equal rows, and almost surely no others, agree in two random keys of 64 bits.
    """
    rows = to_host(rows)
    return by_first_appearance(np.column_stack([_keys(rows, 0), _keys(rows, 1)]).view("V16")[:, 0])


def spare_copies(rows: Matrix, enough: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows with fewer than `enough` copies before them, and for each row the place among those
    of itself or else of its last such copy. None if copies are rare."""
    n_rows = rows.shape[0]
    if n_rows < _FEW_ROWS:
        return None
    keys = _keys(to_host(sample_rows(rows, 4 * math.isqrt(n_rows))), 0)
    if len(np.unique(keys)) > (1 - _COMMON_SHARE) * len(keys):
        return None
    groups = distinct_rows(rows)[1]
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    last = np.repeat(np.cumsum(sizes) - sizes + enough - 1, sizes)
    stand_ins = np.empty_like(order)
    stand_ins[order] = order[np.minimum(np.arange(n_rows), last)]
    kept, places = np.unique(stand_ins, return_inverse=True)
    return (kept.astype(np.int32), places) if len(kept) < n_rows else None
