"""Ranked lists, as aligned columns."""

from collections import namedtuple
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..._ops.ratings.top_lists import TopLists
from ..._runtime.notebook import SHOWN_ROWS, html_table
from ...data.columns import make_frame
from ...data.ids import IdIndex
from ...data.pairs import Given, Ids, Role, Selectable
from ...data.ratings import Ratings
from ...data.roles import Roles
from ...data.tables.titles import titles_by_code
from .filters import Askers

Row = namedtuple("Row", "user item score rank")


@dataclass(eq=False, repr=False)
class Recommendations(Selectable):
    """Ranked lists, with one row per listed item. Iterating gives (user, item, score, rank).

    Attributes
    ----------
    users, items, scores, ranks : ndarray of shape (n_rows,)
        Ranks start at 1. From `similar_items`, `users` holds the item asked about; from
        `recommend_new`, None.
    rows, item_codes : ndarray of shape (n_rows,)
        The same users and items, as positions in the request and in `item_ids_`.
    """

    _lists: TopLists
    _askers: Askers
    _item_index: IdIndex
    _roles: Roles | None = None  # by which `lrcore.metrics` reads a test set
    _items: np.ndarray | None = None

    def _listed(self, cells: np.ndarray) -> np.ndarray:
        codes = self._lists.items
        is_one_full_list = len(codes) == 1 and codes.size and codes.item(-1) >= 0
        return cells[0] if is_one_full_list else cells[codes >= 0]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.nonzero(self._lists.items >= 0)[0]

    @cached_property
    def item_codes(self) -> np.ndarray:
        return self._listed(self._lists.items)

    @cached_property
    def users(self) -> np.ndarray:
        return self._askers.ids[self.rows]

    @property
    def items(self) -> np.ndarray:
        # Before Python 3.12, cached_property takes a lock that would slow a single call.
        if self._items is None:
            self._items = self._item_index.ids.take(self._listed(self._lists.items))
        return self._items

    @cached_property
    def scores(self) -> np.ndarray:
        return self._listed(self._lists.scores).astype(np.float64)

    @cached_property
    def ranks(self) -> np.ndarray:
        return np.nonzero(self._lists.items >= 0)[1] + 1

    def __len__(self) -> int:
        return len(self.item_codes)

    def __iter__(self) -> Iterator[Row]:
        return map(Row, *(column.tolist() for column in self._columns().values()))

    def __repr__(self) -> str:
        lines = [
            f"  {asker!r}  {rank}. {item!r}  {score:.4g}"
            for asker, item, score, rank in zip(*self._first_rows().values(), strict=True)
        ]
        return "\n".join([self._caption(), *lines] + ["  …"] * (len(self) > SHOWN_ROWS))

    def _repr_html_(self) -> str:
        return html_table(self._caption(), self._first_rows(), len(self) > SHOWN_ROWS)

    def _caption(self) -> str:
        return f"Recommendations({len(self):,} rows)"

    def _first_rows(self) -> dict[str, list[Any]]:
        return {name: column[:SHOWN_ROWS].tolist() for name, column in self._columns().items()}

    def _columns(self) -> dict[str, np.ndarray]:
        asker = "query" if self._askers.role == "item" else "user"
        return {asker: self.users, "item": self.items, "score": self.scores, "rank": self.ranks}

    def _selected(self, owner: Role | None) -> Ids | Ratings:
        if owner is None or owner != self._askers.role:
            return self.items
        return Ratings(self.users, self.items)

    def to_dict(self, scores: bool = False) -> dict[Any, Any]:
        """The lists in plain Python types, ready for JSON.

        Parameters
        ----------
        scores : bool
            Whether each list is a dict from item to score, in place of a list of items.

        Returns
        -------
        dict
            Each user's list, best first. A user for whom nothing is left has an empty one.
        """
        items = self.items.tolist()
        entries = list(zip(items, self.scores.tolist(), strict=True)) if scores else items
        ends = np.count_nonzero(self._lists.items >= 0, axis=1).cumsum().tolist()
        lists = (entries[begin:end] for begin, end in zip([0, *ends], ends, strict=False))
        return dict(
            zip(self._askers.ids.tolist(), map(dict if scores else list, lists), strict=True)
        )

    def to_frame(
        self, titles: Given = None, backend: Literal["pandas", "polars", "pyarrow"] = "pandas"
    ) -> Any:
        """The lists as one table.

        Parameters
        ----------
        titles : mapping, Series or dataframe, optional
            Adds a title column: a mapping or pandas Series from item id to title, or a table with
            the id first and a "title" (or else a second) column.
        backend : "pandas", "polars" or "pyarrow"
            The library of the table.

        Returns
        -------
        dataframe
            The columns user (for `similar_items`, query), item, score and rank.
        """
        columns = self._columns()
        if titles is not None:
            columns["title"] = titles_by_code(titles, self._item_index)[self.item_codes]
        return make_frame(columns, backend)
