"""The caller's filters and groups, read into a request for top-n lists."""

from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_dataframe

from ..._ops.csr import from_pairs, select_rows
from ..._ops.ratings.top_lists import Request
from ..._runtime.progress import warn
from ...data.ids import IdIndex, factorize
from ...data.pairs import Given, Ids, Role, Selectable
from ...data.ratings import Ratings
from ...data.selection import Selector

T = TypeVar("T")


def warn_unknown(name: str, role: Role, ids: Ids, is_unknown: np.ndarray) -> None:
    """Say how many of the ids that the argument `name` holds match nothing."""
    if count := np.count_nonzero(is_unknown):
        first = ids[int(is_unknown.argmax())]
        first = first.item() if isinstance(first, np.generic) else first
        warn(f"{count:,} of the {len(ids):,} {role}s in {name} are unknown, such as {first!r:.60}")


class _Prepared(Generic[T]):
    """Item ids, and what they come to for each set of items that they have met."""

    def __init__(self, ids: IdIndex) -> None:
        self._ids = ids
        self._resolved: WeakKeyDictionary[IdIndex, T] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_resolved": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__ = state | {"_resolved": WeakKeyDictionary()}

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} items)"

    def _for(self, items: IdIndex) -> T:
        # A model replaces its index whenever its items change, so no entry can go stale.
        if (found := self._resolved.get(items)) is None:
            found = self._resolved[items] = self._resolve(items.lookup(self._ids), len(items))
        return found

    def _resolve(self, codes: np.ndarray, n_items: int) -> T:
        raise NotImplementedError


class _Flags(NamedTuple):
    inside: np.ndarray
    outside: np.ndarray
    n_inside: int

    @classmethod
    def of(cls, codes: np.ndarray, n_items: int) -> "_Flags":
        flags = np.zeros(n_items + 1, bool)  # the last takes unknown ids
        flags[codes] = True
        return cls(flags[:-1], ~flags[:-1], int(np.count_nonzero(flags[:-1])))


class ItemFilter(_Prepared[_Flags], Selectable):
    """A set of items from `item_filter`, to pass as `candidates=` or `exclude=`."""

    def _resolve(self, codes: np.ndarray, n_items: int) -> _Flags:
        return _Flags.of(codes, n_items)

    def _selected(self, owner: Role | None) -> Ids:
        return self._ids.ids


class _Groups(NamedTuple):
    of_item: np.ndarray  # −1 for an item without a group
    sizes: np.ndarray
    n_free: int


class ItemGroups(_Prepared[_Groups]):
    """The group of each item, from `item_groups`, to pass as `groups=`."""

    def __init__(self, ids: IdIndex, groups: np.ndarray) -> None:
        super().__init__(ids)
        self._groups = groups

    def _resolve(self, codes: np.ndarray, n_items: int) -> _Groups:
        of_item = np.full(n_items + 1, -1, np.int32)
        of_item[codes] = self._groups
        n_free, *_ = sizes = np.bincount(of_item[:-1] + 1)
        return _Groups(of_item[:-1], sizes[1:][sizes[1:] > 0], int(n_free))


def read_item_filter(given: Given, selector: Selector) -> ItemFilter:
    """The filter of these items. Those that the model lacks count once it has them."""
    ids = factorize(selector.ids(given, "item", "a filter"), "item id")[0]
    warn_unknown("the filter", "item", ids.ids, selector.items.lookup(ids) < 0)
    return ItemFilter(ids)


def read_groups(given: Given, selector: Selector) -> ItemGroups:
    """Groups from a mapping, a Series or a table. It may well cover items that the model lacks."""
    if isinstance(given, ItemGroups):
        return given
    items, labels = selector.labels(given, "groups")
    (ids, rows), groups = factorize(items, "item id"), factorize(labels, "group")[1]
    of_id = np.empty(len(ids), np.int32)
    of_id[rows] = groups
    if (clash := of_id[rows] != groups).any():
        raise ValueError(f"groups gives the item {ids.ids[rows[clash]].tolist()[0]!r} two groups")
    if selector.items.lookup(ids).max(initial=-1) < 0:
        raise ValueError("groups has none of the model's items; it must map item ids to groups")
    return ItemGroups(ids, of_id)


