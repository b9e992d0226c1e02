"""Similarities between the rows of a ratings matrix, as the kernels take and return them."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..csr import entry_rows, reduce_rows, select_rows, with_values
from .top_lists import Request, TopLists, fill_lists

# Kernels hold a similarity as an int16 multiple of 1 / TOP_LEVEL.
TOP_LEVEL = 32767
# Each thread holds at most this many similarities, 32 MB, that are not stored.
_WORKING_LEVELS = 1 << 24


class Similarity(NamedTuple):
    """Mirrors the C++ struct."""

    queries: sp.csr_array
    columns: sp.csr_array
    own: bool
    recenter: bool
    shrinkage: float

    def levels(self, row: int) -> np.ndarray:
        """One query's similarity to every neighbour."""
        out = np.zeros((1, self.columns.shape[1]), np.int16)
        kernels.similarity_rows(self, np.array([row], np.int32), np.zeros(1, np.int32), out)
        return out[0]

    def top(self, rows: np.ndarray, request: Request) -> TopLists:
        """Lists of the neighbours that are most like these queries."""
        return fill_lists(request, len(rows), partial(kernels.top_similarities, self, rows))

    def shares(self, row: int, neighbors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Splits each neighbour's weight over the row's entries, as they make up its similarity."""
        mine = select_rows(self.queries, np.array([row]))
        shared = select_rows(self.queries, neighbors)[:, mine.indices]
        owners = entry_rows(shared)

        def totals(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values)[owners]

        a, b = mine.data[shared.indices].astype(np.float64), shared.data.astype(np.float64)
        if self.recenter:
            counts = np.diff(shared.indptr)[owners]
            a, b = a - totals(a) / counts, b - totals(b) / counts
        return np.bincount(shared.indices, weights[owners] * a * b / totals(a * b), mine.nnz)


class Neighborhood(NamedTuple):
    """Mirrors the C++ struct."""

    similarity: Similarity
    deviations: np.ndarray
    k: int
    damping: float

    def scores(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        order = np.argsort(rows)
        found, scores = np.empty((2, len(rows)), np.float32)
        rows, columns = (codes[order].astype(np.int32, copy=False) for codes in (rows, columns))
        kernels.neighbor_scores(self, rows, columns, found)
        scores[order] = found
        return scores

    def top_by_users(
        self, rows: np.ndarray, deviations: sp.csr_array, offsets: np.ndarray, request: Request
    ) -> TopLists:
        """Lists for these queries, which are users, by `scores` plus each item's offset."""
        kernel = partial(kernels.top_by_similar_users, self, rows, deviations, offsets)
        return fill_lists(request, len(rows), kernel)

    def top_by_items(
        self, deviations: sp.csr_array, stored: "StoredRows", offsets: np.ndarray, request: Request
    ) -> TopLists:
        """The same where the queries are items, for users with these `deviations`."""
        known = (stored.slots_with(deviations.indices), stored.levels, offsets, _WORKING_LEVELS)
        kernel = partial(kernels.top_by_similar_items, self, deviations, *known)
        return fill_lists(request, deviations.shape[0], kernel)

    def terms(self, row: int, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Everyone with an entry in the column, and what each adds to the pair's score."""
        entries = slice(*self.similarity.columns.indptr[column : column + 2])
        neighbors = self.similarity.columns.indices[entries]
        weights = np.maximum(self.similarity.levels(row)[neighbors], 0).astype(np.float64)
        if len(weights) > self.k:
            cutoff = np.partition(weights, -self.k)[-self.k]
            above, tied = weights > cutoff, weights == cutoff
            weights *= above + tied * (self.k - above.sum()) / tied.sum()
        total = max(weights.sum() + self.damping * TOP_LEVEL, 1)
        return neighbors, weights * self.deviations[entries] / total


class StoredRows:
    """Keeps the costliest rows of similarities that fit in `most_bytes`, each from its first use.

    Threads may fill it at once: they write the same values, and list a row only when it is whole.
    """

    def __init__(self, similarity: Similarity, most_bytes: int) -> None:
        self.similarity = similarity
        n_rows = similarity.queries.shape[0]
        lengths = np.diff(similarity.columns.indptr).astype(np.float32)
        work = with_values(similarity.queries, np.ones_like(similarity.queries.data)) @ lengths
        # Reading a stored row takes about as long as computing one with a sixteenth of its length.
        count = min(np.count_nonzero(work > n_rows / 16), most_bytes // (2 * n_rows))
        self.places, self.slots = np.full((2, n_rows), -1, np.int32)
        self.places[np.argsort(-work)[:count]] = np.arange(count)
        self.levels = np.zeros((count, n_rows), np.int16)

    def slots_with(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in `levels`, or −1, once those of `rows` that have one are stored."""
        wanted = np.zeros(len(self.slots), bool)
        wanted[rows] = True
        missing = np.flatnonzero(wanted & (self.slots != self.places)).astype(np.int32)
        if len(missing):
            kernels.similarity_rows(self.similarity, missing, self.places[missing], self.levels)
            self.slots[missing] = self.places[missing]
        return self.slots.copy()


def constant_rows(ratings: sp.csr_array) -> np.ndarray:
    """Whether each row's entries are all equal."""
    return reduce_rows(np.maximum, ratings) == reduce_rows(np.minimum, ratings)
