"""An array on a device against NumPy itself, and the guards that stand in for a GPU."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose

from lrcore._linalg.blocks import map_blocks, sum_blocks, take_rows, transpose_blocks, whole
from lrcore._linalg.streamed import Streamed, placed
from lrcore._ops import csr, lapack, products
from lrcore._ops.devices import to_device, to_host
from lrcore._ops.pytorch.numpy_calls import CREATIONS, FUNCTIONS
from lrcore._ops.pytorch.tensors import Csr, sparse_operand, tiles
from lrcore.base.matrix import as_features

rng = np.random.default_rng(0)
A = rng.normal(size=(7, 5)).astype(np.float32)
SQUARE = A.T.astype(float) @ A + np.eye(5)
INDICES = np.array([3, 0, 4, 0, 2], np.int32)
SPARSE = csr.as_csr(sp.random_array((7, 5), density=0.3, rng=0, dtype=np.float32))

# Each has `a`, `s` and `i` for the three arrays above, and `m` for the sparse matrix.
CALLS = """
a + 1; 2.5 * a; a / np.float64(3); a @ s; i / 2; i // 2; i ** 2; -a; abs(a) ** 0.5; ~(a > 0); i == 0
np.sqrt(i); np.maximum(a, 0); np.square(a, dtype=float); np.rint(a); np.log1p(i); i % 3; np.sign(a)
a * 2.5; a * np.float64(2); i + 1; i * 0.5; i > 2.5; (a > 0) + True; (a > 0) * 3; a <= 0.1
np.divide(a, i, out=np.zeros_like(a), where=i > 0); np.isnan(a) | (a < s[0]); np.hypot(a, 2)
a[::-1]; a[:, ::-1][:, :2]; a[i]; a[i, i]; a[a > 0]; a[np.int64(2), 1]; a[None, ..., 1]; a.T; a.mT
a.astype(np.int32); a.reshape(-1, 7); a.reshape((5, 7)); list(i); np.copy(a); np.ravel(a.T)
np.all(a > -9); np.any(a > 1, axis=0); np.append(i, 2.5); np.append(a, a); np.argmax(a > 0, 1)
np.argmin(a); np.sort(np.argpartition(a[0], 2)[:2]); np.argsort(i, kind="stable"); np.array_equal(a, a)
np.array_split(a, 3); np.bincount(i, minlength=7); np.bincount(i, a[0]); np.broadcast_to(i, (2, 5))
np.clip(a, 0, None); np.clip(i, 0.5, s[0]); np.column_stack([a, a[:, 0]]); np.concatenate([a, s])
np.concatenate([a, a], axis=1); np.count_nonzero(i); np.count_nonzero(a > 0, axis=1); np.cumsum(a)
a.cumsum(0); np.cumsum(i > 0); np.diag(s); np.diag(i); np.diagonal(s); np.diff(i); np.flatnonzero(i)
np.einsum("ij,ij->i", a, a, dtype=float); np.empty_like(a, int).shape; np.hstack([i, a[0]])
(np.fill_diagonal(s, 2), s)[1]; a[np.ix_(i, i)]; np.linalg.cholesky(s); np.linalg.inv(s); np.linalg.norm(a)
np.linalg.norm(a, axis=1, keepdims=True); tuple(np.linalg.slogdet(s)); np.linalg.solve(s, a.T)
np.max(a, 1); a[:0].max(initial=0); a.max(initial=9); np.mean(i); a.mean(0, dtype=float); np.min(a)
np.median(a[1:], axis=0); np.nan_to_num(np.where(a > 0, np.nan, a)); np.nansum(a, 0); np.ndim(a)
np.nonzero(a > 0); np.ones_like(i, float); np.outer(i, s[0]); np.pad(i, (0, 2)); np.pad(a, ((1, 0), (0, 3)))
np.ptp(a, axis=0); np.quantile(s, 0.3); np.quantile(s, (0.1, 0.9), axis=0); np.repeat(s[0], i)
np.searchsorted(np.sort(i), 2.5); np.searchsorted(np.sort(i), i, side="right"); np.shape(a)
np.sort(np.repeat(np.where(a > 0, -np.nan, a), 9)); np.sort(np.where(a > 0, -np.inf, a), 0)
np.split(a, [2, 3]); np.stack([a, a], 1); np.std(a, 0); np.sum(a > 0); a.sum(1, keepdims=True)
np.swapaxes(a, 0, 1); np.take(a, i, 1); np.take_along_axis(a, np.argsort(a, 1), 1); np.trace(s)
np.tril(s, -1); np.triu(s); np.unique(i, return_inverse=True, return_counts=True); np.var(a)
np.vdot(a, a); np.vstack([a, i]); np.where(a > 0, 1, -1); np.where(a > 0, a, 0.5); np.zeros_like(a, shape=3)
np.arange(5, like=a); np.arange(1, 7, 2, dtype=np.int32, like=a); np.array(a, float, like=a)
np.asarray(i, float, like=a); np.ascontiguousarray(a.T, like=a); np.empty((2, 3), like=a).dtype
np.eye(3, like=a); np.full(3, np.float32(2), like=a); np.full((2, 5), i, float, like=a); np.ones(2, bool, like=a)
np.zeros((2, 0), np.float32, like=a); (a.__setitem__(i[:2], s[:2]), a); (a.__setitem__(a > 0, 0), a)
(a.__setitem__(slice(1, None), a[:-1]), a); (a.__iadd__(s[0]), a)
products.multiply(a, s); products.multiply(m, s); products.multiply(a, s, a.copy(), 0.5); products.gram(a)
products.cross(m, a); products.sampled_products(m, a, a[:5]); products.pair_products(i - 1, i, a, a)
products.squared_norms(a); products.squared_norms(m); products.row_major(a.T, float)
products.gram(np.repeat(np.rint(a), 1200, 0)); products.aligned_empty((3, 2), float, like=m).shape
csr.transpose(m); csr.select_rows(m, i - 1); csr.select_entries(m, m.data > 0.5); csr.entry_rows(m)
csr.observed_entries(np.where(a > 0, np.nan, a)); csr.densified(m); csr.reduce_rows(np.maximum, m)
csr.row_range(m, 2, 5); csr.resized(m, (9, 6)); csr.column_counts(m); csr.filled(m, s[0])
lapack.eigvalsh(s); abs(lapack.eigh(s)[1]); lapack.svd(a)[1]; lapack.svdvals(a); abs(lapack.qr(a)[1])
lapack.cholesky(s); lapack.cholesky(-s); lapack.invert_lower(np.tril(s)); lapack.pivoted_cholesky(s, 0)
lapack.pivoted_cholesky(s[:2].T @ s[:2], 1e-8)[0].shape
"""
EXPRESSIONS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]


def assert_same(found, expected):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif sp.issparse(expected):
        assert_same(*((m.shape, m.data, m.indices, m.indptr) for m in (found, expected)))
    elif expected is None or isinstance(expected, np.dtype):
        assert found == expected
    else:
        assert_allclose(found, expected, rtol=2e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_call_gives_what_it_gives_on_the_host(device, expression):
    arrays = {"a": A.copy(), "s": SQUARE.copy(), "i": INDICES, "m": SPARSE}
    found = to_host(eval(expression, globals() | to_device(arrays, device)))
    assert_same(found, eval(expression, globals() | arrays))


def test_every_call_is_compared():
    assert not [f for f in FUNCTIONS | CREATIONS if f".{f.__name__}(" not in CALLS]


@pytest.mark.parametrize(
    "expression",
    ["a + A", "A * a", "A.T @ a", "np.asarray(a)", "a[INDICES]", "A[a > 0]", "a[[0, 1]]",
     "np.vstack([a, A])", "products.cross(a, A)", "products.cross(A, a)", "SPARSE.T @ a",
     "A.copy().__setitem__(0, a[0])", "a.__setitem__(0, A[0])", "np.linalg.pinv(a)"],
)  # fmt: skip
def test_host_and_device_arrays_never_mix(device, expression):
    with pytest.raises(TypeError):
        eval(expression, globals() | {"a": to_device(A, device)})


@pytest.mark.parametrize(
    "expression", ["t * A", "t.numpy()", "torch.zeros(3)", "t.int() @ t.int().T"]
)
def test_the_watch_refuses_what_a_gpu_would(watch, expression):
    with pytest.raises(AssertionError):
        eval(expression, globals() | {"t": to_device(A, "torch:cpu").tensor})


def test_the_watch_counts_copies(watch):
    array = to_device(A, "torch:cpu")
    to_host(array), array.tensor.tolist(), array.sum()
    assert (watch.transfers, watch.waits) == ([A.size] * 3, 2)


def test_products_are_full_precision_and_the_callers_settings_stay(device):
    products_of = (
        torch.backends.mkldnn.matmul if device == "torch:cpu" else torch.backends.cuda.matmul
    )
    tall = rng.normal(size=(256, 256)).astype(np.float32)
    before, lowered = products_of.fp32_precision, "tf32" if device == "cuda" else "bf16"
    products_of.fp32_precision = lowered
    try:
        with torch.autocast(device.removeprefix("torch:")):
            found = to_host(products.multiply(*to_device((tall, tall), device)))
            assert torch.is_autocast_enabled(device.removeprefix("torch:"))
        assert products_of.fp32_precision == lowered
    finally:
        products_of.fp32_precision = before
    assert_allclose(found, tall.astype(float) @ tall, atol=1e-4)


def test_a_setting_that_followed_the_general_one_still_does(device):
    torch.backends.fp32_precision = "tf32"
    try:
        products.gram(to_device(A, device))
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    finally:
        torch.backends.fp32_precision = "none"
    assert torch.backends.cuda.matmul.fp32_precision == "none"


@pytest.mark.parametrize(
    "expression",
    ["A.T", "A[::-1]", "A[:1][::-1]", "A[:, :1][:, ::-1]", "A[:0]", "A.astype('>f4')",
     "np.broadcast_to(A[0], (3, 5))", "np.frombuffer(b'.' + A.tobytes(), 'f4', offset=1)"],
)  # fmt: skip
def test_any_layout_reaches_the_device_as_rows(device, expression):
    array = eval(expression)
    moved = to_device(array, device)
    assert moved.tensor.is_contiguous()
    assert_same(to_host(moved), array.astype(np.float32))


def test_sparse_products_get_what_cusparse_can_read(device):
    data, indices, indptr = (
        to_device(np.array(part), device).tensor[1:] for part in ([0, 1.0], [0, 0], [0, 0, 1])
    )
    matrix = Csr(data, indices, indptr, (1, 1)).tensor()
    buffers = (matrix.values(), matrix.col_indices(), matrix.crow_indices())
    assert not any(buffer.data_ptr() % 16 for buffer in buffers)
    assert sparse_operand(to_device(A, device).tensor[:1].T).stride() == (1, 1)
    assert next(tiles(10**7, 1, data.device)).stop < 2**19 - 8


def test_a_cholesky_factor_of_nan_is_a_failure_even_if_none_is_reported(device, monkeypatch):
    monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda m: (m * torch.nan, m.new_zeros(())))
    assert lapack.cholesky(to_device(SQUARE, device)) is None
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.cholesky(to_device(SQUARE, device))


@pytest.mark.parametrize("sparse", [False, True])
def test_rows_too_many_for_the_device_stream(device, shrink, sparse):
    dense = np.random.default_rng(1).normal(size=(300, 5)).clip(0).astype(np.float32)
    shrink(4000)
    rows = placed(csr.as_csr(sp.csr_array(dense)) if sparse else dense, device)
    assert isinstance(rows, Streamed) and len(rows.blocks) > 5 and rows.shape == dense.shape
    product = map_blocks(products.multiply, rows, to_device(SQUARE, device))
    assert_allclose(to_host(whole(product)), dense @ SQUARE, atol=1e-4)
    found = to_host(sum_blocks(products.cross, rows, product))
    assert_allclose(found, dense.T @ dense @ SQUARE, rtol=1e-4)
    assert_allclose(csr.densified(to_host(take_rows(rows, 70 * INDICES))), dense[70 * INDICES])
    if sparse:
        assert_allclose(to_host(whole(transpose_blocks(rows))).toarray(), dense.T)


def test_rows_that_cannot_stream_are_refused_with_their_size(device, shrink):
    shrink(10**6)
    with pytest.raises(MemoryError, match=r"1,000 × 500 would need 0.004 GB.*0.001 GB free"):
        placed(np.zeros((1000, 500)), device, streams=False)


def test_a_tensor_on_the_device_is_used_in_place(device, watch):
    tensor = to_device(A, device).tensor.requires_grad_()
    watch.transfers.clear()
    assert as_features(tensor, device=device).tensor.data_ptr() == tensor.data_ptr()
    assert not watch.transfers


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_are_checked_on_the_device(device, bad):
    with pytest.raises(ValueError, match="NaN" if np.isnan(bad) else "infinity"):
        as_features(np.where(A > 1, bad, A), device=device)


def test_the_host_takes_any_tensor():
    tensor = torch.tensor(A).bfloat16().requires_grad_()
    assert_allclose(as_features(tensor), A, rtol=1e-2)
    assert_allclose(as_features(torch.tensor(A).to_sparse()).toarray(), A)


@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "u4", "i2", "i8", "f2", ">f4", "f8"])
def test_features_have_the_dtype_that_they_have_on_the_host(device, dtype):
    X = abs(9 * A).astype(dtype)
    assert_same(to_host(as_features(X, device=device)), as_features(X))
