"""TruncatedSVD and NMF beside scikit-learn's."""

import lzma
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

import lrcore

from .. import data
from ..harness import Case


def mnist(n_rows: int = 60_000, dtype: Any = np.float32) -> np.ndarray:
    return data.mnist()[0][:n_rows].astype(dtype)


def word_counts(n_rows: int = 50_000, n_words: int = 30_000) -> sp.csr_array:
    """Documents of 80 draws from 100 Zipf-distributed topics, as unit rows of tf-idf."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n_rows), 80)
    topics = rng.integers(0, 100, (n_rows, 3))[rows, rng.integers(0, 3, len(rows)) // 2]
    ranks = (n_words ** rng.random(len(rows))).astype(int) - 1
    words = np.stack([rng.permutation(n_words) for _ in range(100)])[topics, ranks]
    words = np.where(rng.random(len(rows)) < 0.5, ranks, words)
    counts = sp.csr_array((np.ones(len(rows), np.float32), (rows, words)), (n_rows, n_words))
    return sp.csr_array(TfidfTransformer().fit_transform(counts))


def _fit(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    with warnings.catch_warnings(action="ignore"):
        return model.fit_transform(X), model.components_


def _case(X: Any, models: dict[str, Any], target: str) -> Case:
    def relative_error(factors: tuple[np.ndarray, np.ndarray]) -> float:
        exact, W, H = (part.astype(np.float64) for part in (X, *factors))
        energy = row_norms(exact, squared=True).sum()
        return np.sqrt(1 + (np.vdot(W.T @ W, H @ H.T) - 2 * np.vdot(exact @ H.T, W)) / energy)

    contenders = {name: partial(_fit, model, X) for name, model in models.items()}
    return Case(contenders, "relative error", relative_error, target)


def svd_case(load: Callable[[], Any], rank: int, target: str = "≥ 2× at equal error") -> Case:
    from sklearn.decomposition import TruncatedSVD

    models = {
        "lrcore": lrcore.TruncatedSVD(rank),
        "scikit-learn": TruncatedSVD(rank, random_state=0),
    }
    return _case(load(), models, target)


def nmf_case(load: Callable[[], Any], rank: int, target: str = "") -> Case:
    """Both at their defaults. For a target, scikit-learn gets 100 iterations and lrcore also 25."""
    from sklearn.decomposition import NMF

    models = {"lrcore": lrcore.NMF(rank), "scikit-learn": NMF(rank, random_state=0)}
    if target:
        models["scikit-learn"].set_params(max_iter=100)
        models["lrcore, 25 iterations"] = lrcore.NMF(rank, max_iter=25)
    return _case(load(), models, target)


def pca_case() -> Case:
    from sklearn.decomposition import PCA

    X = mnist()
    models = {"lrcore": lrcore.TruncatedSVD(50, center=True), "scikit-learn's PCA": PCA(50)}
    contenders = {name: partial(model.fit, X) for name, model in models.items()}
    return Case(
        contenders, "variance explained", lambda fit: fit.explained_variance_ratio_.sum(), "≥ 2×"
    )


def topics_case() -> Case:
    from sklearn.decomposition import NMF
    from sklearn.metrics import normalized_mutual_info_score

    X = sp.csr_array(sp.load_npz(data.path("newsgroups/counts.npz")), dtype=np.float32)
    labels = lzma.decompress(data.path("newsgroups/labels.txt.xz").read_bytes()).decode().split()
    models = {
        "lrcore": lrcore.NMF(20, beta_loss="kullback-leibler"),
        "scikit-learn": NMF(20, beta_loss="kullback-leibler", solver="mu", random_state=0),
    }
    return Case(
        {name: partial(_fit, model, X) for name, model in models.items()},
        "NMI of each document's largest topic",
        lambda factors: normalized_mutual_info_score(labels, factors[0].argmax(axis=1)),
        "NMI ≥ 0.50, and ≥ 5×",
    )


def digits() -> np.ndarray:
    from sklearn.datasets import load_digits

    return load_digits().data


_NMF_TARGET = "≥ 3× to the error of 100 iterations"
CASES = {
    "TruncatedSVD, MNIST, rank 2": partial(svd_case, mnist, 2),
    "TruncatedSVD, MNIST, rank 50": partial(svd_case, mnist, 50),
    "TruncatedSVD, MNIST, rank 256": partial(svd_case, mnist, 256),
    "TruncatedSVD, 20,000 MNIST rows, float64, rank 20": partial(
        svd_case, lambda: mnist(20_000, np.float64), 20
    ),
    "TruncatedSVD, CIFAR-10, rank 100": partial(svd_case, lambda: data.cifar10()[0], 100),
    "TruncatedSVD, 10,000 × 2,000 noise, rank 50": partial(
        svd_case, partial(data.noise, 10_000, 2000), 50
    ),
    "TruncatedSVD, sparse 50,000 × 30,000 text, rank 100": partial(svd_case, word_counts, 100),
    "TruncatedSVD, sparse ML-1M, rank 50": partial(
        svd_case, lambda: data.ratings_split("ml-1m")[0].to_sparse(), 50
    ),
    "TruncatedSVD, TOX-171 (171 × 5,748), rank 10": partial(
        svd_case, lambda: data.tox171()[0], 10, ""
    ),
    "TruncatedSVD, 1,797 × 64 digits, rank 8": partial(svd_case, digits, 8, ""),
    "TruncatedSVD with center=True, MNIST, rank 50": pca_case,
    "NMF, Kullback-Leibler, 20 newsgroups, rank 20": topics_case,
    "NMF, 20,000 MNIST rows, rank 50": partial(nmf_case, lambda: mnist(20_000), 50, _NMF_TARGET),
    "NMF, 20,000 sparse MNIST rows, rank 50": partial(
        nmf_case, lambda: sp.csr_array(mnist(20_000)), 50, _NMF_TARGET
    ),
    "NMF, sparse 20,000 × 10,000 text, rank 20": partial(
        nmf_case, partial(word_counts, 20_000, 10_000), 20
    ),
    "NMF, COIL-20, rank 20": partial(nmf_case, lambda: data.coil20()[0], 20),
    "NMF, 1,797 × 64 digits, rank 8": partial(nmf_case, digits, 8),
}
