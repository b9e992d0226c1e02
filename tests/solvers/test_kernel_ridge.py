import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from lrcore._ops.kernel_tiles import (
    cholesky_in_place,
    cholesky_solve,
    inverse_diagonal,
    leave_one_out_gradient,
    misfit_gradient,
    strip_spans,
)
from lrcore._runtime.threads import threads
from lrcore._solvers.kernel.embedding import plain_embedding
from lrcore._solvers.kernel.functions import FLOAT64, NamedKernel
from lrcore._solvers.kernel.metric import Settings, gradients, moved
from lrcore._solvers.kernel.ridge import Examples, LandmarkRidge, exact_ridge, predictions
from tests.reference import kernel_ridge as reference

pytestmark = pytest.mark.kernels


@pytest.fixture(autouse=True)
def threaded():
    with threads():
        yield


def examples(n, n_targets=2, width=4):
    rng = np.random.default_rng(n)
    points = rng.normal(size=(n, width))
    targets = np.sin(points @ rng.normal(size=(width, n_targets)))
    return Examples(
        points, targets + 0.1 * rng.normal(size=targets.shape), rng.uniform(0.5, 1.5, n)
    )


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.dtype("f4"), FLOAT64])
@pytest.mark.parametrize(("smoothness", "n_targets"), [(0.5, 1), (1.2, 2), (2.5, 5)])
def test_misfit_gradient(smoothness, n_targets, dtype, form):
    points, targets, weights, _ = examples(301, n_targets)
    K, at = reference.matern(points, points[:37], smoothness), targets[:37]
    packed = NamedKernel("matern", coef0=smoothness).pack(points[:37], dtype)
    expected = K.T * weights @ (K @ at - targets)
    found = misfit_gradient(form(points), packed, at, targets, weights)
    assert_allclose(found, expected, atol=100 * np.finfo(dtype).eps * abs(expected).max())


def strips_of(matrix):
    return tuple(matrix[span, : span.stop].copy() for span in strip_spans(matrix))


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("size", [1, 384, 1200])
def test_threaded_cholesky(size, n_targets):
    points, right, _, _ = examples(size, n_targets)
    matrix = points @ points.T + np.eye(size)
    factor = strips_of(matrix)
    assert cholesky_in_place(factor, 0)
    assert_allclose(matrix @ cholesky_solve(factor, right), right, atol=1e-9)
    assert_allclose(inverse_diagonal(factor), np.linalg.inv(matrix).diagonal())
    matrix[-1, -1] = -1
    assert not cholesky_in_place(strips_of(matrix), 0)


@pytest.mark.parametrize("slack", [1e-4, 1e-2])
def test_a_rounded_factor_stays_within_its_slack(slack):
    points = 3 * examples(1000).rows
    matrix = reference.matern(points, points, 1.5) + 0.1 * np.eye(1000)
    factor = strips_of(matrix.astype("f4"))
    assert cholesky_in_place(factor, slack)
    lower = np.tril(np.vstack([np.pad(x, [(0, 0), (0, 1000 - x.shape[1])]) for x in factor]))
    assert abs(np.linalg.eigvalsh(lower.astype(float) @ lower.T - matrix)).max() < 2 * slack


@pytest.mark.parametrize("size", [1, 19, 256])
def test_leave_one_out_gradients_agree_in_both_precisions(size):
    points, targets, weights, _ = examples(2 * size)
    points[-1] = points[-2]
    given = targets.reshape(2, size, -1), weights.reshape(2, size), 0.01, 0.7
    low, high = (
        leave_one_out_gradient(points.reshape(2, size, -1).astype(dtype), *given) for dtype in "fd"
    )
    for found, expected in zip(low, high, strict=True):
        assert_allclose(found, expected, atol=2e-3 * np.max(abs(expected)) + 1e-6)


def test_exact_leave_one_out():
    given = examples(40)
    residuals = exact_ridge(NamedKernel("matern", coef0=1.5), given, 0.1)[1]
    assert_allclose(residuals, reference.leave_one_out_residuals(*given[:3], 0.1, 1.5), atol=1e-9)


@pytest.mark.parametrize(("count", "shift"), [(60, 0), (800, 0.03 * 800 / 1500)])
def test_both_solvers_match_the_normal_equations(count, shift):
    given, kernel = examples(1500), NamedKernel("matern", coef0=0.8)
    solver = LandmarkRidge(kernel, given.rows[:count], 0.03)
    found = predictions(kernel, solver.points, solver.solve(given, 1e-9), given.rows)
    expected = reference.landmark_fit(given.rows, solver.points, *given[1:3], 0.03, 0.8, shift)
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("smoothness", [0.9, 2.2])
@pytest.mark.parametrize(
    "name", ["ridge", "smoothness", "stretch", "scales", "directions", "rises"]
)
def test_gradients_match_differences_of_the_leave_one_out_error(name, smoothness):
    rng, given = np.random.default_rng(0), examples(38)
    embedding = plain_embedding(given.rows)._replace(directions=rng.normal(size=(4, 3)))
    given = given._replace(rows=embedding.coordinates(given.rows, FLOAT64))
    settings, blocks = Settings(embedding, 0.1, smoothness), np.arange(38).reshape(2, 19)

    def error(step):
        embedding, *scalars = moved(settings, {name: step}, 0)
        parts = (embedding.points(given.rows), given.targets, given.weights)
        residuals = [
            reference.leave_one_out_residuals(*(x[at] for x in parts), *scalars) for at in blocks
        ]
        return (np.vstack(residuals) ** 2).sum(axis=1) @ given.weights / 19

    gradient = gradients(settings, given, blocks, {name: 1})[name]
    step = 1e-5 * rng.normal(size=np.shape(gradient))
    assert np.sum(gradient * step) == pytest.approx((error(step) - error(-step)) / 2, rel=1e-4)
