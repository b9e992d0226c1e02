import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits

import lrcore
from lrcore._linalg.cg import block_cg
from lrcore._ops.devices import to_device, to_host
from lrcore._ops.graph.solves import fit_observed
from lrcore._ops.products import multiply
from lrcore._ops.pytorch import doors
from tests.neighbors.test_neighbors import curved


def holed(X):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X).astype(X.dtype)


def assert_as_on_the_host(device, model, X, y=None, **options):
    train, new = X[:-40], X[-50:]
    expected = clone(model).fit(train, y, **options)
    found = clone(model).set_params(device=device).fit(train, y, **options)
    tol = (1e-3 if X.dtype == np.float32 else 1e-6) * abs(expected.embedding_).max()
    assert found.alpha_ == expected.alpha_ and found.embedding_.dtype == X.dtype
    assert_allclose(found.embedding_, expected.embedding_, atol=tol)
    assert_allclose(found.loss_history_[-1], expected.loss_history_[-1], rtol=1e-4)
    assert_allclose(found.transform(new), expected.transform(new), atol=tol)
    return found


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, holed])
@pytest.mark.parametrize(("dtype", "options"), [("f4", {}), ("f8", {"alpha": 0, "center": False})])
def test_the_same_model_as_the_core(device, form, dtype, options):
    assert_as_on_the_host(device, lrcore.ManifoldMF(4, **options), form(curved(300, 130, dtype)))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, holed])
def test_rows_that_are_too_large_stream(device, monkeypatch, form):
    X = curved(200, 40)
    monkeypatch.setattr(doors, "free_memory", lambda name: 3 * X.nbytes)
    assert_as_on_the_host(device, lrcore.ManifoldMF(2, 3, alpha=0.1, tol=1e-3), form(X))


def test_labels_a_given_graph_and_wild_cells(device):
    X, y = load_digits(return_X_y=True)
    X = X[:640] + np.random.default_rng(0).normal(0, 0.01, (640, 64))
    graph = lrcore.knn_graph(X[:600], 8)
    assert assert_as_on_the_host(device, lrcore.ManifoldMF(6), X, y[:600], graph=graph).alpha_
    X[[5, -3], 20] = 1e9
    with pytest.warns(UserWarning, match="outweigh"):
        assert_as_on_the_host(device, lrcore.ManifoldMF(6), X)


def test_the_rows_move_once_and_lle_is_refused(device, watch):
    X = curved(900, 200, "f4")
    model = lrcore.ManifoldMF(4, device=device).fit(X)
    assert watch.transfers.count(X.size) == 2  # there, and back as `training_rows_`
    with pytest.raises(ValueError, match="penalty='lle' is not available on device"):
        model.set_params(penalty="lle").fit(X)


def test_conjugate_gradients_solve_the_system(device):
    rng = np.random.default_rng(0)
    root, right = rng.normal(size=(30, 60)), rng.normal(size=(30, 5)) * [1, 0, 1e-3, 1, 1]
    matrix, diagonal, given = to_device((root @ root.T, (root**2).sum(axis=1), right), device)
    found = block_cg(lambda block, out: multiply(matrix, block, out), diagonal, given, 1e-10, 200)
    assert_allclose(root @ root.T @ to_host(found), right, atol=1e-8)


def test_observed_entries_are_fitted_as_by_the_core(device):
    rng = np.random.default_rng(0)
    components = np.linalg.qr(rng.normal(size=(12, 3)))[0].T.copy()
    others = (rng.random(3), rng.normal(size=(20, 3)), rng.random(20))
    arguments = (holed(rng.normal(size=(20, 12))), rng.normal(size=12), components, *others)
    found = to_host(fit_observed(*to_device(arguments, device)))
    for part, expected in zip(found, fit_observed(*arguments), strict=True):
        assert_allclose(part, expected, atol=1e-12)
