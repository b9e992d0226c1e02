"""The other ways in: dataframes of text ids, skewed data, saving, and placing new rows."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import decomposition, manifold

import lrcore
from lrcore._runtime.threads import thread_count

from .. import data
from ..harness import Case
from .als import twins

_FOLDER = tempfile.TemporaryDirectory()


def _with_text_ids(ratings: Any) -> Any:
    frame = ratings.to_frame()[["user", "item", "rating"]].astype({"user": str, "item": str})
    return frame.set_axis(["UserId", "ItemId", "Rating"], axis=1)


def _cmfrec(rank: int) -> Any:
    import cmfrec

    options = {"finalize_chol": False, "precompute_for_predictions": False}
    return cmfrec.CMF(rank, 0.1, scale_lam=True, nthreads=thread_count(), **options)


def frames(split: Callable[[], Any], rank: int, predicting: int = 0) -> Case:
    """A fit and its predictions; or, with `predicting`, that many predictions alone."""
    train, test = map(_with_text_ids, split())
    test = test[test["UserId"].isin(train["UserId"]) & test["ItemId"].isin(train["ItemId"])]
    test = test[: predicting or None]
    ours, peer = lrcore.ALS(rank), _cmfrec(rank)
    users, items = test["UserId"].to_numpy(), test["ItemId"].to_numpy()
    if predicting:
        pairs = test if predicting > 1 else [(users[0], items[0])]
        contenders = {
            "lrcore": partial(ours.fit(train).predict, pairs),
            "cmfrec": partial(peer.fit(train).predict, users, items),
        }
        return Case(contenders, calls=200 if predicting == 1 else 3)
    contenders = {
        "lrcore": lambda: ours.fit(train).predict(test),
        "cmfrec": lambda: peer.fit(train).predict(users, items).clip(1, 5),
    }
    return Case(contenders, "RMSE", partial(lrcore.metrics.rmse, test["Rating"].to_numpy()))


def _skewed() -> Any:
    shape, spreads = (200_000, 50_000, 2_000_000), {"activity_spread": 2, "popularity_spread": 2.5}
    return lrcore.model_selection.holdout(lrcore.datasets.make_ratings(*shape, **spreads), 0.1)


def saving() -> Case:
    """implicit keeps no history, so its user saves that beside the model."""
    ours, peer, clicks = twins()
    model, history = (str(Path(_FOLDER.name) / name) for name in ("model.npz", "history.npz"))

    def with_lrcore() -> Any:
        ours.save(model)
        return lrcore.load(model)

    def with_implicit() -> Any:
        peer.save(model)
        sp.save_npz(history, clicks, compressed=False)
        return type(peer).load(model), sp.load_npz(history)

    return Case({"lrcore": with_lrcore, "implicit": with_implicit})


def placing(ours: Any, peer: Any, n_fitted: int, n_new: int) -> Case:
    X = data.mnist("all")[0]
    new = X[-n_new:] if n_new <= len(X) - n_fitted else np.resize(X[:, 400:464], (n_new, 64))
    known = np.ascontiguousarray(X[:n_fitted] if new.shape[1] > 64 else new[:n_fitted])
    contenders = {
        name: partial(model.fit(known).transform, new)
        for name, model in {"lrcore": ours, "scikit-learn": peer}.items()
    }
    contenders["lrcore"]()
    return Case(contenders, calls=30 if n_new == 1 else 1)


_ML1M = partial(data.ratings_split, "ml-1m")
_SVDS = (lrcore.TruncatedSVD(50), decomposition.TruncatedSVD(50, random_state=0))
_TRANSFORMERS = [
    _SVDS,
    (lrcore.NMF(20), decomposition.NMF(20, random_state=0)),
    (lrcore.LLE(), manifold.LocallyLinearEmbedding(n_neighbors=10, n_jobs=-1, random_state=0)),
    (lrcore.Isomap(), manifold.Isomap(n_neighbors=10, n_jobs=-1)),
]
CASES = {
    "ALS, fit and predict, ML-1M with text ids, rank 50": partial(frames, _ML1M, 50),
    "ALS, fit and predict, ML-1M with text ids, rank 100": partial(frames, _ML1M, 100),
    "ALS, fit and predict, 2M heavily skewed ratings, rank 50": partial(frames, _skewed, 50),
    "ALS, predict 100,000 pairs of text ids": partial(frames, _ML1M, 50, 100_000),
    "ALS, predict one pair of text ids": partial(frames, _ML1M, 50, 1),
    "Save and load ImplicitALS with 9M clicks": saving,
    "TruncatedSVD, transform 1,000,000 × 64": partial(placing, *_SVDS, 2000, 1_000_000),
} | {
    f"{type(ours).__name__}, transform {label}": partial(placing, ours, peer, 2000, count)
    for ours, peer in _TRANSFORMERS
    for count, label in {1: "one MNIST row", 10_000: "10,000 MNIST rows"}.items()
}
