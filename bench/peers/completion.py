"""MCSVD and MatrixCompletion beside one dense SVD and scikit-learn's imputers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import datasets

import lrcore

from .. import data
from ..harness import Case

_DENSE_SVD = "one dense NumPy SVD"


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


def imputer_case(load: Callable[[], np.ndarray], iterative: bool = True) -> Case:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    whole = load()
    missing = np.random.default_rng(0).random(whole.shape) < 0.3
    imputers = {"lrcore": lrcore.MatrixCompletion(), "KNNImputer": KNNImputer()}
    if iterative:
        imputers["IterativeImputer"] = IterativeImputer(random_state=0)
    X = np.where(missing, np.nan, whole)
    return Case(
        {name: partial(_quietly, each.fit_transform, X) for name, each in imputers.items()},
        "RMSE on the missing cells",
        lambda filled: np.sqrt(np.mean((filled - whole)[missing] ** 2)),
    )


def _standardized_wine() -> np.ndarray:
    X = datasets.load_wine().data
    return (X - X.mean(axis=0)) / X.std(axis=0)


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
    "Impute 30% of wine, 178 × 13": partial(imputer_case, _standardized_wine),
    "Impute 30% of digits, 1,797 × 64": partial(imputer_case, lambda: datasets.load_digits().data),
    "Impute 30% of a noisy rank 20, 3,000 × 300": partial(imputer_case, _noisy_low_rank, False),
    "Impute 30% of MNIST, 5,000 × 784": partial(
        imputer_case, lambda: data.mnist("test")[0][:5000], False
    ),
}
