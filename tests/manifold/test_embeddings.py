import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

import lrcore
from lrcore import LLE, Isomap, LaplacianEigenmaps
from lrcore._ops.csr import as_csr
from lrcore._runtime.backend import kernels
from tests.reference.linear import heat_laplacian

every = pytest.mark.parametrize("cls", [LaplacianEigenmaps, LLE, Isomap])
ROLL, ALONG = make_swiss_roll(1000, random_state=0)
CLOUD = np.random.default_rng(0).normal(size=(500, 12)) * np.linspace(1, 2, 12)
both_sets = pytest.mark.parametrize("X", [ROLL, CLOUD], ids=["roll", "cloud"])


def order_kept(coordinate, truth):
    return abs(spearmanr(coordinate, truth).statistic)


@both_sets
def test_eigenmaps_solve_the_generalised_problem(X):
    laplacian = heat_laplacian(lrcore.knn_graph(X, 10).toarray())
    values, vectors = la.eigh(laplacian, np.diag(laplacian.diagonal()), subset_by_index=(1, 3))
    model = LaplacianEigenmaps(3).fit(X)
    assert_allclose(model.eigenvalues_, values, rtol=1e-8)
    assert_allclose(np.abs(model.embedding_), np.abs(vectors), atol=1e-6)


def test_eigenmaps_with_a_fixed_bandwidth():
    weights = LaplacianEigenmaps(bandwidth=2).fit(ROLL).affinity_matrix_.tocoo()
    distances = np.linalg.norm(ROLL[weights.row] - ROLL[weights.col], axis=1)
    assert_allclose(weights.data, np.exp(-(distances**2) / 8))


@both_sets
@pytest.mark.parametrize("reg", [1e-3, "auto"])
def test_lle_matches_scikit_learn(X, reg):
    ours = LLE(reg=reg).fit(X[50:])
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=10, reg=ours.reg_, eigen_solver="dense")
    theirs.fit(X[50:])
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-4)
    assert_allclose(np.abs(ours.transform(X[:50])), np.abs(theirs.transform(X[:50])), atol=1e-5)


def test_lle_keeps_the_least_ridge_on_a_sheet():
    assert LLE().fit(ROLL).reg_ == 1e-3


def test_lle_finds_the_coordinates_of_a_surface_of_many_dimensions():
    rng = np.random.default_rng(0)
    hidden = rng.uniform(-1, 1, (2000, 9))
    X = np.tanh(hidden @ rng.normal(size=(9, 30)) / 3)

    def unexplained(model):
        return np.linalg.lstsq(hidden, model.fit_transform(X))[1]

    assert unexplained(LLE()).max() < 0.2
    assert unexplained(LLE(reg=1e-3)).min() > 0.5


@both_sets
def test_isomap_matches_scikit_learn(X):
    theirs, ours = manifold.Isomap(n_neighbors=10).fit(X[50:]), Isomap().fit(X[50:])
    assert_allclose(np.abs(ours.embedding_), np.abs(theirs.embedding_), atol=1e-4)
    assert_allclose(np.abs(ours.transform(X[:50])), np.abs(theirs.transform(X[:50])), atol=1e-4)


def test_landmarks_come_close_to_exact_isomap():
    model = Isomap(n_landmarks=60).fit(ROLL)
    assert model.geodesics_.shape == (1000, 60)
    assert procrustes(model.embedding_, Isomap().fit_transform(ROLL))[2] < 1e-3


@pytest.mark.kernels
@given(st.integers(2, 300), st.integers(1, 40), st.sampled_from([np.float32, np.float64]))
def test_shortest_paths_match_scipy(size, n_sources, dtype):
    rng = np.random.default_rng(size)
    if size % 2:
        edges = sp.random_array((size, size), density=min(2 / size, 1), random_state=rng)
    else:  # a long shuffled band, on which sweeps give up
        size, order = 10 * size, rng.permutation(10 * size)
        band = sp.diags_array([rng.random(size - k) ** 4 for k in (1, 2, 3)], offsets=(1, 2, 3))
        edges = band.tocsr()[order][:, order]
    graph, sources = as_csr(edges + edges.T, dtype), rng.integers(size, size=n_sources, dtype="i4")
    lengths = np.empty((size, n_sources), dtype)
    kernels.shortest_paths(graph, sources, np.arange(size, dtype="i4"), lengths)
    assert_allclose(lengths.T, dijkstra(graph, indices=sources), rtol=1e-5)


