import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrcore import Ratings
from lrcore import model_selection as splits


def log(seed=0, size=400):
    """Rows with repeated pairs and tied times; each value is its row's number."""
    users, items, times = np.random.default_rng(seed).integers(0, [20, 40, 90], (size, 3)).T
    return Ratings(users, items, np.arange(size), times)


def pairs(ratings):
    return set(zip(ratings.users.tolist(), ratings.items.tolist(), strict=True))


@pytest.mark.parametrize(
    "split",
    [
        splits.holdout,
        splits.given_n,
        splits.by_time,
        splits.leave_last_out,
        lambda ratings: splits.by_time(ratings, per_user=True),
        lambda ratings: splits.kfold(ratings)[2],
    ],
)
@given(st.integers(0, 1000))
def test_splits_keep_every_row_and_share_no_pair(split, seed):
    train, test = result = split(log(seed))
    assert sorted([*train.values, *test.values]) == list(range(400))
    assert not pairs(train) & pairs(test)
    [(_, positions)] = copy.deepcopy(result).split(log(seed))
    assert positions.tolist() == test.values.tolist()


def test_holdout_has_the_size_asked_for_and_follows_its_seed():
    ratings = Ratings(np.arange(100) // 10, np.arange(100) % 10)
    assert [len(splits.holdout(ratings, size)[1]) for size in (0.25, 7)] == [25, 7]
    first, again, other = (splits.holdout(ratings, random_state=seed)[1] for seed in (0, 0, 1))
    assert pairs(first) == pairs(again) != pairs(other)


def test_folds_test_every_row_once():
    tested = np.concatenate([test.values for _, test in splits.kfold(log(), 3)])
    assert sorted(tested) == list(range(400))


def test_given_n_grows_the_histories_of_the_same_users():
    (small, small_test), (large, large_test) = (splits.given_n(log(), n, 6) for n in (2, 5))
    assert set(small_test.users) == set(large_test.users)
    assert large_test.n_users == 6
    assert pairs(small) < pairs(large)
    assert {len(pairs(large[large.users == user])) for user in large_test.users} == {5}


@pytest.mark.parametrize("dtype", [np.int64, np.float64, "datetime64[D]"])
def test_training_never_sees_the_future(dtype):
    rows = log()
    ratings = Ratings(rows.users, rows.items, times=rows.times.astype(dtype))
    train, test = splits.by_time(ratings)
    latest = {
        pair: ratings.times[(rows.users == pair[0]) & (rows.items == pair[1])].max()
        for pair in pairs(test)
    }
    assert train.times.max() <= min(latest.values())

    train, test = splits.leave_last_out(ratings)
    assert len(pairs(test)) == 20
    for user in range(20):
        assert train.times[train.users == user].max() <= test.times[test.users == user].max()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: splits.holdout(log(), 1.5), "test_size"),
        (lambda: splits.holdout(log(), 1.0), "training set"),
        (lambda: splits.holdout(log(size=0)), "empty"),
        (lambda: splits.kfold(log(size=3)), "folds"),
        (lambda: splits.given_n(log(), 99), "test set"),
        (lambda: splits.by_time(Ratings([1, 2], [1, 2])), "times"),
        (lambda: splits.kfold(log()).split(log(size=9)), "other ratings"),
    ],
)
def test_impossible_splits_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
