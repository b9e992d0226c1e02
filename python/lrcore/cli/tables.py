"""`fit` and `predict` for the models that learn one column of a table from the others."""

import re
import time
from dataclasses import fields
from pathlib import Path
from typing import Any

from typer import BadParameter

from .models import with_progress
from .options import TextOptions
from .saved import describe
from .terminal import print_facts

TABLE_MODELS = {"kernel-regressor": "KernelRegressor", "kernel-classifier": "KernelClassifier"}
FOLDS = 5
# Folds are scored until they have held out this many rows, which fixes the score within about 1%.
_ENOUGH_SCORED = 10_000
_MOST_IMPORTANCES = 8
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _text_options(reading: TextOptions) -> dict[str, Any]:
    """The options that a table takes. Those for ratings are refused."""
    given, own = reading.given(), {field.name for field in fields(TextOptions)}
    if others := [name for name, value in given.items() if name not in own and value is not False]:
        raise BadParameter(
            f"--{others[0].replace('_', '-')} is for ratings, not for a kernel model."
        )
    return {name: value for name, value in given.items() if name in own}


def fit_table(
    model: Any,
    file: Path,
    reading: TextOptions,
    roles: dict[str, str | None],
    folds: int,
    output: Path,
    as_json: bool,
) -> None:
    """Fit the label column, save the model, and print a cross-validated score beside a baseline."""
    import numpy as np

    from .._runtime.progress import warn
    from ..io.readers.samples import read_samples

    if roles["label"] is None:
        raise BadParameter("a kernel model needs --label-column, the column to predict.")
    is_classifier = hasattr(model, "predict_proba")
    text_roles = ("index", "label") if is_classifier else ("index",)
    table, named = read_samples(file, roles, text_roles=text_roles, **_text_options(reading))
    label, column = named["label"]
    if column.null_count:
        warn(f"{column.null_count:,} of {len(column):,} rows have no {label!r} and were left out")
    X, y = table.filter(column.is_valid()).to_pandas(), np.asarray(column.drop_null().to_pandas())
    if not is_classifier and y.dtype.kind not in "biuf":
        raise ValueError(
            f"column {label!r} does not hold numbers; kernel-classifier predicts labels"
        )
    if is_classifier and y.dtype == object and all(map(_WHOLE.fullmatch, map(str, set(y)))):
        y = y.astype(int)
    start = time.perf_counter()
    with_progress(model.fit, model, X, y)
    facts = {"n_rows": len(y), "fit_time": time.perf_counter() - start, "output": str(output)}
    model.save(output)
    shares = sorted(zip(X.columns, model.feature_importances_, strict=True), key=lambda x: -x[1])
    importances = {name: round(float(share), 3) for name, share in shares[:_MOST_IMPORTANCES]}
    scores = _cross_validated(model, X, y, folds) if folds > 1 else {}
    print_facts(describe(model) | facts | {"importances": importances} | scores, as_json)


def _cross_validated(model: Any, X: Any, y: Any, folds: int) -> dict[str, float]:
    """The score of the model, and that of the mean or of the most frequent class."""
    import warnings

    import numpy as np
    from sklearn.base import clone, is_classifier
    from sklearn.dummy import DummyClassifier, DummyRegressor

    # Rows are dealt to the folds in the order of their labels, so that each fold has its share.
    order = np.random.default_rng(0).permutation(len(y))
    fold_of = np.empty(len(y), int)
    fold_of[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % folds
    dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
    truth: list[np.ndarray] = []
    ours, plain = [], []
    while len(truth) < min(folds, len(y)) and sum(map(len, truth)) < _ENOUGH_SCORED:
        held = fold_of == len(truth)
        truth.append(y[held])
        plain.append(dummy.fit(X[~held], y[~held]).predict(X[held]))
        # What there is to say about these rows, the fit to all of them has said.
        with warnings.catch_warnings(action="ignore"):
            is_varied = len(np.unique(y[~held])) > 1
            ours.append(
                clone(model).fit(X[~held], y[~held]).predict(X[held]) if is_varied else plain[-1]
            )
    y, found = np.concatenate(truth), {"cv": ours, "baseline": plain}
    guesses = {name: np.concatenate(parts) for name, parts in found.items()}
    if is_classifier(model):
        scores = {f"{name}_accuracy": np.mean(x == y) for name, x in guesses.items()}
    else:
        scores = {f"{name}_rmse": np.sqrt(np.mean((x - y) ** 2)) for name, x in guesses.items()}
    return {"cv_rows": len(y), **scores}


def predict_table(
    model: Any,
    file: Path,
    reading: TextOptions,
    index: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Write each row's prediction, with its standard deviation or each class's probability."""
    from ..data.encoding import Encoding
    from ..io.readers.samples import read_samples
    from .output import emit

    kinds = {name: kind for name, kind, _ in Encoding.from_state(model._encoding or []).columns}
    options = _text_options(reading)
    table, named = read_samples(file, {"index": index}, kinds, text_roles=("index",), **options)
    X = table if kinds else Encoding.learn(table).codes(table)
    columns = list(named.values())
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X)
        columns.append(("prediction", model.classes_[shares.argmax(axis=1)]))
        columns += zip((f"probability_{label}" for label in model.classes_), shares.T, strict=True)
    else:
        for name, values in zip(("prediction", "std"), model.predict(X, True), strict=True):
            numbered = ((f"{name}_{at + 1}", one) for at, one in enumerate(values.T))
            columns += [(name, values)] if values.ndim == 1 else numbered
    emit(columns, output, as_json)
