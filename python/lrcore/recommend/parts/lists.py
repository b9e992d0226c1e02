"""From the caller's ids and options to a scorer's lists, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import rows_of
from ..._ops.csr import with_values, wrap
from ..._ops.devices import HOST, require_device
from ..._ops.ratings.top_lists import (
    NO_ITEMS,
    Request,
    Rounded,
    TopLists,
    reranked,
    top_products,
    top_sparse_products,
)
from ..._runtime.memory import require_memory
from ..._runtime.rules import integer
from ..._runtime.threads import threads
from ...base.estimator import Estimator
from ...data.ids import factorize
from ...data.pairs import Given, Role
from ...data.roles import Roles
from ...data.selection import Selector
from .features.scorer import FeatureScorer
from .filters import Askers, LatestGroups, capped, read_request
from .history import Activity
from .results import Recommendations
from .scorer import Scorer
from .shaping import Shaping, usage_directions

_LIST_LENGTH = integer(1)
# A listed item costs this much: in the kernel's result, and in the columns made from it.
_BYTES_PER_PLACE = 40
_MOST_NAMED = 5


class UnknownIdError(KeyError, ValueError):
    """An id that the model has not seen."""

    __str__ = ValueError.__str__


@dataclass
class Lister:
    """Makes the lists of one fitted state. Like a scorer, it never holds the estimator."""

    selector: Selector
    activity: Activity
    scorer: Scorer
    roles: Roles | None
    _directions: np.ndarray | None = None

    def find(self, given: Given, role: Role, hint: str | None = "") -> tuple[np.ndarray, Askers]:
        """Some ids' positions, and the ids. Unknown ones raise, or with `hint=None` get −1."""
        index = self.selector.users if role == "user" else self.selector.items
        if type(given) in (int, str) and (code := index.lookup_one(given)) >= 0:
            return np.array([code], np.int32), Askers(index.ids[code : code + 1], role)
        ids = self.selector.ids(given, role, f"{role}s")
        codes = index.lookup(ids)
        if codes.min(initial=0) >= 0:
            return codes, Askers(index.ids[codes], role)
        distinct, positions = factorize(ids, f"{role} id")
        if hint is not None:
            unknown = distinct.ids[np.unique(positions[codes < 0])].tolist()
            named, rest = ", ".join(map(repr, unknown[:_MOST_NAMED])), len(unknown) - _MOST_NAMED
            raise UnknownIdError(
                f"unknown {role} {named}{f' and {rest:,} more' * (rest > 0)}{hint}"
            )
        index = index.extended(distinct)
        return codes, Askers(index.ids[index.lookup(distinct)[positions]], role)

    def lists(
        self,
        model: Estimator,
        rank: Callable[[Request], TopLists],
        askers: Askers,
        n: int,
        exclude: Given,
        candidates: Given,
        shaping: Shaping,
        quickly: Callable[[Request], TopLists | None] | None = None,
    ) -> Recommendations:
        """Reads the options that all lists share. `quickly`, or else `rank`, then fills them.

        Several lists are made on the device that `model` has now, and one always on the host.
        """
        if type(n) is not int or n < 1:
            _LIST_LENGTH.check("n", n)
        n, selector = int(n), self.selector
        wider = 1 if shaping.is_plain else shaping.pool_per_place(n)
        pool = final = read_request(n * wider, exclude, candidates, askers, selector)
        if wider > 1:
            final = Request(min(n, pool.length))
        if shaping.max_per_group:
            # Under a cap that is as much wider as the pool is, the pool holds a full list.
            groups, cap = self._groups.read(shaping.groups), int(shaping.max_per_group)
            pool = capped(pool, groups, selector.items, cap * wider)
            final = capped(final, groups, selector.items, cap) if wider > 1 else pool

        def shaped(pools: TopLists) -> TopLists:
            return self._leaning(pools, final, shaping, model.n_jobs) if wider > 1 else pools

        if quickly and (lists := quickly(pool)):
            lists = shaped(lists)
        else:
            size = f"{len(askers.ids):,} lists of {pool.length:,} items"
            require_memory(_BYTES_PER_PLACE * len(askers.ids) * pool.length, size)
            if model.device != HOST and len(askers.ids) > 1:
                require_device(model.device)
                pool = pool._replace(device=model.device)
            with threads(model.n_jobs):
                lists = shaped(rank(pool))
        return Recommendations(lists, askers, selector.items, self.roles)

    def rank_one(self, user: int, exclude_seen: bool, request: Request) -> TopLists | None:
        """One known user's list, if the scorer has a quick way to it."""
        if not exclude_seen:
            own = NO_ITEMS
        elif type(seen := self.activity.seen) is sp.csr_array:
            own = seen.indices[seen.indptr[user] : seen.indptr[user + 1]]
        else:
            own = rows_of(seen, np.array([user])).indices
        return self.scorer.rank_one(user, own, request)

    def rank_users(self, users: np.ndarray, exclude_seen: bool, request: Request) -> TopLists:
        """These users' lists; −1 gets the most used items."""
        if exclude_seen:
            request = request.blocking(rows_of(self.activity.seen, users))
        if (users[0] if len(users) == 1 else users.min(initial=0)) >= 0:
            return self.scorer.rank(users, request)
        lists, known = self.rank_popular(len(users), request), np.flatnonzero(users >= 0)
        lists.items[known], lists.scores[known] = self.scorer.rank(
            users[known], request.for_rows(known)
        )
        return lists

    def rank_popular(self, n_lists: int, request: Request) -> TopLists:
        queries = np.ones((n_lists, 1), np.float32)
        return top_products(queries, self._by_use, request)

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists:
        starts = np.arange(len(items) + 1, dtype=np.int32)
        shape, scorer = (len(items), len(self.selector.items)), self.scorer
        request = request.blocking(wrap(np.ones(len(items), np.float32), items, starts, shape))
        if isinstance(scorer, FeatureScorer) and scorer.is_new.any():
            return scorer.rank_similar_with_new(items, request, self._rank_by_history)
        return self._rank_by_history(items, request)

    def _rank_by_history(self, items: np.ndarray, request: Request) -> TopLists:
        return self.scorer.rank_similar(items, request) or self._rank_by_usage(items, request)

    def explain(self, user: Given, item: Given, n: int) -> Recommendations | None:
        """What adds most to the pair's score; None if that is no sum."""
        _LIST_LENGTH.check("n", n)
        (users, askers), (items, _) = self.find([user], "user"), self.find([item], "item")
        history = rows_of(self.activity.history, users)
        if (parts := self.scorer.contributions(int(users[0]), history, int(items[0]))) is None:
            return None
        codes, index = history.indices, self.selector.items
        if isinstance(self.scorer, FeatureScorer):
            names, added = self.scorer.named_contributions(int(users[0]), int(items[0]))
            if len(named := np.flatnonzero(added > np.sort(parts)[:-n].max(initial=0))):
                index = index.extended(names := [names[at] for at in named])
                codes, parts = np.append(codes, index.lookup(names)), np.append(parts, added[named])
        best = np.argsort(-parts, kind="stable")[None, :n]
        return Recommendations(TopLists(codes[best], parts[best]), askers, index)

    def directions(self, n_jobs: int | None = None) -> np.ndarray:
        """The unit vectors by which `diversity` compares items, found on first use."""
        if self._directions is None:
            with threads(n_jobs):
                own = self.scorer.directions()
                self._directions = (
                    usage_directions(self.activity.unit_usage) if own is None else own
                )
        return self._directions

    @cached_property
    def _groups(self) -> LatestGroups:
        return LatestGroups(self.selector)

    @cached_property
    def _by_use(self) -> Rounded:
        return Rounded.of(self.activity.recent_use[:, None])

    @cached_property
    def _rarities(self) -> np.ndarray:
        return -np.log1p(self.activity.popularity)

    def _leaning(
        self, pools: TopLists, request: Request, shaping: Shaping, n_jobs: int | None
    ) -> TopLists:
        _, _, novelty, diversity = shaping
        directions = self.directions(n_jobs) if diversity else None
        return reranked(
            pools, request, self._rarities, float(novelty), directions, float(diversity)
        )

    def _rank_by_usage(self, items: np.ndarray, request: Request) -> TopLists:
        """Lists of items like these, by the cosine of who used them."""
        activity = self.activity
        queries = rows_of(activity.by_item, items)
        weights = np.repeat(activity.usage_scales[items], np.diff(queries.indptr))
        return top_sparse_products(with_values(queries, weights), activity.unit_usage, request)
