"""What a service needs of every recommender: shaped lists, filters, forgetting and vectors."""

import copy
import functools
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from lrcore import Ratings
from lrcore._ops.ratings.top_lists import Request, reranked, top_products
from tests.catalogue import RECOMMENDERS, timed
from tests.recommend.planted import ALL_PAIRS, DATA, N_ITEMS, N_USERS, fitted, history_of
from tests.reference.shaping import shaped, within_caps

every = pytest.mark.parametrize("cls", RECOMMENDERS)
# One group has half of the items, and every tenth item has none.
GROUPS = np.where(
    np.arange(N_ITEMS) % 10 == 9, -1, np.arange(N_ITEMS) % 2 * (np.arange(N_ITEMS) % 7)
)
GENRES = {item: f"genre {group}" for item, group in enumerate(GROUPS) if group >= 0}


def calls_of(model):
    return (
        functools.partial(model.recommend, 1),
        functools.partial(model.recommend, "nobody", unknown="popular"),
        functools.partial(model.recommend_new, history_of(1)),
        functools.partial(model.similar_items, 1),
    )


@pytest.mark.kernels
@given(st.integers(0, 1000), st.sampled_from([1, 20, 600]), st.integers(1, 30), st.integers(1, 4))
def test_every_way_of_ranking_keeps_caps_as_a_full_sort_does(seed, n_lists, n, cap):
    rng = np.random.default_rng(seed)
    # Small integers give exact products, and many ties.
    queries, vectors = (rng.integers(-3, 4, (size, 5)).astype("f4") for size in (n_lists, 700))
    groups = rng.integers(-(seed % 2), rng.integers(1, 20), 700, dtype=np.int32)
    available = rng.random(700) < 0.7
    lists = top_products(queries, vectors, Request(n, None, None, available, groups, cap))
    for scores, listed in list(zip(queries @ vectors.T, lists.items, strict=True))[-3:]:
        order = [item for item in np.argsort(-scores, kind="stable") if available[item]]
        assert listed[listed >= 0].tolist() == within_caps(order, groups, cap, n)


@pytest.mark.kernels
@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 1]), st.sampled_from([0.4, 1]))
def test_reranking_is_maximal_marginal_relevance(seed, novelty, diversity):
    rng = np.random.default_rng(seed)
    query, vectors = (rng.normal(size=(size, 11)).astype("f4") for size in (1, 300))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    popularity, groups = rng.random(300, "f4") * 99, rng.integers(0, 8, 300, dtype=np.int32)
    pool = top_products(query, vectors, Request(30, groups=groups, cap=6))
    final = Request(10, groups=groups, cap=2)
    lists = reranked(pool, final, -np.log1p(popularity), novelty, units, diversity)
    scores = vectors @ query[0]
    options = (groups, 2, popularity, novelty, units, diversity)
    assert lists.items[0].tolist() == shaped(np.argsort(-scores), scores, 10, *options)
    assert_allclose(lists.scores[0], scores[lists.items[0]], atol=1e-5)


@every
@pytest.mark.parametrize(("novelty", "diversity"), [(0, 0), (0.37, 0), (0, 0.41), (0.23, 0.31)])
def test_shaped_lists_equal_a_plain_version(cls, novelty, diversity):
    model, popularity = fitted(cls), np.bincount(DATA.items)
    options = {"groups": GENRES, "max_per_group": 2, "novelty": novelty, "diversity": diversity}
    for call in calls_of(model):
        everything = call(n=99, exclude=[4, 5])
        scores = np.zeros(N_ITEMS)
        scores[everything.items] = everything.scores
        shaping = (GROUPS, 2, popularity, novelty, model._lister.directions(), diversity)
        top = call(n=6, exclude=[4, 5], **options)
        assert top.items.tolist() == shaped(everything.items, scores, 6, *shaping)
        assert_allclose(top.scores, scores[top.items], atol=1e-5)
    for users in (None, [3, 1]):
        batch = model.recommend(users, n=6, exclude=[4, 5], **options).to_dict()
        assert batch[1] == model.recommend(1, n=6, exclude=[4, 5], **options).items.tolist()


