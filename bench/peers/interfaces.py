"""What the way in costs: each call on lrcore's own types, beside frames, files and commands.

Commands run in this process, so they leave out Python's start, which one case times.
"""

import contextlib
import functools
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.sparse as sp
from sklearn import decomposition, manifold

import lrcore
from lrcore import Ratings, cli
from lrcore._runtime.threads import thread_count

from .. import data
from ..harness import Case

_FOLDER = tempfile.TemporaryDirectory()
MODEL, OUTPUT = (f"{_FOLDER.name}/{name}" for name in ("model.npz", "output.parquet"))
SMALL, LARGE = 10_000, None  # rows; None is all of them
# Calls of under a millisecond are timed this many at once.
_REPEATS = 100


def _tables(frame: pd.DataFrame, files: bool = True) -> dict[str, Any]:
    import polars as pl

    tables = {"pandas": frame, "Polars": pl.from_pandas(frame)}
    if files:
        tables |= {"CSV": f"{_FOLDER.name}/table.csv", "Parquet": f"{_FOLDER.name}/table.parquet"}
        frame.to_csv(tables["CSV"], index=False)
        frame.to_parquet(tables["Parquet"], index=False)
    return tables


def _command(*words: str) -> None:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        if cli.main(words):
            raise RuntimeError(printed.getvalue())


def _through(
    call: Callable[[Any], Any], bare: Any, forms: dict[str, Any], *command: str, calls: int = 1
) -> Case:
    """`call` on `bare` and on each other form of it, beside a command that does the same."""
    contenders = {"lrcore": partial(call, bare)}
    contenders |= {f"lrcore, {name}": partial(call, form) for name, form in forms.items()}
    if command:
        contenders["lrcore, command"] = partial(_command, *command)
    return Case(contenders, calls=calls)


@functools.cache
def _events(n_rows: int | None) -> pd.DataFrame:
    """ML-1M in the order of watching, with text ids, as most logs have."""
    frame = pd.read_parquet(data.path("sequences/ml-1m.parquet"))[:n_rows]
    return frame.assign(user="u" + frame["user"].astype(str), item="i" + frame["item"].astype(str))


def _ranker() -> Any:
    """A model that fits quickly, so that the way in is not hidden behind the solver."""
    return lrcore.ImplicitALS(32, alpha=0.3)


def fitting(n_rows: int | None) -> Case:
    frame, options = (
        _events(n_rows),
        ("-m", "implicit-als", "-p", "n_components=32", "-p", "alpha=0.3"),
    )
    forms = _tables(frame)
    command = ("fit", forms["CSV"], *options, "-o", MODEL)
    return _through(_ranker().fit, Ratings.from_frame(frame), forms, *command)


def evaluating(n_rows: int | None) -> Case:
    train, test = lrcore.model_selection.leave_last_out(_events(n_rows), 5)
    models = {"als": _ranker().fit(train), "popular": lrcore.Popular().fit(train)}
    return _through(partial(lrcore.compare, models), test, _tables(test.to_frame()))


def updating() -> Case:
    model, batch = _ranker().fit(_events(LARGE)), _events(20)
    model.save(MODEL)
    forms = _tables(batch)
    return _through(model.update, Ratings.from_frame(batch), forms, "update", MODEL, forms["CSV"])


def shaping(everyone: bool) -> Case:
    model = _ranker().fit(_events(LARGE))
    model.save(MODEL)
    genres = pd.DataFrame({"item": model.item_ids_}).assign(genre=lambda table: table.index % 9)
    users, forms = None if everyone else model.user_ids_[0], _tables(genres, files=False)

    def listing(groups: Any) -> Any:
        return model.recommend(users, groups=groups, max_per_group=2, diversity=0.3)

    listing(prepared := model.item_groups(genres))
    if not everyone:
        return _through(listing, prepared, forms, calls=_REPEATS)
    options = ("--groups", _tables(genres)["CSV"], "--max-per-group", "2", "--diversity", "0.3")
    return _through(listing, prepared, forms, "recommend", MODEL, *options, "-o", OUTPUT)


def starting() -> Case:
    model = _ranker().fit(_events(LARGE))
    model.save(MODEL)
    words = ("recommend", MODEL, "--user", model.user_ids_[0])
    case = _through(lambda path: lrcore.load(path).recommend(words[-1]), MODEL, {}, *words)
    process = [sys.executable, "-m", "lrcore", *words]
    case.contenders["lrcore, new process"] = partial(
        subprocess.run, process, check=True, capture_output=True
    )
    return case


def featuring() -> Case:
    ratings = lrcore.read_ratings(data.path("ml-latest-small/ratings.csv"))
    films = pd.read_csv(data.path("ml-latest-small/movies.csv"))
    return _through(
        lambda table: _ranker().fit(ratings, item_features=table),
        lrcore.Features.from_frame(films),
        _tables(films),
    )


def _houses() -> pd.DataFrame:
    houses = pd.read_csv(data.path("california/housing.csv.xz"))
    return houses.select_dtypes("number").sample(frac=1, random_state=0, ignore_index=True)


