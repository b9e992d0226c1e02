"""A fitted model at work, beside a model of implicit that holds the same factors."""

import copy
import functools
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

import lrcore

from ..harness import Case
from .als import matrices, twins


def serving_case(call: str, calls: int = 1) -> Case:
    ours, peer, train = twins()
    everyone, row = np.arange(train.shape[0]), train[[7]]
    items = row.indices.tolist()
    pairs = matrices("10M")[1].tocoo()
    new = lrcore.Ratings([7, 7], [3, 4])
    by_item, updated = train[:, [3, 4]].T.tocsr(), copy.deepcopy(peer)

    def peer_predict() -> np.ndarray:
        return np.einsum("ij,ij->i", peer.user_factors[pairs.row], peer.item_factors[pairs.col])

    def peer_update() -> None:
        # implicit keeps no history, so its user must add the new clicks to the matrix.
        history = train + sp.csr_matrix(([1, 1], ([7, 7], [3, 4])), train.shape, np.float32)
        updated.partial_fit_users([7], history[[7]])
        updated.partial_fit_items([3, 4], by_item)

    mine, theirs = {
        "all": (lambda: ours.recommend().items, lambda: peer.recommend(everyone, train)),
        "one": (lambda: ours.recommend(7).items, lambda: peer.recommend(7, train[7])),
        "new": (
            lambda: ours.recommend_new(items).items,
            lambda: peer.recommend(0, row, recalculate_user=True),
        ),
        "similar": (lambda: ours.similar_items(3).items, lambda: peer.similar_items(3, 11)),
        "predict": (lambda: ours.predict(pairs), peer_predict),
        "update": (lambda: copy.copy(ours).update(new), peer_update),
    }[call]
    mine()
    return Case({"lrcore": mine, "implicit": theirs}, calls=calls)


def _beside_plain(model: lrcore.ImplicitALS, user: object, **options: object) -> Case:
    calls = {
        name: lambda given=given: model.recommend(user, **given).items
        for name, given in {"lrcore": options, "a plain list": {}}.items()
    }
    for call in calls.values():
        call()
    return Case(calls, calls=1 if user is None else 2000)


def shaped_case(option: str, user: int | None) -> Case:
    model = twins()[0]
    if option != "caps":
        return _beside_plain(model, user, **{option: 0.3})
    # A few large groups and many small ones, as genres are.
    labels = np.random.default_rng(0).zipf(1.5, len(model.item_ids_)) % 20
    groups = model.item_groups(dict(zip(model.item_ids_.tolist(), labels.tolist(), strict=True)))
    return _beside_plain(model, user, groups=groups, max_per_group=2)


@functools.cache
def _shop() -> lrcore.ImplicitALS:
    rows = lrcore.datasets.make_ratings(30_000, 200_000, 1_500_000, popularity_spread=1.0)
    clicks = lrcore.Ratings(rows.users, np.char.add("sku-", rows.items.astype(str)))
    return lrcore.ImplicitALS(64, 0.45, max_iter=3, tol=0).fit(clicks)


def filter_case(option: str) -> Case:
    model = _shop()
    ids = np.random.default_rng(0).choice(model.item_ids_, 100_000, replace=False)
    return _beside_plain(model, 7, **{option: model.item_filter(ids)})


CASES: dict[str, Callable[[], Case]] = {
    "Top 10 for 70,000 users": partial(serving_case, "all"),
    "One user's top 10": partial(serving_case, "one", 2000),
    "recommend_new": partial(serving_case, "new", 100),
    "similar_items of one item": partial(serving_case, "similar", 2000),
    "predict 1M pairs": partial(serving_case, "predict"),
    "update with two clicks": partial(serving_case, "update"),
    **{
        f"Top 10 for {whom}, with {option}": partial(shaped_case, option, user)
        for whom, user in {"one user": 7, "70,000 users": None}.items()
        for option in ("caps", "novelty", "diversity")
    },
    **{
        f"Top 10 for one user, with 100,000 prepared text ids as {option}": partial(
            filter_case, option
        )
        for option in ("candidates", "exclude")
    },
}
