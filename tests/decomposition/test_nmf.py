import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import lrcore
from lrcore import NMF
from tests.reference.linear import heat_laplacian, nmf_gradients, nonnegative_rows


def parts(n_rows=150, n_columns=60, noise=0.1, missing=0.0):
    """A matrix of non-negative rank 4 plus noise, and the same with some cells hidden."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 4)) ** 3 @ rng.random((4, n_columns)) ** 3
    X += noise * rng.random(X.shape)
    return X, np.where(rng.random(X.shape) < missing, np.nan, X)


@pytest.mark.parametrize("graph_weight", [0, 2])
@pytest.mark.parametrize("missing", [0, 0.2, 0.7])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_ends_at_a_stationary_point_of_its_objective(store, missing, graph_weight):
    full, X = parts(missing=missing)
    graph = lrcore.knn_graph(full, 5)
    model = NMF(3, graph_weight, missing_weight=0.05, max_iter=5000, tol=0)
    W = model.fit_transform(store(X), graph=graph if graph_weight else None)
    H = model.components_
    value, *gradients = nmf_gradients(X, W, H, graph_weight * heat_laplacian(graph.toarray()), 0.05)
    assert model.loss_history_[-1] == pytest.approx(value, rel=1e-6)
    assert model.reconstruction_err_ == pytest.approx(np.linalg.norm(np.nan_to_num(X - W @ H)))
    assert np.diff(model.loss_history_).max() < 1e-10
    assert_allclose(np.linalg.norm(H, axis=1), 1)
    for factor, gradient in zip((W, H), gradients, strict=True):
        assert_allclose(np.minimum(factor, gradient), 0, atol=2e-3)
    assert_allclose(model.transform(store(X)), W, atol=1e-5)


def test_is_as_good_as_scikit_learn():
    X = load_digits().data
    theirs = decomposition.NMF(10, max_iter=1000, random_state=0).fit(X).reconstruction_err_
    assert NMF(10).fit(X).reconstruction_err_ < 1.005 * theirs


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_start_on_the_truncated_svd_leaves_few_iterations_and_the_true_objective(store):
    X, _ = parts(600, 300)
    model = NMF(3)
    W, H = model.fit_transform(store(X)), model.components_
    theirs = decomposition.NMF(3, max_iter=1000, random_state=0).fit(X).reconstruction_err_
    assert model.n_iter_ < 12
    assert model.loss_history_[-1] == pytest.approx(np.linalg.norm(X - W @ H) ** 2 / 2, rel=1e-4)
    assert model.reconstruction_err_ < 1.001 * theirs


@pytest.mark.parametrize("missing", [0.3, 0.7])
def test_recovers_missing_cells(missing):
    full, X = parts(200, 120, noise=0, missing=missing)
    model = NMF(4)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), full, atol=0.01)


@pytest.mark.parametrize("missing", [0.5, 0.85])
def test_missing_cells_of_real_data_are_filled_no_worse_than_by_means(missing):
    full = load_digits().data[:400]
    X = np.where(np.random.default_rng(0).random(full.shape) < missing, np.nan, full)
    X[0] = np.nan
    model = NMF(10)
    errors = model.inverse_transform(model.fit_transform(X)) - full
    baseline = full - np.nanmean(X, axis=0)
    assert np.linalg.norm(errors[np.isnan(X)]) < np.linalg.norm(baseline[np.isnan(X)])


def test_new_rows_get_their_best_weights():
    _, X = parts(missing=0.2)
    model = NMF(4, missing_weight=0).fit(X[:100])
    expected = nonnegative_rows(X[100:], model.components_)
    assert_allclose(model.transform(X[100:]), expected, atol=1e-6)


def test_new_rows_are_drawn_to_their_neighbours(tmp_path):
    _, X = parts(missing=0.05)
    model = NMF(4, graph_weight=5).fit(X[:100])
    model.save(tmp_path / "model.npz")
    placed = lrcore.load(tmp_path / "model.npz").transform(X[100:])
    assert_array_equal(placed, model.transform(X[100:]))
    free = nonnegative_rows(X[100:], model.components_)
    assert placed.var(axis=0).sum() < 0.7 * free.var(axis=0).sum()
    assert np.corrcoef((placed @ model.components_).ravel(), parts()[0][100:].ravel())[0, 1] > 0.8


@pytest.mark.parametrize("value", [0, np.nan])
def test_empty_rows_and_columns_get_zeros(value):
    X, _ = parts()
    X[3], X[:, 7] = value, value
    model = NMF(6, missing_weight=0)
    assert_array_equal(model.fit_transform(X)[3], 0)
    assert_array_equal(model.components_[:, 7], 0)


@pytest.mark.parametrize("X", [np.zeros((9, 7)), np.ones((9, 7)), np.eye(5)])
def test_degenerate_matrices_are_rebuilt(X):
    model = NMF(5)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=1e-4)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_negative_entry_is_named(store):
    X, _ = parts(missing=0.1)
    X[4, 9] = -0.5
    with pytest.raises(ValueError, match=r"X\[4, 9\] is -0.5"):
        NMF(2).fit(store(X))


def test_a_graph_must_match_and_be_used():
    X, _ = parts()
    with pytest.raises(ValueError, match="does not match"):
        NMF(2, 1).fit(X[:50], graph=lrcore.knn_graph(X))
    with pytest.raises(ValueError, match="graph_weight is 0"):
        NMF(2).fit(X, graph=lrcore.knn_graph(X))


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning):
        assert NMF(4, max_iter=3).fit(parts()[0]).n_iter_ == 3
