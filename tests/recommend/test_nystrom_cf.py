import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist

from bench.data import ratings_split
from lrcore import Baseline, NystromCF, Ratings
from lrcore._ops.csr import as_csr, transpose
from lrcore._solvers.mahalanobis import coordinates, whitening_directions
from lrcore.datasets import make_ratings

DATA = make_ratings(200, 80, 7000, random_state=0)
pytestmark = pytest.mark.filterwarnings("ignore:.*unknown user or item")


def test_coordinates_give_the_mahalanobis_distance_between_signals():
    rng = np.random.default_rng(0)
    R = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 50)) * (rng.random((20, 50)) < 0.7)
    rows = as_csr(sp.csr_array(R), np.float32)
    found = coordinates(rows, whitening_directions(rows, transpose(rows), 3, 1.0, rng))
    damped = R / ((R != 0).sum(axis=1)[:, None] + 10) ** 0.5 / ((R != 0).sum(axis=0) + 10) ** 0.25
    values, vectors = np.linalg.eigh(damped.T @ damped)
    ridge, values, vectors = values[-4], values[-3:], vectors[:, -3:]
    covariance = vectors * (values - ridge) @ vectors.T + ridge * np.eye(50)
    signal = damped @ vectors * (1 - ridge / values) @ vectors.T
    expected = pdist(signal, "mahalanobis", VI=np.linalg.inv(covariance))
    np.testing.assert_allclose(pdist(found), expected, atol=1e-3)
    assert expected.max() > 3 * expected.min()


def test_each_item_is_a_ridge_regression_on_the_features():
    model = NystromCF(8, alpha=2).fit(DATA)
    column = DATA.to_sparse().tocsc()[:, [5]].tocoo()
    design = np.c_[model.user_factors_[column.row], np.ones(column.nnz)]
    targets = column.data - model.global_mean_ - model.user_biases_[column.row]
    ridges = np.diag([2] * 8 + [Baseline().fit(DATA).alpha_[1]])
    expected = np.linalg.solve(design.T @ design + ridges, design.T @ targets)
    found = np.append(model.item_factors_[5], model.item_biases_[5])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_item_side_is_the_user_side_of_the_transpose():
    swapped = Ratings(DATA.items, DATA.users, DATA.values)
    expected = NystromCF(alpha=2).fit(swapped).predict(swapped)
    np.testing.assert_allclose(NystromCF(side="item", alpha=2).fit(DATA).predict(DATA), expected)


@pytest.mark.parametrize("side", ["user", "item"])
def test_a_known_history_folds_in_to_its_user(side):
    model, mine = NystromCF(side=side, alpha=2).fit(DATA), DATA[DATA.users == DATA.users[0]]
    expected = model.recommend(DATA.users[0])
    found = model.recommend_new(dict(zip(mine.items, mine.values, strict=True)))
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-3)


@pytest.mark.parametrize("side", ["user", "item"])
def test_update_takes_new_users_and_items(side):
    model = NystromCF(side=side, alpha=2).fit(DATA)
    users = np.r_[[1000] * 30, model.user_ids_[:30]]
    model.update(Ratings(users, np.r_[model.item_ids_[:30], [1000] * 30], np.full(60, 5.0)))
    assert model.predict([[1000, 1000]])[0] > 4.5


@pytest.mark.parametrize(
    ("sampling", "method"), [("adaptive", "standard"), ("greedy", "randomized")]
)
def test_nystrom_options_are_passed_on(sampling, method):
    model = NystromCF(8, alpha=2, n_landmarks=20, sampling=sampling, method=method).fit(DATA)
    used = model.nystrom_
    assert (used.sampling_, used.method, used.n_landmarks_) == (sampling, method, 20)


def test_noise_leaves_only_the_biases():
    noise = Ratings(DATA.users, DATA.items, np.random.default_rng(0).normal(3, 1, len(DATA)))
    expected = Baseline().fit(noise).predict(noise)
    np.testing.assert_allclose(NystromCF().fit(noise).predict(noise), expected, atol=0.01)


@pytest.mark.parametrize("side", ["user", "item"])
def test_rmse_on_u1(side):
    train, test = ratings_split("u1")
    assert -NystromCF(side=side).fit(train).score(test) <= 0.935


@pytest.mark.filterwarnings("ignore:.*repeat")
@pytest.mark.parametrize("name", ["filmtrust", "flixster", "ml-latest-small"])
def test_no_worse_than_the_biases(name):
    train, test = ratings_split(name)
    assert NystromCF().fit(train).score(test) >= Baseline().fit(train).score(test) - 1e-5
