"""A table of who rated, or clicked on, what."""

from __future__ import annotations

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .._ops.csr import Repeats, as_csr, entry_rows, from_pairs
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .._runtime.rules import one_of
from .._runtime.threads import thread_count
from .columns import as_times, as_values, make_frame
from .ids import IdIndex, by_code, compact_codes, factorize
from .roles import Choice, Roles, assign_roles, recalled, remembered


class Ratings:
    """Rows of (user, item, rating, time), in the caller's own ids.

    Every row is kept, repeated pairs included, and a stored 0 is a rating.

    Parameters
    ----------
    users, items : array-like of shape (n_rows,)
        Ids, matched by text: 7, 7.0 and "7" are one id, and "007" is another.
    values : array-like of shape (n_rows,), optional
        Ratings or counts. Without them each row is a click, with the value 1.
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

    def __init__(self, users: Any, items: Any, values: Any = None, times: Any = None) -> None:
        (user_index, user_codes), (item_index, item_codes) = _for_both(
            factorize, (users, "user id"), (items, "item id")
        )
        self._adopt(
            user_index,
            user_codes,
            item_index,
            item_codes,
            None if values is None else as_values(values),
            None if times is None else as_times(times),
        )

    def _adopt(
        self,
        user_index: IdIndex,
        user_codes: np.ndarray,
        item_index: IdIndex,
        item_codes: np.ndarray,
        values: np.ndarray | None,
        times: np.ndarray | None,
        roles: Roles | None = None,
    ) -> Ratings:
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
    def _from_codes(
        cls,
        user_index: IdIndex,
        user_codes: np.ndarray,
        item_index: IdIndex,
        item_codes: np.ndarray,
        values: np.ndarray | None = None,
        times: np.ndarray | None = None,
        roles: Roles | None = None,
    ) -> Ratings:
        """Wraps columns that are already valid, without copying them."""
        ratings = cls.__new__(cls)
        return ratings._adopt(user_index, user_codes, item_index, item_codes, values, times, roles)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        user: Choice = None,
        item: Choice = None,
        rating: Choice = None,
        time: Choice = None,
    ) -> Ratings:
        """Ratings from a pandas, Polars or Arrow table.

        Columns are found by their usual names, or else taken in the order user, item, rating,
        time. Each option gives a column's name or position; False leaves ratings or times out.
        """
        table = nw.from_native(frame, eager_only=True)
        choices = {"user": user, "item": item, "rating": rating, "time": time}
        positions = assign_roles(table.columns, choices)
        columns = {
            role: table.get_column(table.columns[position]).to_native()
            for role, position in positions.items()
        }
        try:
            times = as_times(columns["time"]) if "time" in columns else None
        except ValueError as error:
            if time is not None:
                raise
            # Nobody asked for this column, and most models never look at it.
            warn(f"the times are left out: {error}")
            times = None
        ratings = cls(columns["user"], columns["item"], columns.get("rating"), times)
        ratings.roles = remembered(table.columns, positions, choices)
        return ratings

    @classmethod
    def from_sparse(cls, matrix: Any) -> Ratings:
        """The stored entries of a users × items matrix, row by row. Ids are its indices."""
        if not sp.issparse(matrix):
            raise ValueError(f"expected a SciPy sparse matrix; got {type(matrix).__name__}")
        # Every index becomes an id, with its counts and biases, whether it has entries or not.
        require_memory(128 * sum(matrix.shape), f"the ids of a matrix of shape {matrix.shape}")
        matrix = as_csr(matrix)
        n_users, n_items = matrix.shape
        return cls._from_codes(
            IdIndex(np.arange(n_users)),
            entry_rows(matrix),
            IdIndex(np.arange(n_items)),
            matrix.indices,
            as_values(matrix.data),
        )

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
        (users, user_codes), (items, item_codes) = _for_both(
            lambda codes, size: compact_codes(codes[rows], size),
            (self.user_codes, self.n_users),
            (self.item_codes, self.n_items),
        )
        return self._from_codes(
            self.user_index[users],
            user_codes,
            self.item_index[items],
            item_codes,
            self.values[rows] if self.has_values else None,
            None if self.times is None else self.times[rows],
            self.roles,
        )

    def codes_in(self, users: IdIndex, items: IdIndex) -> tuple[np.ndarray, np.ndarray]:
        """Each row's positions in other indices, such as a model's; -1 for an unknown id."""
        return (
            by_code(users.lookup(self.user_index), self.user_codes),
            by_code(items.lookup(self.item_index), self.item_codes),
        )

    def with_values(self, values: Any) -> Ratings:
        """The same rows with other values, or as clicks if `values` is None."""
        values = None if values is None else as_values(values)
        roles = {role: name for role, name in self.roles.items() if role != "rating"}
        ids = (self.user_index, self.user_codes, self.item_index, self.item_codes)
        return self._from_codes(*ids, values, self.times, roles)

    def to_sparse(self, repeats: Repeats | None = None) -> sp.csr_array:
        """The users × items matrix, in the order of `user_index` and `item_index`.

        Of a repeated pair, `"last"` keeps the latest value and `"sum"` adds them. The default
        keeps the latest rating, and adds clicks.
        """
        repeats = repeats or ("last" if self.has_values else "sum")
        one_of("last", "sum").check("repeats", repeats)
        shape = (self.n_users, self.n_items)
        return from_pairs(self.user_codes, self.item_codes, self.values, shape, repeats, self.times)

    def to_frame(self, backend: str = "pandas") -> Any:
        """A table with the columns user and item, and rating and time where there are any.

        `backend` is "pandas", "polars" or "pyarrow".
        """
        columns = {"user": self.users, "item": self.items}
        if self.has_values:
            columns["rating"] = self.values
        if self.times is not None:
            columns["time"] = self.times
        return make_frame(columns, backend)


def _for_both(work: Callable[..., Any], users: tuple[Any, ...], items: tuple[Any, ...]) -> Any:
    """`work(*users), work(*items)`; at the same time if the column that comes first is long."""
    if operator.length_hint(users[0]) < 2**19 or thread_count() < 2:
        return work(*users), work(*items)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(work, *items)
        return work(*users), other.result()


def as_ratings(
    X: Any, y: Any = None, *, ids_only: bool = False, roles: Roles | None = None
) -> Ratings:
    """Ratings from Ratings, a dataframe, a sparse users × items matrix, or n × 2 pairs of ids.

    `y` replaces any values in `X`. With `ids_only`, a dataframe's other columns are not read.
    Columns that `roles` names keep those roles; the others are found as usual.
    """
    if isinstance(X, Ratings):
        ratings = X
    elif sp.issparse(X):
        ratings = Ratings.from_sparse(X)
    elif nw.dependencies.is_into_dataframe(X):
        choices = recalled(nw.from_native(X).columns, roles)
        choices |= {"rating": False} if ids_only or y is not None else {}
        ratings = Ratings.from_frame(X, **choices | ({"time": False} if ids_only else {}))
    else:
        ratings = Ratings(*_id_columns(X))
    return ratings if y is None else ratings.with_values(y)


def pair_codes(
    X: Any, users: IdIndex, items: IdIndex, roles: Roles | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`as_ratings(X).codes_in(users, items)`, without building Ratings from a few pairs."""
    if isinstance(X, list | tuple | np.ndarray):
        user_ids, item_ids = _id_columns(X)
        return users.lookup(user_ids), items.lookup(item_ids)
    return as_ratings(X, ids_only=True, roles=roles).codes_in(users, items)


def _id_columns(X: Any) -> tuple[np.ndarray, np.ndarray]:
    # As objects, each id keeps its type whatever stands in the other column.
    pairs = np.asarray(X) if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if pairs.shape == (0,):
        pairs = pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(
            "expected Ratings, a dataframe, a sparse users × items matrix or n × 2 pairs of "
            f"ids, but got {type(X).__name__} of shape {pairs.shape}"
        )
    return pairs[:, 0], pairs[:, 1]
