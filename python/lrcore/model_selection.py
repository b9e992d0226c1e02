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
from .data.pairs import Given
from .data.ratings import Ratings, as_ratings
from .evaluation.scoring import evaluate
from .evaluation.splitters import ByTime, GivenN, Holdout, KFold, LeaveLastOut, Splitter

__all__ = [
    "ByTime",
    "GivenN",
    "Holdout",
    "KFold",
    "LeaveLastOut",
    "by_time",
    "cross_validate",
    "given_n",
    "holdout",
    "kfold",
    "leave_last_out",
]


class _Drawn(Splitter):
    """Splits that were already drawn, offered as a splitter."""

    _masks: list[np.ndarray]
    n_splits = property(lambda self: len(self._masks))

    def test_masks(self, ratings: Ratings) -> Iterator[np.ndarray]:
        if len(ratings) != len(self._masks[0]):
            raise ValueError("these splits were made from other ratings than those given")
        return iter(self._masks)


class Split(_Drawn, tuple[Ratings, Ratings]):
    """The tuple (train, test)."""


class Folds(_Drawn, Sequence[Split]):
    """A sequence of (train, test), each of which is built when it is asked for."""

    def __init__(self, ratings: Given, splitter: Splitter) -> None:
        self._ratings = as_ratings(ratings)
        self._masks = list(splitter.test_masks(self._ratings))

    def __len__(self) -> int:
        return len(self._masks)

    def __getitem__(self, fold: Any) -> Any:
        if isinstance(fold, slice):
            return [self[one] for one in range(len(self))[fold]]
        is_test = self._masks[fold]
        split = Split((self._ratings[~is_test], self._ratings[is_test]))
        split._masks = [is_test]
        return split


def holdout(ratings: Given, test_size: float = 0.2, random_state: Seed = 0) -> Split:
    """(train, test), with a random share (a float) or number (an int) of the pairs as the test.

    >>> train, test = holdout(Ratings([1, 1, 2, 2], [1, 2, 1, 2]), 0.25)
    >>> len(train), len(test)
    (3, 1)
    """
    return Folds(ratings, Holdout(test_size, random_state))[0]


def kfold(ratings: Given, n_splits: int = 5, random_state: Seed = 0) -> Folds:
    """A sequence of (train, test) in which every row is tested once.

    >>> [len(test) for train, test in kfold(Ratings([1, 1, 2, 2], [1, 2, 1, 2]), 2)]
    [2, 2]
    """
    return Folds(ratings, KFold(n_splits, random_state))


def given_n(ratings: Given, n: int = 5, test_users: float = 0.2, random_state: Seed = 0) -> Split:
    """(train, test), where each test user has exactly `n` random items in the training set.

    `test_users` is a share (a float) or number (an int) of the users with more than `n` items.
    This is the "Given N" protocol of Breese, Heckerman and Kadie (1998).

    >>> train, test = given_n(Ratings([1, 1, 1, 2], [1, 2, 3, 1]), 1, test_users=1.0)
    >>> test.users.tolist()
    [1, 1]
    """
    return Folds(ratings, GivenN(n, test_users, random_state))[0]


def by_time(ratings: Given, test_size: float = 0.2, per_user: bool = False) -> Split:
    """(train, test), with the latest share (a float) or number (an int) of the pairs as the test.

    With `per_user`, each user's own latest pairs are taken, leaving at least one. A repeated
    pair goes where its latest row goes, so that training never sees the future.

    >>> train, test = by_time(Ratings([1, 1, 2, 2], [1, 2, 1, 2], times=[9, 3, 5, 4]), 0.5)
    >>> test.times.tolist()
    [9, 5]
    """
    return Folds(ratings, ByTime(test_size, per_user))[0]


def leave_last_out(ratings: Given, n: int = 1) -> Split:
    """(train, test), with each user's latest `n` items as the test, leaving at least one.

    >>> train, test = leave_last_out(Ratings([1, 1, 2], [1, 2, 1], times=[9, 3, 5]))
    >>> test.times.tolist()
    [9]
    """
    return Folds(ratings, LeaveLastOut(n))[0]


def cross_validate(
    model: Any,
    ratings: Given,
    cv: Any = 5,
    n: int = 10,
    min_rating: float | None = None,
    **fit_options: Any,
) -> dict[str, np.ndarray]:
    """Fit a copy of `model` on each split, and `lrcore.evaluate` it.

    `cv` is a number of random folds, a splitter, or the result of a split function of this
    module. `fit_options`, such as `user_graph=`, go to `fit`. The result maps each measure, and
    `fit_time` and `score_time` in seconds, to an array with one entry per split.

    >>> import lrcore
    >>> cross_validate(lrcore.Baseline(), lrcore.datasets.make_ratings(), cv=3)["rmse"].shape
    (3,)
    """
    ratings = as_ratings(ratings)
    splitter = KFold(int(cv)) if isinstance(cv, Integral) else cv
    if not hasattr(splitter, "get_n_splits"):
        raise ValueError(f"cv must be a number of folds or a splitter; got {cv!r:.80}")
    results = [
        fit_and_evaluate(model, ratings[train], ratings[test], n, min_rating, **fit_options)
        for train, test in splitter.split(ratings)
    ]
    return {name: np.array([result[name] for result in results]) for name in results[0]}


def fit_and_evaluate(
    model: Any, train: Ratings, test: Ratings, n: int, min_rating: float | None, **fit_options: Any
) -> dict[str, float]:
    """`evaluate` for a copy of `model` fitted on `train`, with `fit_time` and `score_time`."""
    from sklearn.base import clone

    start = time.perf_counter()
    fitted = clone(model).fit(train, **fit_options)
    middle = time.perf_counter()
    result = evaluate(fitted, test, n, min_rating)
    return result | {"fit_time": middle - start, "score_time": time.perf_counter() - middle}
