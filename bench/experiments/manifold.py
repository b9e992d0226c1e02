"""The manifold report's experiments: classification, sensitivity and clustering.

Prints the tables of docs/experiments/manifold.md and draws its figure. Test rows enter no fit.
"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, normalized_mutual_info_score, recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import lrcore
from bench import data

FIGURE = Path(__file__).parents[2] / "docs/experiments/manifold_sensitivity.png"
Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def linear_classifier() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(tol=1e-3, max_iter=1000))


def classification(name: str, split: Split, rank: int, published_alpha: float) -> None:
    X, y, X_test, y_test = split
    given = {"graph": lrcore.knn_graph(X, 10)}
    published = lrcore.ManifoldMF(rank, alpha=published_alpha, bandwidth=1.0, center=False)
    methods = {
        "ManifoldMF": (lrcore.ManifoldMF(rank), given),
        "ManifoldMF, published settings": (published, given),
        "LLE-MF": (lrcore.ManifoldMF(rank, penalty="lle"), given),
        "SVD": (lrcore.TruncatedSVD(rank), {}),
        "NMF": (lrcore.NMF(rank, tol=1e-4), {}),
    }
    measures = (f"{kind} {m}" for kind in ("Linear", "5-NN") for m in ("accuracy", "recall", "F1"))
    table(f"{name}, rank {rank}", "Method", "λ", *measures, "Error")
    for label, (model, options) in methods.items():
        features, test_features = model.fit_transform(X, y, **options), model.transform(X_test)
        scores = []
        for classifier in (linear_classifier(), KNeighborsClassifier(5)):
            predicted = classifier.fit(features, y).predict(test_features)
            scores.append(accuracy_score(y_test, predicted))
            scores += [f(y_test, predicted, average="macro") for f in (recall_score, f1_score)]
        error = np.linalg.norm(model.inverse_transform(test_features) - X_test)
        percentages = (f"{100 * score:.1f}" for score in scores)
        row(
            label,
            getattr(model, "alpha_", ""),
            *percentages,
            f"{error / np.linalg.norm(X_test):.3f}",
        )


def sensitivity(splits: dict[str, Split]) -> None:
    sweeps = {
        "λ": ("alpha", (0, 0.05, 0.15, 0.5, 1.5, 5, 15)),
        "k": ("n_neighbors", (2, 5, 10, 20, 40)),
    }
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    grid = figure.subplots(len(splits), 2, sharey="row")
    for column, (symbol, (parameter, values)) in enumerate(sweeps.items()):
        table(f"Linear accuracy against {symbol}", symbol, *map(str, values))
        for axes, (name, (X, y, X_test, y_test)) in zip(
            grid[:, column], splits.items(), strict=True
        ):
            scores = []
            for value in values:
                model = lrcore.ManifoldMF(50, alpha=1.5).set_params(**{parameter: value})
                pipeline = make_pipeline(model, linear_classifier())
                scores.append(100 * pipeline.fit(X, y).score(X_test, y_test))
            row(name, *(f"{score:.1f}" for score in scores))
            axes.plot(list(map(str, values)), scores, marker="o")
            axes.set(title=name, xlabel=symbol, ylabel="accuracy, %" if column == 0 else "")
            axes.grid(alpha=0.3)
    figure.savefig(FIGURE, dpi=90)


def clustering() -> None:
    sets = {"COIL-20": (data.coil20(), 20), "TOX-171": (data.tox171(), 4)}
    methods = {
        "ManifoldMF, k = 5, λ = 50": lambda rank: lrcore.ManifoldMF(rank, 5, alpha=50),
        "ManifoldMF, defaults": lrcore.ManifoldMF,
        "LLE-MF, k = 5, λ = 50": lambda rank: lrcore.ManifoldMF(rank, 5, alpha=50, penalty="lle"),
        "SVD": lrcore.TruncatedSVD,
        "NMF": lrcore.NMF,
    }
    table("k-means NMI, mean of 5 seeds", "Method", *sets)
    for label, make in methods.items():
        cells = []
        for (X, y), classes in sets.values():
            features = make(classes).fit_transform(normalize(X))
            runs = (KMeans(classes, n_init=10, random_state=seed) for seed in range(5))
            scores = [normalized_mutual_info_score(y, run.fit_predict(features)) for run in runs]
            cells.append(f"{np.mean(scores):.3f}")
        row(label, *cells)


def subset(split: Split, count: int) -> Split:
    X, y, X_test, y_test = split
    kept = np.random.default_rng(0).permutation(len(X))[:count]
    return X[kept], y[kept], X_test[:2000], y_test[:2000]


def main() -> None:
    mnist = (*data.mnist("train"), *data.mnist("test"))
    X, y = data.cifar10()
    is_test = np.arange(len(X)) % 5 == 4
    cifar = (X[~is_test], y[~is_test], X[is_test], y[is_test])
    classification("MNIST", mnist, 50, 0.1)
    classification("CIFAR-10", cifar, 100, 0.05)
    sensitivity(
        {"MNIST, 8,000 rows": subset(mnist, 8000), "CIFAR-10, 3,000 rows": subset(cifar, 3000)}
    )
    clustering()


if __name__ == "__main__":
    main()
