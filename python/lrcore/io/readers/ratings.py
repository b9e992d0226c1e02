"""`read_ratings` and `read_titles`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..._runtime.progress import warn
from ...data.ratings import Ratings
from ...data.roles import Choice, assign_roles, role_of
from .cells import MISSING, Cells, check_options, is_date, is_number
from .delimited import Delimited
from .market import MARKET, read_market
from .netflix import NETFLIX, Netflix
from .source import FileError, Source, as_utf8
from .tables import JSON, Json, Parquet, Table, cells_of

_ITEM_IDS = [("item", weakness) for weakness in range(3)]


def read_ratings(
    path: Any,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    time: Choice = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    missing: str | Iterable[str] = (),
) -> Ratings:
    """Read ratings or clicks from a file, whose format is told from its content.

    It may be delimited text, JSON Lines, Matrix Market or in the Netflix Prize layout, each also
    compressed, or Parquet. Columns are found by their usual names, or without a header taken as
    user, item, rating, time. Two columns mean clicks. Ids come back as integers if all in the
    column are spelt as such, and otherwise as text.

    Parameters
    ----------
    path : path or open file
        A folder is read as Parquet parts or Netflix Prize files.
    user, item, rating, time : str or int, optional
        A column's name, or its position from 0. False leaves ratings or times out.
    sep : str, optional
        What separates cells; " " is any run of blanks.
    encoding : str
        The text's encoding.
    header : bool, optional
        Whether the first row holds names.
    decimal : "." or ",", optional
        The decimal mark.
    time_format : str, optional
        The form of dates, as for `strptime`.
    missing : str or list of str
        More spellings of an empty rating, besides NA, NaN and null. Such rows are left out and
        counted in a warning.

    Raises
    ------
    ValueError
        If the file is ambiguous or damaged. It names the line, the cell and the option to pass.

    Examples
    --------
    >>> import io
    >>> ratings = read_ratings(io.StringIO("Movie;User;Stars\\nUp;007;4,5\\nHeat;7;3\\n"))
    >>> ratings.users.tolist(), ratings.values.tolist()
    (['007', '7'], [4.5, 3.0])
    """
    missing = check_options(header, decimal, missing)
    choices = {"user": user, "item": item, "rating": rating, "time": time}
    source = Source.of(path)
    with source.blamed():
        table = _open(source, sep, encoding)
        if isinstance(table, bytes):
            return _from_market(table, rating is not False)
        names = table.names
        if isinstance(table, Delimited):
            _find_header(table, header, choices.values())
            names = _describe_columns(table, choices)
        positions = assign_roles(names, choices)
        if isinstance(table, Delimited) and "time" in positions and time_format is None:
            table.likely_types = {positions["time"]: pa.int64()}
        columns = _read_columns(table, positions, missing)
        return _interpret(columns, decimal, table.semicolons, time_format)


def read_titles(path: Any, *, sep: str | None = None, encoding: str = "utf-8") -> dict[Any, str]:
    """Read a mapping from item ids to titles, for `to_frame(titles=)`.

    The columns are found by names such as movieId and title, or else are the first two.

    >>> import io
    >>> read_titles(io.StringIO("1::Toy Story (1995)::Comedy\\n2::Heat (1995)::Crime\\n"))
    {1: 'Toy Story (1995)', 2: 'Heat (1995)'}
    """
    source = Source.of(path)
    with source.blamed():
        table = _open(source, sep, encoding)
        if isinstance(table, bytes | Netflix) or len(table.names) < 2:
            raise ValueError("expected a table with a column of ids and one of titles")
        if isinstance(table, Delimited):
            at = table.first_full_row()
            table.begin(at, any(_titles_or_ids(table.head[at][1])))
        titles, ids = _titles_or_ids(table.names)
        item = next(iter(ids), int(0 in titles))
        title = next(iter(titles), int(item == 0))
        columns = table.read([item, title])
        keys, texts = cells_of(table, item, columns[0]), cells_of(table, title, columns[1])
        kept = ~keys.by_row(keys.among([""]))
        index, codes = keys.select(kept).ids("item")
        words = texts.by_row(texts.values.cast(pa.large_string()).to_numpy())[kept]
        return dict(zip(index.ids[codes].tolist(), words.tolist(), strict=True))


def _titles_or_ids(names: list[Any]) -> tuple[list[int], list[int]]:
    words = [str(name).lower() for name in names]
    titles = [at for at, word in enumerate(words) if re.fullmatch(r"(\w+[ _]?)?(title|name)", word)]
    ids = [at for at, word in enumerate(words) if word == "id" or role_of(word) in _ITEM_IDS]
    return titles, ids


def _open(source: Source, sep: str | None, encoding: str) -> Table | bytes:
    """The table in a file; for Matrix Market, its text."""
    if Parquet.is_in(source):
        return Parquet(source)
    if source.path and source.is_folder:
        files = [file for file in sorted(source.path.iterdir()) if file.is_file()]
        parts = [Source.of(file) for file in files if not file.name.startswith(".")]
        return Netflix.from_folder(source, parts, encoding)
    content = as_utf8(source.unpacked(), encoding, source.name)
    if re.match(MARKET, content):
        return content
    if re.match(NETFLIX, content):
        return Netflix(source.name, {source.name: content})
    if re.match(JSON, content):
        return Json(content, source.name)
    return Delimited(content, source.name, sep)


def _from_market(content: bytes, wants_values: bool) -> Ratings:
    matrix, has_values = read_market(content)
    if isinstance(matrix, np.ndarray):
        raise ValueError("ratings must be in Matrix Market's coordinate form, not an array")
    users, items = (np.add(indices, 1, dtype=np.int64) for indices in (matrix.row, matrix.col))
    return Ratings(users, items, matrix.data if has_values and wants_values else None)


def _find_header(table: Delimited, header: bool | None, choices: Iterable[Choice]) -> None:
    if table.width < 2:
        line, cells = table.head[0]
        raise FileError(
            f"{table.name}, line {line}: {cells[0]!r:.60} is one cell, but ratings need a user "
            "and an item; pass sep= with what separates them"
        )
    given = {name.strip().lower() for name in choices if isinstance(name, str)}
    given = {name for name in given if not name.isdecimal()}

    def known_names(cells: list[str]) -> int:
        roles = {hint[0] for hint in map(role_of, cells) if hint}
        return len(roles) + 2 * len(given & {cell.lower() for cell in cells})

    # Only a title can stand above the header, so the search ends at the first row of data.
    for at, (_, cells) in enumerate(table.head if header is not False else []):
        if known_names(cells) > 1 and not any(map(is_number, cells)):
            if len(cells) > table.width and cells[0] in ("#", "%"):
                del cells[0]
            if len(cells) >= table.width - 1 and (
                len(cells) <= table.width or not at or not cells[-1]
            ):
                return table.begin(at, True)
        if at >= 20 or (len(cells) == table.width > 2 and any(map(is_number, cells[2:]))):
            break

    at = table.first_full_row()
    line, cells = table.head[at]
    if header is None:
        below = list(zip(*(row for _, row in table.head[at + 1 :]), strict=False))
        recurs = any(cell and cell in column for cell, column in zip(cells, below, strict=False))
        wordy = not recurs and not any(is_number(cell) or is_date(cell) for cell in cells)
        wordy &= not set(cells[2:3]) & set(MISSING)
        header = wordy and any(all(map(is_number, filter(None, one))) and any(one) for one in below)
        if header and not known_names(cells):
            warn(f"{table.name}, line {line}: {cells} is taken as a header; pass header= to say")
        if wordy and not header and known_names(cells):
            raise FileError(
                f"{table.name}, line {line}: {cells} may be a header or a row; "
                "pass header=True or header=False"
            )
    table.begin(at, header)


def _describe_columns(table: Delimited, choices: Mapping[str, Choice]) -> list[Any]:
    """The header; without one, positions, with "time" for a column that holds times."""
    if any(isinstance(name, str) for name in table.names):
        return table.names
    samples = [list(filter(None, table.sample(at))) for at in range(table.width)]
    dates = [all(map(is_date, cells)) for cells in samples]
    epochs = [
        all(re.fullmatch(r"[1-9]\d{8,}(\.\d+)?", cell) for cell in cells) for cells in samples
    ]
    for at, role in enumerate(("user", "item")[: table.width]):
        fractions = all(map(is_number, samples[at])) and any(
            re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", cell) for cell in samples[at]
        )
        misplaced = epochs[at] and table.width > 3 and not any(epochs[2:] + dates[2:])
        if choices[role] is None and samples[at] and (dates[at] or fractions or misplaced):
            raise ValueError(
                f"there is no header, and column {at}, which starts with {samples[at][0]!r}, does "
                f"not look like {role} ids; pass user=, item= and rating= with positions from 0"
            )
    names = list(table.names)
    for at in range(2, table.width):
        if dates[at] or epochs[at]:
            names[at] = "time" if samples[at] else ""
    return names


def _read_columns(
    table: Table, positions: dict[str, int], missing: tuple[str, ...]
) -> dict[str, Cells]:
    """Each role's cells, without blank rows and rows that lack their rating."""
    repetitive = [at for role, at in positions.items() if role != "time"]
    read = table.read(list(positions.values()), repetitive)
    columns = {role: cells_of(table, at, read.pop(0)) for role, at in positions.items()}
    n_rows = len(columns["user"].values if columns["user"].codes is None else columns["user"].codes)

    dropped = np.zeros(n_rows, dtype=bool)
    if columns["user"].among([""]).any():
        blank = [cells.by_row(cells.among([""])) for cells in columns.values()]
        dropped = np.logical_and.reduce(blank)
    if "rating" in columns and (empty := columns["rating"].among(missing)).any():
        unrated = columns["rating"].by_row(empty) & ~dropped
        if unrated.any():
            warn(
                f"{np.count_nonzero(unrated):,} of {n_rows:,} rows have an empty rating and were "
                f"left out; the first is at {table.place(int(unrated.argmax()))}"
            )
        dropped |= unrated
    if dropped.all():
        raise ValueError("there are no ratings in it")
    if dropped.any() or isinstance(table, Netflix):
        return {role: cells.select(~dropped) for role, cells in columns.items()}
    return columns


def _interpret(
    columns: dict[str, Cells], decimal: str | None, semicolons: bool, time_format: str | None
) -> Ratings:
    # Each column is let go once it is converted, which bounds the memory.
    values = times = None
    if "rating" in columns:
        advice = "pass missing= to leave such rows out, rating= for another column, or rating=False"
        none = np.zeros(len(columns["rating"].values), dtype=bool)
        values = columns.pop("rating").numbers(none, decimal, semicolons, advice)
    users, items = columns.pop("user").ids("user"), columns.pop("item").ids("item")
    if "time" in columns:
        times = columns.pop("time").times(time_format, decimal)
    pa.default_memory_pool().release_unused()
    return Ratings._from_codes(*users, *items, values, times)
