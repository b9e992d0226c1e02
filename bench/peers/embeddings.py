"""LaplacianEigenmaps, LLE and Isomap beside scikit-learn's. Times include the neighbour search."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets, manifold

import lrcore

from .. import data
from ..harness import Case
from .linear import digits, mnist

Load = Callable[[], np.ndarray]


def swiss_roll(n_rows: int) -> np.ndarray:
    return datasets.make_swiss_roll(n_rows, random_state=0)[0]


def pendigits() -> np.ndarray:
    return data.libsvm("pendigits")[0]


def _fit(model: Any, X: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X)


def _contenders(X: np.ndarray, models: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    return {name: partial(_fit, model, X) for name, model in models.items()}


def _map_case(X: np.ndarray, models: dict[str, Any]) -> Case:
    def trustworthiness(model: Any) -> float:
        return manifold.trustworthiness(X[:3000], model.embedding_[:3000], n_neighbors=10)

    return Case(_contenders(X, models), "trustworthiness", trustworthiness)


def eigenmaps_case(load: Load, rank: int) -> Case:
    theirs = partial(manifold.SpectralEmbedding, rank, n_neighbors=10, random_state=0, n_jobs=-1)
    models = {
        "lrcore": lrcore.LaplacianEigenmaps(rank),
        "scikit-learn": theirs(),
        "scikit-learn with pyamg": theirs(eigen_solver="amg"),
    }
    return _map_case(load(), models)


def lle_case(load: Load, rank: int) -> Case:
    theirs = manifold.LocallyLinearEmbedding(
        n_neighbors=10, n_components=rank, random_state=0, n_jobs=-1
    )
    return _map_case(load(), {"lrcore": lrcore.LLE(rank), "scikit-learn": theirs})


def isomap_case(load: Load, rank: int, alone: bool = False) -> Case:
    theirs = manifold.Isomap(n_neighbors=10, n_components=rank, n_jobs=-1)
    peers = {} if alone else {"scikit-learn": theirs}
    return _map_case(load(), {"lrcore": lrcore.Isomap(rank)} | peers)


def few_digits() -> np.ndarray:
    return digits()[:200]


CASES = {
    "LaplacianEigenmaps, 10,000 MNIST rows, 10 components": partial(
        eigenmaps_case, partial(mnist, 10_000), 10
    ),
    "LaplacianEigenmaps, 7,494 × 16 pen digits": partial(eigenmaps_case, pendigits, 2),
    "LaplacianEigenmaps, 1,797 × 64 digits": partial(eigenmaps_case, digits, 2),
    "LaplacianEigenmaps, 200 × 64 digits": partial(eigenmaps_case, few_digits, 2),
    "LaplacianEigenmaps, 20,000 swiss-roll points": partial(
        eigenmaps_case, partial(swiss_roll, 20_000), 2
    ),
    "LLE, 5,000 MNIST rows, 10 components": partial(lle_case, partial(mnist, 5000), 10),
    "LLE, 7,494 × 16 pen digits": partial(lle_case, pendigits, 2),
    "LLE, 200 × 64 digits": partial(lle_case, few_digits, 2),
    "LLE, 20,000 swiss-roll points": partial(lle_case, partial(swiss_roll, 20_000), 2),
    "Isomap, 5,000 MNIST rows, 10 components": partial(isomap_case, partial(mnist, 5000), 10),
    "Isomap, 1,797 × 64 digits": partial(isomap_case, digits, 2),
    "Isomap, 200,000 swiss-roll points": partial(
        isomap_case, partial(swiss_roll, 200_000), 2, alone=True
    ),
}
