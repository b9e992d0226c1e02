"""The Netflix Prize layout: a `movie:` line, then that movie's `user,rating,date` lines."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._runtime.progress import warn
from .delimited import Delimited
from .source import FileError, Source, as_utf8

NETFLIX = rb"\s*\d+:[ \t]*\n"
# The probe and qualifying files have the same layout, without ratings.
_WITH_RATINGS = rb"(\s*\d+:)+\s*(\d+,[^,\n]*,|\Z)"


class Netflix:
    """One or more such files, as a table."""

    semicolons = False

    def __init__(self, name: str, files: dict[str, bytes]) -> None:
        self.name, self._files = name, files
        first = re.search(rb"(?m)^[^:\n]*\d[^:\n]*$", next(iter(files.values())))
        cells = first[0].split(b",") if first else [b""] * 3
        self.names = ["item", "user", "rating", "date"][: len(cells) + 1]
        if len(cells) == 2 and b"-" in cells[1]:
            self.names[2] = "date"

    @classmethod
    def from_folder(cls, source: Source, parts: list[Source], encoding: str) -> "Netflix":
        files = {}
        for part in parts:
            with part.blamed():
                content = part.unpacked()
                if re.match(rb"(\xef\xbb\xbf)?" + _WITH_RATINGS, content[:4096]):
                    files[part.name] = as_utf8(content, encoding, part.name)
        if not files:
            raise ValueError("a folder must hold Parquet parts, or Netflix Prize files")
        if others := [part.name for part in parts if part.name not in files]:
            warn(
                f"{len(others)} files hold no Netflix Prize ratings and were left out: {others[:5]}"
            )
        return cls(source.name, files)

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Any]:
        parts = [self._columns(name)[1] for name in self._files]
        self._ends = np.cumsum([len(part[0]) for part in parts])
        return [pa.chunked_array([part[at] for part in parts]) for at in positions]

    def place(self, row: int) -> str:
        file = int(np.searchsorted(self._ends, row, side="right"))
        name = list(self._files)[file]
        rows = np.flatnonzero(self._columns(name)[0])
        return self._table(name).place(rows[row - self._ends[file] + len(rows)])

    def _table(self, name: str) -> Delimited:
        # With empty cells after its colon, a movie's line is a row like the others.
        width = len(self.names) - 1
        padded = re.sub(rb":[ \t]*\n", b":" + b"," * (width - 1) + b"\n", self._files[name])
        table = Delimited(padded, name, ",")
        table.width = width
        return table

    def _columns(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Which of a file's rows are ratings, and their columns."""
        table = self._table(name)
        positions = range(table.width)
        columns = [column.combine_chunks() for column in table.read(positions, positions)]
        first = columns[0]
        labels = pc.utf8_trim_whitespace(first.dictionary)
        is_movie = pc.ends_with(labels, ":").to_numpy(zero_copy_only=False)[
            first.indices.to_numpy()
        ]
        if not is_movie[0]:
            raise FileError(f"{table.place(0)}: expected a movie's id and a colon")
        movies = pc.utf8_rtrim(labels.take(first.indices.filter(is_movie)), ":")
        codes = np.cumsum(is_movie, dtype=np.int32) - 1
        columns.insert(0, pa.DictionaryArray.from_arrays(codes, movies))
        return ~is_movie, [column.filter(~is_movie) for column in columns]
