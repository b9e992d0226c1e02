"""Features for the models that predict ratings: they predict a row's factors and its bias."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...._ops.csr import select_entries, select_rows, transpose, with_values
from ...._ops.products import multiply
from ...._ops.ratings.side import USER, Side
from ...._ops.ratings.top_lists import Request, TopLists
from ...._solvers.biases import row_counts
from ...._solvers.factors import Factors, with_ones
from ...._solvers.features.ridge import mapped
from ..factors import FactorScorer
from .scorer import FeatureScorer, fading
from .state import Profile

# The number of ratings at which an id has half its weight in the regression. It was chosen on
# validation rows of three MovieLens sets, and is high since errors are counted per rating.
_HALF_WEIGHT = 200
# An offset from so many ratings counts half. On those sets, 3 to 30 did about as well.
_OFFSET_RIDGE = 5
_SHRINKAGES = 2.0 ** np.arange(-3, 7)


def _shrinkage(counts: np.ndarray, rows: np.ndarray, predicted: np.ndarray) -> float:
    """The k for which rows fitted to n ratings are most like n / (n + k) times their prediction."""
    rows, predicted = (one - one.mean(axis=0, dtype=np.float64) for one in (rows, predicted))
    products, squares = (rows * predicted).sum(axis=1), np.square(predicted).sum(axis=1)
    kept = 1 - fading(counts, _SHRINKAGES[:, None])
    fits = (kept * products).sum(axis=1) / np.sqrt((kept**2 * squares).sum(axis=1) + 1e-300)
    return _SHRINKAGES[fits.argmax()]


@dataclass
class RatingScorer(FeatureScorer):
    """A short history leaves its row shrunk towards 0, and the prediction makes up the shortfall.

    A profile's `gain` holds the shrinkage of the factors and of the bias. `linked` flags the ids
    that a graph has placed, which need no history.
    """

    base: FactorScorer
    linked: tuple[np.ndarray | bool, ...] = (False, False)

    def learned(self, side: Side, seed: int) -> Profile:
        profile, fit = self.profiles[side], self.base.fold_in.fit
        described, codes = profile.described(self._counts[side], _HALF_WEIGHT)
        targets = (fit.vectors[side][codes], fit.biases[side][codes, None])
        maps, (relevance, _) = zip(*(described.map_to(one, seed) for one in targets), strict=True)
        gain = [
            _shrinkage(self._counts[side][codes], one, mapped(described.rows, solution))
            for one, solution in zip(targets, maps, strict=True)
        ]
        return profile._replace(solution=np.hstack(maps), relevance=relevance, gain=np.array(gain))

    def _shares(self, side: Side) -> np.ndarray:
        """How much of its predicted factors, and of its predicted bias, each row lacks."""
        profile, counts = self.profiles[side], self._counts[side]
        described, codes = profile.described(counts, _HALF_WEIGHT)
        kept = 1 - fading(counts[:, None], profile.gain)
        usual = np.average(kept[codes], 0, described.weights) if len(codes) else 1
        shares = np.maximum(1 - kept / usual, 0) * profile.has_features[:, None]
        return np.repeat(shares, [profile.solution.shape[1] - 1, 1], axis=1)

    def _is_foretold(self, side: Side) -> np.ndarray:
        """Flags the ids whose rows come from their features alone."""
        is_idle = (self._counts[side] == 0) & np.logical_not(self.linked[side])
        return self.profiles[side].has_features & is_idle

    @cached_property
    def _moved(self) -> FactorScorer:
        mean, vectors, biases = self.base.fold_in.fit
        vectors, biases = list(vectors), list(biases)
        for side in Side:
            if profile := self.profiles.get(side):
                rows = np.column_stack([vectors[side], biases[side]])
                predicted, counts = mapped(profile.rows, profile.solution), self._counts[side]
                described, codes = profile.described(counts, _HALF_WEIGHT)
                # A history tells how usual its owner is, so only what features set apart counts.
                usual = np.average(predicted[codes], 0, described.weights) if len(codes) else 0
                rows += (predicted - usual) * self._shares(side)
                rows[self._is_foretold(side)] = predicted[self._is_foretold(side)]
                vectors[side], biases[side] = rows[:, :-1].copy(), rows[:, -1].copy()
        fold_in = replace(self.base.fold_in, fit=Factors(mean, vectors, biases))
        return FactorScorer(fold_in, self.base.fallback)

    def _offsets(self, side: Side) -> np.ndarray:
        """For each id of the other side, how far its ratings lie above what features predict.

        People rate what suits them, so those who rate an item like it more than others with their
        features would. A fitted row knows that, and a predicted one does not.
        """
        profile, (mean, vectors, biases) = self.profiles[side], self._moved.fold_in.fit
        ratings = transpose(self.history) if side == USER else self.history
        ratings = select_entries(ratings, profile.has_features[ratings.indices])
        pattern, counts = with_values(ratings, np.ones_like(ratings.data)), row_counts(ratings)
        sums = multiply(pattern, mapped(profile.rows, profile.solution))
        expected = (sums * with_ones(vectors[side.other])).sum(axis=1)
        expected = expected + counts * (mean + biases[side.other].astype(np.float64))
        return (ratings.sum(axis=1, dtype=np.float64) - expected) / (counts + _OFFSET_RIDGE)

    @cached_property
    def _whole(self) -> FactorScorer:
        """`_moved`, with a further factor for each side: its new ids meet those offsets."""
        fit = self._moved.fold_in.fit
        columns = [[one] for one in fit.vectors]
        for side in self.profiles:
            is_foretold, other = self._is_foretold(side), np.zeros(len(fit.biases[side.other]))
            columns[side].append(is_foretold[:, None])
            columns[side.other].append(
                (self._offsets(side) if is_foretold.any() else other)[:, None]
            )
        fit = fit._replace(vectors=[np.hstack(one, dtype=np.float32) for one in columns])
        return FactorScorer(replace(self.base.fold_in, fit=fit), self.base.fallback)

    def _worth(self, side: Side, user: int, item: int) -> np.ndarray:
        profile, (code, other) = self.profiles[side], side.first((user, item))
        meets = np.append(self._moved.fold_in.fit.vectors[side.other][other], 1)
        columns = select_rows(profile.rows, np.array([code])).indices
        return profile.solution[columns] @ (meets * self._shares(side)[code])

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._whole.predict(users, items)

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        return self._whole.rank(users, request)

    def rank_one(self, user: int, seen: np.ndarray, request: Request) -> TopLists:
        return self._whole.rank_one(user, seen, request)

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        return self._moved.rank_new(history, request)

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists | None:
        return self._moved.rank_similar(items, request)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray | None:
        return self._moved.contributions(user, history, item)

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self._whole.vectors()

    def directions(self) -> np.ndarray | None:
        return self._moved.directions()
