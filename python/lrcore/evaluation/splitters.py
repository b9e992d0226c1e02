"""scikit-learn splitters for ratings. All rows of one (user, item) pair stay on one side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._runtime.interrupts import long_call
from .._runtime.random import Seed, generator
from .._runtime.rules import RANDOM_STATE, integer, real
from ..data.pairs import Given
from ..data.ratings import Ratings, as_ratings
from .docs import documented

Moment: TypeAlias = float | str | date | np.datetime64
# The part that a row plays in a split. A mask of the test rows says the same.
TRAIN, TEST, UNUSED = 0, 1, 2


class Splitter:
    """Chooses among the distinct pairs, each of which is represented by its latest row."""

    def split(
        self, X: Given, y: Given = None, groups: None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The splits, as scikit-learn takes them.

        Parameters
        ----------
        X : Ratings, dataframe or pairs of ids
            The rows to split.
        y : array-like of shape (n_rows,), optional
            The ratings, if `X` holds only pairs.
        groups : None
            Ignored. scikit-learn passes it.

        Returns
        -------
        iterator of (ndarray, ndarray)
            For each split, the positions of the training rows and of the test rows.
        """
        if sp.issparse(X):
            raise ValueError(
                "scikit-learn would cut a sparse matrix by users, and these splits are of its "
                "entries; pass lrcore.Ratings.from_sparse(matrix)"
            )
        ratings = as_ratings(X, y)
        if len(ratings) != len(X):
            raise ValueError(f"{len(X) - len(ratings):,} rows hold no rating; drop them first")
        splits = self._parts(ratings)
        return ((np.flatnonzero(parts == TRAIN), np.flatnonzero(parts == TEST)) for parts in splits)

    def get_n_splits(self, X: Given = None, y: Given = None, groups: None = None) -> int:
        """The number of splits.

        Parameters
        ----------
        X, y, groups : None
            Ignored. scikit-learn passes them.

        Returns
        -------
        int
            How many `split` gives.
        """
        return getattr(self, "n_splits", 1)

    def _parts(self, ratings: Ratings) -> Iterator[np.ndarray]:
        """For each split, the part that each row plays."""
        pairs, pair_of_row = _distinct_pairs(ratings)
        for is_test in self._choose(pairs):
            yield self._checked(is_test, ratings)[pair_of_row]

    def _checked(self, parts: np.ndarray, ratings: Ratings) -> np.ndarray:
        for part, name in ((TEST, "test"), (TRAIN, "training")):
            if not (parts == part).any():
                raise ValueError(f"{self} leaves the {name} set of {ratings} empty")
        return parts

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        raise NotImplementedError


@documented
@dataclass
class Holdout(Splitter):
    """Tests on random pairs.

    Parameters
    ----------
    $test_size
    $seed
    """

    test_size: float = 0.2
    random_state: Seed = 0

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        count = _count("test_size", self.test_size, len(pairs))
        rng = _generator(self.random_state)
        yield _mask(rng.choice(len(pairs), count, replace=False, shuffle=False), len(pairs))


@documented
@dataclass
class KFold(Splitter):
    """Deals the pairs at random into folds, and tests on each in turn.

    Parameters
    ----------
    $n_folds
    $seed
    """

    n_splits: int = 5
    random_state: Seed = 0

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        integer(2).check("n_splits", self.n_splits)
        if self.n_splits > len(pairs):
            raise ValueError(f"{len(pairs)} distinct pairs cannot fill {self.n_splits} folds")
        folds = np.arange(len(pairs)) % self.n_splits
        _generator(self.random_state).shuffle(folds)
        for fold in range(self.n_splits):
            yield folds == fold


@documented
@dataclass
class GivenN(Splitter):
    """Test users keep `n` random items for training; other users train with all of theirs.

    Parameters
    ----------
    $given_n
    $seed
    """

    n: int = 5
    test_users: float = 0.2
    random_state: Seed = 0

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        integer(0).check("n", self.n)
        rng = _generator(self.random_state)
        # Neither draw depends on n, so a series over n adds ratings to the same users.
        users = rng.permutation(pairs.n_users)
        place, counts = _places_by_user(pairs, rng.permutation(len(pairs)))
        eligible = users[counts[users] > self.n]
        tested = eligible[: _count("test_users", self.test_users, len(eligible))]
        yield _mask(tested, pairs.n_users)[pairs.user_codes] & (place >= self.n)


@documented
@dataclass
class ByTime(Splitter):
    """Tests on the latest pairs. Of equal times, the later row is later.

    Parameters
    ----------
    $test_size
    $by_time
    """

    test_size: float = 0.2
    per_user: bool = False
    at: Moment | None = None

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        times = _times_of(pairs)
        if self.at is not None:
            if self.per_user:
                raise ValueError("a split at one time is the same for all users; drop per_user")
            yield times >= _as_time(self.at, times)
            return
        latest_first = _stable_order(times)[::-1]
        if self.per_user:
            place, counts = _places_by_user(pairs, latest_first)
            held = np.minimum(_count("test_size", self.test_size, counts), counts - 1)
            yield place < held[pairs.user_codes]
        else:
            yield _mask(latest_first[: _count("test_size", self.test_size, len(pairs))], len(pairs))


@documented
@dataclass
class LeaveLastOut(Splitter):
    """Tests on each user's latest items, leaving each user at least one for training.

    Parameters
    ----------
    $last_n
    """

    n: int = 1

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        integer().check("n", self.n)
        return ByTime(self.n, per_user=True)._choose(pairs)


