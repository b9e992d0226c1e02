"""TruncatedSVD and NMF beside scikit-learn's, and PCA beside scikit-learn-intelex's too."""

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


def patches(n_rows: int = 40_000) -> np.ndarray:
    """The quarters of CIFAR-10's images: a tall table with no mostly empty column."""
    quarters = data.cifar10()[0].reshape(-1, 2, 16, 2, 16 * 3).swapaxes(2, 3)
    return quarters.reshape(-1, 16 * 16 * 3)[:n_rows]


def newsgroups() -> sp.csr_array:
    return sp.csr_array(sp.load_npz(data.path("newsgroups/counts.npz")), dtype=np.float32)


def tf_idf() -> sp.csr_array:
    from sklearn.feature_extraction.text import TfidfTransformer

    return sp.csr_array(TfidfTransformer().fit_transform(newsgroups()))


def digits() -> np.ndarray:
    from sklearn.datasets import load_digits

    return load_digits().data


def _fit(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    with warnings.catch_warnings(action="ignore"):
        return model.fit_transform(X), model.components_


def factors_case(name: str, load: Callable[[], Any], rank: int) -> Case:
    """The estimator of this name in both libraries, at its defaults."""
    from sklearn import decomposition

    X = load()

    def relative_error(factors: tuple[np.ndarray, np.ndarray]) -> float:
        exact, W, H = (part.astype(np.float64) for part in (X, *factors))
        energy = row_norms(exact, squared=True).sum()
        return np.sqrt(1 + (np.vdot(W.T @ W, H @ H.T) - 2 * np.vdot(exact @ H.T, W)) / energy)

    models = {
        "lrcore": getattr(lrcore, name)(rank),
        "scikit-learn": getattr(decomposition, name)(rank, random_state=0),
    }
    contenders = {library: partial(_fit, model, X) for library, model in models.items()}
    return Case(contenders, "relative error", relative_error)


def pca_case(load: Callable[[], Any], rank: int) -> Case:
    from sklearn.decomposition import PCA
    from sklearnex.decomposition import PCA as IntelPCA

    X = load()
    models = {
        "lrcore": lrcore.TruncatedSVD(rank, center=True),
        "scikit-learn's PCA": PCA(rank),
        "scikit-learn-intelex's PCA": IntelPCA(rank),
    }
    contenders = {name: partial(model.fit, X) for name, model in models.items()}
    return Case(contenders, "variance explained", lambda fit: fit.explained_variance_ratio_.sum())


def topics_case() -> Case:
    from sklearn.decomposition import NMF
    from sklearn.metrics import normalized_mutual_info_score

    X = newsgroups()
    labels = lzma.decompress(data.path("newsgroups/labels.txt.xz").read_bytes()).decode().split()
    models = {
        "lrcore": lrcore.NMF(20, beta_loss="kullback-leibler"),
        "scikit-learn": NMF(20, beta_loss="kullback-leibler", solver="mu", random_state=0),
    }
    return Case(
        {name: partial(_fit, model, X) for name, model in models.items()},
        "NMI of each document's largest topic",
        lambda factors: normalized_mutual_info_score(labels, factors[0].argmax(axis=1)),
    )


svd_case, nmf_case = partial(factors_case, "TruncatedSVD"), partial(factors_case, "NMF")
CASES = {
    "TruncatedSVD with center=True, MNIST, rank 50": partial(pca_case, mnist, 50),
    "TruncatedSVD with center=True, 40,000 × 768 CIFAR-10 patches, rank 50": partial(
        pca_case, patches, 50
    ),
    "TruncatedSVD with center=True, 1,797 × 64 digits, rank 8": partial(pca_case, digits, 8),
    "TruncatedSVD, MNIST, rank 2": partial(svd_case, mnist, 2),
    "TruncatedSVD, MNIST, rank 50": partial(svd_case, mnist, 50),
    "TruncatedSVD, CIFAR-10, rank 100": partial(svd_case, lambda: data.cifar10()[0], 100),
    "TruncatedSVD, tf-idf of 20 newsgroups, rank 100": partial(svd_case, tf_idf, 100),
    "TruncatedSVD, sparse ML-1M, rank 50": partial(
        svd_case, lambda: data.ratings_split("ml-1m")[0].to_sparse(), 50
    ),
    "TruncatedSVD, TOX-171 (171 × 5,748), rank 10": partial(svd_case, lambda: data.tox171()[0], 10),
    "NMF, 20,000 MNIST rows, rank 10": partial(nmf_case, partial(mnist, 20_000), 10),
    "NMF, 20,000 MNIST rows, rank 50": partial(nmf_case, partial(mnist, 20_000), 50),
    "NMF, 10,000 CIFAR-10 patches, rank 20": partial(nmf_case, partial(patches, 10_000), 20),
    "NMF, COIL-20, rank 20": partial(nmf_case, lambda: data.coil20()[0], 20),
    "NMF, 1,797 × 64 digits, rank 8": partial(nmf_case, digits, 8),
    "NMF, tf-idf of 20 newsgroups, rank 20": partial(nmf_case, tf_idf, 20),
    "NMF, Kullback-Leibler, 20 newsgroups, rank 20": topics_case,
}
