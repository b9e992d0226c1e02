"""EASE's weights: B minimises ‖X − X B‖² + alpha ‖B‖² under a zero diagonal.

Exactly, that is one inverse: m³ operations and 4 m² bytes for m items. The sparse form regresses
each item on its neighbours alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import reduce_rows, select_entries, transpose, with_values, wrap
from ..._ops.devices import HOST, require_room, to_device
from ..._ops.products import multiply
from ..._ops.ratings.item_weights import (
    invert_definite,
    pair_weighted_sums,
    top_weighted_sums,
    whole_gram,
)
from ..._ops.ratings.top_lists import Request, TopLists
from ..tuning.search import Scale, line_search
from ..tuning.validation import RankingJudge, search_split
from .local_ridge import PREFERENCE_POWER, Regressions, only_into
from .scoring import ItemModel, priors

# Past the first condition number, float32 would leave the weights fewer than two digits; past the
# second, float64 would.
_FLOAT32_CONDITION, _FLOAT64_CONDITION = 1e5, 1e13
# With at most this many users per item, inverting the users' Gram matrix is quicker.
_FEW_USERS = 0.7
# A device inverts beside the matrix, and holds its factor too.
_DEVICE_COPIES = 3
# The best ridge lay near this times the root of the number of clicks, on six validation sets.
_TYPICAL_ALPHA = 0.6
# The exact search uses this share of the items, or this many: the more used ones fill nearly every
# list, and cost a fraction of the whole inverse.
_SEARCHED_SHARE, _FEWEST_SEARCHED = 0.45, 500
# The sparse search has at most this many targets, and as many users as judges.
_SEARCHED_TARGETS = 10_000


def most_used(counts: np.ndarray, most: int | None) -> np.ndarray:
    """At most so many of the items that are used at all, in ascending order."""
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)][:most]
    return np.sort(order).astype(np.int32)


def _places(items: np.ndarray, n_items: int) -> np.ndarray:
    """Each item's place in `items`, or −1; the last entry serves unknown items."""
    places = np.full(n_items + 1, -1, np.int32)
    places[items] = np.arange(len(items))
    return places


def _columns(rows: sp.csr_array, places: np.ndarray, count: int) -> sp.csr_array:
    if count == rows.shape[1]:
        return rows
    kept = select_entries(rows, places[rows.indices] >= 0)
    return wrap(kept.data, places[kept.indices], kept.indptr, (rows.shape[0], count))


