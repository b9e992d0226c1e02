"""Each estimator at its defaults: time and memory at a usual size and at ten times that, the gain
from a second thread, and the longest that Ctrl-C would have had to wait."""

import argparse
from typing import Any

import numpy as np

import lrcore

from .harness import ESTIMATORS, fit_arguments, watched


def data_for(model: Any, scale: int) -> Any:
    """200,000 ratings, or 4,000 × 128 rows near a curved 8-dimensional surface, times `scale`."""
    if hasattr(model, "recommend"):
        return lrcore.datasets.make_ratings(2000 * scale, 2000, 200_000 * scale, random_state=1)
    rng = np.random.default_rng(1)
    X = 2 + np.sin(rng.random((4000 * scale, 8)) @ rng.normal(size=(8, 128)))
    X = (X + 0.05 * rng.random(X.shape)).astype(np.float32)
    if isinstance(model, lrcore.MatrixCompletion):
        X[rng.random(X.shape) < 0.2] = np.nan
    return X


def row(cls: Any) -> str:
    usual, large = (fit_arguments(cls(), data_for(cls(), scale)) for scale in (1, 10))
    cls().fit(*usual)
    (time_1, memory_1, _), (time_10, memory_10, wait), (serial, _, _) = (
        watched(lambda data=data, n_jobs=n_jobs: cls(n_jobs=n_jobs).fit(*data))
        for data, n_jobs in ((usual, 2), (large, 2), (large, 1))
    )
    return (
        f"| `{cls.__name__}` | {time_1:.3f} | {time_10:.2f} | {memory_1:.0f} | {memory_10:.0f} "
        f"| {serial / time_10:.2f}× | {wait:.2f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.growth", description=__doc__)
    parser.add_argument("estimators", nargs="*", default=ESTIMATORS)
    chosen = parser.parse_args().estimators
    print("| Estimator | Fit, s | At 10×, s | MB | At 10×, MB | Second thread | Ctrl-C, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in chosen:
        print(row(ESTIMATORS[name]), flush=True)
