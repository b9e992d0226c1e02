"""Features for the models that predict ratings: they predict a row's factors and its bias."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...._ops.csr import select_rows
from ...._ops.products import multiply
from ...._ops.ratings.side import Side
from ...._ops.ratings.top_lists import Request, TopLists
from ...._solvers.factors import Factors
from ...._solvers.features.ridge import mapped
from ..factors import FactorScorer
from .scorer import FeatureScorer, fading
from .state import Profile

# Chosen on validation rows of three MovieLens sets: the number of ratings at which
# an id has half its weight in the regression, and those at which features count half.
_HALF_WEIGHT, _FACTORS_FADE, _BIAS_FADES = 200, 20, 3


@dataclass
class RatingScorer(FeatureScorer):
    """`linked` flags the ids that a graph has placed, which need no history."""

    base: FactorScorer
    linked: tuple[np.ndarray | bool, ...] = (False, False)

    def learned(self, side: Side, seed: int) -> Profile:
        profile, fit = self.profiles[side], self.base.fold_in.fit
        described, codes = profile.described(self._counts[side], _HALF_WEIGHT)
        to_factors, relevance = described.map_to(fit.vectors[side][codes], seed)
        to_bias, _ = described.map_to(fit.biases[side][codes, None], seed)
        return profile._replace(solution=np.hstack([to_factors, to_bias]), relevance=relevance)

    def _shares(self, side: Side, codes: np.ndarray | slice) -> np.ndarray:
        counts, rank = self._counts[side][codes], self.base.fold_in.fit.vectors[side].shape[1]
        return fading(counts[:, None], np.append(np.full(rank, _FACTORS_FADE), _BIAS_FADES))

    @cached_property
    def _moved(self) -> FactorScorer:
        mean, vectors, biases = self.base.fold_in.fit
        vectors, biases = list(vectors), list(biases)
        for side in Side:
            if profile := self.profiles[side]:
                rows = np.column_stack([vectors[side], biases[side]])
                predicted, has_features = (
                    mapped(profile.rows, profile.solution),
                    profile.has_features,
                )
                described, codes = profile.described(self._counts[side], _HALF_WEIGHT)
                # A history has told how usual its owner is, so only what sets features apart counts.
                usual = multiply(described.weights[None], predicted[codes]) / max(len(codes), 1)
                rows += (predicted - usual) * self._shares(side, np.s_[:]) * has_features[:, None]
                is_new = (
                    has_features & (self._counts[side] == 0) & np.logical_not(self.linked[side])
                )
                rows[is_new] = predicted[is_new]
                vectors[side], biases[side] = rows[:, :-1].copy(), rows[:, -1].copy()
        fold_in = replace(self.base.fold_in, fit=Factors(mean, vectors, biases))
        return FactorScorer(fold_in, self.base.fallback)

    def _worth(self, side: Side, user: int, item: int) -> np.ndarray:
        code, other = side.first((user, item))
        profile, codes = self.profiles[side], np.array([code])
        meets = np.append(self._moved.fold_in.fit.vectors[side.other][other], 1)
        columns = select_rows(profile.rows, codes).indices
        return profile.solution[columns] @ (meets * self._shares(side, codes)[0])

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._moved.predict(users, items)

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        return self._moved.rank(users, request)

    def rank_one(self, user: int, seen: np.ndarray, request: Request) -> TopLists:
        return self._moved.rank_one(user, seen, request)

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        return self._moved.rank_new(history, request)

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists | None:
        return self._moved.rank_similar(items, request)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray | None:
        return self._moved.contributions(user, history, item)

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self._moved.vectors()

    def directions(self) -> np.ndarray | None:
        return self._moved.directions()
