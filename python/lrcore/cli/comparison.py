"""`evaluate`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import lrcore

from .models import RECOMMENDERS, configure, create
from .options import DataFile, Json, Length, Parameters, RatingsOptions, with_reading_options
from .terminal import print_json, print_table

_FOR_CLICKS = ("popular", "implicit-als", "ease")
_FOR_RATINGS = ("baseline", "mcsvd", "als", "item-knn", "bayesian-mf", *_FOR_CLICKS)
# Above this many rows, the two slowest models run only when they are named.
_MANY_ROWS, _SLOWEST = 2_000_000, ("item-knn", "bayesian-mf")


@with_reading_options
def evaluate(
    reading: RatingsOptions,
    file: DataFile,
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="NAME", help=f"Repeatable: {', '.join(RECOMMENDERS)}"),
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="Test on this file.")] = None,
    folds: Annotated[int | None, Option(min=2, metavar="K", help="Cross-validate.")] = None,
    n: Length = 10,
    min_rating: Annotated[
        float | None, Option(metavar="X", help="The least rating that counts as relevant.")
    ] = None,
    param: Parameters = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the split.")] = 0,
    json: Json = False,
) -> None:
    """Tests on a random fifth of FILE, unless --test or --folds is given. Without --model, it
    compares the models that suit the data.

    \b
    Examples:
      lrcore evaluate ratings.csv
      lrcore evaluate u1.base --test u1.test --model mcsvd --json
      lrcore evaluate ratings.csv --model als --model ease --folds 5
    """
    if test and folds:
        raise BadParameter("give --test or --folds, not both.")
    models = {name: create(name, RECOMMENDERS) for name in model or []}
    ratings = reading.read(file)
    if not models:
        names = _FOR_RATINGS if ratings.has_values else _FOR_CLICKS
        skipped = _SLOWEST if len(ratings) > _MANY_ROWS else ()
        models = {name: create(name, RECOMMENDERS) for name in names if name not in skipped}
    configure(list(models.values()), param)

    splits: Any
    if test:
        splits, method = [(ratings, reading.read(test))], "tested on the given file"
    elif folds:
        splits, method = (
            lrcore.model_selection.kfold(ratings, folds, seed),
            f"means of {folds} folds",
        )
    else:
        splits = [lrcore.model_selection.holdout(ratings, 0.2, seed)]
        method = "tested on a random fifth"
    results = _compare(models, splits, n, min_rating, must_fit=bool(model))
    if json:
        return print_json(results)
    print(f"{str(ratings).removeprefix('Ratings(')[:-1]}; {method}\n")
    _print_results(results, n)


def _compare(
    models: dict[str, Any], splits: Any, n: int, min_rating: float | None, must_fit: bool
) -> list[dict[str, Any]]:
    import warnings

    import numpy as np

    from .._runtime.progress import progress, warn
    from ..model_selection import fit_and_evaluate

    results, failures = [], []
    for name in progress(models, "Evaluating", sys.stderr.isatty()):
        try:
            with warnings.catch_warnings(record=True) as caught:
                runs = [
                    fit_and_evaluate(models[name], train, test, {}, n=n, min_rating=min_rating)
                    for train, test in splits
                ]
        except (ValueError, MemoryError) as error:
            if must_fit:
                raise
            failures.append((name, error))
            continue
        result: dict[str, Any] = {"model": name}
        for key in runs[0]:
            values = [run[key] for run in runs if key in run]
            result[key] = sum(values) if key.startswith("n_") else float(np.mean(values))
            if len(runs) > 1 and not key.startswith("n_"):
                result[f"{key}_std"] = float(np.std(values))
        results.append(result)
        for warning in caught:
            warn(str(warning.message))
    if not results:
        raise failures[0][1]
    for name, failure in failures:
        warn(f"{name} is left out: {failure}")
    return results


def _print_results(results: list[dict[str, Any]], n: int) -> None:
    columns = {"model": "model", "RMSE": "rmse", "MAE": "mae"}
    columns |= {f"{title}@{n}": title.lower() for title in ("precision", "recall", "NDCG")}
    columns |= {"coverage": "coverage", "fit s": "fit_time"}
    print_table(list(columns), ([result[key] for key in columns.values()] for result in results))
    print(
        "\nLower errors and higher list measures are better. Test rows with an unknown user "
        f"or item: {results[0]['n_cold_rows']:,}."
    )
