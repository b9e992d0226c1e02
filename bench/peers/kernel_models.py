"""KernelRegressor and KernelClassifier beside boosted trees and scikit-learn's kernel methods."""

import io
import lzma
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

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


def regression(split: Split, peers: dict[str, Any], target: str = "") -> Case:
    _, y, _, truth = split
    contenders = fits(split, {"lrcore": lrcore.KernelRegressor(), **peers})
    return Case(
        contenders, RMSE, lambda found: np.sqrt(np.mean((found - truth) ** 2)) / y.std(), target
    )


def classification(split: Split, peers: dict[str, Any], target: str = "") -> Case:
    contenders = fits(split, {"lrcore": lrcore.KernelClassifier(), **peers})
    return Case(contenders, "accuracy", lambda found: np.mean(found == split[3]), target)


def intervals(name: str) -> Case:
    X, y, X_test, truth = table(name)
    model = lrcore.KernelRegressor().fit(X, y)

    def coverage(found: tuple[np.ndarray, np.ndarray]) -> float:
        return np.mean(abs(truth - found[0]) < 1.645 * found[1])

    contenders = {"lrcore": lambda: model.predict(X_test, return_std=True)}
    return Case(contenders, "coverage of 90% intervals", coverage, "0.87 to 0.93")


def few_rows(name: str) -> Case:
    X, y, X_test, truth = table(name)
    rows = np.random.default_rng(0).permutation(len(X))[:500]
    grid = {"alpha": [0.001, 0.01, 0.1, 1], "gamma": np.array([0.03, 0.1, 0.3, 1]) / X.shape[1]}
    peer = make_pipeline(StandardScaler(), GridSearchCV(KernelRidge(kernel="rbf"), grid))
    split = X[rows], y[rows], X_test, truth
    return regression(split, {"KernelRidge, 4 × 4 grid": peer}, "no slower, no worse")


def many_rows(n_rows: int) -> Case:
    X, y = make_friedman1(n_rows + 10_000, 20, noise=1, random_state=0)
    split = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    return regression(split, {}, "time linear in the rows, ≤ 1 GB")


CASES: dict[str, Callable[[], Case]] = {
    "KernelRegressor, pol": lambda: regression(table("pol"), TREES, "≤ 0.09"),
    "KernelRegressor, kin40k": lambda: regression(
        table("kin40k"), TREES | {"SVR": SVR()}, "≤ 0.085, ≥ 5× SVR"
    ),
    "KernelRegressor, protein": lambda: regression(table("protein"), TREES, "≤ 0.54"),
    "KernelRegressor, California": lambda: regression(table("california"), TREES, "within 3%"),
    **{
        f"KernelRegressor, intervals, {name}": lambda name=name: intervals(name)
        for name in ("pol", "kin40k", "protein", "california")
    },
    "KernelRegressor, 500 rows of kin40k": lambda: few_rows("kin40k"),
    "KernelRegressor, 500 rows of protein": lambda: few_rows("protein"),
    "KernelRegressor, 500,000 × 20": lambda: many_rows(500_000),
    "KernelRegressor, 2,000,000 × 20": lambda: many_rows(2_000_000),
    "KernelClassifier, a9a": lambda: classification(a9a(), CLASS_TREES, "≥ 0.85"),
    "KernelClassifier, MNIST": lambda: classification(
        (*data.mnist(), *data.mnist("test")), {}, "≥ 0.982"
    ),
}
