"""`info`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import lrcore

from .options import Json, RatingsOptions, with_reading_options
from .terminal import print_facts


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
    facts: dict[str, object] = {}
    facts |= {"n_rows": len(ratings), "n_users": ratings.n_users, "n_items": ratings.n_items}
    facts |= {"n_repeated_rows": len(ratings) - n_pairs}
    facts |= {"density": n_pairs / ratings.n_users / ratings.n_items}
    if ratings.has_values:
        facts |= {"min_rating": values.min(), "max_rating": values.max()}
        facts |= {"mean_rating": values.mean(dtype=float)}
    if times is not None:
        facts |= {"first_time": str(times.min()), "last_time": str(times.max())}
    print_facts(facts, json)
