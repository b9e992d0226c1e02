"""A row of numbers for each user or item."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._ops.csr import as_csr
from .._ops.floats import compute_dtype
from .._runtime.progress import warn
from .columns import Column, FrameLike
from .ids import IdIndex
from .roles import Choice, find_column, role_of
from .tables.cells import MISSING, Cells, Decimal, PlacedError, is_number, is_total
from .tables.fields import (
    FeatureTable,
    Field,
    encode,
    is_list,
    learn_fields,
    vector_field,
    vector_rows,
)
from .tables.frames import Frame, Tabular, is_frame

# How far a total may be from the sum of its rounded cells, as a share.
_ROUNDING = 1e-3


class Features:
    """A matrix with one row per id, which describes users or items.

    `from_frame` and `lrcore.read_features` make one from a table. The columns of a matrix that is
    given here may be in any units: a model scales them.

    Parameters
    ----------
    ids : array-like of shape (n_ids,)
        Distinct ids, which are matched by text as those of `Ratings` are.
    matrix : array-like or sparse matrix of shape (n_ids, n_features)
        Finite numbers.

    Attributes
    ----------
    ids : ndarray of shape (n_ids,)
        The id of each row.
    index : IdIndex
        The same ids, with a fast look-up of their rows.
    matrix : ndarray or csr_array of shape (n_ids, n_features)
        Of float32 if the input's type fits in it, and otherwise of float64.

    Examples
    --------
    >>> Features(["up", "heat"], [[1, 0, 1], [0, 1, 0]])
    Features(2 ids, 3 columns)
    """

    # Of features from a table: what it held, and how that became the matrix.
    _columns: FeatureTable | None = None
    _fields: Sequence[Field] = ()

    def __init__(self, ids: ArrayLike | IdIndex, matrix: ArrayLike | sp.sparray) -> None:
        self.index = ids if isinstance(ids, IdIndex) else IdIndex(ids)
        rows = as_csr(matrix) if sp.issparse(matrix) else np.asarray(matrix)
        if rows.ndim != 2 or rows.shape[0] != len(self.index) or rows.dtype.kind not in "biuf":
            raise ValueError(
                f"expected a matrix of numbers with a row for each of {len(self.index):,} ids; "
                f"got {rows.dtype} of shape {rows.shape}"
            )
        self.matrix = rows.astype(compute_dtype(rows.dtype), copy=False)
        if not np.isfinite(self.matrix.data if sp.issparse(rows) else self.matrix).all():
            raise ValueError("features must be finite, but some are NaN or infinite")

    @classmethod
    def from_frame(cls, frame: FrameLike, *, id: Choice = None) -> Features:
        """Encode a table that has a row for each user or item.

        A column may hold numbers, dates, categories, tags (as lists, or as in "Action|Comedy"),
        free text or embeddings, and any cell may be empty.

        Parameters
        ----------
        frame : pandas or Polars dataframe, or Arrow table
            The ids, and any other columns.
        id : str or int, optional
            The name or position of the column of ids. By default it is a named index, a column
            with a name such as id, movieId or user_id, or else the first column.

        Returns
        -------
        Features
            A model that is given them keeps their encoding, and applies it to later tables.

        Examples
        --------
        >>> import pandas as pd
        >>> films = pd.DataFrame({"id": ["up", "heat"], "genres": ["Family|Comedy", "Crime"]})
        >>> Features.from_frame(films).names
        ['genres=comedy', 'genres=crime', 'genres=family']
        """
        if not is_frame(frame):
            raise TypeError(
                f"expected a dataframe; got {type(frame).__name__}. For a matrix, "
                "use Features(ids, matrix)"
            )
        return features_of(columns_in(Frame(frame), id))

    @property
    def names(self) -> list[str]:
        """What each column of the matrix stands for."""
        width = self.matrix.shape[1]
        whole = Field("vector", (), range(width), np.empty(0), width=width)
        return [name for field in self._fields or [whole] for name in field.names]

    @property
    def ids(self) -> np.ndarray:
        """The id of each row."""
        return self.index.ids

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"Features({len(self):,} ids, {self.matrix.shape[1]:,} columns)"


def features_of(columns: FeatureTable) -> Features:
    """A table's features, by an encoding that is learned from it."""
    if not columns.arrays:
        raise ValueError("the features need a column besides the ids")
    fields = learn_fields(columns)
    features = Features(columns.index, encode(fields, columns))
    features._columns, features._fields = columns, fields
    return features


def encoded(
    given: Features | FeatureTable, fields: Sequence[Field] | None
) -> tuple[Sequence[Field], sp.csr_array]:
    """A model's fields and the float32 rows that they give. Without any, they are learned."""
    if isinstance(given, FeatureTable):
        given = features_of(given) if not (fields and fields[0].sources) else given
    if not fields:
        assert isinstance(given, Features)
        if given._fields:
            return given._fields, given.matrix
        if not len((fields := [vector_field(given.matrix)])[0].terms):
            raise ValueError(
                "the features tell no id from another: all are empty, zero or the same"
            )
    columns = given if isinstance(given, FeatureTable) else given._columns
    if columns is not None and fields[0].sources:
        return fields, encode(fields, columns)
    assert isinstance(given, Features)
    width = sum(len(field.terms) for field in fields) if fields[0].sources else fields[0].width
    if given.matrix.shape[1] != width:
        raise ValueError(
            f"the model was fitted on {width:,} columns of features, but these have "
            f"{given.matrix.shape[1]:,}; give them in the same form as at fit"
        )
    rows = given.matrix if fields[0].sources else vector_rows(fields[0], given.matrix)
    return fields, as_csr(sp.csr_array(rows), np.float32)


