"""What every recommender that takes features does with them."""

import copy
import functools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge

import lrcore
from bench.data import path
from lrcore import Features, Ratings
from lrcore._ops.csr import as_csr
from lrcore._solvers.features.gain import usual_hit_rate
from lrcore._solvers.features.ridge import Described, mapped

from ..catalogue import RECOMMENDERS

TAKERS = [cls for cls in RECOMMENDERS if cls._takes_features]
every_taker = pytest.mark.parametrize("cls", TAKERS)
every_ranker = pytest.mark.parametrize("cls", [cls for cls in TAKERS if not cls.predicts_ratings])
N_USERS, N_ITEMS, N_NEW, N_GROUPS = 212, 132, 12, 4
NEW_USERS, NEW_ITEMS = np.arange(N_USERS)[-N_NEW:], np.arange(N_ITEMS)[-N_NEW:]
GENRES = np.array(["crime", "comedy", "opera", "western"])


def planted():
    """Each user prefers the items of one group, which their job and the item's genre give away."""
    rng = np.random.default_rng(0)
    same = np.arange(N_USERS - N_NEW)[:, None] % N_GROUPS == np.arange(N_ITEMS - N_NEW) % N_GROUPS
    users, items = np.nonzero(rng.random(same.shape) < np.where(same, 0.5, 0.06))
    values = np.clip(np.rint(2 + 2.4 * same[users, items] + rng.normal(0, 0.4, len(users))), 1, 5)
    return Ratings(users, items, values, rng.permutation(len(users)))


