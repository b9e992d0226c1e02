"""What factor models share: the names of their fitted state, and how they score."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import scipy.sparse as sp

from ..._ops.products import aligned_empty, pair_products, unit_rows
from ..._ops.ratings.side import ITEM, USER
from ..._ops.ratings.top_lists import (
    NO_ITEMS,
    Request,
    Rounded,
    TopLists,
    top_of_rounded,
    top_products,
)
from ..._solvers.factors import Factors, FoldIn, with_ones
from ...base.estimator import Estimator
from .scorer import Scorer

FACTOR_STATE = {
    "global_mean_": "real",
    "user_factors_": "float32[users, rank]",
    "item_factors_": "float32[items, rank]",
    "user_biases_": "float32[users]",
    "item_biases_": "float32[items]",
}


def factors_of(model: Estimator) -> Factors:
    """The attributes of `FACTOR_STATE`, as solvers take them."""
    mean, *arrays = (getattr(model, name) for name in FACTOR_STATE)
    return Factors(mean, arrays[:2], arrays[2:])


def keep_factors(model: Estimator, fit: Factors) -> None:
    """Sets the attributes of `FACTOR_STATE`."""
    model.__dict__.update(zip(FACTOR_STATE, (fit.mean, *fit.vectors, *fit.biases), strict=True))


@dataclass
class FactorScorer(Scorer):
    """Scores by `fold_in.fit`. A pair with an unknown id scores `fallback`, or else its biases."""

    fold_in: FoldIn
    fallback: float | None = None

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = pair_products(users, items, *self.fold_in.fit.vectors)
        scores = scores + self._offsets[USER][users] + self._offsets[ITEM][items]
        if self.fallback is not None:
            scores[(users | items) < 0] = self.fallback
        return scores

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        factors, offsets = self._users
        return top_products(factors[users], self._catalogue, request).shifted(offsets[users])

    def rank_one(self, user: int, seen: np.ndarray, request: Request) -> TopLists:
        factors, offsets = self._users
        return top_of_rounded(
            factors[user : user + 1], offsets.item(user), seen, self._catalogue, request
        )

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        factors, biases = self.fold_in.solve(USER, history, None)
        query = np.ascontiguousarray(factors, np.float32)
        offset = float(biases[0] + self.fold_in.fit.mean)
        return top_of_rounded(query, offset, NO_ITEMS, self._catalogue, request)

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists | None:
        if self._unit_items is None:
            return None
        return top_products(self._unit_items[items], self._unit_catalogue, request)

    def rank_one_similar(self, item: int, itself: np.ndarray, request: Request) -> TopLists | None:
        if self._unit_items is None:
            return None
        query = self._unit_items[item : item + 1]
        return top_of_rounded(query, 0.0, itself, self._unit_catalogue, request)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray | None:
        return self.fold_in.contributions(user, history, item)

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        mean, (users, items), (user_biases, item_biases) = self.fold_in.fit
        if mean or user_biases.any() or item_biases.any():
            users = np.column_stack([with_ones(users), user_biases + np.float32(mean)])
            return users, with_ones(np.column_stack([items, item_biases]))
        return users.copy(), items.copy()

    def directions(self) -> np.ndarray | None:
        return self._unit_items

    @cached_property
    def _offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and biases in float64, with a last entry that index −1, an unknown id, picks."""
        users, items = (np.append(biases, np.zeros(1)) for biases in self.fold_in.fit.biases)
        return users + self.fold_in.fit.mean, items

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        """Item factors, then any item bias as one more column."""
        factors, biases = self.fold_in.fit.vectors[ITEM], self.fold_in.fit.biases[ITEM]
        n_items, rank = factors.shape
        if rank and not biases.any():
            return np.ascontiguousarray(factors)
        vectors = aligned_empty((n_items, rank + 1), np.float32)
        vectors[:, :rank], vectors[:, rank] = factors, biases
        return vectors

    @cached_property
    def _users(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' factors, and what is added to all of a user's scores."""
        fit = self.fold_in.fit
        return np.ascontiguousarray(fit.vectors[USER], np.float32), fit.biases[USER] + fit.mean

    @cached_property
    def _catalogue(self) -> Rounded:
        return Rounded.of(self._item_vectors)

    @cached_property
    def _unit_catalogue(self) -> Rounded:
        return Rounded.of(cast(np.ndarray, self._unit_items))

    @cached_property
    def _unit_items(self) -> np.ndarray | None:
        factors = self.fold_in.fit.vectors[ITEM]
        return unit_rows(factors) if factors.any() else None