def applying(model: Any, method: str, verb: str, one_row: bool) -> Case:
    """A model of 2,000 districts, on one row that has a gap or on all of them."""
    X = _houses()
    y = X.pop("median_house_value")
    rows = X[X.isna().any(axis=1)][:1] if one_row else X
    forms = _tables(rows, files=False)
    model.fit(X[:2000], y[:2000]).save(MODEL)
    command = (verb, MODEL, _tables(rows)["CSV"], "-o", OUTPUT) if verb and not one_row else ()
    case = _through(getattr(model, method), rows, forms, *command, calls=_REPEATS if one_row else 1)
    unnamed = type(model)().fit(X[:2000].to_numpy(), y[:2000])
    case.contenders["lrcore"] = partial(getattr(unnamed, method), rows.to_numpy())
    return case


def clustering(n_rows: int | None) -> Case:
    X = data.libsvm("pendigits")[0][:n_rows]
    forms = _tables(pd.DataFrame(X).add_prefix("x"))
    command = ("cluster", forms["CSV"], "-k", "10", "-o", OUTPUT)
    frames = {name: forms[name] for name in ("pandas", "Polars")}
    return _through(lrcore.SpectralClustering(10).fit, X, frames, *command)


def predicting_text_ids(n_pairs: int) -> Case:
    import cmfrec

    train, test = (
        part.to_frame()[["user", "item", "rating"]]
        .astype({"user": str, "item": str})
        .set_axis(["UserId", "ItemId", "Rating"], axis=1)
        for part in data.ratings_split("ml-1m")
    )
    test = test[test["ItemId"].isin(train["ItemId"])][:n_pairs]
    users, items = test["UserId"].to_numpy(), test["ItemId"].to_numpy()
    peer = cmfrec.CMF(50, 0.1, scale_lam=True, niter=2, nthreads=thread_count()).fit(train)
    pairs = test if n_pairs > 1 else [(users[0], items[0])]
    contenders = {
        "lrcore": partial(lrcore.ALS(50, alpha=0.7).fit(train).predict, pairs),
        "cmfrec": partial(peer.predict, users, items),
    }
    return Case(contenders, calls=_REPEATS if n_pairs == 1 else 1)


def saving() -> Case:
    """implicit keeps no history, so its user saves that beside the model."""
    from implicit.cpu.als import AlternatingLeastSquares

    clicks = sp.csr_matrix(lrcore.read_ratings(data.path("gowalla/train.parquet")).to_sparse())
    ours = lrcore.ImplicitALS(64, alpha=0.3).fit(clicks)
    peer, history = AlternatingLeastSquares(64, iterations=1), Path(_FOLDER.name, "history.npz")
    peer.fit(clicks, show_progress=False)

    def with_lrcore() -> Any:
        ours.save(MODEL)
        return lrcore.load(MODEL)

    def with_implicit() -> Any:
        peer.save(MODEL)
        sp.save_npz(history, clicks, compressed=False)
        return type(peer).load(MODEL), sp.load_npz(history)

    return Case({"lrcore": with_lrcore, "implicit": with_implicit})


def placing(ours: type, peer: type, n_rows: int, **options: int) -> Case:
    """`transform` of MNIST rows, by a model of 2,000 others."""
    X = data.mnist("test")[0]
    models = {"lrcore": ours(**options), "scikit-learn": peer(**options)}
    if "n_jobs" in models["scikit-learn"].get_params():
        models["scikit-learn"].set_params(n_jobs=-1)
    contenders = {
        label: partial(model.fit(X[:2000]).transform, X[-n_rows:])
        for label, model in models.items()
    }
    contenders["lrcore"]()
    return Case(contenders, calls=_REPEATS if n_rows == 1 else 1)


_CLICKS = {"10,000 clicks": SMALL, "ML-1M": LARGE}
_DISTRICTS = {"one district": True, "20,640 districts": False}
_TRANSFORMERS = [
    (lrcore.TruncatedSVD, decomposition.TruncatedSVD, {"n_components": 50}),
    (lrcore.NMF, decomposition.NMF, {"n_components": 20}),
    (lrcore.LLE, manifold.LocallyLinearEmbedding, {"n_neighbors": 10}),
    (lrcore.Isomap, manifold.Isomap, {"n_neighbors": 10}),
]
CASES = {
    **{f"ImplicitALS fit, {size}": partial(fitting, n) for size, n in _CLICKS.items()},
    **{f"compare two models, {size}": partial(evaluating, n) for size, n in _CLICKS.items()},
    "ImplicitALS fit with movies.csv, ML-latest-small": featuring,
    "update with 20 clicks, ML-1M": updating,
    "One capped and diverse list, ML-1M": partial(shaping, False),
    "All capped and diverse lists, ML-1M": partial(shaping, True),
    "Load a model and make one list, ML-1M": starting,
    **{
        f"{cls.__name__}, {method} {size}": partial(applying, cls(), method, verb, one_row)
        for cls, method, verb in (
            (lrcore.KernelRegressor, "predict", "predict"),
            (lrcore.MatrixCompletion, "transform", ""),
        )
        for size, one_row in _DISTRICTS.items()
    },
    "SpectralClustering, 500 rows of pendigits": partial(clustering, 500),
    "SpectralClustering, all of pendigits": partial(clustering, None),
    "ALS, predict one pair of text ids": partial(predicting_text_ids, 1),
    "ALS, predict 100,000 pairs of text ids": partial(predicting_text_ids, 100_000),
    "Save and load ImplicitALS, Gowalla": saving,
    **{
        f"{ours.__name__}, transform {label}": partial(placing, ours, peer, n_rows, **options)
        for ours, peer, options in _TRANSFORMERS
        for n_rows, label in {1: "one MNIST row", 8000: "8,000 MNIST rows"}.items()
    },
}
