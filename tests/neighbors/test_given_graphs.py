"""Graphs that go into lrcore's estimators, and those that go from `knn_graph` to other tools."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import lrcore
from lrcore._ops.csr import with_values

X, Y = (side[:400] for side in load_digits(return_X_y=True))
MODELS = [lrcore.LaplacianEigenmaps(), lrcore.ManifoldMF(5), lrcore.NMF(5, graph_weight=1)]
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
