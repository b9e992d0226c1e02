"""Ranked lists, as aligned columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ...data.columns import make_frame
from ...data.ids import IdIndex, factorize


@dataclass(frozen=True, eq=False)
class Recommendations:
    """One row per listed item: `users`, `items`, `scores` and `ranks`, which start at 1.

    From `similar_items`, `users` holds the item asked about; from `recommend_new`, None.
    `rows` and `item_codes` give the same as positions in the request and in `item_ids_`.
    """

    rows: np.ndarray
    item_codes: np.ndarray
    scores: np.ndarray
    ranks: np.ndarray
    _askers: np.ndarray
    _item_index: IdIndex
    _asker_column: str = "user"

    @cached_property
    def users(self) -> np.ndarray:
        return self._askers[self.rows]

    @cached_property
    def items(self) -> np.ndarray:
        return self._item_index.ids[self.item_codes]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        shown = zip(*(column[:10].tolist() for column in self._columns().values()), strict=True)
        lines = [
            f"  {asker!r}  {rank}. {item!r}  {score:.4g}" for asker, item, score, rank in shown
        ]
        return "\n".join(
            [f"Recommendations({len(self):,} rows)", *lines] + ["  …"] * (len(self) > 10)
        )

    def _columns(self) -> dict[str, np.ndarray]:
        return {
            self._asker_column: self.users,
            "item": self.items,
            "score": self.scores,
            "rank": self.ranks,
        }

    def to_frame(self, titles: Any = None, backend: str = "pandas") -> Any:
        """A table of user, item, score and rank.

        `titles` adds a title column: a mapping or pandas Series from item id to title, or a table
        with the id first and a "title" (or else a second) column. `backend` is "pandas", "polars"
        or "pyarrow".
        """
        columns = self._columns()
        if titles is not None:
            columns["title"] = _titles_by_code(titles, self._item_index)[self.item_codes]
        return make_frame(columns, backend)


def _titles_by_code(titles: Any, item_index: IdIndex) -> np.ndarray:
    if nw.dependencies.is_into_dataframe(titles):
        table = nw.from_native(titles, eager_only=True)
        if len(table.columns) < 2:
            raise ValueError("a table of titles needs two columns: the item id, then the title")
        named = [name for name in table.columns if str(name).lower() == "title"]
        title = named[0] if named else table.columns[1]
        key = next(name for name in table.columns if name != title)
        ids, texts = table.get_column(key).to_native(), table.get_column(title).to_list()
    elif hasattr(titles, "items"):
        ids, texts = [key for key, _ in titles.items()], [text for _, text in titles.items()]
    else:
        raise TypeError("titles must be a mapping from item id to title, or a table of the two")
    index, codes = factorize(ids, "item id")
    by_code = np.full(len(item_index) + 1, None, object)  # the last takes unknown ids
    by_code[item_index.lookup(index)[codes]] = np.fromiter(texts, object, len(texts))
    return by_code
