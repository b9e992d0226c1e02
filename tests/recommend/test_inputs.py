"""Ordinary input is read as it was meant, by every recommender."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lrcore
from lrcore import Ratings
from tests.catalogue import RANKERS, RECOMMENDERS, timed
from tests.recommend.planted import DATA, N_ITEMS, PAIRS, fitted, history_of

every = pytest.mark.parametrize("cls", RECOMMENDERS)
rankers = pytest.mark.parametrize("cls", RANKERS)
VOTES = Ratings([1, 2, 3, 4, 5, 6, 7], list("bbbbggx"), [-1, -1, 0, 0, 1, 1, 1])


def test_a_dislike_is_seen_and_is_not_a_like():
    model = lrcore.Popular().fit(VOTES)
    assert model.recommend(7).items.tolist() == ["g", "b"]
    assert model.recommend(1).items.tolist() == ["g", "x"]
    assert lrcore.Popular(min_rating=-1).fit(VOTES).recommend(7).items.tolist() == ["b", "g"]
    with pytest.raises(ValueError, match="0 or less are dislikes"):
        lrcore.Popular().fit(VOTES[:4])


@rankers
def test_dislikes_teach_a_ranker_nothing(cls, tmp_path):
    votes = timed(cls, DATA.with_values(DATA.values - 2))
    model, other = (
        cls().fit(votes),
        cls().fit(votes.with_values(np.where(votes.values > 0, votes.values, -9))),
    )
    assert_array_equal(model.predict(PAIRS), other.predict(PAIRS))
    assert_array_equal(model.predict(PAIRS), cls(min_rating=1).fit(votes).predict(PAIRS))
    assert sorted([*model.recommend(0, n=99).items, *history_of(0)]) == list(range(N_ITEMS))

    expected = model.recommend_new({1: 2}, exclude=[2, 4])
    assert list(model.recommend_new({1: 2, 2: -1, 4: 0})) == list(expected)
    assert list(model.recommend_new({2: -1})) == list(model.recommend_new([], exclude=2))


@rankers
def test_an_update_of_dislikes_only_hides_items(cls, tmp_path):
    model = cls().fit(timed(cls, PAIRS))
    before = model.recommend(0, n=4).items.tolist()
    model.update(timed(cls, Ratings([0, "new", 1], [before[0], 3, "new"], [-1, 0, -1]))).save(
        tmp_path / "m.npz"
    )
    model = lrcore.load(tmp_path / "m.npz")
    assert model.recommend(0, n=3).items.tolist() == before[1:]
    assert len(model.recommend("new", n=99)) == N_ITEMS


@every
def test_a_series_of_ratings_is_read_as_its_dict(cls):
    series, model = pd.Series(history_of(1)), fitted(cls)
    assert list(model.recommend_new(series)) == list(model.recommend_new(series.to_dict()))


def test_dicts_and_masks_filter_as_meant():
    model = fitted(lrcore.Baseline)
    first, second = model.recommend([1, 2], n=3).to_dict().values()
    lists = model.recommend([1, 2], n=1, exclude={1: first[:2]}).to_dict()
    assert lists == {1: first[2:], 2: second[:1]}
    mask = np.isin(model.item_ids_, first[1:])
    assert model.recommend(1, candidates=mask).items.tolist() == first[1:]


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        (["tt050", "tt181"], "2 of the 2 items in exclude are unknown, such as 'tt050'"),
        ({1: ["tt050", 3]}, "1 of the 2 items in exclude"),
        ({"ann": [3]}, "1 of the 1 users in exclude"),
    ],
)
def test_unknown_ids_in_a_filter_are_counted(exclude, message):
    with pytest.warns(UserWarning, match=message) as caught:
        fitted(lrcore.Baseline).recommend(1, exclude=exclude)
    assert [warning.filename for warning in caught] == [__file__]


@every
@pytest.mark.filterwarnings("ignore:.*is taken as the rating")
def test_columns_keep_the_roles_of_the_fit(cls, tmp_path):
    frame = pd.DataFrame({"who": DATA.users, "what": DATA.items, "mark": DATA.values})
    when = {"time": 0} if cls.__name__ == "NextItem" else {}
    cls().fit(frame.assign(**when)).save(tmp_path / "model.npz")
    model, swapped = lrcore.load(tmp_path / "model.npz"), frame[["mark", "what", "who"]]
    assert_array_equal(model.predict(swapped[["what", "who"]]), model.predict(DATA))
    assert len(model.recommend(exclude_seen=False, candidates=swapped, n=99)) == len(DATA)
    model.update(pd.DataFrame({"mark": [5], "what": ["new item"], "who": ["new user"], **when}))
    assert (model.user_ids_[-1], model.item_ids_[-1]) == ("new user", "new item")


@pytest.mark.parametrize(
    "rows",
    [
        {"ann": {3: 5, 4: 1}},
        [("ann", 3, 5), ("ann", 4, 1)],
        {"user": ["ann", "ann"], "item": [3, 4], "rating": [5, 1]},
        pd.Series({("ann", 3): 5, ("ann", 4): 1}),
    ],
)
def test_update_takes_pairs_in_any_form(rows):
    expected = lrcore.Baseline().fit(DATA).update(Ratings(["ann", "ann"], [3, 4], [5, 1]))
    assert list(lrcore.Baseline().fit(DATA).update(rows).recommend("ann")) == list(
        expected.recommend("ann")
    )
