"""Files whose columns have names and types: Parquet, Feather and JSON."""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from ..._runtime.interrupts import long_call
from ..._runtime.memory import require_memory
from ...data.columns import Column, any_column, is_text
from ...data.roles import role_of
from ...data.tables.cells import PlacedError
from ...data.tables.frames import SAMPLE_ROWS, Frame, Tabular, as_sample
from .source import Source

PARQUET, ARROW = rb"PAR1[\x15\x19]", rb"ARROW1\0\0|\xff\xff\xff\xff"
JSON = rb"\s*((\[\s*)?\{\s*[\"}]|\[\s*\[)"
# Past so many rows, each column is narrowed before the next is read.
_MANY_ROWS = 2**20
_JSON_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}


class Parquet(Tabular):
    """One Parquet file, of which only the wanted columns are read."""

    def __init__(self, source: Source) -> None:
        self.name, self._source, self._metadata = source.name, source, None
        with self._open() as file:
            self._metadata, self.n_rows = file.metadata, file.metadata.num_rows
            self._schema = file.schema_arrow
        self._ranges = self._note_index(self._schema, self.n_rows)

    def _open(self, **options: Any) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self._source.for_arrow(), metadata=self._metadata, **options)

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        require_memory(8 * len(positions) * self.n_rows, f"reading {self.name}")
        names = [self.names[at] for at in positions]
        found = {name: pa.chunked_array([np.array(one)]) for name, one in self._ranges.items()}
        stored = [name for name in names if name not in found]
        shrunk = [self.names[at] for at in repetitive if self.names[at] in stored]
        texts = [name for name in shrunk if is_text(self._schema.field(name).type)]
        apart = shrunk and self.n_rows > _MANY_ROWS
        with self._open(read_dictionary=texts) as file:
            for group in [[name] for name in stored] if apart else [stored]:
                table = long_call(self.n_rows * len(group), file.read, group)
                found |= {one: _narrowed(table[one]) if apart else table[one] for one in group}
        return [found[name] for name in names]

    def sample(self, position: int) -> list[str]:
        if (name := self.names[position]) in self._ranges:
            return list(map(str, self._ranges[name][:SAMPLE_ROWS]))
        with self._open() as file:
            batch = next(file.iter_batches(SAMPLE_ROWS, columns=[name]), None)
        return as_sample(batch[0]) if batch else []


def _narrowed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    for narrow in (pa.int16(), pa.int32()) if column.type == pa.int64() else ():
        with suppress(pa.ArrowInvalid):
            return column.cast(narrow)
    return column


def read_arrow(source: Source) -> Frame:
    """Feather, or Arrow's stream format."""
    opened = pa.ipc.open_file if source.starts_with(b"ARROW") else pa.ipc.open_stream
    try:
        table = opened(source.for_arrow()).read_all()
    except pa.ArrowMemoryError as error:
        raise ValueError(f"it is damaged, or too large for the memory: {error}") from None
    table.validate(full=True)
    return Frame(table, source.name)


def open_json(content: bytes, name: str) -> Tabular:
    """One object per line, or one document in any of the orientations of `DataFrame.to_json`."""
    first_line, _, rest = content[: 2**20].lstrip().partition(b"\n")
    if rest.lstrip().startswith(b"{") and first_line.startswith(b"{"):
        return JsonLines(content, name)
    import pandas as pd

    document = json.loads(content)
    if isinstance(document, dict) and {"schema", "data"} <= document.keys():
        document = document["data"]
    if isinstance(document, list):
        if len(set(map(type, document))) > 1 or not isinstance(document[0], dict | list):
            raise ValueError("its entries are not all JSON objects")
        return Frame(pd.DataFrame(document, dtype=object), name)
    if {"columns", "data"} <= document.keys():
        frame = pd.DataFrame(document["data"], document.get("index"), document["columns"], object)
        return Frame(frame, name)
    parts = document.values()
    if not all(isinstance(part, dict | list) for part in parts):
        return JsonLines(json.dumps(document).encode(), name)
    if list in map(type, parts) or len(set(map(frozenset, parts))) != 1:
        raise ValueError("this JSON is not a table; write one object per row")
    frame = pd.DataFrame(document, dtype=object)
    return Frame(frame.T if _like_names(frame.index) > _like_names(frame.columns) else frame, name)


def _like_names(keys: Sequence[str]) -> tuple[bool, bool]:
    return any(map(role_of, keys[:SAMPLE_ROWS])), not all(map(str.isdecimal, keys[:SAMPLE_ROWS]))


class JsonLines(Tabular):
    def __init__(self, content: bytes, name: str) -> None:
        self.name, self._content = name, content
        self._head = [record for _, record in islice(self._records(), SAMPLE_ROWS)]
        names = {key: None for record in self._head for key in record}
        # A writer may leave out empty cells, so a key can start late. Counting is quick to tell.
        counted = sum(content.count(f'"{key}":'.encode()) for key in names)
        if counted < max(content.count(b'":'), 1):
            for _, record in self._records():
                if not record.keys() <= names.keys():
                    self._head.append(record)
                    names |= dict.fromkeys(record)
        self.names = list(names)

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        from pyarrow.json import ParseOptions, read_json

        names = [self.names[at] for at in positions]
        types = [{type(one.get(name)) for one in self._head} - {type(None)} for name in names]
        kinds = [{float} if kind == {int, float} else kind for kind in types]
        if all(len(kind) == 1 and kind <= set(_JSON_TYPES) for kind in kinds):
            schema = pa.schema(zip(names, (_JSON_TYPES[kind.pop()] for kind in kinds), strict=True))
            options = ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
            body = pa.py_buffer(self._content)
            with suppress(pa.ArrowInvalid):
                return long_call(len(body), read_json, body, None, options).columns

        # pyarrow wants one type per key. As objects, 7 and "007" may mix, and nothing is rounded.
        rows = [[record.get(name) for name in names] for _, record in self._records()]
        return [any_column(column) for column in zip(*rows, strict=True)]

    def sample(self, position: int) -> list[str]:
        return as_sample(any_column([record.get(self.names[position]) for record in self._head]))

    def place(self, row: int) -> str:
        return next(islice(self._records(), row, None), (self.name,))[0]

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for number, line in enumerate(io.BytesIO(self._content), 1):
            place = f"{self.name}, line {number}"
            try:
                record = json.loads(line.decode()) if line.strip() else ()
            except json.JSONDecodeError as error:
                raise PlacedError(f"{place}: this is not one JSON object ({error.msg})") from None
            if isinstance(record, dict):
                yield place, record
            elif record != ():
                raise PlacedError(f"{place}: this is not a JSON object")