@pytest.mark.parametrize("leaning", [{}, {"novelty": 1}, {"diversity": 1}])
def test_a_capped_list_is_as_long_as_it_can_be(leaning):
    model = fitted(lrcore.Popular)
    one_big_group = {item: item if item > 46 else "big" for item in range(N_ITEMS)}
    options = {"groups": one_big_group, "max_per_group": 2, "exclude_seen": False} | leaning
    assert [len(model.recommend(0, n, **options)) for n in (4, 5, 10**9)] == [4, 5, 5]
    assert len(model.recommend(0, candidates=[], **options)) == 0


def test_groups_come_in_every_form():
    model = fitted(lrcore.Popular)
    with_gaps = pd.Series(GENRES).reindex(range(N_ITEMS))
    table = pl.DataFrame({"genre": list(GENRES.values()), "item": list(GENRES)})
    prepared = pickle.loads(pickle.dumps(model.item_groups(GENRES)))
    expected = model.recommend(groups=GENRES, max_per_group=1).to_dict()
    for groups in (
        with_gaps,
        with_gaps.astype("category")[::-1],
        with_gaps.tolist(),
        table,
        prepared,
    ):
        assert model.recommend(groups=groups, max_per_group=1).to_dict() == expected


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_groups_that_are_edited_between_calls_are_read_again(form):
    model, groups = fitted(lrcore.Popular), form(dict.fromkeys(range(N_ITEMS), "all"))
    assert len(model.recommend(0, exclude_seen=False, groups=groups, max_per_group=1)) == 1
    groups[7] = "other"
    assert len(model.recommend(0, exclude_seen=False, groups=groups, max_per_group=1)) == 2


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame])
def test_a_table_of_groups_that_is_edited_between_calls_is_read_again(form):
    model, table = fitted(lrcore.Popular), form({"item": range(N_ITEMS), "kind": ["all"] * N_ITEMS})
    assert len(model.recommend(0, exclude_seen=False, groups=table, max_per_group=1)) == 1
    (table.loc if form is pd.DataFrame else table)[7, "kind"] = "other"
    assert len(model.recommend(0, exclude_seen=False, groups=table, max_per_group=1)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": GENRES}, "go together"),
        ({"max_per_group": 2}, "go together"),
        ({"groups": GENRES, "max_per_group": 0}, "max_per_group"),
        ({"groups": {1: ["a", "b"]}, "max_per_group": 1}, "one label"),
        ({"groups": {"a": 1}, "max_per_group": 1}, "none of the model's items"),
        ({"groups": pd.Series(["a", "b"], [1, 1]), "max_per_group": 1}, "1 two groups"),
        ({"novelty": 1.5}, "novelty"),
        ({"diversity": np.nan}, "diversity"),
    ],
)
def test_impossible_shapes_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(lrcore.Popular).recommend(0, **options)


@every
def test_a_prepared_filter_stays_right_as_the_items_change(cls):
    model, ids = copy.deepcopy(fitted(cls)), [*range(10, 30), "new"]
    with pytest.warns(UserWarning, match="1 of the 21 items in the filter are unknown"):
        prepared = model.item_filter(ids)
    changes = (
        lambda: None,
        lambda: model.update(timed(cls, Ratings([2, 3], ["other", "new"], [5, 5]))),
        lambda: model.forget(items=[0, 12]),
    )
    for change in changes:
        change()
        known = [item for item in model.item_ids_.tolist() if item in ids]
        for name in ("candidates", "exclude"):
            found, expected = (model.recommend(1, 99, **{name: one}) for one in (prepared, known))
            assert_array_equal(found.items, expected.items)
    assert "new" in model.recommend(1, 99, candidates=prepared).items.tolist()


