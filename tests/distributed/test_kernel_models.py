import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lrcore import KernelClassifier, KernelRegressor
from lrcore._solvers.kernel import model as solver


@pytest.mark.parametrize("n_landmarks", [100, 800])
def test_rows_on_workers_give_the_local_fit(client, monkeypatch, n_landmarks):
    monkeypatch.setattr(solver, "_SAMPLE_ROWS", 5000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 3))
    y = np.sin(X[:, 0]) * X[:, 1] + 0.3 * rng.normal(size=len(X))
    rows = da.from_array(X, (2500, 3))
    expected = KernelRegressor(n_landmarks, metric="euclidean").fit(X, y).predict(X, True)
    model = KernelRegressor(n_landmarks, metric="euclidean").fit(rows, da.from_array(y, 2500))
    found = model.predict(rows, return_std=True)
    assert all(isinstance(part, da.Array) for part in found)
    assert_allclose(da.compute(*found), expected, atol=0.02)


def test_labels_come_back_as_a_dask_array(client):
    X = np.random.default_rng(0).normal(size=(300, 3))
    rows, labels = da.from_array(X, (100, 3)), np.where(X[:, 0] > 0, "up", "down")
    model, local = KernelClassifier().fit(rows, labels), KernelClassifier().fit(X, labels)
    assert_array_equal(model.predict(rows).compute(), local.predict(X))
    assert_allclose(model.predict_proba(rows).compute(), local.predict_proba(X), atol=1e-9)
