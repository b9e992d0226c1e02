"""Tables of results, written to a file or to standard output."""

import csv
import gzip
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..data.columns import Column, id_text, is_missing, is_text
from ..io.output import atomic_output
from .terminal import CONTROLS, print_table, printable

Columns: TypeAlias = Sequence[tuple[str, Column]]
Write: TypeAlias = Callable[[str], object]
TABLES = ("", ".csv", ".txt", ".tsv", ".json", ".jsonl", ".parquet")
# A terminal shows at most this much of a table.
_SCREEN_ROWS, _SCREEN_COLUMNS = 1000, 12
# Text is made for about this many cells at a time, but for no fewer rows than this.
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 2**18, 256


def _suffix(path: Path) -> str:
    name = path.name.lower()
    plain = Path(name.removesuffix(".gz")).suffix
    return Path(name).suffix if plain in (".parquet", ".npy") else plain


def check_output(
    path: Path | None, inputs: Iterable[Path | None], suffixes: Sequence[str] | None = TABLES
) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if path is None:
        return
    if suffixes and _suffix(path) not in suffixes:
        raise ValueError(f"cannot write {path}: end it in {', '.join(filter(None, suffixes))}")
    target = path.expanduser().resolve()
    for source in (one.expanduser().resolve() for one in inputs if one):
        linked = target.is_file() and source.exists() and target.samefile(source)
        if linked or source == target or (source in target.parents and target.exists()):
            raise ValueError(f"cannot write {path}: this command also uses it; choose another name")
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder, or its folder does not exist")


def holds_lists(path: Path | None, as_json: bool) -> bool:
    """Whether the output can have a list in a cell."""
    return as_json if path is None else _suffix(path) in (".json", ".jsonl", ".parquet")


def emit(columns: Columns, path: Path | None, as_json: bool, header: bool = True) -> None:
    """Write named columns to `path`, or print them: aligned on a terminal, and CSV in a pipe."""
    emit_batches([columns], path, as_json, header)


def emit_batches(
    batches: Iterable[Columns], path: Path | None, as_json: bool, header: bool = True
) -> None:
    """`emit` for one or more batches of rows, of which only one is held at a time."""
    n_rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal n_rows
        for columns in batches:
            n_rows += len(columns[0][1])
            names = _distinct([name for name, _ in columns])
            yield pa.table([_as_arrow(column) for _, column in columns], names=names)

    rest = counted()
    # The first batch is made before anything is written, so that a refusal leaves no trace.
    tables = chain([next(rest)], rest)
    if path is not None:
        with atomic_output(path) as temporary, temporary.open("wb") as file:
            packed = path.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 6, file) if packed else file as stream:
                _write(tables, _suffix(path), stream, header)
        report_output(path, n_rows, as_json)
    elif as_json:
        _write_json(tables, sys.stdout.write, lines=False)
    elif sys.stdout.isatty():
        _show(tables)
    else:
        # A pipe may well end on a terminal, so control characters are spelt out here too.
        _write_csv(
            (_map_text(one, _without_controls) for one in tables), ",", sys.stdout.write, header
        )


def _as_arrow(column: Column) -> pa.Array:
    """All text becomes `pa.string()`, the one type that the guards below look into."""
    if not isinstance(column, np.ndarray):
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        return column.cast(pa.string() if is_text(kind) else kind)
    if column.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
    if column.dtype != object:
        return pa.array(column, from_pandas=True)
    try:
        return pa.array(column, pa.string(), from_pandas=True)
    except pa.ArrowException:  # not all of the objects are text
        return pa.array([None if is_missing(one) else id_text(one) for one in column], pa.string())


def report_output(path: Path, n_rows: int, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"output": str(path), "n_rows": n_rows}))
    else:
        print(f"Wrote {n_rows:,} rows to {printable(str(path))}", file=sys.stderr)


def _distinct(names: list[str]) -> list[str]:
    """JSON and Parquet readers would lose one of two columns with the same name."""
    taken: dict[str, None] = {}
    for name in names:
        copies = (f"{name}.{number}" for number in range(1, len(names)))
        taken[name if name not in taken else next(one for one in copies if one not in taken)] = None
    return list(taken)


def _show(tables: Iterator[pa.Table]) -> None:
    table = next(tables)
    n_rows = len(table) + sum(map(len, tables))
    shown = table.slice(0, _SCREEN_ROWS).select(range(min(table.num_columns, _SCREEN_COLUMNS)))
    print_table(shown.column_names, zip(*shown.to_pydict().values(), strict=True))
    if shown.shape != (n_rows, table.num_columns):
        print(f"Part of {n_rows:,} rows and {table.num_columns:,} columns; -o writes them all.")


def _write(tables: Iterator[pa.Table], suffix: str, stream: BufferedIOBase, header: bool) -> None:
    def write(text: str) -> None:
        stream.write(text.encode())

    if suffix == ".parquet":
        import pyarrow.parquet

        first = next(tables)
        with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    elif suffix in (".json", ".jsonl"):
        _write_json(tables, write, lines=suffix == ".jsonl")
    else:
        _write_csv(tables, "\t" if suffix == ".tsv" else ",", write, header)


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    n_cells = sum(getattr(kind, "list_size", 1) for kind in table.schema.types)
    batches = table.to_batches(max(_BATCH_CELLS // n_cells, _FEWEST_BATCH_ROWS))
    return [one for one in batches if len(one)]


def _write_json(tables: Iterator[pa.Table], write: Write, lines: bool) -> None:
    opening, between, ending, closing = ("", "", "\n", "") if lines else ("[", ",\n ", "", "]\n")
    encode = json.JSONEncoder(default=str).encode  # JSON has no type for dates
    write(opening)
    for number, batch in enumerate(chain.from_iterable(map(_batches, tables))):
        rows = (encode(row) + ending for row in batch.to_pylist())
        write(between * bool(number) + between.join(rows))
    write(closing)


def _write_csv(tables: Iterator[pa.Table], sep: str, write: Write, header: bool) -> None:
    for number, table in enumerate(_map_text(one, _without_formulas) for one in tables):
        if header and not number:
            line = io.StringIO()
            splits = any(";" in name or "\t" in name or "," in name for name in table.column_names)
            quoting: Any = csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL
            csv.writer(line, delimiter=sep, quoting=quoting).writerow(table.column_names)
            write(line.getvalue().removesuffix("\r\n") + "\n")
        # Text is quoted wherever any spreadsheet could split it, whatever separator that expects.
        texts = [column for column in table.columns if column.type == pa.string()]
        quote = any(pc.any(pc.match_substring_regex(text, '[",;\t\r\n]')).as_py() for text in texts)
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=sep, quoting_style="needed" if quote else "none"
        )
        for batch in _batches(table):
            content = io.BytesIO()
            pyarrow.csv.write_csv(batch, content, options)
            write(content.getvalue().decode())


def _map_text(table: pa.Table, change: Callable[[pa.Array], pa.Array]) -> pa.Table:
    columns = [change(one) if one.type == pa.string() else one for one in table.columns]
    return pa.table(columns, names=change(pa.array(table.column_names)).to_pylist())


def _without_formulas(text: pa.Array) -> pa.Array:
    """An apostrophe before whatever a spreadsheet would run. A negative number is no formula."""
    runs = pc.match_substring_regex(text, r"^([\t\r]|\s*[=+\-@＝＋－＠])")
    runs = pc.and_not(runs, pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _without_controls(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, CONTROLS)).as_py():
        return text
    return pa.array([one and printable(one) for one in text.to_pylist()], pa.string())
