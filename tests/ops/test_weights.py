import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.manifold._locally_linear import barycenter_kneighbors_graph

import lrcore
from lrcore._ops.csr import as_csr
from lrcore._ops.graph import weights

pytestmark = pytest.mark.kernels


@given(st.integers(3, 60), st.integers(1, 20), st.sampled_from(["f4", "f8"]), st.integers(0, 99))
def test_laplacian_matches_its_definition_and_its_rows_sum_to_zero(n, d, dtype, seed):
    X = np.random.default_rng(seed).normal(size=(n, d)).astype(dtype)
    graph = as_csr(lrcore.knn_graph(X, min(4, n - 1)))
    heat = weights.symmetrize(weights.heat_weights(graph, weights.local_scales(graph)))
    distances = graph.toarray()
    scales = distances.max(axis=1)
    expected = np.exp(-(distances**2) / np.outer(scales, scales)) * (distances > 0)
    expected = np.maximum(expected, expected.T)
    result = weights.laplacian(heat)
    assert result.dtype == dtype
    assert_allclose(result.toarray(), np.diag(expected.sum(axis=1)) - expected, atol=1e-5)
    assert_allclose(result.sum(axis=1), 0, atol=1e-5)


def test_normalised_laplacian_of_a_ring():
    angles = np.arange(20) * np.pi / 10
    graph = as_csr(lrcore.knn_graph(np.c_[np.cos(angles), np.sin(angles)], 2))
    heat = weights.symmetrize(weights.heat_weights(graph, weights.local_scales(graph)))
    spectrum = np.linalg.eigvalsh(weights.laplacian(heat, normalized=True).toarray())
    assert_allclose(spectrum[:5], [0, 0.04894, 0.04894, 0.19098, 0.19098], atol=1e-5)


def test_duplicates_keep_their_edges_with_weight_one():
    X = np.repeat(np.eye(3), 4, axis=0)
    graph = as_csr(lrcore.knn_graph(X, 3))
    assert weights.symmetrize(graph).nnz == 36
    assert_array_equal(weights.heat_weights(graph, weights.local_scales(graph)).data, 1)
    assert_allclose(weights.reconstruction_weights(graph, X).data, 1 / 3)


@pytest.mark.parametrize("form", [np.asarray, lambda X: as_csr(sp.csr_array(X))])
@pytest.mark.parametrize("features", [2, 37])
def test_reconstruction_weights_match_scikit_learn(form, features):
    X = np.random.default_rng(0).normal(size=(80, features))
    X[:, 2:] *= X[:, 2:] > 0
    found = weights.reconstruction_weights(as_csr(lrcore.knn_graph(form(X), 7)), form(X))
    assert_allclose(found.toarray(), barycenter_kneighbors_graph(X, 7).toarray(), atol=1e-9)
