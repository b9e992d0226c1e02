"""What each user does next, from the order of their events."""

import numpy as np
import scipy.sparse as sp

from .._ops.ratings.top_lists import Request, TopLists
from .._runtime.random import Seed, generator
from .._solvers.item_models.blend import Blend
from .._solvers.item_models.blend_search import choose_constants
from .._solvers.item_models.sequences import Baskets, Events, Sequences, with_habits
from ..base.estimator import derived
from ..data.pairs import Given
from ..data.table import Rows, Table
from ..evaluation.measures import are_likes
from .base import Recommender
from .parts.history import News
from .parts.item_models import blends
from .parts.item_models.blends import Auto
from .parts.item_models.scorer import ItemScorer
from .parts.recency import HalfLife, as_numbers, require_same_kind
from .parts.scorer import Scorer

_WEIGHTS = ("recent_weights_", "past_weights_")
# LinearRanker's constants that made no difference here, on validation rows of films and shopping.
_FIXED = {"blend_decay": 0.0, "sharpening": 0.0, "user_damping": 0.2}
_NO_TIMES = (
    "NextItem learns from the order of events, but these rows have no times. Add a time column "
    "(any number that rises along each user's events will do), or use LinearRanker"
)


class NextItem(Recommender):
    """Ranks the items that a user is likely to have next, from the order of their events.

    Every row needs a time. A user's events at one time are a basket, without order. Each item is
    regressed on what came before it, seen twice: the last three baskets, which fade quickly, and
    the last twenty, which fade slowly. As in `LinearRanker`, a low-rank part adds broad taste.
    Every "auto" but `n_neighbors` is chosen on each user's latest training events.

    `recommend_new` takes a visit in progress, oldest first. `update` adds events to the histories.
    To list what a user will have again, pass `exclude_seen=False`.

    Parameters
    ----------
    alpha : float or "auto"
        The ridge of the regressions.
    min_rating : float, optional
        Rows below it count as seen, and teach nothing.
    $half_life
    $sizes
    blend : float or "auto"
        The weight of the low-rank part.
    repeat : float or "auto"
        An item's score gains this much, times the share of the user's recent baskets that held it.
        "auto" is 0 where users do not return to items.
    $powers
    $n_jobs
    $verbose

    Attributes
    ----------
    recent_weights_, past_weights_ : sparse array of shape (n_items, n_items)
        What a row's item adds to the score of a column's, as a quickly and a slowly fading input.
    $blend_attributes

    Examples
    --------
    >>> from lrcore import Ratings
    >>> users, steps = [1, 1, 1, 2, 2, 2], [0, 1, 2, 0, 1, 2]
    >>> events = Ratings(users, ["pan", "oil", "egg", "pan", "oil", "egg"], times=steps)
    >>> NextItem().fit(events).recommend_new(["pan"], n=2).items.tolist()
    ['oil', 'egg']
    """

    predicts_ratings = False
    _takes_features = True
    _rules = blends.BLEND_RULES
    _docs = blends.BLEND_TEXT
    _state = blends.BLEND_STATE | {
        **dict.fromkeys(_WEIGHTS, "csr32[items, items]"),
        "repeat_": "real",
        "_event_users": "index:users[events]",
        "_event_items": "index:items[events]",
        "_event_times": "float64[events]",
        "_is_dated": "integer",
    }

    def __init__(
        self,
        alpha: float | Auto = "auto",
        min_rating: float | None = None,
        *,
        half_life: HalfLife = None,
        n_neighbors: int | Auto = "auto",
        n_components: int | Auto = "auto",
        blend: float | Auto = "auto",
        repeat: float | Auto = "auto",
        source_power: float | Auto = "auto",
        target_power: float | Auto = "auto",
        factor_power: float | Auto = "auto",
        prior: float | Auto = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.min_rating = min_rating
        self.half_life = half_life
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.blend = blend
        self.repeat = repeat
        self.source_power = source_power
        self.target_power = target_power
        self.factor_power = factor_power
        self.prior = prior
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def constants_(self) -> dict[str, float]:
        """Every constant of the fitted model, by the name of its parameter."""
        self._require_fitted()
        return blends.constants_of(self.__dict__, list(self.get_params()))

    @derived
    def _events(self) -> Events:
        # A file may hold them in any order.
        return Events.sorted(self._event_users, self._event_items, self._event_times)

    @derived
    def _task(self) -> Sequences:
        events, decay = self._events, self._reading.decay
        weights = decay.weights(events.times) if decay else np.ones(len(events.times), np.float32)
        return Sequences(self._history, events, weights)

    def _add_events(self, rows: Rows, *earlier: np.ndarray) -> None:
        if rows.times is None:
            raise ValueError(_NO_TIMES)
        liked = are_likes(rows.values, self.min_rating)
        columns = [rows.users[liked], rows.items[liked], as_numbers(rows.times[liked])]
        if earlier:
            require_same_kind(rows.times, bool(self._is_dated))
            columns = list(map(np.append, earlier, columns))
        self._event_users, self._event_items, self._event_times = Events.sorted(*columns)
        self._is_dated: int = int(rows.times.dtype.kind == "M")
        self._derived.clear()

    def _remember(self, X: Given, y: Given) -> Table:
        table = super()._remember(X, y)
        self._add_events(table.rows)
        return table

    def _fit(self) -> None:
        task, rng = self._task, generator(self.random_state)
        count = blends.neighbor_count(self.n_neighbors, task)
        parameters = self.get_params() | _FIXED
        search = choose_constants(task, parameters, count, rng, self.verbose, self.repeat == "auto")
        constants, start, trials = search
        if self.repeat != "auto":
            self.repeat_ = float(self.repeat)
        elif trials is None:
            self.repeat_ = task.typical_repeat
        else:
            self.repeat_ = task.repeat_weight(trials.model(constants), trials.targets, rng)
        del search, trials  # they hold Gram matrices
        blend = Blend.solved(task, task.clicks, constants, count, start, self.verbose)
        blends.keep_blend(self.__dict__, _WEIGHTS, blend)

    def _update(self, news: News) -> None:
        ratings, targets = news.ratings, news.touched[1]
        if len(ratings):
            codes = ratings.codes_in(self._user_index, self._item_index)
            self._add_events(Rows(*codes, ratings.values, ratings.times, 0), *self._events)
        blend = blends.blend_of(self.__dict__, _WEIGHTS)
        blends.keep_blend(
            self.__dict__, _WEIGHTS, blend.updated(self._task, self._history, targets)
        )

    @derived
    def _scorer(self) -> Scorer:
        baskets = self._task.baskets
        inputs = baskets.inputs(*baskets.bounds(np.arange(len(self._user_index))), habits=True)
        model = blends.blend_of(self.__dict__, _WEIGHTS).model(self._task)
        return ItemScorer(inputs, with_habits(model, self.repeat_))

    def _rank_visit(self, row: sp.csr_array, events: Rows, request: Request) -> TopLists:
        times = np.arange(len(events.items)) if events.times is None else events.times
        baskets = Baskets(Events.sorted(events.users, events.items, times), row.shape[1])
        inputs = baskets.inputs(*baskets.bounds(events.users[:1]), habits=True)
        return self._served.rank_new(inputs, request)
