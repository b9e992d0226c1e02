import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_friedman1

from lrcore import KernelClassifier, KernelRegressor, Nystrom
from lrcore._linalg.whitening import whiten
from lrcore._ops.devices import to_device, to_host
from lrcore._ops.kernel_tiles import knot_positions, misfit_gradient, nearest
from lrcore._solvers.kernel import model as solver
from lrcore._solvers.kernel import ridge, stages
from lrcore._solvers.kernel.functions import NamedKernel

DIGITS = load_digits().data
FORMS = [np.asarray, sp.csr_array]
NAMED = ["rbf", "laplacian", "polynomial", "linear", "cosine"]


@pytest.fixture
def few_direct(monkeypatch):
    """So that 100 landmarks take conjugate gradients."""
    for module in (ridge, stages):
        monkeypatch.setattr(module, "MOST_DIRECT", 50)


def outer(F):
    return F[:300].astype(float) @ F[:300].T


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize(
    "kernel",
    [NamedKernel(name, 0.1, 0.5, 3) for name in NAMED]
    + [NamedKernel("matern", 0.3, smoothness) for smoothness in (0.5, 1.2, 2.5)],
)
def test_tiles_match_the_compiled_ones(kernel, offset, dtype, form, device, shrink):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 9)) * (rng.random((200, 9)) < 0.5) + offset).astype(dtype)
    X[0] = offset
    # Between 1 and 3/2, both forms let the cusp magnify the rounding of a distance of zero.
    rows, points = form(X), form(X[:30] + (kernel.coef0 == 1.2))
    at, weights = rng.normal(size=(30, 2)), rng.random(200)

    def results(rows, points, at, targets, weights):
        gradient = misfit_gradient(rows, kernel.pack(points, dtype), at, targets, weights)
        return kernel.matrix(rows, points, dtype), gradient

    given = rows, points, at, rng.normal(size=(200, 2)), weights
    expected = results(*given)
    shrink(1 << 20)
    # Sparse rows are not centred, so far from the origin their distances lose some digits.
    share = 100 * np.finfo(dtype).eps + 1e-9 * (offset and form is sp.csr_array)
    for found, wanted in zip(to_host(results(*to_device(given, device))), expected, strict=True):
        assert found.dtype == wanted.dtype
        assert_allclose(found, wanted, rtol=0, atol=share * abs(wanted).max())


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_nearest_centres(scale, device):
    X = scale * np.random.default_rng(0).normal(size=(300, 5)).astype("f4")
    labels, distances = to_host(nearest(*to_device((X, X[:20]), device)))
    expected = cdist(X, X[:20], "sqeuclidean")
    assert_array_equal(labels, expected.argmin(axis=1).astype(np.int32), strict=True)
    assert_allclose(distances, expected.min(axis=1), atol=1e-5 * scale**2)


def test_knot_positions(device):
    rng = np.random.default_rng(0)
    knots = np.sort(rng.normal(size=(3, 7)))
    given = np.vstack([knots.T, 3 * rng.normal(size=(50, 3))]), knots
    assert_allclose(to_host(knot_positions(*to_device(given, device))), knot_positions(*given))


@pytest.mark.parametrize("rank", [0, 5, 12])
def test_whitening(rank, device):
    A = np.random.default_rng(0).normal(size=(rank, 12))
    columns = to_host(whiten(to_device(A.T @ A, device), 1e-10, trusted=False).columns(12))
    assert_allclose((A @ columns).T @ (A @ columns), np.eye(rank) if rank else 0, atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "laplace", "n_components": None},
        {"kernel": "cosine"},
        {"kernel": "polynomial", "sampling": "uniform", "method": "standard"},
        {"kernel": "laplacian", "method": "randomized"},
        {"sampling": DIGITS[:50] + 0.5},
        {"tol": 0.2, "n_components": None},
    ],
)
def test_nystrom_matches_the_core(options, form, device):
    core, model = (
        Nystrom(**{"n_components": 10, "n_landmarks": 60} | options, device=name)
        for name in ("cpu", device)
    )
    # Noise leaves no row equally far from two centres.
    X = DIGITS * np.random.default_rng(0).uniform(0.9, 1.1, DIGITS.shape)
    assert_allclose(model.fit_transform(form(X)), core.fit_transform(form(X)), atol=1e-6)
    assert_allclose(model.transform(form(X[:9] + 1)), core.transform(X[:9] + 1), atol=1e-6)
    assert_allclose(model.eigenvalues_, core.eigenvalues_, rtol=1e-6)
    assert (model.gamma_, model.trace_error_) == pytest.approx((core.gamma_, core.trace_error_))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sampling", ["uniform", "kmeans", "rpcholesky"])
