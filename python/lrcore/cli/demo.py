"""`demo`: the main methods, each beside a plain alternative."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.base import TransformerMixin

import lrcore

from .options import Json
from .terminal import print_json, print_table

# A task's title, its measure, and for each method a call that fits it and returns the measure.
Task = tuple[str, str, dict[str, Callable[[], float]]]


def demo(json: Json = False) -> None:
    """Needs no network: clicks and ratings are generated, and digits come with scikit-learn.

    \b
    Example:
      lrcore demo
    """
    results = []
    for title, measure, methods in _tasks():
        rows = []
        for method, run in methods.items():
            start = time.perf_counter()
            rows.append((method, run(), time.perf_counter() - start))
        results += [
            {"task": title, "measure": measure, "method": method, "value": value, "time": seconds}
            for method, value, seconds in rows
        ]
        if not json:
            print(title, end="\n\n")
            print_table(["method", measure, "seconds"], rows)
            print(flush=True)
    if json:
        return print_json(results)
    print("Next, with your own data: lrcore evaluate ratings.csv")


def _tasks() -> Iterator[Task]:
    from sklearn.datasets import load_digits

    yield _clicks()
    yield _ratings()
    digits, labels = load_digits(return_X_y=True)
    yield _kernel(digits)
    yield _classification(digits, labels)


def _clicks() -> Task:
    clicks = lrcore.datasets.make_clicks()
    _, firsts = np.unique(clicks.user_codes * clicks.n_items + clicks.item_codes, return_index=True)
    train, test = lrcore.model_selection.holdout(clicks[firsts], 0.2)
    ranker, floor = lrcore.LinearRanker(), lrcore.Popular()
    return (
        f"Finding a fifth of {len(firsts):,} generated (not real) clicks, in lists of 10",
        "NDCG (higher is better)",
        {
            "Popular (the most used items)": lambda: floor.fit(train).score(test),
            "LinearRanker": lambda: ranker.fit(train).score(test),
        },
    )


def _ratings() -> Task:
    ratings = lrcore.datasets.make_ratings(1500, 400, 150_000)
    train, test = lrcore.model_selection.holdout(ratings, 0.2)
    biases, completion = lrcore.Baseline(), lrcore.MCSVD()
    return (
        f"Predicting a fifth of {len(ratings):,} generated (not real) ratings",
        "RMSE (lower is better)",
        {
            "Baseline (biases alone)": lambda: -biases.fit(train).score(test),
            "MCSVD": lambda: -completion.fit(train).score(test),
        },
    )


def _kernel(digits: np.ndarray) -> Task:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.metrics.pairwise import rbf_kernel

    gamma, rank = 1 / (2 * digits.var(axis=0).sum()), 50
    kernel = rbf_kernel(digits, gamma=gamma)

    def error(model: TransformerMixin) -> float:
        features = model.fit_transform(digits)
        return float(np.linalg.norm(kernel - features @ features.T) / np.linalg.norm(kernel))

    plain = Nystroem(gamma=gamma, n_components=rank, random_state=0)
    ours = lrcore.Nystrom(rank, gamma=gamma)
    return (
        f"Approximating the RBF kernel of {len(digits):,} handwritten digits with {rank} features",
        "relative error (lower is better)",
        {"Random landmarks (scikit-learn)": lambda: error(plain), "Nystrom": lambda: error(ours)},
    )


def _classification(digits: np.ndarray, labels: np.ndarray) -> Task:
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rank = 10
    X, X_test, y, y_test = train_test_split(digits, labels, test_size=0.3, random_state=0)

    def accuracy(model: TransformerMixin) -> float:
        pipeline = make_pipeline(model, StandardScaler(), LogisticRegression(max_iter=1000))
        return float(pipeline.fit(X, y).score(X_test, y_test))

    plain, ours = PCA(rank), lrcore.ManifoldMF(rank)
    return (
        f"Classifying {len(X_test)} unseen digits from {rank} features",
        "accuracy (higher is better)",
        {"PCA (plain SVD)": lambda: accuracy(plain), "ManifoldMF": lambda: accuracy(ours)},
    )
