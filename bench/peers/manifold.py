"""Neighbour graphs and ManifoldMF beside intelex, faiss, pynndescent, SciPy and scikit-learn."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_info

import lrcore
from bench import data
from bench.harness import Case

K = 10


def listed(found: Any) -> np.ndarray:
    return found.indices.reshape(-1, K) if sp.issparse(found) else found


def overlap(found: np.ndarray, wanted: np.ndarray) -> float:
    return float((found[:, :, None] == wanted[:, None]).any(axis=1).mean())


def recall(X: Any, queries: Any = None, metric: str = "euclidean") -> Callable[[Any], float]:
    """The share of the true neighbours that are listed, against a float64 search for 500 rows."""
    from sklearn.neighbors import NearestNeighbors

    asked, itself = (X, 1) if queries is None else (queries, 0)
    chosen = np.random.default_rng(0).permutation(asked.shape[0])[:500]
    search = NearestNeighbors(algorithm="brute", metric=metric).fit(X.astype(np.float64))
    truth = search.kneighbors(asked[chosen].astype(np.float64), K + itself)[1][:, itself:]
    return lambda found: overlap(listed(found)[chosen], truth)


def faiss_knn() -> Callable[..., Any]:
    """faiss bundles an old OpenBLAS, which takes a recent CPU for one without AVX. It is told to
    use the kernels that NumPy's has chosen."""
    chosen = [pool["architecture"] for pool in threadpool_info() if "architecture" in pool]
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": chosen[0]} if chosen else {}):
        import faiss
    return faiss.knn


def exact_peers(X: np.ndarray, queries: np.ndarray | None = None) -> dict[str, Callable[[], Any]]:
    from sklearn.neighbors import NearestNeighbors
    from sklearnex.neighbors import NearestNeighbors as Intelex

    asked, count = (X, K + 1) if queries is None else (queries, K)
    knn = faiss_knn()
    return {
        "intelex": lambda: Intelex(algorithm="brute").fit(X).kneighbors(asked, count)[1],
        "scikit-learn": lambda: (
            NearestNeighbors(algorithm="brute").fit(X).kneighbors(asked, count)[1]
        ),
        "faiss": lambda: knn(asked, X, count)[1],
    }


def exact_mnist() -> Case:
    """Beside intelex alone, as each peer takes most of a minute. Smaller cases have them all."""
    X = data.mnist("all")[0]

    def whole_fit() -> Any:
        graph = lrcore.knn_graph(X, K)
        lrcore.ManifoldMF().fit(X, graph=graph)
        return graph

    contenders = {
        "lrcore": lambda: lrcore.knn_graph(X, K),
        "lrcore, graph and ManifoldMF fit": whole_fit,
        "intelex": exact_peers(X)["intelex"],
    }
    return Case(contenders, "recall", recall(X))


def approximate_mnist() -> Case:
    from pynndescent import NNDescent

    X = data.mnist("all")[0]

    def peer(rows: np.ndarray, length: int) -> np.ndarray:
        return NNDescent(rows, n_neighbors=length, n_jobs=-1).neighbor_graph[0][:, : K + 1]

    peer(X[:2000].copy(), K + 1)
    contenders = {"lrcore": partial(lrcore.knn_graph, X, K, approximate=True)}
    contenders |= {f"pynndescent, lists of {n}": partial(peer, X, n) for n in (11, 14)}
    return Case(contenders, "recall", recall(X))


def against_exact(load: Callable[[], np.ndarray], n_queries: int = 0, calls: int = 1) -> Case:
    X = load()
    X, queries = (X[n_queries:], X[:n_queries]) if n_queries else (X, None)
    ours = partial(lrcore.knn_graph, X, K, queries=queries)
    contenders = {"lrcore": ours} | exact_peers(X, queries)
    return Case(contenders, "recall", recall(X, queries), calls=calls)


def against_tree(n: int, features: int, calls: int = 1) -> Case:
    from scipy.spatial import KDTree

    X = np.random.default_rng(0).random((n, features))
    contenders = {
        "lrcore": lambda: lrcore.knn_graph(X, K),
        "SciPy KDTree": lambda: KDTree(X, balanced_tree=False).query(X, K + 1, workers=-1)[1],
    }
    return Case(contenders, "recall", recall(X), calls=calls)


def sparse_cosine() -> Case:
    from sklearn.neighbors import kneighbors_graph

    X = sp.csr_array(data.ratings_split("ml-1m")[0].to_sparse())
    contenders = {
        "lrcore": lambda: lrcore.knn_graph(X, K, metric="cosine"),
        "scikit-learn": lambda: kneighbors_graph(X, K, metric="cosine", n_jobs=-1),
    }
    return Case(contenders, "recall", recall(X, metric="cosine"))


def labelled_fit() -> Case:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    (X, y), (X_test, y_test) = data.mnist("train"), data.mnist("test")

    def accuracy(model: Any) -> float:
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        return classifier.fit(model.embedding_, y).score(model.transform(X_test), y_test)

    contenders = {
        "lrcore": lambda: lrcore.ManifoldMF().fit(X),
        "lrcore, alpha from labels": lambda: lrcore.ManifoldMF().fit(X, y),
    }
    return Case(contenders, "accuracy", accuracy)


def mnist_rows(n: int) -> Callable[[], np.ndarray]:
    return lambda: data.mnist("all")[0][:n]


CASES: dict[str, Callable[[], Case]] = {
    "Exact graph and ManifoldMF, MNIST 70,000 × 784": exact_mnist,
    "ManifoldMF accuracy, MNIST 60,000 × 784, rank 50": labelled_fit,
    "Approximate graph, MNIST 70,000 × 784": approximate_mnist,
    "knn_graph, uniform 1,000,000 × 3, float64": partial(against_tree, 1_000_000, 3),
    "knn_graph, uniform 300 × 2, float64": partial(against_tree, 300, 2, 50),
    "knn_graph, CIFAR-10 10,000 × 3,072": partial(against_exact, lambda: data.cifar10()[0]),
    "knn_graph, noise 3,000 × 3,000": partial(against_exact, partial(data.noise, 3000, 3000)),
    "knn_graph, noise 20,000 × 128": partial(against_exact, partial(data.noise, 20_000, 128)),
    "knn_graph, noise 20,000 × 20": partial(against_exact, partial(data.noise, 20_000, 20)),
    "knn_graph, MNIST 500 × 784": partial(against_exact, mnist_rows(500), calls=10),
    "knn_graph, 1,000 queries in MNIST 20,000 × 784": partial(
        against_exact, mnist_rows(21_000), 1000
    ),
    "knn_graph, 1 query in MNIST 20,000 × 784": partial(against_exact, mnist_rows(20_001), 1, 5),
    "knn_graph, cosine, ML-1M users, sparse": sparse_cosine,
}
