"""Each form of "some ids" and "some pairs" is read as it was meant, or refused by name."""

import io
from collections import deque, namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

from lrcore import Ratings
from lrcore.data.ids import IdIndex
from lrcore.data.pairs import some_edges, some_pairs
from lrcore.data.ratings import as_ratings
from lrcore.data.selection import Selector

# As in MovieLens, every rating and most row numbers are item ids too.
ITEMS = np.arange(1, 201)
ROLES = {"user": "who", "item": "what", "rating": "mark"}
NUMBERS = Selector(IdIndex(np.arange(1, 31)), IdIndex(ITEMS), ROLES, np.array([1.0, 5.0]))
WORDS = Selector(IdIndex(["ann", "bob"]), IdIndex(["jam", "oat", "tea"]), {}, np.ones(2))
CHOSEN = np.isin(ITEMS, [50, 181])
LOG = pd.DataFrame({"mark": [3, 5, 4], "what": [7, 50, 181], "who": [2, 1, 1]})
MINE = LOG[LOG.who == 1]
ROW = sp.csr_array(([5, 4], ([0, 0], [50, 181])), (1, 201))
Row = namedtuple("Row", "item user")


class Endless:
    def __iter__(self):
        raise AssertionError("an unknown object was iterated")


def rows_of(ratings):
    return sorted(zip(ratings.users.tolist(), ratings.items.tolist(), strict=True))


@pytest.mark.parametrize(
    "given",
    [
        [50, 181],
        (50, 181),
        frozenset([50, 181]),
        deque([50, 181]),
        range(50, 182, 131),
        {50: 5, 181: 4}.keys(),
        {50: True, 7: False, 181: True},
        iter([50, 181]),
        np.array([[50], [181]]),
        np.ma.array([50, 7, 181], mask=[0, 1, 0]),
        CHOSEN,
        CHOSEN.tolist(),
        pd.Series(CHOSEN, ITEMS)[::-1],
        pd.Index([50, 181]),
        pd.Series([50, 181]),
        pd.Series([7, 50, 181]).tail(2),
        pd.Series([50, 181], dtype="category"),
        pd.Series([50, 181], [4, 9], name="value"),
        MINE.what,
        MINE.what.value_counts(),
        MINE.set_index("what").mark,
        MINE[["what"]],
        pd.DataFrame({"movieId": [50, 181], "title": ["a", "b"], "genres": ["c", "d"]}),
        pd.DataFrame({"title": ["a", "b"]}, pd.Index([50, 181], name="movieId")).title,
        pd.DataFrame({"year": [1977, 1983]}, pd.Index([50, 181], name="movieId")),
        pl.Series([50, 181]),
        pl.DataFrame({"x": [50, 181]}),
        pa.chunked_array([[50], [181]]),
        ROW,
        sp.coo_array(([True, False, True], ([50, 7, 181],)), (201,)),
    ],
    ids=lambda given: type(given).__name__,
)
def test_some_items(given):
    assert sorted(NUMBERS.ids_or_pairs(given, "exclude", owner="user")) == [50, 181]


@pytest.mark.parametrize(
    "given",
    [
        {1: [50, 181], 2: [7]},
        {1: {50, 181}, 2: 7, 3: []},
        {1: {50: 5, 181: 4}, 2: {7: 3}},
        {(1, 50): 5, (1, 181): 4, (2, 7): 3},
        LOG,
        LOG.to_dict("list"),
        LOG.to_dict("records"),
        LOG.to_records(index=False),
        LOG.set_index("who"),
        LOG.set_index("who").what,
        LOG.set_index(["what", "who"]).mark,
        LOG.set_index(["what", "who"]).index,
        LOG.groupby("who").what.agg(list),
        pl.from_pandas(LOG),
        pa.table(LOG),
        pa.record_batch(LOG),
        pl.from_pandas(LOG).lazy(),
        {(1, 50), (1, 181), (2, 7)},
        [(1, 50, 5), (1, 181, 4), (2, 7, 3)],
        [Row(50, 1), Row(181, 1), Row(7, 2)],
        LOG[["who", "what"]].to_numpy(),
        sp.coo_array((LOG.mark, (LOG.who, LOG.what))),
    ],
    ids=lambda given: type(given).__name__,
)
def test_some_pairs(given):
    expected = [(1, 50), (1, 181), (2, 7)]
    assert rows_of(NUMBERS.ids_or_pairs(given, "exclude", owner="user")) == expected
    for_update = as_ratings(some_pairs(given, "rows", ROLES), roles=ROLES)
    assert rows_of(for_update) == expected
    assert not for_update.has_values or sorted(for_update.values) == [3, 4, 5]