@documented
@dataclass
class Rolling(Splitter):
    """Tests on one period after another, and trains each time on all that came before it.

    Parameters
    ----------
    $rolling
    """

    n_splits: int = 3
    test_size: float = 0.1
    at: Sequence[Moment] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.at, Moment):
            self.at = [self.at]
        self.n_splits = self.n_splits if self.at is None else len(self.at)

    def _parts(self, ratings: Ratings) -> Iterator[np.ndarray]:
        integer().check("n_splits", self.n_splits)
        times, n_rows = _times_of(ratings), len(ratings)
        order = _stable_order(times)
        if self.at is None:
            length = _count("test_size", self.test_size, n_rows)
            starts = np.maximum(n_rows - length * np.arange(self.n_splits, 0, -1), 0)
        else:
            starts = np.sort([np.count_nonzero(times < _as_time(one, times)) for one in self.at])
        pair_of_row = np.arange(n_rows)[_distinct_pairs(ratings)[1]]
        for start, end in zip(starts, [*starts[1:], n_rows], strict=True):
            parts = _mask(pair_of_row[order[start:end]], n_rows)[pair_of_row].astype(np.int8)
            parts[order[end:]] = UNUSED
            yield self._checked(parts, ratings)


@documented
@dataclass
class ColdItems(Splitter):
    """Tests on all rows of some random items, which training therefore never sees.

    Parameters
    ----------
    $cold_size
    $seed
    """

    test_size: float = 0.2
    random_state: Seed = 0

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        yield _all_rows_of_some(pairs.item_codes, self.test_size, self.random_state)


@documented
@dataclass
class ColdUsers(Splitter):
    """Tests on all rows of some random users, whom training therefore never sees.

    Parameters
    ----------
    $cold_size
    $seed
    """

    test_size: float = 0.2
    random_state: Seed = 0

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        yield _all_rows_of_some(pairs.user_codes, self.test_size, self.random_state)


def _all_rows_of_some(codes: np.ndarray, size: float, random_state: Seed) -> np.ndarray:
    present = _generator(random_state).permutation(np.flatnonzero(np.bincount(codes)))
    return np.isin(codes, present[: _count("test_size", size, len(present))])


def _times_of(ratings: Ratings) -> np.ndarray:
    if ratings.times is None:
        raise ValueError("a split by time needs times, and these ratings have none")
    return ratings.times


def _as_time(moment: Moment, times: np.ndarray) -> Any:
    """A number or a date, in the unit of `times`. A date without a zone is in UTC."""
    import pandas as pd

    are_dates = times.dtype.kind == "M"
    if isinstance(moment, Real):
        if are_dates:
            raise ValueError(f"the times are dates, so at={moment!r} must be one too")
        return moment
    stamp = pd.Timestamp(moment)
    if are_dates:
        return stamp.to_datetime64()
    # Seconds and their thousandths are so far apart that only one unit can fit.
    readings = [stamp.timestamp() * 1000**power for power in range(4)]
    fitting = [one for one in readings if times.min() <= one <= times.max()]
    if len(fitting) != 1:
        raise ValueError(
            f"the times run from {times.min()} to {times.max()}, and {moment} is not among them "
            "as a time since 1970; pass a number in their unit"
        )
    return fitting[0]


def _generator(random_state: Seed) -> np.random.Generator:
    RANDOM_STATE.check("random_state", random_state)
    return generator(random_state)


def _count(name: str, size: float, total: Any) -> Any:
    """A share or a number of `total`, as a number from 1 to `total`."""
    (real(0, 1, above=True) | integer()).check(name, size)
    count = size if isinstance(size, Integral) else np.rint(size * total).astype(np.int64)
    return np.minimum(np.maximum(count, 1), total)


def _mask(chosen: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, dtype=bool)
    mask[chosen] = True
    return mask


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting keys packed with their positions is several times quicker."""
    bits = len(keys).bit_length()
    if keys.dtype.kind == "M":
        keys = keys.view(np.int64)
    is_integer = keys.dtype.kind == "i" and len(keys)
    if not is_integer or (int(keys.max()) - int(keys.min())).bit_length() + bits > 63:
        return long_call(len(keys), np.argsort, keys, kind="stable")
    packed = np.subtract(keys, keys.min(), dtype=np.int64)
    packed <<= bits
    packed |= np.arange(len(keys))
    long_call(len(keys), packed.sort)
    packed &= (1 << bits) - 1
    return packed


def _places_by_user(pairs: Ratings, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place from 0 among its user's rows, taken in `order`; and each user's count."""
    counts = np.bincount(pairs.user_codes, minlength=pairs.n_users)
    place = np.empty(len(pairs), dtype=np.int64)
    grouped = order[_stable_order(pairs.user_codes[order])]
    place[grouped] = np.arange(len(pairs)) - np.repeat(np.cumsum(counts) - counts, counts)
    return place, counts


def _distinct_pairs(ratings: Ratings) -> tuple[Ratings, np.ndarray | slice]:
    """The latest row of each pair, and for every row the position of its pair among those."""
    keys = ratings.user_codes * np.int64(ratings.n_items) + ratings.item_codes
    ordered = keys
    if not (keys[1:] > keys[:-1]).all():
        ordered = keys.astype(np.uint32 if ratings.n_users * ratings.n_items < 2**32 else np.int64)
        long_call(len(keys), ordered.sort)
    ends_pair = np.append(ordered[1:] != ordered[:-1], True)
    if ends_pair.all():
        return ratings, slice(None)
    by_time = np.arange(len(keys)) if ratings.times is None else _stable_order(ratings.times)
    order = by_time[_stable_order(keys[by_time])]
    latest = order[ends_pair]
    is_latest = _mask(latest, len(keys))
    pair_of_row = np.empty(len(keys), dtype=np.int64)
    pair_of_row[order] = (np.cumsum(is_latest) - 1)[latest][np.cumsum(ends_pair) - ends_pair]
    return ratings[is_latest], pair_of_row
