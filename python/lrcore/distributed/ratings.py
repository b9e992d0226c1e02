"""From a Dask dataframe to blocks of users, in one exchange. Only ids and counts come here."""

import functools
import itertools
from typing import Any

import numpy as np
from distributed import default_client

from ..data.ids import IdIndex, by_code, factorize
from ..data.ratings import as_ratings
from ..data.table import Rows, Table
from .blocks import DaskBlocks


def _table(frame: Any) -> Table:
    return Table.of(as_ratings(frame))


def _summary(table: Table) -> Table:
    """The table with each user's count in place of its rows."""
    return table._replace(rows=np.bincount(table.rows.users, minlength=table.rows.n_users))


def _union(indices: list[IdIndex]) -> IdIndex:
    """All the ids, in the order that one machine would give them."""
    while len(indices) > 1:
        pairs = (indices[i : i + 2] for i in range(0, len(indices), 2))
        indices = [functools.reduce(IdIndex.extended, pair) for pair in pairs]
    return factorize(indices[0].ids)[0]


def _pieces(
    table: Table, user_codes: np.ndarray, item_codes: np.ndarray, bounds: np.ndarray
) -> tuple[Rows, ...]:
    """The table's rows for each block of users, in the codes of the whole."""
    rows, small = table.rows, np.min_scalar_type(len(bounds))  # which NumPy sorts by counting
    homes = (np.searchsorted(bounds, user_codes, "right") - 1).astype(small)
    targets = by_code(homes, rows.users)
    order = np.argsort(targets, kind="stable")
    cuts = np.searchsorted(targets, np.arange(len(bounds), dtype=small), sorter=order)
    # Rows that come sorted by user, as they mostly do, need not move.
    is_sorted = not (targets[1:] < targets[:-1]).any()
    users, items, values, times = (
        column if column is None or is_sorted else column.take(order) for column in rows[:4]
    )
    users = by_code((user_codes - bounds[homes]).astype(np.int32), users)
    items = by_code(item_codes, items)
    return tuple(
        Rows(users[a:b], items[a:b], values[a:b], None if times is None else times[a:b], int(count))
        for (a, b), count in zip(itertools.pairwise(cuts), np.diff(bounds), strict=True)
    )


def _joined(*pieces: Rows) -> Rows:
    columns = zip(*(piece[:4] for piece in pieces), strict=True)
    joined = (None if parts[0] is None else np.concatenate(parts) for parts in columns)
    return Rows._make([*joined, pieces[0].n_users])


def partition_ratings(frame: Any) -> Table:
    partitions = frame.to_delayed()
    frames = DaskBlocks.of(default_client(), partitions, [1] * len(partitions))
    tables = frames.map(_table, frames)
    del frames
    parts = tables.collect(_summary, tables)
    users, items = (_union([part[side] for part in parts]) for side in (0, 1))
    user_codes = [users.lookup(part.user_index) for part in parts]
    item_codes = [items.lookup(part.item_index) for part in parts]
    counts = np.zeros(len(users), np.int64)
    for part, codes in zip(parts, user_codes, strict=True):
        counts[codes] += part.rows
    if not len(users):
        return parts[0]
    bounds = tables.even_bounds(counts)
    pieces = tables.map(_pieces, tables, *map(tables.scatter, (user_codes, item_codes)), bounds)
    extremes = np.concatenate([part.extremes for part in parts])
    rows = pieces.exchanged(_joined, bounds)
    return Table(
        users, items, rows, int(counts.sum()), parts[0].has_values, extremes, parts[0].roles
    )
