import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import lrcore
from lrcore import ALS, MCSVD, ImplicitALS, Ratings

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*unknown user or item"),
    pytest.mark.parametrize("cls", [ALS, ImplicitALS, MCSVD]),
]


def tastes():
    """Text ids, and users who rate what they like, so that rankers have something to learn."""
    rng = np.random.default_rng(0)
    liking = rng.normal(size=(500, 4)) @ rng.normal(size=(4, 200))
    users, items = np.nonzero(liking + rng.normal(size=liking.shape) > 2)
    values = 3 + liking[users, items] + rng.normal(0, 0.3, len(users))
    return Ratings(np.char.mod("u%d", users), np.char.mod("i%d", items), values)


TRAIN, TEST = lrcore.model_selection.holdout(tastes(), 0.2)
# The missing ids sort among the others, so that every later position shifts.
EARLY = TRAIN[(TRAIN.user_codes % 40 > 0) & (TRAIN.item_codes % 40 > 0)]


def drift(before, after):
    moved = after.item_factors_[[after.item_ids_.tolist().index(i) for i in before.item_ids_]]
    return np.linalg.norm(moved - before.item_factors_) / np.linalg.norm(before.item_factors_)


def test_a_warm_fit_is_short_as_good_and_keeps_its_axes(cls):
    before, cold = cls(warm_start=True).fit(EARLY), cls().fit(TRAIN)
    warm = copy.copy(before).fit(TRAIN)
    assert warm.alpha_ == pytest.approx(before.alpha_, rel=0.05)
    assert (
        warm.n_iter_
        < cls(n_components=warm.item_factors_.shape[1], alpha=warm.alpha_).fit(TRAIN).n_iter_
    )
    assert warm.score(TEST) > cold.score(TEST) - 0.01
    assert drift(before, warm) < 0.2


def test_without_the_option_or_shared_items_a_fit_starts_afresh(cls):
    model = cls(n_components=4)
    fresh = clone(model).fit(TRAIN).item_factors_
    assert_array_equal(model.fit(EARLY).fit(TRAIN).item_factors_, fresh)
    model.set_params(warm_start=True).fit(Ratings(EARLY.users, EARLY.item_codes, EARLY.values))
    assert_array_equal(model.fit(TRAIN).item_factors_, fresh)


@pytest.mark.parametrize("rank", [2, 4])
def test_a_saved_model_starts_a_fit_of_another_rank(cls, rank, tmp_path):
    cls(n_components=3).fit(TRAIN).save(tmp_path / "model.npz")
    warm = lrcore.load(tmp_path / "model.npz").set_params(warm_start=True, n_components=rank)
    warm.fit(EARLY).save(tmp_path / "model.npz")
    assert warm.item_factors_.shape == (EARLY.n_items, rank)
    assert warm.score(TEST) > clone(warm).fit(EARLY).score(TEST) - 0.03


def test_fold_in_repeats_a_warm_fit(cls):
    model = cls(n_components=40, tol=1e-5, max_iter=1000, warm_start=True).fit(EARLY).fit(TRAIN)
    mine = TRAIN[TRAIN.users == "u7"]
    again = model.recommend_new(dict(zip(mine.items.tolist(), mine.values, strict=True)))
    assert_allclose(again.scores, model.recommend("u7").scores, atol=0.02)


def test_many_refits_neither_decay_nor_drift(cls):
    model = cls(warm_start=True).fit(TRAIN)
    first = copy.copy(model)
    for _ in range(5):
        model.fit(EARLY).fit(TRAIN)
    assert model.score(TEST) > first.score(TEST) - 0.01 and drift(first, model) < 0.3
