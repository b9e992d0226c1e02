"""NMF and its operations beside the compiled core."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from lrcore import NMF
from lrcore._ops.csr import as_csr
from lrcore._ops.devices import to_device, to_host
from lrcore._ops.nonnegative import nonnegative_sweeps, poisson_steps
from tests.decomposition.test_nmf import parts
from tests.decomposition.test_topics import documents


def assert_same_fit(X, device, **options):
    core, model = NMF(4, **options), NMF(4, device=device, **options)
    expected, weights = core.fit_transform(X), model.fit_transform(X)
    assert weights.dtype == expected.dtype
    assert model.missing_weight_ == core.missing_weight_
    assert model.reconstruction_err_ == pytest.approx(core.reconstruction_err_, rel=1e-3)
    assert_allclose(model.components_, core.components_, atol=1e-3)
    assert_allclose(weights, expected, atol=1e-3 * expected.max())
    new = X[:20] * 1.1
    assert_allclose(model.transform(new), core.transform(new), atol=1e-3 * expected.max())


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("missing", [0, 0.2, 0.7])
def test_the_squared_loss_equals_the_cores(store, missing, device):
    assert_same_fit(store(parts(missing=missing)[1]), device, tol=1e-3)


def test_float32_rebuilds_what_the_core_does_from_the_truncated_svd(device):
    """Many factorisations fit these rows alike, and rounding decides among them."""
    X = parts(600, 300)[0].astype(np.float32)
    core, model = NMF(4), NMF(4, device=device)
    expected, rebuilt = (each.inverse_transform(each.fit_transform(X)) for each in (core, model))
    assert rebuilt.dtype == np.float32 and model.n_iter_ < 12
    assert model.reconstruction_err_ == pytest.approx(core.reconstruction_err_, rel=1e-3)
    assert np.linalg.norm(rebuilt - expected) < 1e-3 * np.linalg.norm(expected)


def test_a_graph_term_equals_the_cores(device):
    assert_same_fit(parts()[0], device, graph_weight=2, tol=1e-3)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_topics_equal_the_cores(store, device):
    assert_same_fit(store(documents()[0]), device, beta_loss="kullback-leibler")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_an_iteration_copies_nothing_and_reads_a_few_scalars(loss, device, watch):
    counts = []
    for max_iter in (6, 16):
        watch.transfers, watch.waits = [], 0
        NMF(6, beta_loss=loss, max_iter=max_iter, tol=0, device=device).fit(documents()[0])
        counts.append((len(watch.transfers), watch.waits))
    assert counts[1][0] == counts[0][0]
    assert counts[1][1] - counts[0][1] < 10 * 8


def test_bad_or_large_input_is_refused(device, shrink):
    X = parts(3000, 100)[0]
    X[4, 9] = -0.5
    with pytest.raises(ValueError, match=r"X\[4, 9\] is -0.5"):
        NMF(2, device=device).fit(X)
    shrink(X.nbytes // 2)
    with pytest.raises(MemoryError, match=r"3,000 × 100 would need 0\.0024 GB"):
        NMF(2, device=device).fit(X)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("ridged", [False, True])
@pytest.mark.parametrize(("sweeps", "tol"), [(2, 0), (50, 1e-2)])
def test_sweeps_equal_the_kernels_in_any_tiles(masked, ridged, sweeps, tol, device, shrink):
    rng = np.random.default_rng(0)
    basis, start, targets = rng.random((30, 5)), rng.random((70, 5)), rng.normal(3, 2, (70, 5))
    basis[:, 3] = 0
    listed = (as_csr(sp.random(70, 30, 0.2, random_state=0)), -0.9, basis) if masked else None
    terms = (basis.T @ basis, targets, rng.random(70) if ridged else None, listed)
    shrink(400_000)
    result = nonnegative_sweeps(*to_device((start, *terms), device), sweeps, tol)
    assert_allclose(to_host(result), nonnegative_sweeps(start, *terms, sweeps, tol), atol=1e-10)


@pytest.mark.parametrize(("steps", "tol"), [(1, 0), (300, 1e-3)])
def test_poisson_steps_equal_the_kernels(steps, tol, device):
    rng = np.random.default_rng(0)
    counts = as_csr(sp.csr_array(rng.poisson(rng.random((80, 1)) ** 2, (80, 40)).astype(float)))
    weights, basis = np.ones((80, 5)), rng.random((40, 5)) ** 4
    basis[:, 2] = basis[7] = 0
    there = to_device((weights, counts, basis), device)
    loss = poisson_steps(*there, steps, tol, with_loss=True)
    assert loss == pytest.approx(poisson_steps(weights, counts, basis, steps, tol, with_loss=True))
    assert_allclose(to_host(there[0]), weights, rtol=1e-8)
