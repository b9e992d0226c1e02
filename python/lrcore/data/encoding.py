"""A dataframe as numbers, by an encoding that is learned once and applied by column name.

Every column becomes one float64 column of *codes*, with NaN for a gap: a number is itself, a
boolean 0 or 1, a date or a duration its seconds, and a category or text its place among the levels.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._runtime.memory import require_memory
from .columns import ColumnLike, FrameLike, any_column, id_text, is_missing

Kind = Literal["number", "integer", "boolean", "time", "category"]
Level = str | int | float | bool

_KIND_TESTS: dict[Kind, list[Callable[[pa.DataType], bool]]] = {
    "boolean": [pa.types.is_boolean],
    "integer": [pa.types.is_integer],
    "time": [pa.types.is_temporal],
    "number": [pa.types.is_floating, pa.types.is_decimal, pa.types.is_null],
}
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class LearnedColumn(NamedTuple):
    """`levels` are a category's values, the most frequent first."""

    name: str
    kind: Kind
    levels: Sequence[Level] = ()


def is_eager_frame(value: object) -> bool:
    """Whether `value` is a dataframe in memory: of pandas or Polars, or an Arrow table."""
    return nw.dependencies.is_into_dataframe(value)


def _series(frame: FrameLike) -> dict[str, ColumnLike]:
    columns = nw.from_native(frame, eager_only=True).iter_columns()
    return {str(column.name): column.to_native() for column in columns}


def _as_arrow(series: ColumnLike) -> pa.Array:
    """One Arrow array. Python objects that Arrow has no type for become text."""
    if hasattr(getattr(series, "sparse", None), "to_dense"):
        series = series.sparse.to_dense()
    column = any_column(series)
    if isinstance(column, np.ndarray):
        if column.dtype != object:
            return pa.array(column)
    elif not isinstance(_value_type(column), pa.BaseExtensionType):
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if hasattr(series, "cat") and hasattr(series, "iloc"):
        return _as_arrow(series.cat.rename_categories(id_text))
    return pa.array(
        (None if is_missing(value) else id_text(value) for value in series), pa.string()
    )


def _value_type(array: pa.Array) -> pa.DataType:
    return array.type.value_type if pa.types.is_dictionary(array.type) else array.type


def _kind(name: str, array: pa.Array) -> Kind:
    if pa.types.is_nested(_value_type(array)):
        raise ValueError(f"column {name!r} holds {array.type}; give each value a column of its own")
    for kind, tests in _KIND_TESTS.items():
        if any(test(array.type) for test in tests):
            return kind
    return "category"


def _distinct(array: pa.Array) -> tuple[list[Level], np.ndarray]:
    """The distinct values, and each row's place among them: −1 for a gap, NaN or empty text."""
    array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    values = array.dictionary.to_pylist()
    # Only NaN differs from itself.
    levels = ["" if x is None or x != x else x if isinstance(x, Level) else str(x) for x in values]
    is_gap = np.array([level == "" for level in levels] + [True])
    places = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return levels, np.where(is_gap[places], -1, places)


def _learned(name: str, array: pa.Array) -> LearnedColumn:
    if (kind := _kind(name, array)) != "category":
        return LearnedColumn(name, kind)
    levels, places = _distinct(array)
    counts = np.bincount(places[places >= 0], minlength=len(levels))
    used = sorted(np.flatnonzero(counts), key=lambda i: (-counts[i], id_text(levels[i])))
    return LearnedColumn(name, kind, [levels[i] for i in used])


def _ticks(type: pa.DataType) -> tuple[pa.DataType, float]:
    """The integer type that stores a temporal one, and how many of its steps make a second."""
    if pa.types.is_date32(type):
        return pa.int32(), 1 / 86_400
    storage = pa.int32() if type.bit_width == 32 else pa.int64()
    return storage, _TICKS_PER_SECOND[getattr(type, "unit", "ms")]


def _encoded(column: LearnedColumn, array: pa.Array) -> np.ndarray:
    if array.null_count == len(array):
        return np.full(len(array), np.nan)
    if column.kind == "category":
        levels, places = _distinct(array)
        known = {id_text(level): code for code, level in enumerate(column.levels)}
        return np.array([*(known.get(id_text(level), np.nan) for level in levels), np.nan])[places]
    problem = (
        f"column {column.name!r} was of the kind {column.kind!r} at fit, but now holds {array.type}"
    )
    try:
        array = array.cast(_value_type(array))
        if column.kind == "time" and _kind(column.name, array) == "category":
            array = array.cast(pa.timestamp("us"))
        is_time = pa.types.is_temporal(array.type)
        storage, per_second = _ticks(array.type) if is_time else (array.type, 1)
        numbers = array.cast(storage).cast(pa.float64(), safe=False)
    except pa.ArrowException as error:
        raise ValueError(f"{problem}: {error}") from None
    values = numbers.to_numpy(zero_copy_only=False) / per_second
    if is_time != (column.kind == "time") and not np.isnan(values).all():
        raise ValueError(problem)
    if len(rows := np.flatnonzero(np.isinf(values))):
        raise ValueError(f"column {column.name!r} contains infinity, first in row {rows[0]}")
    return values


