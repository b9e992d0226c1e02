import copy
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from bench.data import ratings_split
from lrcore import BayesianMF, Ratings
from lrcore._ops.ratings.side import USER


@functools.cache
def planted():
    """Rank 3, of uneven activity. Odd users are twice as noisy as even ones."""
    rng = np.random.default_rng(0)
    pattern = lrcore.datasets.make_ratings(500, 200, 20_000, popularity_spread=1)
    users, items = pattern.users, pattern.items
    taste = (rng.normal(0, 0.7, (500, 3))[users] * rng.normal(0, 0.7, (200, 3))[items]).sum(axis=1)
    values = 10 + taste + rng.normal(0, 0.4, 200)[items] + rng.normal(0, 0.35 * (1 + users % 2))
    ratings, held_out = Ratings(users, items, values), rng.random(len(values)) < 0.2
    train = ratings[~held_out]
    return train, ratings[held_out & np.isin(users, train.users) & np.isin(items, train.items)]


@functools.cache
def fitted():
    return BayesianMF(8).fit(planted()[0])


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_planted_structure_is_found_at_any_sufficient_rank():
    train, test = planted()
    error = -fitted().score(test)
    assert error < 0.68 * -lrcore.Baseline().fit(train).score(test)
    assert -BayesianMF(32).fit(train).score(test) < 1.03 * error


def test_error_bars_are_calibrated_and_follow_noise_and_evidence():
    train, test = planted()
    predicted, std = fitted().predict(test, return_std=True)
    assert_array_equal(predicted, fitted().predict(test))
    z = (test.values - predicted) / std
    assert 0.93 < np.mean(np.abs(z) < 1.96) < 0.97
    assert all(0.8 < rms(part) < 1.15 for part in np.array_split(z[np.argsort(std)], 4))
    assert std[test.users % 2 == 1].mean() > 1.3 * std[test.users % 2 == 0].mean()
    busiest = np.bincount(train.users).argmax()
    with pytest.warns(UserWarning, match="unknown"):
        _, std = fitted().predict([[busiest, 0], ["new", 0], ["new", "new"]], return_std=True)
    assert std[0] < std[1] < std[2]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_error_bars_and_fold_in_follow_the_units(scale):
    train, test = planted()
    results = []
    for unit in (1, scale):
        scaled = Ratings(train.users, train.items, train.values.astype(float) * unit)
        model = BayesianMF(4, max_iter=16).fit(scaled)
        new = model.recommend_new({0: 12 * unit, 1: 9 * unit}).scores
        results.append(np.concatenate([*model.predict(test, return_std=True), new]) / unit)
    assert_allclose(*results, rtol=1e-3)


def test_who_rated_what_is_used():
    rng = np.random.default_rng(0)
    # Users mostly rate their own half of the items, and like it. A late user's ratings say nothing.
    same = np.arange(400)[:, None] % 2 == np.arange(60) % 2
    users, items = np.nonzero(rng.random(same.shape) < np.where(same, 0.4, 0.08))
    values = 2 + 2 * same[users, items] + rng.normal(0, 2, len(users))
    model = BayesianMF(4).fit(Ratings(users, items, values))
    for half in (0, 1):
        top = model.recommend_new(dict.fromkeys(range(half, 24, 2), 3.0))
        assert (top.items % 2 == half).all()


def test_the_saved_size_does_not_grow_with_the_sweeps(tmp_path):
    train, test = planted()
    fitted().save(tmp_path / "long")
    BayesianMF(8, max_iter=1).fit(train).save(tmp_path / "short")
    long, short = ((tmp_path / name).stat().st_size for name in ("long", "short"))
    assert long - short < 2000 and long < 8 * len(train) + 3 * 4 * 9 * 700 + 10_000
    loaded = lrcore.load(tmp_path / "long").predict(test, return_std=True)
    assert_array_equal(loaded, fitted().predict(test, return_std=True))


def test_an_update_without_news_changes_nothing():
    train, test = planted()
    model = copy.copy(fitted()).update(train[::7])
    assert_allclose(model.predict(test), fitted().predict(test), atol=1e-5)


def test_an_update_gains_most_of_what_a_new_fit_would():
    train, test = planted()
    late = (train.users % 10 == 0) | (np.random.default_rng(1).random(len(train)) < 0.2)
    model = BayesianMF(8).fit(train[~late])
    before = model.score(test)
    assert model.update(train[late]).score(test) - before > 0.75 * (fitted().score(test) - before)


def test_explanations_add_up_to_the_folded_in_score_less_its_prior():
    model = fitted()
    history = model._history[[3]]
    system = model._priors.system(USER, history, np.array([3]))
    vectors = system.vectors[history.indices].astype(float)
    matrix = system.base + vectors.T * system.weights @ vectors
    from_centre = np.linalg.solve(matrix, system.base @ model._centres[0])
    solution = np.append(*model._priors.solve(USER, history, np.array([3])))
    explained = model.explain(model.user_ids_[3], model.item_ids_[5], n=999).scores.sum()
    assert explained == pytest.approx((solution - from_centre) @ system.vectors[5], abs=1e-3)


def test_ratings_without_structure_are_not_overfitted():
    train, test = planted()
    rng = np.random.default_rng(0)
    train, test = (Ratings(r.users, r.items, rng.normal(size=len(r))) for r in (train, test))
    assert BayesianMF().fit(train).score(test) > lrcore.Baseline().fit(train).score(test) - 0.003


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_defaults_on_u1():
    train, test = ratings_split("u1")
    predicted, std = BayesianMF().fit(train).predict(test, return_std=True)
    assert rms(predicted - test.values) <= 0.889
    assert 0.94 < np.mean(np.abs(predicted - test.values) < 1.96 * std) < 0.96
