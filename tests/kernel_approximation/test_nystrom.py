import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise_kernels
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel

import lrcore
from bench.data import mnist
from lrcore import Nystrom
from lrcore._solvers.kernel.sampling import SAMPLERS
from tests.reference import nystrom as reference

X = np.random.default_rng(0).normal(size=(300, 6))
K = rbf_kernel(X, gamma=0.1)
KERNELS = ["rbf", "laplacian", "polynomial", "linear", "cosine"]


def outer(F):
    return F.astype(float) @ F.T


@pytest.mark.parametrize(
    ("columns", "method", "error"),
    [
        ([0, 1], "standard", 0.99995),
        ([0, 1], "randomized", 0.99995),
        ([0, 1], "qr", 0.0099995),
        ([0, 2], "standard", 0.0099995),
        ([0, 2], "qr", 0.0099995),
    ],
)
def test_published_example(columns, method, error):
    K = np.array([[1, 0, 10], [0, 1.01, 0], [10, 0, 100]])
    F = Nystrom(1, kernel="precomputed", sampling=columns, method=method).fit_transform(K)
    assert np.linalg.norm(K - outer(F)) / np.linalg.norm(K) == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 2e-4)])
@pytest.mark.parametrize("method", ["qr", "standard"])
def test_matches_the_reference(method, dtype, tolerance):
    model = Nystrom(12, gamma=0.1, sampling=range(40), method=method)
    F = model.fit_transform(X.astype(dtype))
    expected = getattr(reference, f"{method}_method")(K, np.arange(40), 12)
    assert F.dtype == dtype
    np.testing.assert_allclose(outer(F), outer(expected), atol=tolerance)
    np.testing.assert_allclose(model.transform(X.astype(dtype)), F, atol=tolerance)
    np.testing.assert_allclose(model.eigenvalues_, np.linalg.svdvals(expected) ** 2, rtol=tolerance)
    np.testing.assert_allclose(F.T @ F, np.diag(model.eigenvalues_), atol=100 * tolerance)
    assert model.trace_error_ == pytest.approx(1 - (expected**2).sum() / 300, abs=tolerance)


def test_matches_householder_qr_where_the_landmarks_are_ill_conditioned():
    line = np.linspace(0, 1, 400)[:, None]
    F = Nystrom(6, gamma=3.0, sampling=range(0, 400, 5)).fit_transform(line)
    expected = reference.qr_method(rbf_kernel(line, gamma=3.0), np.arange(0, 400, 5), 6)
    np.testing.assert_allclose(outer(F), outer(expected), atol=1e-5)


@pytest.mark.filterwarnings("ignore:n_components")
@given(st.sampled_from(KERNELS), st.integers(2, 60), st.integers(1, 30), st.integers(0, 99))
def test_residual_is_semidefinite_and_least_for_qr(kernel, count, rank, seed):
    errors = {}
    for method in ("qr", "standard", "randomized"):
        model = Nystrom(rank, count, kernel, 0.1, "uniform", method, random_state=seed)
        exact = pairwise_kernels(X[:90], metric=kernel, filter_params=True, gamma=0.1)
        residual = exact - outer(model.fit_transform(X[:90]))
        assert np.linalg.eigvalsh(residual)[0] > -1e-8 * np.trace(exact)
        assert model.trace_error_ == pytest.approx(np.trace(residual) / np.trace(exact), abs=1e-9)
        errors[method] = model.trace_error_
    assert errors["qr"] <= min(errors.values()) + 1e-9


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-6), ("f4", 2e-3)])
@pytest.mark.parametrize("width", [1, 6, 60])
@pytest.mark.parametrize(("kernel", "nu"), [("laplace", 0.5), ("matern", 1.5)])
def test_matern_kernels_match_scikit_learn(kernel, nu, width, dtype, tolerance):
    data = 3 + np.random.default_rng(0).normal(size=(80, width)).astype(dtype)
    model = Nystrom(None, 80, kernel)
    F = model.fit_transform(data)
    np.testing.assert_allclose(outer(F), Matern(1 / model.gamma_, nu=nu)(data), atol=tolerance)


def test_full_rank_replaces_scikit_learn():
    peer = Nystroem(gamma=0.1, n_components=50, random_state=0).fit(X)
    model = Nystrom(None, gamma=0.1, sampling=peer.components_).fit(X)
    F = model.transform(X + 0.1)
    np.testing.assert_allclose(outer(F), outer(peer.transform(X + 0.1)), atol=1e-9)
    np.testing.assert_allclose(model.eigenvalues_, np.linalg.svdvals(peer.transform(X)) ** 2)


