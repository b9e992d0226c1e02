"""Errors of predicted ratings, and the quality of ranked lists."""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._ops.csr import from_pairs
from .._ops.membership import holds
from .._runtime.rules import NONE, integer, real
from ..data.columns import as_values
from ..data.ids import IdIndex, factorize
from ..data.pairs import Given, some_pairs
from ..data.ratings import Ratings, as_ratings
from .docs import documented

ERRORS = ("rmse", "mae", "nmae")
LIST_MEASURES = ("precision", "recall", "f1", "ndcg", "hit_rate", "mrr", "map")
CUTOFF, MIN_RATING = integer(), real() | NONE


class Lists(Protocol):
    """Ranked lists, as aligned columns."""

    users: ArrayLike
    items: ArrayLike
    ranks: ArrayLike


def _truth(truth: ArrayLike | Ratings) -> np.ndarray:
    return truth.values if isinstance(truth, Ratings) else as_values(truth, "true rating")


def errors_of(truth: ArrayLike | Ratings, predicted: ArrayLike) -> np.ndarray:
    """Each true rating less its prediction."""
    truth, predicted = _truth(truth), as_values(predicted, "prediction")
    if len(truth) != len(predicted) or not len(truth):
        raise ValueError(
            "expected one prediction per true rating, and at least one; "
            f"got {len(predicted):,} for {len(truth):,}"
        )
    return np.subtract(truth, predicted, dtype=np.float64)


@documented
def rmse(truth: ArrayLike | Ratings, predicted: ArrayLike) -> float:
    """The root of the mean squared error.

    Parameters
    ----------
    $errors

    $returns_error

    Examples
    --------
    >>> rmse([1, 2, 3, 4], [1, 2, 3, 5])
    0.5
    """
    errors = errors_of(truth, predicted)
    return float(np.sqrt(np.square(errors, out=errors).mean()))


@documented
def mae(truth: ArrayLike | Ratings, predicted: ArrayLike) -> float:
    """The mean absolute error.

    Parameters
    ----------
    $errors

    $returns_error
    """
    return float(np.abs(errors_of(truth, predicted)).mean())


@documented
def nmae(
    truth: ArrayLike | Ratings,
    predicted: ArrayLike,
    rating_range: tuple[float, float] | None = None,
) -> float:
    """The mean absolute error, over the width of the scale; NaN if that is 0.

    Parameters
    ----------
    $errors
    rating_range : (float, float), optional
        The ends of the scale; by default those of `truth`.

    $returns_error

    Examples
    --------
    >>> nmae([1, 2, 3, 4], [1, 2, 3, 5], (1, 5))
    0.0625
    """
    error = mae(truth, predicted)
    width = float(np.ptp(_truth(truth) if rating_range is None else rating_range))
    return error / width if width else np.nan


def are_likes(values: np.ndarray, min_rating: float | None) -> np.ndarray:
    """Which values teach a ranker, and are relevant: from `min_rating` up, or else above 0."""
    return values > 0 if min_rating is None else values >= float(min_rating)


def relevant_rows(test: Ratings, min_rating: float | None) -> np.ndarray:
    """Which test rows a list should hold."""
    MIN_RATING.check("min_rating", min_rating)
    if min_rating is not None and not test.has_values:
        raise ValueError("min_rating needs ratings, but the test set holds clicks")
    return are_likes(test.values, min_rating)


def item_columns(test: Ratings, items: IdIndex) -> tuple[np.ndarray, int]:
    """Each row's position in `items`, which the items that it lacks follow; and how many in all."""
    columns = items.lookup(test.item_index)
    unknown = np.flatnonzero(columns < 0)
    columns[unknown] = len(items) + np.arange(len(unknown))
    return columns.take(test.item_codes), len(items) + len(unknown)


