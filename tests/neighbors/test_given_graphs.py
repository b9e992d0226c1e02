"""Graphs that go into lrcore's estimators, and those that go from `knn_graph` to other tools."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, manifold, neighbors
from sklearn.datasets import load_digits

import lrcore
from lrcore._ops.csr import with_values

X, Y = (side[:400] for side in load_digits(return_X_y=True))
# Without ties, every exact search finds the same neighbours.
X = X + np.random.default_rng(0).normal(0, 0.1, X.shape)
MODELS = [lrcore.LaplacianEigenmaps(), lrcore.ManifoldMF(5), lrcore.SpectralClustering()]
SIMILARITIES = {
    "heat": ("euclidean", lambda d: np.exp(-np.square(d / d.mean()))),
    "inverse": ("euclidean", lambda d: 1 / (1 + d)),
    "cosine": ("cosine", lambda d: 1 - d),
}


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("kind", SIMILARITIES)
@pytest.mark.parametrize("n_neighbors", [1, 10])
def test_similarities_are_refused(model, kind, n_neighbors):
    metric, similarity = SIMILARITIES[kind]
    graph = lrcore.knn_graph(X, n_neighbors, metric=metric)
    graph = with_values(graph, similarity(graph.data))
    for given in (graph, graph.maximum(graph.T)):
        with pytest.raises(ValueError, match="as similarities do"):
            model.fit(X, graph=given)


def test_distances_of_another_kind_are_accepted():
    graph = lrcore.knn_graph(X)
    others = [lrcore.knn_graph(X[:, :24]), lrcore.knn_graph(X, metric="cosine"), graph.power(2)]
    for given in (*others, with_values(graph, np.ones(graph.nnz))):
        assert np.isfinite(lrcore.LaplacianEigenmaps().fit_transform(X, graph=given)).all()


def lists(graph):
    return graph.indices.reshape(len(X), -1), graph.data.reshape(len(X), -1)


def test_a_row_is_its_own_first_neighbour_even_among_copies():
    graph = lrcore.knn_graph([[0.0], [0.0], [2.0]], 3, include_self=True)
    assert graph.indices.tolist() == [0, 1, 2, 1, 0, 2, 2, 0, 1]
    assert graph.data.tolist() == [0, 0, 2, 0, 0, 2, 0, 2, 2]
    assert lrcore.knn_graph(X, 1, include_self=True).indices.tolist() == list(range(len(X)))
    with pytest.raises(ValueError, match="cannot go with queries"):
        lrcore.knn_graph(X, queries=X, include_self=True)


def test_columns_in_very_different_units_are_pointed_out():
    with pytest.warns(UserWarning, match="column 0 of X varies"):
        lrcore.knn_graph(np.random.default_rng(0).random((500, 2)) * (1e5, 1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.filterwarnings(
    "ignore:The number of connected", "ignore::scipy.sparse.SparseEfficiencyWarning"
)
def test_scikit_learn_gives_the_same_from_the_graph_as_from_the_rows(metric):
    graph = lrcore.knn_graph(X, 41, metric=metric, include_self=True)
    eps = 0.99 * lists(graph)[1][:, -1].min()
    for make, result in [
        (lambda m: manifold.Isomap(n_neighbors=40, metric=m, eigen_solver="dense"), "dist_matrix_"),
        (lambda m: neighbors.LocalOutlierFactor(40, metric=m), "negative_outlier_factor_"),
        (lambda m: cluster.DBSCAN(eps, metric=m), "labels_"),
    ]:
        ours, theirs = make("precomputed").fit(graph), make(metric).fit(X)
        assert_allclose(getattr(ours, result), getattr(theirs, result), atol=1e-6)
    queries = lrcore.knn_graph(X, 5, metric=metric, queries=X[:50] + 1)
    assert_array_equal(
        neighbors.KNeighborsClassifier(metric="precomputed").fit(graph, Y).predict(queries),
        neighbors.KNeighborsClassifier(metric=metric).fit(X, Y).predict(X[:50] + 1),
    )


def test_scikit_learns_tsne_lays_out_the_graph():
    tsne = manifold.TSNE(
        metric="precomputed", init="random", perplexity=5, max_iter=300, random_state=0
    )
    layout = tsne.fit_transform(lrcore.knn_graph(X[:100], 17, include_self=True))
    assert manifold.trustworthiness(X[:100], layout) > 0.9


def test_opentsne_gets_its_own_affinities_from_the_graph():
    tsne = pytest.importorskip("openTSNE")
    index = tsne.nearest_neighbors.PrecomputedNeighbors(*lists(lrcore.knn_graph(X, 30)))
    ours = tsne.affinity.PerplexityBasedNN(perplexity=10, knn_index=index)
    theirs = tsne.affinity.PerplexityBasedNN(X, perplexity=10, method="exact")
    assert_allclose(ours.P.toarray(), theirs.P.toarray(), atol=1e-8)
    layout = tsne.TSNE(early_exaggeration_iter=30, n_iter=60).fit(X, affinities=ours)
    assert manifold.trustworthiness(X, np.asarray(layout)) > 0.9


UMAP_PROGRAM = """
import lrcore, umap
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
X = load_digits().data[:100]
own = lrcore.knn_graph(X, 8, include_self=True)
lists = own.indices.reshape(len(X), -1), own.data.reshape(len(X), -1)
# UMAP is given zeros for rows, so that it can know them only through the graph.
model = umap.UMAP(n_neighbors=8, precomputed_knn=lists, n_epochs=20, random_state=0)
print(trustworthiness(X, model.fit_transform(0 * X)))
"""


@pytest.mark.skipif(not find_spec("umap"), reason="needs umap-learn")
def test_umap_lays_out_the_graph():
    # Compiling UMAP takes far longer than interpreting it on so few rows.
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", UMAP_PROGRAM], env=environment)
    assert float(output) > 0.85