@every
def test_what_is_forgotten_leaves_the_file_and_the_lists(cls, tmp_path):
    users, items = (
        [f"{kind}-{id:03}" for id in ids]
        for kind, ids in (("user", DATA.users), ("item", DATA.items))
    )
    model = cls().fit(timed(cls, Ratings(users, items, DATA.values)))
    model.update(timed(cls, Ratings(["user-new", "user-004"], ["item-001", "item-new"], [5, 4])))
    gone = {"users": ["user-007", "user-new"], "items": ["item-003"]}
    assert model.forget(**gone) is model
    model.save(tmp_path / "model.npz")
    saved = (tmp_path / "model.npz").read_bytes()
    assert b"user-008" in saved
    assert not any(id.encode() in saved for id in gone["users"] + gone["items"])

    model = lrcore.load(tmp_path / "model.npz")
    lists = model.recommend(n=99).to_dict()
    assert len(lists) == N_USERS - 1
    unseen = {f"item-{item:03}" for item in range(N_ITEMS) if item not in history_of(8)}
    assert set(lists["user-008"]) == unseen - {"item-003"} | {"item-new"}
    assert len(model.similar_items("item-001", n=99)) == N_ITEMS - 1
    assert len(model.recommend_new({"item-001": 5}, diversity=0.5)) == 10
    with pytest.raises(lrcore.UnknownIdError):
        model.recommend("user-007")
    model.update(timed(cls, Ratings(["user-007"], ["item-003"], [5])))
    assert len(model.recommend("user-007", n=99)) == N_ITEMS


@every
def test_forgetting_an_item_that_a_user_never_had_keeps_their_order(cls):
    model = copy.deepcopy(fitted(cls))
    before = model.recommend(8, n=12).items.tolist()
    after = model.forget(users=[0], items=before[0]).recommend(8, n=11).items.tolist()
    # Neighbourhoods are found anew from the rows that are left.
    assert len(set(after) & set(before[1:])) >= 9


def test_forgetting_counts_unknown_ids_and_never_empties_a_model():
    model = copy.deepcopy(fitted(lrcore.Baseline))
    with pytest.warns(UserWarning, match="1 of the 2 users in users= are unknown"):
        model.forget(users=[3, "nobody"])
    with pytest.raises(ValueError, match="every item"):
        model.forget(users=[4], items=model.item_ids_)
    assert len(model.user_ids_) == N_USERS - 1
    assert_array_equal(model.predict([[4, 1]]), fitted(lrcore.Baseline).predict([[4, 1]]))


@every
def test_the_product_of_the_vectors_is_the_score(cls):
    model = fitted(cls)
    if not hasattr(model, "item_factors_"):
        with pytest.raises(NotImplementedError, match="no dot product"):
            model.vectors()
        return
    users, items = model.vectors()
    assert_array_equal(items.ids, model.item_ids_)
    scores = (users.matrix @ items.matrix.T).ravel()
    scores = scores.clip(1, 5) if cls.predicts_ratings else scores
    assert_allclose(scores, model.predict(ALL_PAIRS), atol=1e-4)
    assert not np.shares_memory(items.matrix, model.item_factors_)


def test_lists_iterate_and_become_plain_dicts():
    top = fitted(lrcore.Popular).recommend([5, 3], n=2, candidates={5: range(N_ITEMS)})
    first, second = top
    assert first == (5, top.items[0], top.scores[0], 1) and second.rank == 2
    assert top.to_dict() == {5: [first.item, second.item], 3: []}
    assert json.loads(json.dumps(top.to_dict(scores=True)))["5"][str(first.item)] == first.score


def test_lists_serve_as_filters():
    model = fitted(lrcore.Baseline)
    first, both = model.recommend([1, 2], n=2), model.recommend([1, 2], n=4)
    assert_array_equal(
        model.recommend([1, 2], n=2, exclude=first).items, both.items[both.ranks > 2]
    )
    similar = model.similar_items(2, n=5)
    assert set(model.recommend(1, exclude_seen=False, candidates=similar).items) == set(
        similar.items
    )


def test_a_notebook_shows_ids_as_text():
    model = lrcore.Popular().fit([["<b>", "x"], ["$a$", "<script>"]])
    shown = model.recommend()._repr_html_()
    assert "<td>&lt;b&gt;</td><td>&lt;script&gt;</td>" in shown and "<script>" not in shown
