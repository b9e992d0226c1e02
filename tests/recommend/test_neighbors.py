import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from bench.data import ratings_split
from lrcore import ItemKNN, Ratings, UserKNN
from lrcore.recommend.parts import neighborhoods
from tests.reference import neighbors as reference

both = pytest.mark.parametrize("cls", [UserKNN, ItemKNN])
SIMILARITIES = ["pearson", "cosine", "adjusted_cosine", "constrained_pearson"]
TEXTBOOK = {"center": "mean", "shrinkage": 0, "damping": 0}


def random_ratings(shape, density, seed=0):
    """Sparse, and dense with NaN. Zero is a rating."""
    rng = np.random.default_rng(seed)
    known = rng.random(shape) < density
    known[0, 0] = True
    values = rng.integers(0, 5, shape).astype(float)
    return sp.coo_array((values[known], known.nonzero()), shape), np.where(known, values, np.nan)


def all_scores(model):
    shape = model._history.shape
    return model._scorer.predict(*np.indices(shape, np.int32).reshape(2, -1)).reshape(shape)


def listed_scores(model):
    top = model.recommend(n=10**6, exclude_seen=False)
    scores = np.full(model._history.shape, np.nan)
    scores[top.users, top.items] = top.scores
    return scores


def baselines_of(model, dense):
    """With the compared side as rows."""
    if model.center == "biases":
        both_biases = model.global_mean_ + model.user_biases_[:, None] + model.item_biases_
        return both_biases if isinstance(model, UserKNN) else both_biases.T
    means = np.ma.masked_invalid(dense).mean(1).filled(np.nanmean(dense))
    return np.broadcast_to(means[:, None], dense.shape)


