"""NextItem's task: a ridge regression from each user's recent past to their near future.

Events of one user at one time are a basket, and ages count in baskets. There is a row for each
basket but a user's first. Its inputs are two decaying sums over the earlier baskets, a quick one
and a slow one, and its targets are a decaying sum over this basket and the next two.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import stacked
from ..._ops.csr import (
    entry_rows,
    from_pairs,
    identity,
    select_entries,
    transpose,
)
from ..._ops.membership import holds
from ..._ops.ratings.top_lists import Request
from ..._ops.ratings.windows import Runs, window_sums
from ..tuning.search import Scale, line_search
from ..tuning.validation import RankingJudge
from .local_ridge import PREFERENCE_POWER, Regressions, scaled
from .scoring import ItemModel
from .tasks import Task, Validation


class Window(NamedTuple):
    """Each further basket counts `decay` times as much, for so many baskets and events."""

    decay: float
    length: int
    most_events: int = 200

    @property
    def fades(self) -> np.ndarray:
        return np.float32(self.decay) ** np.arange(self.length, dtype=np.float32)


# With both inputs, the regression finds each item's own decay between the two; so the same windows
# suited validation rows of films and of shopping.
_RECENT, _PAST, _FUTURE = Window(0.3, 3), Window(0.85, 20), Window(0.4, 3)
# How often an item was in the user's baskets: the third input, which only that item's score sees.
# It is in no regression, so it can afford more events.
_HABIT = Window(0.95, 100, 2000)
# The regressions keep to this many stored inputs, by dropping the early baskets of long histories.
_MOST_ENTRIES = 1 << 27
# One in so many of a user's baskets is held out, from the end: at least one, and at most so many.
_HELD_ONE_IN, _MOST_HELD = 10, 4
# At most this many rows are held out.
_MOST_QUESTIONS = 100_000
# Below this share of repeats among the held-out events, habits get no weight.
_FEWEST_REPEATS = 0.01


class Events(NamedTuple):
    """Sorted by user, time and item, and without repeats of all three."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray

    @classmethod
    def sorted(cls, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> "Events":
        # Events mostly come in order, which is far quicker to see than to bring about.
        ascends = items[1:] > items[:-1]
        for column in (times, users):
            ascends = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & ascends)
        if ascends.all():
            return cls(users, items, times)
        order = np.lexsort((items, times, users))
        events = cls(users[order], items[order], times[order])
        return events.where(_differs(*events))

    def where(self, kept: np.ndarray) -> "Events":
        return Events(*(column[kept] for column in self))


