import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lrcore._ops.csr import as_csr, resized, row_range
from lrcore._ops.ratings.row_solves import (
    RowSystem,
    entry_contributions,
    refine_rows,
    solve_rows,
    weighted_squares,
)
from tests.reference import least_squares as reference

pytestmark = pytest.mark.kernels
OPTIONS = st.sets(
    st.sampled_from(
        ["offsets", "weights", "ridge_shape", "base", "pulls", "confidence", "bias_ridge"]
    )
)


def random_system(n_rows, size, options, n_columns=150):
    rng = np.random.default_rng(size)
    stored = rng.random((n_rows, n_columns)) < np.linspace(1, 0, n_rows)[:, None] ** 2
    rows = as_csr(sp.csr_array(stored * rng.uniform(1, 5, stored.shape)), np.float32)
    root = rng.normal(size=(size, size))
    choices = {
        "offsets": rng.normal(size=n_columns),
        "weights": rng.random(rows.nnz),
        "ridge_shape": rng.uniform(0.5, 2, size),
        "base": root @ root.T / max(size, 1),
        "pulls": rng.normal(size=(n_rows, size + ("bias_ridge" in options))),
        "confidence": 0.7,
        "bias_ridge": 2.5,
    }
    vectors, ridges = rng.normal(size=(n_columns, size)), rng.uniform(1, 3, n_rows)
    return RowSystem(rows, vectors, ridges, **{name: choices[name] for name in options})


@given(st.integers(1, 9), st.integers(0, 70), OPTIONS)
def test_cholesky_matches_numpy(n_rows, size, options):
    system = random_system(n_rows, size, options)
    assert_allclose(solve_rows(system), reference.solve_rows(system), rtol=1e-3, atol=2e-4)


@given(st.integers(1, 9), st.sampled_from([16, 48, 80]), OPTIONS)
def test_conjugate_gradients_reach_the_same_solution(n_rows, size, options):
    system = random_system(n_rows, size, options)
    if system.base is not None:
        system = system._replace(base=np.diag(np.diag(system.base)))
    start = np.ones((n_rows, size)), np.zeros(n_rows)
    factors, biases, misfit = refine_rows(system, np.ones(size), *start, 200, tolerance=1e-6)
    expected = reference.solve_rows(system)
    assert_allclose(np.c_[factors, biases][:, : expected.shape[1]], expected, atol=2e-3)
    *_, direct = refine_rows(system, np.ones(size), factors, biases, 0)
    *_, at_start = refine_rows(system, np.ones(size), *start, 0)
    assert_allclose(misfit, direct, atol=1e-4 * abs(at_start) + 1e-2)


@given(st.integers(1, 40), OPTIONS)
def test_contributions_add_up_to_the_score(size, options):
    system = random_system(1, size, options - {"pulls"})
    query = system.design(3)
    expected = reference.solve_rows(system)[0] @ query
    assert_allclose(entry_contributions(system, query).sum(), expected, atol=1e-3)


@given(st.integers(0, 1500), st.integers(1, 40))
def test_weighted_squares_match_numpy(n_rows, size):
    rng = np.random.default_rng(size)
    factors, weights = rng.normal(size=(n_rows, size)), rng.random(n_rows)
    assert_allclose(weighted_squares(factors, weights), weights @ factors**2, rtol=1e-5)


def test_undetermined_unknowns_solve_to_zero():
    rows = as_csr(sp.csr_array([[2.0, 4.0], [0, 0]]), np.float32)
    vectors = np.array([[1, 1, 0, 0, 0], [2, 2, 0, 0, 0]], np.float32)
    assert_allclose(solve_rows(RowSystem(rows, vectors, 0)), [[2, 0, 0, 0, 0], [0] * 5], atol=1e-6)


def test_shapes_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        solve_rows(random_system(3, 4, [])._replace(offsets=np.zeros(2)))


@pytest.mark.parametrize("options", [["offsets", "bias_ridge"], ["confidence", "pulls"]])
def test_rows_that_share_bands_of_columns_get_the_bits_that_they_get_alone(options):
    system = random_system(40, 64, options, n_columns=40_000)
    factors, biases = np.ones((40, 64)), np.zeros(40)
    together = refine_rows(system, np.ones(64), factors, biases, 3, tolerance=1e-3)
    for i in (0, 17, 33, 39):
        # Among many empty rows, a row is solved in one piece.
        row = resized(row_range(system.rows, i, i + 1), (1000, 40_000))
        pulls = None if system.pulls is None else system.pulls[[i] * 1000]
        alone = system._replace(rows=row, ridges=system.ridges[i], pulls=pulls)
        start = np.ones((1000, 64)), np.zeros(1000)
        own = refine_rows(alone, np.ones(64), *start, 3, tolerance=1e-3)
        assert_array_equal(own[0][0], together[0][i])
        assert own[1][0] == together[1][i]
