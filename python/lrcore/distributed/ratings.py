"""From a Dask dataframe or a folder's parts to blocks of users, in one exchange.

Only ids and counts come here. Each part is converted by the rules of one machine.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace

import dask
import numpy as np
import pandas as pd
from distributed import default_client

from .._runtime.progress import warn
from ..data.columns import FrameLike, any_column
from ..data.ids import IdIndex, by_code, factorize
from ..data.ratings import Ratings
from ..data.table import Rows, Table
from ..data.tables.cells import Cells
from ..data.tables.convert import Reading, convert_columns
from ..data.tables.dates import DAY_OR_MONTH, date_readings
from ..data.tables.frames import SAMPLE_ROWS, Frame, Tabular
from ..data.tables.layout import find_roles
from ..io.readers.folders import Parts
from .blocks import DaskBlocks

# A part's rows, and what its conversion had to say.
Part = tuple[Table, list[str]]


def _as_table(part: Tabular | pd.DataFrame) -> Tabular:
    table = part if isinstance(part, Tabular) else Frame(part)
    table.name = table.name if table.is_file else "a partition"
    return table


def _unreal_dates(part: Tabular | pd.DataFrame, position: int) -> list[int]:
    """How many of a column's cells are no dates with the day first, and with the month first."""
    table = _as_table(part)
    cells = table.cells(position, table.read([position])[0], repetitive=True)
    readings = (
        date_readings(cells.values) if cells.is_text and len(cells) else np.zeros((2, 0), "M8[D]")
    )
    return [np.isnat(dates).sum() for dates in readings]


def _converted(
    part: Tabular | pd.DataFrame, positions: Mapping[str, int], reading: Reading
) -> Part:
    notes: list[str] = []
    columns = convert_columns(_as_table(part), positions, replace(reading, notify=notes.append))
    return Table.of(Ratings._of(columns)), notes


def _tables(parts: DaskBlocks, whole: Tabular) -> DaskBlocks:
    """Each part's rows, once the whole has settled the roles and the order of day and month."""
    positions, reading = find_roles(whole, {}), Reading(is_part=True)
    if "time" in positions and any(map(DAY_OR_MONTH.match, whole.sample(positions["time"]))):
        by_day, by_month = np.sum(parts.collect(_unreal_dates, parts, positions["time"]), axis=0)
        reading.day_first = None if by_day == by_month else bool(by_day < by_month)
    return parts.map(_converted, parts, positions, reading)


def _summary(part: Part) -> tuple[Table, list[str], bool | None]:
    """The part with each user's count in place of its rows, and whether any times are dates."""
    (table, notes), rows = part, part[0].rows
    counts = np.bincount(rows.users, minlength=rows.n_users)
    is_dated = None if rows.times is None else rows.times.dtype.kind == "M"
    return table._replace(rows=counts), notes, is_dated


def _union(indices: list[IdIndex]) -> IdIndex:
    """All the ids, in the order that one machine would give them."""
    while len(indices) > 1:
        pairs = (indices[i : i + 2] for i in range(0, len(indices), 2))
        indices = [functools.reduce(IdIndex.extended, pair) for pair in pairs]
    return factorize(indices[0].ids)[0]


def _indexed(
    indices: list[IdIndex], role: str, from_files: bool
) -> tuple[IdIndex, list[np.ndarray]]:
    """The ids of the whole, and the positions there of each part's."""
    whole = _union(indices)
    advice = "pass drop_missing=True to leave its rows out"
    cells = Cells.of(any_column(whole.ids), lambda _: f"the {role} ids")
    cells.refuse(cells.lacking_ids(), f"is an empty or missing id; {advice}")
    codes = [whole.lookup(index) for index in indices]
    whole, moved = whole.plain() if from_files else (whole, None)
    return whole, codes if moved is None else [moved[some] for some in codes]


def _pieces(
    part: Part, user_codes: np.ndarray, item_codes: np.ndarray, bounds: np.ndarray, timed: bool
) -> tuple[Rows, ...]:
    """The part's rows for each block of users, in the codes of the whole."""
    rows, small = part[0].rows, np.min_scalar_type(len(bounds))  # which NumPy sorts by counting
    homes = (np.searchsorted(bounds, user_codes, "right") - 1).astype(small)
    targets = by_code(homes, rows.users)
    # Rows that come sorted by user, as they mostly do, need not move.
    order = np.argsort(targets, kind="stable") if (targets[1:] < targets[:-1]).any() else None
    cuts = np.searchsorted(targets, np.arange(len(bounds), dtype=small), sorter=order)
    moved = slice(None) if order is None else order
    users, items, values = (column[moved] for column in rows[:3])
    times = rows.times[moved] if timed else None
    users = by_code((user_codes - bounds[homes]).astype(np.int32), users)
    items = by_code(item_codes, items)
    return tuple(
        Rows(users[a:b], items[a:b], values[a:b], None if times is None else times[a:b], int(count))
        for (a, b), count in zip(itertools.pairwise(cuts), np.diff(bounds), strict=True)
    )


def _joined(*pieces: Rows) -> Rows:
    filled = [piece for piece in pieces if len(piece.users)] or pieces[:1]
    columns = zip(*(piece[:4] for piece in filled), strict=True)
    joined = (None if parts[0] is None else np.concatenate(parts) for parts in columns)
    return Rows._make([*joined, pieces[0].n_users])


def partition_frame(frame: FrameLike) -> Table:
    partitions = frame.to_delayed()
    frames = DaskBlocks.of(default_client(), partitions, [1] * len(partitions))
    heads = pd.concat(frames.collect(pd.DataFrame.head, frames, SAMPLE_ROWS))
    tables = _tables(frames, Frame(heads))
    del frames
    return _exchanged(tables, from_files=False)


def partition_folder(folder: Parts) -> Table:
    pieces = [dask.delayed(folder.only(at), traverse=False) for at in range(len(folder.tables))]
    parts = DaskBlocks.of(default_client(), pieces, [1] * len(pieces))
    return _exchanged(_tables(parts, folder), from_files=True)


def _exchanged(tables: DaskBlocks, from_files: bool) -> Table:
    parts, notes, dated = zip(*tables.collect(_summary, tables), strict=True)
    if {True, False} <= {one for one, part in zip(dated, parts, strict=True) if part.n_rows}:
        raise ValueError("the times are dates in some parts and numbers in others")
    if noted := [some for some in notes if some]:
        warn("; ".join(noted[0]) + f"; likewise in {len(noted) - 1} more parts" * (len(noted) > 1))
    users, user_codes = _indexed([part.user_index for part in parts], "user", from_files)
    items, item_codes = _indexed([part.item_index for part in parts], "item", from_files)
    if not len(users):
        return parts[0]
    weights = np.concatenate([part.rows for part in parts])
    counts = np.bincount(np.concatenate(user_codes), weights).astype(np.int64)
    bounds = tables.even_bounds(counts)
    codes = map(tables.scatter, (user_codes, item_codes))
    rows = tables.map(_pieces, tables, *codes, bounds, None not in dated).exchanged(_joined, bounds)
    extremes = np.concatenate([part.extremes for part in parts])
    return parts[0]._replace(
        user_index=users, item_index=items, rows=rows, n_rows=int(counts.sum()), extremes=extremes
    )
