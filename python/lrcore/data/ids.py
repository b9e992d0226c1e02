"""The map between the caller's ids and our indices.

Ids match by text: 7, 7.0 and "7" are one id, and "007" is another. An index compares *keys*:
int64 when every id is an integer in its plain spelling, and Arrow strings otherwise.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._ops.csr import CACHED_ENTRIES, spans
from .._runtime.interrupts import long_call
from .columns import Column, ColumnLike, as_column, id_text, plain_integers, written_as_floats

# Below this many ids, dictionary look-ups beat the fixed cost of a vectorised one.
_FEW_IDS = 32


class IdIndex:
    """An immutable list of distinct ids, with fast look-up of their positions.

    Examples
    --------
    >>> IdIndex([7, 42]).lookup(["42", "007", "7"]).tolist()
    [1, -1, 0]
    """

    def __init__(self, ids: ColumnLike) -> None:
        column = as_column(ids.ids if isinstance(ids, IdIndex) else ids)
        self._adopt(_to_numpy(column).copy(), _keys_of(column))
        keys = self._keys
        increasing = isinstance(keys, np.ndarray) and (keys[1:] > keys[:-1]).all()
        if not increasing and len(pc.unique(keys)) < len(keys):
            repeated = self.ids[self.lookup(self) != np.arange(len(self))].tolist()[0]
            raise ValueError(f"ids must be distinct, but {repeated!r} occurs more than once")

    def _adopt(self, ids: np.ndarray, keys: Column) -> IdIndex:
        ids.flags.writeable = False
        self.ids = ids
        self._keys = keys
        return self

    @classmethod
    def _trusted(cls, ids: np.ndarray, keys: Column) -> IdIndex:
        return cls.__new__(cls)._adopt(ids, keys)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"IdIndex({np.array2string(self.ids, separator=', ', threshold=6)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return IdIndex, (self.ids,)

    def __getitem__(self, positions: np.ndarray) -> IdIndex:
        """The index of the ids at these distinct positions."""
        keys = self._keys.take(positions)
        if not isinstance(keys, np.ndarray):
            keys = _keys_of(keys)
        return IdIndex._trusted(self.ids[positions], keys)

    def lookup(self, ids: ColumnLike) -> np.ndarray:
        """The int32 position of each id, or -1 where it is unknown."""
        if isinstance(ids, IdIndex):
            return self._lookup_keys(ids._keys)
        is_flat = isinstance(ids, list | tuple) or (type(ids) is np.ndarray and ids.ndim == 1)
        if is_flat and len(ids) <= _FEW_IDS:
            return np.array([self.lookup_one(one) for one in ids], dtype=np.int32)
        column = as_column(ids)
        if len(column) <= _FEW_IDS:
            return self.lookup(_to_numpy(column))
        if self._is_integer and isinstance(column, np.ndarray) and column.dtype.kind == "i":
            return self._lookup_keys(column.astype(np.int64, copy=False))
        distinct, codes = factorize(column)
        return by_code(self._lookup_keys(distinct._keys), codes)

    def lookup_one(self, id: object) -> int:
        """The position of one id, or -1 if it is unknown."""
        return self._positions.get(id_text(id), -1)

    def extended(self, other: ColumnLike) -> IdIndex:
        """These ids in their places, followed by those of `other` that are new."""
        other = other if isinstance(other, IdIndex) else factorize(other)[0]
        new = other[np.flatnonzero(self.lookup(other) < 0)]
        if not len(new) or not len(self):
            return self if len(self) else new
        if isinstance(self.ids[0], str):
            added = _to_numpy(_as_text(new._keys))
        elif self.ids.dtype.kind in "iu" and new._is_integer:
            added = new._keys
        else:
            added = new.ids
        # NumPy would promote uint64 with int64, or integers with floats, to rounded floats.
        dtype = None if added.dtype.kind == self.ids.dtype.kind else object
        return IdIndex(np.concatenate([self.ids, added], dtype=dtype))

    def plain(self) -> tuple[IdIndex, np.ndarray | None]:
        """The ids as a file has them: int64 if all are spelt as integers, and otherwise text.

        Integers that were kept as floats are spelt 7.0 or 7.000e+00. Reading those may move ids,
        and then their new positions come second.
        """
        if not self._is_integer and (integers := written_as_floats(self._keys)) is not None:
            return factorize(integers)
        return IdIndex._trusted(_to_numpy(self._keys), self._keys), None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The ids as plain arrays that can be saved without pickle."""
        if self.ids.dtype.kind in "iuf":
            return {"numbers": self.ids}
        encoded = [text.encode() for text in _as_text(self._keys).to_pylist()]
        return {
            "text": np.frombuffer(b"".join(encoded), dtype=np.uint8),
            "lengths": np.array([len(text) for text in encoded], dtype=np.int64),
            "is_integer": np.array([type(one) is int for one in self.ids.tolist()], dtype=bool),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> IdIndex:
        """The inverse of `to_arrays`; raises ValueError on anything it could not have written."""
        layout = {name: (array.ndim, array.dtype.kind) for name, array in arrays.items()}
        if any(layout == {"numbers": (1, kind)} for kind in "iuf"):
            return cls(arrays["numbers"])
        if layout != {"text": (1, "u"), "lengths": (1, "i"), "is_integer": (1, "b")}:
            raise ValueError("the saved ids do not have the expected arrays")
        text, lengths = arrays["text"].tobytes(), arrays["lengths"].tolist()
        is_integer = arrays["is_integer"]
        if sum(lengths) != len(text) or min(lengths, default=0) < 0:
            raise ValueError("the lengths of the saved ids do not match their text")
        if len(is_integer) != len(lengths):
            raise ValueError("the saved ids and their types differ in number")
        offsets = pa.py_buffer(np.cumsum([0, *lengths], dtype=np.int64))
        strings = pa.LargeStringArray.from_buffers(len(lengths), offsets, pa.py_buffer(text))
        strings.validate(full=True)
        ids = _to_numpy(strings)
        ids[is_integer] = np.array([int(one) for one in ids[is_integer]], dtype=object)
        return cls(ids)

    @property
    def _is_integer(self) -> bool:
        return isinstance(self._keys, np.ndarray)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(_as_text(self._keys).to_pylist(), range(len(self)), strict=True))

    @cached_property
    def _table(self) -> np.ndarray | None:
        """Positions by integer key, ending in -1; None if the keys are too spread out."""
        if not _fits_table(self._keys):
            return None
        table = np.full(self._keys.max() + 2, -1, dtype=np.int32)
        table[self._keys] = np.arange(len(self), dtype=np.int32)
        return table

    def _lookup_keys(self, keys: Column) -> np.ndarray:
        own = self._keys
        if not (self._is_integer and isinstance(keys, np.ndarray)):
            keys, own = _as_text(keys), _as_text(own)
        elif self._table is not None:
            return self._table[np.clip(keys, -1, len(self._table) - 1)]
        return pc.index_in(keys, value_set=pa.array(own)).fill_null(-1).to_numpy().copy()


