"""Turns Python's containers and pandas' labelled objects into tables of pairs.

Nothing but Python's own containers and iterators is ever iterated. `selection` builds on this.
"""

import io
import os
from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Iterator, Mapping, MappingView, Set
from operator import length_hint
from typing import Any, Literal, NoReturn, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals.dependencies import is_pandas_like_index, is_pandas_like_series

from .ids import IdIndex
from .ratings import Ratings
from .roles import Roles, is_row_number, recalled, role_of
from .tables.frames import is_frame

Role = Literal["user", "item"]
# What a caller passed. The libraries that it may come from share no base class.
Given: TypeAlias = Any
# Ids as `IdIndex.lookup` takes them.
Ids: TypeAlias = list[Any] | np.ndarray

_CONTAINERS = (list, tuple, range, deque, array, Set, MappingView, Iterator)
# A mapping with more keys than this is no table of columns.
_MOST_COLUMNS = 1000


class Selectable(ABC):
    """One of lrcore's own results, which can stand for the ids or pairs that it holds."""

    @abstractmethod
    def _selected(self, owner: Role | None) -> Ids | Ratings:
        """Its pairs, if they start with an id of the role `owner`; otherwise its items."""


def refuse(name: str, given: Given, advice: str) -> NoReturn:
    """Raise the error for a form that has no reading, or more than one."""
    raise ValueError(f"cannot read this {type(given).__name__} as {name}: {advice}")


def is_flag(given: Given) -> bool:
    return isinstance(given, bool | np.bool_)


def is_one_id(given: Given) -> bool:
    if type(given) is int or isinstance(given, str | bytes):
        return True
    if given is None or is_flag(given) or isinstance(given, slice | os.PathLike | Selectable):
        return False
    holds_more = any(hasattr(type(given), name) for name in ("__iter__", "__len__", "columns"))
    return not (holds_more or callable(given))


def is_container(given: Given) -> bool:
    return isinstance(given, _CONTAINERS) and not isinstance(given, io.IOBase)


def is_table(given: Given) -> bool:
    if isinstance(given, list | np.ndarray):  # the usual case, for which asking narwhals is slow
        return False
    is_other = is_pandas_like_series(given) or hasattr(given, "__dask_graph__")
    return not is_other and is_frame(given)


def is_nested(entries: Given) -> bool:
    """Whether a list, an array or a Series holds rows in place of ids."""
    if getattr(entries, "ndim", 1) > 1:
        return True
    first = next(iter(entries), None)
    return isinstance(first, Mapping | np.ndarray | np.void) or is_container(first)


def holds_groups(mapping: Mapping[Any, Any]) -> bool:
    """Whether any value of a mapping is a collection."""
    one_of_each_type = {type(value): value for value in mapping.values()}.values()
    return not all(one is None or is_flag(one) or is_one_id(one) for one in one_of_each_type)


def listed(given: Given, name: str) -> Ids:
    """The entries of one id, a container, an array or a column."""
    if is_one_id(given):
        return [given]
    if is_container(given):
        return given if type(given) is list else list(given)
    if isinstance(given, IdIndex):
        return given.ids
    if isinstance(given, np.ma.MaskedArray) and given.ndim == 1:
        return given.filled(False) if given.dtype == bool else given.compressed()
    if hasattr(given, "__array__") and not hasattr(given, "__dask_graph__"):
        return np.atleast_1d(np.asarray(given))
    refuse(name, given, "pass ids as a list, set, array or column, or pairs as a table")


def role_named(label: object, roles: Roles) -> str | None:
    """The role of a column or an index with this name: the remembered one, or the usual one."""
    if not isinstance(label, str):
        return None
    return next(iter(recalled([label], roles)), None) or (role_of(label) or (None,))[0]


def as_table(table: Given, roles: Roles) -> nw.DataFrame[Any]:
    """A dataframe, with a pandas index that is named for users or items among its columns."""
    if isinstance(table, pa.RecordBatch | pa.RecordBatchReader):
        table = pa.table(table)
    elif any(levels := getattr(getattr(table, "index", None), "names", ())):
        missing = {"user", "item"} - {role_named(label, roles) for label in table.columns}
        ids = [level for level in levels if role_named(level, roles) in missing]
        table = table.reset_index(ids) if ids else table
    found = nw.from_native(table)
    return found.collect() if isinstance(found, nw.LazyFrame) else found


