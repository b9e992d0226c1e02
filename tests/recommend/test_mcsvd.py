import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from bench.data import ratings_split
from lrcore import MCSVD, Baseline, Ratings
from tests.reference import completion as reference

DATA = lrcore.datasets.make_ratings(40, 30, 600, rank=2, noise=0.4, popularity_spread=0.7)
DENSE = np.full((40, 30), np.nan)
DENSE[DATA.users, DATA.items] = DATA.values
MODES = ("alm", "mean", None)


def low_rank(model):
    return model.user_factors_ @ model.item_factors_.T


def biases(model):
    return model.global_mean_ + model.user_biases_[:, None] + model.item_biases_


def test_the_published_form_matches_numpy():
    model = MCSVD(alpha=0, center=False, tol=1e-6).fit(DATA)
    expected, rank = reference.truncated(reference.published_alm(DENSE), 0.99)
    assert model.n_components_ == rank < model.rank_
    assert_allclose(low_rank(model), expected, atol=5e-3)
    assert not biases(model).any()
    for factors in (model.user_factors_, model.item_factors_):
        assert_allclose(factors.T @ factors, np.diag(model.singular_values_), atol=1e-3)


@pytest.mark.parametrize("center", [True, False])
def test_the_default_form_matches_numpy(center):
    model = MCSVD(alpha=2, center=center, tol=1e-5).fit(DATA)
    ridges = Baseline().fit(DATA).alpha_ if center else None
    weights = reference.count_weights(DENSE)
    whole, offsets = reference.penalised(DENSE - model.global_mean_, 2, weights, ridges)
    expected, rank = reference.truncated(whole, 0.99)
    assert model.n_components_ == rank
    assert_allclose(low_rank(model), expected, atol=2e-3)
    assert_allclose(biases(model), offsets + model.global_mean_, atol=2e-3)


def test_without_alpha_the_centred_ratings_are_matched():
    model = MCSVD(alpha=0, energy=1, tol=1e-5).fit(DATA)
    assert_allclose(biases(model), biases(Baseline().fit(DATA)), atol=1e-5)
    assert_allclose(model.predict(DATA), DATA.values, atol=1e-3)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("completion", ["mean", None])
def test_the_other_modes_are_the_svd_of_the_filled_matrix(completion, center):
    model = MCSVD(completion, energy=0.98, center=center).fit(DATA)
    rest = DENSE - (biases(Baseline().fit(DATA)) if center else 0)
    filled = np.where(np.isnan(rest), np.nanmean(rest, axis=0) if completion else 0, rest)
    expected, rank = reference.truncated(filled, 0.98)
    assert model.n_components_ == rank
    assert_allclose(low_rank(model), expected, atol=1e-3)


def test_the_other_modes_stop_at_their_cap_unless_asked():
    data = lrcore.datasets.make_ratings(200, 160, 6000, popularity_spread=0.3)
    assert MCSVD(None).fit(data).n_components_ == 100
    assert MCSVD(None, n_components=120).fit(data).n_components_ == 120


@pytest.mark.parametrize("completion", MODES)
def test_n_components_replaces_energy(completion):
    model = MCSVD(completion, alpha=1, n_components=2).fit(DATA)
    assert model.user_factors_.shape == (40, 2) and model.item_factors_.shape == (30, 2)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("completion", MODES)
def test_solving_known_rows_again_changes_nothing(completion, center, tmp_path):
    MCSVD(completion, 1, 2, center, tol=1e-5).fit(DATA).save(tmp_path / "model.npz")
    model = lrcore.load(tmp_path / "model.npz")
    updated = copy.deepcopy(model).update(DATA[::50])
    assert_allclose(low_rank(updated), low_rank(model), atol=0.02)
    assert_allclose(biases(updated), biases(model), atol=0.02)
    mine = DATA[DATA.users == 3]
    history = dict(zip(mine.items.tolist(), mine.values.tolist(), strict=True))
    assert_allclose(model.recommend_new(history).scores, model.recommend(3).scores, atol=0.02)


@pytest.mark.parametrize("completion", ["alm", None])
def test_an_explanation_adds_up_to_the_score(completion):
    model = MCSVD(completion, 1, 2, center=False, tol=1e-5).fit(DATA)
    assert model.explain(3, 7, n=99).scores.sum() == pytest.approx(low_rank(model)[3, 7], abs=1e-3)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("options", [{"alpha": 0}, {"completion": "mean"}, {"completion": None}])
def test_every_form_takes_new_ids_and_degenerate_data(options, center):
    model = MCSVD(center=center, **options).fit(DATA)
    model.update(Ratings(["new", "new", "3"], ["0", "other", "other"], [5, 4, 4]))
    assert np.isfinite(model.recommend("new").scores).all()
    zeros = sp.csr_array((np.zeros(2), ([0, 1], [0, 1])), shape=(3, 3))
    for matrix in (sp.eye(10), sp.eye(1), sp.csr_array(np.full((4, 3), 2.0)), zeros):
        model.fit(matrix)
        assert np.isfinite(model.recommend_new({0: 1}, exclude_seen=False).scores).all()


def test_without_biases_an_unknown_id_gets_the_mean_rating():
    with pytest.warns(UserWarning, match="unknown"):
        predicted = MCSVD(alpha=2, center=False).fit(DATA).predict([[0, 999], [999, 0]])
    assert_allclose(predicted, DATA.values.mean(), rtol=1e-6)


def test_pure_noise_is_left_to_the_biases():
    rng = np.random.default_rng(0)
    noise = sp.random_array((400, 300), density=0.1, rng=rng, data_sampler=rng.standard_normal)
    assert low_rank(MCSVD().fit(noise)).std() < 0.02


def test_memory_follows_the_ratings_and_not_the_cells():
    rng = np.random.default_rng(0)
    users, items = np.arange(150_000), rng.permutation(150_000)
    model = MCSVD(alpha=50).fit(Ratings(users, items, rng.integers(1, 6, len(users))))
    assert_array_equal(model.recommend(0, n=3).ranks, [1, 2, 3])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "most"), [("u1", 0.925), ("ml-1m", 0.852)])
def test_accuracy_on_movielens(name, most):
    train, test = ratings_split(name)
    assert -MCSVD().fit(train).score(test) <= most


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["ml-latest-small", "filmtrust", "flixster"])
def test_no_worse_than_biases_on_other_sets(name):
    train, test = ratings_split(name)
    assert MCSVD().fit(train).score(test) >= Baseline().fit(train).score(test)


@pytest.mark.parametrize("max_rank", [1, 2, 7])
@pytest.mark.parametrize("alpha", ["auto", 1.0])
def test_a_rank_cap_that_binds_holds_and_converges(max_rank, alpha):
    ratings = lrcore.datasets.make_ratings(300, 200, 15_000, rank=3, noise=0.3)
    model = lrcore.MCSVD(alpha=alpha, max_rank=max_rank, max_iter=500).fit(ratings)
    assert model.rank_ == max_rank
    assert max_rank < model.set_params(n_components=9).fit(ratings).rank_ <= 9