@pytest.mark.parametrize("sampling", ["uniform", "rpcholesky"])
@pytest.mark.parametrize(
    ("kernel", "data"),
    [
        ("precomputed", K),
        ("precomputed", sp.csr_array(K)),
        (lambda A, B: rbf_kernel(A, B, gamma=0.1), X),
        (lambda A, B: pairwise_kernels(A, B, lambda a, b: np.exp(-0.1 * (a - b) @ (a - b))), X),
    ],
)
def test_precomputed_and_callable_kernels_match_raw_data(kernel, data, sampling):
    expected = Nystrom(8, 20, gamma=0.1, sampling=sampling).fit_transform(X)
    model = Nystrom(8, 20, kernel, sampling=sampling)
    np.testing.assert_allclose(model.fit_transform(data), expected, atol=1e-8)
    np.testing.assert_allclose(model.transform(data[:7]), expected[:7], atol=1e-8)


@pytest.mark.parametrize("density", [0.03, 0.4])
@pytest.mark.parametrize("sampling", SAMPLERS)
@pytest.mark.parametrize("kernel", [*KERNELS, "matern"])
def test_sparse_input_matches_dense(kernel, sampling, density):
    data = sp.random_array((150, 200), density=density, format="csc", random_state=0)
    sparse, dense = (Nystrom(8, 15, kernel, sampling=sampling) for _ in range(2))
    expected = dense.fit_transform(data.toarray())
    np.testing.assert_allclose(sparse.fit_transform(data), expected, atol=1e-7)
    np.testing.assert_allclose(sparse.transform(data.toarray()), expected, atol=1e-7)
    np.testing.assert_allclose(dense.transform(data), expected, atol=1e-7)


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("u1", "C"), ("f4", "F")])
def test_memory_mapped_input_is_not_copied(tmp_path, dtype, order):
    data = np.random.default_rng(0).integers(0, 256, (100_000, 200), np.uint8)
    np.save(tmp_path / "x.npy", data.astype(dtype, order=order))
    model = Nystrom(4, 8)
    tracemalloc.start()
    model.fit(np.load(tmp_path / "x.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * data.size / 2
    assert model.trace_error_ == pytest.approx(Nystrom(4, 8).fit(data).trace_error_, rel=1e-4)


def test_wide_sparse_input_stays_sparse():
    rng = np.random.default_rng(0)
    columns = rng.integers(0, 2_000_000, 20_000)
    data = sp.csr_array((np.ones(20_000), (np.arange(20_000) // 10, columns)), (2000, 2_000_000))
    model = Nystrom(5, 100)
    assert model.fit_transform(data).shape == (2000, 5)
    assert sp.issparse(model.landmarks_)


@pytest.mark.parametrize("sampling", SAMPLERS)
def test_tol_adds_landmarks(sampling):
    loose, tight = (Nystrom(None, sampling=sampling, tol=tol).fit(X) for tol in (0.1, 0.01))
    assert loose.trace_error_ <= 0.1
    assert tight.trace_error_ <= 0.01
    assert loose.n_landmarks_ < tight.n_landmarks_ < len(X)


@pytest.mark.parametrize(
    ("options", "limit"),
    [({"n_components": 3}, "n_components"), ({"n_components": None, "n_landmarks": 20}, "n_landm")],
)
def test_unreachable_tol_names_its_limit(options, limit):
    with pytest.warns(ConvergenceWarning, match=limit):
        Nystrom(tol=1e-4, **options).fit(X)


@pytest.mark.parametrize("method", ["qr", "standard", "randomized"])
@pytest.mark.parametrize("sampling", SAMPLERS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_repeated_rows_give_the_true_rank(dtype, sampling, method):
    data = np.tile(X[:3], (40, 1)).astype(dtype)
    model = Nystrom(10, 60, sampling=sampling, method=method)
    with pytest.warns(UserWarning, match="rank 3"):
        F = model.fit_transform(data)
    np.testing.assert_allclose(outer(F), rbf_kernel(data, gamma=model.gamma_), atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_small_table_gets_few_landmarks_unless_the_rank_needs_more():
    model, peer = Nystrom(gamma=0.1), Nystroem(gamma=0.1, random_state=0)
    errors = [np.linalg.norm(K - outer(x.fit_transform(X))) for x in (model, peer)]
    assert model.n_landmarks_ == 100 and errors[0] < errors[1]
    assert model.fit(np.tile(X[:110], (4, 1))).n_components_ == 100


def test_more_landmarks_than_rows():
    with pytest.warns(UserWarning, match="n_landmarks=50 is too large"):
        F = Nystrom(None, 50, gamma=0.1).fit_transform(X[:20])
    np.testing.assert_allclose(outer(F), K[:20, :20], atol=1e-10)


@pytest.mark.parametrize("sampling", SAMPLERS)
def test_a_zero_kernel_gives_zero_features(sampling):
    model = Nystrom(None, 5, "linear", sampling=sampling)
    assert not model.fit_transform(np.zeros((30, 2))).any()
    assert model.trace_error_ == 0


@pytest.mark.parametrize("method", ["qr", "standard"])
@pytest.mark.parametrize("sampling", ["uniform", "rpcholesky", "greedy"])
@pytest.mark.parametrize("matrix", [K - 0.5 * np.eye(300), 1 - K, -K, sigmoid_kernel(X, gamma=1)])
def test_indefinite_kernels_are_refused(matrix, sampling, method):
    with pytest.raises(ValueError, match="negative eigenvalue"):
        Nystrom(5, 40, "precomputed", sampling=sampling, method=method).fit(matrix)


@pytest.mark.parametrize("sampling", ["uniform", "rpcholesky", "adaptive"])
def test_rounding_is_not_taken_for_a_negative_eigenvalue(sampling):
    flat = X[:, :2].astype("f4")
    for matrix in (rbf_kernel(flat, gamma=0.05), flat @ flat.T, (flat @ flat.T + 1) ** 3):
        F = Nystrom(None, 100, "precomputed", sampling=sampling).fit_transform(matrix)
        np.testing.assert_allclose(outer(F), matrix, atol=5e-3 * matrix.max())


@pytest.mark.parametrize("features", [1, 100])
@pytest.mark.parametrize("sampling", ["auto", "uniform"])
def test_float32_points_far_from_the_origin(sampling, features):
    far = (1000 + np.random.default_rng(0).random((500, features))).astype("f4")
    model = Nystrom(None, 200, gamma=1 / features, sampling=sampling)
    F, near = model.fit_transform(far), model.fit_transform(far - 1000)
    np.testing.assert_allclose(outer(F), outer(near), atol=1e-4 if features == 1 else 0.03)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize(
    "kernel", ["rbf", "matern", "laplace", "laplacian", "polynomial", "cosine"]
)
def test_default_bandwidth_follows_the_units(kernel, scale):
    model = Nystrom(5, 30, kernel)
    expected = model.fit_transform(X.astype("f4"))
    np.testing.assert_allclose(model.fit_transform((X * scale).astype("f4")), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, [[1.0, np.nan], [0, 1]], "NaN"),
        ({}, sp.csr_array([[1.0, np.inf], [0, 1]]), "infinity"),
        ({"kernel": "precomputed"}, X, "square"),
        ({"kernel": "precomputed"}, np.triu(K), "not symmetric"),
        ({"kernel": "precomputed", "sampling": "kmeans"}, K, "needs the data"),
        ({"kernel": "precomputed", "sampling": X}, K, "row numbers"),
        ({"kernel": lambda A, B: A}, X, "one number for each pair"),
        ({"kernel": lambda a, b: np.exp(-((a - b) ** 2).sum())}, X, "takes two matrices"),
        ({"kernel": lambda a, b: a @ b}, X[:, :3], "takes two matrices"),
        ({"kernel": lambda A, B: (A - A.mean(axis=0)) @ B.T}, X, "depends on other rows"),
        ({"kernel": "polynomial", "gamma": 1e30}, X.astype("f4"), "overflow"),
        ({"sampling": [0, 300]}, X, "from 0 to 299"),
        ({"sampling": X[:5, :2]}, X, "2 features"),
        ({"gamma": 0}, X, "gamma"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        Nystrom(2, **options).fit(data)


def test_too_many_landmarks_are_refused():
    with pytest.raises(MemoryError, match="GB"):
        Nystrom(n_landmarks=900_000).fit(np.zeros((1_000_000, 1)))


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({}, X),
        ({"n_components": None, "sampling": [3, 1, 4]}, sp.csr_array(X)),
        ({"kernel": "precomputed"}, K),
    ],
)
def test_save_and_load(tmp_path, options, data):
    model = Nystrom(**{"n_components": 5} | options).fit(data)
    model.save(tmp_path / "model.npz")
    loaded = lrcore.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.transform(data), model.transform(data))
    np.testing.assert_array_equal(loaded.eigenvalues_, model.eigenvalues_)


def test_defaults_on_mnist_beat_a_thousand_uniform_landmarks():
    images = mnist("test")[0]
    model = Nystrom()
    F = model.fit_transform(images)[:1500]
    exact = rbf_kernel(images[:1500], gamma=model.gamma_)
    peer = Nystrom(100, 1000, sampling="uniform").fit_transform(images)[:1500]
    assert np.linalg.norm(exact - outer(F)) < np.linalg.norm(exact - outer(peer))


def test_estimated_eigenvalues_are_close_and_say_so(monkeypatch):
    monkeypatch.setattr("lrcore._solvers.kernel.approximation._EXACT_SPECTRUM_WORK", 0)
    model = lrcore.Nystrom(None, 20)
    features = model.fit_transform(np.random.default_rng(0).normal(size=(5000, 3)))
    with pytest.warns(UserWarning, match="estimated from 2,048"):
        estimates = model.eigenvalues_
    np.testing.assert_allclose(estimates[:4], np.linalg.svdvals(features)[:4] ** 2, rtol=0.1)