def test_nystrom_streams_rows_that_do_not_fit(sampling, form, device, watch, shrink):
    X, model = form(DIGITS.astype("f4")), Nystrom(10, 20, sampling=sampling)
    expected = model.fit_transform(X)
    shrink(1 << 20)
    assert_allclose(model.set_params(device=device).fit_transform(X), expected, atol=1e-3)
    assert_allclose(model.transform(X), expected, atol=1e-3)
    assert max(watch.transfers) < X.size / 2


def test_nystrom_copies_the_rows_once_and_a_tensor_never(device, watch):
    X, model = DIGITS.astype(np.uint8), Nystrom(20, device=device)
    features = model.fit_transform(X)
    assert watch.transfers.count(X.size) == 1 and watch.waits < 60
    tensor = torch.as_tensor(to_device(X, device).tensor, device=device.removeprefix("torch:"))
    watch.transfers.clear()
    assert_allclose(outer(model.fit_transform(tensor)), outer(features), atol=1e-5)
    assert X.size not in watch.transfers


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"kernel": "precomputed"}, np.eye(9), "precomputed .* not available on device"),
        ({"kernel": lambda A, B: A @ B.T}, np.eye(9), "callable kernel is not available on device"),
        ({"sampling": "greedy"}, np.eye(9), "'greedy' is not available on device"),
        ({}, np.full((9, 2), np.nan), "NaN"),
        ({"kernel": "polynomial", "coef0": -1}, DIGITS, "negative eigenvalue"),
    ],
)
def test_nystrom_refuses(options, X, message, device):
    with pytest.raises(ValueError, match=message):
        Nystrom(2, device=device, **options).fit(X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_landmarks", ["auto", 40, 100])
def test_the_regressor_matches_the_core(n_landmarks, form, device, few_direct):
    X, y = make_friedman1(300, 6, noise=0.5, random_state=0)
    X[::7, 2] = np.nan
    core, model = (
        KernelRegressor(n_landmarks, metric="diagonal", device=name).fit(form(X), y)
        for name in ("cpu", device)
    )
    assert_allclose(model.predict(form(X + 0.01), True), core.predict(X + 0.01, True), atol=1e-3)
    assert_allclose(model.feature_importances_, core.feature_importances_, atol=1e-4)


def test_the_classifier_matches_the_core_on_a_dataframe(device):
    frame = pd.DataFrame(DIGITS[:400, 20:30]).add_prefix("pixel ")
    frame["kind"], names = np.resize(list("abc"), 400), load_digits().target[:400].astype(str)
    core, model = (KernelClassifier(device=name).fit(frame, names) for name in ("cpu", device))
    assert_allclose(model.predict_proba(frame), core.predict_proba(frame), atol=1e-5)
    assert_array_equal(model.predict(frame), core.predict(frame))


@pytest.mark.parametrize(("n_landmarks", "kept_bytes"), [(40, 1e9), (100, 0)])
def test_a_long_table_streams(n_landmarks, kept_bytes, device, watch, few_direct, monkeypatch):
    monkeypatch.setattr(solver, "_SAMPLE_ROWS", 4096)
    monkeypatch.setattr(solver, "_MOST_KEPT_BYTES", kept_bytes)
    monkeypatch.setattr("lrcore._linalg.streamed.device_memory", lambda device: 1 << 19)
    X, y = make_friedman1(9000, 5, noise=0.5, random_state=0)
    core, model = (
        KernelRegressor(n_landmarks, metric="euclidean", device=name).fit(X, y)
        for name in ("cpu", device)
    )
    found, expected = model.predict(X), core.predict(X)
    assert np.std(found - y) == pytest.approx(np.std(expected - y), abs=0.002 * y.std())
    assert X.size not in watch.transfers


def test_the_steps_of_a_solve_copy_nothing(device, watch, few_direct, monkeypatch):
    monkeypatch.setattr(solver, "_SAMPLE_ROWS", 4096)
    counts, (X, y) = [], make_friedman1(4200, 5, random_state=0)
    for steps in (1, 4):
        monkeypatch.setattr(solver, "_LAST_STEPS", steps)
        watch.transfers.clear()
        KernelRegressor(100, metric="euclidean", device=device).fit(X, y)
        counts.append(len(watch.transfers))
    assert counts[0] == counts[1]


def test_wide_sparse_rows_are_refused(device):
    with pytest.raises(ValueError, match="sparse X of 5,000 columns is not available on device"):
        KernelRegressor(device=device).fit(sp.eye_array(9, 5000), np.arange(9))
