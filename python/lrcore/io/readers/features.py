"""`read_features`."""

import functools

from ..._runtime.progress import warn
from ..._runtime.rules import BOOLEAN, NONE, one_of
from ...data.features import Features, columns_in, features_of, is_id_name
from ...data.roles import Choice
from ...data.tables.cells import MISSING, Decimal, is_number
from ...data.tables.fields import FeatureTable
from .delimited import Delimited
from .folders import open_table
from .source import File, Source


def read_features(
    path: File,
    *,
    id: Choice = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: Decimal = None,
) -> Features:
    """Read a table that describes users or items, and encode it as `Features.from_frame` does.

    Parameters
    ----------
    path : path or open file
        Delimited text, JSON, Parquet or Feather, each also compressed, or a folder of parts.
    id : str or int, optional
        The name or position of the column of ids. By default it is a column with a name such as
        id, movieId or user_id, or else the first.
    sep : str, optional
        What separates cells; " " is any run of blanks.
    encoding : str
        The text's encoding. The movies.dat and u.item of MovieLens need "latin-1".
    header : bool, optional
        Whether the first row holds names.
    decimal : "." or ",", optional
        The decimal mark.

    Returns
    -------
    Features
        A row for each id, in the file's order.

    Examples
    --------
    >>> import io
    >>> read_features(io.StringIO("movieId,genres\\n1,Family|Comedy\\n2,Crime\\n")).names
    ['genres=comedy', 'genres=crime', 'genres=family']
    """
    source = Source.of(path)
    columns = read_columns(source, None, id, sep, encoding, header, decimal)
    with source.blamed():
        return features_of(columns)


def read_columns(
    source: Source,
    role: str | None,
    id: Choice = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: Decimal = None,
) -> FeatureTable:
    """The table before it is encoded. `role` says whose ids are looked for."""
    (BOOLEAN | NONE).check("header", header)
    one_of(".", ",", None).check("decimal", decimal)
    with source.blamed():
        source = source.unpacked()
        from_text = functools.partial(_from_text, id, sep, header)
        table = open_table(source, encoding, from_text)
        return columns_in(table, id, role, decimal)


def _from_text(
    id: Choice, sep: str | None, header: bool | None, content: bytes, name: str
) -> Delimited:
    table = Delimited(content, name, sep or _separator_before_tags(content, name))
    at = table.first_full_row()
    first, *second = (cells for _, cells in table.head[at : at + 2])
    if second and not all(first[1:]) and not _names_ids(first) and _names_ids(second[0]):
        at += header is not False  # names of groups of columns stand above the header
    table.begin(at, _has_header(table, at, id) if header is None else header, row_names=True)
    return table


def _separator_before_tags(content: bytes, name: str) -> str | None:
    """A bar may stand between tags as regularly as the separator does between cells."""
    table = Delimited(content, name, None)
    firsts = [cells[0] for _, cells in table.head]
    return next((sep for sep in ("::", "\t", ",") if all(sep in cell for cell in firsts)), None)


def _names_ids(cells: list[str]) -> bool:
    return any(map(is_id_name, cells, range(len(cells))))


def _has_header(table: Delimited, at: int, id: Choice) -> bool:
    line, first = table.head[at]
    if id in first or not first[0] or _names_ids(first):
        return True
    rows = (cells for _, cells in table.head[at + 1 :] if len(cells) >= len(first))
    below = [set(column) - set(MISSING) for column in zip(*rows, strict=False)]
    pairs = [(cell, column) for cell, column in zip(first, below, strict=False) if column]
    over_numbers = [cell for cell, column in pairs if all(map(is_number, column))]
    if over_numbers:
        return not is_number(over_numbers[0]) and over_numbers[0] not in MISSING
    tags = [{tag for cell in column for tag in cell.split("|")} for _, column in pairs]
    recurs = any(set(cell.split("|")) & seen for (cell, _), seen in zip(pairs, tags, strict=True))
    if recurs or not pairs or any(map(str.isdigit, first[0])):
        return False
    warn(f"{table.name}, line {line}: {first!r:.80} is taken as a header; pass header= to say")
    return True
