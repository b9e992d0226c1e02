from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from bench import data
from lrcore._ops.csr import as_csr
from lrcore._ops.graph import exact
from lrcore._ops.graph.sketch import Sketcher
from lrcore._runtime.threads import threads
from lrcore.neighbors import index
from lrcore.neighbors.copies import distinct_rows
from tests.reference import manifold_mf as reference

pytestmark = pytest.mark.kernels

SEARCHES = {
    "tree": exact.TreeSearch,
    "tiles": exact.TileSearch,
    "sketch": lambda X: exact.SketchSearch(X, Sketcher(X, 5, np.random.default_rng(0))),
    "sparse": lambda X: exact.SparseSearch(as_csr(sp.csr_array(X))),
}
every_search = pytest.mark.parametrize("search", SEARCHES)
dtypes = st.sampled_from(["f4", "f8"])


def curved(n, features, dtype="f8", seed=0):
    """A noisy surface of four dimensions."""
    rng = np.random.default_rng(seed)
    waves = np.sin(rng.normal(size=(n, 4)) @ np.random.default_rng(0).normal(size=(4, features)))
    return (waves + rng.normal(0, 0.02, (n, features))).astype(dtype)


def run(search, X, k, queries=None):
    with threads():
        structure = SEARCHES[search](X)
        if queries is None:
            lists, queries = exact.empty_lists(len(X), k, X.dtype, 0), structure.rows
        else:
            lists = exact.empty_lists(len(queries), k, X.dtype)
            queries = as_csr(sp.csr_array(queries)) if search == "sparse" else queries
        structure.improve(queries, lists)
    return lists.indices, np.sqrt(lists.squared)


def assert_nearest(indices, distances, expected, tol=2e-5):
    """Right up to ties within rounding: the least distances, those of the rows that are listed."""
    assert_allclose(distances, np.sort(expected)[:, : indices.shape[1]], rtol=tol, atol=1e-12)
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), rtol=tol, atol=1e-12)
    assert (np.diff(np.sort(indices)) > 0).all()


def assert_graph(graph, expected, tol=2e-5):
    assert graph.shape == expected.shape
    assert_nearest(
        *(a.reshape(len(expected), -1) for a in (graph.indices, graph.data)), expected, tol
    )


@every_search
@settings(max_examples=15)
@given(
    st.integers(80, 900),
    st.integers(1, 150),
    st.integers(1, 70),
    dtypes,
    st.sampled_from([None, 1, 2, 45]),
)
def test_each_search_is_exact(search, n, features, k, dtype, n_queries):
    features = 1 + features % 16 if search == "tree" else features
    X = curved(n, features, dtype)
    queries = n_queries and 2 * curved(n_queries, features, dtype, seed=1)
    assert_nearest(*run(search, X, k, queries), reference.distances(X, queries))


@every_search
def test_ties_and_duplicates_go_to_the_lower_index(search):
    X = np.random.default_rng(0).integers(0, 3, (700, 4)).astype(np.float32)
    indices, distances = run(search, X, 12)
    assert_array_equal(indices, reference.nearest(X, 12)[0])
    assert (distances == 0).any()


@every_search
def test_float32_points_far_from_the_origin_and_from_one_another(search):
    X = (np.random.default_rng(0).random((500, 9)) + 1000).astype(np.float32)
    assert_array_equal(run(search, X, 5)[0], run(search, X - 1000, 5)[0])
    X[::2] -= 3000
    X[7] = 1e9
    assert_nearest(*run(search, X, 5), reference.distances(X))


@pytest.mark.parametrize("features", [9, 33, 200])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_in_16_bits_lose_no_neighbour(features, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(701, features)) * np.exp(rng.normal(0, 1, (701, 1)))
    X[100:115] = X[100] + rng.normal(0, 1e-4, (15, features))  # closer than 16 bits can tell
    X[7], X[9, 0] = 0, 1e15
    X = X.astype(dtype)
    for queries in (None, X[:300] * X.dtype.type(1.01)):
        assert_nearest(*run("tiles", X, 5, queries), reference.distances(X, queries))


@every_search
def test_a_constant_column_of_any_size(search):
    X = np.c_[curved(400, 11 if search == "tree" else 40), np.full(400, 1e25)]
    assert_nearest(*run(search, X, 5), reference.distances(X[:, :-1]))


