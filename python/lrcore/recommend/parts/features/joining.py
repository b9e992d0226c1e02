"""Joins features to a fitted model, and gives the scorer that uses them."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import scipy.sparse as sp

from ...._runtime.random import Seed, generator, seed_from
from ...._solvers.biases import row_counts
from ...._solvers.features.clicks import usage_basis
from ..factors import FactorScorer
from ..item_models.scorer import ItemScorer
from ..scorer import Scorer
from .rankers import RankerScorer
from .ratings import RatingScorer
from .scorer import FeatureScorer
from .state import FeatureState, counts_of


class PlainModel(NamedTuple):
    """A fitted model as it is without features. `graphs` link its users, and its items."""

    scorer: Scorer
    history: sp.csr_array
    predicts_ratings: bool
    is_aged: bool
    graphs: Sequence[sp.csr_array | None]

    def served(self, features: FeatureState) -> Scorer:
        """`scorer`, with what has been learned from features, if anything."""
        profiles = {side: one for side, one in features.profiles.items() if one.is_learned}
        return self._joined(features._replace(profiles=profiles)) if profiles else self.scorer

    def learned(self, features: FeatureState, random_state: Seed) -> FeatureState:
        """With the maps of each side that lacks them, once an id has features and a history."""
        for side, profile in features.profiles.items():
            if not profile.is_learned and counts_of(self.history)[side][profile.has_features].any():
                seed = seed_from(generator(random_state))
                if not self.predicts_ratings and features.basis is None:
                    features = features._replace(basis=usage_basis(self.history, seed))
                features = features.with_profile(side, self._joined(features).learned(side, seed))
        return features

    def _joined(self, features: FeatureState) -> FeatureScorer:
        profiles, basis = features
        if basis is not None:
            ranker = cast(FactorScorer | ItemScorer, self.scorer)
            return RankerScorer(ranker, self.history, profiles, basis, self.is_aged)
        linked = tuple(graph is not None and row_counts(graph) > 0 for graph in self.graphs)
        return RatingScorer(cast(FactorScorer, self.scorer), self.history, profiles, linked)
