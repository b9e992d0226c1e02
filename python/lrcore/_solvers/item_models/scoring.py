"""Scores from sparse weights, a low-rank part and a prior, all of them linear in the inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import (
    entry_rows,
    from_pairs,
    reduce_rows,
    row_range,
    select_rows,
    spans,
    with_values,
    wrap,
)
from ..._ops.products import multiply, pair_products
from ..._ops.ratings.item_weights import Catalogue, catalogue, sampled_sparse_products, top_blended
from ..._ops.ratings.top_lists import Request, TopLists

# The length of history at which `decay` has no effect.
_PLAIN_HISTORY = 20
# Popularity has at least this weight, to order the items that the model cannot tell apart.
_TIE_BREAK = 1e-7
# Queries are held for this many numbers at a time.
_QUERY_ENTRIES = 1 << 24


def priors(counts: np.ndarray, weight: float = 0) -> np.ndarray:
    """A score for each item by its popularity alone, which is `weight` for the most used."""
    return (counts * ((weight + _TIE_BREAK) / (counts.max() or 1))).astype(np.float32)


def history_scales(totals: np.ndarray, decay: float) -> np.ndarray:
    """How much the low-rank part counts for histories of these lengths."""
    return (np.maximum(totals, 1) / _PLAIN_HISTORY) ** np.float32(-decay)


def folded(rows: sp.csr_array, n_items: int) -> sp.csr_array:
    """Inputs with all copies of an item in its own column: unsorted, and fit only to multiply."""
    if rows.shape[1] == n_items:
        return rows
    return wrap(rows.data, rows.indices % n_items, rows.indptr, (rows.shape[0], n_items))


@dataclass
class ItemModel:
    """Gives a row x the scores x W + c · (x · source_scales) B Bᵀ · target_scales + priors.

    B is the `basis`, which may have no columns, and c is `history_scales` of the sum of x. The
    inputs are the items, or several copies of them side by side.
    """

    weights: sp.csr_array  # inputs × items
    priors: np.ndarray
    basis: np.ndarray  # items × rank
    source_scales: np.ndarray  # per input
    target_scales: np.ndarray
    decay: float = 0

    @classmethod
    def sparse(cls, weights: sp.csr_array, priors: np.ndarray) -> "ItemModel":
        """The model without a low-rank part."""
        n_inputs, n_items = weights.shape
        sources, targets = np.zeros(n_inputs, np.float32), np.zeros(n_items, np.float32)
        return cls(weights, priors, np.empty((n_items, 0), np.float32), sources, targets)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return catalogue(self.basis, self.target_scales, self.priors)

    def _sources(self, rows: sp.csr_array) -> sp.csr_array:
        """What each entry adds to its row's query, in multiples of its item's row of the basis."""
        values = rows.data * self.source_scales[rows.indices]
        if self.decay:
            scales = history_scales(reduce_rows(np.add, rows), self.decay)
            values *= np.repeat(scales, np.diff(rows.indptr))
        return folded(with_values(rows, values), len(self.basis))

    def queries(self, rows: sp.csr_array) -> np.ndarray:
        """Each row's side of the low-rank part."""
        return multiply(self._sources(rows), self.basis)

    def _runs(self, n_rows: int) -> list[slice]:
        return list(spans(n_rows, self.basis.shape[1], _QUERY_ENTRIES))

    def top(self, rows: sp.csr_array, request: Request) -> TopLists:
        """Each row's list."""
        runs = self._runs(rows.shape[0])
        if len(runs) <= 1:
            return top_blended(rows, self.weights, self.queries(rows), self._catalogue, request)
        parts = (
            self.top(row_range(rows, run.start, run.stop), request.for_rows(np.r_[run]))
            for run in runs
        )
        return TopLists(*map(np.concatenate, zip(*parts, strict=True)))

    def pairs(self, matrix: sp.csr_array, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The score of each item for its row of `matrix`. Row −1 is empty, and item −1 scores 0."""
        scores = np.where(items >= 0, self.priors[items], np.float32(0))
        known = np.flatnonzero((rows | items) >= 0)
        distinct, slots = np.unique(rows[known], return_inverse=True)
        order = np.argsort(slots, kind="stable")
        known, slots = known[order], slots[order]
        for run in self._runs(len(distinct)):
            part = slice(*np.searchsorted(slots, [run.start, run.stop]))
            inputs = select_rows(matrix, distinct[run])
            scores[known[part]] += self._pairs(inputs, slots[part] - run.start, items[known[part]])
        return scores

    def _pairs(self, inputs: sp.csr_array, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        shape = (inputs.shape[0], len(self.priors))
        pattern = from_pairs(rows, items, np.ones(len(rows), np.float32), shape)
        keys = entry_rows(pattern) * np.int64(shape[1]) + pattern.indices
        sparse = sampled_sparse_products(pattern, inputs, self.weights)
        dense = pair_products(rows, items, self.queries(inputs), self.basis)
        at = np.searchsorted(keys, rows * np.int64(shape[1]) + items)
        return sparse[at] + dense * self.target_scales[items]

    def contributions(self, row: sp.csr_array, item: int) -> np.ndarray:
        """What each entry of one row adds to the item's score."""
        sparse = select_rows(self.weights, row.indices)[:, [item]].toarray().ravel()
        sources = self._sources(row)
        dense = self.basis[sources.indices] @ self.basis[item] * self.target_scales[item]
        return row.data * sparse + sources.data * dense