@dataclass
class DenseModel:
    """As `ItemModel`, for dense weights among the `modelled` items. The others have their prior."""

    weights: np.ndarray
    modelled: np.ndarray
    priors: np.ndarray

    @cached_property
    def _places(self) -> np.ndarray:
        return _places(self.modelled, len(self.priors))

    def top(self, rows: sp.csr_array, request: Request) -> TopLists:
        rows = _columns(rows, self._places, len(self.modelled))
        return top_weighted_sums(rows, self.weights, self.modelled, self.priors, request)

    def pairs(self, matrix: sp.csr_array, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = pair_weighted_sums(matrix, self._places, self.weights, rows, self._places[items])
        return scores + np.where(items >= 0, self.priors[items], 0)

    def contributions(self, row: sp.csr_array, item: int) -> np.ndarray:
        sources, target = self._places[row.indices], self._places[item]
        return np.where((sources >= 0) & (target >= 0), row.data * self.weights[sources, target], 0)


class Plan(NamedTuple):
    """The items that get weights, how many neighbours each has (None for all), and where."""

    items: np.ndarray
    n_neighbors: int | None
    device: str


class ExactWeights:
    """The dense weights among these `items`, at any ridge. They stay on `device`.

    With fewer users than items, Woodbury's identity inverts the users' Gram matrix instead.
    """

    def __init__(
        self, clicks: sp.csr_array, items: np.ndarray, device: str = HOST, keep_gram: bool = False
    ) -> None:
        clicks = _columns(clicks, _places(items, clicks.shape[1]), len(items))
        self.clicks, self.device = to_device(clicks, device), device
        self.by_item = transpose(self.clicks)
        self.by_users = clicks.shape[0] < _FEW_USERS * len(items)
        # No eigenvalue of the Gram matrix exceeds its largest row sum.
        totals = reduce_rows(np.add, self.clicks)[:, None]
        self.bound = multiply(self.by_item, totals).max(initial=0)
        self.gram = self._gram(np.dtype(np.float32)) if keep_gram else None

    @staticmethod
    def require_room(n_items: int, device: str, itemsize: int = 4, copies: int = 1) -> None:
        """Refuse, with its size, a solve that has no room for so many matrices."""
        copies = copies if device == HOST else _DEVICE_COPIES
        require_room(device, copies * itemsize * n_items**2, f"EASE on {n_items:,} items")

    def _gram(self, dtype: np.dtype) -> np.ndarray:
        rows, columns = (self.clicks, self.by_item)[:: 1 if self.by_users else -1]
        return whole_gram(rows, columns, dtype)

    def __call__(self, alpha: float) -> np.ndarray:
        dtype = np.dtype(np.float32 if self.bound < _FLOAT32_CONDITION * alpha else np.float64)
        copies = 2 if self.by_users or dtype == np.float64 else 1
        self.require_room(self.clicks.shape[1], self.device, dtype.itemsize, copies)
        inverse = self._gram(dtype) if self.gram is None else self.gram.astype(dtype)
        np.fill_diagonal(inverse, inverse.diagonal() + alpha)
        if self.bound > _FLOAT64_CONDITION * alpha or invert_definite(inverse) is None:
            raise ValueError(f"alpha={alpha:g} is too small: the Gram matrix stays singular")
        if self.by_users:
            by_item = with_values(self.by_item, self.by_item.data.astype(dtype))
            inverse = multiply(by_item, multiply(by_item, inverse).T)
            np.fill_diagonal(inverse, inverse.diagonal() - 1)
        inverse *= -1 / inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        return inverse.astype(np.float32, copy=False)


def _regressions(clicks: sp.csr_array, counts: np.ndarray, plan: Plan) -> Regressions:
    preference = np.zeros_like(counts)
    preference[plan.items] = counts[plan.items] ** PREFERENCE_POWER
    return Regressions.among(clicks, None, preference, plan.n_neighbors or 0, plan.device)


def sparse_weights(
    clicks: sp.csr_array, counts: np.ndarray, plan: Plan, alpha: float
) -> sp.csr_array:
    """Weights among all items, of which only those of the plan have any."""
    weights = _regressions(clicks, counts, plan).solve(plan.items, np.full(len(counts), alpha))
    return only_into(plan.items, weights, len(counts))


def choose_alpha(clicks: sp.csr_array, counts: np.ndarray, plan: Plan, seed: int) -> float:
    """The ridge by NDCG on held-out clicks."""
    items, n_neighbors, device = plan
    typical = _TYPICAL_ALPHA * float(clicks.sum(dtype=float)) ** 0.5
    if (split := search_split(clicks, seed)) is None:
        return typical
    (training, held), prior = split, priors(counts)
    if n_neighbors is None:
        count = max(int(_SEARCHED_SHARE * len(items)), min(len(items), _FEWEST_SEARCHED))
        targets, judge = most_used(counts, count), RankingJudge(training, held, seed)
        exact, request = ExactWeights(training, targets, device, keep_gram=True), judge.request
    else:
        problem = _regressions(training, counts, plan)
        count = min(problem.most_targets, _SEARCHED_TARGETS)
        targets = np.sort(np.random.default_rng(seed).permutation(items)[:count])
        is_target, solve = _places(targets, len(counts))[:-1] >= 0, problem.solver(targets)
        held = select_entries(held, is_target[held.indices])
        judge = RankingJudge(training, held, seed, _SEARCHED_TARGETS)
        request = judge.request._replace(available=is_target)

    def loss(alpha: float) -> float:
        model: DenseModel | ItemModel
        if n_neighbors is None:
            model = DenseModel(exact(alpha), targets, prior)
        else:
            weights = solve(np.full(len(counts), alpha))
            model = ItemModel.sparse(only_into(targets, weights, len(counts)), prior)
        return judge.loss(model.top(request.blocked, request._replace(device=device)))

    return line_search(loss, Scale(typical, 2.5, typical / 300, typical * 300))
