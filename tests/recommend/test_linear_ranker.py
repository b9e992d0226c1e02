import copy
import functools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from bench.catalogues import clicks_with_taste
from bench.data import ratings_split
from lrcore import Ratings
from lrcore.recommend.linear_ranker import LinearRanker
from tests.reference.item_models import blended_scores

GIVEN = {
    "alpha": 3, "n_neighbors": 99, "n_components": 4, "blend": 0.6, "blend_decay": 0.3,
    "user_damping": 0.4, "sharpening": 0.2, "source_power": 0.15, "target_power": -0.25,
    "factor_power": 0.1, "prior": 0.05,
}  # fmt: skip


@functools.cache
def fitted():
    train, test = clicks_with_taste(1500, 2000, 15_000)
    return LinearRanker(n_neighbors=30, n_components=32).fit(train), train, test


@pytest.mark.kernels
def test_scores_follow_the_documented_formula():
    clicks = np.random.default_rng(0).random((70, 40)) < np.linspace(0.15, 0.6, 40)
    model = LinearRanker(**GIVEN).fit(sp.csr_array(3.0 * clicks))
    assert model.constants_ == GIVEN
    scores = blended_scores(clicks.astype(float), model.components_, GIVEN)
    assert_allclose(model.predict(sp.csr_array(np.ones((70, 40)))), scores.ravel(), atol=1e-4)
    top = model.recommend_new(np.flatnonzero(clicks[5]), n=40, exclude_seen=False)
    assert_allclose(top.scores, scores[5, top.items], atol=1e-4)
    prior = GIVEN["prior"] * clicks[:, 3].sum() / clicks.sum(axis=0).max()
    assert_allclose(model.explain(5, 3, n=40).scores.sum(), scores[5, 3] - prior, atol=1e-4)


def test_given_constants_are_kept_and_the_chosen_ones_repeat_the_weights():
    model, train, _ = fitted()
    assert (model.n_components_, model.n_neighbors_) == (32, 30)
    again = LinearRanker(**model.constants_).fit(train)
    assert_array_equal(again.weights_.data, model.weights_.data)
    sparse_only = LinearRanker(n_components=0, n_neighbors=10, target_power=-0.123456).fit(train)
    assert sparse_only.components_.shape[1] == 0 and sparse_only.target_power_ == -0.123456
    assert len(sparse_only.recommend(n=2)) == 2 * train.n_users


def test_a_small_update_solves_the_touched_items_and_places_a_new_one():
    model, train, _ = fitted()
    twin = np.argsort(np.bincount(train.items))[-100]
    fans = np.unique(train.users[train.items == twin])
    new = Ratings(fans, [10**6] * len(fans))
    updated = copy.copy(model).update(new)
    both = Ratings(np.r_[train.users, new.users], np.r_[train.items, new.items])
    refitted = LinearRanker(**model.constants_).fit(both)
    touched = np.isin(updated.item_ids_, both.items[np.isin(both.users, fans)])
    assert 1 < touched.sum() < len(touched) / 2
    assert_allclose(*(m.weights_[:, touched].toarray() for m in (updated, refitted)), atol=1e-6)
    assert not (updated.weights_[:-1, ~touched] != model.weights_[:, ~touched[:-1]]).nnz
    vectors = updated.components_[np.isin(updated.item_ids_, [twin, 10**6])]
    assert np.linalg.norm(vectors[0] - vectors[1]) < 0.5 * np.linalg.norm(vectors[0])


@pytest.mark.parametrize("hub", [False, True])
def test_without_taste_it_is_as_good_as_popularity(hub):
    clicks = lrcore.datasets.make_ratings(3000, 300, 30_000)
    users, items = clicks.users, clicks.items
    if hub:
        users, items = np.r_[users, np.arange(2900)], np.r_[items, [999] * 2900]
    train, test = lrcore.model_selection.holdout(Ratings(users, items), 0.2, random_state=0)
    ours, floor = (cls().fit(train).score(test) for cls in (LinearRanker, lrcore.Popular))
    assert ours > 0.995 * floor


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_defaults_beat_ease_on_real_data():
    train, test = ratings_split("u1")
    assert LinearRanker().fit(train).score(test) > lrcore.EASE().fit(train).score(test)
