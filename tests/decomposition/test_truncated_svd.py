import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from lrcore import TruncatedSVD
from tests.reference.linear import best_error, with_spectrum


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("store", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (700, 500), (260, 600)])
def test_error_is_the_least_possible(shape, store, center):
    X = with_spectrum(*shape, 1 / np.arange(1, min(shape) + 1)) + 0.002
    centred = X - X.mean(axis=0) * center
    model = TruncatedSVD(7, center=center)
    scores = model.fit_transform(store(X))
    error = np.linalg.norm(model.inverse_transform(scores) - X)
    assert error == pytest.approx(best_error(centred, 7), rel=1e-5)
    assert_allclose(model.singular_values_, np.linalg.svdvals(centred)[:7], rtol=1e-5)
    assert_allclose(model.components_ @ model.components_.T, np.eye(7), atol=1e-5)
    assert_allclose(model.transform(store(X)), scores, atol=1e-6)
    assert_allclose(model.explained_variance_, scores.var(axis=0, dtype=float), rtol=1e-4)


def test_centring_gives_pca():
    X = with_spectrum(200, 30, 0.8 ** np.arange(30)) + 5
    ours, theirs = TruncatedSVD(4, center=True).fit(X), PCA(4, svd_solver="full").fit(X)
    assert_allclose(ours.components_, theirs.components_, atol=1e-7)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@pytest.mark.parametrize(("dtype", "smallest"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("shape", [(400, 60), (60, 400), (600, 500)])
def test_small_singular_values_survive_squaring(shape, dtype, smallest):
    values = np.geomspace(1, smallest, 8)
    model = TruncatedSVD(8).fit(with_spectrum(*shape, values).astype(dtype))
    assert_allclose(model.singular_values_, values, rtol=1e-2)


def test_centring_float32_far_from_the_origin():
    X = (with_spectrum(500, 60, 10 * 0.7 ** np.arange(60)) + 1000).astype(np.float32)
    expected = np.linalg.svdvals(X - X.mean(axis=0, dtype=float))[:4]
    assert_allclose(TruncatedSVD(4, center=True).fit(X).singular_values_, expected, rtol=1e-3)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("spread", [0, 1e3, 1e5, 3e8], ids=["constant", "minutes", "day", "years"])
@pytest.mark.parametrize("shape", [(3000, 6), (900, 600), (60, 400)])
def test_a_float32_column_of_epochs_gives_what_float64_does(shape, spread, store):
    X = with_spectrum(*shape, 100 * 0.8 ** np.arange(min(shape))).astype(np.float32)
    X[:, 2] = 1.7e9 + np.linspace(0, spread, shape[0])
    exact = PCA(4, svd_solver="full")
    expected = exact.fit_transform(X.astype(np.float64))
    model = TruncatedSVD(4, center=True).fit(store(X))
    assert model.components_.dtype == np.float32
    assert_allclose(model.singular_values_, exact.singular_values_, rtol=1e-4)
    assert_allclose(model.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=1e-3)
    for rows in (slice(None), slice(5, 6)):
        errors = model.transform(store(X[rows])) - expected[rows]
        assert_allclose(errors / expected.std(axis=0), 0, atol=0.02)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_extreme_units(scale):
    X = (with_spectrum(300, 200, [3, 2, 1]) * scale).astype(np.float32)
    assert_allclose(TruncatedSVD(2).fit(X).singular_values_ / scale, [3, 2], rtol=1e-5)


@pytest.mark.parametrize("X", [np.zeros((300, 200)), np.ones((200, 300)), sp.csr_array((200, 300))])
def test_rank_above_the_datas(X):
    model = TruncatedSVD(5).fit(X)
    assert_allclose(model.singular_values_[1:], 0, atol=1e-10)
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-10)


def test_rank_is_clamped():
    with pytest.warns(UserWarning, match="using 3"):
        assert TruncatedSVD(5).fit_transform(np.eye(3, 7)).shape == (3, 3)
