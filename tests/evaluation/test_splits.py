import copy
import datetime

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
        splits.cold_items,
        splits.cold_users,
        lambda ratings: splits.by_time(ratings, at=60),
        lambda ratings: splits.rolling(ratings)[-1],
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
        (lambda: splits.by_time(log(), at=500), "test set"),
        (lambda: splits.by_time(log(), at="2024-01-01"), "pass a number"),
        (lambda: splits.by_time(log(), per_user=True, at=5), "per_user"),
        (lambda: splits.rolling(log(), 5, 0.2), "training set"),
        (lambda: splits.kfold(log()).split(log(size=9)), "other ratings"),
    ],
)
def test_impossible_splits_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_split_at_a_date(unit, as_numbers):
    days = np.arange("2024-01-01", "2024-01-11", dtype="M8[D]").astype(f"M8[{unit}]")
    ratings = Ratings(np.arange(10), np.arange(10), times=days.view("i8") if as_numbers else days)
    for at in ("2024-01-08", datetime.date(2024, 1, 8), "2024-01-08T01:00:00+01:00"):
        assert splits.by_time(ratings, at=at)[1].users.tolist() == [7, 8, 9]
    periods = splits.rolling(ratings, at=["2024-01-04", "2024-01-09"])
    assert [(len(train), len(test)) for train, test in periods] == [(3, 5), (8, 2)]


def test_rolling_periods_follow_their_training_rows():
    folds = splits.rolling(log(), at=[50, 70])
    for (train, test), start, end in zip(folds, (50, 70), (70, 90), strict=True):
        assert train.times.max() < start and test.times.max() < end
        assert pairs(test) == pairs(log()[(log().times >= start) & (log().times < end)])
        assert not pairs(train) & pairs(test)
    positions = [train.tolist() for train, _ in splits.Rolling(at=[50, 70]).split(log())]
    assert positions == [train.values.tolist() for train, _ in folds]


def test_cold_ids_have_no_training_rows():
    train, test = splits.cold_items(log(), 0.25)
    assert test.n_items == 10 and not set(train.items) & set(test.items)
    train, test = splits.cold_users(log(), 3)
    assert test.n_users == 3 and not set(train.users) & set(test.users)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_positions_are_never_those_of_fewer_rows():
    frame = log().to_frame()
    frame.loc[3, "rating"] = np.nan
    with pytest.raises(ValueError, match="1 rows hold no rating"):
        splits.KFold().split(frame)
