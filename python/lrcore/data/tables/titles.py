"""Which columns of a table hold item ids and their titles."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..columns import FrameLike
from ..ids import IdIndex, factorize
from ..roles import role_of
from .cells import is_number
from .frames import Frame, Tabular, is_frame

# From the most to the least telling.
_TITLES = (
    "title",
    "(item|movie|film|book|product|song|track|primary)[ _-]?(title|name)",
    "name",
    r"\w+[ _-]?title",
    r"\w+[ _-]?name",
)


def named_columns(names: Sequence[Any]) -> tuple[list[int], list[int]]:
    """The columns that are named like item ids, and those named like titles, the best first."""
    words = [str(name).strip().lower() for name in names]
    titles = [at for one in _TITLES for at, word in enumerate(words) if re.fullmatch(one, word)]
    like_ids = [("item", weakness) for weakness in range(3)]
    ids = [at for at, word in enumerate(words) if word == "id" or role_of(word) in like_ids]
    return ids, titles


def titles_in(table: Tabular) -> tuple[IdIndex, np.ndarray, np.ndarray]:
    """The distinct ids, and each row's code and title. By default, titles are the first text."""
    ids, titles = named_columns(table.names)
    apart = table.bookkeeping()
    keys = [at for at in table.stored if not str(table.names[at]).startswith("__")]
    own = [at for at in range(len(table.names)) if at not in apart]
    item = next((at for at in (*ids, *keys, *own, *apart) if at not in titles[:1]), None)
    worded = (at for at in own if not all(map(is_number, filter(None, table.sample(at)))))
    title = next((at for at in chain(titles, worded, own) if at != item), None)
    if item is None or title is None:
        raise ValueError("a table of titles needs two columns: the item id, then the title")
    ids_read, titles_read = table.read([item, title])
    items, texts = table.cells(item, ids_read), table.cells(title, titles_read)
    kept = np.flatnonzero(~items.by_row(items.lacking_ids()))
    words = np.array([str(text) for text in texts.values.to_pylist()], object)
    words[texts.among([""])] = "" if table.is_file else None
    return *items.take(kept).ids("item id", not table.is_file), texts.by_row(words)[kept]


def titles_by_code(titles: Mapping[Any, str] | FrameLike, item_index: IdIndex) -> np.ndarray:
    """Each item's title or None, and a last None, from a mapping, a Series or a table."""
    if is_frame(titles):
        index, codes, texts = titles_in(Frame(titles))
    elif hasattr(titles, "items"):
        index, codes = factorize([key for key, _ in titles.items()], "item id")
        texts = np.fromiter((text for _, text in titles.items()), object)
    else:
        raise TypeError("titles must be a mapping from item id to title, or a table of the two")
    found = np.full(len(item_index) + 1, None, object)
    found[item_index.lookup(index)[codes]] = texts
    found[-1] = None  # where unknown ids went
    return found
