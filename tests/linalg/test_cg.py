import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from lrcore._linalg.cg import block_cg

pytestmark = pytest.mark.kernels


def system(size, dtype="f8"):
    factor = np.random.default_rng(size).normal(size=(size, size))
    matrix = (np.diag(np.arange(1.0, size + 1)) + factor @ factor.T / 4).astype(dtype)
    return matrix, lambda block, out: np.matmul(matrix, block, out=out)


@given(
    st.integers(1, 70),
    st.integers(1, 19),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([1e-25, 1, 1e25]),
    st.booleans(),
)
def test_matches_a_direct_solve(size, columns, dtype, unit, warm):
    matrix, apply = system(size, dtype)
    right = np.random.default_rng(columns).normal(size=(size, columns))
    right[:, 1::3] = 0
    right[:, 2::3] = right[:, :1]
    tol = 10 * np.finfo(dtype).eps
    given_right = (right * unit).astype(dtype)
    start = np.full_like(given_right, unit) if warm else None
    found = block_cg(apply, matrix.diagonal().copy(), given_right, tol, 500, start)
    assert found.dtype == dtype
    assert_allclose(found / unit, np.linalg.solve(matrix, right), atol=100 * tol)
    assert_array_equal(found[:, 1::3], 0)


def test_a_start_at_the_solution_takes_no_step_and_stopping_short_warns():
    matrix, apply = system(40)
    right, diagonal = np.ones((40, 2)), matrix.diagonal().copy()
    solution = np.linalg.solve(matrix, right)
    assert_array_equal(block_cg(apply, diagonal, right, 1e-9, 0, solution), solution)
    with pytest.warns(ConvergenceWarning, match="2 steps"):
        block_cg(apply, diagonal, right, 1e-9, 2)
