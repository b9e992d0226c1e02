"""`fit` and `predict`."""

import time
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import lrcore

from .info import describe
from .models import RECOMMENDERS, configure, create, load_recommender, with_progress
from .options import (
    DataFile,
    FeatureFile,
    Json,
    ModelFile,
    Output,
    PairsOptions,
    Parameters,
    RatingsOptions,
    feature_options,
    with_reading_options,
)
from .terminal import print_facts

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
    item_features: FeatureFile = None,
    user_features: FeatureFile = None,
    json: Json = False,
) -> None:
    """\b
    Examples:
      lrcore fit ratings.csv --model implicit-als -o model.npz
      lrcore fit ratings.csv --model als --param n_components=32 -o model.npz
      lrcore fit ratings.csv --model als --item-features movies.csv -o model.npz
    """
    from .output import check_output

    check_output(output, [file, user_graph, item_graph, item_features, user_features], None)
    estimator = create(model, RECOMMENDERS)
    configure([estimator], param)
    given = {"user_graph": user_graph, "item_graph": item_graph}
    graphs = {name: _read_edges(path, reading.encoding) for name, path in given.items() if path}
    if graphs and not hasattr(estimator, "graph_weight"):
        raise BadParameter(f"{model} takes no graph; als and implicit-als do.")
    features = feature_options([estimator], item_features, user_features)
    ratings = reading.read(file)
    start = time.perf_counter()
    with_progress(estimator.fit, estimator, ratings, **graphs, **features)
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
    estimator = load_recommender(model)
    pairs = reading.read(file, estimator._roles)
    predicted = estimator.predict(pairs)
    emit([("user", pairs.users), ("item", pairs.items), ("prediction", predicted)], output, json)
