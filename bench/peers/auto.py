"""What choosing a parameter costs: a fit with "auto" beside one that is given the same value."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits

import lrcore

from .. import data
from ..harness import Case


def choosing(model: Any, name: str, load: Callable[[], tuple[Any, ...]]) -> Case:
    inputs = load()
    given = clone(model).set_params(**{name: getattr(model.fit(*inputs), f"{name}_")})
    contenders = {"lrcore": partial(model.fit, *inputs), "given": partial(given.fit, *inputs)}
    return Case(contenders)


def _ratings(name: str) -> tuple[Any]:
    return data.ratings_split(name)[:1]


def _with_gaps(X: np.ndarray) -> tuple[np.ndarray]:
    return (np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X),)


def _digits() -> tuple[np.ndarray, np.ndarray]:
    return load_digits(return_X_y=True)


CASES = {
    f"{cls.__name__}'s alpha, {label}": partial(choosing, cls(), "alpha", partial(_ratings, name))
    for cls in (lrcore.ALS, lrcore.ImplicitALS, lrcore.MCSVD, lrcore.EASE, lrcore.NystromCF)
    for name, label in {"u1": "u1", "ml-1m": "ML-1M"}.items()
} | {
    f"{type(model).__name__}'s {name}, {label}": partial(choosing, model, name, load)
    for model, name, label, load in [
        (lrcore.ManifoldMF(20), "alpha", "labelled digits", _digits),
        (lrcore.ManifoldMF(), "alpha", "labelled COIL-20", data.coil20),
        (lrcore.ManifoldMF(), "alpha", "10,000 labelled MNIST rows", partial(data.mnist, "test")),
        (
            lrcore.MatrixCompletion(method="low-rank"),
            "alpha",
            "digits",
            lambda: _with_gaps(_digits()[0]),
        ),
        (lrcore.NMF(10), "missing_weight", "digits with gaps", lambda: _with_gaps(_digits()[0])),
    ]
}