def some_pairs(given: Given, name: str, roles: Roles | None = None) -> Given:
    """Pairs, and any values of theirs, in a form that `as_ratings` or a reader takes."""
    roles = roles or {}
    if is_container(given):
        return _of_rows(list(given), name)
    if isinstance(given, Selectable):
        return given._selected("user")
    if isinstance(given, Mapping):
        return _of_mapping(given, name, roles)
    if isinstance(given, np.ndarray):
        return _frame(given) if given.dtype.names else given
    if is_pandas_like_index(given):
        return given.to_frame(index=False)
    if is_pandas_like_series(given):
        return _of_series(given, name, roles)
    return given


def some_edges(graph: Given, name: str) -> Ratings:
    """A graph's edges, with sources as users, targets as items and weights as values."""
    edges: Given = graph._selected("item") if isinstance(graph, Selectable) else graph
    edges = some_pairs(edges, name)
    if isinstance(edges, list):
        edges = np.array(edges or np.empty((0, 2)), dtype=object)
    if isinstance(edges, np.ndarray) and edges.ndim == 2 and edges.shape[1] in (2, 3):
        return Ratings(*edges.T)
    if is_table(edges):
        table = as_table(edges, {})
        roles = {label: role_named(label, {}) for label in table.columns}
        kept = [label for label in roles if not is_row_number(label)]
        if len(kept) > 2:
            kept = [label for label in kept if roles[label] != "time"]
            kept.sort(key=lambda label: roles[label] == "rating")
        if len(kept) in (2, 3):
            return Ratings(*(table.get_column(label).to_native() for label in kept))
    if not isinstance(edges, Ratings):
        refuse(name, graph, "it must be a table of (id, id) or (id, id, weight), or {id: [ids]}")
    return edges


def _frame(rows: Given) -> Given:
    import pandas as pd

    return pd.DataFrame(rows)


def _of_rows(rows: list[Any], name: str) -> Given:
    first = rows[0] if rows else None
    if isinstance(first, Mapping) or hasattr(first, "_fields"):
        return _frame(rows)
    if isinstance(first, tuple | list | np.ndarray):
        if len(set(map(length_hint, rows))) > 1:
            refuse(name, rows, "its rows differ in length; pass pairs, or {user: [items]}")
        # Lists of lists may be a matrix, or each user's items; tuples are records.
        if isinstance(first, tuple) and len(first) in (3, 4):
            return Ratings(*zip(*rows, strict=True))
    return rows


def _of_mapping(given: Mapping[Any, Any], name: str, roles: Roles) -> Given:
    if len(given) <= _MOST_COLUMNS and {"user", "item"} <= {role_named(k, roles) for k in given}:
        return _frame(given if holds_groups(given) else [given])
    if given and all(isinstance(key, tuple) and len(key) == 2 for key in given):
        users, items = zip(*given, strict=True)
        return Ratings(users, items, list(given.values()))
    if given and not holds_groups(given):
        refuse(name, given, "pass {user: [items]} or {user: {item: rating}}")
    return _of_groups(given, name, roles)


def _of_series(series: Given, name: str, roles: Roles) -> Given:
    if series.index.nlevels == 2:
        series = series if any(series.index.names) else series.rename_axis(["user", "item"])
        if series.dtype.kind == "b":
            return series[series].index.to_frame(index=False)
        return series.dropna().rename(roles.get("rating") or "rating").reset_index()
    if not is_nested(series):
        return series.to_frame()
    if isinstance(series.iloc[0], tuple) and series.index.name is None:
        return _of_rows(series.tolist(), name)
    if role_named(series.index.name, roles) == "item":
        refuse(name, series, "it is indexed by item; pass {user: [items]}")
    return _of_groups(series, name, roles)


def _of_groups(groups: Given, name: str, roles: Roles) -> Ratings:
    """The pairs of {owner: [ids]} or {owner: {id: value}}."""
    owners: list[Any] = []
    ids: list[Any] = []
    values: list[Any] = []
    for owner, group in groups.items():
        if is_pandas_like_series(group) and role_named(group.name, roles) != "item":
            refuse(name, groups, "a Series in it may hold ids or ratings; use lists or dicts")
        entries = listed(group.keys() if isinstance(group, Mapping) else group, name)
        if len(entries) and (is_nested(entries) or is_flag(entries[0])):
            refuse(name, groups, "each value must be a list of ids, or a dict of ratings by id")
        owners += [owner] * len(entries)
        ids.extend(entries)
        values.extend(group.values() if isinstance(group, Mapping) else ())
    if values and len(values) != len(ids):
        refuse(name, groups, "some of its entries have ratings, and others have none")
    return Ratings(owners, ids, values or None)
