"""Single columns from lists, NumPy, pandas, Polars or Arrow, brought to one form."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sized
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._ops.floats import compute_dtype

_SAMPLE = 1 << 15
_INT64_MAX = str(2**63 - 1)


def id_text(id: Any) -> str:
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


def plain_integers(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which Arrow strings are an int64 spelt as Python prints it, and the values of those."""
    digits = pc.ascii_ltrim(text, "-")
    fits = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less_equal(digits, _INT64_MAX))
    mask = pc.and_(pc.match_substring_regex(text, r"^(0|-?[1-9][0-9]{0,18})$"), fits)
    return mask.to_numpy(zero_copy_only=False), text.filter(mask).cast(pa.int64()).to_numpy()


def as_column(column: Any, name: str = "id") -> Any:
    """One column without missing entries.

    Numbers and dates give a NumPy array, text an Arrow array (perhaps dictionary-encoded), and
    anything else, such as mixed types, a NumPy array of objects.
    """
    if isinstance(column, str | bytes) or not hasattr(column, "__iter__"):
        raise ValueError(f"{name}s must be a list or a column, not {column!r}")
    if nw.dependencies.is_polars_series(column):
        column = column.to_list() if str(column.dtype) == "Object" else column.to_arrow()
    if getattr(column, "ndim", 1) != 1:
        raise ValueError(f"{name}s must be one column, but have shape {column.shape}")
    if not hasattr(column, "dtype") and not isinstance(column, pa.Array | pa.ChunkedArray):
        column = list(column)

    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        column = np.asarray(column, dtype=np.promote_types(dtype, dtype))  # native byte order
    elif not isinstance(column, pa.Array | pa.ChunkedArray):
        column = _from_objects(column, name)
    if not isinstance(column, np.ndarray):
        column = _from_arrow(column, name)
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        column = column.astype(np.promote_types(column.dtype, np.float32), copy=False)
        _refuse_rows(~np.isfinite(column), name, "missing or infinite")
    return column


def as_values(column: Any, name: str = "rating") -> np.ndarray:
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


def as_times(column: Any) -> np.ndarray:
    """Numbers or datetime64, which is also what ISO 8601 text becomes."""
    column = as_column(column, "time")
    try:
        if not isinstance(column, np.ndarray):
            column = column.cast(pa.timestamp("us")).to_numpy()
    except ValueError as error:
        raise ValueError(f"times must be numbers or dates: {error}") from None
    if column.dtype.kind not in "iufM":
        raise ValueError(f"times must be numbers or dates, not {column.dtype}")
    return column


def make_frame(columns: Mapping[str, Any], backend: str = "pandas") -> Any:
    """A dataframe of "pandas", "polars" or "pyarrow"."""
    if backend != "pandas":
        columns = {name: of_one_type(column) for name, column in columns.items()}
    return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]


def of_one_type(column: Any) -> Any:
    """A column that Arrow can hold: objects, which may be of mixed types, become text."""
    if column.dtype != object:
        return column
    return [None if one is None else id_text(one) for one in column.tolist()]


def _shared_texts(column: Any) -> Any:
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


def _from_objects(column: Any, name: str) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind == "T":
        column = column.astype(object)
    try:
        return _shared_texts(column) or pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        objects = np.fromiter(column, dtype=object, count=len(column))
    # Missing markers are unequal to themselves, or, like pandas.NA, not plainly equal.
    missing = [one is None or str(one == one) != "True" for one in objects]
    _refuse_rows(np.array(missing), name, "missing")
    return objects


def _from_arrow(column: Any, name: str) -> Any:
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


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def _refuse_rows(bad: np.ndarray, name: str, problem: str) -> None:
    if bad.any():
        raise ValueError(
            f"{name}s must not be NaN or missing, but {np.count_nonzero(bad):,} of them are "
            f"{problem}, the first in row {bad.argmax()}"
        )
