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
from ...._ops.ratings.side import ITEM, USER, Side
from ...._runtime.progress import warn
from ...._solvers.biases import row_counts
from ...._solvers.features.ridge import Described
from ....data.features import Features, columns_in, encoded
from ....data.ids import IdIndex
from ....data.pairs import Given
from ....data.tables.fields import Columns, Field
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


def profile_of(state: dict[str, Any], side: Side) -> Profile | None:
    saved = [state.get(f"_{side.noun}_{name}") for name in _PROFILE_STATE]
    return None if saved[0] is None else Profile._make(_NONE if x is None else x for x in saved)


def keep_profile(state: dict[str, Any], side: Side, profile: Profile) -> None:
    for name, value in zip(_PROFILE_STATE, profile, strict=True):
        state[f"_{side.noun}_{name}"] = None if value is _NONE else value


def counts_of(history: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return row_counts(history), column_counts(history)


def read_batch(given: Given, side: Side, state: dict[str, Any]) -> Batch | None:
    """What was passed as `item_features` or `user_features`."""
    table: Features | Columns
    if given is None:
        return None
    if isinstance(given, Features | Columns):
        table = given
    elif is_frame(given):
        table = columns_in(Frame(given), role=side.noun)
    elif isinstance(given, str | os.PathLike):
        table = read_columns(Source.of(given), side.noun)
    else:
        raise TypeError(
            f"{side.noun}_features must be Features, a dataframe or a path; got "
            f"{type(given).__name__}. For a matrix, pass Features(ids, matrix)"
        )
    old = profile_of(state, side)
    fields, rows = encoded(table, old and [Field(*field) for field in old.fields])
    return Batch(fields, table.index, rows)


def add_batch(
    state: dict[str, Any], side: Side, batch: Batch, known: IdIndex, index: IdIndex
) -> None:
    """Keeps the batch's rows. `index` has its new ids, after those that were `known`."""
    old = profile_of(state, side)
    keep_profile(state, side, batch.joined(old, index))
    matched = np.count_nonzero(known.lookup(batch.ids) >= 0)
    # Ids that only the features name are simply new, unless known ids lack features too.
    if not old and (lacking := len(known) - matched):
        noun, example = side.noun, known.ids[batch.ids.lookup(known) < 0][:1].tolist()[0]
        warn(
            f"{lacking:,} of the {len(known):,} {noun}s, such as {example!r:.60}, match no id of "
            f"{noun}_features; {len(batch.ids) - matched:,} of its {len(batch.ids):,} ids "
            f"match no {noun}, and are taken as new"
        )


def grow(state: dict[str, Any], shape: tuple[int, int]) -> None:
    """Gives ids that came without features their empty rows."""
    for side in (USER, ITEM):
        if old := profile_of(state, side):
            rows = resized(old.rows, (shape[side], old.rows.shape[1]))
            keep_profile(state, side, old._replace(rows=rows))
    if (basis := state.get("_usage_basis")) is not None and len(basis) < shape[ITEM]:
        state["_usage_basis"] = np.pad(basis, ((0, shape[ITEM] - len(basis)), (0, 0)))
