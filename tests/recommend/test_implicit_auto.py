"""What ImplicitALS chooses for itself: its rank, and the weight of popularity."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import lrcore
from bench.catalogues import citeulike
from lrcore import ImplicitALS, Popular, Ratings

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown user or item")


def clubs(n_clubs, n_users, everyone=0.0):
    """Each user takes most of one club's 8 items, and a share of them take one more item."""
    rng = np.random.default_rng(0)
    users, places = np.nonzero(rng.random((n_users, 8)) < 0.6)
    fans = np.flatnonzero(rng.random(n_users) < everyone)
    items = np.r_[8 * (users % n_clubs) + places, np.full(len(fans), -1)]
    return lrcore.model_selection.holdout(Ratings(np.r_[users, fans], items), 0.2)


def test_the_rank_stays_low_for_a_few_tastes():
    assert ImplicitALS().fit(clubs(20, 1000)[0]).n_components_ == 64


def test_the_rank_grows_on_a_long_tail():
    clicks = citeulike()
    train, test = lrcore.model_selection.holdout(clicks[clicks.item_codes < 5000], 0.2)
    model = ImplicitALS().fit(train)
    assert model.n_components_ == model.item_factors_.shape[1] >= 256
    assert model.score(test) > 1.15 * ImplicitALS(64).fit(train).score(test)


def test_the_chosen_values_give_as_good_a_model_in_more_sweeps():
    train, test = clubs(30, 500, everyone=0.9)
    model = ImplicitALS().fit(train)
    given = ImplicitALS(
        model.n_components_, model.alpha_, popularity_weight=model.popularity_weight_
    ).fit(train)
    assert model.loss_history_[-1] < 1.01 * given.loss_history_[-1]
    assert model.score(test) > given.score(test) - 0.01 and model.n_iter_ < given.n_iter_


@pytest.mark.parametrize(("counts", "searched"), [(False, False), (True, True)])
def test_only_plain_clicks_on_a_large_catalogue_keep_the_typical_alpha(counts, searched):
    train, _ = clubs(30, 34_000)
    if counts:
        train = train.with_values(1 + np.arange(len(train)) % 3)
    assert (ImplicitALS(32).fit(train).alpha_ != 0.3) == searched


def test_tiny_data_gets_the_rank_that_it_can_bear():
    assert ImplicitALS().fit(sp.eye(7, 5)).n_components_ == 5
    assert ImplicitALS(9).fit(sp.eye(7, 5)).n_components_ == 9


@pytest.mark.parametrize("share", [0.8, 0.99])
def test_an_item_that_almost_everyone_uses_is_listed_first(share):
    train, test = clubs(40, 800, everyone=share)
    model = ImplicitALS().fit(train)
    assert model.score(test) > Popular().fit(train).score(test) + 0.1
    lacking = np.setdiff1d(train.users, train.users[train.items == -1])
    assert (model.recommend(lacking, n=1).items == -1).mean() > 0.9


def test_clicks_without_taste_are_ranked_as_well_as_by_popular():
    clicks = lrcore.datasets.make_ratings(3000, 500, 60_000).with_values(None)
    train, test = lrcore.model_selection.holdout(clicks, 0.2)
    assert ImplicitALS().fit(train).score(test) > Popular().fit(train).score(test) - 1e-3


def test_the_popularity_term_follows_updates():
    train, _ = clubs(10, 200)
    model = ImplicitALS(8, 0.3, popularity_weight=2).fit(train)
    model.update(Ratings(np.arange(150), np.full(150, 999)))
    assert_allclose(model.item_biases_[-1], 2 * 150 / (len(model.user_ids_) - 150 + 1))
    assert model.recommend(199, n=1).items.tolist() == [999]
