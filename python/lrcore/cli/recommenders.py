"""`fit`, `predict`, `recommend` and `similar`."""

import time
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import lrcore

from .info import describe
from .models import RECOMMENDERS, configure, create, load_recommender, with_progress
from .options import (
    DataFile,
    Encoding,
    Json,
    Length,
    ModelFile,
    Output,
    PairsOptions,
    Parameters,
    RatingsOptions,
    with_reading_options,
)
from .terminal import print_facts

Titles = Annotated[Path | None, Option(metavar="FILE", help="A table of item ids and titles.")]
Excluded = Annotated[list[str] | None, Option(metavar="ID", help="Never list it; repeatable.")]
Graph = Annotated[
    Path | None, Option(metavar="FILE", help="Edges (id, id, weight), for als and implicit-als.")
]


@with_reading_options
def fit(
    reading: RatingsOptions,
    file: DataFile,
    model: Annotated[str, Option("--model", "-m", metavar="NAME", help=", ".join(RECOMMENDERS))],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The .npz to write.")],
    param: Parameters = None,
    user_graph: Graph = None,
    item_graph: Graph = None,
    json: Json = False,
) -> None:
    """\b
    Examples:
      lrcore fit ratings.csv --model implicit-als -o model.npz
      lrcore fit ratings.csv --model als --param n_components=32 -o model.npz
    """
    from .output import check_output

    check_output(output, [file, user_graph, item_graph], None)
    estimator = create(model, RECOMMENDERS)
    configure([estimator], param)
    given = {"user_graph": user_graph, "item_graph": item_graph}
    graphs = {name: _read_edges(path, reading.encoding) for name, path in given.items() if path}
    if graphs and not hasattr(estimator, "graph_weight"):
        raise BadParameter(f"{model} takes no graph; als and implicit-als do.")
    ratings = reading.read(file)
    start = time.perf_counter()
    with_progress(estimator.fit, estimator, ratings, **graphs)
    seconds = time.perf_counter() - start
    estimator.save(output)
    print_facts(describe(estimator) | {"fit_time": seconds, "output": str(output)}, json)


def _read_edges(path: Path, encoding: str) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*is taken as")  # edges have no usual column names
        return lrcore.read_ratings(path, user=0, item=1, time=False, encoding=encoding).to_frame()


@with_reading_options
def predict(
    reading: PairsOptions,
    model: ModelFile,
    file: DataFile,
    output: Output = None,
    json: Json = False,
) -> None:
    """\b
    Example:
      lrcore predict model.npz pairs.csv -o predictions.csv
    """
    from .output import check_output, emit

    check_output(output, [model, file])
    estimator, pairs = load_recommender(model), reading.read(file)
    predicted = estimator.predict(pairs)
    emit([("user", pairs.users), ("item", pairs.items), ("prediction", predicted)], output, json)


def recommend(
    model: ModelFile,
    user: Annotated[list[str] | None, Option(metavar="ID", help="Repeatable; default all.")] = None,
    liked: Annotated[
        list[str] | None, Option(metavar="ID", help="An item that a new user liked; repeatable.")
    ] = None,
    n: Length = 10,
    exclude: Excluded = None,
    unknown: Annotated[
        str, Option(metavar="raise|popular", help="What to do for an unknown user.")
    ] = "raise",
    titles: Titles = None,
    encoding: Encoding = "utf-8",
    output: Output = None,
    json: Json = False,
) -> None:
    """\b
    Examples:
      lrcore recommend model.npz --user 42 -n 5 --titles movies.csv
      lrcore recommend model.npz --liked 1 --liked 260
      lrcore recommend model.npz -o everyone.parquet
    """
    from .output import check_output

    if user and liked:
        raise BadParameter("give --user or --liked, not both.")
    check_output(output, [model, titles])
    estimator = load_recommender(model)
    if liked:
        top = estimator.recommend_new(liked, n=n, exclude=exclude or None)
    else:
        top = estimator.recommend(user or None, n=n, exclude=exclude or None, unknown=unknown)
    _emit_lists(top, titles, encoding, output, json)


def similar(
    model: ModelFile,
    items: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Default all.")] = None,
    item: Annotated[list[str] | None, Option(metavar="ID", help="The same; repeatable.")] = None,
    n: Length = 10,
    exclude: Excluded = None,
    titles: Titles = None,
    encoding: Encoding = "utf-8",
    output: Output = None,
    json: Json = False,
) -> None:
    """\b
    Example:
      lrcore similar model.npz --item 260 --titles movies.csv
    """
    from .output import check_output

    check_output(output, [model, titles])
    queries = [*(items or []), *(item or [])] or None
    top = load_recommender(model).similar_items(queries, n=n, exclude=exclude or None)
    _emit_lists(top, titles, encoding, output, json)


def _emit_lists(
    top: Any, titles: Path | None, encoding: str, output: Path | None, as_json: bool
) -> None:
    from .._runtime.progress import warn
    from .output import emit

    frame = top.to_frame(lrcore.read_titles(titles, encoding=encoding) if titles else None)
    if titles and (untitled := frame["title"].isna().sum()):
        warn(f"{untitled:,} of {len(frame):,} listed items have no title in {titles}")
    emit(
        [
            (name, column.to_numpy(na_value=None) if name == "title" else column.to_numpy())
            for name, column in frame.items()
        ],
        output,
        as_json,
    )
