"""Two layouts with a line for each item or user: the Netflix Prize's, and lists of items."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.columns import Column
from ...data.roles import role_of
from ...data.tables.cells import PlacedError
from ...data.tables.frames import Frame, Tabular
from .delimited import Delimited

NETFLIX = rb"\s*\d+:[ \t]*\n"
# The probe and qualifying files have the same layout, without ratings.
NETFLIX_RATINGS = rb"(\xef\xbb\xbf)?(\s*\d+:)+\s*(\d+,[^,\n]*,|\Z)"


class Netflix(Tabular):
    """A `movie:` line, then that movie's `user,rating,date` lines."""

    def __init__(self, content: bytes, name: str) -> None:
        first = re.search(rb"(?m)^[^:\n]*\d[^:\n]*$", content)
        cells = first[0].split(b",") if first else [b""] * 3
        self.name, self._content = name, content
        self.names = ["item", "user", "rating", "date"][: len(cells) + 1]
        if len(cells) == 2 and b"-" in cells[1]:
            self.names[2] = "date"

    def _table(self) -> Delimited:
        # With empty cells after its colon, a movie's line is a row like the others.
        width = len(self.names) - 1
        padded = re.sub(rb":[ \t]*\n", b":" + b"," * (width - 1) + b"\n", self._content)
        table = Delimited(padded.replace(b" ", b""), self.name, ",", head_rows=1)
        table.width = width
        return table

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        table = self._table()
        columns = [one.combine_chunks() for one in table.read(*[range(table.width)] * 2)]
        labels, codes = columns[0].dictionary, columns[0].indices
        is_movie = pc.ends_with(labels, ":").to_numpy(zero_copy_only=False)[codes.to_numpy()]
        if not is_movie[0]:
            raise PlacedError(f"{table.place(0)}: expected a movie's id and a colon")
        movies = pc.utf8_rtrim(labels.take(codes.filter(is_movie)), ":")
        movie_codes = np.cumsum(is_movie, dtype=np.int32) - 1
        columns.insert(0, pa.DictionaryArray.from_arrays(movie_codes, movies))
        self._is_rating = ~is_movie
        return [columns[at].filter(self._is_rating) for at in positions]

    def sample(self, position: int) -> list[str]:
        return []

    def place(self, row: int) -> str:
        return self._table().place(np.flatnonzero(self._is_rating)[row])


def read_lists(content: bytes, name: str, sep: str | None, header: bool | None) -> Frame:
    """A user and then its items on each line, as a table of clicks."""
    lines = pc.utf8_trim_whitespace(pa.array(content.split(b"\n"), pa.large_string()))
    lines = lines.filter(pc.match_substring_regex(lines, "^[^#]"))
    if header is None:
        header = (
            len({role_of(word) for word in re.findall(r"\w+", str(lines[:1].to_pylist()))} - {None})
            > 1
        )
    lines = lines[int(header) :]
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
