"""Options that name some users or items, one by one or in a file."""

import os
import re
from pathlib import Path

import pandas as pd
from typer import BadParameter

from ..data.pairs import Given, Role, role_named
from ..data.selection import Selector
from ..data.tables.frames import Tabular
from ..io.readers.delimited import Delimited
from ..io.readers.folders import open_table
from ..io.readers.source import NoRows, Source

_LIKE_A_FILE = re.compile(r"\.(csv|tsv|txt|dat|jsonl?|parquet|feather)(\.\w+)?$", re.IGNORECASE)


def _read_frame(path: Path, encoding: str, role: Role, selector: Selector) -> pd.DataFrame:
    """A file's columns. A first row without any known id is a header, unless it may be an id."""

    def is_known(cell: str) -> bool:
        return max(selector.users.lookup_one(cell), selector.items.lookup_one(cell)) >= 0

    def from_text(content: bytes, name: str) -> Tabular:
        # Ids that stand alone on their lines may hold blanks and commas.
        lines = (line.decode().strip() for line in content.split(b"\n", 2)[:2])
        table = Delimited(content, name, "\t" if any(map(is_known, lines)) else None)
        first, second = ([cells for _, cells in table.head[:2]] + [[]])[:2]
        is_named = any(role_named(cell, selector.roles) or cell.lower() == "id" for cell in first)
        is_named |= len(first) > 1 and any(map(is_known, second))
        table.begin(0, is_named and not any(map(is_known, first)))
        return table

    source = Source.of(path)
    with source.blamed():
        try:
            table = open_table(source, encoding, from_text)
        except NoRows:
            return pd.DataFrame({role: []})
        apart = {
            at for at in table.bookkeeping() if not role_named(table.names[at], selector.roles)
        }
        kept = [at for at in range(len(table.names)) if at not in apart]
        cells = map(table.cells, kept, table.read(kept))
        frame = pd.DataFrame(
            {
                table.names[at]: one.by_row(one.values.to_numpy(False))
                for at, one in zip(kept, cells, strict=True)
            }
        )
    has_role = any(role_named(label, selector.roles) == role for label in frame)
    return frame if has_role else frame.rename(columns={"id": role, "ID": role, "Id": role})


def files_among(*options: list[str] | None) -> list[Path]:
    """The values that could be files, which no output may replace."""
    return [Path(value) for values in options for value in values or () if _exists(value)]


def _exists(value: str) -> bool:
    return bool(value) and os.path.exists(os.path.expanduser(value))


def read_selection(
    values: list[str] | None, flag: str, role: Role, selector: Selector, encoding: str
) -> Given:
    """The ids given to a repeatable option, or the table in the one file that it names."""
    index = selector.ids_by_role(role)
    for value in values or ():
        is_known, is_file = index.lookup_one(value) >= 0, _exists(value)
        if is_known and is_file and not os.path.isdir(value):
            raise BadParameter(
                f"{flag} {value} is both a known {role} and a file; write ./{value} for the file, "
                "or put the id in one."
            )
        if not is_known and (is_file or _LIKE_A_FILE.search(value)):
            if values != [value]:
                raise BadParameter(f"{flag} takes ids, or one file.")
            return _read_frame(Path(value), encoding, role, selector)
    return values or None


def read_groups(path: Path, column: str | None, selector: Selector, encoding: str) -> pd.DataFrame:
    """A table of two columns: the items, and their groups."""
    frame = _read_frame(path, encoding, "item", selector)
    labels = list(frame.columns)
    key = next((one for one in labels if role_named(one, selector.roles) == "item"), labels[0])
    others = [label for label in labels if label != key and column in (None, str(label))]
    if len(others) != 1:
        raise BadParameter(f"pass --group-column with one of the columns of {path}: {labels}.")
    groups = frame[others[0]]
    return pd.DataFrame({"item": frame[key], "group": groups.mask(groups == "")})
