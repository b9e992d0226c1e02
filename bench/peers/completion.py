"""MCSVD and MatrixCompletion beside one dense SVD and scikit-learn's imputers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import datasets

import lrcore

from .. import data
from ..harness import Case

_DENSE_SVD = "one dense NumPy SVD"
_TARGET = "no larger an error than either; ≥ 3× IterativeImputer"


def _quietly(call: Callable[..., Any], *args: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return call(*args)


def _dense_svd(matrix: Any) -> Callable[[], None]:
    """A thin float64 SVD, which the published method needs at every iteration."""
    dense = matrix.toarray().astype(np.float64)

    def call() -> None:
        np.linalg.svd(dense, full_matrices=False)

    return call


def _test_rmse(test: lrcore.Ratings, model: Any) -> float:
    return -_quietly(model.score, test)


def mcsvd_case(name: str, target: str = "", dense: bool = True, **options: Any) -> Case:
    train, test = data.ratings_split(name)
    contenders = {"lrcore": lambda: lrcore.MCSVD(**options).fit(train)}
    if dense:
        contenders[_DENSE_SVD] = _dense_svd(train.to_sparse())
    return Case(contenders, "RMSE", partial(_test_rmse, test), target)


def exact_case(n: int, dense: bool, target: str, rank: int = 10) -> Case:
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, n, rank))
    cells = np.divmod(rng.choice(n * n, 6 * rank * (2 * n - rank), replace=False), n)
    values = np.einsum("ij,ij->i", left[cells[0]], right[cells[1]])
    observed = sp.csr_array((values, cells), shape=(n, n))

    def error(model: Any) -> float:
        # The norm of a difference of two thin products, from the triangles of their QRs.
        lefts = np.hstack([left, -model.U_ * model.singular_values_])
        a, b = (np.linalg.qr(part, "r") for part in (lefts, np.hstack([right, model.Vt_.T])))
        return np.linalg.norm(a @ b.T) / np.linalg.norm(a[:, :rank] @ b[:, :rank].T)

    model = lrcore.MatrixCompletion(alpha=0, standardize=False, tol=1e-7)
    contenders = {"lrcore": partial(model.fit, observed)}
    if dense:
        contenders[_DENSE_SVD] = _dense_svd(observed)
    return Case(contenders, "relative error", error, target)


def _with_gaps(whole: np.ndarray, share: float) -> tuple[np.ndarray, Callable[[Any], float]]:
    missing = np.random.default_rng(0).random(whole.shape) < share
    X = np.where(missing, np.nan, whole)
    return X, lambda filled: np.sqrt(np.mean((filled - whole)[missing] ** 2))


def imputer_case(
    load: Callable[[], np.ndarray], share: float = 0.2, peers: int = 2, target: str = ""
) -> Case:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    X, rmse = _with_gaps(load(), share)
    imputers = [KNNImputer(), IterativeImputer(random_state=0)][:peers]
    named = {"lrcore": lrcore.MatrixCompletion()} | {type(each).__name__: each for each in imputers}
    calls = {name: partial(_quietly, each.fit_transform, X) for name, each in named.items()}
    return Case(calls, "RMSE on the missing cells", rmse, target)


def images_case(load: Callable[[], data.Labelled], target: str = "") -> Case:
    whole = load()[0]
    X, rmse = _with_gaps(whole, 0.2)
    contenders = {"lrcore": partial(lrcore.MatrixCompletion().fit_transform, X)}
    contenders[_DENSE_SVD] = _dense_svd(sp.csr_array(whole))
    return Case(contenders, "RMSE on the missing cells", rmse, target)


def _standardized(load: Callable[[], Any]) -> np.ndarray:
    """Columns in one unit, which the error and KNNImputer's distances both need."""
    X = np.asarray(load(), np.float64)
    return (X - X.mean(axis=0)) / X.std(axis=0)


def _california() -> pd.DataFrame:
    return pd.read_csv(data.path("california/housing.csv.xz")).select_dtypes("number").dropna()


def _table_case(load: Callable[[], Any], target: str = "") -> Case:
    return imputer_case(partial(_standardized, load), target=target)


def _noisy_low_rank() -> np.ndarray:
    return lrcore.datasets.make_low_rank(3000, 300, 20, missing=0, noise=0.3)[0]


CASES = {
    "MCSVD fit, ML-1M": partial(mcsvd_case, "ml-1m", "RMSE ≤ 0.852, in 1/5 of one dense SVD"),
    "MCSVD fit, u1": partial(mcsvd_case, "u1", "RMSE ≤ 0.925"),
    "MCSVD fit, u1, as published": partial(mcsvd_case, "u1", alpha=0, center=False),
    "MCSVD fit, u1, item means": partial(mcsvd_case, "u1", completion="mean"),
    "MCSVD fit, MovieLens latest-small": partial(mcsvd_case, "ml-latest-small"),
    "MCSVD fit, 10M generated ratings": partial(mcsvd_case, "10M", dense=False),
    "Exact completion, 2,000 × 2,000, rank 10": partial(
        exact_case, 2000, True, "error ≤ 1e-5, in less than one dense SVD"
    ),
    "Exact completion, 10,000 × 10,000, rank 10": partial(exact_case, 10_000, False, "converges"),
    "Impute 20% of California housing, 20,433 × 9": partial(_table_case, _california, _TARGET),
    "Impute 20% of wine, 178 × 13": partial(
        _table_case, lambda: datasets.load_wine().data, _TARGET
    ),
    "Impute 20% of breast cancer, 569 × 30": partial(
        _table_case, lambda: datasets.load_breast_cancer().data, _TARGET
    ),
    "Impute 20% of digits, 1,797 × 64": partial(
        imputer_case, lambda: datasets.load_digits().data, target=_TARGET
    ),
    "Impute 30% of a noisy rank 20, 3,000 × 300": partial(imputer_case, _noisy_low_rank, 0.3, 1),
    "Impute 30% of MNIST, 5,000 × 784": partial(
        imputer_case, lambda: data.mnist("test")[0][:5000], 0.3, 1
    ),
    "Impute 20% of COIL-20, 1,440 × 1,024": partial(images_case, data.coil20),
    "Impute 20% of CIFAR-10, 10,000 × 3,072": partial(
        images_case, data.cifar10, "converges within 20 dense SVDs"
    ),
}
