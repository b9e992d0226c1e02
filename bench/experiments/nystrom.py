"""The Nyström paper's comparisons, and the samplers' error against time.

`python -m bench.experiments.nystrom` prints the tables of docs/experiments/nystrom.md and redraws
its plots.
"""

import functools
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import lrcore
from lrcore._solvers.kernel.sampling import SAMPLERS

from .. import data
from ..peers.nystrom import kernel_error, scale_gamma
from .clustering_rivals import cure, kernel_fuzzy_c_means

PLOTS = Path(__file__).parents[2] / "docs" / "experiments"
SAMPLER_COUNTS = (120, 216, 432, 864)
LANDMARKS, FIXED_RANK = (25, 50, 100, 200), 20
RANKS, FIXED_LANDMARKS = (5, 10, 20, 40), 100
SHARES = (0.1, 0.2, 0.4, 0.7, 1.0)
SEEDS = range(3)
Factors = tuple[np.ndarray, np.ndarray]


class Point(NamedTuple):
    error: float
    seconds: float


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def print_table(title: str, columns: Sequence[Any], rows: dict[str, Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, Point):
            return f"{value.error:.4g} ({value.seconds * 1e3:.0f})"
        return f"{value:.2f}"

    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n|---|{'--:|' * len(columns)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(map(cell, values))} |", flush=True)


def panels(n_rows: int, n_columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(3.2 * n_columns, 2.7 * n_rows + 0.4), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False)


def save(figure: Figure, name: str) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), fontsize=9)
    figure.savefig(PLOTS / f"nystrom-{name}.png", dpi=72)


def compare_samplers() -> None:
    sets = {
        "MNIST test set": data.mnist("test")[0],
        "pendigits": data.libsvm("pendigits")[0],
        "DNA": data.libsvm("dna.scale")[0],
        "COIL-20": data.coil20()[0],
    }
    figure, axes = panels(1, len(sets))
    for plot, (name, X) in zip(axes.flat, sets.items(), strict=True):
        X = X.astype(np.float32)
        error, curves = kernel_error(X, scale_gamma(X)), {}
        for sampling in SAMPLERS:
            models = (lrcore.Nystrom(100, count, sampling=sampling) for count in SAMPLER_COUNTS)
            runs = [timed(functools.partial(model.fit_transform, X)) for model in models]
            curves[sampling] = [Point(error(features), seconds) for features, seconds in runs]
            errors, times = np.transpose(curves[sampling])
            plot.semilogx(times, errors, "o-", label=sampling, markersize=4)
        plot.set(title=name, xlabel="seconds", ylabel="relative Frobenius error")
        plot.tick_params("x", which="minor", labelbottom=False)
        print_table(f"{name}: landmarks", SAMPLER_COUNTS, curves)
    save(figure, "samplers")


def _cut(left: np.ndarray, right: np.ndarray, rank: int) -> Factors:
    """The best part of left @ right of that rank."""
    basis, triangle = np.linalg.qr(left)
    U, values, Vt = np.linalg.svd(triangle @ right, full_matrices=False)
    return basis @ (U[:, :rank] * values[:rank]), Vt[:rank]


def decompose(
    method: str, X: np.ndarray, gamma: float, rank: int, count: int, seed: int
) -> Factors:
    """Factors of the kernel matrix. SVD, CUR and EMD-QR must form it first."""
    if method in ("standard", "randomized", "QR", "QR, adaptive"):
        name, _, sampling = method.lower().partition(", ")
        model = lrcore.Nystrom(rank, count, "rbf", gamma, sampling or "uniform", name)
        features = model.set_params(random_state=seed).fit_transform(X)
        return features, features.T
    model = {
        "SVD": lrcore.TruncatedSVD(rank),
        "CUR": lrcore.CUR(count, n_rows=count),
        "EMD-QR": lrcore.EMD(rank, n_exemplars=count),
    }[method].set_params(random_state=seed)
    factors = model.fit_transform(rbf_kernel(X, gamma=gamma)), model.components_
    return _cut(*factors, rank) if method == "CUR" else factors