def test_queries_against_more_rows_than_one_block_of_tiles():
    X, queries = curved(2500, 1100, "f4"), curved(20, 1100, "f4", seed=1)
    assert_nearest(*run("tiles", X, 5, queries), reference.distances(X, queries))


@every_search
def test_a_few_distinct_rows_among_many_equal_ones(search):
    X = np.full((640, 9), 0.1)
    X[1:16] = 1e4 * curved(15, 9)
    assert_nearest(*run(search, X, 5), reference.distances(X))


def test_the_search_follows_the_data():
    noise = np.random.default_rng(0).normal(size=(8000, 100))
    words = as_csr(sp.random_array((500, 5000), density=0.002, random_state=0))
    with threads():
        assert isinstance(exact.exact_search(noise[:, :3], 10), exact.TreeSearch)
        assert isinstance(exact.exact_search(noise, 10), exact.TileSearch)
        assert isinstance(exact.exact_search(curved(9000, 300), 10), exact.SketchSearch)
        assert isinstance(exact.exact_search(words, 10), exact.SparseSearch)
        assert isinstance(exact.exact_search(as_csr(sp.csr_array(noise)), 10), exact.TileSearch)


@every_search
def test_blocks_of_rows_searched_in_turn_give_the_same_lists(search):
    X = curved(900, 12)
    queries = as_csr(sp.csr_array(X[400:700])) if search == "sparse" else X[400:700]
    with threads():
        lists = exact.empty_lists(300, 8, X.dtype, first_query=400)
        for begin, end in pairwise([0, 500, 900]):
            SEARCHES[search](X[begin:end]).improve(queries, lists._replace(first_row=begin))
    assert_nearest(lists.indices, np.sqrt(lists.squared), reference.distances(X)[400:700])


@every_search
@pytest.mark.parametrize(("dtype", "wild"), [("f4", 1e17), ("f8", 1e30), ("f8", 1e120)])
@pytest.mark.parametrize("row", [0, 7])  # inside and outside the sample that sets the unit
def test_a_wild_cell_leaves_the_other_rows_their_neighbours(search, dtype, wild, row):
    X = curved(600, 12, dtype)
    X[row, 3] = wild
    assert_nearest(*run(search, X, 5), reference.distances(X))
    assert_graph(lrcore.knn_graph(X, 5), reference.distances(X))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_spare_copies_are_not_searched_and_change_nothing(form, metric, monkeypatch):
    rng = np.random.default_rng(0)
    X = (curved(300, 9) * (rng.random((300, 9)) < 0.7))[np.minimum(rng.zipf(1.3, 2500), 299)]
    X[::2] = 0
    searched = []
    monkeypatch.setattr(
        index, "exact_search", lambda *args: searched.append(args[0]) or exact.exact_search(*args)
    )
    found = [lrcore.knn_graph(form(X), 4, metric=metric, queries=some) for some in (None, X[:50])]
    assert max(rows.shape[0] for rows in searched) < 5 * len(np.unique(X, axis=0))
    monkeypatch.setattr(index, "spare_copies", lambda *_: None)
    for graph, queries in zip(found, (None, X[:50]), strict=True):
        expected = lrcore.knn_graph(form(X), 4, metric=metric, queries=queries)
        assert_array_equal(graph.indices, expected.indices)
        assert_allclose(graph.data, expected.data, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, lambda X: as_csr(sp.csr_array(X))])
