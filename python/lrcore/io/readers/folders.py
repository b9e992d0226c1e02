"""Which table a file holds, and which files of a folder are the parts of one."""

import glob
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..._runtime.progress import warn
from ...data.columns import Column
from ...data.tables.cells import Cells, PlacedError
from ...data.tables.frames import Tabular
from .lines import NETFLIX_RATINGS
from .source import NoRows, Source
from .tables import ARROW, JSON, PARQUET, Parquet, open_json, read_arrow

T = TypeVar("T")
_DELTA_CHANGES = rb'"(remove|deletionVector)" *: *\{|columnMapping'
# Backups and unfinished downloads would repeat a part's rows.
_COPY = r"(?i)(~|\.(bak|old|orig|te?mp|part(ial)?|crdownload))$"
_HISTORY = "this {} table may keep old rows in its files; load it with its own library instead"


def open_table(source: Source, encoding: str, from_text: Callable[[bytes, str], T]) -> Tabular | T:
    """The table in a file or folder. Text that is not JSON goes, with its name, to `from_text`."""
    if source.path and source.path.is_dir():
        tables, keys = [], []
        for file, part in _parts_of(source.path, source.name).items():
            with part.blamed(), suppress(NoRows):
                if not isinstance(table := open_table(part, encoding, from_text), Tabular):
                    raise ValueError("only tables can be the parts of a folder")
                tables.append(table)
                keys.append(_keys_of(file))
        if not tables:
            raise NoRows("its files hold no rows")
        return Parts(source.name, tables, keys)
    source = source.unpacked()
    if source.starts_with(PARQUET):
        return Parquet(source)
    if source.starts_with(ARROW):
        return read_arrow(source)
    content = source.text(encoding)
    return (open_json if re.match(JSON, content) else from_text)(content, source.name)


def _keys_of(file: str) -> dict[str, str]:
    """The columns that Hive's layout keeps in folders' names, such as year=2024."""
    pairs = re.findall("([^/=]+)=([^/]*)/", file.replace("__HIVE_DEFAULT_PARTITION__", ""))
    return {unquote(key): unquote(value) for key, value in pairs}


def _refuse_history(folder: Path, files: Collection[str]) -> None:
    """Formats that keep replaced rows in their files. A Delta table that only grew has none."""
    commits = sorted(folder.glob("_delta_log/*.json"))
    log = b"".join(commit.read_bytes() for commit in commits)
    only_grew = commits and not commits[0].stem.strip("0") and not re.search(_DELTA_CHANGES, log)
    # A write that failed leaves files that the log does not list.
    strays = (Path(file).name.encode() not in log for file in files if file.endswith(".parquet"))
    if (folder / "_delta_log").is_dir() and (not only_grew or any(strays)):
        raise ValueError(_HISTORY.format("Delta Lake"))
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise ValueError(_HISTORY.format("Iceberg or Hudi"))


def _parts_of(folder: Path, name: str) -> dict[str, Source]:
    """The files that make up a folder's table, by their paths within it; part.2 before part.10."""
    listed = sorted(glob.glob("**", root_dir=folder, recursive=True))
    listed.sort(key=lambda file: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), file))
    paths = {file: folder / file for file in listed if not re.search(r"(^|/)_[^=/]*(/|$)", file)}
    _refuse_history(folder, paths)
    found = {file: Source(str(path), path) for file, path in paths.items() if path.is_file()}
    files = {file: source for file, source in found.items() if not re.search(_COPY, file)}
    numbered = {file for file in files if re.search(r"(^|/)part[-_.\d][^/]*$|\.parquet$", file)}
    if typed := {file for file, one in files.items() if one.starts_with(PARQUET + b"|" + ARROW)}:
        parts = typed | numbered
    elif len({re.sub(r".*/|\d+", "", file) for file in files}) == 1:
        parts = set(files)
    else:
        parts = {file for file, one in files.items() if one.unpacked().starts_with(NETFLIX_RATINGS)}
    if not (parts := parts or numbered):
        raise ValueError("a folder must hold the parts of one table, in Parquet or numbered files")
    if others := [file for file in found if file not in parts]:
        warn(f"{name}: {len(others)} files are no parts of its table, and left out: {others[:5]}")
    if {"train", "test"} <= set(re.findall("[a-z]+", " ".join(parts))):
        warn(f"{name}: its train and test files are read together, as one table")
    return {file: source for file, source in files.items() if file in parts}


class Parts(Tabular):
    """Tables one under another, matched by their columns' names, with their folders' keys."""

    def __init__(self, name: str, tables: list[Tabular], keys: list[dict[str, str]]) -> None:
        self.name, self.tables, self._keys = name, tables, keys
        own = dict.fromkeys(column for table in tables for column in table.names)
        self.names = list(own | {key: None for some in keys for key in some})
        stored = {table.names[at] for table in tables for at in table.stored}
        self.stored = [at for at, column in enumerate(self.names) if column in stored]
        self.keys = range(len(own), len(self.names))
        self.parsed = all(table.parsed for table in tables)
        self.semicolons, self.pivoted = tables[0].semicolons, tables[0].pivoted

    def only(self, part: int) -> "Parts":
        """One part, with the columns of the whole."""
        alone = Parts(self.name, self.tables[part : part + 1], self._keys[part : part + 1])
        alone.names = self.names
        return alone

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        parts = [self._read_part(at, positions, repetitive) for at in range(len(self.tables))]
        self._starts = np.cumsum([0, *(len(part[0]) for part in parts)])
        return [_joined(pieces) for pieces in zip(*parts, strict=True)]

    def _read_part(
        self, part: int, positions: Sequence[int], repetitive: Collection[int]
    ) -> list[Column]:
        table, keys = self.tables[part], self._keys[part]
        where = {column: at for at, column in enumerate(table.names)}
        own = {at: where[self.names[at]] for at in positions if self.names[at] in where}
        table.likely_types = {own[at]: one for at, one in self.likely_types.items() if at in own}
        with Source(table.name, None).blamed():
            read = table.read([*own.values()] or [0], [own[at] for at in own.keys() & repetitive])
        found, n_rows = dict(zip(own, read, strict=False)), len(read[0])
        for at in set(positions) - own.keys():
            if n_rows and self.names[at] not in keys and at not in self.stored:
                raise PlacedError(f"{table.name} lacks the column {self.names[at]!r}")
            found[at] = pa.repeat(keys.get(self.names[at]), n_rows)
        return [found[at] for at in positions]

    def sample(self, position: int) -> list[str]:
        name = self.names[position]
        samples = (one.sample(one.names.index(name)) for one in self.tables if name in one.names)
        return next(filter(None, samples), [keys[name] for keys in self._keys if name in keys])

    def place(self, row: int) -> str:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.tables[part].place(int(row - self._starts[part]))


def _joined(pieces: Sequence[Column]) -> pa.ChunkedArray:
    """In a type that holds them all, which may be text."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    pieces = [Cells.of(one, str).values if isinstance(one, np.ndarray) else one for one in pieces]
    if len({piece.type for piece in pieces}) > 1:
        pieces = [one.cast(getattr(one.type, "value_type", one.type)) for one in pieces]
    with suppress(pa.ArrowException):
        tables = [pa.table([piece], [""]) for piece in pieces]
        return pa.concat_tables(tables, promote_options="permissive")[0]
    return _joined([piece.cast(pa.large_string()) for piece in pieces])
