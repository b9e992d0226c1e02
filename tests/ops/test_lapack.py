import numpy as np
import pytest
from numpy.testing import assert_allclose

from lrcore._linalg.krylov import leading_eigenpairs
from lrcore._ops import lapack

pytestmark = pytest.mark.kernels


def semidefinite(size, rank):
    root = np.random.default_rng(size).normal(size=(size, rank)) / np.arange(1, rank + 1) ** 0.5
    return root @ root.T


@pytest.mark.parametrize("size", [1, 7, 600])  # the last is factored in another thread
def test_cholesky_and_its_inverse_match_numpy(size):
    matrix = semidefinite(size, size) + np.eye(size)
    lower = lapack.cholesky(matrix)
    assert_allclose(lower, np.linalg.cholesky(matrix), atol=1e-10)
    assert_allclose(lapack.invert_lower(lower) @ lower, np.eye(size), atol=1e-10)
    assert lapack.cholesky(-matrix) is None


@pytest.mark.parametrize(("size", "rank"), [(5, 0), (9, 4), (600, 70)])
def test_pivoted_cholesky_finds_the_rank(size, rank):
    matrix = semidefinite(size, rank)
    lower, order = lapack.pivoted_cholesky(matrix, 1e-9)
    assert lower.shape == (size, rank) and sorted(order) == list(range(size))
    assert_allclose(lower @ lower.T, matrix[np.ix_(order, order)], atol=1e-9)


@pytest.mark.parametrize("rank", [5, 520])
def test_few_eigenpairs_of_many_match_the_dense_solver(rank):
    matrix = semidefinite(520, rank)
    values, vectors = leading_eigenpairs(matrix, 20)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[:-21:-1], atol=1e-9 * values[0])
    assert_allclose(vectors.T @ matrix @ vectors, np.diag(values), atol=1e-9 * values[0])
    assert_allclose(vectors.T @ vectors, np.eye(20), atol=1e-10)
