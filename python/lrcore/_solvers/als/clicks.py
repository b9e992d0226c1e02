"""The objective of ImplicitALS: a weighted squared error over all pairs of a user and an item."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import (
    Blocks,
    collect_blocks,
    map_blocks,
    sum_blocks,
    take_rows,
    transpose_blocks,
)
from ..._ops.csr import with_values
from ..._ops.ratings.side import ITEM, USER
from ..._ops.ratings.top_lists import top_products
from ..._runtime.interrupts import long_call
from ..._runtime.progress import progress
from ..biases import row_counts
from ..factors import with_ones
from ..tuning.search import Scale, is_clear, line_search
from ..tuning.validation import RankingJudge, ndcg_loss, search_split
from .alternation import Alternation, Problem
from .graphs import resolved
from .party import Party, RidgeLaw, Settings
from .solver import Choice, Solver

# The rank starts here and doubles. A doubling is kept if it raises NDCG by the first share, and
# after one that raises it by the second there is another: each gains about half of the last.
_FIRST_RANK, _WORTH_KEEPING, _WORTH_DOUBLING = 64, 0.003, 0.03
# Up to this many users and items, a wide rank can fit all that there is, and trials cost little.
_SMALL_CATALOGUE = 1 << 15
# The widest "auto" rank for up to so many users and items. It bounds the time, and then the memory.
_WIDEST_RANKS = {512: _SMALL_CATALOGUE, 256: 1 << 20, 128: 1 << 21}
# Alpha is searched at no more than this rank: its best value changes little beyond it.
_MOST_SEARCHED_RANK = 128
# The "auto" confidence grows as the root of the pairs per interaction, but leaves the interactions
# at least this share of the other pairs' weight. Chosen on the validation rows of nine sets.
_ROOT_SCALE, _LEAST_WEIGHT_SHARE, _SCALE_RANGE = 0.5, 0.025, (1, 50)
# At the highest weight the lists are those of Popular.
_POPULARITY_WEIGHTS = Scale(0.1, 4, 1e-3, 1e4)
# Popularity is worth a search where it reaches this share of the factors' NDCG on its own, or
# where an item has these odds.
_POPULAR_RIVAL, _HIGH_ODDS = 0.5, 0.25
# So many users show any gain over Popular that is worth having, so with them it must be clear.
_TELLING_USERS = 1000
# Longer lists than the usual ten are judged with less noise.
_JUDGED_USERS, _JUDGED_LENGTH = 3000, 20


def usage_odds(user_counts: np.ndarray, item_counts: np.ndarray) -> np.ndarray:
    """The users who have each item over those who lack it: how likely those are to take it next."""
    return (item_counts / (np.count_nonzero(user_counts) - item_counts + 1)).astype(np.float32)


def _extremes(counts: sp.csr_array) -> tuple[float, float]:
    return counts.data.min(initial=np.inf), counts.data.max(initial=0)


def _log_sum(counts: sp.csr_array) -> tuple[float, int]:
    positive = counts.data[counts.data > 0]
    return np.log(positive, out=positive).sum(dtype=np.float64), len(positive)


def _total(weights: sp.csr_array) -> float:
    return weights.data.sum(dtype=np.float64)


class Weighting(NamedTuple):
    """How confidence grows with a count, which is measured in `unit`s."""

    growth: str
    unit: float

    @classmethod
    def of(cls, history: Blocks, growth: Literal["auto", "binary", "log", "linear"]) -> "Weighting":
        """With the geometric mean of these counts as the unit."""
        if growth == "auto":
            least, most = np.transpose(collect_blocks(_extremes, history))
            growth = "log" if least.min() < most.max() else "binary"
        log_sum, n_positive = (0, 0) if growth == "binary" else sum_blocks(_log_sum, history)
        return cls(growth, float(np.exp(log_sum / max(n_positive, 1))))

    def weights(self, counts: sp.csr_array) -> sp.csr_array:
        """The confidence of each interaction, less 1 and up to a factor."""
        if self.growth == "binary":
            return with_values(counts, np.ones_like(counts.data))
        if self.growth == "recent":  # as binary, for counts that are weighted by age
            return with_values(counts, np.minimum(counts.data, 1))
        # The cap keeps the weights' sums and squares within float32.
        weights = np.minimum(counts.data, np.float32(1e12 * self.unit))
        weights /= np.float32(self.unit)
        if self.growth == "log":
            long_call(len(weights), np.log1p, weights, out=weights)
        return with_values(counts, weights)


@dataclass
class ClicksSolver(Solver):
    """`scale` is the mean confidence of an interaction, less 1.

    A score is u·v + `popularity` times the item's `usage_odds`. A search sets that if it is "auto".
    """

    name = "ImplicitALS"
    alphas = Scale(0.3, 1.5, 1e-2, 2)
    trial_sweeps = 2
    weighting: Weighting
    scale: float | Literal["auto"]
    popularity: float | Literal["auto"]

    def typical_rank(self, shape: tuple[int, int]) -> int:
        given = self.options.n_components
        return min(_FIRST_RANK, *shape) if given == "auto" else int(given)

    def scale_for(self, counts: Sequence[np.ndarray]) -> float:
        """`scale` as a number, given each user's and each item's number of interactions."""
        if not isinstance(self.scale, str):
            return float(self.scale)
        cells = np.prod([np.count_nonzero(count) for count in counts])
        sparsity = cells / counts[0].sum()
        scale = max(_ROOT_SCALE * np.sqrt(sparsity), _LEAST_WEIGHT_SHARE * sparsity)
        return float(np.clip(scale, *_SCALE_RANGE))

    def problem(self, history: Blocks) -> Problem:
        weights = map_blocks(self.weighting.weights, history)
        rows = (weights, transpose_blocks(weights))
        counts = [row_counts(side).astype(np.float64) for side in rows]
        # Ids without interactions play no part, however many there are.
        total, sizes = counts[0].sum(), np.array([np.count_nonzero(count) for count in counts])
        scale = self.scale_for(counts)
        # About the spectral norm of a random pattern with these counts and confidences.
        threshold = (1 + scale) * np.sqrt(total / sizes).sum()
        # A row with the mean count has the mean confidence as its ridge, over all pairs. Half of a
        # ridge is constant and half grows with the count, which was best on five validation sets.
        offsets, typical = total / sizes, threshold * (1 + scale * total / sizes.prod())
        users, items = (
            Party(count, RidgeLaw(typical / 2 / offset, offset, 1), None, graph)
            for count, offset, graph in zip(
                counts, offsets, resolved(self.graphs, rows), strict=True
            )
        )
        confidence = scale * total / (sum_blocks(_total, weights) or 1)
        strength = float(threshold**2 / (1 + scale))
        biases = [np.zeros_like(count) for count in counts]
        return Problem(rows, (users, items), biases, 0.0, 1.0, strength, 0, float(confidence))

    def search(self, history: Blocks) -> Choice | None:
        if (split := search_split(history, self.seed)) is None:
            return None
        rank, settings = self.typical_rank(history.shape), self._settings(None)
        fit = self._start(split[0], min(rank, _FIRST_RANK))
        judge = _Judge(fit, RankingJudge(*split, self.seed, _JUDGED_USERS, _JUDGED_LENGTH))
        del split

        def gains_at(settings: Settings) -> np.ndarray:
            fit.sweeps = 0  # each trial is a fresh problem, for which quick sweeps do
            self._try(fit, settings)
            return judge.gains(0 if self.popularity == "auto" else self.popularity)

        gains = gains_at(settings)
        if self.options.n_components == "auto":
            rank, gains = self._grow(fit, gains, lambda: gains_at(settings))
        if not self._is_typical(history.shape) or judge.has_rival(gains):
            fit.rank = min(rank, _MOST_SEARCHED_RANK, *history.shape)
            settings = self._settings(lambda trial: ndcg_loss(gains_at(trial)))
            gains = gains_at(settings) if judge.has_rival(gains) else gains
        if self.popularity == "auto":
            self.popularity = judge.best_popularity(gains)
        return Choice(rank, settings, fit.factors())

    def _is_typical(self, shape: tuple[int, int]) -> bool:
        """Whether these are plain clicks on a large catalogue, for which the ridges are scaled.

        Where they show clear tastes, NDCG is so flat around the typical alpha that a search would
        follow its own noise.
        """
        is_plain = self.weighting.growth == "binary" and self.scale == "auto"
        return is_plain and not self._has_graph and sum(shape) > _SMALL_CATALOGUE

    def _grow(
        self, fit: Alternation, gains: np.ndarray, trial: Callable[[], np.ndarray]
    ) -> tuple[int, np.ndarray]:
        """The rank, which doubles while that pays, and the gains of the last trial.

        The widest is too costly to be tried first.
        """
        shape = fit.problem.rows[USER].shape
        fitting = (rank for rank, most in _WIDEST_RANKS.items() if sum(shape) <= most)
        widest = min(max(fitting, default=_FIRST_RANK), *shape)
        for doublings in progress(itertools.count(), "Choosing the rank", self.options.verbose):
            narrow, wide = fit.rank, min(2 * fit.rank, widest)
            if wide == narrow or (doublings and wide == widest):
                break
            fit.rank = wide
            earlier, gains = gains, trial()
            before, gain = earlier.mean(), gains - earlier
            # A large catalogue mostly wants more, so the judged users' noise must not stop it.
            doubt = gain.std() / len(gain) ** 0.5 if sum(shape) > _SMALL_CATALOGUE else 0
            if gain.mean() + doubt <= _WORTH_DOUBLING * before:
                return wide if gain.mean() > _WORTH_KEEPING * before else narrow, gains
        return wide, gains


class _Judge:
    """Ranks a sample of users by a fit's present factors and some weight on popularity."""

    def __init__(self, fit: Alternation, ranking: RankingJudge) -> None:
        self.fit, self.ranking = fit, ranking
        self.odds = usage_odds(*(party.counts for party in fit.parties))
        ones = np.ones((len(ranking.users), 1), np.float32, like=self.odds)
        self.popular = ranking.gains(top_products(ones, self.odds[:, None], ranking.request))

    def gains(self, popularity: float) -> np.ndarray:
        """Each user's NDCG."""
        users = map_blocks(attrgetter("factors"), self.fit.blocks[USER])
        queries, vectors = take_rows(users, self.ranking.users), self.fit.gathered(ITEM)[0]
        if popularity:
            queries = with_ones(queries)
            vectors = np.column_stack([vectors, np.float32(popularity) * self.odds])
        return self.ranking.gains(top_products(queries, vectors, self.ranking.request))

    def has_rival(self, gains: np.ndarray) -> bool:
        """Whether popularity on its own comes near these gains, or may do so for some item."""
        is_near = self.popular.mean() > _POPULAR_RIVAL * gains.mean()
        return bool(is_near or self.odds.max() > _HIGH_ODDS)

    def best_popularity(self, plain: np.ndarray) -> float:
        """A weight, given the gains without one. It and the factors count only on evidence."""
        if not self.has_rival(plain):
            return 0.0
        weight = line_search(lambda x: ndcg_loss(self.gains(x)), _POPULARITY_WEIGHTS)
        gains = self.gains(weight)
        over = gains - self.popular
        if is_clear(-over) or (len(over) >= _TELLING_USERS and not is_clear(over)):
            return _POPULARITY_WEIGHTS.highest
        return weight if is_clear(gains - plain) or self.popular.mean() > plain.mean() else 0.0