def is_id_name(name: object, position: int, role: str | None = None) -> bool:
    """Whether a column's name says that it holds ids. A bare "artist" does so only at the start."""
    found, weakness = role_of(name) or (None, 0)
    is_named = found in ((role,) if role else ("user", "item")) and weakness < 2 + (position == 0)
    return is_named or str(name).strip().lower() in ("id", role or "item", role or "user")


def _id_column(table: Tabular, role: str | None) -> int:
    apart = table.bookkeeping()
    own = [at for at in range(len(table.names)) if at not in apart]
    keys = [at for at in table.stored if not str(table.names[at]).startswith("__")]
    named = [at for place, at in enumerate(own) if is_id_name(table.names[at], place, role)]
    if keys or named:
        return (keys or named)[0]
    # An index without a name may hold the ids, or what is left of row numbers after a filter.
    for at in sorted(apart - set(table.keys))[:1]:
        first = table.sample(own[0]) if own else []
        is_numbered = all(map(str.isdecimal, table.sample(at)))
        could_be_ids = len(set(first)) == len(first) and not any("." in cell for cell in first)
        if not (len(own) > 1 and is_numbered and could_be_ids):
            return at
        warn(f"{table.name}: column {table.names[own[0]]!r} is taken as the ids; pass id= to say")
    return own[0] if own else 0


def _as_arrow(column: Column, name: str) -> pa.ChunkedArray:
    if isinstance(column, np.ndarray) and column.dtype == object:
        is_many = [isinstance(cell, list | tuple | set | np.ndarray) for cell in column]
        if any(isinstance(cell, dict) for cell in column):
            raise ValueError(f"column {name!r} holds dicts; give each key a column of its own")
        if not any(is_many):
            return Cells.of(column, str).values
        rows = [
            (sorted(cell, key=str) if isinstance(cell, set) else cell) if many else [cell]
            for cell, many in zip(column, is_many, strict=True)
        ]
        gaps = Cells.of(np.where(is_many, "list", column), str).among([""])
        try:
            column = pa.array(rows, mask=gaps, from_pandas=True)
        except pa.ArrowException:
            column = pa.array([list(map(str, row)) for row in rows], mask=gaps)
    array = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if pa.types.is_nested(array.type.value_type if is_list(array.type) else array.type):
        raise ValueError(f"column {name!r} holds {array.type}; give each value a column of its own")
    return array


def _ends_in_totals(ids: Cells, arrays: Sequence[pa.ChunkedArray]) -> bool:
    """Whether the last id is a word such as "Total", below numbers or beside a column's sum."""
    if len(ids) < 3 or not is_total(ids.take(np.array([len(ids) - 1])).values[0].as_py()):
        return False
    if all(is_number(str(one)) or is_total(one) for one in ids.values.to_pylist()):
        return True
    for cells in (Cells.of(array, str) for array in arrays if not is_list(array.type)):
        with suppress(PlacedError):
            *numbers, last = np.nan_to_num(cells.numbers(cells.among(MISSING), None, False, ""))
            if np.count_nonzero(numbers) > 1 and np.isclose(sum(numbers), last, _ROUNDING):
                return True
    return False


def columns_in(
    table: Tabular, id: Choice = None, role: str | None = None, decimal: Decimal = None
) -> FeatureTable:
    """A table's ids and other columns. Without `id`, `role` says whose ids are looked for."""
    at = _id_column(table, role) if id is None else find_column(table.names, id, "id")
    apart = table.bookkeeping() - set(table.keys) | {at}
    others = [other for other in range(len(table.names)) if other not in apart]
    ids, *arrays = table.read([at, *others])
    cells = table.cells(at, ids)
    names = [table.names[other] for other in others]
    names = [f"column {name}" if isinstance(name, int) else str(name) for name in names]
    arrays = list(map(_as_arrow, arrays, names))
    if (is_blank := cells.by_row(cells.among([""]))).any():
        for others_cells in (Cells.of(array, str) for array in arrays):
            is_blank &= others_cells.by_row(others_cells.among([""]))
        rows = np.flatnonzero(~is_blank)
        cells, arrays = cells.take(rows), [array.take(rows) for array in arrays]
    if _ends_in_totals(cells, arrays):
        warn(f"{cells.place(len(cells) - 1)}: the last row holds totals, and is left out")
        cells, arrays = cells.take(np.arange(len(cells) - 1)), [array[:-1] for array in arrays]
    cells.refuse(cells.lacking_ids(), "is no id")
    index, codes = cells.ids("id", not table.is_file)
    if len(index) < len(codes):
        row = int(np.setdiff1d(np.arange(len(codes)), np.unique(codes, return_index=True)[1])[0])
        raise PlacedError(
            f"{cells.place(row)}: the id {index.ids.tolist()[codes[row]]!r:.60} is repeated; "
            "give each id one row, or pass id= if another column holds the ids"
        )
    if len(set(names)) < len(names):
        names = [f"{name}.{at}" if names.count(name) > 1 else name for at, name in enumerate(names)]
    return FeatureTable(
        index[codes], dict(zip(names, arrays, strict=True)), decimal, table.semicolons
    )
