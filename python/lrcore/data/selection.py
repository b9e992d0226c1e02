"""Reads "some users", "some items" and "some pairs" for a model.

A form is accepted if it has one reading, and is otherwise refused by name.
"""

from collections.abc import Mapping
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_into_series, is_pandas_like_series

from .._ops.csr import as_csr, entry_rows
from .columns import as_values, is_missing
from .ids import IdIndex
from .pairs import (
    Given,
    Ids,
    Role,
    Selectable,
    as_table,
    holds_groups,
    is_container,
    is_flag,
    is_nested,
    is_one_id,
    is_table,
    listed,
    refuse,
    role_named,
    some_pairs,
)
from .ratings import Ratings, as_ratings
from .roles import Roles, is_row_number, role_of

# In a smaller catalogue, a list of ids with repeats is too often as long as the catalogue.
_SHORTEST_DENSE_ROW = 5
# The same for a row of a matrix that has some items more or less than the model.
_SHORTEST_ROUGH_ROW = 50
# Votes, stars and marks out of ten look like ratings, whatever a model was fitted on.
_USUAL_RATINGS = (-1, 10)
_HISTORY = "a history"


class Visit(NamedTuple):
    """One user's items, in the order given."""

    items: Ids
    values: np.ndarray | None = None
    times: np.ndarray | None = None