def _decoded(column: LearnedColumn, codes: np.ndarray, like: pa.DataType) -> pa.Array:
    """Values for `codes`, rounded to what a column of the type `like` can hold."""
    if column.kind == "category":
        levels = list(column.levels)
        mixed = len(set(map(type, levels))) > 1
        return pa.array(map(id_text, levels) if mixed else levels).take(np.rint(codes).astype(int))
    if column.kind == "time":
        like = like if pa.types.is_temporal(like) else pa.timestamp("us")
        storage, per_second = _ticks(like)
        return pa.array(np.rint(codes * per_second)).cast(storage, safe=False).cast(like)
    if column.kind == "boolean" or pa.types.is_boolean(like):
        return pa.array(codes >= 0.5)
    is_whole = column.kind == "integer" or pa.types.is_integer(like)
    if pa.types.is_integer(like):  # the cast would wrap around
        limits = np.iinfo(like.to_pandas_dtype())
        codes = np.clip(codes, limits.min, limits.max)
    values = pa.array(np.rint(codes) if is_whole else codes)
    is_number = pa.types.is_integer(like) or pa.types.is_floating(like) or pa.types.is_decimal(like)
    return values.cast(like, safe=False) if is_number else values


def _filled_pandas(series: ColumnLike, gaps: np.ndarray, values: pa.Array) -> ColumnLike:
    new = values.to_pandas().array
    if series.dtype == "category":
        own = {id_text(level): level for level in series.cat.categories}
        new = [own.get(id_text(value), value) for value in new]
        series = series.cat.add_categories(sorted(set(new) - set(own.values())))
    series = series.astype(object) if gaps.all() and series.dtype != "category" else series.copy()
    series.iloc[np.flatnonzero(gaps)] = new
    return series.infer_objects() if gaps.all() else series


def _filled_arrow(array: pa.Array, gaps: np.ndarray, values: pa.Array) -> pa.Array:
    plain = values.type if gaps.all() else _value_type(array)
    order = np.where(gaps, len(array) + np.cumsum(gaps) - 1, np.arange(len(array)))
    old = pa.nulls(len(array), plain) if gaps.all() else array.cast(plain)
    filled = pa.concat_arrays([old, values.cast(plain)]).take(order)
    return pc.dictionary_encode(filled) if pa.types.is_dictionary(array.type) else filled


class Encoding(NamedTuple):
    """What each column of a frame holds. `state` and `from_state` carry it through JSON."""

    columns: list[LearnedColumn]

    @classmethod
    def learn(cls, frame: FrameLike) -> Self:
        """The encoding of `frame`. A category that no row uses is not a level."""
        return cls([_learned(name, _as_arrow(series)) for name, series in _series(frame).items()])

    @property
    def state(self) -> list[list[Any]]:
        """Plain lists, for a `_state` entry of the type `json`."""
        return [[name, kind, list(levels)] for name, kind, levels in self.columns]

    @classmethod
    def from_state(cls, state: list[list[Any]]) -> Self:
        """The encoding whose `state` this is."""
        return cls([LearnedColumn(*column) for column in state])

    @property
    def n_levels(self) -> np.ndarray:
        """Per column, its number of levels: 0 unless it is a category."""
        return np.array([len(column.levels) for column in self.columns], int)

    def codes(self, frame: FrameLike) -> np.ndarray:
        """A column of codes for each learned column, in their order; `frame` may have others too.

        A level that was not learned is NaN, as a gap is.
        """
        series = _series(frame)
        if missing := [column.name for column in self.columns if column.name not in series]:
            raise ValueError(f"the feature names of fit are missing from X: {missing!r:.200}")
        require_memory(8 * len(frame) * len(self.columns), "the dataframe as numbers")
        codes = np.empty((len(frame), len(self.columns)))
        for place, column in enumerate(self.columns):
            codes[:, place] = _encoded(column, _as_arrow(series[column.name]))
        return codes

    def filled(self, frame: FrameLike, codes: np.ndarray) -> FrameLike:
        """A copy of `frame` whose gaps are taken from `codes`, where those are not NaN.

        It keeps its library, index, column order and dtypes, and every value that it had.
        """
        result = nw.from_native(frame, eager_only=True).clone().to_native()
        places = {column.name: place for place, column in enumerate(self.columns)}
        for position, (name, series) in enumerate(_series(frame).items()):
            if name not in places:
                continue
            array = _as_arrow(series)
            column, new = self.columns[places[name]], codes[:, places[name]]
            is_category = column.kind == "category" and array.null_count < len(array)
            gaps = _distinct(array)[1] < 0 if is_category else np.isnan(_encoded(column, array))
            if not (gaps := gaps & ~np.isnan(new)).any():
                continue
            values = _decoded(column, new[gaps], _value_type(array))
            if isinstance(result, pa.Table):
                result = result.set_column(position, name, _filled_arrow(array, gaps, values))
            elif nw.dependencies.is_polars_dataframe(result):
                fresh = type(series)(name, _filled_arrow(array, gaps, values))
                result = result.with_columns(fresh if gaps.all() else fresh.cast(series.dtype))
            else:
                result.isetitem(position, _filled_pandas(series, gaps, values))
        return result
