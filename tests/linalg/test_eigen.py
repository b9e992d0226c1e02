import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import laplacian

from lrcore._linalg.eigen import smallest_eigenpairs
from lrcore._ops.csr import as_csr
from lrcore._ops.graph.chebyshev import chebyshev_step
from lrcore._ops.graph.sparse_cholesky import plan_cholesky


def ring(size):
    step = sp.eye_array(size, k=1) + sp.eye_array(size, k=1 - size)
    return sp.csr_array(sp.eye_array(size) - (step + step.T) / 2)


def random_laplacian(size, seed=0):
    edges = sp.random_array(
        (size, size), density=6 / size, random_state=np.random.default_rng(seed)
    )
    return sp.csr_array(laplacian(edges + edges.T, normed=True))


def solve(matrix, count):
    values, vectors = smallest_eigenpairs(matrix, count, np.random.default_rng(0))
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-10)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-6 * abs(matrix).max())
    return values


def test_ring_of_twenty():
    assert_allclose(solve(ring(20), 5), [0, 0.04894, 0.04894, 0.19098, 0.19098], atol=1e-5)


@pytest.mark.parametrize(("size", "power"), [(5000, 1), (1000, 2)])
def test_tightly_clustered_double_eigenvalues(size, power):
    expected = (1 - np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2, 3, 3]) / size)) ** power
    matrix = sp.linalg.matrix_power(ring(size), power)
    assert_allclose(solve(matrix, 7), expected, rtol=1e-5, atol=1e-15)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_matches_lapack_at_any_scale(scale):
    matrix = random_laplacian(700)
    expected = np.linalg.eigvalsh(matrix.toarray())[:9]
    assert_allclose(solve(matrix * scale, 9) / scale, expected, atol=1e-9)


@pytest.mark.parametrize("copies", [4, 40])
def test_finds_every_copy_of_a_repeated_eigenvalue(copies):
    piece = random_laplacian(120)
    expected = np.repeat(np.linalg.eigvalsh(piece.toarray()), copies)[:8]
    assert_allclose(solve(sp.block_diag([piece] * copies, "csr"), 8), expected, atol=1e-9)


@pytest.mark.parametrize("value", [0, 3])
def test_multiple_of_the_identity(value):
    assert_allclose(solve(sp.eye_array(400, format="csr") * value, 3), value)


def test_float32_steps_reach_the_accuracy_of_float64():
    matrix = random_laplacian(2000)
    values, vectors = smallest_eigenpairs(matrix, 5, np.random.default_rng(0), tol=1e-12)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-12)


def test_a_few_eigenvalues_far_below_all_others_overflow_nothing():
    diagonal = np.r_[0, 0.01, 0.02, np.linspace(0.999, 1, 3000)]
    assert_allclose(solve(sp.diags_array(diagonal, format="csr"), 3), diagonal[:3], atol=1e-12)


def test_squared_gives_the_least_singular_values():
    rng = np.random.default_rng(0)
    root = sp.csr_array(
        sp.eye_array(600) - sp.random_array((600, 600), density=0.01, random_state=rng)
    )
    values, vectors = smallest_eigenpairs(7 * root, 4, rng, squared=True)
    expected = np.linalg.svdvals(7 * root.toarray())[:-5:-1]
    assert_allclose([values**0.5, np.linalg.norm(7 * root @ vectors, axis=0)], [expected] * 2)


@pytest.mark.kernels
@given(st.integers(1, 300), st.sampled_from([8, 16, 40]), st.sampled_from([np.float32, np.float64]))
def test_chebyshev_step(size, width, dtype):
    rng = np.random.default_rng(size)
    matrix = as_csr(sp.random_array((size, size), density=0.05, random_state=rng), dtype)
    source, current, forcing, previous = rng.normal(size=(4, size, width)).astype(dtype)
    scales = rng.normal(size=width).astype(dtype)
    expected = matrix @ source + 1.5 * current + forcing * scales - previous
    chebyshev_step(matrix, source, 1.5, current, forcing, scales, previous)
    assert_allclose(previous, expected, atol=100 * np.finfo(dtype).eps)


@pytest.mark.kernels
@given(st.integers(1, 500), st.floats(0.5, 12), st.integers(1, 20))
def test_sparse_cholesky_solves(size, per_row, width):
    rng = np.random.default_rng(size)
    root = sp.random_array((size, size), density=min(per_row / size, 1), random_state=rng)
    matrix, sides = as_csr(root.T @ root), rng.normal(size=(size, width))
    solution = plan_cholesky(matrix).factor(matrix, 0.5)(sides.copy())
    assert_allclose(matrix @ solution + 0.5 * solution, sides, atol=1e-10)
