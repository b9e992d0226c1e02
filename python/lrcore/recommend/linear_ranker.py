"""The first choice for top-n lists: sparse item-to-item weights, plus a low-rank part."""

from typing import Literal, Self

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import whole
from .._ops.csr import resized, select_rows
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, NONE, integer, real
from .._solvers.item_models.blend import (
    Constants,
    Usage,
    blended_model,
    sparse_weights,
    weights_into,
)
from .._solvers.item_models.blend_search import choose_constants
from .._solvers.item_models.local_ridge import affordable_neighbors, with_columns
from .._solvers.item_models.spectral import Spectrum, folded_in, random_spectrum, refined
from ..base.estimator import derived
from .base import Recommender
from .parts.history import News
from .parts.item_scorer import ItemScorer
from .parts.recency import HalfLife
from .parts.scorer import Scorer

Auto = Literal["auto"]
# Rounds of subspace iteration from a random start, and from the basis of nearly the same clicks.
_COLD_ROUNDS, _WARM_ROUNDS = 3, 1
# An update that touches this share of the items computes the whole model again.
_REFIT_SHARE = 0.5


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
    n_neighbors : int or "auto"
        How many items each item is regressed on. "auto" is 300 to 50, by the catalogue's size.
    n_components : int or "auto"
        The rank of the low-rank part; 0 leaves it out. "auto" goes up to 512.
    blend : float or "auto"
        The weight of the low-rank part, for a history of 20 items.
    blend_decay : float or "auto"
        For a history of n items, that weight is divided by (n / 20) to this power.
    user_damping : float or "auto"
        In the regressions, a user's weight is their number of items to minus this power.
    sharpening : float or "auto"
        A sparse weight w is multiplied by |w / 0.02| to this power, which fades the small ones.
    source_power, target_power : float or "auto"
        A sparse weight is multiplied by these powers of its source's and its target's popularity.
    factor_power : float or "auto"
        The low-rank score is multiplied by this power of the item's popularity.
    prior : float or "auto"
        The most used item's score gains this much, and the others' in proportion to their use.
    random_state : int, NumPy generator or None
        The seed of the held-out sample and of the low-rank part.
    n_jobs : int, optional
        Threads; by default every usable core.
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    weights_ : sparse array of shape (n_items, n_items)
        What having a row's item adds to the score of a column's, in the sparse part.
    components_ : ndarray of shape (n_items, n_components_)
        The basis of the low-rank part.
    constants_ : dict
        Every constant by its parameter's name. `LinearRanker(**constants_)` skips the search.
    alpha_ : float
    n_components_ : int

    Examples
    --------
    >>> clicks = [["a", "tea"], ["a", "jam"], ["b", "tea"], ["c", "oat"], ["d", "oat"]]
    >>> LinearRanker().fit(clicks).recommend("b", n=1).items.tolist()
    ['jam']
    """

    predicts_ratings = False
    _accepts_dask = _takes_features = True
    _rules = {
        "alpha": real(1e-6, 1e12) | AUTO,
        "min_rating": real() | NONE,
        "n_neighbors": integer() | AUTO,
        "n_components": integer(0) | AUTO,
        "blend": real(0, 1e12) | AUTO,
        "sharpening": real(0, 2) | AUTO,
        "prior": real(0, 1e12) | AUTO,
    } | dict.fromkeys(
        ("blend_decay", "user_damping", "source_power", "target_power", "factor_power"),
        real(-2, 2) | AUTO,
    )
    _state = {f"{name}_": "real" for name in Constants._fields} | {
        "n_components_": "size:rank",
        "n_neighbors_": "integer",
        "weights_": "csr32[items, items]",
        "components_": "float32[items, rank]",
        "_eigenvalues": "float32[rank]",
        "_is_folded_in": "bool[items]",
    }
    _is_folded_in: np.ndarray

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
        return self._constants._asdict() | {"n_neighbors": self.n_neighbors_}

    @property
    def _constants(self) -> Constants:
        return Constants(*(getattr(self, f"{name}_") for name in Constants._fields))

    @derived
    def _clicks(self) -> sp.csr_array:
        """All of them, here: the regressions of any item may need any user."""
        return whole(self._history)

    def _without_partitions(self) -> Self:
        light = super()._without_partitions()
        if light is not self:
            light._history = whole(self._history)  # a score is a sum over the user's history
        return light

    def _fit(self) -> None:
        clicks, rng = self._clicks, generator(self.random_state)
        n_items = clicks.shape[1]
        wanted = self.n_neighbors
        self.n_neighbors_ = affordable_neighbors(n_items) if wanted == "auto" else int(wanted)
        given = {name: getattr(self, name) for name in Constants._fields}
        given = {name: value for name, value in given.items() if value != "auto"}
        if "n_components" in given:
            given["n_components"] = int(min(given["n_components"], *clicks.shape))
        constants, start = choose_constants(clicks, given, self.n_neighbors_, rng, self.verbose)
        self.__dict__.update({f"{name}_": value for name, value in constants._asdict().items()})
        if start is None:
            self._solve(random_spectrum(n_items, constants.n_components, rng), _COLD_ROUNDS)
        else:
            self._solve(start, _WARM_ROUNDS)

    def _solve(self, start: Spectrum, rounds: int) -> None:
        clicks, blocks = self._clicks, self._history
        counts = Usage.of(clicks).counts
        self.components_, self._eigenvalues = refined(blocks, counts, start, rounds)
        self._is_folded_in = counts == 0
        self.weights_ = sparse_weights(
            blocks, clicks, self._constants, self.n_neighbors_, self.verbose
        )

    def _update(self, news: News) -> None:
        clicks = self._clicks
        n_items = clicks.shape[1]
        added = n_items - len(self.components_)
        basis = np.pad(self.components_, ((0, added), (0, 0)))
        # A click changes the co-counts of its item with every other item of its user.
        targets = np.unique(select_rows(clicks, news.touched[0]).indices)
        if len(targets) > _REFIT_SHARE * n_items:
            return self._solve(Spectrum(basis, self._eigenvalues), _WARM_ROUNDS)
        self.weights_ = resized(self.weights_, (n_items, n_items))
        if len(targets):
            new = weights_into(targets, clicks, self._constants, self.n_neighbors_)
            self.weights_ = with_columns(self.weights_, targets, new)
        # Items that came after the basis hang on those that it was made from, so they cannot drift.
        self._is_folded_in = np.append(self._is_folded_in, np.ones(added, bool))
        if len(late := np.flatnonzero(self._is_folded_in)):
            basis[late] = 0
            spectrum = Spectrum(basis, self._eigenvalues)
            basis[late] = folded_in(clicks, Usage.of(clicks).counts, spectrum, late)
        self.components_ = basis

    @derived
    def _scorer(self) -> Scorer:
        clicks = self._clicks
        model = blended_model(self.weights_, self.components_, Usage.of(clicks), self._constants)
        return ItemScorer(clicks, model)