@pytest.mark.parametrize(
    "given",
    [
        {50: 5, 181: 4},
        {50: 5, 7: np.nan, 181: 4},
        {50: 5, 181: 4}.items(),
        zip([50, 181], [5, 4], strict=True),
        pd.Series({50: 5, 181: 4}),
        pd.Series({"50": 5.0, "181": 4.0}, name="ann"),
        pd.Series({50: 5, 181: 4}, dtype=object),
        MINE.set_index("what").mark,
        MINE.set_index(["who", "what"]).mark,
        LOG.pivot(index="who", columns="what", values="mark").loc[1],
        MINE,
        MINE[["mark", "what"]],
        MINE[["mark", "what"]].to_dict("records"),
        pl.DataFrame({"rating": [5, 4], "item": [50, 181]}),
        Ratings([9, 9], [50, 181], [5, 4]),
        ROW,
    ],
    ids=lambda given: type(given).__name__,
)
def test_a_history_of_ratings(given):
    items, values, _ = NUMBERS.history(given)
    assert ([int(item) for item in items], values.tolist()) == ([50, 181], [5, 4])


@pytest.mark.parametrize(
    "given",
    [[50, 181], MINE.what, MINE[["what"]], pd.Series([50, 181]), CHOSEN, pd.Series(CHOSEN, ITEMS)],
    ids=lambda given: type(given).__name__,
)
def test_a_history_of_clicks(given):
    items, values, _ = NUMBERS.history(given)
    assert (list(items), values) == ([50, 181], None)


@pytest.mark.parametrize(
    "given",
    [
        Endless(),
        io.StringIO("50\n181\n"),
        Path("items.txt"),
        len,
        True,
        {1: 50},
        {1: [[50]]},
        {1: pd.Series({50: 5})},
        pd.Series({50: 5, 181: 4}),
        CHOSEN[1:],
        CHOSEN.astype(int),
        np.tile(CHOSEN, (2, 1)),
        pd.Series(CHOSEN),
        pl.Series(CHOSEN),
        [[50, 181], [7]],
        [[50, 181, 7]],
        np.where(CHOSEN),
        [[50, 181], [7, 8]],
        LOG[["who"]],
        LOG.who,
        pd.DataFrame({"friend": [1, 2], "item": [50, 181]}),
        sp.csr_array(CHOSEN[None]),
    ],
    ids=lambda given: type(given).__name__,
)
def test_a_filter_without_one_reading_is_refused_by_name(given):
    with pytest.raises(ValueError, match=f"cannot read this {type(given).__name__} as exclude"):
        NUMBERS.ids_or_pairs(given, "exclude", owner="user", askers=np.array([1, 2]))


@pytest.mark.parametrize(
    "given",
    [
        Endless(),
        LOG,
        [(1, 50), (1, 181)],
        {1: [50]},
        CHOSEN * 5.0,
        CHOSEN[9:] * 5.0,
        LOG.mark,
        MINE.mark,
        MINE.set_index("who").mark,
        pl.Series("rating", [5, 4]),
        pd.Series([7, 50, 181]).tail(2),
    ],
    ids=lambda given: type(given).__name__,
)
def test_a_history_without_one_reading_is_refused_by_name(given):
    with pytest.raises(ValueError, match=f"cannot read this {type(given).__name__} as a history"):
        NUMBERS.history(given)


def test_large_counts_do_not_turn_ids_into_ratings():
    plays, ids = NUMBERS._replace(rating_range=np.array([1.0, 9000])), pd.Series([7, 50, 181])[1:]
    assert list(plays.ids(ids, "item", "candidates")) == [50, 181]
    assert plays.history(pd.Series({50: 700, 181: 20})).items == [50, 181]
    with pytest.raises(ValueError, match="its values or its index"):
        plays.history(ids)


def test_some_users():
    for given in (LOG.who.value_counts(), LOG[1:].assign(who=[1, 2]), np.arange(30) < 2):
        assert list(NUMBERS.ids(given, "user", "users")) == [1, 2]
    with pytest.raises(ValueError, match="holds pairs"):
        NUMBERS.ids({1: [50]}, "user", "users")


def test_sparse_rows_follow_the_request_and_the_order_of_text_ids():
    pairs = NUMBERS.ids_or_pairs(sp.vstack([ROW, ROW[:, ::-1]]), "x", askers=np.array([9, 4]))
    assert rows_of(pairs) == [(4, 19), (4, 150), (9, 50), (9, 181)]
    clicks = Ratings(["ann", "ann", "bob"], ["tea", "jam", "oat"])
    assert rows_of(WORDS.ids_or_pairs(clicks.to_sparse(), "x")) == rows_of(clicks)
    assert WORDS.history(clicks.to_sparse()[[0]]).items.tolist() == ["jam", "tea"]


@pytest.mark.parametrize(
    "given",
    [
        {1: {2: 0.5, 3: 2}},
        {(1, 2): 0.5, (1, 3): 2},
        iter([(1, 2, 0.5), (1, 3, 2)]),
        [[1, 2, 0.5], [1, 3, 2]],
        pl.DataFrame({"weight": [0.5, 2], "from": [1, 1], "to": [2, 3], "timestamp": [8, 9]}),
    ],
    ids=lambda given: type(given).__name__,
)
def test_some_edges(given):
    edges = some_edges(given, "user_graph")
    assert (rows_of(edges), edges.values.tolist()) == ([(1, 2), (1, 3)], [0.5, 2])


@pytest.mark.parametrize("given", [Endless(), np.eye(5), [1, 2, 3], "friends"])
def test_what_is_no_edge_table_is_refused(given):
    with pytest.raises(ValueError, match="as user_graph: it must be a table"):
        some_edges(given, "user_graph")
