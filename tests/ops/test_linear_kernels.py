import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lrcore._linalg.krylov import largest_eigenpairs
from lrcore._linalg.moments import column_moments
from lrcore._linalg.operators import MatrixOperator
from lrcore._linalg.pivoting import pivoted_rows
from lrcore._ops.csr import as_csr
from lrcore._ops.passes import split_gram
from lrcore._runtime.threads import threads
from lrcore._solvers.nmf.missing import Observations
from lrcore._solvers.nmf.rows import RowProblems
from tests.reference.linear import nonnegative_rows, with_spectrum

pytestmark = pytest.mark.kernels
dtypes = st.sampled_from([np.float32, np.float64])


def stored(X, sparse):
    return as_csr(sp.csr_array(X)) if sparse else X


@given(st.integers(1, 700), st.integers(1, 70), st.integers(1, 40), dtypes, st.booleans())
def test_centred_operator_and_moments(n_rows, n_columns, width, dtype, sparse):
    rng = np.random.default_rng(n_rows)
    X = np.maximum(rng.normal(size=(n_rows, n_columns + 3)), 0).astype(dtype)[:, :n_columns]
    means, variances = column_moments(stored(X, sparse))
    assert_allclose(means, X.mean(axis=0, dtype=float))
    assert_allclose(variances, X.var(axis=0, dtype=float), atol=1e-14)
    operator, centred = MatrixOperator(stored(X, sparse), means), X - means
    right, left = (rng.normal(size=(n, width)).astype(dtype) for n in (n_columns, n_rows))
    atol = 100 * np.finfo(dtype).eps * (n_rows + n_columns)
    assert_allclose(operator.matmat(right), centred @ right, atol=atol)
    assert_allclose(operator.rmatmat(left), centred.T @ left, atol=atol)
    assert_allclose(operator.normal(right), centred.T @ (centred @ right), atol=atol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_full", [0, 3, 50, 131])
def test_the_gram_matrix_of_mostly_empty_columns(n_full, dtype):
    rng = np.random.default_rng(0)
    densities = rng.permutation(np.r_[np.ones(n_full), rng.random(131 - n_full) ** 4 / 10])
    X = (rng.normal(size=(9001, 131)) * (rng.random((9001, 131)) < densities)).astype(dtype)
    X[1] = 1  # a row that the sample misses
    with threads(3):
        product = split_gram(X)
    with threads(1):  # outside, BLAS would use threads of its own
        assert_array_equal(product, split_gram(X))
    assert_allclose(product, X.T @ X.astype(float), atol=1e5 * np.finfo(dtype).eps)


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_products_survive_a_large_offset(sparse, precise):
    rng = np.random.default_rng(0)
    X = (np.maximum(rng.normal(size=(30_000, 40)), 0) + 1e6 * (np.arange(40) < 2)).astype("f")
    means = column_moments(stored(X, sparse)).means
    operator, centred = MatrixOperator(stored(X, sparse), means, precise), X - means
    right, left = (rng.normal(size=(n, 3)).astype("f") for n in X.shape[::-1])
    for actual, expected in (
        (operator.matmat(right), centred @ right),
        (operator.rmatmat(left), centred.T @ left),
        (operator.normal(right), centred.T @ (centred @ right)),
    ):
        assert_allclose(actual, expected, atol=(1e-9 if precise else 1e-4) * abs(expected).max())


@pytest.mark.parametrize("sparse", [False, True])
def test_variances_survive_a_large_offset(sparse):
    X = np.random.default_rng(0).random((500, 3))
    assert_allclose(column_moments(stored(X + 1e9, sparse)).variances, X.var(axis=0), rtol=1e-6)


@given(st.integers(1, 150), st.integers(1, 9), dtypes, st.sampled_from([0, 0.2, 0.6]))
def test_nonnegative_solve_matches_active_sets(n_rows, rank, dtype, missing):
    rng = np.random.default_rng(n_rows)
    X, H = rng.normal(size=(n_rows, 90)), rng.normal(size=(rank, 90))
    X[rng.random(X.shape) < missing] = np.nan
    operator, mask = Observations.of(X.astype(dtype)).weighted(np.zeros(90), 0)
    problems = RowProblems.of(H.T.astype(dtype), operator.matmat(H.T), mask)
    assert_allclose(problems.solve(), nonnegative_rows(X, H), atol=1e-4)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_rows", [40, 3000])
def test_pivots_are_lapacks(n_rows, sparse):
    X = with_spectrum(n_rows, 50, 0.9 ** np.arange(40))
    pivots, basis, coordinates = pivoted_rows(stored(X, sparse), 30)
    assert_array_equal(pivots, la.qr(X.T, mode="r", pivoting=True)[1][:30])
    assert_allclose(basis.T @ basis, np.eye(30), atol=1e-12)
    assert_allclose(coordinates[pivots] @ basis.T, X[pivots], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pivoting_stops_at_the_rank(dtype):
    assert len(pivoted_rows(with_spectrum(900, 30, [5, 2, 1]).astype(dtype), 10).pivots) == 3


@pytest.mark.parametrize(
    "spectrum",
    [
        np.linspace(-2, 1, 900),
        np.r_[np.full(35, 50.0), np.linspace(0, 1, 865)],
        np.r_[3.0, 2.0, np.zeros(898)],
        np.ones(900),
    ],
    ids=["indefinite and flat", "more copies than the block", "low rank", "identity"],
)
def test_lanczos_finds_the_largest_eigenpairs(spectrum):
    rng = np.random.default_rng(0)
    values, vectors = largest_eigenpairs(
        lambda block: spectrum[:, None] * block, 900, np.float64, 40, rng, lambda _: 1e-12
    )
    assert_allclose(values, np.sort(spectrum)[::-1][:40], atol=1e-9)
    assert_allclose(vectors.T @ vectors, np.eye(40), atol=1e-10)
    assert_allclose(spectrum[:, None] * vectors, vectors * values, atol=1e-5)
