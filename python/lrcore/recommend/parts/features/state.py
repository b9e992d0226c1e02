"""Takes features into a model: reads them, learns their maps, and keeps both as fitted state.

The model itself is fitted as it would be without features. What they predict is added to it
afterwards, in full for an id without a history, and less with each entry that it has.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...._ops.csr import as_csr, column_counts, resized, select_rows
from ...._ops.ratings.side import ITEM, Side
from ...._runtime.progress import warn
from ...._solvers.biases import row_counts
from ...._solvers.features.ridge import Described
from ....data.features import Features, columns_in, encoded
from ....data.ids import IdIndex
from ....data.pairs import Given
from ....data.tables.fields import FeatureTable, Field
from ....data.tables.frames import Frame, is_frame
from ....io.readers.features import read_columns
from ....io.readers.source import Source

# Stands for an array that a profile does not have, or not yet.
_NONE = np.empty(0)
# The kinds of the fields of `Profile`.
_PROFILE_STATE = {
    "fields": "json?",
    "features": "csr32[{0}s, {0}_features]?",
    "feature_map": "float32[{0}_inputs, {0}_targets]?",
    "feature_relevance": "float32[{0}_features]?",
    "feature_overlap": "float32[{0}_features]?",
    "feature_gain": "float64[2]?",
}
FEATURE_STATE = {"_usage_basis": "float32[items, usage_rank]?"} | {
    f"_{side.noun}_{name}": kind.format(side.noun)
    for side in Side
    for name, kind in _PROFILE_STATE.items()
}


class Profile(NamedTuple):
    """One side's features, with a row for each of the model's ids, and what was learned."""

    fields: Sequence[Sequence[Any]]
    rows: sp.csr_array
    solution: np.ndarray = _NONE
    relevance: np.ndarray = _NONE
    overlap: np.ndarray = _NONE
    gain: np.ndarray = _NONE

    @property
    def names(self) -> list[str]:
        return [name for field in self.fields for name in Field(*field).names]

    @property
    def is_learned(self) -> bool:
        return self.solution is not _NONE

    @property
    def has_features(self) -> np.ndarray:
        return row_counts(self.rows) > 0

    def described(self, counts: np.ndarray, half: float) -> tuple[Described, np.ndarray]:
        """The ids that a map can learn from, and their positions.

        A short history is mostly noise, so an id with `half` entries has half the full weight.
        """
        codes = np.flatnonzero(self.has_features & (counts > 0)).astype(np.int32)
        weights = counts[codes] / (counts[codes] + half)
        weights = (weights * len(codes) / (weights.sum() or 1)).astype(np.float32)
        widths = np.array([len(Field(*field).terms) for field in self.fields])
        return Described(select_rows(self.rows, codes), weights, widths), codes


class Batch(NamedTuple):
    """Features that a caller gave, encoded as the model wants them."""

    fields: Sequence[Field]
    ids: IdIndex
    rows: sp.csr_array

    def joined(self, old: Profile | None, index: IdIndex) -> Profile:
        """A profile for `index`, in which these rows replace any that `old` has."""
        old = old or Profile(self.fields, as_csr(self.rows[:0]))
        places = np.arange(len(index))
        places[old.rows.shape[0] :] = -1
        places[index.lookup(self.ids)] = old.rows.shape[0] + np.arange(len(self.ids))
        return old._replace(rows=select_rows(as_csr(sp.vstack([old.rows, self.rows])), places))


def counts_of(history: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return row_counts(history), column_counts(history)


def _table(given: Given, side: Side) -> Features | FeatureTable:
    if isinstance(given, Features | FeatureTable):
        return given
    if is_frame(given):
        return columns_in(Frame(given), role=side.noun)
    if isinstance(given, str | os.PathLike):
        return read_columns(Source.of(given), side.noun)
    raise TypeError(
        f"{side.noun}_features must be Features, a dataframe or a path; got "
        f"{type(given).__name__}. For a matrix, pass Features(ids, matrix)"
    )


class FeatureState(NamedTuple):
    """What `FEATURE_STATE` holds. A ranker's `basis` spans its clicks."""

    profiles: dict[Side, Profile]
    basis: np.ndarray | None

    @classmethod
    def of(cls, model: object) -> "FeatureState":
        profiles = {}
        for side in Side:
            saved = [getattr(model, f"_{side.noun}_{name}", None) for name in _PROFILE_STATE]
            if saved[0] is not None:
                profiles[side] = Profile._make(_NONE if one is None else one for one in saved)
        return cls(profiles, getattr(model, "_usage_basis", None))

    def keep_in(self, model: object) -> None:
        for side, profile in self.profiles.items():
            for name, value in zip(_PROFILE_STATE, profile, strict=True):
                setattr(model, f"_{side.noun}_{name}", None if value is _NONE else value)
        if self.basis is not None:
            model._usage_basis = self.basis  # type: ignore[attr-defined]

    def with_profile(self, side: Side, profile: Profile) -> "FeatureState":
        return self._replace(profiles=dict(sorted((self.profiles | {side: profile}).items())))

    def read(self, side: Side, given: Given) -> Batch | None:
        """What was passed as `item_features` or `user_features`."""
        if given is None:
            return None
        table, old = _table(given, side), self.profiles.get(side)
        fields, rows = encoded(table, old and [Field(*field) for field in old.fields])
        return Batch(fields, table.index, rows)

    def added(self, side: Side, batch: Batch, known: IdIndex, index: IdIndex) -> "FeatureState":
        """With the batch's rows. `index` has its new ids, after those that were `known`."""
        old = self.profiles.get(side)
        matched = np.count_nonzero(known.lookup(batch.ids) >= 0)
        # Ids that only the features name are simply new, unless known ids lack features too.
        if not old and (lacking := len(known) - matched):
            noun, example = side.noun, known.ids[batch.ids.lookup(known) < 0][:1].tolist()[0]
            warn(
                f"{lacking:,} of the {len(known):,} {noun}s, such as {example!r:.60}, match no id "
                f"of {noun}_features; {len(batch.ids) - matched:,} of its {len(batch.ids):,} ids "
                f"match no {noun}, and are taken as new"
            )
        return self.with_profile(side, batch.joined(old, index))

    def grown(self, shape: tuple[int, int]) -> "FeatureState":
        """With empty rows for the ids that came without features."""
        profiles = {
            side: old._replace(rows=resized(old.rows, (shape[side], old.rows.shape[1])))
            for side, old in self.profiles.items()
        }
        if (basis := self.basis) is not None and len(basis) < shape[ITEM]:
            basis = np.pad(basis, ((0, shape[ITEM] - len(basis)), (0, 0)))
        return FeatureState(profiles, basis)