class Selector(NamedTuple):
    """What a model knows that can settle a reading: its ids, column names and range of ratings."""

    users: IdIndex
    items: IdIndex
    roles: Roles
    rating_range: np.ndarray

    def ids_by_role(self, role: Role) -> IdIndex:
        return self.users if role == "user" else self.items

    def ids(self, given: Given, role: Role, name: str) -> Ids:
        """Some users or some items. `name` is what an error calls the argument."""
        if is_one_id(given):
            return [given]
        if is_table(given):
            return self._id_column(as_table(given, self.roles), role, name)
        found = self.ids_or_pairs(given, name, role)
        if isinstance(found, Ratings):
            refuse(name, given, f"it holds pairs; pass a list of {role} ids")
        return found

    def ids_or_pairs(
        self,
        given: Given,
        name: str,
        role: Role = "item",
        owner: Role | None = None,
        askers: np.ndarray | None = None,
    ) -> Ids | Ratings:
        """Ids of `role`, or pairs that give some to each `owner`, of whom `askers` are served."""
        if not (is_container(given) or isinstance(given, np.ndarray)):
            if isinstance(given, Selectable) and role == "item":
                return given._selected(owner)
            if sp.issparse(given):
                return self._of_sparse(given, name, role, owner, askers)
            if is_table(given):
                return self._of_table(as_table(given, self.roles), name, owner)
            if _is_flat_series(given):
                return self._of_series(given, name, role, owner)
            if isinstance(given, Mapping) and not holds_groups(given):
                if all(map(is_flag, given.values())):
                    return [key for key, chosen in given.items() if chosen]
                if is_one_id(next(iter(given))):
                    refuse(name, given, "pass a list of its keys, or {user: [items]}")
            is_labelled = is_pandas_like_series(given) or getattr(given, "nlevels", 1) > 1
            if is_labelled or isinstance(given, Ratings | Mapping):
                return self._pairs(given, name)
        entries = listed(given, name)
        if isinstance(entries, np.ndarray) and entries.shape[1:] == (1,):
            entries = entries[:, 0]
        if is_nested(entries):
            if type(given) is tuple and isinstance(given[0], np.ndarray):
                refuse(name, given, "it holds arrays, as np.where gives; pass the mask, or the ids")
            return self._of_rows(entries, name, askers)
        return self._of_column(given, entries, name, role)

    def history(self, given: Given) -> Visit:
        """The items of one user, with any ratings and times."""
        if _is_flat_series(given) and self._has_ratings_by_item(given):
            return self._rated(given.index, given)
        if isinstance(given, Mapping):
            if holds_groups(given):
                refuse(_HISTORY, given, "pass {item: rating}, or a list of items")
            return self._rated(given, given.values())
        if sp.issparse(given) and given.shape[:-1] in ((), (1,)):
            row = as_csr(given.reshape(1, -1))
            return Visit(self._sparse_ids(given, row.indices, "item", _HISTORY), row.data)
        if is_container(given) or isinstance(given, np.ndarray):
            given = listed(given, _HISTORY)
            if not is_nested(given) or getattr(given, "shape", ())[1:] == (1,):
                return Visit(self.ids(given, "item", _HISTORY))
            given = some_pairs(given, _HISTORY)
            if isinstance(given, list | np.ndarray):
                return self._rated_rows(given)
        if is_table(given) and len((table := as_table(given, self.roles)).columns) > 1:
            found: Ids | Ratings = as_ratings(self._with_a_user(table), roles=self.roles)
        elif is_pandas_like_series(given) and not _is_flat_series(given):
            found = as_ratings(some_pairs(given, _HISTORY, self.roles), roles=self.roles)
        else:
            found = self.ids_or_pairs(given, _HISTORY)
        if not isinstance(found, Ratings):
            return Visit(found)
        if len(found) and np.ptp(found.user_codes):
            refuse(_HISTORY, given, "it holds the rows of several users")
        return Visit(found.items, found.values if found.has_values else None, found.times)

    def labels(self, given: Given, name: str) -> tuple[Ids, Ids]:
        """(items, a label for each), without the items whose label is missing."""
        if isinstance(given, Mapping):
            items, labels = list(given), list(given.values())
        elif is_table(given) and len((table := as_table(given, self.roles)).columns) == 2:
            key, label = sorted(table.columns, key=lambda c: role_named(c, self.roles) != "item")
            items, labels = table[key].to_list(), table[label].to_list()
        elif is_pandas_like_series(given):
            if not given.index.name and _is_numbered(given) and self.items.lookup_one(0) < 0:
                refuse(name, given, "its index holds row numbers; index it by item id")
            items, labels = given.index.tolist(), given.tolist()
        elif isinstance(given, list | np.ndarray) and np.shape(given) == (len(self.items),):
            items, labels = self.items.ids.tolist(), list(given)
        else:
            refuse(name, given, "pass a mapping, a Series by item id, or a table of two columns")
        if holds_groups(dict(enumerate(labels))):
            refuse(name, given, "each item must have one label, not a collection")
        has_label = [not is_missing(label) for label in labels]
        return list(compress(items, has_label)), list(compress(labels, has_label))

    def _share_known(self, ids: Given, role: Role) -> float:
        try:
            return float(np.mean(self.ids_by_role(role).lookup(ids) >= 0)) if len(ids) else 0.0
        except ValueError:  # gaps, or entries that are no ids at all
            return 0.0

    def _are_ratings(self, values: np.ndarray, also: tuple[int, int] = _USUAL_RATINGS) -> bool:
        """Whether these are numbers within the training range, or within `also`."""
        limits = np.append(self.rating_range, also)
        is_number = values.dtype.kind in "iuf"
        return is_number and not ((values < limits.min()) | (values > limits.max())).any()

    def _are_ids(self, values: Ids, role: Role) -> bool:
        """Whether these are all known ids, and unlike the usual ratings."""
        if self._share_known(values, role) < 1:
            return False
        numbers = np.asarray(values)
        return numbers.dtype.kind not in "iuf" or numbers.max() > _USUAL_RATINGS[1]

    def _pairs(self, given: Given, name: str) -> Ratings:
        return as_ratings(some_pairs(given, name, self.roles), ids_only=True, roles=self.roles)

    # Lists and arrays

    def _of_column(self, given: Given, entries: Ids, name: str, role: Role) -> Ids:
        """The ids in a list or an array, or those that it flags."""
        index = self.ids_by_role(role)
        label = role_named(getattr(given, "name", None), self.roles)
        if len(entries) and is_flag(entries[0]):
            flags = np.asarray(entries)
            if flags.dtype != bool or len(flags) != len(index):
                refuse(name, given, f"a mask needs a flag for each of {len(index):,} {role}_ids_")
            # A table's column follows that table's rows, whatever the model's order.
            if (is_table(given) or is_into_series(given)) and not _are_positions(index):
                refuse(name, given, f"index the mask by {role} id, or pass the ids that it picks")
            return index.ids[flags]
        if label not in (None, role) and not (label == "rating" and self._are_ids(entries, role)):
            refuse(name, given, f"its name says that it holds {label}s; pass .tolist() if not")
        if self._is_dense_row(entries, role):
            refuse(name, given, f"it looks like a value per {role}; pass ids, or booleans")
        return entries

    def _is_dense_row(self, entries: Ids, role: Role) -> bool:
        """Whether these are about as many numbers as there are ids, and mostly the same few."""
        n_ids = len(self.ids_by_role(role))
        is_exact = len(entries) == n_ids >= _SHORTEST_DENSE_ROW
        is_near = role == "item" and 2 * len(entries) >= n_ids >= _SHORTEST_ROUGH_ROW
        if not ((is_exact or is_near) and isinstance(entries[0], Real)):
            return False
        values = np.asarray(entries)
        if not self._are_ratings(values):
            return False
        most = 1 if role == "user" else np.inf if is_exact else _USUAL_RATINGS[1]
        return not (values > most).any() and 2 * len(np.unique(values)) <= min(n_ids, len(values))

    def _of_rows(self, rows: Ids, name: str, askers: np.ndarray | None) -> Ratings:
        if any(map(is_flag, np.asarray(rows[:1], object).flat)):
            refuse(name, rows, "a mask has one flag per item; pass pairs as a table")
        if isinstance(rows, np.ndarray) and rows.ndim == 1 and not rows.dtype.names:
            rows = rows.tolist()
        if len(rows) and isinstance(rows[0], list | np.ndarray) and len(rows[0]) != 2:
            refuse(name, rows, "its rows are no pairs; pass one list of ids, or {user: [items]}")
        pairs = self._pairs(rows, name)
        if askers is not None and 0 < len(rows) == len(askers) and not isinstance(rows[0], tuple):
            if isinstance(rows[0], Mapping) or pairs.user_index.lookup(askers).min() >= 0:
                return pairs
            refuse(name, rows, "each row may be a pair or a list; pass tuples, or {user: [items]}")
        return pairs

    def _rated(self, items: Given, values: Given) -> Visit:
        rated = [one for one in zip(items, values, strict=True) if not is_missing(one[1])]
        items, values = [item for item, _ in rated], [value for _, value in rated]
        return Visit(items, as_values(values) if rated else None)

    def _rated_rows(self, rows: Ids) -> Visit:
        """Rows of (item, rating), unless they may be (user, item)."""
        if not len(rows):
            return Visit([])
        if len(rows[0]) == 2:
            items, values = zip(*rows, strict=True)
            is_clear = len(rows) > 1 or self._are_ratings(np.array(values))
            if is_clear and len(set(items)) == len(rows):
                return self._rated(items, values)
        refuse(_HISTORY, rows, "its rows may be (user, item); pass {item: rating}, or items")

    # Tables

    def _id_column(self, table: nw.DataFrame[Any], role: Role, name: str) -> Ids:
        """The only column, or the one whose name speaks most clearly for `role`."""
        hints = {
            label: -1 if label == self.roles.get(role) else (role_of(label) or (role, 0))[1]
            for label in table.columns
            if role_named(label, self.roles) in (role, None if len(table.columns) == 1 else role)
        }
        best = [label for label, weakness in hints.items() if weakness == min(hints.values())]
        if len(best) != 1:
            refuse(name, table.to_native(), f"pass the column that holds the {role} ids")
        return self._of_column(table.to_native(), table.get_column(best[0]).to_numpy(), name, role)

    def _of_table(self, table: nw.DataFrame[Any], name: str, owner: Role | None) -> Ids | Ratings:
        if not len(table):
            return []
        roles = self.roles | ({"user": "query"} if "query" in table.columns else {})
        named = {label: role_named(label, roles) for label in table.columns}
        if len(named) > 1 and ("user" in named.values() or "item" not in named.values()):
            return as_ratings(table.to_native(), ids_only=True, roles=roles)
        # A catalogue: its other columns describe the items, unless one could say whose they are.
        for label, role in named.items():
            is_open = role is None and len(named) > 1 and not is_row_number(label)
            if owner and is_open and self._share_known(table[label].to_numpy(), owner) == 1:
                refuse(name, table.to_native(), f"call {label!r} user, or pass the items alone")
        return self._id_column(table, "item", name)

    def _with_a_user(self, table: nw.DataFrame[Any]) -> Given:
        named = {role_named(label, self.roles) for label in table.columns}
        if "item" not in named:
            refuse(_HISTORY, table.to_native(), 'call the column of items "item"')
        user = nw.lit(0).alias(str(self.roles.get("user", "user")))
        return (table if "user" in named else table.with_columns(user)).to_native()

    # A pandas Series may have the ids in its values, or in its index.

    def _of_series(self, series: Given, name: str, role: Role, owner: Role | None) -> Ids | Ratings:
        named = [role_named(label, self.roles) for label in (series.index.name, series.name)]
        if named == ["user", "item"] and owner == "user":
            return self._pairs(series, name)
        if series.dtype.kind != "b":
            if self._has_ids_in_index(series, name, role):
                return series.index[series.notna()].to_numpy()
            return self._of_column(series, series.to_numpy(), name, role)
        flags = series.fillna(False).to_numpy(bool)
        if named[0] != role and _is_numbered(series):
            return self._of_column(series, flags, name, role)
        if named[0] != role and self._share_known(series.index, role) < 1:
            refuse(name, series, f"index the mask by {role} id, or pass the ids that it picks")
        return series.index[flags].to_numpy()

    def _has_ratings_by_item(self, series: Given) -> bool:
        if series.dtype.kind == "b":  # votes, unless it flags the whole catalogue
            return not _is_numbered(series) and len(series) < len(self.items)
        is_number = series.infer_objects().dtype.kind in "iuf"
        return is_number and self._has_ids_in_index(series.infer_objects(), _HISTORY, "item")

    def _has_ids_in_index(self, series: Given, name: str, role: Role) -> bool:
        """Names decide first, and then which of index and values could be ids, or ratings."""
        of_index, of_values = (
            role_named(one, self.roles) for one in (series.index.name, series.name)
        )
        if of_values == role and of_index != role:
            return False
        if of_values == "rating" and of_index != role:  # an index without a name may count rows
            counts_rows = _is_numbered(series) and not _are_positions(self.ids_by_role(role))
            if counts_rows or self._are_ids(series.to_numpy(), role):
                return False
            # A filter leaves some of the row numbers, and any of them may be an id too.
            is_unnamed = series.index.name is None and series.index.dtype.kind in "iu"
            if of_index or (is_unnamed and not _is_numbered(series)):
                advice = f"its index may not hold {role}s; use .set_index({role!r}) on its table"
                refuse(name, series, f"{advice}, or .rename_axis({role!r}) if it does")
            return True
        wants_ratings, is_number = name == _HISTORY, series.dtype.kind in "iuf"
        in_index, in_values = (self._share_known(one, role) for one in (series.index, series))
        values = series.to_numpy(float, na_value=np.nan) if is_number else series.to_numpy()
        if of_index == role:
            if wants_ratings or in_values < 1 or series.name is None or of_values is not None:
                return True
        elif not (in_index and is_number):
            return False
        elif _is_numbered(series):
            if not (wants_ratings and in_index == 1 and self._are_ratings(values, (0, 1))):
                return False
            if in_values < 1:
                return True
        elif role == "item" and self._are_ratings(values) and not self._are_ids(values, role):
            if wants_ratings or not in_values:
                return True
        elif series.index.dtype.kind not in "iuf" and not in_values:
            return True
        elif not wants_ratings:
            return False
        advice = f"the {role}s may be its values or its index; pass .tolist(), .index or .to_dict()"
        refuse(name, series, advice)

    # Sparse matrices

    def _of_sparse(
        self, given: Given, name: str, role: Role, owner: Role | None, askers: np.ndarray | None
    ) -> Ids | Ratings:
        matrix = as_csr(given.reshape(1, -1) if given.ndim == 1 else given)
        # A stored False is no choice, whereas a stored 0 is a rating.
        chosen = matrix.data != 0 if given.dtype == bool else slice(None)
        ids = self._sparse_ids(given, matrix.indices[chosen], role, name)
        if matrix.shape[0] == 1:
            return ids
        rows, owner = entry_rows(matrix)[chosen], owner or "user"
        if askers is not None and len(askers) == matrix.shape[0] < len(self.ids_by_role(owner)):
            return Ratings(askers[rows], ids)
        return Ratings(self._sparse_ids(given, rows, owner, name, axis=0), ids)

    def _sparse_ids(
        self, matrix: Given, numbers: np.ndarray, role: Role, name: str, axis: int = -1
    ) -> np.ndarray:
        """The ids of a sparse matrix's rows or columns, which as a rule are their numbers."""
        index = self.ids_by_role(role)
        if matrix.shape[axis] != len(index) or _are_positions(index):
            return numbers
        if index.lookup(np.arange(len(index))).max() >= 0:
            refuse(name, matrix, f"its indices may be ids or places in {role}_ids_; pass the ids")
        return index.ids[numbers]


def _are_positions(index: IdIndex) -> bool:
    positions = np.arange(len(index))
    return bool((index.lookup(positions) == positions).all())


def _is_flat_series(given: Given) -> bool:
    return is_pandas_like_series(given) and given.index.nlevels == 1 and not is_nested(given)


def _is_numbered(series: Given) -> bool:
    """Whether a Series has the index 0, 1, 2 … that pandas gives by default."""
    return np.array_equal(series.index, np.arange(len(series)))