@every
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unrolls_a_large_roll_and_places_new_rows(cls, dtype):
    X, along = make_swiss_roll(6000, random_state=1)
    model = cls().fit(X.astype(dtype))
    assert order_kept(model.embedding_[:, 0], along) > 0.99
    assert order_kept(model.transform(ROLL)[:, 0], ALONG) > 0.99


@every
def test_each_piece_is_embedded_and_set_apart(cls):
    stray = ROLL[:12] / 10 - 500
    X = np.vstack([ROLL, ROLL + 1000, stray])
    model = cls().fit(X)
    assert_array_equal(model.piece_labels_, np.repeat([0, 1, 2], [1000, 1000, 12]))
    pieces = np.split(model.embedding_, [1000, 2000])
    for piece in pieces[:2]:
        assert procrustes(piece, cls().fit_transform(ROLL))[2] < 1e-6
    for a, b in ((0, 1), (0, 2), (1, 2)):
        assert cdist(pieces[a], pieces[b]).min() > pdist(pieces[a]).max() / 2
    nearest = cdist(model.transform(X[::50] + 0.01), model.embedding_).argmin(axis=1)
    assert_array_equal(model.piece_labels_[nearest], model.piece_labels_[::50])


@every
def test_a_row_between_two_pieces_joins_the_nearer(cls):
    line = np.arange(30.0)[:, None]
    model = cls(1, 3).fit(np.vstack([line, line + 40]))
    nearest = cdist(model.transform([[34.4], [34.6]]), model.embedding_).argmin(axis=1)
    assert_array_equal(model.piece_labels_[nearest], [0, 1])


@every
@pytest.mark.parametrize("given_graph", [False, True])
def test_copies_of_rows_change_nothing(cls, given_graph):
    copies = np.r_[np.arange(1000), np.full(40, 7), np.arange(300)]
    graph = lrcore.knn_graph(ROLL[copies], 10) if given_graph else None
    expected = cls().fit_transform(ROLL)[copies]
    assert_allclose(cls().fit_transform(ROLL[copies], graph=graph), expected, atol=1e-6)


@every
def test_a_far_outlier_leaves_the_rest_unrolled(cls):
    embedding = cls().fit_transform(np.vstack([ROLL, [[0, 0, 300]]]))
    assert max(order_kept(axis, ALONG) for axis in embedding[:1000].T) > 0.9
    assert np.abs(embedding).max() < 100 * np.abs(embedding[:1000]).max()


@every
@pytest.mark.parametrize("wild", [[1e12], 1e6 * np.arange(1, 6), np.full(15, -9999)])
def test_wild_cells_leave_the_other_rows_as_they_were(cls, wild):
    X = ROLL.astype("f4")
    clean = cls().fit_transform(X[len(wild) :])
    X[: len(wild), 2] = wild
    model = cls().fit(X)
    assert procrustes(clean, model.embedding_[len(wild) :])[2] < 1e-4
    assert np.isfinite(model.transform(X[:20] + 1)).all()


@every
def test_float32_rows_far_from_the_origin(cls):
    X = np.c_[ROLL + 1000, np.full(len(ROLL), 1.7e9)].astype("f4")
    expected = cls().fit_transform(X[:, :3].astype(float) - 1000)
    assert procrustes(expected, cls().fit_transform(X))[2] < 1e-3


@every
def test_columns_in_very_different_units_are_pointed_out(cls):
    with pytest.warns(UserWarning, match="column 1 of X varies"):
        cls().fit(ROLL * (1, 1e4, 1))


@every
def test_a_given_graph_is_used_and_must_match(cls):
    graph = lrcore.knn_graph(CLOUD, 7)
    assert_array_equal(cls().fit_transform(CLOUD, graph=graph), cls(2, 7).fit_transform(CLOUD))
    with pytest.raises(ValueError, match="does not match"):
        cls().fit(CLOUD[:100], graph=graph)


@every
def test_rows_without_edges_are_pieces_of_their_own(cls):
    graph = sp.block_diag([lrcore.knn_graph(CLOUD[:60], 8), sp.csr_array((2, 2))], "csr")
    model = cls().fit(CLOUD[:62], graph=graph)
    assert pdist(model.embedding_[-3:]).min() > 0
    assert np.isfinite(model.transform(CLOUD[60:70] + 0.01)).all()


@every
def test_sparse_rows_agree_with_dense_ones(cls):
    X = np.maximum(CLOUD, 0)
    dense, sparse = cls().fit(X[50:]), cls().fit(sp.csr_array(X[50:]))
    assert_allclose(sparse.transform(X[:50]), dense.transform(X[:50]), atol=1e-5)
