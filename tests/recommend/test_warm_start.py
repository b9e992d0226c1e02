import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from lrcore import ALS, ImplicitALS, Ratings

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*unknown user or item"),
    pytest.mark.parametrize("cls", [ALS, ImplicitALS]),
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
    before, cold = cls(16, warm_start=True).fit(EARLY), cls(16).fit(TRAIN)
    warm = copy.copy(before).fit(TRAIN)
    assert warm.alpha_ == before.alpha_ and warm.n_iter_ < cold.n_iter_
    assert warm.score(TEST) > cold.score(TEST) - 0.01
    assert drift(before, warm) < 0.2 < drift(before, cold)


def test_without_the_option_or_shared_items_a_fit_starts_afresh(cls):
    fresh = cls(8).fit(TRAIN).item_factors_
    assert_array_equal(cls(8).fit(EARLY).fit(TRAIN).item_factors_, fresh)
    foreign = Ratings(EARLY.users, EARLY.item_codes, EARLY.values)
    assert_array_equal(cls(8, warm_start=True).fit(foreign).fit(TRAIN).item_factors_, fresh)


@pytest.mark.parametrize("rank", [3, 20])
def test_a_saved_model_starts_a_fit_of_another_rank(cls, rank, tmp_path):
    cls(8, 0.3).fit(TRAIN).save(tmp_path / "model.npz")
    warm = lrcore.load(tmp_path / "model.npz").set_params(warm_start=True, n_components=rank)
    assert warm.fit(EARLY).item_factors_.shape == (EARLY.n_items, rank)
    assert warm.loss_history_[-1] < 1.02 * cls(rank, 0.3).fit(EARLY).loss_history_[-1]


def test_fold_in_repeats_a_warm_fit(cls):
    model = cls(6, 0.3, solver="cholesky", warm_start=True).fit(EARLY).fit(TRAIN)
    mine = TRAIN[TRAIN.users == "u7"]
    again = model.recommend_new(dict(zip(mine.items.tolist(), mine.values, strict=True)))
    assert_allclose(again.scores, model.recommend("u7").scores, atol=0.01)


def test_a_failed_warm_fit_leaves_the_model(cls):
    model = cls(4, warm_start=True).fit(EARLY)
    factors = model.item_factors_.copy()
    with pytest.raises(ValueError, match="graph"):
        model.fit(TRAIN, user_graph=[("x", "y")])
    assert_array_equal(model.item_factors_, factors)