def test_only_equal_rows_are_copies(form):
    X = np.array([[1e20, 1], [1e20, 2], [1, -1], [-1, 1], [0, 1], [1, 0], [-0.0, 1], [1e20, 1]])
    assert distinct_rows(form(X))[1].tolist() == [0, 1, 2, 3, 4, 5, 4, 0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("rows_as", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("queries_as", [np.asarray, sp.coo_matrix])
def test_dense_and_sparse_rows_and_queries(metric, rows_as, queries_as):
    X = sp.random_array((260, 900), density=0.01, random_state=0).toarray()
    X[np.arange(260), np.arange(260)] = 1
    X, queries = X[:200], X[200:]
    assert_graph(
        lrcore.knn_graph(rows_as(X), 6, metric=metric), reference.distances(X, None, metric)
    )
    graph = lrcore.knn_graph(rows_as(X), 200, metric=metric, queries=queries_as(queries))
    assert_graph(graph, reference.distances(X, queries, metric))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_cosine_distance_of_a_row_of_zeros(form):
    graph = lrcore.knn_graph(form([[0.0, 0], [1, 0], [1, 1], [0, 0]]), 2, metric="cosine")
    assert graph.indices[::2].tolist() == [3, 2, 1, 0]
    assert_allclose(graph.data, [0, 1, 1 - 0.5**0.5, 1, 1 - 0.5**0.5, 1, 0, 1])


@pytest.mark.parametrize("unit", [2.0**-100, 2.0**-20, 2.0**20, 2.0**100])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("features", [3, 30])
def test_any_unit(unit, metric, features):
    X = curved(300, features, "f4")
    plain, scaled = (lrcore.knn_graph(rows, 5, metric=metric) for rows in (X, X * np.float32(unit)))
    assert_array_equal(scaled.indices, plain.indices)
    assert_allclose(scaled.data / (unit if metric == "euclidean" else 1), plain.data, rtol=1e-6)


@pytest.mark.parametrize("features", [2, 40])
def test_many_copies_of_a_few_rows(features):
    X = np.tile(np.eye(features, dtype=np.float32)[:2], (4000, 1))
    for approximate in (False, True):
        graph = lrcore.knn_graph(X, 3, approximate=approximate)
        assert graph.nnz == 24_000 and not graph.data.any()
        assert (graph.tocoo().row != graph.indices).all()


@pytest.mark.parametrize(("features", "dtype"), [(20, "f8"), (200, "f4")])
def test_approximate_graph_has_high_recall_true_distances_and_repeats(features, dtype):
    X = curved(6000, features, dtype)
    graph = lrcore.knn_graph(X, 10, approximate=True, n_jobs=1)
    indices, expected = graph.indices.reshape(-1, 10)[:200], reference.distances(X, X[:200])
    assert_allclose(
        graph.data.reshape(-1, 10)[:200], np.take_along_axis(expected, indices, 1), 1e-5
    )
    truth = np.argsort(expected)[:, 1:11]
    assert (indices[:, :, None] == truth[:, None]).sum() / truth.size > 0.98
    for n_jobs in (2, 7):
        assert_array_equal(
            lrcore.knn_graph(X, 10, approximate=True, n_jobs=n_jobs).indices, graph.indices
        )


def test_mnist_neighbours_are_exact():
    X = data.mnist("test")[0][:6000]
    expected = reference.distances(X, X[:100])
    np.fill_diagonal(expected, np.inf)
    assert_graph(lrcore.knn_graph(X, 10)[:100], expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_neighbors": 20}, "at most 19"),
        ({"n_neighbors": 21, "queries": np.ones((1, 3))}, "at most 20"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"metric": "taxi"}, "metric"),
        ({"approximate": "yes"}, "approximate"),
        ({"queries": np.ones((1, 4))}, "4 columns"),
        ({"queries": np.full((1, 3), np.nan)}, "NaN"),
        ({"queries": np.full((1, 3), 1e300)}, "overflow"),
    ],
)
def test_bad_requests_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        lrcore.knn_graph(curved(20, 3), **options)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n_queries", [1, exact.FEW_QUERIES, exact.FEW_QUERIES + 1])
@pytest.mark.parametrize(("row", "features"), [(0, 3), (2999, 40)])
def test_rows_that_are_not_finite_are_refused_for_any_queries(bad, n_queries, row, features):
    X = curved(3000, features)
    X[row, -1] = bad
    with pytest.raises(ValueError, match="NaN" if np.isnan(bad) else "infinity"):
        lrcore.knn_graph(X, 3, queries=X[1 : n_queries + 1])


def test_a_graph_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match="GB"):
        lrcore.knn_graph(np.zeros((10**6, 1)), 999_999)


def test_queries_with_their_columns_in_another_order_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=list("abc"))
    assert lrcore.knn_graph(frame, 1, queries=frame).indices.tolist() == list(range(9))
    with pytest.raises(ValueError, match="another order"):
        lrcore.knn_graph(frame, 1, queries=frame[["c", "b", "a"]])
