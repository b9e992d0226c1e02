"""Splits of ratings, and cross-validation. No split puts one (user, item) pair on both sides.

The functions return `Ratings`. Their results, and the classes of the same names, also serve as
scikit-learn's `cv=`.
"""

import time
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ._runtime.random import Seed
from .data.pairs import Given, some_pairs
from .data.ratings import Ratings
from .distributed.inputs import local_ratings
from .evaluation.docs import documented
from .evaluation.results import Evaluation
from .evaluation.scoring import evaluate
from .evaluation.splitters import (
    TEST,
    TRAIN,
    ByTime,
    ColdItems,
    ColdUsers,
    GivenN,
    Holdout,
    KFold,
    LeaveLastOut,
    Moment,
    Rolling,
    Splitter,
)
from .evaluation.trial import Model

__all__ = [
    "ByTime",
    "ColdItems",
    "ColdUsers",
    "GivenN",
    "Holdout",
    "KFold",
    "LeaveLastOut",
    "Rolling",
    "by_time",
    "cold_items",
    "cold_users",
    "cross_validate",
    "given_n",
    "holdout",
    "kfold",
    "leave_last_out",
    "rolling",
]


class _Drawn(Splitter):
    """Splits that were already drawn, offered as a splitter."""

    _splits: list[np.ndarray]
    n_splits = property(lambda self: len(self._splits))

    def _parts(self, ratings: Ratings) -> Iterator[np.ndarray]:
        if len(ratings) != len(self._splits[0]):
            raise ValueError("these splits were made from other ratings than those given")
        return iter(self._splits)


class Split(_Drawn, tuple[Ratings, Ratings]):
    """The tuple (train, test)."""


class Folds(_Drawn, Sequence[Split]):
    """A sequence of (train, test), each of which is built when it is asked for."""

    def __init__(self, ratings: Given, splitter: Splitter) -> None:
        self._ratings = local_ratings(some_pairs(ratings, "ratings"))
        self._splits = list(splitter._parts(self._ratings))

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, fold: Any) -> Any:
        if isinstance(fold, slice):
            return [self[one] for one in range(len(self))[fold]]
        parts = self._splits[fold]
        split = Split((self._ratings[parts == TRAIN], self._ratings[parts == TEST]))
        split._splits = [parts]
        return split


@documented
def holdout(ratings: Given, test_size: float = 0.2, random_state: Seed = 0) -> Split:
    """Test on random pairs.

    Parameters
    ----------
    $ratings
    $test_size
    $seed

    $returns_split

    Examples
    --------
    >>> train, test = holdout(Ratings([1, 1, 2, 2], [1, 2, 1, 2]), 0.25)
    >>> len(train), len(test)
    (3, 1)
    """
    return Folds(ratings, Holdout(test_size, random_state))[0]


@documented
def kfold(ratings: Given, n_splits: int = 5, random_state: Seed = 0) -> Folds:
    """Deal the pairs into random folds, so that every row is tested once.

    Parameters
    ----------
    $ratings
    $n_folds
    $seed

    $returns_folds

    Examples
    --------
    >>> [len(test) for train, test in kfold(Ratings([1, 1, 2, 2], [1, 2, 1, 2]), 2)]
    [2, 2]
    """
    return Folds(ratings, KFold(n_splits, random_state))


@documented
def given_n(ratings: Given, n: int = 5, test_users: float = 0.2, random_state: Seed = 0) -> Split:
    """Test on all but `n` random items of some users.

    This is the "Given N" protocol of Breese, Heckerman and Kadie (1998).

    Parameters
    ----------
    $ratings
    $given_n
    $seed

    $returns_split

    Examples
    --------
    >>> train, test = given_n(Ratings([1, 1, 1, 2], [1, 2, 3, 1]), 1, test_users=1.0)
    >>> test.users.tolist()
    [1, 1]
    """
    return Folds(ratings, GivenN(n, test_users, random_state))[0]


@documented
def by_time(
    ratings: Given, test_size: float = 0.2, per_user: bool = False, at: Moment | None = None
) -> Split:
    """Test on the latest pairs.

    A repeated pair goes where its latest row goes, so that training never sees the future.

    Parameters
    ----------
    $ratings
    $test_size
    $by_time

    $returns_split

    Examples
    --------
    >>> train, test = by_time(Ratings([1, 1, 2, 2], [1, 2, 1, 2], times=[9, 3, 5, 4]), 0.5)
    >>> test.times.tolist()
    [9, 5]
    """
    return Folds(ratings, ByTime(test_size, per_user, at))[0]


