"""UserKNN and ItemKNN beside Surprise, LensKit and similaripy. Each gets its data ready-made."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lrcore
from bench.catalogues import clicks_split
from bench.data import ratings_split
from bench.harness import Case
from lrcore._runtime.threads import thread_count

TEXTBOOK = {"center": "mean", "shrinkage": 0, "damping": 0}
CLASSES = {"user": "UserKNN", "item": "ItemKNN"}


def known_split(name: str) -> tuple[Any, Any]:
    """Without test rows of unknown ids, for which each library has its own fallback."""
    train, test = ratings_split(name)
    return train, test[np.isin(test.items, train.items) & np.isin(test.users, train.users)]


def rmse_on(test: Any) -> Callable[[np.ndarray], float]:
    return lambda predicted: float(np.sqrt(np.mean((predicted - test.values) ** 2)))


def _frame(ratings: Any) -> Any:
    import pandas as pd

    columns = {"user_id": ratings.users, "item_id": ratings.items, "rating": ratings.values}
    return pd.DataFrame(columns)


def _surprise(side: str, train: Any, test: Any) -> Callable[[], np.ndarray]:
    import surprise

    reader = surprise.Reader(rating_scale=(train.values.min(), train.values.max()))
    trainset = surprise.Dataset.load_from_df(_frame(train), reader).build_full_trainset()
    pairs = list(zip(test.users.tolist(), test.items.tolist(), strict=True))

    def run() -> np.ndarray:
        options = {"name": "pearson", "user_based": side == "user"}
        model = surprise.KNNWithMeans(40, sim_options=options, verbose=False).fit(trainset)
        return np.array([model.predict(user, item).est for user, item in pairs])

    return run


class _LensKit:
    """Its scorers are called directly, which is faster than through a pipeline."""

    def __init__(self, side: str, train: Any) -> None:
        from lenskit.data import ItemList, RecQuery, from_interactions_df
        from lenskit.knn import ItemKNNScorer, UserKNNScorer

        self.scorer = UserKNNScorer if side == "user" else ItemKNNScorer
        self.data = from_interactions_df(_frame(train))
        self.queries = {
            user: RecQuery(user_id=user, history_items=self.data.user_row(user))
            for user in self.data.users
        }
        self.item_list = partial(ItemList, vocabulary=self.data.items)
        self.limits, self.mean = (train.values.min(), train.values.max()), train.values.mean()

    def fit(self) -> Any:
        model = self.scorer(max_nbrs=40)
        model.train(self.data)
        return model

    def predictor(self, test: Any) -> Callable[[], np.ndarray]:
        groups = _frame(test).groupby("user_id").indices
        lists = {user: self.item_list(item_ids=test.items[rows]) for user, rows in groups.items()}

        def run() -> np.ndarray:
            model, predicted = self.fit(), np.empty(len(test))
            for user, rows in groups.items():
                predicted[rows] = model(self.queries[user], lists[user]).scores()
            return np.clip(np.nan_to_num(predicted, nan=self.mean), *self.limits)

        return run

    def top(self, model: Any, users: np.ndarray) -> list[Any]:
        everything = self.item_list(item_ids=self.data.items.ids())
        return [model(self.queries[user], everything).top_n(10) for user in users]


def beside_surprise(side: str, name: str) -> Case:
    train, test = known_split(name)
    model = getattr(lrcore, CLASSES[side])(**TEXTBOOK)
    contenders = {
        "lrcore": lambda: model.fit(train).predict(test),
        "Surprise": _surprise(side, train, test),
    }
    return Case(contenders, "RMSE", rmse_on(test))


def beside_lenskit(side: str, name: str) -> Case:
    train, test = known_split(name)
    model = getattr(lrcore, CLASSES[side])()
    contenders = {
        "lrcore": lambda: model.fit(train).predict(test),
        "LensKit": _LensKit(side, train).predictor(test),
    }
    return Case(contenders, "RMSE", rmse_on(test))


def top_ten(side: str, n_users: int) -> Case:
    train, _ = ratings_split("ml-1m")
    model, peer = getattr(lrcore, CLASSES[side])().fit(train), _LensKit(side, train)
    users, peer_model = model.user_ids_[:n_users], peer.fit()
    contenders = {
        "lrcore": lambda: model.recommend(users),
        "LensKit": lambda: peer.top(peer_model, users),
    }
    return Case(contenders, calls=20 if n_users == 1 else 1)


def beside_similaripy(name: str, model: Any) -> Case:
    """On clicks both take the cosine of who used the items. On ratings, lrcore's is over the users
    who rated both, which takes three sums for a pair where similaripy's takes one.
    """
    import similaripy

    train = clicks_split(name)[0].to_sparse().astype(np.float32)
    by_item, options = train.T.tocsr(), {"verbose": False, "num_threads": thread_count()}
    contenders = {
        "lrcore": lambda: model.fit(train).similar_items(n=40),
        "similaripy": lambda: similaripy.cosine(by_item, k=41, **options),  # with the item itself
    }
    return Case(contenders)


# Surprise takes minutes on ML-1M.
CASES: dict[str, Callable[[], Case]] = {}
for _side, _class in CLASSES.items():
    _title = f"{_class}, fit and predict"
    CASES[f"{_title}, u1, textbook Pearson"] = partial(beside_surprise, _side, "u1")
    CASES[f"{_title}, u1, defaults"] = partial(beside_lenskit, _side, "u1")
    CASES[f"{_title}, ML-1M, defaults"] = partial(beside_lenskit, _side, "ml-1m")
    CASES[f"{_class}, top 10 for 300 users, ML-1M"] = partial(top_ten, _side, 300)
    CASES[f"{_class}, top 10 for one user, ML-1M"] = partial(top_ten, _side, 1)
CASES["ItemKNN, fit and every item's 40 most similar, ML-1M"] = lambda: beside_similaripy(
    "ml-1m", lrcore.ItemKNN(similarity="cosine")
)
CASES["Every item's 40 most similar by their users, Gowalla"] = lambda: beside_similaripy(
    "gowalla", lrcore.Popular()
)
