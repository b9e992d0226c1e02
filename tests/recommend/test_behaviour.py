"""What every recommender does, whatever its method."""

import copy
import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import lrcore
from lrcore import Ratings
from tests.catalogue import PREDICTORS, RANKERS, RECOMMENDERS, timed
from tests.recommend.planted import ALL_PAIRS, DATA, N_ITEMS, N_USERS, PAIRS, fitted, history_of

every = pytest.mark.parametrize("cls", RECOMMENDERS)
predictors = pytest.mark.parametrize("cls", PREDICTORS)
rankers = pytest.mark.parametrize("cls", RANKERS)
FLOORS = (lrcore.Baseline, lrcore.Popular)


@every
def test_every_kind_of_input_gives_the_same_model(cls):
    expected = fitted(cls).predict(DATA)
    columns = {
        "item": DATA.items.astype(str),
        "user": DATA.users.astype(str),
        "rating": DATA.values,
    }
    shuffled = DATA[np.random.default_rng(1).permutation(len(DATA))]
    for data in (pd.DataFrame(columns), pl.DataFrame(columns), DATA.to_sparse().tocsc(), shuffled):
        assert_array_equal(cls().fit(timed(cls, data)).predict(DATA), expected)
    model = cls().fit(timed(cls, PAIRS, DATA.values), DATA.values)
    for query in (PAIRS, PAIRS.astype(float), PAIRS.astype(str), pl.DataFrame(columns)):
        assert_array_equal(model.predict(query), expected)


@every
@pytest.mark.kernels
def test_lists_are_the_best_unseen_items_by_the_predicted_score(cls):
    model = fitted(cls)
    scores = model._scorer.predict(*ALL_PAIRS.T.astype(np.int32).copy()).reshape(N_USERS, N_ITEMS)
    top = model.recommend(n=7)
    assert_allclose(top.scores, scores[top.users, top.items], rtol=1e-4, atol=1e-4)
    scores[DATA.users, DATA.items] = -np.inf
    assert_allclose(top.scores, -np.sort(-scores)[:, :7].ravel(), rtol=1e-4, atol=1e-4)
    assert np.isfinite(scores[top.users, top.items]).all()
    assert_array_equal(top.ranks, np.tile(np.arange(1, 8), N_USERS))
    assert_allclose(model.recommend("3", n=7).scores, top.scores[top.users == 3], atol=1e-4)
    assert model.recommend([5, 3, 5], n=1).users.tolist() == [5, 3, 5]
    assert len(model.recommend([])) == 0


@every
def test_lists_shorten_and_never_repeat_a_seen_item(cls):
    model = fitted(cls)
    top = model.recommend(0, n=10**9)
    assert sorted([*top.items, *history_of(0)]) == list(range(N_ITEMS))
    assert len(model.recommend(0, candidates=list(history_of(0)))) == 0
    assert len(model.recommend(0, candidates=[])) == 0
    assert len(model.recommend(0, n=99, exclude_seen=False)) == N_ITEMS


@every
def test_filters_apply_before_the_cut(cls):
    model = fitted(cls)
    calls = (
        functools.partial(model.recommend, 1),
        functools.partial(model.recommend_new, history_of(1)),
        functools.partial(model.similar_items, 1),
    )
    for call in calls:
        order = call(n=12).items.tolist()
        assert call(n=3, exclude=order[:2]).items.tolist() == order[2:5]
        with pytest.warns(UserWarning, match="1 of the 7 items in candidates are unknown"):
            assert call(n=3, candidates={*order[6:], "unknown"}).items.tolist() == order[6:9]
        pairs = pd.DataFrame({"user": 1, "item": order[3:8]})
        assert call(n=2, candidates=pairs, exclude=[(1, order[3])]).items.tolist() == order[4:6]
    best = model.recommend([1, 2], n=1)
    rest = model.recommend([1, 2], n=1, exclude=[(1, best.items[0])])
    assert (rest.items == best.items).tolist() == [False, True]


@every
def test_unknown_ids(cls):
    model = fitted(cls)
    with pytest.warns(UserWarning, match="3 of 4 rows") as caught:
        predicted = model.predict([[0, 0], ["nobody", 0], [0, "nothing"], ["nobody", "nothing"]])
    assert len(caught) == 1 and caught[0].filename == __file__
    assert np.isfinite(predicted).all()
    with pytest.raises(KeyError, match="nobody"):
        model.recommend([0, "nobody"])
    with pytest.raises(KeyError, match="nothing"):
        model.similar_items("nothing")
    top = model.recommend(["nobody", 0], n=3, unknown="popular")
    popular = np.argsort(-np.bincount(DATA.items), kind="stable")[:3].tolist()
    assert top.users.tolist() == ["nobody"] * 3 + [0] * 3
    assert top.items.tolist() == popular + model.recommend(0, n=3).items.tolist()
    assert model.recommend_new([], n=3).items.tolist() == popular
    with pytest.warns(UserWarning, match="unknown"):
        assert model.recommend_new({"nothing": 5}, n=3).items.tolist() == popular


@every
def test_planted_groups_are_found(cls):
    model = fitted(cls)
    similar = model.similar_items(n=3)
    assert (similar.users != similar.items).all()
    assert (similar.users % 2 == similar.items % 2).mean() > 0.8
    if cls not in FLOORS:
        top = model.recommend(n=3)
        assert (top.users % 2 == top.items % 2).mean() > 0.85
        for user in (0, 1):
            own = timed(cls, DATA[DATA.users == user])
            history = history_of(user) if own.times is None else own
            assert (model.recommend_new(history, n=4).items % 2 == user).mean() >= 0.75


