"""A table of who rated, or clicked on, what."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Repeats, as_csr, from_pairs, select_entries
from .._runtime.memory import require_memory
from .._runtime.notebook import SHOWN_ROWS, html_table
from .._runtime.progress import warn
from .._runtime.rules import one_of
from .columns import Backend, ColumnLike, FrameLike, any_column, as_values, make_frame
from .ids import IdIndex, by_code, compact_codes, factorize
from .roles import ROLES, Choice, Roles
from .tables.cells import MISSING, Cells, Decimal, Markers
from .tables.convert import Columns, Layout, Reading, convert, for_both
from .tables.frames import Frame, is_frame

# Ratings, a dataframe, a sparse users × items matrix, or n × 2 pairs of ids.
RatingsLike: TypeAlias = Any
# An id of a sparse matrix takes about this much in a model: its counts, its biases and itself.
_BYTES_PER_ID = 128


class Ratings:
    """Rows of (user, item, rating, time), in the caller's own ids.

    Every row is kept, repeated pairs included, and a stored 0 is a rating.

    Parameters
    ----------
    users, items : array-like of shape (n_rows,)
        Ids, matched by text: 7, 7.0 and "7" are one id, and "007" is another.
    values : array-like of shape (n_rows,), optional
        Ratings or counts. Without them each row is a click, with the value 1. The rows
        that a masked array masks are left out.
    times : array-like of shape (n_rows,), optional
        Numbers or dates.

    Attributes
    ----------
    users, items, values, times : ndarray of shape (n_rows,)
        One entry per row; `times` may be None.
    has_values : bool
        False for clicks.
    user_index, item_index : IdIndex
        The distinct ids, in the order of the rows and columns of `to_sparse()`.
    user_codes, item_codes : int32 ndarray of shape (n_rows,)
        Each row's position in those indices.
    roles : dict
        The name of the column that gave the users, items, ratings and times, if they had names.

    Examples
    --------
    >>> ratings = Ratings(["ann", "bob", "ann"], [10, 10, 20], [5, 3, 4])
    >>> ratings
    Ratings(3 ratings, 2 users, 2 items)
    >>> ratings[ratings.values > 3].users.tolist()
    ['ann', 'ann']
    """

    def __init__(
        self,
        users: ColumnLike,
        items: ColumnLike,
        values: ColumnLike = None,
        times: ColumnLike = None,
    ) -> None:
        by_user, by_item = for_both(factorize, (users, "user id"), (items, "item id"))
        if times is not None:
            cells = Cells.of(any_column(times, "time"), lambda row: f"the time in row {row}")
            cells.refuse(cells.among(MISSING), "is missing or NaN")
            times = cells.times()
        clicks = self._adopt(Columns(*by_user, *by_item, None, times))
        if values is not None:
            vars(self).update(vars(clicks.with_values(values)))

    def _adopt(self, columns: Columns) -> Ratings:
        user_index, user_codes, item_index, item_codes, values, times, roles = columns
        for name, column in (("items", item_codes), ("values", values), ("times", times)):
            if column is not None and len(column) != len(user_codes):
                raise ValueError(
                    f"columns differ in length: {len(user_codes):,} users, {len(column):,} {name}"
                )
        self.user_index, self.user_codes = user_index, user_codes
        self.item_index, self.item_codes = item_index, item_codes
        self.has_values = values is not None
        self.values = np.ones(len(user_codes), dtype=np.float32) if values is None else values
        self.times, self.roles = times, roles or {}
        return self

    @classmethod
    def _of(cls, columns: Columns) -> Ratings:
        """Wraps columns that are already valid, without copying them."""
        return cls.__new__(cls)._adopt(columns)

    @classmethod
    def from_frame(
        cls,
        frame: FrameLike,
        *,
        user: Choice = None,
        item: Choice = None,
        rating: Choice = None,
        time: Choice = None,
        layout: Layout = None,
        decimal: Decimal = None,
        time_format: str | None = None,
        missing: Markers = (),
        drop_missing: bool = False,
    ) -> Ratings:
        """Ratings from a table, by the rules that `read_ratings` has for a file.

        Columns are found by their usual names, or else taken in the order user, item, rating,
        time. Ids keep their types. Rows without a rating are left out and counted in a warning.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
            A pandas index counts as a column if its name gives it a role.
        user, item, rating, time : str or int, optional
            A column's name, or its position from 0. False leaves ratings or times out.
        layout : "long" or "wide", optional
            A row per rating, or a row per user and a column per item. The default is "long",
            but refuses a table that looks wide.
        decimal, time_format, missing, drop_missing
            As for `read_ratings`.

        Returns
        -------
        Ratings
            The rows, in the table's order.
        """
        choices = dict(zip(ROLES, (user, item, rating, time), strict=True))
        reading = Reading(choices, layout, decimal, time_format, missing, drop_missing)
        return cls._of(convert(Frame(frame), reading))

    @classmethod
    def from_sparse(cls, matrix: sp.sparray | sp.spmatrix) -> Ratings:
        """Ratings from the stored entries of a users × items matrix, whose indices are the ids.

        Parameters
        ----------
        matrix : SciPy sparse matrix of shape (n_users, n_items)
            A stored 0 is a rating, unless it only fills up a block or a diagonal. A cell that
            is stored twice is a repeated pair.

        Returns
        -------
        Ratings
            A row per entry, in the order of `matrix.tocoo()`.
        """
        if not sp.issparse(matrix) or matrix.ndim != 2:
            raise ValueError(f"expected a 2-D SciPy sparse matrix; got {matrix!r:.80}")
        size = _BYTES_PER_ID * sum(matrix.shape)
        require_memory(size, f"the ids of a matrix of shape {matrix.shape}")
        *indices, values = _stored_entries(matrix)
        for some, count in zip(indices, matrix.shape, strict=True):
            if len(some) and not 0 <= some.min() <= some.max() < count:
                raise ValueError("an index lies outside the matrix")
        users, items = (IdIndex(np.arange(count)) for count in matrix.shape)
        rows, columns = (np.require(some, np.int32, ("C", "A")) for some in indices)
        return cls._of(Columns(users, rows, items, columns, as_values(values)))

    @property
    def users(self) -> np.ndarray:
        return self.user_index.ids[self.user_codes]

    @property
    def items(self) -> np.ndarray:
        return self.item_index.ids[self.item_codes]

    @property
    def n_users(self) -> int:
        return len(self.user_index)

    @property
    def n_items(self) -> int:
        return len(self.item_index)

    @property
    def shape(self) -> tuple[int]:
        """`(n_rows,)`, by which scikit-learn knows to split this like an array."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.user_codes)

    def __repr__(self) -> str:
        rows = "ratings" if self.has_values else "clicks"
        return f"Ratings({len(self):,} {rows}, {self.n_users:,} users, {self.n_items:,} items)"

    def _repr_html_(self) -> str:
        first = self[:SHOWN_ROWS]._columns()
        shown = {name: column.tolist() for name, column in first.items()}
        return html_table(repr(self), shown, len(self) > SHOWN_ROWS)

    def __getitem__(self, rows: Any) -> Ratings:
        """The rows picked by a mask, positions or a slice, without ids that no longer occur."""
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]
        if isinstance(rows, str | tuple):
            raise TypeError(f"Ratings are indexed by a mask, positions or a slice, not {rows!r}")
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else slice(0)
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == self.shape:
            rows = np.flatnonzero(rows)  # found once, not once per column
        (users, user_codes), (items, item_codes) = for_both(
            lambda codes, size: compact_codes(codes[rows], size),
            (self.user_codes, self.n_users),
            (self.item_codes, self.n_items),
        )
        ids = (self.user_index[users], user_codes, self.item_index[items], item_codes)
        times = None if self.times is None else self.times[rows]
        return self._of(
            Columns(*ids, self.values[rows] if self.has_values else None, times, self.roles)
        )

    def codes_in(self, users: IdIndex, items: IdIndex) -> tuple[np.ndarray, np.ndarray]:
        """Each row's positions in other indices, such as a model's.

        Parameters
        ----------
        users, items : IdIndex
            The `user_index` and `item_index` to look the ids up in.

        Returns
        -------
        user_codes, item_codes : int32 ndarray of shape (n_rows,)
            The positions, with -1 for an unknown id.
        """
        return (
            by_code(users.lookup(self.user_index), self.user_codes),
            by_code(items.lookup(self.item_index), self.item_codes),
        )

    def with_values(self, values: ColumnLike) -> Ratings:
        """The same rows with other values.

        Parameters
        ----------
        values : array-like of shape (n_rows,) or None
            None makes the rows clicks. The rows that a masked array masks are left out.

        Returns
        -------
        Ratings
            It shares its ids and times with this one.
        """
        if isinstance(values, np.ma.MaskedArray) and values.mask.any():
            rated = self.with_values(values.filled(0))[~values.mask]
            warn(f"{len(self) - len(rated):,} of {len(self):,} ratings are masked, and left out")
            return rated
        values = None if values is None else as_values(values)
        roles = {role: name for role, name in self.roles.items() if role != "rating"}
        ids = (self.user_index, self.user_codes, self.item_index, self.item_codes)
        return self._of(Columns(*ids, values, self.times, roles))

    def to_sparse(self, repeats: Repeats | None = None) -> sp.csr_array:
        """The users × items matrix, in the order of `user_index` and `item_index`.

        Parameters
        ----------
        repeats : "last" or "sum", optional
            Whether a repeated pair keeps its latest value, or their sum. The default keeps the
            latest rating, and adds clicks.

        Returns
        -------
        csr_array of shape (n_users, n_items)
            A rating of 0 is a stored entry.
        """
        repeats = repeats or ("last" if self.has_values else "sum")
        one_of("last", "sum").check("repeats", repeats)
        shape = (self.n_users, self.n_items)
        return from_pairs(self.user_codes, self.item_codes, self.values, shape, repeats, self.times)

    def to_frame(self, backend: Backend = "pandas") -> FrameLike:
        """A table with the columns user and item, and rating and time where there are any.

        Parameters
        ----------
        backend : "pandas", "polars" or "pyarrow"
            The library whose table is made.

        Returns
        -------
        dataframe
            One row per rating.
        """
        return make_frame(self._columns(), backend)

    def _columns(self) -> dict[str, np.ndarray]:
        columns = {"user": self.users, "item": self.items}
        if self.has_values:
            columns["rating"] = self.values
        if self.times is not None:
            columns["time"] = self.times
        return columns


