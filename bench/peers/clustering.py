"""SpectralClustering beside scikit-learn's, on a graph of the same number of neighbours."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import cluster
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import normalized_mutual_info_score

import lrcore

from .. import data
from ..harness import Case
from ..point_sets import KINDS, Labelled, agreement, labelled, point_set

# Published sets of Gagolewski's suite. The first were looked at while the method was designed.
SEEN = (
    *("chainlink", "compound", "fuzzyx", "glass", "ionosphere", "ring"),
    *("ring_outliers", "spiral", "wdbc", "wine", "zigzag", "zigzag_outliers"),
)
UNSEEN = (
    *("aggregation", "dense", "ecoli", "flame", "jain", "line"),
    *("parabolic", "ring_noisy", "sonar", "statlog", "yeast", "zigzag_noisy"),
)


def _peer(count: int, eigen_solver: str | None = None) -> cluster.SpectralClustering:
    return cluster.SpectralClustering(
        count, affinity="nearest_neighbors", eigen_solver=eigen_solver, random_state=0, n_jobs=-1
    )


def comparison(sets: list[Labelled], metric: str = "ARI") -> Case:
    def run(model: Callable[[int], cluster.SpectralClustering]) -> list[np.ndarray]:
        with warnings.catch_warnings(action="ignore"):
            return [model(int(y.max()) + 1).fit_predict(X) for X, y in sets]

    def quality(found: list[np.ndarray]) -> float:
        score = agreement if metric == "ARI" else normalized_mutual_info_score
        return float(
            np.mean([score(y, labels) for (_, y), labels in zip(sets, found, strict=True)])
        )

    models = {
        "lrcore": lrcore.SpectralClustering,
        "scikit-learn": _peer,
        "scikit-learn with pyamg": partial(_peer, eigen_solver="amg"),
    }
    return Case({name: partial(run, model) for name, model in models.items()}, metric, quality)


def _from_zero(X: np.ndarray, labels: np.ndarray) -> Labelled:
    return X, labels - labels.min()


def million_moons() -> Case:
    X, y = make_moons(1_000_000, noise=0.08, random_state=0)
    contenders = {"lrcore": lambda: lrcore.SpectralClustering(2).fit_predict(X)}
    return Case(contenders, "ARI", partial(agreement, y))


CASES = {
    "SpectralClustering, 20,000 MNIST rows": lambda: comparison(
        [tuple(part[:20_000] for part in data.mnist())], "NMI"
    ),
    "SpectralClustering, digits": lambda: comparison([load_digits(return_X_y=True)], "NMI"),
    "SpectralClustering, COIL-20": lambda: comparison([_from_zero(*data.coil20())], "NMI"),
    "SpectralClustering, 12 published sets seen in its design": lambda: comparison(
        [labelled(name) for name in SEEN]
    ),
    "SpectralClustering, 12 published sets kept unseen": lambda: comparison(
        [labelled(name) for name in UNSEEN]
    ),
    f"SpectralClustering, {2 * len(KINDS)} generated sets from new seeds": lambda: comparison(
        [point_set(kind, seed) for kind in KINDS for seed in (1000, 1001)]
    ),
    "SpectralClustering, 1,000,000 points on two moons": million_moons,
}
