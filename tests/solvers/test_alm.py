import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lrcore._ops.csr import entry_rows, observed_entries
from lrcore._ops.ratings.alm import Rows, Shared, alm_pass
from lrcore._runtime.threads import threads
from lrcore._solvers.alm.iteration import Axis, Problem
from lrcore._solvers.alm.schedule import complete
from lrcore.datasets import make_low_rank
from tests.reference import completion as reference


def check_pass(shape, width, density, dtype, settle, row_ridge, seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(width + 1))
    dense = np.where(rng.random(shape) < density, rng.normal(size=shape), np.nan).astype(dtype)
    data = observed_entries(dense)
    cells = (entry_rows(data), data.indices)
    left, right = (rng.normal(0, 0.3, (length, width)).astype(dtype) for length in shape)
    left[:, rank:] = 0
    row_weights = rng.uniform(0.5, 2, shape[0]).astype(dtype)
    columns = rng.uniform(0.5, 2, (shape[1], 2)).astype(dtype)
    y = np.where(rng.random(data.nnz) < 0.2, np.nan, rng.normal(size=data.nnz)).astype(dtype)
    shared = Shared(right, columns, rank, 0.5, 0.3, row_ridge, settle)
    with threads(2):
        rows = alm_pass(data, row_weights, Rows(y, left, row_weights), np.eye(width), shared)

    before = np.full(shape, np.nan)
    before[cells] = y
    trains, weights = ~np.isnan(before), np.outer(row_weights, columns[:, 1]).astype(float)
    residual = 0.5 * dense - columns[:, 0] - left @ right.T / weights
    biases = np.sum(residual, 1, where=trains) / (trains.sum(1) + row_ridge)
    residual -= biases[:, None]
    if settle:
        before = np.where(trains, residual / (0.3 * weights), np.nan)
    after = (before + residual * weights) / (1 + 0.3 * weights**2)
    step = np.nan_to_num(2 * after - before)
    basis = left + step @ right
    squares = [np.nansum(residual[part] ** 2) for part in (trains, ~trains)]
    expected = (
        (rows.multipliers, after[cells]),
        (rows.biases, biases),
        (rows.basis, basis),
        (rows.sums[1], step.T @ basis),
        (rows.sums[2], np.column_stack([np.sum(residual, 0, where=trains), trains.sum(0)])),
        (rows.sums[3], [*squares, np.nansum((after - before) ** 2)]),
    )
    for actual, wanted in expected:
        size = 1 + np.nanmax(np.abs(wanted), initial=0)
        assert_allclose(actual, wanted, rtol=0, atol=300 * np.finfo(dtype).eps * size)


@pytest.mark.kernels
@given(
    st.tuples(st.integers(1, 150), st.integers(1, 40)),
    st.integers(1, 130),
    st.sampled_from([0.05, 0.2, 0.6, 1]),
    st.sampled_from([np.float32, np.float64]),
    st.booleans(),
    st.sampled_from([2.0, np.inf]),
    st.integers(0, 99),
)
def test_a_pass_matches_its_formulas(shape, width, density, dtype, settle, row_ridge, seed):
    check_pass(shape, width, density, dtype, settle, row_ridge, seed)


@pytest.mark.kernels
@pytest.mark.parametrize("density", [0.2, 0.9])
def test_a_pass_in_many_parts_matches_its_formulas(density):
    check_pass((5000, 100), 40, density, np.float64, False, 2.0, 0)


def solve(problem, alpha, tol=1e-7):
    with threads():
        rng = np.random.default_rng(0)
        return complete(problem, alpha, rng, max_iter=5000, tol=tol, name="ALM")


def plain(matrix):
    return Problem(observed_entries(matrix), *map(Axis.plain, matrix.shape))


@pytest.mark.parametrize("shape", [(40, 25), (20, 45)])
@pytest.mark.parametrize("share", [1.1, 0.4, 0.05, 0.01])
def test_the_penalised_problem_is_solved_at_any_alpha(shape, share):
    matrix, _ = make_low_rank(*shape, 3, missing=0.4, noise=0.3)
    alpha = share * np.linalg.norm(np.nan_to_num(matrix), 2)
    done = solve(plain(matrix), alpha)
    assert_allclose(done.left @ done.right.T, reference.penalised(matrix, alpha)[0], atol=1e-4)
    residuals = matrix - done.left @ done.right.T
    assert done.losses[-1] == pytest.approx(np.nanmean(residuals**2) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("alpha", [3, 0.15])
def test_weights_and_biases_are_solved_with_it(alpha):
    matrix = make_low_rank(30, 20, 2, missing=0.3, noise=0.3)[0] + np.arange(20) / 10
    rng = np.random.default_rng(0)
    axes = [Axis(rng.uniform(0.8, 1.2, length), np.zeros(length), 2) for length in matrix.shape]
    done = solve(Problem(observed_entries(matrix), *axes), alpha)
    weights = np.outer(axes[0].weights, axes[1].weights)
    low_rank, biases = reference.penalised(matrix, alpha, weights, (2, 2))
    assert_allclose(done.left @ done.right.T, low_rank, atol=1e-3)
    assert_allclose(done.row_biases[:, None] + done.column_biases, biases, atol=1e-3)


def test_the_constrained_problem_reaches_the_least_nuclear_norm_on_noise():
    matrix, _ = make_low_rank(30, 24, 3, missing=0.5, noise=0.5)
    done = solve(plain(matrix), 0)
    assert_allclose(done.left @ done.right.T, reference.published_alm(matrix), atol=1e-3)


def test_the_block_grows_to_any_rank():
    matrix, whole = make_low_rank(150, 120, 40, missing=0.1)
    done = solve(plain(matrix), 0, tol=1e-6)
    assert np.linalg.norm(done.left @ done.right.T - whole) < 1e-4 * np.linalg.norm(whole)


def test_the_data_is_left_unchanged():
    problem = plain(make_low_rank(30, 20, 2)[0])
    values = problem.data.data.copy()
    for alpha in (0, "auto"):
        solve(problem, alpha, tol=1e-2)
    assert_array_equal(problem.data.data, values)
