"""From any table to the columns of `Ratings`: one rule each for roles, gaps, ids and times."""

import operator
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._runtime.progress import warn
from ..._runtime.rules import BOOLEAN, NONE, one_of
from ..._runtime.threads import thread_count
from ..columns import any_column, is_text
from ..ids import IdIndex
from ..roles import Choice, Roles, chosen_columns, recalled, remembered
from .cells import (
    MISSING,
    Cells,
    Decimal,
    Markers,
    PlacedError,
    is_number,
    spellings,
    warn_of_total,
)
from .dates import is_date
from .frames import Tabular
from .layout import find_roles, find_wide_key

T = TypeVar("T")
Layout = Literal["long", "wide", "lists"] | None
# From so many rows on, a second thread saves more than it costs to start.
_MANY_ROWS = 2**19


class Columns(NamedTuple):
    user_index: IdIndex
    user_codes: np.ndarray
    item_index: IdIndex
    item_codes: np.ndarray
    values: np.ndarray | None
    times: np.ndarray | None = None
    roles: Roles | None = None


@dataclass
class Reading:
    """How to read a table: the options of `read_ratings`, and the roles that a model remembers.

    One part of a larger table leaves it to the whole to judge the spelling of ids, and is told by
    it whether days come first. What is left out is told to `notify`.
    """

    choices: Mapping[str, Choice] = field(default_factory=dict)
    layout: Layout = None
    decimal: Decimal = None
    time_format: str | None = None
    missing: Markers = ()
    drop_missing: bool = False
    sep: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    roles: Roles | None = None
    is_part: bool = False
    day_first: bool | None = None
    notify: Callable[[str], None] = warn

    def __post_init__(self) -> None:
        one_of("long", "wide", "lists", None).check("layout", self.layout)
        one_of(".", ",", None).check("decimal", self.decimal)
        BOOLEAN.check("drop_missing", self.drop_missing)
        (BOOLEAN | NONE).check("header", self.header)
        self.markers = spellings(self.missing)

    def choices_for(self, table: Tabular) -> dict[str, Choice]:
        given = {role: choice for role, choice in self.choices.items() if choice is not None}
        taken = chosen_columns(table.names, given).values()
        known = recalled(table.names, self.roles).items()
        free = {r: one for r, one in known if one is False or table.names.index(one) not in taken}
        return free | given


def for_both(work: Callable[..., T], users: tuple[Any, ...], items: tuple[Any, ...]) -> tuple[T, T]:
    """`work(*users), work(*items)`; at the same time if the column that comes first is long."""
    if operator.length_hint(users[0]) < _MANY_ROWS or thread_count() < 2:
        return work(*users), work(*items)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(work, *items)
        return work(*users), other.result()


def convert(table: Tabular, reading: Reading) -> Columns:
    if reading.layout == "lists" and not table.is_file:
        raise ValueError('layout="lists" is for text files; explode a column of lists instead')
    if reading.layout == "wide":
        return _interpret(table, _melted(table, reading), reading)
    positions = find_roles(table, reading.choices_for(table), reading.layout is None)
    return convert_columns(table, positions, reading)


def convert_columns(table: Tabular, positions: Mapping[str, int], reading: Reading) -> Columns:
    """The rows of a table whose roles are settled."""
    if "time" in positions and reading.time_format is None:
        table.likely_types = {positions["time"]: pa.int64()}
    # Ids that look like integers are quicker to parse than to hash, once they are known to be so.
    ids = (positions["user"], positions["item"]) if table.parsed else ()
    numbered = [at for at in ids if all(map(str.isdecimal, table.sample(at)))]
    repetitive = [at for role, at in positions.items() if role != "time" and at not in numbered]
    read = dict(zip(positions, table.read(list(positions.values()), repetitive), strict=True))
    users, items = for_both(
        lambda column, at: table.cells(at, _integers(column) if at in numbered else column, True),
        (read.pop("user"), positions["user"]),
        (read.pop("item"), positions["item"]),
    )
    columns = {"user": users, "item": items}
    columns |= {role: table.cells(positions[role], read.pop(role)) for role in list(read)}
    if reading.layout is None and items.holds_lists and len(users.values.unique()) == len(users):
        advice = 'pass layout="lists" for a text file, or layout="long" if these are ids'
        raise PlacedError(f"{items.place(0)}: each user seems to have a list of items; {advice}")
    if table.parsed and table.has_names:
        # Files that were joined repeat their header.
        again = [
            columns[role].among([str(table.names[positions[role]])]) for role in ("user", "item")
        ]
        if again[0].any() and again[1].any():
            kept = np.flatnonzero(~(users.by_row(again[0]) & items.by_row(again[1])))
            columns = {role: cells.take(kept) for role, cells in columns.items()}
    del users, items
    roles = remembered(table.names, positions, reading.choices_for(table))
    return _interpret(table, _complete(table, columns, reading), reading)._replace(roles=roles)


