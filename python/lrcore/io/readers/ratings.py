"""`read_ratings` and `read_titles`."""

import copy
import re
from functools import partial

import numpy as np
import pyarrow as pa

from ..._runtime.progress import warn
from ...data.ratings import Ratings
from ...data.roles import ROLES, Choice, role_of
from ...data.tables.cells import MISSING, Decimal, Markers, PlacedError, is_number
from ...data.tables.convert import Layout, Reading, convert
from ...data.tables.dates import is_date
from ...data.tables.frames import Frame, Tabular
from ...data.tables.layout import is_distinct
from ...data.tables.titles import named_columns, titles_in
from .delimited import Delimited
from .folders import open_table
from .lines import NETFLIX, read_lists, read_netflix
from .market import MARKET, read_market
from .matrix_table import open_wide
from .source import File, Source

# Longer whole numbers are taken for times.
_NUMBER = re.compile("[0-9]{1,8}")
# No usual scale of ratings goes higher.
_HIGHEST_RATING = 10
# A header may stand below so many rows of titles.
_MOST_TITLES = 20
# Words that name no role for certain, but are no ids where they fill the first row.
_HEADINGS = {"who", "what", "id", "name", "from", "to", "source", "target", "src", "dst", "page"}
_WORDS = re.compile(r"[^\W\d]+([ -][^\W\d]+)*")
# A first row of a kind that is this rare among the rows is more likely a header.
_RARELY = 0.05


def read_ratings(
    path: File,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    time: Choice = None,
    layout: Layout = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: Decimal = None,
    time_format: str | None = None,
    missing: Markers = (),
    drop_missing: bool = False,
) -> Ratings:
    """Read ratings or clicks from a file, whose format is told from its content.

    It may be delimited text, JSON, Parquet, Feather, Matrix Market or in the Netflix Prize layout,
    each also compressed. Columns are found by their usual names, or without a header taken as
    user, item, rating, time. Two columns mean clicks. Ids come back as integers if all in the
    column are spelt as such, and otherwise as text.

    Parameters
    ----------
    path : path or open file
        A folder is read as the parts of one table.
    user, item, rating, time : str or int, optional
        A column's name, or its position from 0. False leaves ratings or times out.
    layout : "long", "wide" or "lists", optional
        A row per rating; a row per user and a column per item; or on each line a user and then
        its items. The default is "long", but refuses a file that looks like one of the others.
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
    missing : str, number or a list of them
        More markers of an empty cell, besides NA, NaN and null. A number marks only ratings.
        Rows without a rating are left out and counted in a warning.
    drop_missing : bool
        Also leave out, and count, the rows that lack their user, item or time.

    Returns
    -------
    Ratings
        The rows, in the file's order.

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
    choices = dict(zip(ROLES, (user, item, rating, time), strict=True))
    options = (layout, decimal, time_format, missing, drop_missing, sep, encoding, header)
    return read_as(path, Reading(choices, *options))


def read_as(path: File, reading: Reading) -> Ratings:
    """`read_ratings`, for a `reading` that may hold a model's remembered roles."""
    with (source := Source.of(path)).blamed():
        ratings = Ratings._of(convert(open_ratings(source, reading), reading))
        if not len(ratings):
            raise ValueError("there are no ratings in it")
    pa.default_memory_pool().release_unused()
    return ratings


def read_titles(
    path: File, *, sep: str | None = None, encoding: str = "utf-8"
) -> dict[int | str, str]:
    """Read a mapping from item ids to titles, for `to_frame(titles=)`.

    Parameters
    ----------
    path : path or open file
        A table whose columns have names such as movieId and title, or else are the first two.
    sep, encoding
        As for `read_ratings`.

    Returns
    -------
    dict
        Each item's title.

    Examples
    --------
    >>> import io
    >>> read_titles(io.StringIO("1::Toy Story (1995)::Comedy\\n2::Heat (1995)::Crime\\n"))
    {1: 'Toy Story (1995)', 2: 'Heat (1995)'}
    """

    def from_text(content: bytes, name: str) -> Tabular:
        table = Delimited(content, name, sep)
        at = table.first_full_row()
        cells = table.head[at][1]
        # A title may read like a heading, as "The Name" does, but no heading is a number.
        table.begin(at, any(named_columns(cells)) and not is_number(cells[0]))
        return table

    source = Source.of(path)
    with source.blamed():
        index, codes, titles = titles_in(open_table(source, encoding, from_text))
    return dict(zip(index.ids[codes].tolist(), titles.tolist(), strict=True))


def open_ratings(source: Source, reading: Reading) -> Tabular:
    return open_table(source, reading.encoding, partial(_ratings_text, reading=reading))


def _ratings_text(content: bytes, name: str, reading: Reading) -> Tabular:
    """The table in a text file of ratings."""
    if reading.layout == "lists":
        return read_lists(content, name, reading.sep, reading.header)
    if re.match(MARKET, content):
        return _from_market(content, name)
    if re.match(NETFLIX, content):
        return read_netflix(content, name)
    if reading.layout == "wide":
        return open_wide(content, name, reading.sep, reading.header, reading.markers)
    table = Delimited(content, name, reading.sep)
    _find_header(
        table, reading.header, [*reading.choices.values(), *(reading.roles or {}).values()]
    )
    if reading.layout is None and reading.choices.get("item") is None and _may_be_lists(table):
        raise ValueError(
            "every user has one line, and the numbers after it could all be items; pass "
            'layout="lists" if they are, or layout="long" for user, item, rating and time'
        )
    return table


