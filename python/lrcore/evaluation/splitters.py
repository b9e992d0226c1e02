"""scikit-learn splitters for ratings. All rows of one (user, item) pair stay on one side."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._runtime.interrupts import long_call
from .._runtime.random import Seed, generator
from .._runtime.rules import RANDOM_STATE, integer, real
from ..data.pairs import Given
from ..data.ratings import Ratings, as_ratings


class Splitter:
    """Chooses among the distinct pairs, each of which is represented by its latest row."""

    def split(
        self, X: Given, y: Given = None, groups: None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of the training rows and of the test rows, for each split."""
        masks = self.test_masks(as_ratings(X, y))
        return ((np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in masks)

    def get_n_splits(self, X: Given = None, y: Given = None, groups: None = None) -> int:
        return getattr(self, "n_splits", 1)

    def test_masks(self, ratings: Ratings) -> Iterator[np.ndarray]:
        """For each split, which rows are test rows."""
        pairs, pair_of_row = _distinct_pairs(ratings)
        for is_test in self._choose(pairs):
            if is_test.all() or not is_test.any():
                side = "training" if is_test.any() else "test"
                raise ValueError(f"{self} leaves the {side} set of {ratings} empty")
            yield is_test[pair_of_row]

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        raise NotImplementedError


@dataclass
class Holdout(Splitter):
    """Tests on a random share (a float) or number (an int) of the pairs."""

    test_size: float = 0.2
    random_state: Seed = 0

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        count = _count("test_size", self.test_size, len(pairs))
        rng = _generator(self.random_state)
        yield _mask(rng.choice(len(pairs), count, replace=False, shuffle=False), len(pairs))


@dataclass
class KFold(Splitter):
    """Deals the pairs at random into `n_splits` folds, and tests on each in turn."""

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


@dataclass
class GivenN(Splitter):
    """Test users keep `n` random items for training; other users train with all of theirs.

    `test_users` is a share (a float) or number (an int) of the users with more than `n` items.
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


@dataclass
class ByTime(Splitter):
    """Tests on the latest pairs: of all, or with `per_user` of each user, who keeps at least one.

    `test_size` is a share (a float) or a number (an int). Of equal times, the later row is later.
    """

    test_size: float = 0.2
    per_user: bool = False

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        if pairs.times is None:
            raise ValueError("a split by time needs times, and these ratings have none")
        latest_first = _stable_order(pairs.times)[::-1]
        if self.per_user:
            place, counts = _places_by_user(pairs, latest_first)
            held = np.minimum(_count("test_size", self.test_size, counts), counts - 1)
            yield place < held[pairs.user_codes]
        else:
            yield _mask(latest_first[: _count("test_size", self.test_size, len(pairs))], len(pairs))


@dataclass
class LeaveLastOut(Splitter):
    """Tests on each user's latest `n` items, leaving each user at least one for training."""

    n: int = 1

    def _choose(self, pairs: Ratings) -> Iterator[np.ndarray]:
        integer().check("n", self.n)
        return ByTime(self.n, per_user=True)._choose(pairs)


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
    if keys.dtype.kind != "i" or not len(keys) or int(keys.max()) - int(keys.min()) >> 63 - bits:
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
