"""Nystrom and NystromCF beside scikit-learn."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import scale
from sklearn.utils.extmath import randomized_svd

import lrcore

from .. import data
from ..harness import Case

ERROR = "relative Frobenius error"


def scale_gamma(X: Any) -> float:
    return lrcore.Nystrom(None, 1).fit(X).gamma_


def kernel_error(X: Any, gamma: float, kernel: str = "rbf") -> Callable[[np.ndarray], float]:
    """‖K − F Fᵀ‖ / ‖K‖ as a function of F, on up to 4,000 random rows."""
    rows = np.sort(np.random.default_rng(1).permutation(X.shape[0])[:4000])
    exact = pairwise_kernels(X[rows], metric=kernel, gamma=gamma)
    return lambda F: float(np.linalg.norm(exact - F[rows] @ F[rows].T) / np.linalg.norm(exact))


def full_rank(X: Any, count: int, kernel: str = "rbf") -> Case:
    gamma = lrcore.Nystrom(None, 1, kernel).fit(X).gamma_
    ours = lrcore.Nystrom(None, count, kernel, gamma, "uniform")
    peer = Nystroem(kernel, gamma=gamma, n_components=count, random_state=0)
    contenders = {
        "lrcore": lambda: ours.fit_transform(X),
        "scikit-learn": lambda: peer.fit_transform(X),
    }
    return Case(contenders, ERROR, kernel_error(X, gamma, kernel))


def low_rank(X: Any, rank: int) -> Case:
    """Our defaults, against 1,000 landmarks and a randomized SVD."""
    gamma = scale_gamma(X)

    def peer() -> np.ndarray:
        features = Nystroem(gamma=gamma, n_components=1000, random_state=0).fit_transform(X)
        left, values, _ = randomized_svd(features, rank, random_state=0)
        return left * values

    contenders = {"lrcore": lambda: lrcore.Nystrom(rank).fit_transform(X), "scikit-learn": peer}
    return Case(contenders, ERROR, kernel_error(X, gamma))


def small_table(X: np.ndarray) -> Case:
    """Both at their defaults, but for the bandwidth, which the peer is told."""
    gamma = scale_gamma(X)
    contenders = {
        "lrcore": lambda: lrcore.Nystrom().fit_transform(X),
        "scikit-learn": lambda: Nystroem(gamma=gamma, random_state=0).fit_transform(X),
    }
    return Case(contenders, ERROR, kernel_error(X, gamma), calls=20)


def memory_mapped(n_rows: int) -> Case:
    with tempfile.TemporaryFile() as file:
        X = np.memmap(file, np.float32, "w+", shape=(n_rows, 100))
    np.random.default_rng(0).random(dtype=np.float32, out=X)  # so its pages count as the input's
    model = lrcore.Nystrom(100, 1000)
    return Case({"lrcore": lambda: model.fit_transform(X)})


def transform_one_row() -> Case:
    X = data.mnist("test")[0]
    ours = lrcore.Nystrom(None, 500, gamma=0.01, sampling="uniform").fit(X)
    peer = Nystroem(gamma=0.01, n_components=500, random_state=0).fit(X)
    row = X[:1]
    contenders = {
        "lrcore": lambda: ours.transform(row),
        "scikit-learn": lambda: peer.transform(row),
    }
    return Case(contenders, calls=100)


def word_counts() -> sp.csr_array:
    return sp.csr_array(sp.load_npz(data.path("newsgroups/counts.npz")), dtype=np.float32)


def ratings(name: str) -> Case:
    train, test = data.ratings_split(name)
    contenders = {"lrcore": lambda: lrcore.NystromCF().fit(train)}
    return Case(contenders, "RMSE", lambda model: -model.score(test))


CASES: dict[str, Callable[[], Case]] = {
    "Nystrom, MNIST, rank 100": lambda: low_rank(data.mnist()[0], 100),
    "Nystrom, pendigits, rank 100": lambda: low_rank(data.libsvm("pendigits")[0], 100),
    "Nystrom, COIL-20, rank 8": lambda: low_rank(data.coil20()[0], 8),
    "Nystrom, wine": lambda: small_table(scale(load_wine().data)),
    "Nystrom, 500 digits": lambda: small_table(load_digits().data[:500]),
    "Nystrom, breast cancer": lambda: small_table(scale(load_breast_cancer().data)),
    "Nystrom, all 1,797 digits": lambda: small_table(load_digits().data),
    "Nystrom, MNIST, 1,000 uniform landmarks": lambda: full_rank(data.mnist()[0], 1000),
    "Nystrom, 20 Newsgroups, 500 uniform landmarks": lambda: full_rank(word_counts(), 500),
    "Nystrom, Laplacian kernel, DNA, 300 uniform landmarks": lambda: full_rank(
        data.libsvm("dna.scale")[0], 300, "laplacian"
    ),
    "Nystrom, transform of one row": transform_one_row,
    "Nystrom, memory-mapped 200,000 × 100, 1,000 landmarks": lambda: memory_mapped(200_000),
    "NystromCF, u1": lambda: ratings("u1"),
    "NystromCF, ML-1M": lambda: ratings("ml-1m"),
}
