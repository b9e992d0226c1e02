import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.neighbors import radius_neighbors_graph
from sklearn.preprocessing import scale

from bench.data import SHAPES, coil20, shape
from bench.point_sets import KINDS, labelled, point_set
from bench.point_sets import agreement as scored
from lrcore import SpectralClustering, knn_graph, load
from tests.cluster.shapes import generated_shapes

MOONS, MOON = make_moons(600, noise=0.07, random_state=0)


def agreement(X, y, **options):
    return scored(y, SpectralClustering(len(set(y) - {-1}), **options).fit_predict(X))


def test_published_shapes():
    assert np.mean([agreement(*shape(name)) for name in SHAPES]) >= 0.9


def test_generated_shapes():
    assert np.mean([agreement(X, y) for X, y in generated_shapes(100).values()]) >= 0.9


def test_generated_sets():
    assert np.mean([agreement(*point_set(kind, 100)) for kind in KINDS]) >= 0.88


@pytest.mark.parametrize(
    ("name", "least"), [("zigzag_outliers", 0.99), ("ring_outliers", 0.99), ("wdbc", 0.7)]
)
def test_published_sets_with_outliers(name, least):
    assert agreement(*labelled(name)) > least


def test_standardised_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    assert agreement(scale(X), y) >= 0.76  # scikit-learn's, with neighbours


@pytest.mark.parametrize("seed", range(10))
def test_blobs_in_uniform_noise(seed):
    X, y = make_blobs(900, centers=[[0, 0], [7, 0], [3, 7]], random_state=seed)
    noise = np.random.default_rng(seed).uniform(-15, 20, (90, 2))
    assert agreement(np.vstack([X, noise]), np.r_[y, np.full(90, -1)]) > 0.98


def test_gaussians_that_cross_are_told_apart():
    X = np.random.default_rng(0).normal(0, (2, 0.05), (800, 2))
    X[400:] = X[400:] @ [[0.5, 0.87], [-0.87, 0.5]]
    assert agreement(X, np.arange(800) // 400) > 0.9


@pytest.mark.parametrize("wild", [1e6, 1e15])
@pytest.mark.parametrize("kind", ["moons", "pair_and_loner", "table"])
def test_a_wild_cell_changes_nothing(kind, wild):
    X, y = point_set(kind, 0)
    clean, X[0, 0], y[0] = agreement(X, y), wild, -1
    assert agreement(X.astype("f4"), y) > clean - 0.05


def test_columns_in_different_units_are_scaled(tmp_path):
    X = (MOONS * (1e-2, 1e5) + (0, 1.7e9)).astype("f4")
    SpectralClustering(2).fit(X).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert scored(MOON, model.labels_) > 0.99
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert agreement(X, MOON, standardize=False) < 0.7
    assert agreement(*load_wine(return_X_y=True)) > 0.75


def test_columns_are_scaled_only_on_request_where_their_units_agree():
    assert SpectralClustering(2).fit(MOONS).column_scales_ is None
    model = SpectralClustering(2, standardize=True).fit(MOONS)
    np.testing.assert_allclose(model.column_scales_, MOONS.std(axis=0))
    with pytest.raises(TypeError, match="dense"):
        model.fit(sp.csr_array(MOONS))


def test_faint_noise_columns_are_not_magnified():
    X = np.c_[MOONS, np.random.default_rng(0).normal(0, 1e-3, (600, 6))]
    with pytest.warns(UserWarning, match="if their units differ"):
        assert agreement(X, MOON) > 0.99


@pytest.mark.parametrize("kind", ["moons", "needles", "table", "crowds_and_hamlets"])
def test_the_rows_own_graph_gives_the_same_clusters(kind):
    X, y = point_set(kind, 0)
    model = SpectralClustering(y.max() + 1)
    assert scored(model.fit_predict(X), model.fit_predict(X, graph=knn_graph(X))) > 0.99


def test_a_graph_of_other_features_decides():
    X = np.repeat(np.c_[MOONS, np.random.default_rng(0).normal(0, 1, 600)], 12, axis=0)
    model = SpectralClustering(2, n_landmarks=100).fit(X[::12], graph=100 * knn_graph(MOONS))
    assert model.n_landmarks_ == 600 and scored(MOON, model.labels_) > 0.99
    copies = X[:, :2]
    assert scored(MOON.repeat(12), model.fit_predict(copies, graph=knn_graph(copies))) > 0.99


def test_a_graph_with_rows_of_any_length():
    graph = radius_neighbors_graph(np.vstack([MOONS, [[9, 9]]]), 0.2, mode="distance")
    labels = SpectralClustering(2).fit_predict(np.vstack([MOONS, [[9, 9]]]), graph=graph)
    assert scored(MOON, labels[:600]) > 0.99


@pytest.mark.parametrize("count", [1, 2, 7, 49])
def test_the_number_of_clusters_is_found(count):
    centers = [8 * np.array(divmod(cell, 7)) for cell in range(count)]
    X, y = make_blobs(60 * count + 300, centers=centers, random_state=0)
    model = SpectralClustering("auto").fit(X)
    assert model.n_clusters_ == count and scored(y, model.labels_) > 0.98


@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 7, 12, 30])
@pytest.mark.parametrize("n_clusters", ["auto", 2, 3])
@pytest.mark.filterwarnings("ignore:n_neighbors", "ignore:found only")
def test_very_few_rows(n_rows, n_clusters):
    model = SpectralClustering(n_clusters).fit(MOONS[:n_rows])
    assert set(model.labels_) == set(range(model.n_clusters_))
    assert n_clusters == "auto" or model.n_clusters_ == min(n_clusters, n_rows)