def _from_market(content: bytes, name: str) -> Frame:
    matrix, has_values = read_market(content)
    if isinstance(matrix, np.ndarray):
        raise ValueError("ratings must be in Matrix Market's coordinate form, not an array")
    users, items = (np.add(indices, 1, dtype=np.int64) for indices in (matrix.row, matrix.col))
    columns = {"user": users, "item": items} | ({"rating": matrix.data} if has_values else {})
    return Frame(pa.table(columns), name)


def _may_be_lists(table: Delimited) -> bool:
    """Whether lines of equal length read as well as one user each, followed by its items."""
    rows = (cells[1:] for _, cells in table.head)
    numbered = (len(set(row)) == len(row) and all(map(_NUMBER.fullmatch, row)) for row in rows)
    if table.names[0] != 0 or table.width < 3 or not all(numbered):
        return False
    is_scale = max(map(int, table.sample(2)), default=0) <= _HIGHEST_RATING
    if is_scale and sum(int(item) > _HIGHEST_RATING for item in table.sample(1)) > _HIGHEST_RATING:
        return False  # so many lists would not all go on with one of the first few items
    counted = table.sample(0) == [str(number) for number in range(max(len(table.head), 2))]
    signs = (table.sep == " ") + (table.width > 3) + counted
    return (not is_scale or signs > 1) and is_distinct(table, 0)


def _find_header(table: Delimited, header: bool | None, choices: list[Choice]) -> None:
    if table.width < 2:
        line, cells = table.head[0]
        raise PlacedError(
            f"{table.name}, line {line}: {cells[0]!r:.60} is one cell, but ratings need a user "
            "and an item; pass sep= with what separates them"
        )
    given = {one.strip().lower() for one in choices if isinstance(one, str) and not one.isdecimal()}

    def known_names(cells: list[str]) -> int:
        roles = {hint[0] for hint in map(role_of, cells) if hint}
        return len(roles) + 2 * len(given & {cell.lower() for cell in cells})

    # Only a title can stand above the header, so the search ends at the first row of data.
    for at, (_, cells) in enumerate(table.head if header is not False else []):
        # pandas calls a column of counts that has no name 0.
        if known_names(cells) > 1 and not any(is_number(one) for one in cells if one != "0"):
            if len(cells) > table.width and cells[0] in ("#", "%"):
                del cells[0]
            fits = len(cells) <= table.width or not at or not cells[-1]
            if fits and len(cells) >= table.width - 1:
                return table.begin(at, True, row_names=table.starts_quoted)
        if at >= _MOST_TITLES or (len(cells) == table.width > 2 and any(map(is_number, cells[2:]))):
            break

    at = table.first_full_row()
    has_known_name = known_names(table.head[at][1]) > 0
    table.begin(at, _is_header(table, at, has_known_name) if header is None else header)


def _is_header(table: Delimited, at: int, has_known_name: bool) -> bool:
    """Whether a row that does not name two roles is a header all the same."""
    line, cells = table.head[at]
    place = f"{table.name}, line {line}: {cells!r:.100}"
    below = list(zip(*(row for _, row in table.head[at + 1 :]), strict=False))
    # pandas numbers the columns that have no names; a row's cells are like those below it.
    numbers = [str(number) for number in range(len(cells))]
    if cells == ["", *numbers[:-1]] or cells == numbers:
        is_header = not cells[0] or any(not any(map(_NUMBER.fullmatch, one)) for one in below)
        if not is_header and len(cells) > 2 and below and "0" not in below[0]:
            warn(f"{place} is taken as a row, but pandas writes such a header; pass header= to say")
        return is_header
    # A wide table's items may be numbers, beside a name for its users or an empty corner.
    corner, *items = cells
    is_corner = corner.lower() in ("", "id", "name") or (len(corner) > 1 and role_of(corner))
    is_corner = is_corner and not (below and corner in below[0])
    if is_corner and 1 < len(set(items)) == len(items) and all(map(str.isdecimal, items)):
        raise PlacedError(
            f'{place} may be a header or a row; pass layout="wide" if each column is an item, '
            "or header=False"
        )
    recurs = any(cell and cell in column for cell, column in zip(cells, below, strict=False))
    if recurs or any(is_number(one) or is_date(one) for one in cells) or {*cells[2:3]} & {*MISSING}:
        return False
    is_header = any(all(map(is_number, filter(None, one))) and any(one) for one in below)
    is_header |= {cell.lower() for cell in cells} <= _HEADINGS
    if is_header and not has_known_name:
        warn(f"{place} is taken as a header; pass header= to say")
    if not is_header and (has_known_name or _is_unlike_the_rows(table, at)):
        raise PlacedError(f"{place} may be a header or a row; pass header=True or header=False")
    return is_header


def _is_unlike_the_rows(table: Delimited, at: int) -> bool:
    """Whether plain words stand above ids with digits, or never recur where most ids do."""
    first, *rows = (cells[:2] for _, cells in table.head[at:])
    if not rows or not all(map(_WORDS.fullmatch, first)):
        return False
    if all(re.search(r"\d", cell) for row in rows for cell in row):
        return True
    whole = copy.copy(table)
    whole.begin(at, False)
    ids = (one.combine_chunks().dictionary_encode().indices for one in whole.read([0, 1]))
    is_lone = np.all([np.bincount(codes)[codes] == 1 for codes in map(np.asarray, ids)], axis=0)
    return bool(is_lone[0] and is_lone.mean() <= _RARELY)
