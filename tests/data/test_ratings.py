import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.model_selection import cross_val_score

from lrcore import Ratings
from lrcore.data.ratings import as_ratings
from lrcore.datasets import make_ratings


@pytest.fixture
def ratings():
    return Ratings(["b", "a", "b", "b"], [7, 7, 3, 7], [1, 0, 2, 4], [9, 1, 2, 3])


def test_rows_are_kept_and_merged_only_in_the_matrix(ratings):
    assert (len(ratings), ratings.n_users, ratings.n_items) == (4, 2, 2)
    assert ratings.to_sparse().toarray().tolist() == [[0, 0], [2, 1]]
    assert ratings.to_sparse().nnz == 3
    assert ratings.to_sparse("sum")[1, 1] == 5
    assert ratings.with_values(None).to_sparse()[1, 1] == 2


def test_selecting_rows_drops_unused_ids(ratings):
    part = ratings[ratings.values > 0]
    assert part.user_index.ids.tolist() == ["b"]
    assert (part.items.tolist(), part.times.tolist()) == ([7, 3, 7], [9, 2, 3])
    assert [len(ratings[rows]) for rows in ([], 1, slice(1, 3), [0, 0])] == [0, 1, 2, 2]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_frames_round_trip(ratings, backend):
    copy = as_ratings(ratings.to_frame(backend))
    for column in "users", "items", "values", "times":
        assert getattr(copy, column).tolist() == getattr(ratings, column).tolist()


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["Rating", "movieId", "User ID"], [2, 1, 0]),
        (["a", "b", "c"], [0, 1, 2]),
        ([0, 1, 2], [0, 1, 2]),
        (["ISBN", "User-ID", "Book-Rating"], [1, 0, 2]),
        (["title", "user", "item_id", "stars"], [1, 2, 3]),
        (["user", "thing", "liking"], [0, 1, 2]),
    ],
)
def test_columns_are_found(names, order):
    found = Ratings.from_frame(pd.DataFrame([range(len(names))], columns=names))
    assert [found.users[0], found.items[0], found.values[0]] == order


def test_unnamed_columns_give_their_ids_alone():
    pairs = as_ratings(pd.DataFrame([[1, 2, np.nan]]), ids_only=True)
    assert (pairs.users.tolist(), pairs.items.tolist()) == ([1], [2])


def test_unreadable_times_stop_only_a_caller_who_named_them():
    frame = pd.DataFrame({"user": [1], "item": [2], "date": ["last week"]})
    with pytest.warns(UserWarning, match="last week"):
        assert as_ratings(frame).times is None
    with pytest.raises(ValueError, match="last week"):
        Ratings.from_frame(frame, time="date")


def test_long_columns_keep_their_rows():
    users, items = np.random.default_rng(0).integers(0, 5000, (2, 2**19 + 1))
    part = Ratings(users, items)[users > 9]
    assert np.array_equal(part.users, users[users > 9])
    assert np.array_equal(part.items, items[users > 9])


def test_unclear_columns_name_the_option():
    frame = pd.DataFrame([range(4)], columns=["user", "item", "price", "age"])
    with pytest.raises(ValueError, match="rating="):
        as_ratings(frame)
    assert not as_ratings(frame, ids_only=True).has_values
    assert Ratings.from_frame(frame, rating="AGE").values.tolist() == [3]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_input_keeps_its_shape_and_stored_zeros(layout):
    matrix = sp.coo_array(([0.0, 2.0], ([2, 0], [1, 0])), shape=(4, 3)).asformat(layout)
    found = as_ratings(matrix)
    assert (found.n_users, found.n_items) == (4, 3)
    assert (found.users.tolist(), found.values.tolist()) == ([0, 2], [2, 0])


def test_pairs_keep_each_columns_type():
    found = as_ratings([("a", 2**60 + 1), ("b", 3)], [1, 2])
    assert (found.items.tolist(), found.values.tolist()) == ([2**60 + 1, 3], [1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1]), "differ in length"),
        (([1], [1], [np.nan]), "NaN"),
        (([1], [1], [np.inf]), "infinite"),
        (([1], [1], ["good"]), "good"),
        ((np.ones((2, 2)), [1, 2]), "one column"),
        (([1], [1], [1], ["soon"]), "soon"),
    ],
)
def test_bad_columns_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Ratings(*arguments)


def test_scikit_learn_can_split_ratings(ratings):
    class Total(BaseEstimator):
        def fit(self, X, y=None):
            return self

        def score(self, X, y=None):
            return X.values.sum()

    assert cross_val_score(Total(), ratings, cv=2).tolist() == [1, 6]


@pytest.mark.parametrize("size", [(300, 200, 3000), (20, 10, 200), (5000, 2000, 600_000)])
def test_generated_pairs_are_distinct_and_repeatable(size):
    made = make_ratings(*size)
    assert (made.n_users, made.n_items, made.to_sparse().nnz) == size
    assert set(np.unique(made.values)) <= {1, 2, 3, 4, 5}
    assert np.array_equal(made.values, make_ratings(*size).values)


def test_remembered_roles_go_by_name():
    frame = pd.DataFrame({"who": [1, 1], "what": [7, 8], "how": [5, 3]})
    roles = as_ratings(frame)[:1].roles
    assert roles == {"user": "who", "item": "what", "rating": "how"}
    for later in (
        frame[["how", "what", "who"]],
        frame[["what", "who", "how"]].rename(columns=str.upper),
        frame.set_axis(["user", "item", "rating"], axis=1),
    ):
        found = as_ratings(later, roles=roles)
        assert (found.items.tolist(), found.values.tolist()) == ([7, 8], [5, 3])
    clicks = Ratings.from_frame(frame, rating=False).roles
    assert not as_ratings(frame, roles=clicks).has_values
