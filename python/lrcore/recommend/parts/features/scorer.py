"""What a scorer with features does in the same way for ratings and for clicks."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from ...._ops.csr import as_csr, select_rows, transpose
from ...._ops.ratings.side import ITEM, Side
from ...._ops.ratings.top_lists import Request, TopLists, top_sparse_products
from ..scorer import Scorer
from .state import Profile, counts_of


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

    def rank_alike(self, items: np.ndarray, request: Request) -> TopLists:
        """Lists of items like these, by the cosine of their features."""
        rows, columns = self._unit_features
        return top_sparse_products(select_rows(rows, items), columns, request)