def _integers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Integers, if all cells are digits without a leading zero, so that no spelling is lost."""
    if is_text(text.type) and not text.null_count and pc.all(pc.ascii_is_decimal(text)).as_py():
        padded = pc.not_equal(text.filter(pc.starts_with(text, "0")), "0")
        with suppress(pa.ArrowInvalid):  # too large
            return text if pc.any(padded).as_py() else text.cast(pa.int64())
    return text


def _complete(table: Tabular, columns: dict[str, Cells], reading: Reading) -> dict[str, Cells]:
    """The rows that lack nothing. Empties `columns`, so that their memory can go."""
    n_rows = len(columns["user"])
    dropped = np.zeros(n_rows, bool)
    if table.is_file and columns["user"].among([""]).any():
        dropped = np.logical_and.reduce([one.by_row(one.among([""])) for one in columns.values()])
    for role in [role for role in ("rating", "user", "item", "time") if role in columns]:
        cells, what = columns[role], role if role in ("rating", "time") else f"{role} id"
        if role == "rating":
            lacking = cells.among(reading.markers)
        elif role == "time":
            lacking = cells.among([one for one in reading.markers if not is_number(one)])
        else:
            lacking = cells.lacking_ids(reading.markers[len(MISSING) :], reading.is_part)
        if not lacking.any() or not (rows := cells.by_row(lacking) & ~dropped).any():
            continue
        count = f"{np.count_nonzero(rows):,} of {n_rows:,} rows have an empty or missing {what}"
        first, advice = cells.place(int(rows.argmax())), "pass drop_missing=True to leave them out"
        if role == "rating" or reading.drop_missing:
            reading.notify(f"{count} and were left out; the first is at {first}")
            dropped |= rows
        elif role == "time" and not _asks_for_times(reading):
            reading.notify(
                f"the times are left out, since {count}, first at {first}; {advice} instead"
            )
            del columns[role]
        else:
            raise PlacedError(f"{first}: {count}; {advice}")
    kept = np.flatnonzero(~dropped) if dropped.any() else None
    return {r: columns.pop(r) if kept is None else columns.pop(r).take(kept) for r in list(columns)}


def _asks_for_times(reading: Reading) -> bool:
    return reading.choices.get("time") is not None or reading.time_format is not None


def _interpret(table: Tabular, columns: dict[str, Cells], reading: Reading) -> Columns:
    own_types = reading.is_part or not table.is_file
    # Each column is let go once it is converted, which bounds the memory.
    values = times = None
    if "rating" in columns:
        advice = "pass missing= to leave such rows out, rating= for another column, or rating=False"
        values = columns.pop("rating").numbers(None, reading.decimal, table.semicolons, advice)
    users, items = for_both(
        Cells.ids,
        (columns.pop("user"), "user id", own_types),
        (columns.pop("item"), "item id", own_types),
    )
    if "time" in columns:
        cells = columns.pop("time")
        try:
            times = cells.times(reading.time_format, reading.decimal, reading.day_first)
        except PlacedError as error:
            # Most models never look at the times, so a column that only bears the name is let be.
            first = str(cells.values[0])
            if _asks_for_times(reading) or (cells.is_text and (is_date(first) or is_number(first))):
                raise
            reading.notify(f"the times are left out: {error}")
    return Columns(*users, *items, values, times)


def _melted(table: Tabular, reading: Reading) -> dict[str, Cells]:
    """The filled cells of a table with a row per user and a column per item, row by row."""
    key, role = find_wide_key(table, reading.choices)
    apart = {key, *table.bookkeeping()}
    items = [at for at, name in enumerate(table.names) if at not in apart and name != ""]
    if not items:
        raise ValueError("a wide table needs a column for each item")
    advice = "pass missing= if it stands for no rating"
    cells = (table.cells(at, column) for at, column in zip(items, table.read(items), strict=True))
    numbers = [
        one.numbers(one.among(reading.markers), reading.decimal, table.semicolons, advice)
        for one in cells
    ]
    matrix = np.column_stack(numbers)
    filled = ~np.isnan(matrix)
    keys = np.arange(len(matrix)) if key is None else table.read([key])[0]
    users = Cells.of(keys, table.place) if key is None else table.cells(key, keys)
    rows, columns = np.nonzero(filled)
    for name in (table.names[items[-1]], *users.take(rows[-1:]).values):
        warn_of_total(table.name, str(name))
    names = Cells.of(any_column([table.names[at] for at in items]), lambda _: "the header")
    melted = {role: users.take(rows), "item" if role == "user" else "user": names.take(columns)}
    if reading.choices.get("rating") is not False:
        melted["rating"] = Cells.of(matrix[filled], str)
    return _complete(table, melted, replace(reading, missing=()))