@every
def test_update_adds_users_and_items_and_keeps_the_chosen_alpha(cls, tmp_path):
    fitted(cls).save(tmp_path / "model.npz")
    model = lrcore.load(tmp_path / "model.npz")
    before = model.predict(DATA)
    liked = history_of(1)
    fans = list(range(0, 40, 2))
    new = Ratings(
        ["new user"] * len(liked) + fans,
        [*liked, *["new item"] * len(fans)],
        [*liked.values(), *[5] * len(fans)],
    )
    assert model.update(timed(cls, new)) is model
    assert_array_equal(getattr(model, "alpha_", 0), getattr(fitted(cls), "alpha_", 0))
    top = model.recommend("new user", n=4, exclude=["new item"])
    assert not set(top.items) & set(liked)
    assert "new item" not in model.recommend(0, n=99).items.tolist()
    assert "new item" in model.recommend(50, n=99).items.tolist()
    assert np.corrcoef(model.predict(DATA), before)[0, 1] > 0.95
    if cls not in FLOORS:
        assert (top.items.astype(int) % 2 == 1).mean() >= 0.75
    if cls.predicts_ratings:
        assert model.predict([[50, "new item"]])[0] > DATA.values.mean()
    model.save(tmp_path / "model.npz")
    assert_array_equal(lrcore.load(tmp_path / "model.npz").predict(new), model.predict(new))


@every
def test_a_failed_fit_or_update_changes_nothing(cls):
    model = copy.deepcopy(fitted(cls))
    for change in (model.fit, model.update):
        with pytest.raises(ValueError, match="within"):
            change(Ratings(["x"], ["y"], [1e30]))
    with pytest.raises(ValueError, match="no rows"):
        model.fit(DATA[:0])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(DATA), fitted(cls).predict(DATA))
    with pytest.raises(NotFittedError):
        cls().recommend()


@every
def test_explanations_come_from_the_users_own_history(cls):
    model = fitted(cls)
    item = model.recommend(0, n=1).items[0]
    if cls in (lrcore.Baseline, lrcore.Popular, lrcore.NystromCF):
        with pytest.raises(NotImplementedError, match="not sums"):
            model.explain(0, item)
        return
    why = model.explain(0, item, n=3)
    assert len(why) == 3 and set(why.items) <= set(history_of(0))
    assert why.scores[0] > 0 and (np.diff(why.scores) <= 0).all()


@every
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_grid_search_by_the_models_own_score_and_by_ndcg(cls):
    data = timed(cls, DATA[np.random.default_rng(0).permutation(len(DATA))])
    for scoring in (None, lrcore.metrics.scorer("ndcg", n=5)):
        search = GridSearchCV(cls(), {"n_jobs": [1]}, cv=2, scoring=scoring, refit=False)
        score = search.set_params(error_score="raise").fit(data).best_score_
        assert -1.3 < score < 0 if scoring is None and cls.predicts_ratings else 0 < score < 1


@every
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "matrix",
    [sp.eye(10), sp.eye(1), sp.csr_array(np.full((4, 3), 2.0)), sp.csr_array([[1.0, 5.0, 0, 0]])],
    ids=["identity", "one rating", "all equal", "one user"],
)
def test_degenerate_data_gives_finite_scores(cls, matrix):
    model = cls().fit(timed(cls, matrix))
    top = model.recommend(n=99, exclude_seen=False)
    assert len(top) == np.prod(matrix.shape) and np.isfinite(top.scores).all()
    assert np.isfinite(model.predict(matrix)).all()
    assert len(model.recommend_new({0: 1}, n=99)) == matrix.shape[1] - 1
    assert np.isfinite(model.similar_items(0).scores).all()


@predictors
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (25, -25), (1, -3)])
def test_predictions_follow_the_rating_scale(cls, scale, shift):
    model = cls().fit(PAIRS, DATA.values.astype(float) * scale + shift)
    predicted = (model.predict(ALL_PAIRS) - shift) / scale
    assert np.sqrt(np.mean((predicted - fitted(cls).predict(ALL_PAIRS)) ** 2)) < 0.02
    assert predicted.min() >= 1 - 1e-6 and predicted.max() <= 5 + 1e-6


@predictors
def test_predictors_keep_the_latest_of_a_repeated_pair(cls):
    users, items = np.r_[DATA.users, DATA.users[:3]], np.r_[DATA.items, DATA.items[:3]]
    times = np.r_[np.ones(len(DATA)), 0, 0, 0]
    with pytest.warns(UserWarning, match="3 repeated"):
        model = cls().fit(Ratings(users, items, np.r_[DATA.values, 1, 1, 1], times))
    assert_array_equal(model.predict(DATA), fitted(cls).predict(DATA))
    with pytest.raises(ValueError, match="predicts ratings"):
        cls().fit(PAIRS)


@rankers
def test_rankers_add_counts_and_hide_items_below_min_rating(cls):
    repeated = cls().fit(timed(cls, np.repeat(PAIRS, DATA.values.astype(int), axis=0)))
    assert_array_equal(repeated.predict(DATA), fitted(cls).predict(DATA))
    top = cls(min_rating=4).fit(timed(cls, DATA)).recommend(0, n=99)
    assert sorted([*top.items, *history_of(0)]) == list(range(N_ITEMS))


def test_frames_take_titles_from_a_mapping_or_a_table():
    top = fitted(lrcore.Popular).recommend(0, n=2)
    titles = {str(top.items[0]): "first", "unknown": "other"}
    table = pl.DataFrame({"id": list(titles), "year": [1, 2], "Title": list(titles.values())})
    for given in (titles, pd.Series(titles), table):
        frame = top.to_frame(given, backend="pyarrow")
        assert frame.column_names == ["user", "item", "score", "rank", "title"]
        assert frame["title"].to_pylist() == ["first", None]
