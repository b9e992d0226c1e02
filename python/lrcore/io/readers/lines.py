"""Two layouts with a line for each item or user: the Netflix Prize's, and lists of items."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.roles import role_of
from ...data.tables.cells import PlacedError
from ...data.tables.frames import Frame
from .delimited import Delimited

NETFLIX = rb"\s*\d+:[ \t]*\n"
# The probe and qualifying files have the same layout, without ratings.
NETFLIX_RATINGS = rb"(\xef\xbb\xbf)?(\s*\d+:)+\s*(\d+,[^,\n]*,|\Z)"


def read_netflix(content: bytes, name: str) -> Frame:
    """A `movie:` line, then that movie's `user,rating,date` lines."""
    first = re.search(rb"(?m)^[^:\n]*\d[^:\n]*$", content)
    cells = first[0].split(b",")[:3] if first else [b""] * 3
    second = "date" if len(cells) == 2 and b"-" in cells[1] else "rating"
    # With empty cells after its colon, a movie's line is a row like the others.
    padded = re.sub(rb":[ \t]*\n", b":" + b"," * (len(cells) - 1) + b"\n", content)
    table = Delimited(padded.replace(b" ", b""), name, ",", head_rows=1)
    table.width = len(cells)
    # No user recurs within a movie, so a dictionary of the first column would save nothing.
    columns = table.read(range(table.width), range(1, table.width))
    is_movie = pc.ends_with(columns[0], ":").to_numpy()
    if not is_movie[0]:
        raise PlacedError(f"{table.place(0)}: expected a movie's id and a colon")
    movies = pc.utf8_rtrim(columns[0].filter(is_movie), ":").combine_chunks()
    items = pa.DictionaryArray.from_arrays(np.cumsum(is_movie, dtype=np.int32) - 1, movies)
    rows = pa.table([items, *columns], ["item", "user", second, "date"][: len(cells) + 1])
    rows = rows[1:] if len(movies) == 1 else rows.filter(~is_movie)
    return Frame(rows, name, lambda at: table.place(np.where(~is_movie)[0][at]))


def read_lists(content: bytes, name: str, sep: str | None, header: bool | None) -> Frame:
    """A user and then its items on each line, as a table of clicks."""
    lines = pc.utf8_trim_whitespace(pa.array(content.split(b"\n"), pa.large_string()))
    lines = lines.filter(pc.match_substring_regex(lines, "^[^#]"))
    roles = set(map(role_of, re.findall(r"\w+", str(lines[:1].to_pylist())))) - {None}
    lines = lines[int(len(roles) > 1 if header is None else header) :]
    if sep is not None:
        between = re.escape(sep.replace("\\t", "\t"))
    elif pc.any(pc.match_substring_regex(lines, r"\t.*\t")).as_py():
        between = r"\t"
    elif pc.any(pc.match_substring_regex(lines, r"\pL.*[,;|]|[,;|].*\pL")).as_py():
        between = r"[\t,;|]"  # names may hold blanks
    else:
        between = r"[\s,;|]+"
    lists = pc.split_pattern_regex(lines, between)
    items = pc.list_slice(lists, 1)
    columns = (pc.list_element(lists, 0).take(pc.list_parent_indices(items)), items.flatten())
    table = pa.table([pc.utf8_trim(column, " \"'[]") for column in columns], ["user", "item"])
    return Frame(table.filter(pc.not_equal(table["item"], "")), name)