@documented
def rolling(
    ratings: Given, n_splits: int = 3, test_size: float = 0.1, at: Sequence[Moment] | None = None
) -> Folds:
    """Test on one period after another, training each time on all that came before it.

    Parameters
    ----------
    $ratings
    $rolling

    $returns_folds

    Examples
    --------
    >>> days = Ratings([1, 1, 2, 2], [1, 2, 1, 2], times=[1, 2, 3, 4])
    >>> [(len(train), test.times.tolist()) for train, test in rolling(days, 2, 1)]
    [(2, [3]), (3, [4])]
    """
    return Folds(ratings, Rolling(n_splits, test_size, at))


@documented
def leave_last_out(ratings: Given, n: int = 1) -> Split:
    """Test on each user's latest items, leaving at least one for training.

    Parameters
    ----------
    $ratings
    $last_n

    $returns_split

    Examples
    --------
    >>> train, test = leave_last_out(Ratings([1, 1, 2], [1, 2, 1], times=[9, 3, 5]))
    >>> test.times.tolist()
    [9]
    """
    return Folds(ratings, LeaveLastOut(n))[0]


@documented
def cold_items(ratings: Given, test_size: float = 0.2, random_state: Seed = 0) -> Split:
    """Test on all rows of some random items, as if they were new to the catalogue.

    Parameters
    ----------
    $ratings
    $cold_size
    $seed

    $returns_split
    """
    return Folds(ratings, ColdItems(test_size, random_state))[0]


@documented
def cold_users(ratings: Given, test_size: float = 0.2, random_state: Seed = 0) -> Split:
    """Test on all rows of some random users, as if they had just arrived.

    Parameters
    ----------
    $ratings
    $cold_size
    $seed

    $returns_split
    """
    return Folds(ratings, ColdUsers(test_size, random_state))[0]


@documented
def cross_validate(
    model: Model,
    ratings: Given,
    cv: int | Splitter = 5,
    n: int | Sequence[int] = 10,
    min_rating: float | None = None,
    **fit_options: Given,
) -> dict[str, np.ndarray]:
    """Fit a copy of a recommender on each split, and `lrcore.evaluate` it.

    Parameters
    ----------
    model : recommender
        It is left as it is.
    $ratings
    cv : int, splitter or the result of a split function
        A number means that many random folds.
    n : int or list of int
        The length of the lists.
    $min_rating
    **fit_options
        Options of `fit`, such as `user_graph=`.

    Returns
    -------
    dict
        Each measure, and `fit_time` and `score_time` in seconds, with one entry per split.

    Examples
    --------
    >>> import lrcore
    >>> cross_validate(lrcore.Baseline(), lrcore.datasets.make_ratings(), cv=3)["rmse"].shape
    (3,)
    """
    ratings = local_ratings(some_pairs(ratings, "ratings"))
    splitter = KFold(int(cv)) if isinstance(cv, Integral) else cv
    if isinstance(splitter, int) or not hasattr(splitter, "get_n_splits"):
        raise ValueError(f"cv must be a number of folds or a splitter; got {cv!r:.80}")
    results = [
        fit_and_evaluate(
            model, ratings[train], ratings[test], fit_options, n=n, min_rating=min_rating
        )
        for train, test in splitter.split(ratings)
    ]
    # A fold without new users or items does not report them.
    absent = {name: 0 if name.startswith("n_") else np.nan for one in results for name in one}
    return {name: np.array([one.get(name, gap) for one in results]) for name, gap in absent.items()}


def fit_and_evaluate(
    model: Model, train: Ratings, test: Ratings, fit_options: dict[str, Given], **options: Given
) -> Evaluation:
    """`evaluate` for a copy of `model` fitted on `train`, with `fit_time` and `score_time`."""
    from sklearn.base import clone

    start = time.perf_counter()
    fitted = clone(model).fit(train, **fit_options)
    middle = time.perf_counter()
    result = evaluate(fitted, test, **options)
    result.update(fit_time=middle - start, score_time=time.perf_counter() - middle)
    return result