DATA = planted()
ITEMS = pd.DataFrame(
    {
        "item": np.arange(N_ITEMS),
        "genre": GENRES[np.arange(N_ITEMS) % N_GROUPS],
        "price": np.random.default_rng(1).lognormal(8, 2, N_ITEMS),
    }
)
USERS = pd.DataFrame({"user": np.arange(N_USERS), "job": list("abcd") * (N_USERS // N_GROUPS)})
ALL_PAIRS = np.indices((N_USERS, N_ITEMS)).reshape(2, -1).T


@functools.cache
def plain(cls):
    return cls().fit(DATA)


@functools.cache
def fitted(cls):
    return cls().fit(DATA, item_features=ITEMS, user_features=USERS)


def share_in_own_group(lists):
    return np.mean(lists.users % N_GROUPS == lists.items % N_GROUPS)


@pytest.mark.parametrize("density", [0.1, 1])
def test_the_regression_is_scikit_learns(density):
    rng = np.random.default_rng(0)
    rows = as_csr(sp.random_array((80, 40), density=density, rng=rng), np.float32)
    targets, weights = rng.normal(3, 1, (80, 3)).astype(np.float32), rng.uniform(0.2, 2, 80)
    solution = Described(rows, weights, np.array([40])).regression().solve(targets, np.full(40, 2))
    expected = Ridge(2).fit(rows.toarray(), targets, weights).predict(rows.toarray())
    np.testing.assert_allclose(mapped(rows, solution), expected, atol=0.05)


@every_taker
def test_new_ids_go_with_their_group(cls):
    model = fitted(cls)
    assert share_in_own_group(model.recommend(n=3, candidates=NEW_ITEMS)) > 0.9
    assert share_in_own_group(model.recommend(NEW_USERS, n=5)) > 0.9
    assert share_in_own_group(model.recommend(NEW_USERS, n=3, candidates=NEW_ITEMS)) > 0.9
    assert share_in_own_group(model.similar_items(NEW_ITEMS, n=5)) == 1
    visit = model.recommend_new([1, 5, 9, 13], n=3, candidates=NEW_ITEMS)
    assert (visit.items % N_GROUPS == 1).all()


@pytest.mark.parametrize("cls", [cls for cls in TAKERS if cls.predicts_ratings])
def test_telling_features_are_not_counted_twice(cls):
    truth = 2 + 2.4 * (ALL_PAIRS[:, 0] % N_GROUPS == ALL_PAIRS[:, 1] % N_GROUPS)
    is_known = (np.less(ALL_PAIRS, (NEW_USERS[0], NEW_ITEMS[0]))).all(axis=1)
    errors = np.square(fitted(cls).predict(ALL_PAIRS) - truth)
    without = np.square(plain(cls).predict(ALL_PAIRS[is_known]) - truth[is_known]).mean()
    assert errors[is_known].mean() < 1.02 * without
    assert errors[~is_known].mean() < without


@pytest.mark.parametrize("cls", [cls for cls in TAKERS if cls.predicts_ratings])
def test_new_users_like_what_they_rate_as_old_ones_do(cls):
    """Only fans rate the items below 60, so everyone's rating of them is high."""
    rng = np.random.default_rng(0)
    tastes, kinds = rng.choice([-1, 1], 400), np.resize([-1, 1], 120)
    is_fan = tastes[:, None] == kinds
    users, items = np.nonzero((rng.random(is_fan.shape) < 0.4) & (is_fan | (np.arange(120) >= 60)))
    values = 2 + 2.0 * is_fan[users, items] + rng.normal(0, 0.3, len(users))
    rows, is_old = Ratings(users, items, values), users < 350
    people = Features(np.arange(400), rng.normal(size=(400, 3)))
    model = cls().fit(rows[is_old], user_features=people)
    assert np.abs(model.predict(rows[~is_old & (items < 60)]) - 4).mean() < 0.15


def test_the_usual_hit_rate_is_the_planted_chance_of_a_click():
    clicks = sp.csr_array((np.ones(len(DATA), np.float32), (DATA.users, DATA.items)))
    assert usual_hit_rate(as_csr(clicks), 0) == pytest.approx(0.5, abs=0.06)


@every_ranker
def test_new_items_neither_flood_a_list_nor_stay_out(cls):
    """A user has about 15 old items of their group left, and its 3 new ones are just as good.

    ImplicitALS's scores vary more than the chances do, and it settles that tie for the old ones.
    """
    model, users = fitted(cls), np.arange(N_USERS - N_NEW)
    least = 0 if cls is lrcore.ImplicitALS else 0.01
    assert least < np.isin(model.recommend(users).items, NEW_ITEMS).mean() < 0.35
    lists = model.recommend(users, n=25)
    is_new = np.isin(lists.items, NEW_ITEMS)
    assert is_new.sum() > 0.5 * 3 * len(users)
    assert np.mean((lists.users % N_GROUPS == lists.items % N_GROUPS)[is_new]) > 0.95


@pytest.mark.parametrize("cls", [lrcore.LinearRanker, lrcore.ImplicitALS])
def test_weak_features_cost_a_mixed_list_next_to_nothing(cls):
    train, test = (lrcore.read_ratings(path(f"ml-100k/u1.{end}")) for end in ("base", "test"))
    films = lrcore.read_features(path("ml-100k/u.item"), encoding="latin-1")
    model = cls().fit(train[train.items % 4 != 0], item_features=films)
    mixed, left_out = (
        lrcore.metrics.ndcg(model.recommend(exclude=exclude), test)
        for exclude in (None, films.ids[films.ids % 4 == 0])
    )
    assert mixed > 0.99 * left_out


@every_taker
def test_an_old_item_finds_new_ones_like_it(cls):
    """A group has 30 old items and 3 new ones."""
    model, items = fitted(cls), [0, NEW_ITEMS[1], 2]
    found = model.similar_items(items, n=32).items.reshape(3, -1)
    for item, alike in zip(items, found, strict=True):
        expected = [new for new in NEW_ITEMS if new % N_GROUPS == item % N_GROUPS and new != item]
        assert sorted(np.intersect1d(alike, NEW_ITEMS)) == expected
    assert share_in_own_group(model.similar_items(range(8), n=3, candidates=NEW_ITEMS)) == 1
    ages = {item: item in NEW_ITEMS for item in range(N_ITEMS)} | dict.fromkeys(range(60), True)
    capped = model.similar_items(0, n=40, exclude=[NEW_ITEMS[0]], groups=ages, max_per_group=17)
    assert Counter(map(ages.get, capped.items.tolist())) == {True: 17, False: 17}
    assert NEW_ITEMS[0] not in capped.items and (np.diff(capped.scores) <= 0).all()


@every_taker
def test_lists_predictions_and_vectors_agree(cls):
    model = fitted(cls)
    scores = model.predict(ALL_PAIRS).reshape(N_USERS, N_ITEMS)
    limits = model.rating_range_ if model.predicts_ratings else (-np.inf, np.inf)
    lists = model.recommend(n=7, exclude_seen=False)
    best = -np.sort(-scores, axis=1)[:, :7].ravel()
    np.testing.assert_allclose(np.clip(lists.scores, *limits), best, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(model.recommend(3, 7, False).scores, lists.scores[21:28], 1e-3)
    if hasattr(model, "user_factors_"):
        users, items = model.vectors()
        products = np.clip(users.matrix @ items.matrix.T, *limits)
        np.testing.assert_allclose(products, scores, rtol=1e-3, atol=1e-4)


@every_taker
def test_list_options_hold(cls):
    genre_of = ITEMS.set_index("item")["genre"]
    options = {"groups": genre_of, "max_per_group": 2, "novelty": 0.3, "diversity": 0.3}
    lists = fitted(cls).recommend([0, N_USERS - 1], n=8, exclude=[N_ITEMS - 1], **options)
    assert (np.bincount(lists.items % N_GROUPS) == 4).all()
    assert N_ITEMS - 1 not in lists.items


@every_taker
def test_an_item_moves_towards_its_clicks(cls):
    model, item = copy.copy(fitted(cls)), NEW_ITEMS[0]  # of group 0, by its genre
    fans, others = np.arange(1, 160, N_GROUPS), np.arange(0, 160, N_GROUPS)

    def lead():
        pairs = [[user, item] for user in (*(fans[-10:] + 40), *(others[-10:] + 40))]
        return -np.diff(model.predict(pairs).reshape(2, -1).mean(axis=1))[0]

    leads = [lead()]
    for part in (slice(4), slice(4, None)):
        users = [*fans[part], *others[part]] if model.predicts_ratings else fans[part]
        values = np.where(np.isin(users, fans), 5, 1)
        model.update(Ratings(users, [item] * len(users), values, [10**6] * len(users)))
        leads.append(lead())
    assert leads[0] < 0 < leads[2] and leads == sorted(leads)


@every_taker
def test_useless_features_do_no_harm(cls):
    noise = Features(np.arange(N_ITEMS), np.random.default_rng(0).normal(size=(N_ITEMS, 30)))
    model = copy.copy(plain(cls)).update(item_features=noise)
    before, after = plain(cls).recommend(), model.recommend()
    assert share_in_own_group(after) > share_in_own_group(before) - 0.02
    assert np.isin(after.items, NEW_ITEMS).mean() < 0.03


@every_taker
def test_explain_names_features(cls):
    assert "item genre=comedy" in fitted(cls).explain(1, NEW_ITEMS[1], n=2).items.tolist()
    assert fitted(cls).explain(NEW_USERS[2], 2, n=1).items.tolist() == ["user job=c"]


@every_taker
def test_later_items_are_encoded_alike_after_loading(cls, tmp_path):
    fitted(cls).save(tmp_path / "model.npz")
    model = lrcore.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(ALL_PAIRS), fitted(cls).predict(ALL_PAIRS))
    twins = ITEMS.iloc[NEW_ITEMS[1:3]].assign(item=[500, 501])[["price", "item", "genre"]]
    twins.to_csv(tmp_path / "twins.csv", index=False)
    for given in (twins, tmp_path / "twins.csv", lrcore.read_features(tmp_path / "twins.csv")):
        later = copy.copy(model).update(item_features=given)
        scores = later.predict([[1, 500], [1, 501], [1, NEW_ITEMS[1]], [1, NEW_ITEMS[2]]])
        np.testing.assert_allclose(scores[:2], scores[2:], rtol=1e-4)


@every_taker
def test_features_are_replaced_and_ids_come_and_go(cls, tmp_path):
    model = copy.copy(fitted(cls)).update(Ratings([900], [900], [4], [10**6]))
    model.update(item_features=ITEMS.iloc[[NEW_ITEMS[0]]].assign(genre="opera"))
    model.forget(users=[0, NEW_USERS[0]], items=[0, NEW_ITEMS[1]]).save(tmp_path / "model.npz")
    model = lrcore.load(tmp_path / "model.npz")
    assert (model.similar_items(NEW_ITEMS[0], n=3).items % N_GROUPS == 2).all()
    assert share_in_own_group(model.recommend(NEW_USERS[1:], n=2, exclude=[NEW_ITEMS[0]])) > 0.9
    assert len(model.recommend(900)) == len(model.recommend([901], unknown="popular")) == 10


@every_taker
def test_threads_do_not_change_the_bits(cls):
    one = cls(n_jobs=1).fit(DATA, item_features=ITEMS, user_features=USERS)
    np.testing.assert_array_equal(one.predict(ALL_PAIRS), fitted(cls).predict(ALL_PAIRS))


@every_ranker
def test_a_handful_of_rows_is_enough(cls):
    clicks = Ratings(list("aabbccdd"), ["tea", "chai"] * 2 + ["oat", "rye"] * 2, times=range(8))
    kinds = {"tea": "drink", "chai": "drink", "oat": "corn", "rye": "corn", "mate": "drink"}
    table = pd.Series(kinds | {"barley": "corn"}, name="kind").to_frame()
    lists = cls().fit(clicks, item_features=table).recommend(["a", "c"], n=1)
    assert lists.items.tolist() == ["mate", "barley"]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_matrix_may_be_in_any_units(form):
    matrix = np.column_stack([np.eye(N_GROUPS)[ITEMS["item"] % N_GROUPS] / 1e4, ITEMS["price"]])
    model = copy.copy(plain(lrcore.ImplicitALS))
    model.update(item_features=Features(ITEMS["item"][:-N_NEW], form(matrix[:-N_NEW])))
    model.update(item_features=Features(NEW_ITEMS, form(matrix[-N_NEW:])))
    assert share_in_own_group(model.recommend(n=3, candidates=NEW_ITEMS)) > 0.9
    with pytest.raises(ValueError, match="fitted on 5 columns"):
        model.update(item_features=Features([7], [[1, 2]]))


def test_ids_that_match_nothing_are_counted():
    with pytest.warns(UserWarning, match="120 of the 120 items, such as 0.*132 of its 132 ids"):
        model = lrcore.ALS().fit(DATA, item_features=ITEMS.assign(item=ITEMS["item"] + 1000))
    np.testing.assert_array_equal(model.predict(DATA), plain(lrcore.ALS).predict(DATA))


def test_bad_features_leave_the_model_as_it_was():
    model = copy.copy(fitted(lrcore.ALS))
    for given, error, message in [
        (ITEMS.drop(columns="genre"), ValueError, "lack columns.*genre"),
        (ITEMS.iloc[[1, 1]], ValueError, "id 1 is repeated"),
        (ITEMS.assign(price="dear"), ValueError, "'price', id 0: 'dear' is not a number"),
        (np.eye(3), TypeError, r"Features\(ids, matrix\)"),
    ]:
        with pytest.raises(error, match=message):
            model.update(Ratings([900], [900], [4]), item_features=given)
    assert 900 not in model.item_ids_
    with pytest.raises(TypeError, match="EASE takes no features"):
        lrcore.EASE().fit(DATA, item_features=ITEMS)


def test_models_are_compared_among_the_new_items_if_all_are_new():
    train, test = lrcore.model_selection.cold_items(DATA.with_values(None), 0.2)
    models = {
        "features": lrcore.ImplicitALS().fit(train, item_features=ITEMS),
        "popular": lrcore.Popular().fit(train),
    }
    with pytest.warns(UserWarning, match="mostly cold"):
        table = lrcore.compare(models, test)
    best = table.loc["features"]
    assert table.attrs["metric"] == "new_item_ndcg" and table.loc["popular", "p_value"] < 1e-6
    assert 0.4 < best["new_item_ndcg_low"] < best["new_item_ndcg"] < best["new_item_ndcg_high"]
