"""LaplacianEigenmaps, LLE and Isomap beside scikit-learn's. Times include the neighbour search."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg as la
from sklearn import datasets, manifold

import lrcore

from ..harness import Case
from .linear import digits, mnist

Load = Callable[[], np.ndarray]


def swiss_roll(n_rows: int) -> np.ndarray:
    return datasets.make_swiss_roll(n_rows, random_state=0)[0]


def cube(n_rows: int, dimensions: int) -> np.ndarray:
    return np.random.default_rng(0).random((n_rows, dimensions))


def _fit(model: Any, X: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X)


def _contenders(X: np.ndarray, ours: Any, theirs: Any) -> dict[str, Callable[[], Any]]:
    return {"lrcore": partial(_fit, ours, X), "scikit-learn": partial(_fit, theirs, X)}


def eigenmaps_case(load: Load, rank: int, target: str = "") -> Case:
    X = load()
    theirs = manifold.SpectralEmbedding(rank, n_neighbors=10, random_state=0, n_jobs=-1)

    def angle(model: Any) -> float:
        if model is theirs:
            return 0  # it is the reference, by definition
        weights = model.affinity_matrix_
        exact = manifold.spectral_embedding(weights, n_components=rank, random_state=0)
        return la.subspace_angles(exact, model.embedding_.astype(float)).max()

    contenders = _contenders(X, lrcore.LaplacianEigenmaps(rank), theirs)
    return Case(contenders, "angle to scikit-learn's subspace of the same graph", angle, target)


def lle_case(load: Load, rank: int, target: str = "") -> Case:
    theirs = manifold.LocallyLinearEmbedding(
        n_neighbors=10, n_components=rank, random_state=0, n_jobs=-1
    )
    contenders = _contenders(load(), lrcore.LLE(rank), theirs)
    return Case(contenders, "objective", lambda model: model.reconstruction_error_, target)


def isomap_case(load: Load, rank: int, target: str = "", alone: bool = False) -> Case:
    X = load()
    theirs = manifold.Isomap(n_neighbors=10, n_components=rank, n_jobs=-1)
    contenders = _contenders(X, lrcore.Isomap(rank), theirs)
    if alone:
        del contenders["scikit-learn"]

    def trustworthiness(model: Any) -> float:
        return manifold.trustworthiness(X[:5000], model.embedding_[:5000], n_neighbors=10)

    return Case(contenders, "trustworthiness", trustworthiness, target)


CASES = {
    "LaplacianEigenmaps, 10,000 MNIST rows, 10 components": partial(
        eigenmaps_case, partial(mnist, 10_000), 10, "≥ 10×, the same subspace"
    ),
    "LaplacianEigenmaps, 20,000 swiss-roll points": partial(
        eigenmaps_case, partial(swiss_roll, 20_000), 2
    ),
    "LaplacianEigenmaps, 1,797 × 64 digits": partial(eigenmaps_case, digits, 2),
    "LLE, 10,000 MNIST rows, 10 components": partial(
        lle_case, partial(mnist, 10_000), 10, "≥ 10×, the same objective"
    ),
    "LLE, 20,000 swiss-roll points": partial(lle_case, partial(swiss_roll, 20_000), 2),
    "LLE, 3,000 points in a 5-cube, 5 components": partial(lle_case, partial(cube, 3000, 5), 5),
    "LLE, 300 swiss-roll points": partial(lle_case, partial(swiss_roll, 300), 2),
    "Isomap, 5,000 MNIST rows, 10 components": partial(
        isomap_case, partial(mnist, 5000), 10, "≥ 10×, trustworthiness within 0.01"
    ),
    "Isomap, 2,000 swiss-roll points": partial(isomap_case, partial(swiss_roll, 2000), 2),
    "Isomap, 200,000 swiss-roll points": partial(
        isomap_case, partial(swiss_roll, 200_000), 2, "under 2 GB", alone=True
    ),
}
