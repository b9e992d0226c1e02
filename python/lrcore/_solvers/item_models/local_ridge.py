"""Sparse weights from one small ridge regression per target.

With inputs X, targets Y and row weights D, target t keeps the k inputs S that have the largest
scaled entries in column t of XᵀD Y, and gets the weights (X_SᵀD X_S + diag(ridges_S))⁻¹ X_SᵀD Y_t.
With k as large as the inputs are many, that is the full regression. A target costs k³/3 operations
and its share of a few passes over XᵀD X. That matrix is held only where the inputs are few, or on
a device.

After Steck (2019), Markov random fields for collaborative filtering.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import (
    as_csr,
    entry_rows,
    from_pairs,
    select_entries,
    select_rows,
    transpose,
    with_values,
    wrap,
)
from ..._ops.devices import HOST, require_room, to_device, to_host
from ..._ops.ratings.item_weights import whole_gram
from ..._ops.ratings.local_ridge import (
    local_grams,
    local_solves,
    solves_within_gram,
    strongest_of_gram,
    strongest_products,
)
from ..._runtime.progress import progress

# Gram matrices are held for this many numbers at a time, or for a few per stored input if that is
# more: the number of passes then does not grow with the data.
_LEAST_GRAM_ENTRIES, _GRAM_ENTRIES_PER_INPUT = 1 << 26, 6
# Sources are chosen by their product times this power of their popularity: a flat optimum.
PREFERENCE_POWER = -0.4
# By default, targets × neighbours³ is this much: a few seconds' work. On validation rows, more than
# 150 neighbours added nothing among 40,000 items, 100 lost 0.2% of the recall, and 300 did as well
# as all among 3,700.
_FEWEST_NEIGHBORS, _MOST_NEIGHBORS, _SOLVE_WORK = 50, 300, 1.2e11


def affordable_neighbors(n_targets: int) -> int:
    """The default number of sources for each of this many targets."""
    return int(np.clip(np.cbrt(_SOLVE_WORK / n_targets), _FEWEST_NEIGHBORS, _MOST_NEIGHBORS))


def scaled(
    matrix: sp.csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> sp.csr_array:
    """diag(rows) @ matrix @ diag(columns), in the dtype of `matrix`."""
    values = matrix.data
    if rows is not None:
        values = values * np.repeat(rows.astype(values.dtype), np.diff(matrix.indptr))
    if columns is not None:
        values = values * columns.astype(values.dtype, copy=False)[matrix.indices]
    return with_values(matrix, values)


def with_columns(weights: sp.csr_array, targets: np.ndarray, new: sp.csr_array) -> sp.csr_array:
    """`weights`, inputs × targets, with these targets' columns replaced by the rows of `new`."""
    is_kept = np.ones(weights.shape[1], bool)
    is_kept[targets] = False
    added = from_pairs(new.indices, targets[entry_rows(new)], new.data, weights.shape)
    return as_csr(select_entries(weights, is_kept[weights.indices]) + added)


def only_into(targets: np.ndarray, weights: sp.csr_array, n_targets: int) -> sp.csr_array:
    """Inputs × targets, in which only these targets have weights: the rows of `weights`."""
    nothing = sp.csr_array((weights.shape[1], n_targets), dtype=np.float32)
    return with_columns(nothing, targets, weights)


def _room(n_entries: int) -> int:
    return max(_LEAST_GRAM_ENTRIES, _GRAM_ENTRIES_PER_INPUT * n_entries)


def most_targets(n_neighbors: int, n_entries: int) -> int:
    """How many targets' Gram matrices one pass has room for, with this many stored inputs."""
    return max(2 * _room(n_entries) // (n_neighbors * (n_neighbors + 1)), 1)


class Regressions(NamedTuple):
    """The data, as float32 CSR matrices. Weights come back with a row per target."""

    inputs: sp.csr_array  # X, rows × inputs
    by_input: sp.csr_array  # XᵀD
    by_target: sp.csr_array  # YᵀD
    preference: np.ndarray  # per input, what its products are scaled by when sources are chosen
    n_neighbors: int
    device: str = HOST  # only for targets that are the inputs

    @classmethod
    def among(
        cls,
        clicks: sp.csr_array,
        row_weights: np.ndarray | None,
        preference: np.ndarray,
        n_neighbors: int,
        device: str = HOST,
    ) -> "Regressions":
        """Each column of `clicks` on the others."""
        by_item = transpose(scaled(clicks, row_weights))
        return cls(clicks, by_item, by_item, preference, n_neighbors, device)

    @property
    def most_targets(self) -> int:
        """How many targets' Gram matrices fit in the room that one pass has."""
        return most_targets(self._count, self.inputs.nnz)

    def solve(self, targets: np.ndarray, ridges: np.ndarray, verbose: bool = False) -> sp.csr_array:
        """The weights of these targets, given a ridge per input."""
        if self._holds_gram(len(targets)):
            return self._solver_with_gram(targets)(ridges)
        sources, products = self._sources(targets)
        passes = local_grams(self.by_input, self.inputs, sources, self.most_targets)
        for _ in progress(range(0, len(targets), self.most_targets), "Regressing items", verbose):
            run, grams = next(passes)
            products[run] = local_solves(grams, sources[run], products[run], ridges)
        return self._matrix(sources, products)

    def solver(self, targets: np.ndarray) -> Callable[[np.ndarray], sp.csr_array]:
        """`solve` as a function of the ridges alone, for about `most_targets` targets at most."""
        if self._holds_gram(len(targets)):
            return self._solver_with_gram(targets)
        sources, products = self._sources(targets)
        ((_, grams),) = local_grams(self.by_input, self.inputs, sources, len(targets))
        return lambda ridges: self._matrix(sources, local_solves(grams, sources, products, ridges))

    @property
    def _count(self) -> int:
        return min(self.n_neighbors, self.inputs.shape[1])

    def _holds_gram(self, n_targets: int) -> bool:
        """Whether the whole Gram matrix has room, and is smaller than the targets' own."""
        room = min(_room(self.inputs.nnz), n_targets * self._count**2 // 2)
        return self.device != HOST or self.inputs.shape[1] ** 2 <= room

    def _solver_with_gram(self, targets: np.ndarray) -> Callable[[np.ndarray], sp.csr_array]:
        size, device = self.inputs.shape[1], self.device
        require_room(device, 4 * size**2, f"the Gram matrix of {size:,} items")
        gram = whole_gram(*to_device((self.by_input, self.inputs), device), np.float32)
        if self.by_target is self.by_input:
            choice = to_device((self.preference.astype(np.float32), targets), device)
            found = strongest_of_gram(gram, *choice, self._count)
        else:
            found = self._sources(targets)
        sources = to_host(found[0])
        return lambda ridges: self._matrix(
            sources, to_host(solves_within_gram(gram, *found, to_device(ridges, device)))
        )

    def _sources(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Where the targets are the inputs, none may predict itself.
        skipped = targets if self.by_target is self.by_input else np.full(len(targets), -1)
        rows, preference = select_rows(self.by_target, targets), self.preference.astype(np.float32)
        return strongest_products(rows, self.inputs, preference, skipped, self._count)

    def _matrix(self, sources: np.ndarray, weights: np.ndarray) -> sp.csr_array:
        found = sources >= 0
        indptr = np.append(0, np.count_nonzero(found, axis=1).cumsum()).astype(np.int32)
        return wrap(weights[found], sources[found], indptr, (len(sources), self.inputs.shape[1]))
