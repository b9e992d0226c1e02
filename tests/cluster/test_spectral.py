import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from bench.data import SHAPES, shape
from lrcore import SpectralClustering
from tests.cluster.shapes import generated_shapes

MOONS, MOON = make_moons(600, noise=0.07, random_state=0)


def agreement(X, y, **options):
    return adjusted_rand_score(y, SpectralClustering(len(set(y)), **options).fit_predict(X))


def test_published_shapes():
    assert np.mean([agreement(*shape(name)) for name in SHAPES]) >= 0.9


def test_generated_shapes():
    assert np.mean([agreement(X, y) for X, y in generated_shapes(100).values()]) >= 0.9


def test_digits():
    X, y = load_digits(return_X_y=True)
    assert normalized_mutual_info_score(y, SpectralClustering(10).fit_predict(X)) > 0.8


def test_rows_beyond_the_landmarks_are_labelled_as_predict_labels_them():
    X, y = make_moons(30_000, noise=0.07, random_state=1)
    model = SpectralClustering(2, n_landmarks=1000).fit(X)
    assert model.landmarks_.shape == (1000, 2)
    assert adjusted_rand_score(y, model.labels_) > 0.99
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert adjusted_rand_score(MOON, model.predict(MOONS)) > 0.99


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
def test_repeated_rows_do_not_break_the_graph(form):
    X, y = np.repeat(MOONS, 15, axis=0), np.repeat(MOON, 15)
    model = SpectralClustering(2).fit(form(X))
    assert model.n_landmarks_ == 600
    assert adjusted_rand_score(y, model.labels_) > 0.99
    np.testing.assert_array_equal(model.predict(form(X)), model.labels_)


@pytest.mark.parametrize(("count", "spread"), [(1, 0), (2, 0.01), (30, 20)])
def test_outliers_get_no_cluster_of_their_own(count, spread):
    outliers = np.random.default_rng(0).normal(9, spread, (count, 2))
    labels = SpectralClustering(2).fit_predict(np.vstack([MOONS, outliers]))
    assert adjusted_rand_score(MOON, labels[:600]) > 0.98


def test_a_stray_clump_gets_no_cluster_of_its_own():
    X, y = make_moons(4000, noise=0.08, random_state=0)
    clump = np.random.default_rng(0).normal(4, 0.01, (14, 2))
    assert (
        adjusted_rand_score(y, SpectralClustering(2).fit_predict(np.vstack([X, clump]))[:4000])
        > 0.98
    )


def test_a_small_separate_cluster_is_kept():
    X, y = make_blobs([1000, 20], centers=[[0, 0], [15, 0]], random_state=0)
    assert agreement(X, y) == 1


def test_the_closest_pieces_are_joined():
    X, y = make_blobs(600, centers=[[x, 0] for x in (0, 15, 30, 100, 115, 200)], random_state=0)
    assert agreement(X, np.array([0, 0, 0, 1, 1, 2])[y]) == 1


def test_float32_points_far_from_the_origin():
    assert agreement((MOONS / 3 + 1000).astype("f4"), MOON) > 0.99


def test_a_given_bandwidth_is_used():
    X, y = generated_shapes(0)["spirals"]
    assert agreement(X, y, bandwidth=0.4) > 0.99 > agreement(X, y, bandwidth=5)


def test_fewer_distinct_points_than_clusters():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        labels = SpectralClustering(5).fit_predict(np.tile(MOONS[:3], (20, 1)))
    assert labels.tolist() == [0, 1, 2] * 20


def test_as_many_neighbours_as_rows():
    with pytest.warns(UserWarning, match="n_neighbors=10 is too large"):
        labels = SpectralClustering(2).fit_predict([[0], [1], [2], [50], [51], [52]])
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]
