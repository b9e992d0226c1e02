"""`fit` and `predict`."""

import time
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import lrcore

from .models import RECOMMENDERS, configure, create, use_device, with_progress
from .options import (
    DataFile,
    Device,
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
from .saved import describe
from .tables import FOLDS, TABLE_MODELS, fit_table, predict_table
from .terminal import print_facts

Graph = Annotated[
    Path | None, Option(metavar="FILE", help="Edges (id, id, weight), for als and implicit-als.")
]
Label = Annotated[
    str | None,
    Option("--label-column", "--label", metavar="COLUMN", help="What a kernel model predicts."),
]
Index = Annotated[
    str | None,
    Option("--index-column", "--index", metavar="COLUMN", help="Row names, for a kernel model."),
]
Folds = Annotated[
    int, Option(min=0, metavar="K", help="Cross-validate a kernel model on K folds; 0 skips it.")
]
_MODELS = RECOMMENDERS | TABLE_MODELS


@with_reading_options
def fit(
    reading: RatingsOptions,
    file: DataFile,
    model: Annotated[str, Option("--model", "-m", metavar="NAME", help=", ".join(_MODELS))],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The .npz to write.")],
    param: Parameters = None,
    device: Device = None,
    user_graph: Graph = None,
    item_graph: Graph = None,
    item_features: FeatureFile = None,
    user_features: FeatureFile = None,
    label: Label = None,
    index: Index = None,
    folds: Folds = FOLDS,
    json: Json = False,
) -> None:
    """\b
    Examples:
      lrcore fit ratings.csv --model linear-ranker -o model.npz
      lrcore fit ratings.csv --model als --param n_components=32 -o model.npz
      lrcore fit ratings.csv --model als --item-features movies.csv -o model.npz
      lrcore fit houses.csv --model kernel-regressor --label-column price -o model.npz
    """
    from .output import check_output

    check_output(output, [file, user_graph, item_graph, item_features, user_features], None)
    estimator = create(model, _MODELS)
    configure([estimator], param, device)
    given = {"user_graph": user_graph, "item_graph": item_graph}
    graphs = {name: _read_edges(path, reading.encoding) for name, path in given.items() if path}
    if graphs and not hasattr(estimator, "graph_weight"):
        raise BadParameter(f"{model} takes no graph; als and implicit-als do.")
    if type(estimator).__name__ in TABLE_MODELS.values():
        if item_features or user_features:
            raise BadParameter(f"{model} takes its features from the table itself.")
        roles = {"label": label, "index": index}
        return fit_table(estimator, file, reading, roles, folds, output, json)
    if label or index:
        raise BadParameter("a label or index column is for kernel-regressor and kernel-classifier.")
    features = feature_options([estimator], item_features, user_features, reading.encoding)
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
    index: Index = None,
    device: Device = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """\b
    Examples:
      lrcore predict model.npz pairs.csv -o predictions.csv
      lrcore predict prices.npz houses.csv --index-column address
    """
    from .output import check_output, emit

    check_output(output, [model, file])
    estimator: Any = lrcore.load(model)
    if type(estimator).__name__ in TABLE_MODELS.values():
        use_device(estimator, device)
        return predict_table(estimator, file, reading, index, output, json)
    if index or not hasattr(estimator, "recommend"):
        wanted = "a kernel model" if index else "a recommender or a kernel model"
        raise ValueError(f"{model} holds a {type(estimator).__name__}, which is not {wanted}")
    if device not in (None, "cpu"):
        raise BadParameter("a recommender predicts on the CPU; leave --device out.")
    pairs = reading.read(file, estimator._roles)
    predicted = estimator.predict(pairs)
    emit([("user", pairs.users), ("item", pairs.items), ("prediction", predicted)], output, json)