@settings(max_examples=40)
@given(
    st.integers(13, 300),
    st.sampled_from([1, 2, 5, 20]),
    st.sampled_from(["normal", "integers", "tails", "clumps"]),
    st.sampled_from([2, 3, 12]),
    st.sampled_from([1, 3, 10]),
    st.sampled_from([np.asarray, np.float32, sp.csr_array]),
)
@pytest.mark.filterwarnings("ignore:n_neighbors", "ignore:found only", "ignore:column")
def test_any_rows_get_the_clusters_asked_for(n, width, kind, count, n_neighbors, form):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, width))
    clumps = 1e-4 * X + 100 * rng.integers(3, size=X.shape)
    X = {"normal": X, "integers": X.round(), "tails": X**-3, "clumps": clumps}[kind]
    model = SpectralClustering(count, n_neighbors=n_neighbors).fit(form(X))
    assert len(set(model.labels_)) == min(count, model.n_landmarks_)
    np.testing.assert_array_equal(model.predict(form(X)), model.labels_)


def test_a_graph_in_very_many_pieces():
    X, y = make_moons(4000, noise=0.05, random_state=0)
    assert agreement(X, y, n_neighbors=1) > 0.99


def test_digits():
    X, y = load_digits(return_X_y=True)
    assert normalized_mutual_info_score(y, SpectralClustering(10).fit_predict(X)) > 0.8


def test_images_of_turning_objects():
    X, y = coil20()
    assert normalized_mutual_info_score(y, SpectralClustering(20).fit_predict(X)) > 0.945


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
    with pytest.warns(UserWarning, match="if their units differ"):  # but they are not scaled
        assert agreement(X, np.array([0, 0, 0, 1, 1, 2])[y]) == 1


def test_float32_points_far_from_the_origin():
    assert agreement((MOONS / 3 + 1000).astype("f4"), MOON) > 0.99


def test_a_given_bandwidth_is_used():
    X = load_digits().data[:500]
    sharp, flat = (SpectralClustering(10, bandwidth=width).fit(X) for width in (0.4, 5))
    assert (sharp.bandwidth_, flat.bandwidth_) == (0.4, 5)
    assert scored(sharp.labels_, flat.labels_) < 0.99


def test_fewer_distinct_points_than_clusters():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        labels = SpectralClustering(5).fit_predict(np.tile(MOONS[:3], (20, 1)))
    assert labels.tolist() == [0, 1, 2] * 20


def test_as_many_neighbours_as_rows():
    with pytest.warns(UserWarning, match="n_neighbors=10 is too large"):
        labels = SpectralClustering(2).fit_predict([[0], [1], [2], [50], [51], [52]])
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]
