"""Joins features to a fitted model's state, and gives the scorer that uses them."""

from typing import Any

from ...._ops.ratings.side import Side
from ...._runtime.random import generator, seed_from
from ...._solvers.biases import row_counts
from ...._solvers.features.clicks import usage_basis
from ..scorer import Scorer
from .rankers import RankerScorer
from .ratings import RatingScorer
from .scorer import FeatureScorer
from .state import Profile, counts_of, keep_profile, profile_of


def _profiles(state: dict[str, Any]) -> dict[Side, Profile]:
    return {side: profile for side in Side if (profile := profile_of(state, side))}


def _scorer(base: Any, state: dict[str, Any], profiles: dict[Side, Profile]) -> FeatureScorer:
    history, basis = state["_history"], state.get("_usage_basis")
    if basis is not None:
        return RankerScorer(base, history, profiles, basis, state.get("_decay") is not None)
    graphs = (state.get(f"_{side.noun}_graph") for side in Side)
    linked = tuple(graph is not None and row_counts(graph) > 0 for graph in graphs)
    return RatingScorer(base, history, profiles, linked)


def with_features(base: Scorer, state: dict[str, Any]) -> Scorer:
    """`base` itself, unless the model has learned from features."""
    profiles = {side: one for side, one in _profiles(state).items() if one.is_learned}
    return _scorer(base, state, profiles) if profiles else base


def learn_maps(base: Scorer, state: dict[str, Any], predicts_ratings: bool) -> None:
    """Learns the maps of each side that lacks them, once an id has both features and a history."""
    profiles, history = _profiles(state), state["_history"]
    for side, profile in profiles.items():
        if not profile.is_learned and counts_of(history)[side][profile.has_features].any():
            seed = seed_from(generator(state["random_state"]))
            if not predicts_ratings and state.get("_usage_basis") is None:
                state["_usage_basis"] = usage_basis(history, seed)
            keep_profile(state, side, _scorer(base, state, profiles).learned(side, seed))
