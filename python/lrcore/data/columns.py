"""Single columns from lists, NumPy, pandas, Polars or Arrow, brought to one form."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sized
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._ops.floats import compute_dtype

# A list, an array, or a column of pandas, Polars or Arrow: they share no type.
ColumnLike: TypeAlias = Any
# A NumPy or an Arrow array. pyarrow has no type information.
Column: TypeAlias = Any
# A table of pandas, Polars or Arrow.
FrameLike: TypeAlias = Any
Backend = Literal["pandas", "polars", "pyarrow"]
# So many rows show whether a column's strings recur.
_SAMPLE = 1 << 15
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
_AS_FLOAT = r"^-?(\d\.\d+[eE]\+\d\d|\de\+\d\d|0|[1-9]\d*)$"
_INT64_MAX = str(2**63 - 1)


def id_text(id: object) -> str:
    """The text by which an id is matched."""
    if type(id) is int or isinstance(id, str | np.integer):
        return str(id)
    if isinstance(id, bytes):
        return id.decode()
    if isinstance(id, float | np.floating) and math.isfinite(id):
        return str(int(id)) if id.is_integer() else str(id)
    if id is None or isinstance(id, float | np.floating) or str(id) in ("<NA>", "NaT"):
        raise ValueError(f"an id is missing: {id}")
    if isinstance(id, Sized):
        raise ValueError(f"an id must be a number or text, not {id!r}")
    return str(id)


def plain_integers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which Arrow strings are an int64 spelt as Python prints it, and the values of those."""
    digits = pc.ascii_ltrim(text, "-")
    mask = pc.ascii_is_decimal(digits)
    if pc.any(mask).as_py():
        fits = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less_equal(digits, _INT64_MAX))
        mask = pc.and_(pc.match_substring_regex(text, r"^(0|-?[1-9][0-9]{0,18})$"), fits)
    return mask.to_numpy(zero_copy_only=False), text.filter(mask).cast(pa.int64()).to_numpy()


def written_as_floats(text: pa.Array) -> np.ndarray | None:
    """The integers that Arrow strings spell as floats, if all do so in full.

    R writes 1e+05 among plain integers, and only where that is exact.
    """
    if not pc.any(pc.match_substring_regex(text, "[.+]")).as_py():
        return None
    fits, integers = plain_integers(pc.replace_substring_regex(text, r"\.0+$", ""))
    if fits.all():
        return integers
    if not pc.all(pc.match_substring_regex(text, _AS_FLOAT)).as_py():
        return None
    numbers = text.cast(pa.float64()).to_numpy()
    has_point = np.asarray(pc.match_substring(text, "."))
    digits = np.where(has_point, pc.binary_length(text).to_numpy() - len(".e+00"), 15)
    is_exact = (numbers == np.rint(numbers)) & (np.abs(numbers) < 10.0 ** np.minimum(digits, 15))
    return numbers.astype(np.int64) if is_exact.all() else None


def is_missing(cell: object) -> bool:
    """Missing markers are unequal to themselves, or, like pandas.NA, not plainly equal."""
    if type(cell) in (str, int, float):  # the usual cells, which need no slow test
        return cell != cell
    return cell is None or (not isinstance(cell, Sized) and str(cell == cell) != "True")


def any_column(column: ColumnLike, name: str = "id") -> Column:
    """One column, which may have gaps: NumPy numbers, Arrow, or else a NumPy array of objects."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, str | bytes) or not hasattr(column, "__iter__"):
        raise ValueError(f"{name}s must be a list or a column, not {column!r}")
    if nw.dependencies.is_polars_series(column):
        if str(column.dtype) not in ("Object", "Int128"):
            return column.to_arrow()
        column = column.to_list()
    if getattr(column, "ndim", 1) != 1:
        raise ValueError(f"{name}s must be one column, but have shape {column.shape}")
    if hasattr(getattr(column, "dtype", None), "freq"):
        column = column.array.to_timestamp()
    if isinstance(column, np.ma.MaskedArray):
        column = column.tolist() if column.mask.any() else column.data
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        # Promotion also gives the native byte order.
        return np.asarray(column, np.promote_types(dtype, "f4" if dtype.kind == "f" else dtype))
    if dtype is None or (isinstance(column, np.ndarray) and dtype.kind == "T"):
        column = list(column)
    elif isinstance(column, np.ndarray) and dtype.kind == "M":
        column = _in_microseconds(column)  # Arrow knows no hours or months
    try:
        return _shared_texts(column) or pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return np.fromiter(column, dtype=object, count=len(column))


def as_column(column: ColumnLike, name: str = "id") -> Column:
    """One column without missing entries.

    Numbers and dates give a NumPy array, text an Arrow array (perhaps dictionary-encoded), and
    anything else, such as mixed types, a NumPy array of objects.
    """
    column = any_column(column, name)
    if not isinstance(column, np.ndarray):
        column = _from_arrow(column, name)
    elif column.dtype == object:
        _refuse_rows(np.array([is_missing(one) for one in column]), name, "missing")
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        column = column.astype(np.promote_types(column.dtype, np.float32), copy=False)
        _refuse_rows(~np.isfinite(column), name, "missing or infinite")
    return column


def as_values(column: ColumnLike, name: str = "rating") -> np.ndarray:
    """Finite floats: float32 if the input's type fits in it, otherwise float64."""
    column = as_column(column, name)
    try:
        if not isinstance(column, np.ndarray):
            column = as_column(column.cast(pa.float64()), name)
        elif column.dtype == object:
            column = as_column(column.astype(np.float64), name)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}s must be finite numbers: {error}") from None
    if column.dtype.kind not in "iufb":
        raise ValueError(f"{name}s must be numbers, not {column.dtype}")
    return np.ascontiguousarray(column, compute_dtype(column.dtype))


