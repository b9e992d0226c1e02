"""Tables of results, written to a file or to standard output."""

import csv
import gzip
import io
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..data.columns import of_one_type
from ..io.output import atomic_output
from .terminal import CONTROLS, print_table, printable

TABLES = ("", ".csv", ".txt", ".tsv", ".json", ".jsonl", ".parquet")
_SCREEN_ROWS, _SCREEN_COLUMNS = 1000, 12
_BATCH_CELLS = 2**18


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


def emit(
    columns: Sequence[tuple[str, Any]], path: Path | None, as_json: bool, header: bool = True
) -> None:
    """Write named columns to `path`, or print them: aligned on a terminal, and CSV in a pipe."""
    arrays = [pa.array(of_one_type(column), from_pandas=True) for _, column in columns]
    table = pa.table(arrays, names=_distinct([name for name, _ in columns]))
    if path is not None:
        with atomic_output(path) as temporary, temporary.open("wb") as file:
            packed = path.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 6, file) if packed else file as stream:
                _write(table, _suffix(path), stream, header)
        report_output(path, len(table), as_json)
    elif as_json:
        _write_json(table, sys.stdout.write, lines=False)
    elif sys.stdout.isatty():
        _show(table)
    else:
        # A pipe may well end on a terminal, so control characters are spelt out here too.
        _write_csv(_map_text(table, _without_controls), ",", sys.stdout.write, header)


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


def _show(table: Any) -> None:
    shown = table.slice(0, _SCREEN_ROWS).select(range(min(table.num_columns, _SCREEN_COLUMNS)))
    print_table(shown.column_names, zip(*shown.to_pydict().values(), strict=True))
    if shown.shape != table.shape:
        print(f"Part of {len(table):,} rows and {table.num_columns:,} columns; -o writes them all.")


def _write(table: Any, suffix: str, stream: Any, header: bool) -> None:
    def write(text: str) -> None:
        stream.write(text.encode())

    if suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(table, stream)
    elif suffix in (".json", ".jsonl"):
        _write_json(table, write, lines=suffix == ".jsonl")
    else:
        _write_csv(table, "\t" if suffix == ".tsv" else ",", write, header)


def _batches(table: Any) -> list[Any]:
    return table.to_batches(max(_BATCH_CELLS // table.num_columns, 256))


def _write_json(table: Any, write: Callable[[str], Any], lines: bool) -> None:
    opening, between, closing = ("", "\n", "\n") if lines else ("[", ",\n ", "]\n")
    write(opening)
    for number, batch in enumerate(_batches(table)):
        write(between * bool(number) + between.join(map(json.dumps, batch.to_pylist())))
    write(closing)


def _write_csv(table: Any, sep: str, write: Callable[[str], Any], header: bool) -> None:
    table = _map_text(table, _without_formulas)
    if header:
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


def _map_text(table: Any, change: Callable[[Any], Any]) -> Any:
    columns = [change(one) if one.type == pa.string() else one for one in table.columns]
    return pa.table(columns, names=change(pa.array(table.column_names)).to_pylist())


def _without_formulas(text: Any) -> Any:
    """An apostrophe before whatever a spreadsheet would run. A negative number is no formula."""
    runs = pc.match_substring_regex(text, r"^([\t\r]|\s*[=+\-@＝＋－＠])")
    runs = pc.and_not(runs, pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _without_controls(text: Any) -> Any:
    if not pc.any(pc.match_substring_regex(text, CONTROLS)).as_py():
        return text
    return pa.array([one and printable(one) for one in text.to_pylist()], pa.string())
