"""Recommenders whose score is mean + user bias + item bias + user factors · item factors."""

from abc import abstractmethod
from operator import getitem
from typing import Literal

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import stack_blocks
from ..._ops.csr import transpose
from ..._ops.products import aligned_empty, pair_products, squared_norms
from ..._runtime.backend import kernels
from ...base.estimator import derived
from ..base import Recommender
from .filters import TopLists
from .history import rows_of

Side = Literal["user", "item"]


def grown(array: np.ndarray, n_rows: int) -> np.ndarray:
    """A copy with rows of zeros added."""
    return np.concatenate([array, np.zeros((n_rows - len(array), *array.shape[1:]), array.dtype)])


class FactorRecommender(Recommender):
    """A subclass's `_fit` sets the five attributes below, in the ratings' own units."""

    _state = {
        "global_mean_": "real",
        "user_biases_": "float32[users]",
        "item_biases_": "float32[items]",
        "user_factors_": "float32[users, rank]",
        "item_factors_": "float32[items, rank]",
    }
    global_mean_: float
    user_biases_: np.ndarray
    item_biases_: np.ndarray
    user_factors_: np.ndarray
    item_factors_: np.ndarray

    @abstractmethod
    def _fold_in(
        self, side: Side, rows: sp.csr_array, codes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(factors, biases) that fit these histories, with the other side held fixed.

        `codes` says which users or items the rows belong to; it is None for someone new.
        """

    def _update(self, users: np.ndarray, items: np.ndarray) -> None:
        n_users, n_items = self._history.shape
        # New ids on one side are first seen at zero by the other, so both are solved twice.
        sweeps = 2 if n_items > len(self.item_biases_) or n_users > len(self.user_biases_) else 1
        self.user_factors_ = grown(self.user_factors_, n_users)
        self.item_factors_ = grown(self.item_factors_, n_items)
        self.user_biases_ = grown(self.user_biases_, n_users)
        self.item_biases_ = grown(self.item_biases_, n_items)
        by_user = rows_of(self._history, users)
        by_item = transpose(stack_blocks(getitem, self._history, np.s_[:, items]))

        def solve(side: Side, rows: sp.csr_array, codes: np.ndarray) -> None:
            factors, biases = self._fold_in(side, rows, codes)
            getattr(self, f"{side}_factors_")[codes] = factors
            getattr(self, f"{side}_biases_")[codes] = biases
            self._derived.clear()

        solve("user", by_user, users)
        for _ in range(sweeps):
            solve("item", by_item, items)
            solve("user", by_user, users)

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = pair_products(users, items, self.user_factors_, self.item_factors_)
        user_offsets, item_offsets = self._offsets
        return scores + user_offsets[users] + item_offsets[items]

    @derived
    def _offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and biases in float64, with a last entry that index −1, an unknown id, picks."""
        zero = np.zeros(1)
        users = np.append(self.user_biases_, zero) + self.global_mean_
        return users, np.append(self.item_biases_, zero)

    @derived
    def _item_vectors(self) -> np.ndarray:
        """Item factors, then any item bias as one more column."""
        n_items, rank = self.item_factors_.shape
        if rank and not self.item_biases_.any():
            return np.ascontiguousarray(self.item_factors_)
        vectors = aligned_empty((n_items, rank + 1), np.float32)
        vectors[:, :rank], vectors[:, rank] = self.item_factors_, self.item_biases_
        return vectors

    @derived
    def _item_lengths(self) -> np.ndarray:
        return np.sqrt(squared_norms(self._item_vectors)).astype(np.float32)

    @derived
    def _has_factors(self) -> bool:
        return bool(self.item_factors_.any())

    @derived
    def _unit_items(self) -> np.ndarray:
        factors = self.item_factors_.astype(np.float64)
        norms = np.linalg.norm(factors, axis=1, keepdims=True)
        return (factors / np.where(norms > 0, norms, 1)).astype(np.float32, order="C")

    def _rank_factors(self, factors: np.ndarray, biases: np.ndarray, lists: TopLists) -> None:
        queries = np.ones((len(factors), self._item_vectors.shape[1]), np.float32)
        queries[:, : factors.shape[1]] = factors
        kernels.top_products(queries, self._item_vectors, lists, self._item_lengths)
        np.add(lists.scores, biases[:, None] + self.global_mean_, out=lists.scores)

    def _rank(self, users: np.ndarray, lists: TopLists) -> None:
        self._rank_factors(self.user_factors_[users], self.user_biases_[users], lists)

    def _rank_new(self, history: sp.csr_array, lists: TopLists) -> None:
        self._rank_factors(*self._fold_in("user", history, None), lists)

    def _rank_similar(self, items: np.ndarray, lists: TopLists) -> None:
        if not self._has_factors:
            return super()._rank_similar(items, lists)
        return kernels.top_products(self._unit_items[items], self._unit_items, lists)


def with_ones(factors: np.ndarray) -> np.ndarray:
    return np.column_stack([factors, np.ones(len(factors), np.float32)])