def factorize(column: ColumnLike, name: str = "id") -> tuple[IdIndex, np.ndarray]:
    """The distinct ids of a column, and each row's int32 position among them.

    The order is the same whatever the ids' type or the rows' order: integers by value, then
    other text by code point. `name` is what error messages call the column.

    Examples
    --------
    >>> index, codes = factorize(["b", "10", "9", "b"])
    >>> index.ids.tolist(), codes.tolist()
    (['9', '10', 'b'], [2, 1, 0, 2])
    """
    column = as_column(column, name)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and _fits_table(column):
        present, codes = compact_codes(column, int(column.max()) + 1)
        return IdIndex._trusted(present.astype(column.dtype), present), codes

    if isinstance(column, np.ndarray) and column.dtype == object:
        codes = pc.dictionary_encode(_keys_of(column)).indices.to_numpy()
        distinct = column[np.unique(codes, return_index=True)[1]]
    else:
        encoded = long_call(len(column), pc.dictionary_encode, column)
        present, codes = compact_codes(encoded.indices.to_numpy(), len(encoded.dictionary))
        distinct = as_column(encoded.dictionary.take(present), name)
    keys = _keys_of(distinct)
    # Distinct entries may still share a key, as 0.0 and -0.0 do.
    ranks = pc.rank(keys, tiebreaker="dense").to_numpy().astype(np.int64)
    if not isinstance(keys, np.ndarray):
        is_integer, integers = plain_integers(keys)
        ranks[is_integer] = pc.rank(integers, tiebreaker="dense").to_numpy().astype(int) - len(keys)
    _, first, positions = np.unique(ranks, return_index=True, return_inverse=True)
    index = IdIndex._trusted(_to_numpy(distinct)[first], keys.take(first))
    return index, by_code(positions.astype(np.int32), codes)


def by_code(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """values[codes], for codes that are known to be in range."""
    out = np.empty(len(codes), values.dtype)
    # NumPy widens indices before it uses them; a run of them stays in cache meanwhile.
    for run in spans(len(codes), entries=CACHED_ENTRIES):
        values.take(codes[run].astype(np.intp), out=out[run], mode="clip")
    return out


def compact_codes(codes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of 0..size-1 occur in `codes`, and the codes renumbered without gaps."""
    occurs = np.zeros(size, dtype=bool)
    for run in spans(len(codes), entries=CACHED_ENTRIES):
        occurs[codes[run].astype(np.intp)] = True
    present = np.flatnonzero(occurs)
    if len(present) == size:
        return present, codes.astype(np.int32)
    return present, by_code(np.cumsum(occurs, dtype=np.int32) - 1, codes)


def _fits_table(integers: np.ndarray) -> bool:
    size = len(integers)
    return bool(size and integers.min() >= 0 and integers.max() < min(8 * size + 2**16, 2**28))


def _keys_of(column: Column) -> Column:
    if isinstance(column, np.ndarray):
        kind = column.dtype.kind
        if kind == "i" or (kind == "u" and column.max(initial=0) < 2**63):
            return column.astype(np.int64)
        if kind == "f" and (np.abs(column) < 2.0**63).all() and (column == np.rint(column)).all():
            return column.astype(np.int64)
        column = pa.array([id_text(one) for one in column], pa.large_string())
    text = column.cast(pa.large_string())
    is_integer, integers = plain_integers(text)
    return integers if is_integer.all() else text


def _as_text(keys: Column) -> Column:
    return pa.array(keys).cast(pa.large_string()) if isinstance(keys, np.ndarray) else keys


def _to_numpy(column: Column) -> np.ndarray:
    return column if isinstance(column, np.ndarray) else column.to_numpy(zero_copy_only=False)
