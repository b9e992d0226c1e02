"""MCSVD and MatrixCompletion beside cmfrec and scikit-learn's imputers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

import lrcore
from lrcore._runtime.threads import thread_count

from .. import data
from ..harness import Case


def _quietly(call: Callable[..., Any], *args: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return call(*args)


def mcsvd_case(name: str) -> Case:
    """Both at their defaults. cmfrec's factorisation also has a mean and biases."""
    from cmfrec import CMF

    train, test = data.ratings_split(name)
    frame = pd.DataFrame({"UserId": train.users, "ItemId": train.items, "Rating": train.values})
    peer = CMF(nthreads=thread_count())

    def rmse(model: Any) -> float:
        pairs = (test.users, test.items) if model is peer else (test,)
        predicted = _quietly(model.predict, *pairs)
        known = np.nan_to_num(predicted, nan=train.values.mean())
        return lrcore.metrics.rmse(test.values, known.clip(train.values.min(), train.values.max()))

    contenders = {"lrcore": partial(lrcore.MCSVD().fit, frame), "cmfrec": partial(peer.fit, frame)}
    return Case(contenders, "RMSE", rmse)


def imputer_case(load: Callable[[], np.ndarray], share: float = 0.2, peers: int = 2) -> Case:
    """`peers=1` leaves out IterativeImputer, which takes minutes on hundreds of columns."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    whole = load()
    missing = np.random.default_rng(0).random(whole.shape) < share
    X = np.where(missing, np.nan, whole)
    imputers = [KNNImputer(), IterativeImputer(random_state=0)][:peers]
    named = {"lrcore": lrcore.MatrixCompletion()} | {type(each).__name__: each for each in imputers}
    return Case(
        {name: partial(_quietly, each.fit_transform, X) for name, each in named.items()},
        "RMSE on the missing cells",
        lambda filled: lrcore.metrics.rmse(whole[missing], filled[missing]),
    )


def table_case(load: Callable[[], Any]) -> Case:
    """With columns in one unit, which the error and KNNImputer's distances both need."""
    X = np.asarray(load(), np.float64)
    return imputer_case(lambda: (X - X.mean(axis=0)) / X.std(axis=0))


def _california() -> pd.DataFrame:
    return pd.read_csv(data.path("california/housing.csv.xz")).select_dtypes("number").dropna()


CASES = {
    "MCSVD fit, ML-1M": partial(mcsvd_case, "ml-1m"),
    "MCSVD fit, u1": partial(mcsvd_case, "u1"),
    "MCSVD fit, MovieLens latest-small": partial(mcsvd_case, "ml-latest-small"),
    "Impute 20% of California housing, 20,433 × 9": partial(table_case, _california),
    "Impute 20% of wine, 178 × 13": partial(table_case, lambda: datasets.load_wine().data),
    "Impute 20% of breast cancer, 569 × 30": partial(
        table_case, lambda: datasets.load_breast_cancer().data
    ),
    "Impute 20% of digits, 1,797 × 64": partial(imputer_case, lambda: datasets.load_digits().data),
    "Impute 30% of MNIST, 5,000 × 784": partial(
        imputer_case, lambda: data.mnist("test")[0][:5000], 0.3, 1
    ),
    "Impute 20% of COIL-20, 1,440 × 1,024": partial(imputer_case, lambda: data.coil20()[0], 0.2, 1),
}
