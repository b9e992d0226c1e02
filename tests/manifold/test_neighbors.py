import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise_distances

import lrcore

pytestmark = pytest.mark.kernels


@given(
    st.integers(8, 1100),
    st.integers(2, 70),
    st.sampled_from(["f4", "f8"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_quick(n, d, dtype, sparse, new, metric):
    X = np.random.default_rng(n).normal(size=(n, d)).astype(dtype)
    Q = X[: n // 3] + 1 if new else None
    G = lrcore.knn_graph(sp.csr_array(X) if sparse else X, 7, queries=Q, metric=metric)
    D = pairwise_distances(Q if new else X, X, metric=metric)
    if not new:
        np.fill_diagonal(D, np.inf)
    assert_allclose(G.data.reshape(-1, 7), np.sort(D)[:, :7], atol=1e-4)
