"""TruncatedSVD, and the linear algebra beneath it, beside the compiled core."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose

from lrcore import TruncatedSVD
from lrcore._linalg.blocks import whole
from lrcore._linalg.krylov import leading_eigenpairs
from lrcore._linalg.qr import extend_basis, thin_qr
from lrcore._linalg.streamed import placed
from lrcore._linalg.svd import full_svd, product_svd
from lrcore._ops.devices import to_device, to_host
from tests.reference.linear import with_spectrum


def assert_same_fit(X, device, rank=6, tolerance=1e-4, **options):
    core, model = TruncatedSVD(rank, **options), TruncatedSVD(rank, device=device, **options)
    expected, scores = core.fit_transform(X), model.fit_transform(X)
    assert scores.dtype == expected.dtype
    assert_allclose(model.singular_values_, core.singular_values_, rtol=tolerance)
    assert_allclose(model.explained_variance_ratio_, core.explained_variance_ratio_, rtol=1e-3)
    assert_allclose(model.components_, core.components_, atol=tolerance)
    scale = abs(expected).max()
    assert_allclose(scores / scale, expected / scale, atol=tolerance)
    assert_allclose(model.transform(X[:3]) / scale, expected[:3] / scale, atol=tolerance)
    rebuilt = core.inverse_transform(expected)
    assert_allclose(model.inverse_transform(scores), rebuilt, atol=tolerance * abs(rebuilt).max())


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("store", [np.float32, sp.csr_array])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (520, 500)])
def test_truncated_svd_equals_the_cores(shape, store, center, device):
    X = with_spectrum(*shape, 1 / np.arange(1, min(shape) + 1)) + 0.002
    assert_same_fit(store(X), device, center=center)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("streams", [False, True])
def test_a_column_of_epochs_keeps_its_digits(store, streams, device, shrink):
    X = with_spectrum(3000, 100, 100 * 0.8 ** np.arange(100)).astype(np.float32)
    X[:, 2] = 1.7e9 + np.linspace(0, 1e5, len(X))
    if streams:
        shrink(2_000_000)
    assert_same_fit(store(X), device, 4, 1e-3, center=True)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_rows_beyond_the_devices_memory_stream(store, device, watch, shrink):
    X = with_spectrum(4000, 60, 0.8 ** np.arange(60))
    shrink(X.nbytes)
    assert_same_fit(store(X), device, center=True)
    assert max(watch.transfers) <= X.size
    watch.transfers.clear()
    TruncatedSVD(6, device=device).fit(store(X))
    assert max(watch.transfers) < X.size / 8


def test_a_tensor_on_the_device_is_not_copied(device, watch):
    X = with_spectrum(500, 30, 0.8 ** np.arange(30))
    tensor = to_device(X, device).tensor
    assert isinstance(tensor, torch.Tensor)
    watch.transfers.clear()
    model = TruncatedSVD(3, device=device).fit(tensor)
    assert max(watch.transfers) < X.size / 100
    assert_allclose(model.singular_values_, 0.8 ** np.arange(3))


def test_a_rank_above_the_datas_still_gives_orthonormal_axes(device):
    model = TruncatedSVD(5, device=device).fit(sp.csr_array(np.ones((200, 300))))
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-10)
    assert_allclose(model.singular_values_, [60_000**0.5, 0, 0, 0, 0], atol=1e-8)


@pytest.mark.parametrize("decades", [1, 14])
@pytest.mark.parametrize("streams", [False, True])
def test_qr_is_orthonormal_at_any_condition(decades, streams, device, shrink):
    tall = with_spectrum(900, 12, np.logspace(0, -decades, 12))
    if streams:
        shrink(2 * tall.nbytes)
    basis, triangle = thin_qr(placed(tall, device))
    basis, triangle = to_host((whole(basis), triangle))
    assert_allclose(basis.T @ basis, np.eye(12), atol=1e-12)
    assert_allclose(basis @ triangle, tall, atol=1e-12)


def test_a_block_that_adds_nothing_to_a_basis_is_replaced(device):
    basis = to_device(np.eye(30, 4), device)
    added = to_host(extend_basis(basis, basis.copy(), np.random.default_rng(0)))
    both = np.hstack([np.eye(30, 4), added])
    assert_allclose(both.T @ both, np.eye(8), atol=1e-12)


def test_decompositions_find_a_planted_spectrum(device):
    values = 0.9 ** np.arange(20)
    X = to_device(with_spectrum(520, 20, values), device)
    assert_allclose(to_host(full_svd(X).values), values)
    assert_allclose(to_host(product_svd(X, X).values), values**2)
    assert_allclose(to_host(leading_eigenpairs(X @ X.T, 5).values), values[:5] ** 2)
