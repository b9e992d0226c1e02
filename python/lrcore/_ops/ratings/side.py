"""The two sides of a users × items matrix."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")


class Side(IntEnum):
    """The users or the items. It indexes a shape, and any other pair of (users', items') values."""

    USER = 0
    ITEM = 1

    @property
    def other(self) -> "Side":
        return USER if self else ITEM

    @property
    def noun(self) -> str:
        return self.name.lower()

    def first(self, pair: Sequence[T]) -> tuple[T, T]:
        """A (users', items') pair as (this side's, the other's); or back again."""
        return pair[self], pair[1 - self]


USER, ITEM = Side