def as_times(column: ColumnLike) -> np.ndarray:
    """Numbers, or datetime64 in one unit whatever the source. `Cells.times` also reads text."""
    column = as_column(column, "time")
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iufM":
        raise ValueError(f"times must be numbers or dates, not {column[0]!r}")
    return _in_microseconds(column) if column.dtype.kind == "M" else column


def _in_microseconds(dates: np.ndarray) -> np.ndarray:
    """Dates that need a finer unit keep it."""
    coarse = dates.astype("datetime64[us]", copy=False)
    is_finer = not np.can_cast(dates.dtype, coarse.dtype) and (coarse < dates).any()
    return dates if is_finer else coarse


def make_frame(columns: Mapping[str, np.ndarray], backend: str = "pandas") -> FrameLike:
    """A dataframe of "pandas", "polars" or "pyarrow"."""
    if backend != "pandas":
        columns = {name: of_one_type(column) for name, column in columns.items()}
    return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]


def of_one_type(column: np.ndarray) -> ColumnLike:
    """A column that Arrow can hold: objects, which may be of mixed types, become text."""
    if column.dtype != object:
        return column
    return [None if one is None else id_text(one) for one in column.tolist()]


def _shared_texts(column: ColumnLike) -> pa.Array | None:
    """A long column of Python strings that recur as the same objects, encoded by their addresses.

    That reads each string once, and without the GIL. Any other column gives None.
    """
    if getattr(column, "dtype", None) != np.dtype(object) or len(column) < 4 * _SAMPLE:
        return None
    objects = np.ascontiguousarray(column)
    addresses = np.frombuffer(objects.data, np.intp)
    if len(np.unique(addresses[:_SAMPLE])) > 0.95 * _SAMPLE:
        return None
    encoded = pc.dictionary_encode(addresses)
    rows = np.empty(len(encoded.dictionary), np.intp)
    rows[encoded.indices.to_numpy()] = np.arange(len(objects))
    texts = pa.array(objects[rows], from_pandas=True)
    if texts.type != pa.string() or texts.null_count or isinstance(texts, pa.ChunkedArray):
        return None
    return pa.DictionaryArray.from_arrays(encoded.indices, texts, safe=False)


def _from_arrow(column: pa.Array, name: str) -> Column:
    if column.null_count:
        _refuse_rows(column.is_null().to_numpy(zero_copy_only=False), name, "missing")
    kind = column.type
    if pa.types.is_null(kind):
        return np.empty(0, dtype=np.int64)
    if pa.types.is_nested(kind):
        raise ValueError(f"{name}s must be one column, but each entry is a {kind}")
    if pa.types.is_dictionary(kind) and not is_text(kind.value_type):
        return _from_arrow(column.cast(kind.value_type), name)
    if pa.types.is_primitive(kind):
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_dictionary(kind):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    elif is_text(kind):
        column = column.cast(pa.large_string())
    else:
        return np.fromiter(column.to_pylist(), dtype=object, count=len(column))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def is_text(kind: pa.DataType) -> bool:
    return kind in _TEXT_TYPES


def _refuse_rows(bad: np.ndarray, name: str, problem: str) -> None:
    if bad.any():
        raise ValueError(
            f"{name}s must not be NaN or missing, but {np.count_nonzero(bad):,} of them are "
            f"{problem}, the first in row {bad.argmax()}"
        )
