"""Tables whose columns have names and types: Parquet and JSON. `Delimited` has the same methods."""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Protocol

import pyarrow as pa

from ..._runtime.interrupts import interruptible
from ..._runtime.memory import require_memory
from .cells import Cells
from .source import FileError, Source

JSON = rb"\s*(\[\s*)?\{\s*[\"}]"
_JSON_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}


class Table(Protocol):
    name: str
    names: list[Any]
    semicolons: bool

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Any]: ...

    def place(self, row: int) -> str: ...


def column_place(table: Table, position: int, row: int) -> str:
    return f"{table.place(row)}, column {table.names[position]!r}"


def cells_of(table: Table, position: int, column: Any) -> Cells:
    return Cells.of(column, lambda row: column_place(table, position, row))


class Parquet:
    """One file, or a folder of parts."""

    semicolons = False

    def __init__(self, source: Source) -> None:
        import pyarrow.dataset
        import pyarrow.fs

        self.name = source.name
        layout, local = pyarrow.dataset.ParquetFileFormat(), pyarrow.fs.LocalFileSystem()
        if source.path:
            path = str(source.path.resolve())
            self._data = pyarrow.dataset.dataset(path, None, layout, local, partitioning="hive")
        else:
            self._data = layout.make_fragment(pa.py_buffer(source.content))
        self.schema = self._data.schema if source.path else self._data.physical_schema
        self.names = self.schema.names
        self.index_names = (self.schema.pandas_metadata or {}).get("index_columns", [])

    @staticmethod
    def is_in(source: Source) -> bool:
        if source.path and source.is_folder:
            return any(source.path.rglob("*.parquet"))
        return source.starts_with(rb"PAR1\x15")

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Any]:
        require_memory(8 * len(positions) * self._data.count_rows(), f"reading {self.name}")
        names = [self.names[at] for at in positions]
        read = partial(interruptible, self._data.to_table, batch_readahead=2, fragment_readahead=1)
        if not repetitive:
            return read(columns=names).columns
        # Ratings can be many, so each column is shrunk before the next is read.
        columns = (read(columns=[name])[0] for name in names)
        return [_shrunk(next(columns)) if at in repetitive else next(columns) for at in positions]

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"


def _shrunk(column: Any) -> Any:
    if column.type in (pa.string(), pa.large_string()):
        return interruptible(column.dictionary_encode)
    for narrow in (pa.int16(), pa.int32()) if column.type == pa.int64() else ():
        with suppress(pa.ArrowInvalid):
            return column.cast(narrow)
    return column


class Json:
    """One object per line, or one array of objects."""

    semicolons = False

    def __init__(self, content: bytes, name: str) -> None:
        self.name, self._content = name, content
        self._is_array = content[:4096].lstrip().startswith(b"[")
        self._head = [record for _, record in islice(self._records(), 100)]
        self.names = list({key: None for record in self._head for key in record})

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Any]:
        import pyarrow.json

        names = [self.names[at] for at in positions]
        types = [{type(record.get(name)) for record in self._head} for name in names]
        kinds = [{float} if kind == {int, float} else kind for kind in types]
        if not self._is_array and all(
            len(kind) == 1 and kind <= set(_JSON_TYPES) for kind in kinds
        ):
            schema = pa.schema(zip(names, (_JSON_TYPES[kind.pop()] for kind in kinds), strict=True))
            options = pyarrow.json.ParseOptions(
                explicit_schema=schema, unexpected_field_behavior="ignore"
            )
            body = pa.py_buffer(self._content)
            with suppress(pa.ArrowInvalid):
                return interruptible(pyarrow.json.read_json, body, None, options).columns

        # pyarrow wants one type per key. As text, 7 and "007" may mix, and nothing is rounded.
        columns: list[list[str]] = [[] for _ in names]
        for _, record in self._records(parse_int=str, parse_float=str, parse_constant=str):
            for name, column in zip(names, columns, strict=True):
                column.append("" if record.get(name) is None else str(record[name]))
        return [pa.array(column, pa.string()) for column in columns]

    def place(self, row: int) -> str:
        return next(islice(self._records(), row, None), (self.name,))[0]

    def _records(self, **parsers: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        decode = json.JSONDecoder(**parsers).decode
        entries = decode(self._content.decode()) if self._is_array else io.BytesIO(self._content)
        for number, entry in enumerate(entries, 1):
            place = f"{self.name}, {'record' if self._is_array else 'line'} {number}"
            if not self._is_array and not entry.strip():
                continue
            try:
                record = entry if self._is_array else decode(entry.decode())
            except json.JSONDecodeError as error:
                raise FileError(f"{place}: this is not one JSON object ({error.msg})") from None
            if not isinstance(record, dict):
                raise FileError(f"{place}: this is not a JSON object")
            yield place, record
