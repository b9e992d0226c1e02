import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_kernels

from lrcore._ops.kernel_tiles import nearest
from lrcore._runtime.threads import threads
from lrcore._solvers.kernel.functions import FeatureMap, NamedKernel
from lrcore._solvers.kmeans import lloyd

pytestmark = pytest.mark.kernels
DTYPES = st.sampled_from([np.dtype("f4"), np.dtype("f8")])


def thinned(rng, shape, density, dtype):
    return (rng.normal(size=shape) * (rng.random(shape) < density)).astype(dtype)


@settings(max_examples=150)
@given(
    st.sampled_from(["rbf", "laplacian", "polynomial", "linear", "cosine"]),
    st.tuples(st.integers(1, 300), st.integers(1, 70), st.sampled_from([1, 2, 7, 33, 209, 450])),
    st.sampled_from([0.03, 0.3, 1]),
    st.tuples(*[st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array])] * 2),
    DTYPES,
    st.integers(1, 5),
)
def test_tiles_match_scikit_learn(name, sizes, density, forms, dtype, degree):
    n, c, p = sizes
    rng = np.random.default_rng(n)
    X, points = thinned(rng, (n, p), density, dtype), thinned(rng, (c, p), density, dtype)
    kernel = NamedKernel(name, 1 / p, 0.5, degree)
    options = {"gamma": 1 / p, "coef0": 0.5, "degree": degree, "filter_params": True}
    expected = pairwise_kernels(X.astype(float), points.astype(float), name, **options)
    with threads():
        found = kernel.matrix(forms[0](X), forms[1](points), dtype)
    assert found.dtype == dtype
    tolerance = 50 * np.finfo(dtype).eps * max(abs(expected).max(), 1)
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)
    diagonal = pairwise_kernels(X.astype(float), metric=name, **options).diagonal()
    np.testing.assert_allclose(kernel.diagonal(forms[0](X)), diagonal, atol=1e-12)


@given(st.integers(1, 9000), st.integers(1, 90), st.booleans(), DTYPES)
def test_scan_gives_features_norms_and_gram(n, c, lower, dtype):
    rng = np.random.default_rng(c)
    X, points = rng.normal(size=(n, 3)).astype(dtype), rng.normal(size=(c, 3)).astype(dtype)
    projection = np.tril(rng.normal(size=(c if lower else 5, c)))
    expected = np.exp(-cdist(X, points, "sqeuclidean")) @ projection.T
    out = np.empty(expected.shape, dtype)
    with threads():
        scan = FeatureMap(NamedKernel("rbf"), points, dtype, projection, lower).scan(X, out, True)
    np.testing.assert_allclose(out, expected, atol=1e-4)
    np.testing.assert_allclose(scan.norms, (expected**2).sum(axis=1), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(scan.gram, expected.T @ expected, atol=1e-4 * n)


@given(st.integers(1, 700), st.integers(1, 60), st.integers(1, 20), DTYPES)
def test_nearest_centre(n, c, p, dtype):
    rng = np.random.default_rng(n)
    X, centers = rng.normal(size=(n, p)).astype(dtype), rng.normal(size=(c, p)).astype(dtype)
    labels, distances = nearest(X, centers)
    expected = cdist(X, centers, "sqeuclidean")
    np.testing.assert_allclose(distances, expected.min(axis=1), atol=1e-4)
    np.testing.assert_allclose(expected[np.arange(n), labels], expected.min(axis=1), atol=1e-4)


def test_lloyd_refills_empty_clusters():
    X = np.repeat([[0.0, 0], [5, 0], [0, 7]], 10, axis=0)
    clusters = lloyd(X, X[:3], 10)
    assert len(set(clusters.labels)) == 3
    assert clusters.inertia == pytest.approx(0)
