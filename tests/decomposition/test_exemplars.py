import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from lrcore import CUR, EMD
from tests.reference.linear import best_error, nonnegative_rows, with_spectrum

stores = pytest.mark.parametrize("store", [np.asarray, sp.csr_array])


@stores
def test_cur_links_its_own_columns_and_rows_optimally(store):
    X = with_spectrum(200, 60, 0.7 ** np.arange(60))
    model = CUR(8).fit(store(X))
    C, R = X[:, model.column_indices_], X[model.row_indices_]
    assert_array_equal(model.transform(store(X)), C)
    assert_allclose(model.linking_, np.linalg.pinv(C) @ X @ np.linalg.pinv(R), rtol=1e-4, atol=1e-4)
    assert_allclose(model.components_, model.linking_ @ R, atol=1e-8)
    assert np.linalg.norm(model.inverse_transform(C) - X) < 4 * best_error(X, 8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [4, 9])
def test_cur_rebuilds_a_matrix_of_low_rank(count, dtype):
    X = with_spectrum(80, 50, [4, 3, 2, 1]).astype(dtype)
    model = CUR(count).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_cur_always_takes_a_column_and_row_that_stand_alone(seed):
    X = np.random.default_rng(0).normal(size=(100, 40))
    X[17, 23] = 1e4
    model = CUR(3, random_state=seed).fit(pd.DataFrame(X).add_prefix("gene"))
    assert "gene23" in model.get_feature_names_out()
    assert 17 in model.row_indices_


@stores
@pytest.mark.parametrize("n_features", [2, 100])
def test_emd_finds_clusters(n_features, store):
    X, y = make_blobs(600, n_features, centers=5, cluster_std=0.2, random_state=3)
    model = EMD(5).fit(store(X))
    assert adjusted_rand_score(y, model.labels_) == 1
    assert_array_equal(model.predict(store(X)), model.labels_)


def test_emd_minimises_its_objective_in_the_exemplars_span():
    X, _ = make_blobs(300, 60, centers=6, cluster_std=3, random_state=0)
    model = EMD(4, n_exemplars=12).fit(X)
    assert_array_equal(model.exemplars_, X[model.exemplar_indices_])
    onto_span = np.linalg.pinv(model.exemplars_) @ model.exemplars_
    assert_allclose(model.components_ @ onto_span, model.components_, atol=1e-9)
    G = model.transform(X)
    assert_allclose(G, nonnegative_rows(X, model.components_), atol=1e-6)
    loss = np.linalg.norm(X - G @ model.components_) ** 2 / 2
    assert loss == pytest.approx(model.loss_history_[-1], rel=2e-3)
    assert (np.diff(model.loss_history_) <= 0).all()


def test_emd_with_three_distinct_points_and_five_clusters():
    X = np.repeat(np.eye(3, 6), 20, axis=0)
    with pytest.warns(UserWarning, match="only 3 of the 5"):
        model = EMD(5).fit(X)
    assert len(model.exemplar_indices_) == 3
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-8)


@pytest.mark.filterwarnings("ignore:only 1 of")
@pytest.mark.parametrize("cls", [CUR, EMD])
def test_a_matrix_of_zeros(cls):
    model = cls(2).fit(np.zeros((10, 5)))
    assert_array_equal(model.inverse_transform(model.transform(np.zeros((3, 5)))), 0)
