"""`evaluate` and `info`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import lrcore

from .models import RECOMMENDERS, configure, create
from .options import DataFile, Json, Length, Parameters, RatingsOptions, with_reading_options
from .terminal import print_facts, print_json, print_table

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

    from .._progress import progress, warn
    from ..model_selection import fit_and_evaluate

    results, failures = [], []
    for name in progress(models, "Evaluating", sys.stderr.isatty()):
        try:
            with warnings.catch_warnings(record=True) as caught:
                runs = [
                    fit_and_evaluate(models[name], train, test, n, min_rating)
                    for train, test in splits
                ]
        except (ValueError, MemoryError) as error:
            if must_fit:
                raise
            failures.append((name, error))
            continue
        result: dict[str, Any] = {"model": name}
        for key in runs[0]:
            values = [run[key] for run in runs]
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


def describe(model: Any) -> dict[str, Any]:
    """A fitted model's class, size, parameters, and the single numbers that fitting found."""
    facts: dict[str, Any] = {"model": type(model).__name__}
    if hasattr(model, "user_ids_"):
        facts |= {"n_users": len(model.user_ids_), "n_items": len(model.item_ids_)}
    fitted = {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_")
        and (isinstance(value, int | float | str) or getattr(value, "ndim", 1) == 0)
    }
    return facts | {"parameters": model.get_params(deep=False)} | fitted


@with_reading_options
def info(
    reading: RatingsOptions,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="A model, or ratings.")] = None,
    json: Json = False,
) -> None:
    """\b
    Examples:
      lrcore info
      lrcore info model.npz
      lrcore info ratings.csv --json
    """
    from zipfile import is_zipfile

    if file is None:
        return print_facts(lrcore.build_info(), json)
    if file.suffix.lower() == ".npz" or (file.is_file() and is_zipfile(file)):
        return print_facts(describe(lrcore.load(file)), json)
    ratings = reading.read(file)
    n_pairs, values, times = ratings.to_sparse().nnz, ratings.values, ratings.times
    facts = {"n_rows": len(ratings), "n_users": ratings.n_users, "n_items": ratings.n_items}
    facts |= {"n_repeated_rows": len(ratings) - n_pairs}
    facts |= {"density": n_pairs / ratings.n_users / ratings.n_items}
    if ratings.has_values:
        facts |= {"min_rating": values.min(), "max_rating": values.max()}
        facts |= {"mean_rating": values.mean(dtype=float)}
    if times is not None:
        facts |= {"first_time": str(times.min()), "last_time": str(times.max())}
    print_facts(facts, json)
