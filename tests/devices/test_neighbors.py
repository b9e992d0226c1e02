import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from lrcore._ops.devices import to_device
from lrcore._ops.pytorch import doors
from lrcore._ops.pytorch.graph import exact
from tests.neighbors.test_neighbors import assert_graph, curved
from tests.reference import manifold_mf as reference


def assert_as_on_the_host(device, X, k, **options):
    found, expected = (lrcore.knn_graph(X, k, device=on, **options) for on in (device, "cpu"))
    assert found.shape == expected.shape and found.dtype == expected.dtype
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, rtol=1e-5, atol=1e-7)


@pytest.fixture
def rounds(monkeypatch):
    """The precision and the number of queries of each shortlisting."""
    calls, shortlists = [], exact._shortlists

    def noted(screen, queries, *rest):
        calls.append((screen.precision, len(queries)))
        return shortlists(screen, queries, *rest)

    monkeypatch.setattr(exact, "_shortlists", noted)
    return calls


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("rows_as", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("queries_as", [None, np.asarray, sp.csr_array])
def test_the_same_neighbours_as_the_core(device, metric, rows_as, queries_as):
    X = curved(330, 70) * (np.random.default_rng(0).random((330, 70)) < 0.8)
    queries = queries_as and queries_as(X[300:])
    assert_as_on_the_host(device, rows_as(X[:300]), 6, metric=metric, queries=queries)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_are_searched_in_tiles(device, shrink, form):
    shrink(8_000_000)
    assert_as_on_the_host(device, form(curved(200, 70)), 6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_and_queries_that_are_too_large_stream(device, monkeypatch, watch, form):
    X = curved(1000, 64)
    monkeypatch.setattr(doors, "free_memory", lambda name: 3 * X.nbytes)
    assert_as_on_the_host(device, form(X), 5, include_self=True, metric="cosine")
    assert_as_on_the_host(device, form(X[:40]), 5, queries=X)
    assert_as_on_the_host(device, form(X), 200, queries=X[:3])
    assert max(watch.transfers) < X.size / 4


@pytest.mark.parametrize(("n", "k"), [(2, 1), (30, 29), (700, 12), (2500, 4)])
def test_ties_and_copies_go_to_the_lower_index(device, n, k):
    rng = np.random.default_rng(0)
    assert_as_on_the_host(device, rng.integers(0, 2, (n, 9), np.uint8), k)
    assert_as_on_the_host(device, curved(20, 37, "f4")[rng.integers(20, size=n)], k)


def test_half_precision_settles_ordinary_rows_with_one_upload_and_few_waits(device, rounds, watch):
    X = np.random.default_rng(0).normal(size=(1500, 100)).astype(np.float32)
    assert_graph(lrcore.knn_graph(X, 10, device=device), reference.distances(X))
    assert rounds[0] == (torch.float16, 1500) and sum(count for _, count in rounds[1:]) < 15
    assert sum(watch.transfers) < 1.6 * X.size and watch.waits < 20


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_that_half_precision_cannot_tell_apart_go_round_again(device, rounds, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 33)) * np.exp(rng.normal(0, 1, (600, 1)))
    X[100:200] = X[100] + rng.normal(0, 1e-4, (100, 33))
    X[300:360] += 1e5  # past half precision's range
    X[7], X[9, 0] = 0, 1e15
    X = X.astype(dtype)
    assert_graph(lrcore.knn_graph(X, 5, device=device), reference.distances(X))
    assert rounds[1][0] == torch.float64 and 160 <= rounds[1][1] < 300


@pytest.mark.parametrize("precision", [torch.float16, torch.float64])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [1, 3, 500])
def test_no_pair_scores_below_its_bound(device, precision, dtype, width):
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-9, 7, (2, 2000, 1))
    a = rng.normal(size=(2000, width)) * sizes[0]
    b = a + rng.normal(size=a.shape) * sizes[1]
    a, b = (to_device(x.astype(dtype), device).tensor for x in (a, b))
    screen = exact._Screen.of(a, precision)
    left, lengths = screen.queries(a)
    scores = exact._products(left, screen.candidates(b)).diagonal()
    squared = exact._squared_distances(a, b, torch.arange(2000, device=a.device)[:, None])[:, 0]
    assert (scores >= screen.least_score(lengths, squared)).all()


@pytest.mark.parametrize("unit", [2.0**-100, 2.0**100])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_any_unit(device, unit, form):
    assert_as_on_the_host(device, form(curved(100, 12, "f4") * np.float32(unit)), 5)


def test_a_tensor_is_searched_in_place_and_left_as_it_was(device, watch):
    X = curved(2000, 60, "f4")
    with torch._C.DisableTorchFunction():
        tensor = torch.tensor(X, device=device.removeprefix("torch:"))
        before = tensor.clone()
    assert_graph(lrcore.knn_graph(tensor, 3, device=device), reference.distances(X))
    assert max(watch.transfers) < X.size / 4 and torch.equal(tensor, before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"approximate": True}, "approximate=True is not available on device"),
        ({"device": "gpu"}, "device must be"),
        ({"X": np.full((20, 3), np.nan), "queries": np.ones((1, 3))}, "NaN"),
        ({"queries": np.full((1, 3), 1e300)}, "overflow"),
    ],
)
def test_bad_requests_name_their_cause(device, options, cause):
    with pytest.raises(ValueError, match=cause):
        lrcore.knn_graph(**{"X": curved(50, 3), "device": device} | options)
