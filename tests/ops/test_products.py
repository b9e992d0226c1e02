import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lrcore._linalg.operators import MatrixOperator
from lrcore._linalg.qr import householder_qr, thin_qr
from lrcore._linalg.svd import block_svd
from lrcore._ops.csr import as_csr, entry_rows
from lrcore._ops.products import cross, gram, multiply, pair_products, sampled_products
from lrcore._runtime.threads import threads

pytestmark = pytest.mark.kernels
sizes = st.integers(1, 130)
dtypes = st.sampled_from([np.float32, np.float64])
layouts = st.sampled_from(
    [np.asarray, np.asfortranarray, lambda a: np.repeat(a, 2, 1)[:, ::2], lambda a: a[::-1]]
)


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_close(actual, expected, dtype):
    assert_allclose(actual, expected, atol=np.finfo(dtype).eps * 2000, rtol=0)


@given(sizes, sizes, st.integers(0, 130), dtypes, layouts, layouts)
def test_dense_products_match_numpy(n, p, k, dtype, first, second):
    a, b = first(normal(n, p, dtype=dtype)), second(normal(p, k, dtype=dtype))
    product = multiply(a, b)
    assert_close(product, a @ b, dtype)
    assert_close(cross(a, product) / n, a.T @ product / n, dtype)
    assert_close(gram(a), a.T @ a, dtype)


@given(sizes, sizes, st.integers(0, 260), dtypes)
def test_sparse_products_match_numpy(n, p, k, dtype):
    sparse = as_csr(sp.random(n, p, 0.2, random_state=n, dtype=dtype))
    left, right = normal(n, k, dtype=dtype), normal(p, k, dtype=dtype)
    assert_close(multiply(sparse, right), sparse @ right, dtype)
    assert_close(multiply(sparse, right, left.copy(), 2), sparse @ right + 2 * left, dtype)
    rows = entry_rows(sparse)
    expected = (left @ right.T)[rows, sparse.indices]
    assert_close(sampled_products(sparse, left, right), expected, dtype)
    assert_close(pair_products(rows, sparse.indices, left, right), expected, dtype)


@pytest.mark.parametrize("shape", [(9000, 70), (1100, 1300)])
def test_tiled_products_have_the_same_bits_at_any_thread_count(shape):
    a = normal(*shape, dtype=np.float32)
    results = []
    for n_jobs in (1, 2, 7):
        with threads(n_jobs):
            results.append(multiply(a, gram(a)))
    assert_allclose(results[0], a @ (a.T @ a), atol=0.1)
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@given(sizes, st.integers(1, 40), st.integers(0, 18), dtypes)
def test_qr_is_orthonormal_at_any_condition(n, k, decades, dtype):
    tall = ((normal(n, k) * np.logspace(0, -decades, k)) @ normal(k, k)).astype(dtype)
    q, r = thin_qr(tall)
    assert_close(q.T @ q, np.eye(min(n, k)), dtype)
    assert_close(q @ r, tall, dtype)


def test_both_qr_methods_agree():
    for ours, theirs in zip(thin_qr(normal(90, 7)), householder_qr(normal(90, 7)), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


def test_block_svd_finds_repeated_values():
    values = np.r_[5, 5, 5, 3, np.full(26, 0.1)]
    matrix = (np.linalg.qr(normal(200, 30))[0] * values) @ np.linalg.qr(normal(60, 30))[0].T
    left, found, right = block_svd(MatrixOperator(matrix), 4, np.random.default_rng(0))
    assert_allclose(found, values[:4])
    assert_allclose(matrix @ right, left * found, atol=1e-8)
