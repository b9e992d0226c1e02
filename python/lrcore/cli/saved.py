"""`info`, `update`, `forget` and `export`: the commands that look into a saved model."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import lrcore

from .lists import some
from .models import load_recommender
from .options import (
    Encoding,
    FeatureFile,
    Json,
    ModelFile,
    Output,
    RatingsOptions,
    feature_options,
    with_reading_options,
)
from .terminal import print_facts

if TYPE_CHECKING:
    from ..data.features import Features
    from ..recommend.base import Recommender
    from .output import Columns

Changed = Annotated[
    Path | None, Option("-o", "--output", metavar="OUT", help="Write here; by default over MODEL.")
]


@contextmanager
def _changing(
    path: Path, output: Path | None, inputs: list[Path], as_json: bool
) -> "Iterator[Recommender]":
    """Yields the model, and saves it afterwards. Commands that change one folder's models queue."""
    from .output import check_output

    output = output or path
    check_output(output, inputs, None)
    # The file itself is replaced, and a lock on it would go with it.
    folder = os.open(output.expanduser().resolve().parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield (model := load_recommender(path))
        model.save(output)
    finally:
        os.close(folder)
    print_facts(describe(model) | {"output": str(output)}, as_json)


@with_reading_options
def update(
    reading: RatingsOptions,
    model: ModelFile,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="The new rows.")] = None,
    item_features: FeatureFile = None,
    user_features: FeatureFile = None,
    output: Changed = None,
    json: Json = False,
) -> None:
    """The file's columns have the roles that they had in the fit.

    \b
    Examples:
      lrcore update model.npz today.csv
      lrcore update model.npz today.csv -o newer.npz
      lrcore update model.npz --item-features arrivals.csv
    """
    if not (files := list(filter(None, (file, item_features, user_features)))):
        raise BadParameter("give FILE, --item-features or --user-features.")
    with _changing(model, output, files, json) as estimator:
        features = feature_options([estimator], item_features, user_features, reading.encoding)
        estimator.update(file and reading.read(file, estimator._roles), **features)


def forget(
    model: ModelFile,
    user: Annotated[list[str] | None, some("The users to remove")] = None,
    item: Annotated[list[str] | None, some("The items to remove")] = None,
    encoding: Encoding = "utf-8",
    output: Changed = None,
    json: Json = False,
) -> None:
    """Their ids, rows and factors go. What the others learnt from them stays until the next fit.

    \b
    Examples:
      lrcore forget model.npz --user 42
      lrcore forget model.npz --item withdrawn.txt -o smaller.npz
    """
    from .selections import files_among, read_selection

    if not (user or item):
        raise BadParameter("give --user or --item.")
    with _changing(model, output, files_among(user, item), json) as estimator:
        estimator.forget(
            read_selection(user, "--user", "user", estimator._selector, encoding),
            read_selection(item, "--item", "item", estimator._selector, encoding),
        )


def export(
    model: ModelFile,
    only: Annotated[str | None, Option(metavar="users|items", help="Write one side alone.")] = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """A user's vector times an item's is the score. Each row has a kind, user or item, and an id.
    Parquet and JSON hold the vector as a list, and other tables as the columns v0, v1 and so on.

    \b
    Examples:
      lrcore export model.npz -o vectors.parquet
      lrcore export model.npz --only items -o items.jsonl
    """
    from .output import check_output, emit_batches, holds_lists

    if only not in (None, "users", "items"):
        raise BadParameter(f"--only takes users or items, not {only!r}.")
    check_output(output, [model])
    sides = dict(zip(("user", "item"), load_recommender(model).vectors(), strict=True))
    sides = {kind: side for kind, side in sides.items() if only in (None, f"{kind}s")}
    emit_batches(_vector_rows(sides, holds_lists(output, json)), output, json)


def _vector_rows(sides: "dict[str, Features]", as_lists: bool) -> "Iterator[Columns]":
    import numpy as np

    from .._ops.csr import spans

    # One column cannot hold the integers of one side and the text of the other.
    as_text = len({side.ids.dtype for side in sides.values()}) > 1
    for kind, side in sides.items():
        for rows in spans(*side.matrix.shape):
            ids, matrix = side.ids[rows], side.matrix[rows]
            vectors = [(f"v{at}", column) for at, column in enumerate(matrix.T)]
            labels = [
                ("kind", np.full(len(ids), kind, object)),
                ("id", ids.astype(object) if as_text else ids),
            ]
            yield labels + ([("vector", matrix)] if as_lists else vectors)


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
    if file is None:
        return print_facts(lrcore.build_info(), json)
    from ..io.archive import is_archive

    if file.suffix.lower() == ".npz" or (file.is_file() and is_archive(file)):
        return print_facts(describe(lrcore.load(file)), json)
    ratings = reading.read(file)
    n_pairs, values, times = ratings.to_sparse().nnz, ratings.values, ratings.times
    facts: dict[str, object] = {
        "n_rows": len(ratings),
        "n_users": ratings.n_users,
        "n_items": ratings.n_items,
        "n_repeated_rows": len(ratings) - n_pairs,
        "density": n_pairs / ratings.n_users / ratings.n_items,
    }
    if ratings.has_values:
        facts |= {"min_rating": values.min(), "max_rating": values.max()}
        facts |= {"mean_rating": values.mean(dtype=float)}
    if times is not None:
        facts |= {"first_time": str(times.min()), "last_time": str(times.max())}
    print_facts(facts, json)
