"""Fits every estimator at its defaults on every real data set, and lists any that stops short."""

import argparse
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import lrcore

from . import data
from .harness import ESTIMATORS, fit_arguments, watched

RATINGS = {name: partial(data.ratings_split, name) for name in (*data.RATINGS, "flixster")}
MATRICES: dict[str, Callable[[], Any]] = {
    **{name: partial(data.shape, name) for name in data.SHAPES},
    **{name: partial(data.libsvm, name) for name in ("pendigits", "dna.scale")},
    "coil20": data.coil20,
    "tox171": data.tox171,
    "cifar10": data.cifar10,
    "mnist": data.mnist,
}


def suited(cls: Any, X: Any) -> Any:
    """The data, with gaps for an imputer and without negative values for NMF."""
    if cls is lrcore.MatrixCompletion:
        return np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    return X - min(X.min(), 0) if cls is lrcore.NMF else X


def converges(name: str, cls: Any, X: Any) -> bool:
    model = cls()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seconds, _, wait = watched(partial(model.fit, *fit_arguments(model, suited(cls, X))))
    short = [str(one.message) for one in caught if one.category is ConvergenceWarning]
    steps = f"{model.n_iter_} iterations" if hasattr(model, "n_iter_") else ""
    print(f"{name:16}{cls.__name__:20}{seconds:7.2f} s  Ctrl-C {wait:.2f} s ", steps, *short)
    return not short


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.convergence", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help='only such "set estimator" pairs')
    pattern, results = parser.parse_args().k, []
    for name, load in (RATINGS | MATRICES).items():
        chosen = [
            cls
            for title, cls in ESTIMATORS.items()
            if hasattr(cls, "recommend") == (name in RATINGS)
            and re.search(pattern, f"{name} {title}")
        ]
        X = load()[0] if chosen else None
        results += [converges(name, cls, X) for cls in chosen]
    print(f"{sum(results)} of {len(results)} fits converged")
    raise SystemExit(not all(results))