def compare_methods() -> None:
    # With every user a landmark, the model's landmarks are the users' Mahalanobis coordinates.
    ratings = lrcore.read_ratings(data.path("ml-100k/u.data"))
    users = lrcore.NystromCF(alpha=1, n_landmarks=ratings.n_users).fit(ratings).nystrom_.landmarks_
    sweeps = {
        "landmarks": (LANDMARKS, [(FIXED_RANK, count) for count in LANDMARKS]),
        "rank": (RANKS, [(rank, FIXED_LANDMARKS) for rank in RANKS]),
    }
    methods = ("SVD", "CUR", "EMD-QR", "standard", "randomized", "QR", "QR, adaptive")
    figure, axes = panels(2, 4)
    sets = {"MovieLens": users, "MNIST": data.mnist("test")[0][:1500]}
    for plots, (name, X) in zip(axes, sets.items(), strict=True):
        gamma = scale_gamma(X)
        K = rbf_kernel(X, gamma=gamma)

        def measure(method: str, rank: int, count: int, X=X, K=K, gamma=gamma) -> Point:  # noqa: ANN001
            points = []
            for seed in SEEDS[:1] if method in methods[:3] else SEEDS:
                call = functools.partial(decompose, method, X, gamma, rank, count, seed)
                (left, right), seconds = timed(call)
                points.append((np.linalg.norm(K - left @ right) / np.linalg.norm(K), seconds))
            return Point(*np.median(points, axis=0))

        once = functools.cache(measure)
        for pair, (swept, (values, sizes)) in zip(plots.reshape(2, 2), sweeps.items(), strict=True):
            curves = {
                method: [once(method, k, 1 if method == "SVD" else c) for k, c in sizes]
                for method in methods
            }
            for method, curve in curves.items():
                for plot, series in zip(pair, np.transpose(curve), strict=True):
                    line = "x:" if method == "randomized" else "o-"
                    plot.plot(values, series, line, label=method, markersize=4)
            pair[0].set(title=name, xlabel=swept, ylabel="relative Frobenius error")
            pair[1].set(title=name, xlabel=swept, ylabel="seconds", yscale="log")
            print_table(f"{name}: {swept}", values, curves)
    save(figure, "methods")


def accuracy(truth: np.ndarray, labels: np.ndarray) -> float:
    """The share of points that are right under the best matching of clusters to classes."""
    counts = contingency_matrix(truth, labels)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth)


def cluster(method: str, X: np.ndarray, k: int, count: int, seed: int, gamma: float) -> np.ndarray:
    rng, k_means = np.random.default_rng(seed), KMeans(k, n_init=3, random_state=seed)
    if method == "SpectralClustering":
        return lrcore.SpectralClustering(k, n_landmarks=count, random_state=seed).fit_predict(X)
    if method.startswith("Nyström"):
        model = lrcore.Nystrom(None, count, gamma=gamma, sampling="adaptive", random_state=seed)
        features = model.fit_transform(X)
        degrees = np.maximum(features @ features.sum(axis=0), 1e-12)
        scaled = features / np.sqrt(degrees)[:, None]
        embedding = scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, -k:]
        return k_means.fit_predict(normalize(embedding))
    if method == "CURE":
        return cure(rng.permutation(X)[:count], X, k)
    if method == "k-means":
        return k_means.fit_predict(X)
    return kernel_fuzzy_c_means(rbf_kernel(X, gamma=gamma), k, rng)


def mean_accuracy(method: str, X: np.ndarray, y: np.ndarray, share: float) -> float:
    """Over the seeds. A tuned method gets the best of four γ, as judged by the labels."""
    sizes, seeds = (len(set(y)), int(share * len(X))), SEEDS if share < 0.5 else SEEDS[:1]
    gammas = scale_gamma(X) * np.array([1, 10, 100, 1000] if method.endswith("tuned") else [1])
    return max(
        float(np.mean([accuracy(y, cluster(method, X, *sizes, seed, gamma)) for seed in seeds]))
        for gamma in gammas
    )


def compare_clusterings() -> None:
    sampled = ("SpectralClustering", "Nyström QR", "Nyström QR, tuned", "CURE")
    figure, axes = panels(2, 3)
    scores: dict[str, list[list[float]]] = {}
    for plot, name in zip(axes.flat, data.SHAPES, strict=True):
        X, y = data.shape(name)
        for method in (*sampled, "k-means", "fuzzy c-means, tuned"):
            shares = SHARES if method in sampled else SHARES[-1:]
            curve = [mean_accuracy(method, X, y, share) for share in shares]
            scores.setdefault(method, []).append(list(np.resize(curve, len(SHARES))))
            line = "o-" if method in sampled else "--"
            plot.plot(SHARES, scores[method][-1], line, label=method, markersize=4)
        plot.set(title=name, xlabel="sampled share", ylabel="accuracy", ylim=(0.3, 1.02))
    means = {method: np.mean(curves, axis=0) for method, curves in scores.items()}
    print_table("Mean of the shapes: sampled share", [f"{share:.0%}" for share in SHARES], means)
    whole = {method: [curve[-1] for curve in curves] for method, curves in scores.items()}
    print_table("All points", data.SHAPES, whole)
    save(figure, "clustering")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "n_components=")
    # NumPy's threads would keep spinning into the next timed call. lrcore's own are unaffected.
    with threadpool_limits(1, "blas"):
        compare_samplers()
        compare_methods()
        compare_clusterings()
