"""Text in rows and cells. Its first rows tell the separator; pyarrow parses all of it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from ...data.columns import Column
from ...data.tables.cells import MISSING, PlacedError, is_number
from ...data.tables.frames import SAMPLE_ROWS, Tabular
from .source import NoRows

_SEPARATORS = ("::", "\t", ";", ",", "|")
# Stands in for a separator of several characters, which pyarrow cannot take.
_UNIT = "\x1f"
_LISTS = ', or layout="lists" for ratings with a line for each user and its items'
Row = tuple[int, list[str]]


class Delimited(Tabular):
    """A table in UTF-8 text. `head` holds its first rows that are not blank, with their lines.

    The caller decides which of them is the header, and says so with `begin`.
    """

    parsed = True

    def __init__(
        self, content: bytes, name: str, sep: str | None, head_rows: int = SAMPLE_ROWS
    ) -> None:
        self.name, content = name, _without_fences(content)
        if declared := re.match(rb'"?sep=(.)"?\n', content):
            sep = sep or declared[1].decode()
            content = content[declared.end() - 1 :]
        start = re.match(rb"\n*", content).end()  # type: ignore[union-attr]
        lines = content[start : _end_of_line(content, start + head_rows)].decode()
        sep = _find_separator(lines) if sep is None else sep.replace("\\t", "\t")
        if not sep or set(sep) & set('\n\r"\0'):
            raise ValueError(f"sep={sep!r} cannot separate cells")
        self.sep, self.semicolons, self.starts_quoted = sep, sep == ";", lines.startswith('"')
        # Only CSV is sure to mean a quotation mark as one; a title in a TSV may just have some.
        self._quoted = sep in ",;" or (sep != "::" and _is_well_quoted(lines, sep))
        self._content, self._sep = _simplify(content, sep, self._quoted)
        rows = ((line, [cell.strip() for cell in cells]) for line, cells in self._rows(0))
        self.head = list(islice((row for row in rows if any(row[1])), head_rows))
        if not self.head:
            raise NoRows("the file is empty")
        self.width = _usual_width([cells for _, cells in self.head])[0]
        self.names = list(range(self.width))
        self._skipped = 0

    def first_full_row(self) -> int:
        """The position in `head` of the first row that is neither a comment nor a title."""
        filled = _usual_width([list(filter(None, cells)) for _, cells in self.head])[0]
        for at, (_, cells) in enumerate(self.head):
            if is_comment(cells) and (len(cells) != self.width or " " in cells[0] + self._sep):
                continue
            spans = len(cells) >= self.width - 1 and sum(map(bool, cells)) >= min(filled, 2)
            if spans or any(map(is_number, cells[:1])):
                return at
        return 0

    def begin(self, at: int, is_header: bool, row_names: bool = False) -> None:
        """Start the table at `head[at]`, and leave in `head` only rows of data."""
        line, cells = self.head[at]
        for above, title in self.head[:at]:
            if not is_header and not is_comment(title):
                raise PlacedError(
                    f"{self.name}, line {above}: {self._show(title)} is neither a header nor "
                    f"a row of {self.width} cells; remove it, or pass sep={_LISTS}"
                )
        self.head = self.head[at + is_header :]
        self._skipped = line - 1
        if not self.head:
            raise NoRows("there is a header, but no rows")
        if is_header:
            self._skipped = line + sum(cell.count("\n") for cell in cells)
            width = _usual_width([row for _, row in self.head])[0]
            firsts = [row[0] for _, row in self.head]
            if not any(row[-1] for _, row in self.head):
                cells = cells + [""] * (width - len(cells))
            elif row_names and width == len(cells) + 1 and _are_names(firsts):
                cells = ["", *cells]  # R names no column for its row names
            while len(cells) > width and not cells[-1]:
                cells = cells[:-1]
            self.names, self.width = cells, len(cells)

    def sample(self, position: int) -> list[str]:
        """A column's cells in the first rows."""
        return [cells[position] for _, cells in self.head if len(cells) == self.width]

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        """Columns of text; the `repetitive` ones dictionary-encoded."""
        body = pa.py_buffer(self._content)[_end_of_line(self._content, self._skipped) :]
        quotes = self._quoted and self._content.find(b'"', len(self._content) - len(body)) >= 0
        encoded = pa.dictionary(pa.int32(), pa.string())
        types = {str(at): encoded if at in repetitive else pa.string() for at in positions}
        names, block_size = list(map(str, range(self.width))), max(2**22, 64 * self.width)

        def parse(types: dict[str, Any] = types, **handler: Any) -> Any:
            marks = {"quote_char": quotes and '"', "newlines_in_values": quotes}
            wanted = {"column_types": types, "include_columns": list(types)}
            return read_csv(
                body,
                ReadOptions(use_threads=not handler, block_size=block_size, column_names=names),
                ParseOptions(delimiter=self._sep, **marks, **handler),
                ConvertOptions(check_utf8=False, null_values=MISSING, **wanted),
            )

        def skip_blank(row: Any) -> str:
            return "error" if row.text.replace(self._sep, "").strip() else "skip"

        table = None
        likely = {str(at): self.likely_types[at] for at in self.likely_types.keys() & positions}
        attempts: list[dict[str, Any]] = [{}, {"invalid_row_handler": skip_blank}]
        for attempt in [{"types": types | likely}] * bool(likely) + attempts:
            with suppress(pa.ArrowInvalid):
                table = parse(**attempt) if table is None else table
        # A stray quotation mark swallows the lines after it without any complaint from pyarrow.
        if table is None or (quotes and len(table) + self._skipped < self._content.count(b"\n")):
            for _ in self._data_lines():
                pass
        return (parse() if table is None else table).columns

    def place(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self._data_lines(), row, None), 0)}"

    def _data_lines(self) -> Iterator[int]:
        for line, cells in self._rows(self._skipped):
            if len(cells) == self.width:
                yield line
            elif "".join(cells).strip():
                raise PlacedError(
                    f"{self.name}, line {line}: {self._show(cells)} has {len(cells)} cells, "
                    f"where {self.width} were expected; mend it, or pass sep={_LISTS}"
                )

    def _rows(self, skipped: int) -> Iterator[Row]:
        lines = islice(map(bytes.decode, io.BytesIO(self._content)), skipped, None)
        reader = _reader(lines, self._sep, self._quoted, strict=True)
        line = skipped + 1
        try:
            for cells in reader:
                yield line, cells
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise PlacedError(
                f"{self.name}, line {line}: a quotation mark is unclosed or misplaced, "
                f"or a cell is too long ({error})"
            ) from None

    def _show(self, cells: list[str]) -> str:
        return f"{self._sep.replace(_UNIT, ' ').join(cells)!r:.80}"


