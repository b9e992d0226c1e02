"""MCSVD, MatrixCompletion and their operations beside the compiled core."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import lrcore
from lrcore import MCSVD, MatrixCompletion
from lrcore._ops.csr import as_csr, observed_entries
from lrcore._ops.devices import to_device, to_host
from lrcore._ops.mixture import Mixture, mixture_expectations, solve_submatrices
from lrcore._ops.ratings.alm import Rows, Shared, alm_pass
from lrcore._solvers.imputation.conditioning import regressed_rows


def ratings(n_users=150, n_items=80):
    return lrcore.model_selection.holdout(
        lrcore.datasets.make_ratings(n_users, n_items, 6000, rank=3)
    )


def assert_same_predictions(model, core, test):
    assert model.n_components_ == core.n_components_
    assert model.alpha_ == pytest.approx(core.alpha_, rel=1e-3)
    assert_allclose(model.predict(test), core.predict(test), atol=2e-3)


@pytest.mark.parametrize(
    "options",
    [{"max_rank": 6}, {"alpha": 0, "tol": 0.1}, {"completion": "mean", "n_components": 3}],
    ids=["chosen alpha", "constrained", "item means"],
)
def test_mcsvd_equals_the_cores(options, device):
    train, test = ratings()
    model = MCSVD(device=device, **options).fit(train)
    assert_same_predictions(model, MCSVD(**options).fit(train), test)


def test_a_warm_refit_equals_the_cores(device):
    train, test = ratings()
    model, core = (
        MCSVD(alpha=6, warm_start=True, device=where).fit(train[:4000]).fit(train)
        for where in (device, "cpu")
    )
    assert_same_predictions(model, core, test)


@pytest.mark.parametrize("options", [{"alpha": 8}, {"completion": None, "n_components": 3}])
def test_ratings_beyond_the_devices_memory_stream(options, device, watch, shrink):
    train, test = ratings(80, 150)
    shrink(600_000)
    model = MCSVD(device=device, tol=0.05, **options).fit(train)
    assert len(train) not in watch.transfers
    assert_same_predictions(model, MCSVD(tol=0.05, **options).fit(train), test)


def assert_same_fills(X, device, method_, **options):
    core, model = MatrixCompletion(**options), MatrixCompletion(device=device, **options)
    assert_allclose(model.fit_transform(X), core.fit_transform(X), atol=2e-3)
    assert model.method_ == core.method_ == method_
    assert_allclose(model.transform(X[:5]), core.transform(X[:5]), atol=2e-3)
    assert_allclose(model.entries([0, 7], [1, 2]), core.entries([0, 7], [1, 2]), atol=2e-3)


def test_mixtures_fill_as_the_cores_do(device):
    X, rng = load_iris().data, np.random.default_rng(0)
    X[:, :3][rng.random((150, 3)) < [0.1, 0.2, 0.6]] = np.nan
    assert_same_fills(X, device, "gaussian")


def test_a_wide_gaussian_fills_as_the_cores_does(device):
    X = lrcore.datasets.make_low_rank(300, 170, 5, missing=0.1, noise=0.5)[0]
    X[:3, 5:] = np.nan  # too many gaps to be solved for directly
    assert_same_fills(X, device, "gaussian", method="gaussian")


@pytest.mark.parametrize("store", [np.asarray, observed_entries])
def test_a_low_rank_fit_fills_as_the_cores_does(store, device):
    X = lrcore.datasets.make_low_rank(60, 40, 2, missing=0.4, noise=0.1)[0]
    assert_same_fills(store(X), device, "low-rank", alpha=1)


def test_the_low_rank_rival_wins_as_in_the_core(device):
    X = lrcore.datasets.make_low_rank(160, 130, 3, missing=0.8, noise=0.3)[0]
    assert_same_fills(X, device, "low-rank")


def test_rows_are_regressed_on_many_components_as_by_the_core(device):
    rng = np.random.default_rng(0)
    X, right = rng.normal(size=(9, 200)), np.linalg.qr(rng.normal(size=(200, 150)))[0].T
    X[rng.random(X.shape) < 0.1] = np.nan
    arguments = (observed_entries(X), np.linspace(9, 1, 150), right, 0.5)
    result = regressed_rows(*to_device(arguments, device))
    assert_allclose(to_host(result), regressed_rows(*arguments), atol=1e-5)


def test_a_frame_with_categories_is_filled_as_by_the_core(device):
    frame = load_iris(as_frame=True).frame.astype({"target": "category"})
    frame.iloc[::7, 4] = frame.iloc[1::5, 2] = np.nan
    filled = MatrixCompletion(device=device).fit_transform(frame)
    pd.testing.assert_frame_equal(filled, MatrixCompletion().fit_transform(frame), atol=2e-3)


def test_a_gaussian_beyond_the_devices_memory_is_refused(device, shrink):
    X = lrcore.datasets.make_low_rank(1000, 100, 2, missing=0.1)[0]
    shrink(2_000_000)
    with pytest.raises(MemoryError, match="a Gaussian model of 100 columns would need"):
        MatrixCompletion(device=device).fit(X)


@pytest.mark.parametrize("settle", [False, True])
@pytest.mark.parametrize(("rank", "ridge"), [(0, np.inf), (3, 0), (5, 2)])
def test_an_alm_pass_equals_the_kernels(settle, rank, ridge, device):
    rng = np.random.default_rng(0)
    data = as_csr(sp.random(40, 30, 0.08, random_state=0))
    multipliers = np.where(rng.random(data.nnz) < 0.2, np.nan, rng.normal(size=data.nnz))
    rows = Rows(multipliers, rng.normal(size=(40, 4)), np.zeros(40))
    rotation = rng.normal(size=(4, 8)) * (np.arange(8) < rank)
    shared = Shared(
        rng.normal(size=(30, 8)), rng.random((30, 2)) + 0.5, rank, 2, 0.3, ridge, settle
    )
    arguments = (data, rng.random(40) + 0.5, rows, rotation, shared)
    result, expected = to_host(alm_pass(*to_device(arguments, device))), alm_pass(*arguments)
    for ours, theirs in zip(result[:3] + result.sums, expected[:3] + expected.sums, strict=True):
        assert_allclose(ours, theirs, atol=1e-9)


def precisions(count, size, rng):
    roots = rng.normal(size=(count, 2 * size, size))
    return roots.mT @ roots / size


@pytest.mark.parametrize("count", [1, 5])
def test_expectations_equal_the_kernels_in_any_batches(count, device, shrink):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 24))
    rows[rng.random(rows.shape) < np.linspace(0, 1, 60)[:, None]] = np.nan
    means = rng.normal(size=(count, 24)) / 3
    mixture = Mixture(rng.normal(size=count), means, precisions(count, 24, rng))
    shrink(30_000_000)
    results = to_host(mixture_expectations(*to_device((rows, mixture), device), moments=True))
    expected = mixture_expectations(rows, mixture, moments=True)
    for ours, theirs in zip(results, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-9)


def test_submatrices_are_solved_as_by_the_kernel(device):
    rng = np.random.default_rng(0)
    matrix = precisions(1, 40, rng)[0]
    systems = as_csr(sp.csr_array(rng.normal(size=(41, 40)) * np.tri(41, 40, -1)))
    solutions = solve_submatrices(*to_device((matrix, systems), device))
    assert_allclose(to_host(solutions), solve_submatrices(matrix, systems), atol=1e-10)
    with pytest.raises(ValueError, match="not positive definite"):
        solve_submatrices(*to_device((-matrix, systems), device))
