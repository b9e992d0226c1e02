"""Models by their command-line names."""

import ast
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from typer import BadParameter

import lrcore

RECOMMENDERS = {
    "baseline": "Baseline",
    "popular": "Popular",
    "mcsvd": "MCSVD",
    "als": "ALS",
    "bayesian-mf": "BayesianMF",
    "nystrom-cf": "NystromCF",
    "user-knn": "UserKNN",
    "item-knn": "ItemKNN",
    "linear-ranker": "LinearRanker",
    "next-item": "NextItem",
    "implicit-als": "ImplicitALS",
    "ease": "EASE",
}
EMBEDDINGS = {
    "manifold-mf": "ManifoldMF",
    "nystrom": "Nystrom",
    "truncated-svd": "TruncatedSVD",
    "nmf": "NMF",
    "cur": "CUR",
    "emd": "EMD",
    "laplacian-eigenmaps": "LaplacianEigenmaps",
    "lle": "LLE",
    "isomap": "Isomap",
}


def create(name: str, choices: Mapping[str, str]) -> Any:
    key = name.lower().replace("_", "-")
    if key not in choices:
        raise BadParameter(f"{name!r} is not one of {', '.join(choices)}.")
    return getattr(lrcore, choices[key])()


def configure(
    models: list[Any], assignments: list[str] | None, device: str | None, **given: Any
) -> None:
    """Set each NAME=VALUE, and whichever of `given` is not None, on the models that have it."""
    values = {name: value for name, value in given.items() if value is not None}
    for assignment in assignments or []:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise BadParameter(f"--param takes NAME=VALUE, not {assignment!r}.")
        values[name.strip().replace("-", "_")] = _literal(text.strip())
    device = values.pop("device", device)
    known = sorted({name for model in models for name in model.get_params()})
    for name in values.keys() - known:
        raise BadParameter(f"there is no parameter {name!r}, only {', '.join(known)}.")
    for model in models:
        model.set_params(**{name: values[name] for name in values.keys() & model.get_params()})
        use_device(model, device)
        model._check_parameters()


def use_device(model: Any, device: str | None) -> None:
    """Fails before any data is read, if the model or this machine lacks that device."""
    from .._ops.devices import HOST, require_device

    if device is None or device == HOST:
        return
    if "device" not in model.get_params():
        raise BadParameter(f"{type(model).__name__} runs on the CPU alone; leave --device out.")
    require_device(device)
    model.set_params(device=device)


def _literal(text: str) -> Any:
    words = {"none": None, "null": None, "true": True, "false": False}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def with_progress(fit: Callable[..., Any], model: Any, *data: Any, **options: Any) -> Any:
    """Call one of `model`'s fit methods, with a progress bar if a terminal will show it."""
    if getattr(model, "verbose", True) or not sys.stderr.isatty():
        return fit(*data, **options)
    model.verbose = True
    result = fit(*data, **options)
    model.verbose = False
    return result


def load_recommender(path: Path) -> Any:
    model = lrcore.load(path)
    if not hasattr(model, "recommend"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which is not a recommender")
    return model
