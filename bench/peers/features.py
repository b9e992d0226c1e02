"""New items beside LightFM, and new users and films beside the floors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import lrcore
from bench.data import path
from bench.harness import Case

LENGTH = 20


def _by_fives(rows: pd.DataFrame, side: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ids that are multiples of 5 lose all their rows to the test."""
    is_new = rows[side] % 5 == 0
    return rows[~is_new], rows[is_new]


def _recall_on(test: pd.DataFrame, users: np.ndarray) -> Callable[[np.ndarray], float]:
    relevant = test.groupby("user")["item"].agg(set)[users]
    return lambda lists: np.mean(
        [len(own & set(one)) / len(own) for own, one in zip(relevant, lists, strict=True)]
    )


def _lightfm(train: pd.DataFrame, items: pd.DataFrame, users: np.ndarray, new: np.ndarray) -> Any:
    """WARP at rank 64 for 30 epochs, with each item described by its tags alone."""
    from lightfm import LightFM

    tags = CountVectorizer(analyzer=list, binary=True, min_df=2).fit_transform(items["tags"])
    tags = normalize(tags.astype(np.float32), "l1")
    shape = (max(train["user"].max(), users.max()) + 1, len(items))
    clicks = sp.coo_matrix((np.ones(len(train)), (train["user"], train["item"])), shape, copy=True)
    model = LightFM(no_components=64, loss="warp", random_state=0)
    model.fit(clicks, item_features=tags, epochs=30, num_threads=lrcore.build_info()["threads"])
    biases, vectors = model.get_item_representations(tags[new])
    scores = model.user_embeddings[users] @ vectors.T + biases
    return new[np.argpartition(-scores, LENGTH, axis=1)[:, :LENGTH]]


def new_articles() -> Case:
    train, test = _by_fives(pd.read_parquet(path("citeulike-a/clicks.parquet")), "item")
    items = pd.read_parquet(path("citeulike-a/items.parquet"))
    users, new = np.intersect1d(test["user"], train["user"]), items["item"].to_numpy()[::5]

    def lists(cls: Any) -> np.ndarray:
        model = cls().fit(train, item_features=items)
        return model.recommend(users, LENGTH, candidates=new).items.reshape(-1, LENGTH)

    contenders = {
        "lrcore": partial(lists, lrcore.LinearRanker),
        "lrcore's ImplicitALS": partial(lists, lrcore.ImplicitALS),
        "LightFM": partial(_lightfm, train, items, users, new),
    }
    return Case(contenders, "Recall@20", _recall_on(test, users))


def _movielens(side: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = lrcore.read_ratings(path("ml-1m/ratings.tsv.gz")).to_frame()
    return _by_fives(rows, side)


def new_users() -> Case:
    train, test = _movielens("user")
    users, people = test["user"].unique(), path("ml-1m/users.dat.xz")
    contenders = {
        "lrcore": lambda: lrcore.LinearRanker().fit(train, user_features=people).recommend(users),
        "Popular": lambda: lrcore.Popular().fit(train).recommend(users, unknown="popular"),
    }
    return Case(contenders, "NDCG@10", lambda lists: lrcore.metrics.ndcg(lists, test))


def new_films() -> Case:
    train, test = _movielens("item")
    films = lrcore.read_features(path("ml-1m/movies.dat"), encoding="latin-1")
    contenders = {
        "lrcore": lambda: lrcore.ALS().fit(train, item_features=films).predict(test),
        "Baseline": lambda: lrcore.Baseline().fit(train).predict(test),
    }
    return Case(contenders, "RMSE", partial(lrcore.metrics.rmse, test["rating"]))


def mixed_lists(name: str) -> Case:
    """A fifth of the rows is the test, and every fourth item also loses its training rows."""
    if name == "citeulike-a":
        rows, items = (path(f"citeulike-a/{one}.parquet") for one in ("clicks", "items"))
        features = lrcore.read_features(items)
    else:
        rows = path("ml-100k/u.data")
        features = lrcore.read_features(path("ml-100k/u.item"), encoding="latin-1")
    train, test = lrcore.model_selection.holdout(lrcore.read_ratings(rows), 0.2)
    model = lrcore.LinearRanker().fit(train[train.items % 4 != 0], item_features=features)
    contenders = {
        "lrcore": model.recommend,
        "new items left out": partial(model.recommend, exclude=features.ids[features.ids % 4 == 0]),
    }
    return Case(contenders, "NDCG@10", lambda lists: lrcore.metrics.ndcg(lists, test))


CASES = {
    "New items, fit and list, citeulike-a": new_articles,
    "New users, fit and list, ML-1M": new_users,
    "New films, fit and predict, ML-1M": new_films,
    "New and old items in one list, citeulike-a": partial(mixed_lists, "citeulike-a"),
    "New and old items in one list, ML-100K": partial(mixed_lists, "ml-100k"),
}