def _differs(*columns: np.ndarray) -> np.ndarray:
    """Flags the rows that are not the same as the one before."""
    flags = np.ones(len(columns[0]), bool)
    flags[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return flags


class Baskets:
    """The events by basket. Basket b holds events[starts[b] : starts[b + 1]]."""

    def __init__(self, events: Events, n_items: int) -> None:
        self.items, self.n_items = events.items, n_items
        is_first = _differs(events.users, events.times)
        self.starts = np.append(np.flatnonzero(is_first), len(is_first))
        self.of_event, self.users = is_first.cumsum() - 1, events.users[is_first]
        # A large basket says more than a single event, but not in proportion.
        self.scales = (np.diff(self.starts) ** -0.5).astype(np.float32)
        self._ones = np.ones_like(self.scales)

    def bounds(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each user's first basket, and the one after their last."""
        return np.searchsorted(self.users, users), np.searchsorted(self.users, users, "right")

    def _before(self, firsts: np.ndarray, ends: np.ndarray, window: Window) -> Runs:
        fitting = np.minimum(
            np.searchsorted(self.starts, self.starts[ends] - window.most_events), ends - 1
        )
        begins = np.maximum(np.maximum(firsts, ends - window.length), fitting)
        scales = self._ones if window is _HABIT else self.scales
        return Runs(begins, ends, ends - 1, window.fades, scales)

    def _sums(self, copies: list[Runs]) -> sp.csr_array:
        return window_sums(self.starts, self.items, self.n_items, copies)

    def inputs(self, firsts: np.ndarray, ends: np.ndarray, habits: bool = False) -> sp.csr_array:
        """A row of inputs for each history of the baskets firsts … ends − 1."""
        windows = (_RECENT, _PAST, _HABIT) if habits else (_RECENT, _PAST)
        rows = self._sums([self._before(firsts, ends, window) for window in windows])
        if habits:
            totals = (1 - _HABIT.decay ** (ends - firsts)) / (1 - _HABIT.decay)
            totals = np.repeat(totals.astype(np.float32), np.diff(rows.indptr))
            np.divide(rows.data, totals, out=rows.data, where=rows.indices >= 2 * self.n_items)
        return rows

    def sums(self, begins: np.ndarray, ends: np.ndarray, window: Window) -> sp.csr_array:
        """A row for each run of baskets, in which the first counts most."""
        ends = np.minimum(ends, begins + window.length)
        return self._sums([Runs(begins, ends, begins, window.fades, self.scales)])


@dataclass
class Sequences(Task):
    """To predict each user's next events from their earlier ones, each of which has a weight."""

    events: Events
    event_weights: np.ndarray
    copies: ClassVar[int] = 2
    ridge_doubles_at: ClassVar[float] = 10

    @classmethod
    def of(cls, events: Events, weights: np.ndarray, shape: tuple[int, int]) -> "Sequences":
        return cls(from_pairs(events.users, events.items, weights, shape), events, weights)

    @cached_property
    def baskets(self) -> Baskets:
        return Baskets(self.events, self.clicks.shape[1])

    @property
    def typical_alpha(self) -> float:
        """Near the best ridge on validation rows of films and of shopping."""
        return 40 * self.usage.mean**0.3

    @property
    def typical_repeat(self) -> float:
        """A weight for habits where there is too little to search by."""
        return float(self.clicks.nnz < (1 - _FEWEST_REPEATS) * len(self.events.items))

    def regressions(self, user_damping: float, n_neighbors: int) -> Regressions:
        baskets = self.baskets
        firsts, ends = baskets.bounds(baskets.users)
        at = np.flatnonzero(np.arange(len(ends)) > firsts)
        sizes = baskets.starts[at] - baskets.starts[np.maximum(firsts[at], at - _PAST.length)]
        from_end = ends[at] - at
        at = at[np.bincount(from_end, sizes).cumsum()[from_end] <= _MOST_ENTRIES] if len(at) else at
        weights = (ends - firsts)[at] ** -float(user_damping)
        weights *= len(at) / (weights.sum() or 1) * self.event_weights[baskets.starts[at]]
        inputs, targets = baskets.inputs(firsts[at], at), baskets.sums(at, ends[at], _FUTURE)
        by_input, by_target = (transpose(scaled(rows, weights)) for rows in (inputs, targets))
        preference = self.input_power(PREFERENCE_POWER)
        return Regressions(inputs, by_input, by_target, preference, n_neighbors)

    @cached_property
    def _is_held(self) -> np.ndarray:
        """Flags each user's last baskets, but never their first."""
        firsts, ends = self.baskets.bounds(self.baskets.users)
        count, place = np.clip((ends - firsts) // _HELD_ONE_IN, 1, _MOST_HELD), np.arange(len(ends))
        return (place >= ends - count) & (place > firsts)

    def _questions(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, sp.csr_array]:
        """Some held-out baskets: their users' first ones, themselves, and their items."""
        at = np.sort(rng.permutation(np.flatnonzero(self._is_held))[:_MOST_QUESTIONS])
        firsts, _ = self.baskets.bounds(self.baskets.users[at])
        return firsts, at, self.baskets.sums(at, at + 1, _FUTURE)

    def _new_among(
        self, firsts: np.ndarray, at: np.ndarray, held: sp.csr_array
    ) -> tuple[sp.csr_array, sp.csr_array]:
        """What came before each of these baskets, and what in it is new to the user."""
        seen = self.baskets.sums(firsts, at, Window(1, int((at - firsts).max(initial=0))))
        return seen, select_entries(held, ~holds(seen, entry_rows(held), held.indices))

    def validation(self, rng: np.random.Generator) -> Validation:
        """The latest baskets are held out, and judged by the items that are new to their users."""
        kept, (firsts, at, held) = ~self._is_held[self.baskets.of_event], self._questions(rng)
        task = self.of(self.events.where(kept), self.event_weights[kept], self.clicks.shape)
        return Validation(task, self.baskets.inputs(firsts, at), *self._new_among(firsts, at, held))

    def repeat_weight(
        self, model: ItemModel, targets: np.ndarray, rng: np.random.Generator
    ) -> float:
        """The best weight for habits, given a `model` of the validation task for these targets."""
        firsts, at, held = self._questions(rng)
        if self._new_among(firsts, at, held)[1].nnz >= (1 - _FEWEST_REPEATS) * held.nnz:
            return 0.0
        is_target = np.isin(np.arange(held.shape[1]), targets)
        held = select_entries(held, is_target[held.indices])
        judge = RankingJudge(held, held, 0)
        rows = self.baskets.inputs(firsts[judge.users], at[judge.users], habits=True)
        request = Request(judge.request.length, available=is_target)

        def loss(weight: float) -> float:
            return judge.loss(with_habits(model, weight).top(rows, request))

        return line_search(loss, Scale(1, 3, 1e-3, 1e3)) if held.nnz else 1.0


def with_habits(model: ItemModel, weight: float) -> ItemModel:
    """The model with a third copy of the inputs, each of which adds to its own item's score."""
    n_items = len(model.priors)
    weights = stacked([model.weights, identity(n_items, weight, np.float32)])
    return replace(model, weights=weights, source_scales=np.pad(model.source_scales, (0, n_items)))
