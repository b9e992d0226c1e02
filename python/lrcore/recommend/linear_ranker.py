"""The first choice for top-n lists: sparse item-to-item weights, plus a low-rank part."""

from typing import Self

import numpy as np

from .._linalg.blocks import whole
from .._ops.csr import select_rows
from .._runtime.random import Seed, generator
from .._solvers.item_models.blend import Blend
from .._solvers.item_models.blend_search import choose_constants
from .._solvers.item_models.tasks import Task
from ..base.estimator import derived
from .base import Recommender
from .parts.history import News
from .parts.item_models import blends
from .parts.item_models.blends import Auto
from .parts.item_models.scorer import ItemScorer
from .parts.recency import HalfLife
from .parts.scorer import Scorer

_WEIGHTS = ("weights_",)


class LinearRanker(Recommender):
    """Ranks items by a weighted sum over the user's own items, at any size of catalogue.

    Two parts are added. The sparse part regresses each item on the few that share most users with
    it, which serves the long tail. The low-rank part projects a history on the leading singular
    vectors of the normalised clicks, which captures broad taste. Every "auto" but `n_neighbors`
    is chosen on held-out training clicks. Below, an item's popularity is its number of users over
    the mean of that number.

    Parameters
    ----------
    alpha : float or "auto"
        The ridge of the regressions. A source's own is alpha · (1 + popularity / 2).
    min_rating : float, optional
        Rows below it count as seen, and teach nothing.
    $half_life
    $sizes
    blend : float or "auto"
        The weight of the low-rank part, for a history of 20 items.
    blend_decay : float or "auto"
        For a history of n items, that weight is divided by (n / 20) to this power.
    user_damping : float or "auto"
        In the regressions, a user's weight is their number of items to minus this power.
    sharpening : float or "auto"
        A sparse weight w is multiplied by |w / 0.02| to this power, which fades the small ones.
    $powers
    $n_jobs
    $verbose

    Attributes
    ----------
    weights_ : sparse array of shape (n_items, n_items)
        What having a row's item adds to the score of a column's, in the sparse part.
    $blend_attributes

    Examples
    --------
    >>> clicks = [["a", "tea"], ["a", "jam"], ["b", "tea"], ["c", "oat"], ["d", "oat"]]
    >>> LinearRanker().fit(clicks).recommend("b", n=1).items.tolist()
    ['jam']
    """

    predicts_ratings = False
    _accepts_dask = _takes_features = True
    _rules = blends.BLEND_RULES
    _docs = blends.BLEND_TEXT
    _state = blends.BLEND_STATE | {"weights_": "csr32[items, items]"}

    def __init__(
        self,
        alpha: float | Auto = "auto",
        min_rating: float | None = None,
        *,
        half_life: HalfLife = None,
        n_neighbors: int | Auto = "auto",
        n_components: int | Auto = "auto",
        blend: float | Auto = "auto",
        blend_decay: float | Auto = "auto",
        user_damping: float | Auto = "auto",
        sharpening: float | Auto = "auto",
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
        self.blend_decay = blend_decay
        self.user_damping = user_damping
        self.sharpening = sharpening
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
    def _task(self) -> Task:
        """All the clicks, here: the regressions of any item may need any user."""
        return Task(whole(self._history))

    def _without_partitions(self) -> Self:
        light = super()._without_partitions()
        if light is not self:
            light._history = whole(self._history)  # a score is a sum over the user's history
        return light

    def _fit(self) -> None:
        task, rng = self._task, generator(self.random_state)
        count = blends.neighbor_count(self.n_neighbors, task)
        constants, start = choose_constants(task, self.get_params(), count, rng, self.verbose)[:2]
        blend = Blend.solved(task, self._history, constants, count, start, self.verbose)
        blends.keep_blend(self.__dict__, _WEIGHTS, blend)

    def _update(self, news: News) -> None:
        # A click changes the co-counts of its item with every other item of its user.
        targets = np.unique(select_rows(self._task.clicks, news.touched[0]).indices)
        blend = blends.blend_of(self.__dict__, _WEIGHTS).updated(self._task, self._history, targets)
        blends.keep_blend(self.__dict__, _WEIGHTS, blend)

    @derived
    def _scorer(self) -> Scorer:
        model = blends.blend_of(self.__dict__, _WEIGHTS).model(self._task)
        return ItemScorer(self._task.clicks, model)
