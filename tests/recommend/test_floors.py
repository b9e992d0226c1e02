import numpy as np
import pytest
from numpy.testing import assert_allclose

import lrcore
from bench.data import ratings_split


@pytest.mark.kernels
def test_baseline_solves_its_ridge_problem():
    ratings = lrcore.datasets.make_ratings(40, 30, 400, random_state=0)
    model = lrcore.Baseline(alpha=3, tol=1e-9).fit(ratings)
    users, items = np.eye(ratings.n_users), np.eye(ratings.n_items)
    design = np.c_[np.ones(len(ratings)), users[ratings.user_codes], items[ratings.item_codes]]
    ridge = np.diag(np.r_[0, np.full(design.shape[1] - 1, 3)])
    expected = np.linalg.solve(design.T @ design + ridge, design.T @ ratings.values)
    found = np.r_[model.global_mean_, model.user_biases_, model.item_biases_]
    assert_allclose(found, expected, atol=1e-6)


def test_auto_ridges_are_noise_over_bias_variance():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(2000 * 2000, 40_000, replace=False), 2000)
    values = rng.normal(0, 0.5, 2000)[users] + rng.normal(0, 1, 2000)[items]
    model = lrcore.Baseline().fit(lrcore.Ratings(users, items, rng.normal(values, 1)))
    assert_allclose(model.alpha_, [4, 1], rtol=0.15)


@pytest.mark.filterwarnings("ignore:.*unknown")
def test_baseline_on_movielens():
    train, test = ratings_split("u1")
    assert -lrcore.Baseline().fit(train).score(test) < 0.956
