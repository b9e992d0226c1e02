"""KernelRegressor and KernelClassifier beside boosted trees, SVMs and kernel ridge."""

import io
import lzma
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_digits,
    load_svmlight_file,
    make_friedman1,
)
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import lrcore

from .. import data
from ..harness import Case

# Training rows and targets, then test rows and targets.
Split = tuple[Any, np.ndarray, Any, np.ndarray]
RMSE = "RMSE over the targets' deviation"
TREES = {
    "boosted trees": HistGradientBoostingRegressor(
        max_iter=1000, early_stopping=True, random_state=0
    )
}
CLASS_TREES = {"boosted trees": HistGradientBoostingClassifier(random_state=0)}


def table(name: str) -> Split:
    """The published split, or of the California houses every fifth row for the test."""
    if name == "california":
        X = pd.read_csv(
            data.path("california/housing.csv.xz"), dtype={"ocean_proximity": "category"}
        )
        y, test = X.pop("median_house_value").to_numpy(), np.arange(len(X)) % 5 == 4
    else:
        content = np.load(data.path(f"regression/{name}.npz"))
        X, y, test = content["X"], content["y"].ravel(), content["test"].astype(bool)
    return X[~test], y[~test], X[test], y[test]


def a9a() -> Split:
    def read(name: str) -> tuple[np.ndarray, np.ndarray]:
        content = lzma.decompress(data.path(f"libsvm/{name}.xz").read_bytes())
        X, y = load_svmlight_file(io.BytesIO(content), n_features=123)
        return X.toarray(), y

    return *read("a9a"), *read("a9a.t")


def fits(split: Split, models: dict[str, Any]) -> dict[str, Callable[[], np.ndarray]]:
    """Each call fits a model, with every choice that it makes, and predicts the test rows."""
    X, y, X_test, _ = split
    return {
        name: lambda m=model: clone(m).fit(X, y).predict(X_test) for name, model in models.items()
    }


def scaled(model: Any) -> Any:
    """`model` on standardised columns, and a regressor also on standardised targets."""
    pipeline = make_pipeline(StandardScaler(), model)
    if is_classifier(model):
        return pipeline
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def intelex(name: str) -> dict[str, Any]:
    import sklearnex.svm

    return {f"intelex {name}": scaled(getattr(sklearnex.svm, name)())}


def regression(split: Split, peers: dict[str, Any]) -> Case:
    _, y, _, truth = split
    contenders = fits(split, {"lrcore": lrcore.KernelRegressor(), **peers})
    return Case(contenders, RMSE, lambda found: np.sqrt(np.mean((found - truth) ** 2)) / y.std())


def classification(split: Split, peers: dict[str, Any]) -> Case:
    contenders = fits(split, {"lrcore": lrcore.KernelClassifier(), **peers})
    return Case(contenders, "accuracy", lambda found: np.mean(found == split[3]))


def intervals(name: str) -> Case:
    X, y, X_test, truth = table(name)
    model = lrcore.KernelRegressor().fit(X, y)

    def coverage(found: tuple[np.ndarray, np.ndarray]) -> float:
        return np.mean(abs(truth - found[0]) < 1.645 * found[1])

    contenders = {"lrcore": lambda: model.predict(X_test, return_std=True)}
    return Case(contenders, "coverage of 90% intervals", coverage)


def halves(X: np.ndarray, y: np.ndarray) -> Split:
    return X[::2], y[::2], X[1::2], y[1::2]


def searched(model: Any, penalty: str, values: list[float], split: Split) -> Any:
    """`model` with the choices that lrcore's fit makes too: a penalty and a bandwidth."""
    gammas = np.array([0.03, 0.1, 0.3, 1]) / split[0].shape[1]
    return scaled(GridSearchCV(model, {penalty: values, "gamma": gammas}))


def few_labels(split: Split) -> Case:
    grid = searched(SVC(), "C", [1, 10, 100, 1000], split)
    return classification(split, {"SVC, 4 × 4 grid": grid, "SVC": scaled(SVC()), **intelex("SVC")})


def few_targets(split: Split) -> Case:
    grid = searched(KernelRidge(kernel="rbf"), "alpha", [0.001, 0.01, 0.1, 1], split)
    return regression(
        split, {"KernelRidge, 4 × 4 grid": grid, "SVR": scaled(SVR()), **intelex("SVR")}
    )


def first_rows(split: Split, count: int) -> Split:
    rows = np.random.default_rng(0).permutation(len(split[0]))[:count]
    return split[0][rows], split[1][rows], *split[2:]


def many_rows(n_rows: int) -> Case:
    X, y = make_friedman1(n_rows + 10_000, 20, noise=1, random_state=0)
    return regression((X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]), {})


CASES: dict[str, Callable[[], Case]] = {
    "KernelRegressor, pol": lambda: regression(table("pol"), TREES | intelex("SVR")),
    "KernelRegressor, kin40k": lambda: regression(table("kin40k"), TREES | intelex("SVR")),
    "KernelRegressor, protein": lambda: regression(table("protein"), TREES | intelex("SVR")),
    "KernelRegressor, California": lambda: regression(table("california"), TREES),
    "KernelRegressor, intervals, pol": lambda: intervals("pol"),
    "KernelRegressor, intervals, California": lambda: intervals("california"),
    "KernelRegressor, diabetes": lambda: few_targets(halves(*load_diabetes(return_X_y=True))),
    "KernelRegressor, 500 rows of kin40k": lambda: few_targets(first_rows(table("kin40k"), 500)),
    "KernelRegressor, 500,000 × 20": lambda: many_rows(500_000),
    "KernelClassifier, breast cancer": lambda: few_labels(
        halves(*load_breast_cancer(return_X_y=True))
    ),
    "KernelClassifier, digits": lambda: few_labels(halves(*load_digits(return_X_y=True))),
    "KernelClassifier, a9a": lambda: classification(a9a(), CLASS_TREES | intelex("SVC")),
    "KernelClassifier, MNIST": lambda: classification((*data.mnist(), *data.mnist("test")), {}),
}
