import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.model_selection import cross_val_score

from lrcore import Baseline, Ratings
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
    assert found.users.tolist() == matrix.tocoo().row.tolist()
    assert found.values.tolist() == matrix.data.tolist()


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


def test_a_cell_stored_twice_is_a_repeated_pair():
    coo = sp.coo_array(([4.0, 5.0], ([0, 0], [1, 1])))
    for matrix in (coo, sp.csr_array(([4.0, 5.0], [1, 1], [0, 2]))):
        assert as_ratings(matrix).to_sparse().data.tolist() == [5]


def test_predictions_for_a_coo_matrix_come_in_its_order():
    model = Baseline().fit(make_ratings(20, 10, 120))
    pairs = np.array([[9, 3], [0, 7], [9, 1], [0, 7]])
    coo = sp.coo_array((np.ones(4), pairs.T))
    assert model.predict(coo).tolist() == model.predict(pairs).tolist()


def test_masked_ratings_are_left_out_and_masked_ids_refused():
    values, pairs = np.ma.masked_equal([5, -999, 3], -999), np.array([[1, 7], [2, 8], [3, 7]])
    for make in (lambda: Ratings(*pairs.T, values), lambda: as_ratings(pairs, values)):
        with pytest.warns(UserWarning, match="1 of 3 ratings are masked"):
            found = make()
        assert (found.users.tolist(), found.values.tolist(), found.n_items) == ([1, 3], [5, 3], 1)
    with pytest.raises(ValueError, match="missing"):
        as_ratings(np.ma.masked_equal(pairs, 8))


@pytest.mark.parametrize("items", [[0, 1, 2], ["Up", "Heat", "Alien"]])
def test_a_pivoted_table_is_refused_until_it_is_stated(items):
    long = pd.DataFrame({"who": [1, 1, 2], "what": items, "rating": [5, 3, 4]})
    wide = long.pivot(index="who", columns="what", values="rating").fillna(0)
    plain = wide.rename_axis(columns=None)
    for table in (wide, wide.reset_index(), plain, pa.table(wide.rename(columns=str))):
        with pytest.raises(ValueError, match='layout="wide"'):
            as_ratings(table)
        found = Ratings.from_frame(table, layout="wide", missing=0, user="who")
        assert (found.to_sparse() != as_ratings(long).to_sparse()).nnz == 0


def test_ids_in_a_pandas_index_count_by_their_names(ratings):
    counts = as_ratings(ratings.to_frame().groupby(["user", "item"]).size())
    assert counts.to_sparse().toarray().tolist() == [[0, 1], [1, 2]]
    with pytest.raises(ValueError, match="user="):
        as_ratings(pd.DataFrame({"who": [1, 1], "what": [7, 8], "how": [5, 3]}).set_index("who"))


@pytest.mark.parametrize("unit", ["D", "h", "s", "ns"])
@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_dates_of_any_unit_go_into_any_frame(unit, backend):
    dates = np.array(["2024-01-31"], f"datetime64[{unit}]")
    assert as_ratings(Ratings([1], [2], None, dates).to_frame(backend)).times == dates


def test_a_gap_in_the_times_is_said():
    frame = pd.DataFrame({"user": [1, 2], "item": 3, "time": ["2024-01-31T10:00:00Z", None]})
    with pytest.warns(UserWarning, match="times are left out, since 1 of 2 rows"):
        assert as_ratings(frame).times is None
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        assert Ratings.from_frame(frame, drop_missing=True).times == np.datetime64("2024-01-31T10")
