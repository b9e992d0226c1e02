"""Training rows in indices, on this machine or on many."""

from typing import Any, NamedTuple

import numpy as np

from .ids import IdIndex
from .ratings import Ratings
from .roles import Roles


class Rows(NamedTuple):
    """The rows of `n_users` consecutive users, who are numbered from the first of them."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    times: np.ndarray | None
    n_users: int


class Table(NamedTuple):
    user_index: IdIndex
    item_index: IdIndex
    rows: Any  # Rows, or one Rows per block of users
    n_rows: int
    has_values: bool
    extremes: np.ndarray  # some of the values, the least and the greatest among them
    roles: Roles

    @classmethod
    def of(cls, ratings: Ratings) -> "Table":
        values = ratings.values
        rows = Rows(ratings.user_codes, ratings.item_codes, values, ratings.times, ratings.n_users)
        extremes = np.array([values.min(), values.max()]) if len(values) else values
        indices = (ratings.user_index, ratings.item_index)
        return cls(*indices, rows, len(ratings), ratings.has_values, extremes, ratings.roles)