def _without_fences(content: bytes) -> bytes:
    """A table between lines that start with "!", as GEO writes it. Lines keep their numbers."""
    last_line = content[-4096:].rstrip().rpartition(b"\n")[2]
    above = last_line.startswith(b"!") and re.match(rb"(?:(?:[!^#].*|[ \t]*)\n)++", content)
    if not (above and b"!" in above[0]):
        return content
    end = content.find(b"\n!", above.end()) + 1
    if re.search(rb"(?m)^[^!^#\s]", content[end:]):
        raise ValueError('there are several tables between lines that start with "!"; keep one')
    return b"\n" * above[0].count(b"\n") + content[above.end() : end]


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "%"))


def _are_names(cells: list[str]) -> bool:
    counted = cells == [str(number + 1) for number in range(len(cells))]
    return counted or not all(map(is_number, cells))


def _end_of_line(content: bytes, count: int) -> int:
    end = 0
    for _ in range(count):
        end = content.find(b"\n", end) + 1 or len(content)
    return end


def _reader(lines: Any, sep: str, quoted: bool = True, **options: bool) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=sep, quoting=quoting, **options)  # type: ignore[arg-type]


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, the larger in a tie, and the share of rows that have it."""
    counts = Counter(len(cells) for cells in rows if not cells or not is_comment(cells))
    counts = counts or Counter(map(len, rows)) or Counter([0])
    width = max(counts, key=lambda width: (counts[width] * (1 + (width > 1)), width))
    return width, counts[width] / counts.total()


def _split(lines: str, sep: str) -> list[list[str]]:
    rows: list[list[str]] = []
    text = io.StringIO(lines.replace(sep, _UNIT))
    with suppress(csv.Error):
        rows.extend(islice(_reader(text, _UNIT, skipinitialspace=True), SAMPLE_ROWS))
    return [cells for cells in rows if "".join(cells).strip()]


def _find_separator(lines: str) -> str:
    widths = {sep: _usual_width(_split(lines, sep)) for sep in _SEPARATORS if sep in lines}
    found = [sep for sep, (width, _) in widths.items() if width > 1]
    best = max(found, key=lambda sep: widths[sep][1], default=" ")
    # Numbers with blanks between them may also hold decimal commas, or some tabs.
    words = [line.split() for line in lines.split("\n", SAMPLE_ROWS)[1:SAMPLE_ROWS] if line.strip()]
    width, share = _usual_width(words)
    wider = best in ",\t" and share == 1 and (width, share) > widths[best] and width > 2
    return " " if wider and all(is_number(word) for row in words for word in row) else best


def _is_well_quoted(lines: str, sep: str) -> bool:
    """False if a line among the first has a cell that only begins with a quotation mark."""
    edge = re.escape(sep)
    return not re.search(rf'(?:^|{edge})"(?:[^"]|"")*+"(?! *(?:{edge}|$))', lines, re.MULTILINE)


def _simplify(content: bytes, sep: str, quoted: bool) -> tuple[bytes, str]:
    """The same lines, with one byte between cells, and that byte."""
    if len(sep.encode()) > 1:
        content, sep = content.replace(sep.encode(), _UNIT.encode()), _UNIT
    if sep == " " and not (quoted and b'"' in content):
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
        return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").removeprefix(b" "), sep
    edge = re.escape(sep).encode()
    end = content.rfind(b'"') + 2  # often only the header has any
    padded = any(content.find(pair, 0, end) >= 0 for pair in (b' "', b'" '))
    if quoted and end > 1 and (sep == " " or padded):
        # Blanks around a quoted cell would keep its quotation marks from counting.
        cell = rb'(?<![^%b\n]) *("(?:[^"]|"")*+") *?(?=%b|\n)' % (edge, edge)
        if sep != " ":
            return re.sub(cell, rb"\1", content), sep
        return re.sub(rb'("(?:[^"]|"")*+")|(?m:^ +| +$)|( ) +', rb"\1\2", content), sep
    return content, sep
