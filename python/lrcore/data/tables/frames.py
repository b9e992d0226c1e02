"""What the rules need of a table, and dataframes in that form. The readers add files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from ..columns import Column, FrameLike, any_column
from ..roles import is_row_number
from .cells import Cells

# So many rows are looked at to tell what a column without a telling name holds.
SAMPLE_ROWS = 100


class Tabular(ABC):
    """Columns with `names`, which are their positions where there is no header."""

    name = "the table"
    names: list[Any]
    # Positions of an index or of a folder's keys, which play a role only if their names say so.
    stored: Collection[int] = ()
    keys: Collection[int] = ()
    # Whether the names are themselves the values of a column, as after a pivot.
    pivoted = False
    is_file = True
    # Whether all was text, and whether semicolons stood between its cells.
    parsed = False
    semicolons = False
    # Columns to parse straight to this type, which is quicker, if every cell allows it.
    likely_types: dict[int, pa.DataType] = {}

    @abstractmethod
    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        """Whole columns. Text in the `repetitive` ones may come as a dictionary."""

    @abstractmethod
    def sample(self, position: int) -> list[str]:
        """A column's first cells, as text."""

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"

    def cells(self, position: int, column: Column, repetitive: bool = False) -> Cells:
        name = self.names[position]
        return Cells.of(
            column, lambda row: f"{self.place(row)}, column {name!r}", self.parsed, repetitive
        )

    @property
    def has_names(self) -> bool:
        apart = self.bookkeeping()
        own = [str(name) for at, name in enumerate(self.names) if at not in apart]
        return own != [str(at) for at in range(len(own))]

    def bookkeeping(self) -> set[int]:
        """The stored columns, and those in which an earlier export left its row numbers."""
        numbered = {at for at, name in enumerate(self.names) if is_row_number(name, at)}
        numbered |= {1} if self.names[:2] == ["", ""] else set()
        return {*numbered, *self.stored, *self.keys}

    def _note_index(self, schema: pa.Schema, n_rows: int) -> dict[str, range]:
        """Mark the index that pandas stored. Returns a named range, which has no column yet."""
        metadata = schema.pandas_metadata or {}
        levels = metadata.get("index_columns", [])
        ranges = {
            one["name"]: range(one["start"], one["stop"], one["step"])
            for one in levels
            if isinstance(one, dict) and one["name"] not in (None, *schema.names)
        }
        ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == n_rows}
        self.names = [*schema.names, *ranges]
        self.stored = [at for at, name in enumerate(self.names) if name in (*levels, *ranges)]
        self.pivoted = any(level["name"] for level in metadata.get("column_indexes", []))
        return ranges


def is_frame(X: object) -> bool:
    """Whether `Frame` takes it."""
    is_stacked = nw.dependencies.is_pandas_series(X) and X.index.nlevels > 1
    is_arrow = isinstance(X, pa.RecordBatch | pa.RecordBatchReader)
    is_lazy = nw.dependencies.is_polars_lazyframe(X)
    return is_stacked or is_arrow or is_lazy or nw.dependencies.is_into_dataframe(X)


class Frame(Tabular):
    """A table in memory. A pandas index follows the columns, as it does in a Parquet file."""

    def __init__(
        self, frame: FrameLike, name: str | None = None, place: Callable[[int], str] | None = None
    ) -> None:
        self.name, self.is_file, self._place = name or self.name, name is not None, place
        if isinstance(frame, pa.RecordBatch | pa.RecordBatchReader):
            frame = pa.table(frame)
        if isinstance(frame, pa.Table):
            ranges = self._note_index(frame.schema, len(frame))
            self._columns = [*frame.columns, *map(np.array, ranges.values())]
        elif hasattr(frame, "iloc"):
            self._from_pandas(frame.to_frame() if frame.ndim == 1 else frame)
        else:
            table = nw.from_native(frame).lazy().collect()
            self.names = table.columns
            self._columns = [column.to_native() for column in table.iter_columns()]

    def _from_pandas(self, frame: FrameLike) -> None:
        self.names, self.pivoted = frame.columns.tolist(), any(frame.columns.names)
        self._columns = [column for _, column in frame.items()]
        for level, name in enumerate(frame.index.names):
            if name not in self.names and (name is not None or not hasattr(frame.index, "step")):
                self.names.append(f"__index_level_{level}__" if name is None else name)
                self._columns.append(frame.index.get_level_values(level))
        self.stored = range(frame.shape[1], len(self.names))

    def read(self, positions: Sequence[int], repetitive: Collection[int] = ()) -> list[Column]:
        return [any_column(self._columns[at]) for at in positions]

    def sample(self, position: int) -> list[str]:
        column = self._columns[position]
        return as_sample(any_column(getattr(column, "iloc", column)[:SAMPLE_ROWS]))

    def place(self, row: int) -> str:
        if self.is_file:
            return (self._place or super().place)(row)
        return f"{self.name}, row {row} (from 0)"


def as_sample(column: Column) -> list[str]:
    cells = Cells.of(column, str)
    texts = [str(cell) for cell in cells.values.to_pylist()]
    return cells.by_row(np.where(cells.among([""]), "", np.array(texts, object))).tolist()


def without_bookkeeping(X: Any) -> Any:
    """A dataframe less any stored index among its columns; anything else as it is."""
    if isinstance(X, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        X = pa.table(X).to_pandas()
    elif nw.dependencies.is_polars_lazyframe(X):
        X = X.collect()
    columns = enumerate(getattr(X, "columns", ()))
    names = [name for at, name in columns if is_row_number(name, at) and not _is_measure(X, name)]
    if not names:
        return X
    return X.drop(columns=names) if hasattr(X, "iloc") else X.drop(names)


def _is_measure(frame: FrameLike, name: str) -> bool:
    """Floats under the name "index" are a price index or its like, and no row numbers."""
    kind = list(frame.dtypes)[list(frame.columns).index(name)]
    return name.lower() == "index" and "float" in str(kind).lower()


def _is_plain(kind: Any) -> bool:
    """Whether a NumPy or Polars type is one of numbers, which NumPy reads without help."""
    if isinstance(kind, np.dtype):
        return kind.kind in "biufc"
    return hasattr(kind, "is_float") and (kind.is_float() or kind.is_integer())


def numbers_of(frame: FrameLike) -> Any:
    """A dataframe's numbers with NaN for each gap, or itself if it holds plain numbers only."""
    kinds = set(frame.dtypes) if len(frame.shape) == 2 else set()
    if all(_is_plain(kind) for kind in kinds):
        return frame
    if hasattr(frame, "sparse") and all(kind.fill_value == 0 for kind in kinds):
        return frame.sparse.to_coo()
    table, columns = Frame(frame), []
    own = [at for at in range(len(table.names)) if at not in table.stored]
    for at, column in zip(own, table.read(own), strict=True):
        cells = table.cells(at, column)
        is_text = cells.is_text and (cells.originals is None or str in map(type, cells.originals))
        gaps, advice = cells.among([""]), "drop the column, or make it the index"
        cells.refuse(~gaps & is_text, f"is text, where a number should be; {advice}")
        columns.append(cells.numbers(gaps, ".", False, advice))
    return np.column_stack(columns)
