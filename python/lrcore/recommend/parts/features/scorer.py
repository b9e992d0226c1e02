"""What a scorer with features does in the same way for ratings and for clicks."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from ...._ops.csr import as_csr, from_pairs, identity, select_rows, transpose
from ...._ops.ratings.side import ITEM, Side
from ...._ops.ratings.top_lists import Request, TopLists, fill_lists, reranked, top_sparse_products
from ..scorer import Scorer
from .state import Profile, counts_of

RankSimilar = Callable[[np.ndarray, Request], TopLists]
# So many old items show what a cosine of features is worth. Where none is near, this much trust
# leaves the cosine as it is.
_NEAREST, _TRUST = 5, 0.1


def fading(counts: np.ndarray, half: float | np.ndarray) -> np.ndarray:
    """How much features count beside so many entries: 1 without any, and ½ with `half`."""
    return (half / (half + counts)).astype(np.float32)


@dataclass
class FeatureScorer(Scorer):
    """The scores of `base`, with what features add. A side without features has no profile."""

    base: Scorer
    history: sp.csr_array
    profiles: dict[Side, Profile]

    @abstractmethod
    def learned(self, side: Side, seed: int) -> Profile:
        """The side's profile with its maps. Some of its ids must have features and a history."""

    @abstractmethod
    def _worth(self, side: Side, user: int, item: int) -> np.ndarray:
        """What a unit of each of the features in the user's, or the item's, row adds to a score."""

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        return counts_of(self.history)

    def named_contributions(self, user: int, item: int) -> tuple[list[str], np.ndarray]:
        """The features of the user and of the item, and what each adds to the pair's score."""
        names, parts = [], [np.empty(0, np.float32)]
        for side, profile in self.profiles.items():
            if (row := select_rows(profile.rows, np.array([(user, item)[side]]))).nnz:
                names += [f"{side.noun} {self._names[side][column]}" for column in row.indices]
                parts.append(row.data * self._worth(side, user, item))
        return names, np.concatenate(parts)

    @cached_property
    def _names(self) -> dict[Side, list[str]]:
        return {side: profile.names for side, profile in self.profiles.items()}

    @cached_property
    def is_new(self) -> np.ndarray:
        """Flags the items that are known by their features alone."""
        profile = self.profiles.get(ITEM)
        return (self._counts[ITEM] == 0) & (profile.has_features if profile else False)

    @cached_property
    def _unit_features(self) -> tuple[sp.csr_array, sp.csr_array]:
        profile = self.profiles[ITEM]
        rows = as_csr(normalize(profile.rows @ sp.diags_array(np.sqrt(profile.relevance))))
        return rows, transpose(rows)

    def rank_similar_with_new(
        self, items: np.ndarray, request: Request, by_history: RankSimilar
    ) -> TopLists:
        """Lists of items like these. A pair with a new item goes by the cosine of its features."""
        rows, columns = self._unit_features
        queries, is_new = select_rows(rows, items), self.is_new
        lists = fill_lists(request, len(items), lambda _: None)
        new, old = np.flatnonzero(is_new[items]), np.flatnonzero(~is_new[items])
        lists.items[new], lists.scores[new] = top_sparse_products(
            select_rows(queries, new), columns, request.for_rows(new)
        )
        items, queries, request = items[old], select_rows(queries, old), request.for_rows(old)
        available = True if request.available is None else request.available
        known = by_history(items, request._replace(available=available & ~is_new))
        alike = top_sparse_products(
            queries, columns, request._replace(available=available & is_new)
        )
        alike.scores[:] *= self._worth_of_cosines(items, by_history)[:, None]
        lists.items[old], lists.scores[old] = _best_of(known, alike, request)
        return lists

    def _worth_of_cosines(self, items: np.ndarray, by_history: RankSimilar) -> np.ndarray:
        """For each item, its similarity to the old items nearest in features, over their cosine."""
        rows, columns = self._unit_features
        itself = select_rows(identity(len(self.is_new), dtype=np.float32), items)
        request = Request(_NEAREST, itself, available=self._counts[ITEM] > 0)
        nearest = top_sparse_products(select_rows(rows, items), columns, request)
        places = np.nonzero((nearest.items >= 0) & (nearest.scores > 0))
        cosines = from_pairs(places[0], nearest.items[places], nearest.scores[places], itself.shape)
        similar = by_history(items, Request(_NEAREST, allowed=cosines))
        total = np.sum(similar.scores, axis=1, where=similar.items >= 0).clip(0)
        return np.minimum((total + _TRUST) / (cosines.sum(axis=1) + _TRUST), 1)


def _best_of(one: TopLists, other: TopLists, request: Request) -> TopLists:
    """The lists for `request`, from two that it gave for different items."""
    items, scores = (np.hstack(pair) for pair in zip(one, other, strict=True))
    order = np.argsort(np.where(items < 0, np.inf, -scores), axis=1, kind="stable")
    pools = TopLists(*(np.take_along_axis(column, order, 1) for column in (items, scores)))
    no_rarities = np.zeros(items.max(initial=0) + 1, np.float32)
    caps = Request(request.length, groups=request.groups, cap=request.cap)
    return reranked(pools, caps, no_rarities, 0.0, None, 0.0)