class LatestGroups:
    """Remembers the groups last read, since comparing them is far quicker than reading them."""

    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._latest: tuple[Given, ItemGroups] | None = None

    def read(self, given: Given) -> ItemGroups:
        if isinstance(given, ItemGroups):
            return given
        is_pandas = is_pandas_series(given) or is_pandas_dataframe(given)
        if not (type(given) is dict or is_pandas or is_polars_dataframe(given)):
            return read_groups(given, self._selector)
        copy, groups = self._latest or (None, None)
        with suppress(TypeError, ValueError):  # labels that cannot be compared are read again
            if groups and type(copy) is type(given) and _are_equal(given, copy):
                return groups
        copy = given.clone() if is_polars_dataframe(given) else given.copy()
        self._latest = latest = (copy, read_groups(given, self._selector))
        return latest[1]


def _are_equal(given: Given, copy: Given) -> bool:
    return given == copy if type(given) is dict else given.equals(copy)


def capped(request: Request, groups: ItemGroups, items: IdIndex, cap: int) -> Request:
    """The request, with at most `cap` items of a group in each list."""
    if cap >= request.length:
        return request
    found, length = groups._for(items), request.length
    # A list that can never fill would have no score at which to stop looking.
    if len(found.sizes) + found.n_free < length:
        length = min(length, int(np.minimum(found.sizes, cap).sum()) + found.n_free)
    return request._replace(length=length, groups=found.of_item, cap=cap)


class Askers(NamedTuple):
    """Whom the lists are for: one id per list, of users or of items."""

    ids: np.ndarray
    role: Role | None


STRANGER = Askers(np.array([None]), None)


def _read_filter(
    given: Given, name: str, askers: Askers, selector: Selector
) -> sp.csr_array | _Flags:
    """Either pairs, one row per asker, or a flag per item."""
    items = selector.items
    if isinstance(given, ItemFilter):
        return given._for(items)
    ids = askers.ids if askers.role else None
    found = selector.ids_or_pairs(given, name, "item", askers.role, ids)
    if isinstance(found, Ratings):
        found = found[:]  # without the ids that no row has
    listed = found.item_index.ids if isinstance(found, Ratings) else found
    codes = items.lookup(listed)
    warn_unknown(name, "item", listed, codes < 0)
    if not (askers.role and isinstance(found, Ratings)):
        return _Flags.of(codes, len(items))
    rows = found.user_index.lookup(askers.ids)
    is_unknown = selector.ids_by_role(askers.role).lookup(found.user_index) < 0
    is_unknown[rows[rows >= 0]] = False
    warn_unknown(name, askers.role, found.user_index.ids, is_unknown)
    columns = codes[found.item_codes]
    known = columns >= 0
    ones, shape = np.ones(np.count_nonzero(known), np.float32), (found.n_users, len(items))
    return select_rows(from_pairs(found.user_codes[known], columns[known], ones, shape), rows)


def read_request(
    n: int, exclude: Given, candidates: Given, askers: Askers, selector: Selector
) -> Request:
    """The request of the `askers`. For a stranger, a table of pairs counts as its items."""
    blocked = allowed = available = None
    most = len(selector.items)
    if candidates is not None:
        found = _read_filter(candidates, "candidates", askers, selector)
        if isinstance(found, _Flags):
            available, most = found.inside, found.n_inside
        else:
            allowed, most = found, np.diff(found.indptr).max(initial=0)
    if exclude is not None:
        found = _read_filter(exclude, "exclude", askers, selector)
        if isinstance(found, _Flags):
            available = found.outside if available is None else available & found.outside
            most = min(most, len(available) - found.n_inside)
        else:
            blocked = found
    return Request(int(min(n, most)), blocked, allowed, available)
