"""`evaluate`."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import lrcore

from .lists import Diversity, IncludeSeen, Novelty
from .models import RECOMMENDERS, configure, create
from .options import (
    DataFile,
    Device,
    FeatureFile,
    Json,
    Length,
    Parameters,
    RatingsOptions,
    feature_options,
    with_reading_options,
)
from .terminal import print_json, print_table, printable

if TYPE_CHECKING:
    from ..data.ratings import Ratings
    from ..evaluation.results import Evaluation
    from ..evaluation.splitters import Splitter
    from ..recommend.base import Recommender

_FOR_CLICKS = ("popular", "linear-ranker", "implicit-als", "ease")
_FOR_RATINGS = ("baseline", "mcsvd", "als", "item-knn", "bayesian-mf", *_FOR_CLICKS)
# Above this many rows, the two slowest models run only when they are named.
_MANY_ROWS, _SLOWEST = 2_000_000, ("item-knn", "bayesian-mf")
_SPLITS = {
    "random": "a random fifth",
    "time": "the latest fifth",
    "last": "each user's last item",
    "cold-items": "a fifth of the items",
    "cold-users": "a fifth of the users",
}
_COLD_MEASURES = ("new_item_ndcg", "new_item_recall")
_CONFIDENCE = 0.95


@with_reading_options
def evaluate(
    reading: RatingsOptions,
    file: DataFile,
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="NAME", help=f"Repeatable: {', '.join(RECOMMENDERS)}"),
    ] = None,
    split: Annotated[str | None, Option(metavar="NAME", help=", ".join(_SPLITS))] = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Test from this date or number on.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="Test on this file.")] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="K", help="Cross-validate; by time, on rolling periods.")
    ] = None,
    n: Length = 10,
    min_rating: Annotated[
        float | None, Option(metavar="X", help="The least rating that counts as relevant.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The measure to test; default rmse or ndcg.")
    ] = None,
    novelty: Novelty = 0.0,
    diversity: Diversity = 0.0,
    include_seen: IncludeSeen = False,
    param: Parameters = None,
    device: Device = None,
    item_features: FeatureFile = None,
    user_features: FeatureFile = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the split.")] = 0,
    json: Json = False,
) -> None:
    """Tests on a random fifth of FILE, unless --split, --test or --folds is given. Without
    --model, it compares the models that suit the data.

    \b
    Examples:
      lrcore evaluate ratings.csv
      lrcore evaluate ratings.csv --split time --at 2024-01-01
      lrcore evaluate u1.base --test u1.test --model mcsvd --json
      lrcore evaluate ratings.csv --model als --model ease --folds 5
    """
    from ..evaluation.comparison import compared
    from ..evaluation.measures import ERRORS, LIST_MEASURES
    from ..model_selection import Folds

    if test and (folds or split or at):
        raise BadParameter(f"give --test or {'--folds' if folds else '--split'}, not both.")
    if metric not in (None, *(measures := (*ERRORS, *LIST_MEASURES, "novelty", *_COLD_MEASURES))):
        raise BadParameter(f"{metric!r} is not one of {', '.join(measures)}.")
    splitter, method = _splitter(split or ("time" if at else "random"), at, folds, seed)
    models = {name: create(name, RECOMMENDERS) for name in model or []}
    ratings = reading.read(file)
    if not models:
        names = _FOR_RATINGS if ratings.has_values else _FOR_CLICKS
        skipped = _SLOWEST if len(ratings) > _MANY_ROWS else ()
        models = {name: create(name, RECOMMENDERS) for name in names if name not in skipped}
    configure(list(models.values()), param, device)
    features = feature_options(models.values(), item_features, user_features, reading.encoding)

    splits = [(ratings, reading.read(test, ratings.roles))] if test else Folds(ratings, splitter)
    options = {"n": n, "min_rating": min_rating, "novelty": novelty, "diversity": diversity}
    options["exclude_seen"] = not include_seen
    rows, metric = compared(
        _run(models, splits, features, options, bool(model)), metric, _CONFIDENCE, seed
    )
    if json:
        return print_json([{"model": name} | row for name, row in rows.items()])
    size = str(ratings).removeprefix("Ratings(")[:-1]
    print(f"{size}; {'tested on the given file' if test else method}\n")
    _print_results(rows, metric, n, split or "")


def _splitter(split: str, at: str | None, folds: int | None, seed: int) -> "tuple[Splitter, str]":
    """The splitter that the options ask for, and words for it."""
    splitters = lrcore.model_selection
    if split not in _SPLITS:
        raise BadParameter(f"{split!r} is not one of {', '.join(_SPLITS)}.")
    if at:
        if split != "time" or folds:
            raise BadParameter("--at goes with --split time, and without --folds.")
        moment = float(at) if at.replace(".", "", 1).isdecimal() else at
        return splitters.ByTime(at=moment), f"tested from {printable(at)} on"
    if folds and split == "random":
        return splitters.KFold(folds, seed), f"means of {folds} folds"
    if folds and split == "time":
        rolling = splitters.Rolling(folds, 1 / 5 / folds)
        return rolling, f"means of {folds} periods in the latest fifth"
    if folds:
        raise BadParameter("--folds goes with --split random or time.")
    splitter = {
        "random": splitters.Holdout(random_state=seed),
        "time": splitters.ByTime(),
        "last": splitters.LeaveLastOut(),
        "cold-items": splitters.ColdItems(random_state=seed),
        "cold-users": splitters.ColdUsers(random_state=seed),
    }[split]
    return splitter, f"tested on {_SPLITS[split]}"


def _run(
    models: "dict[str, Recommender]",
    splits: "Sequence[tuple[Ratings, Ratings]]",
    fit_options: dict[str, Any],
    options: dict[str, Any],
    must_fit: bool,
) -> "dict[str, Sequence[Evaluation]]":
    from .._runtime.progress import progress, warn
    from ..model_selection import fit_and_evaluate

    runs: dict[str, Sequence[Evaluation]] = {}
    failures = {}
    for name in progress(models, "Evaluating", sys.stderr.isatty()):
        given = fit_options if models[name]._takes_features else {}
        try:
            with warnings.catch_warnings(record=True) as caught:
                runs[name] = [
                    fit_and_evaluate(models[name], *pair, given, **options) for pair in splits
                ]
        except (ValueError, MemoryError) as error:
            if must_fit:
                raise
            failures[name] = error
            continue
        for warning in caught:
            warn(str(warning.message))
    if not runs:
        raise next(iter(failures.values()))
    for name, failure in failures.items():
        warn(f"{name} is left out: {failure}")
    return runs


def _print_results(rows: dict[str, dict[str, float]], metric: str, n: int, split: str) -> None:
    columns = {"RMSE": "rmse", "MAE": "mae"}
    columns |= {f"{title}@{n}": title.lower() for title in ("precision", "recall", "NDCG")}
    if split.startswith("cold-"):
        kind = split.removeprefix("cold-")[:-1]
        columns |= {
            f"new {kind}s' {title}": f"new_{kind}_{title.lower()}" for title in ("recall", "NDCG")
        }
    columns |= {"coverage": "coverage", "fit s": "fit_time"}
    columns |= {} if metric in columns.values() else {metric: metric}
    columns |= {f"{metric} from": f"{metric}_low", "to": f"{metric}_high", "p": "p_value"}
    print_table(
        ["model", *columns], ([name, *map(row.get, columns.values())] for name, row in rows.items())
    )
    n_cold = next(iter(rows.values()))["n_cold_rows"]
    print(
        f"\nLower errors and higher list measures are better. The interval of {metric} is at "
        f"{_CONFIDENCE:.0%}, and\na p below 0.05 says that a model is behind the best by more than "
        f"chance.\nTest rows with an unknown user or item: {n_cold:,}."
    )
