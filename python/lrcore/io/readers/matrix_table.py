"""A matrix from a table: its header, its columns of names and labels, and its numbers."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ..._ops.csr import Matrix
from ..._runtime.progress import warn
from ...data.columns import Column
from ...data.roles import Choice, chosen_columns, is_row_number
from ...data.tables.cells import MISSING, TRUTHS, Cells, PlacedError, is_number, warn_of_total
from ...data.tables.convert import Reading
from ...data.tables.frames import SAMPLE_ROWS, Tabular, as_sample
from .delimited import Delimited

_INDEX = (
    r"(?i)id|id_ref|.+[ _.]id|(?-i:.*[a-z]I[dD])|(sample|gene|probe|row|user)?[ _]?(id|names?)?"
)
_LABEL = r"(?i)labels?|class|target"


@dataclass
class NamedMatrix:
    """A dense or sparse matrix, with whatever its file says about its rows and columns."""

    values: Matrix
    row_names: np.ndarray | None = None
    column_names: list[str] | None = None
    labels: np.ndarray | None = None
    index_name: str | None = None
    label_name: str = "label"

    def transposed(self) -> "NamedMatrix":
        """Labels describe rows, so they name the new columns if nothing else does."""
        names = self.labels if self.row_names is None and self.column_names else self.row_names
        return NamedMatrix(
            self.values.T if isinstance(self.values, np.ndarray) else self.values.T.tocsr(),
            None if self.column_names is None else np.array(self.column_names, dtype=object),
            None if names is None else [str(name) for name in names.tolist()],
        )


def from_table(table: Tabular, reading: Reading) -> NamedMatrix:
    names, has_names = table.names, isinstance(table.names[0], str)
    positions = range(len(names))
    columns = [] if table.parsed else table.read(positions)

    def sample(at: int) -> list[str]:
        return as_sample(columns[at][:SAMPLE_ROWS]) if columns else table.sample(at)

    def is_wordy(at: int) -> bool:
        if table.parsed or at in table.keys:
            return _is_wordy(sample(at), reading.markers)
        return not table.cells(at, columns[at][:SAMPLE_ROWS]).is_numeric

    wordy, apart = list(map(is_wordy, positions)), table.bookkeeping() - set(table.keys)
    roles = _name_columns(table.names, wordy, sample, apart, reading.choices)
    if table.parsed:
        if not (table.semicolons or reading.decimal) and reading.markers == MISSING:
            likely = [at for at in positions if not wordy[at] and at not in roles.values()]
            table.likely_types = dict.fromkeys(likely, pa.float64())
        columns = table.read(positions)

    def text(at: int) -> Cells:
        return table.cells(at, columns[at])

    # A separator at the end of every line makes a last column with no name and no cells.
    while table.parsed and len(positions) > 1 and names[positions[-1]] in ("", positions[-1]):
        if not text(positions[-1]).among([""]).all():
            break
        if not has_names:
            warn(f"{table.name}: column {positions[-1]} is empty and unnamed, and was left out")
        positions = positions[:-1]
    taken = {*roles.values(), *apart}
    notes = _outer_text(wordy[: len(positions)], taken)
    if notes:
        warn(f"{table.name}: columns of text were left out: {[names[at] for at in notes]!r:.200}")
    numeric = sorted(set(positions) - {*taken, *notes})
    if not numeric or not len(columns[0]):
        raise ValueError("it holds no column of numbers")
    values = _numbers(table, columns, numeric, reading)

    kept = ~np.isnan(values).all(axis=1)
    for at in roles.values():
        kept |= ~text(at).by_row(text(at).among([""]))
    if not kept.any():
        raise ValueError("it holds no numbers")
    if not roles:
        # With nothing to name it, an empty row is a sample with no known cell, except at the end.
        kept[: np.flatnonzero(kept)[-1]] = True
        kept |= not table.parsed
        if not kept.all():
            warn(f"{table.name}: the last {np.count_nonzero(~kept):,} rows are empty and left out")
    result = NamedMatrix(values if kept.all() else values[kept])
    result.column_names = [names[at] for at in numeric] if has_names else None
    if "index" in roles:
        result.row_names = _names(text(roles["index"]).take(np.flatnonzero(kept)))
        warn_of_total(table.name, result.row_names[-1])
        named = has_names and not is_row_number(names[roles["index"]])
        result.index_name = names[roles["index"]] if named else None
    if "label" in roles:
        result.labels = _names(text(roles["label"]).take(np.flatnonzero(kept)))
        result.label_name = names[roles["label"]] if has_names else "label"
    return result


def _is_wordy(cells: list[str], missing: tuple[str, ...]) -> bool:
    """Whether a column is text, as opposed to numbers with some bad cells."""
    filled = [cell for cell in cells if cell not in missing]
    words = [cell for cell in filled if not is_number(cell) and cell.lower() not in TRUTHS]
    markers = len(set(words)) == 1 and len(words) < len(filled)
    return 2 * len(words) > len(filled) and not markers


def _counts_up(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(a < b for a, b in pairwise(map(int, cells)))


def open_wide(
    content: bytes, name: str, sep: str | None, header: bool | None, missing: tuple[str, ...]
) -> Delimited:
    """Text whose columns are alike, with its header found."""
    table = Delimited(content, name, sep)
    at = table.first_full_row()
    table.begin(at, _has_header(table, at, missing) if header is None else header, row_names=True)
    return table


def _has_header(table: Delimited, at: int, missing: tuple[str, ...]) -> bool:
    line, first = table.head[at]
    below = [cells for _, cells in table.head[at + 1 :] if len(cells) >= len(first)]
    if not below:
        return not any(map(is_number, first))
    columns = list(zip(*(cells[: len(first)] for cells in below), strict=True))
    numeric = [not _is_wordy(list(column), missing) for column in columns]
    above = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric]
    words = [cell for cell in above if _is_wordy([cell], missing)]
    if 2 * len(words) >= len(above) > 0 or len(below[0]) == len(first) + 1 == table.width:
        return True
    if not above or any(
        re.fullmatch(f"{_INDEX}|{_LABEL[4:]}", cell) for cell in first[:1] + words if cell
    ):
        return True
    # What is left is a row of numbers, which may be names: 0, 1, 2, or years.
    names = above[1:] if numeric[0] and not first[0] else above
    if len(names) < 2 or not _counts_up(names) or _counts_up(below[0][-len(names) :]):
        return not first[0] and not numeric[0]
    counted = names == [str(number) for number in range(len(names))]
    decimals = not all(cell.isdecimal() for cell in below[0][-len(names) :])
    if (not first[0] and (counted or not numeric[0])) or (counted and (decimals or len(names) > 3)):
        return True
    if decimals and len(names) > 3:
        raise PlacedError(
            f"{table.name}, line {line}: {first!r:.60} may be a header or a row; "
            "pass header=True or header=False"
        )
    return False


def _name_columns(
    names: list[Any],
    wordy: list[bool],
    sample: Callable[[int], list[str]],
    apart: set[int],
    choices: Mapping[str, Choice],
) -> dict[str, int]:
    """The positions of the column of row names and of the column of labels, where there are any."""
    found = chosen_columns(names, choices)

    def claim(role: str, candidates: list[int]) -> None:
        free = [at for at in candidates if at not in found.values()]
        if free and choices[role] is None:
            found.setdefault(role, free[0])

    def named(pattern: str) -> list[int]:
        return [at for at, name in enumerate(names) if re.fullmatch(pattern, str(name))]

    # Row numbers that an export left behind name the rows only if nothing else does.
    numbering = {at for at in apart if is_row_number(names[at], at) and not wordy[at]}
    first = min(set(range(len(names) + 1)) - numbering)
    ids = [at for at in named(_INDEX) if wordy[at] or at == first or names[at].lower() == "id"]
    claim("label", named(_LABEL))
    claim("index", [*(at for at in ids if at not in numbering), *sorted(apart - numbering)])
    last = max((at for at, name in enumerate(names) if name != "" or wordy[at]), default=0)
    texts = _outer_text(wordy[: last + 1], {*found.values(), *apart})
    claim("index", [at for at in texts if len(set(cells := sample(at))) == len(cells)])
    claim("label", texts)
    claim("index", [*texts, *sorted(numbering)])
    return found


def _outer_text(wordy: list[bool], named: Collection[int]) -> list[int]:
    """Columns of text before and after the numbers. One among them is more likely a mistake."""
    numeric = [at for at, is_wordy in enumerate(wordy) if not is_wordy and at not in named] or [0]
    texts = [at for at, is_wordy in enumerate(wordy) if is_wordy and at not in named]
    return [at for at in texts if not numeric[0] < at < numeric[-1]]


def _numbers(
    table: Tabular, columns: list[Column], positions: list[int], reading: Reading
) -> np.ndarray:
    n_rows = len(columns[0])
    advice = "pass missing= if it marks a gap, or index= or label= if its column holds names"

    def convert(cells: Cells) -> np.ndarray:
        gaps = cells.among(reading.markers)
        return cells.numbers(gaps, reading.decimal, table.semicolons, advice)

    def place(cell: int) -> str:
        return table.cells(positions[cell // n_rows], pa.nulls(0)).place(cell % n_rows)

    if not table.parsed:
        return np.column_stack([convert(table.cells(at, columns[at])) for at in positions])
    if all(columns[at].type == pa.float64() for at in positions):
        table_of_numbers = pa.table([columns[at] for at in positions], list(map(str, positions)))
        batches = table_of_numbers.to_batches()
        values = np.concatenate([batch.to_tensor(null_to_nan=True) for batch in batches])
        if not np.isinf(values).any():
            return values
    # As one long column, so that the whole file has to agree on its decimal mark.
    chunks = [part for at in positions for part in columns[at].cast(pa.string()).chunks]
    cells = Cells.of(pa.chunked_array(chunks), place, parsed=True)
    return np.ascontiguousarray(convert(cells).reshape(-1, n_rows).T)


def _names(cells: Cells) -> np.ndarray:
    if cells.among([""]).any():
        return cells.by_row(cells.values.to_numpy())
    index, codes = cells.ids("row name")
    return index.ids[codes]
