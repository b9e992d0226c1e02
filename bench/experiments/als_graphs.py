"""ALS with and without graphs: prints the table of docs/experiments/als-graphs.md."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import lrcore
from bench.data import flixster_graphs, path, ratings_split


def planted_communities() -> tuple[lrcore.Ratings, lrcore.Ratings, np.ndarray]:
    """Training and test ratings, and friendships, for 600 users in 6 communities of like taste.

    Half of the users have 40 training ratings. The others have 3, and only they are tested.
    A tenth of the friendships join strangers.
    """
    rng = np.random.default_rng(0)
    users = np.arange(600)
    tastes = rng.normal(size=(6, 4))[users % 6] + 0.3 * rng.normal(size=(600, 4))
    values = 3 + 0.5 * tastes @ rng.normal(size=(4, 150)) + 0.5 * rng.normal(size=(600, 150))
    places = rng.random(values.shape).argsort(axis=1)
    few = users[:, None] >= 300
    train, test = (
        lrcore.Ratings(*np.nonzero(chosen), values[chosen])
        for chosen in (places < np.where(few, 3, 40), few & (places >= 140))
    )
    sources = np.repeat(users, 5)
    strangers = rng.integers(6, size=len(sources)) * (rng.random(len(sources)) < 0.1)
    targets = (sources + 6 * rng.integers(100, size=len(sources)) + strangers) % 600
    return train, test, np.column_stack([sources, targets])


def settings() -> Iterator[tuple[str, Any, Any, dict[str, dict[str, Any]]]]:
    """A data set's name, its split, and the graphs to try on it by name."""
    knn = {
        "users, knn": {"user_graph": "knn"},
        "items, knn": {"item_graph": "knn"},
        "both, knn": {"user_graph": "knn", "item_graph": "knn"},
    }
    for name in ("u1", "ml-1m", "ml-latest-small"):
        yield name, *ratings_split(name), knn
    yield "flixster", *ratings_split("flixster"), {"both, given": flixster_graphs()}
    trust = np.loadtxt(path("filmtrust/trust.txt"))
    yield "filmtrust", *ratings_split("filmtrust"), {"users, trust": {"user_graph": trust}}
    train, test, edges = planted_communities()
    yield "planted, 3 ratings", train, test, {"users, friends": {"user_graph": edges}}


def main() -> None:
    warnings.filterwarnings("ignore", ".*unknown user or item")
    print(
        "| Data | Model | Graphs | RMSE | `alpha_` | `graph_weight_` |", "|---" * 6 + "|", sep="\n"
    )
    for name, train, test, graphs in settings():
        print(f"| {name} | Baseline | | {-lrcore.Baseline().fit(train).score(test):.4f} | | |")
        for label, options in ({"": {}} | graphs).items():
            model = lrcore.ALS().fit(train, **options)
            weight = f"{model.graph_weight_:g}" if options else ""
            print(f"| | ALS | {label} | {-model.score(test):.4f} | {model.alpha_:g} | {weight} |")


if __name__ == "__main__":
    main()