def pattern(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """A matrix with one entry for each distinct pair."""
    return from_pairs(rows, columns, np.ones(len(rows), np.float32), shape)


class Places(NamedTuple):
    """Places in lists, sorted by row and then by rank, which starts at 1."""

    rows: np.ndarray
    items: np.ndarray
    ranks: np.ndarray

    def where(self, kept: np.ndarray) -> "Places":
        return Places(*(column[kept] for column in self))

    def within(self, n: int) -> "Places":
        return self if self.ranks.max(initial=0) <= n else self.where(self.ranks <= n)

    def among(self, relevant: sp.csr_array) -> "Places":
        return self.where(holds(relevant, self.rows, self.items))


def list_measures(hits: Places, n_relevant: np.ndarray, n: int) -> dict[str, np.ndarray]:
    """Each of `LIST_MEASURES` at `n`, for each row. They are 0 where nothing is relevant."""
    rows, _, ranks = hits.within(n)
    n_relevant = np.maximum(n_relevant, 1, dtype=np.int64)
    reachable = np.minimum(n_relevant, n)

    def total(terms: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(rows, terms, len(n_relevant))

    count = total()
    hits_so_far = np.arange(1, len(rows) + 1) - (np.cumsum(count) - count)[rows]
    ideal = np.cumsum(1 / np.log2(np.arange(reachable.max(initial=1)) + 2))
    return {
        "precision": count / n,
        "recall": count / n_relevant,
        "f1": 2 * count / (n + n_relevant),
        "ndcg": total(1 / np.log2(ranks + 1.0)) / ideal[reachable - 1],
        "hit_rate": np.sign(count).astype(np.float64),
        "mrr": total((hits_so_far == 1) / ranks),
        "map": total(hits_so_far / ranks) / reachable,
    }


def _measure(name: str, top: Lists, test: Given, n: int | None, min_rating: float | None) -> float:
    (users, rows), (items, listed) = factorize(top.users), factorize(top.items)
    ranks = np.asarray(top.ranks)
    n = int(ranks.max(initial=1)) if n is None else n
    CUTOFF.check("n", n)
    roles = getattr(top, "_roles", None)
    test = as_ratings(some_pairs(test, "a test set", roles), roles=roles)
    owners = users.lookup(test.user_index)[test.user_codes]
    columns, width = item_columns(test, items)
    kept = (owners >= 0) & relevant_rows(test, min_rating)
    relevant = pattern(owners[kept], columns[kept], (len(users), width))
    # A user who was asked for twice has the same list twice.
    _, first = np.unique(rows * np.int64(ranks.max(initial=0) + 1) + ranks, return_index=True)
    hits = Places(rows, listed, ranks).where(first).among(relevant)
    n_relevant = np.diff(relevant.indptr)
    values = list_measures(hits, n_relevant, n)[name][n_relevant > 0]
    return float(values.mean()) if len(values) else np.nan


@documented
def precision(
    top: Lists, test: Given, n: int | None = None, min_rating: float | None = None
) -> float:
    """The hits over n.

    $lists
    """
    return _measure("precision", top, test, n, min_rating)


@documented
def recall(top: Lists, test: Given, n: int | None = None, min_rating: float | None = None) -> float:
    """The hits over the relevant items.

    $lists
    """
    return _measure("recall", top, test, n, min_rating)


@documented
def f1(top: Lists, test: Given, n: int | None = None, min_rating: float | None = None) -> float:
    """Each user's F1, which is 2 hits / (n + relevant).

    $lists
    """
    return _measure("f1", top, test, n, min_rating)


@documented
def ndcg(top: Lists, test: Given, n: int | None = None, min_rating: float | None = None) -> float:
    """Σ hit / log₂(rank + 1), over its value for a list of min(n, relevant) hits.

    $lists

    References
    ----------
    Järvelin and Kekäläinen (2002), Cumulated gain-based evaluation of IR techniques.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> top = SimpleNamespace(users=[1, 1, 1], items=["a", "b", "c"], ranks=[1, 2, 3])
    >>> ndcg(top, [(1, "c")])
    0.5
    """
    return _measure("ndcg", top, test, n, min_rating)


@documented
def hit_rate(
    top: Lists, test: Given, n: int | None = None, min_rating: float | None = None
) -> float:
    """Whether a list has any hit.

    $lists
    """
    return _measure("hit_rate", top, test, n, min_rating)


@documented
def mrr(top: Lists, test: Given, n: int | None = None, min_rating: float | None = None) -> float:
    """The reciprocal of the rank of the first hit, or 0 without one.

    $lists
    """
    return _measure("mrr", top, test, n, min_rating)


@documented
def mean_average_precision(
    top: Lists, test: Given, n: int | None = None, min_rating: float | None = None
) -> float:
    """The precision at each hit, summed, over min(n, relevant). `evaluate` calls it "map".

    $lists
    """
    return _measure("map", top, test, n, min_rating)


def coverage(top: Lists, n_items: int) -> float:
    """The share of the catalogue that occurs in some list.

    Parameters
    ----------
    top : result of `recommend`
        Anything with `items`.
    n_items : int
        The size of the catalogue.

    Returns
    -------
    float
        From 0 to 1.
    """
    integer().check("n_items", n_items)
    return len(factorize(top.items)[0]) / n_items