def _stored_entries(matrix: sp.sparray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if matrix.format in ("csr", "csc"):
        counts = np.diff(matrix.indptr)
        outer = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        inner, values = matrix.indices[: len(outer)], matrix.data[: len(outer)]
        return (outer, inner, values) if matrix.format == "csr" else (inner, outer, values)
    entries = without_padding(matrix).tocoo()
    return entries.row, entries.col, entries.data


def without_padding(matrix: sp.sparray) -> sp.sparray:
    """A sparse matrix less the zeros that only fill up its blocks or diagonals."""
    if matrix.format in ("bsr", "dia"):
        matrix = as_csr(matrix)
        return select_entries(matrix, matrix.data != 0)
    return matrix


def reading_for(ids_only: bool, has_y: bool, roles: Roles | None) -> Reading:
    """How a model reads a table that it is given without options."""
    declined = ["rating"] * (ids_only or has_y) + ["time"] * ids_only
    return Reading(dict.fromkeys(declined, False), roles=roles)


def as_ratings(
    X: RatingsLike, y: ColumnLike = None, *, ids_only: bool = False, roles: Roles | None = None
) -> Ratings:
    """Ratings from Ratings, a dataframe, a sparse users × items matrix, or n × 2 pairs of ids.

    `y` replaces any values in `X`. With `ids_only`, a dataframe's other columns are not read.
    Columns that `roles` names keep those roles; the others are found as usual.
    """
    if isinstance(X, Ratings):
        ratings = X
    elif sp.issparse(X):
        ratings = Ratings.from_sparse(X)
    elif is_frame(X):
        with options_of("Ratings.from_frame"):
            ratings = Ratings._of(convert(Frame(X), reading_for(ids_only, y is not None, roles)))
    elif _is_masked_matrix(X):
        known = ~np.ma.getmaskarray(X)
        cells = (np.asarray(X)[known], known.nonzero())
        ratings = Ratings.from_sparse(sp.coo_array(cells, X.shape))
    else:
        ratings = Ratings(*_id_columns(X))
    return ratings if y is None else ratings.with_values(y)


@contextmanager
def options_of(function: str) -> Iterator[None]:
    """Says whose options an error recommends, for a caller who has not called that function."""
    try:
        yield
    except ValueError as error:
        if "pass " not in str(error):
            raise
        raise ValueError(f"{error} (these are options of lrcore.{function})") from None


def _is_masked_matrix(X: object) -> bool:
    """Two unmasked columns, with few others, may be ids instead."""
    if not (isinstance(X, np.ma.MaskedArray) and X.ndim == 2 and X.shape[1] > 2):
        return False
    return X.shape[1] > len(ROLES) or np.ma.is_masked(X[:, :2])


def pair_codes(
    X: RatingsLike, users: IdIndex, items: IdIndex, roles: Roles | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`as_ratings(X).codes_in(users, items)`, without building Ratings from a few pairs."""
    if isinstance(X, list | tuple) or type(X) is np.ndarray:
        user_ids, item_ids = _id_columns(X)
        return users.lookup(user_ids), items.lookup(item_ids)
    return as_ratings(X, ids_only=True, roles=roles).codes_in(users, items)


def _id_columns(X: RatingsLike) -> tuple[np.ndarray, np.ndarray]:
    # As objects, each id keeps its type whatever stands in the other column.
    pairs = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if pairs.shape == (0,):
        pairs = pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(
            "expected Ratings, a dataframe, a sparse users × items matrix or n × 2 pairs of "
            f"ids, but got {type(X).__name__} of shape {pairs.shape}"
        )
    pairs = pairs if np.ma.is_masked(pairs) else np.asarray(pairs)
    return pairs[:, 0], pairs[:, 1]
