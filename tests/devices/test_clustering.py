import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import lrcore
from lrcore import SpectralClustering
from lrcore._linalg.eigen import smallest_eigenpairs
from lrcore._ops.csr import as_csr
from lrcore._ops.devices import device_of, to_device, to_host
from lrcore._ops.graph.chebyshev import chebyshev_step
from lrcore._solvers.kmeans import lloyd, spread_centers
from tests.linalg.test_eigen import random_laplacian, ring

DIGITS = load_digits().data[:600]
MOONS = make_moons(600, noise=0.09, random_state=0)[0]
CASES = {
    "many dimensions": (DIGITS, {"n_clusters": 10}),
    "sparse": (sp.csr_array(DIGITS), {"n_clusters": 10, "n_landmarks": 400}),
    "few dimensions": (MOONS.astype(np.float32), {"n_clusters": 2}),
    "scaled": (MOONS * [1, 1e4], {"n_clusters": 2, "standardize": True, "n_landmarks": 500}),
    "counted": (
        make_blobs(400, 8, centers=4, cluster_std=3, random_state=0)[0],
        {"n_clusters": "auto"},
    ),
    "few rows": (DIGITS[:40], {"n_clusters": 3}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_clusters_are_those_of_the_core(case, device):
    X, options = CASES[case]
    core, model = (SpectralClustering(**options, device=on).fit(X) for on in ("cpu", device))
    assert adjusted_rand_score(core.labels_, model.labels_) > 0.98
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.set_params(device="cpu").predict(X), model.labels_)


def test_a_given_graph_is_cut_on_the_device(device, watch):
    graph = lrcore.knn_graph(DIGITS, metric="cosine")
    labels = SpectralClustering(5, device=device).fit_predict(DIGITS, graph=graph)
    assert watch.transfers and DIGITS.size not in watch.transfers
    assert (
        adjusted_rand_score(SpectralClustering(5).fit_predict(DIGITS, graph=graph), labels) > 0.98
    )


def test_of_a_tensor_only_the_landmarks_are_copied(device, watch):
    tensor, model = to_device(DIGITS, device).tensor, SpectralClustering(3, n_landmarks=100)
    assert isinstance(tensor, torch.Tensor)
    watch.transfers.clear()
    labels = model.set_params(device=device).fit_predict(tensor)
    assert max(watch.transfers) == 100 * DIGITS.shape[1]
    assert_array_equal(labels, model.fit_predict(DIGITS))


def test_a_sparse_tensor_is_clustered_as_scipys_matrix_is():
    model = SpectralClustering(3, n_landmarks=100, device="torch:cpu")
    labels = model.fit_predict(torch.from_numpy(DIGITS).to_sparse())
    assert_array_equal(labels, model.fit_predict(sp.csr_array(DIGITS)))


def test_landmarks_too_large_for_the_device_are_refused(device, shrink):
    shrink(1 << 20)
    with pytest.raises(MemoryError, match=r"shape \(600, 640\) would need 0.00307 GB"):
        SpectralClustering(3, device=device).fit(np.tile(DIGITS, 10))


@pytest.mark.parametrize("matrix", [random_laplacian(700), ring(400)], ids=["random", "ring"])
def test_a_finer_eigenproblem_copies_no_more_arrays(matrix, device, watch):
    counts = []
    for tol in (1e-2, 1e-8):
        watch.transfers.clear()
        pairs = smallest_eigenpairs(matrix, 5, np.random.default_rng(0), tol, device=device)
        counts.append(len(watch.transfers))
    assert counts[0] == counts[1] and device_of(pairs.vectors) != "cpu"
    values, vectors = to_host(pairs)
    assert_allclose(values, np.linalg.eigvalsh(matrix.toarray())[:5], atol=1e-12)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)


def test_chebyshev_step_matches_its_compiled_form(device):
    rng = np.random.default_rng(0)
    source, current, forcing, previous = rng.normal(size=(4, 50, 8))
    terms = as_csr(random_laplacian(50)), source, 1.5, current, forcing, rng.normal(size=8)
    moved = to_device(previous, device)
    chebyshev_step(*to_device(terms, device), moved)
    chebyshev_step(*terms, previous)
    assert_allclose(to_host(moved), previous, atol=1e-12)


def test_kmeans_matches_the_core_and_copies_nothing_while_it_iterates(device, watch):
    rows, found = np.random.default_rng(0).normal(size=(300, 3)), []
    for placed in (rows, to_device(rows, device)):
        centers = spread_centers(placed, 19, np.random.default_rng(1))
        centers[3:6] = 99  # these lose all their rows
        watch.transfers.clear()
        clusters = lloyd(placed, centers, 9)
        assert not watch.transfers
        found.append(to_host(clusters))
    assert_array_equal(found[0].labels, found[1].labels)
    assert_allclose(found[0].centers, found[1].centers)