@both
@pytest.mark.kernels
@pytest.mark.parametrize("similarity", SIMILARITIES)
@given(
    shape=st.tuples(st.integers(1, 36), st.integers(1, 36)),
    density=st.sampled_from([0.08, 0.4, 1]),
    k=st.sampled_from([1, 3, 40]),
    center=st.sampled_from(["biases", "mean"]),
    shrinkage=st.sampled_from([0, 7]),
    damping=st.sampled_from([0, 0.3]),
)
def test_predictions_and_lists_match_the_reference(
    cls, similarity, shape, density, k, center, shrinkage, damping
):
    sparse, dense = random_ratings(shape, density)
    model = cls(k, similarity, center=center, shrinkage=shrinkage, damping=damping).fit(sparse)
    orient = np.asarray if cls is UserKNN else np.transpose
    dense = orient(dense)
    baselines = baselines_of(model, dense)
    found = (
        np.array([model._scorer.neighborhood.similarity.levels(x) for x in range(len(dense))])
        / 32767
    )
    assert_array_equal(found, found.T)
    expected = reference.similarities(dense, baselines, similarity, center, shrinkage)
    assert_allclose(found, expected, atol=1.01 / 32767)
    expected = orient(reference.predictions(dense, baselines, found, k, damping))
    assert_allclose(all_scores(model), expected, atol=2e-5)
    assert_allclose(listed_scores(model), expected, atol=2e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("stored_bytes", [0, 3000])
def test_item_lists_do_not_depend_on_what_is_stored(monkeypatch, stored_bytes):
    sparse, _ = random_ratings((30, 101), 0.3)
    expected = listed_scores(ItemKNN(5).fit(sparse))
    monkeypatch.setattr(neighborhoods, "_STORED_BYTES", stored_bytes)
    monkeypatch.setattr("lrcore._ops.ratings.similarity._WORKING_LEVELS", 1250)
    model = ItemKNN(5).fit(sparse)
    assert_array_equal(listed_scores(model), expected)
    assert model._scorer.stored.levels.nbytes <= stored_bytes


@pytest.mark.kernels
def test_more_candidates_than_sixteen_bits_count():
    values = np.tile([1.0, 3, 5], (70_000, 1))
    values[1:6, 2], values[6:, 0] = 4, 2
    pairs = np.indices(values.shape).reshape(2, -1).T
    asked = (pairs == [0, 2]).all(1)
    model = UserKNN(5, "cosine", **TEXTBOOK).fit(pairs[~asked], values.ravel()[~asked])
    assert_allclose(model.predict([[0, 2]]), 2 + 4 - 8 / 3, rtol=1e-6)


@both
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("center", ["biases", "mean"])
def test_explanations_add_up_to_the_score_less_the_baseline(cls, similarity, center):
    sparse, dense = random_ratings((25, 25), 0.5)
    model = cls(4, similarity, center=center, shrinkage=0).fit(sparse)
    orient = np.asarray if cls is UserKNN else np.transpose
    gains = all_scores(model) - orient(baselines_of(model, orient(dense)))
    explained = [model.explain(3, item, n=99).scores.sum() for item in range(25)]
    assert_allclose(explained, gains[3], atol=1e-5)


@both
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("center", ["biases", "mean"])
def test_a_new_user_with_a_known_history_gets_that_users_list(cls, similarity, center):
    sparse, dense = random_ratings((25, 25), 0.5)
    model = cls(4, similarity, center=center).fit(sparse)
    history = {item: value for item, value in enumerate(dense[2]) if not np.isnan(value)}
    assert_allclose(model.recommend_new(history).scores, model.recommend(2).scores, atol=2e-3)


@pytest.mark.parametrize("options", [{}, TEXTBOOK])
def test_equal_or_single_ratings_correlate_with_nobody(options):
    _, dense = random_ratings((12, 12), 1)
    dense[0], dense[1, 1:] = 3.3, np.nan
    known = ~np.isnan(dense)
    users, items = known.nonzero()
    model = UserKNN(**options).fit(Ratings(users, items, dense[known]))
    assert not any(model._scorer.neighborhood.similarity.levels(user).any() for user in (0, 1))
    model = ItemKNN(**options).fit(Ratings(items, users, dense[known]))
    assert_array_equal(model.similar_items([0, 1]).scores, 0)


@both
@pytest.mark.parametrize("center", ["biases", "mean"])
def test_an_unknown_id_gets_the_mean_and_the_known_bias(cls, center):
    model = cls(center=center).fit(random_ratings((9, 9), 0.6)[0])
    with pytest.warns(UserWarning, match="unknown"):
        found = model.predict([[2, "new"], ["new", 2]]) - model.global_mean_
    assert_allclose(found, [model.user_biases_[2], model.item_biases_[2]])


@both
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_break_no_ties(cls, similarity, scale):
    sparse, _ = random_ratings((30, 30), 0.2)
    scores = [all_scores(cls(2, similarity, **TEXTBOOK).fit(sparse * s)) / s for s in (1, scale)]
    assert_allclose(*scores, atol=1e-3)


@both
def test_an_update_equals_a_fit_on_everything(cls):
    ratings = Ratings.from_sparse(random_ratings((20, 20), 0.5)[0])
    early = ratings.users < 15
    model = cls().fit(ratings[early])
    model.recommend()
    assert_allclose(listed_scores(model.update(ratings[~early])), listed_scores(cls().fit(ratings)))


@both
def test_150000_sparse_rows_need_no_square_array(cls):
    rng = np.random.default_rng(0)
    pairs = (np.repeat(np.arange(150_000), 3), rng.integers(0, 20_000, 450_000))
    matrix = sp.coo_array((rng.integers(1, 6, 450_000), pairs)).tocsr()
    tracemalloc.start()
    model = cls(**TEXTBOOK).fit(matrix if cls is UserKNN else matrix.T)
    top = model.recommend(np.arange(200), n=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(top) == 1000 and peak < 100e6


@both
def test_the_textbook_form_has_the_error_of_surprises_knn_with_means(cls):
    train, test = ratings_split("u1")
    known = test[np.isin(test.items, train.items)]
    rmse = -cls(**TEXTBOOK).fit(train).score(known)
    assert rmse == pytest.approx({UserKNN: 0.9625, ItemKNN: 0.9502}[cls], abs=0.002)


@both
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["u1", "filmtrust"])
def test_defaults_beat_the_baseline(cls, name):
    train, test = ratings_split(name)
    assert cls().fit(train).score(test) > lrcore.Baseline().fit(train).score(test)
