"""LinearRanker, NextItem and EASE on real catalogues, beside the rankers of other libraries."""

import functools
import itertools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import lrcore
from lrcore._runtime.threads import thread_count

from ..catalogues import clicks_split, sequence_split
from ..harness import Case

LENGTH, RECALL = 20, "Recall@20 of every fifth user"
# The peers' settings were the best of a few on held-out training rows of Gowalla, the
# factor models' at rank 64.
IALS = {"n_components": 256, "train_epochs": 10, "alpha0": 0.01, "reg": 0.003}
IMPLICIT = {"factors": 256, "iterations": 10, "alpha": 80, "regularization": 100}
RP3BETA = {"beta": 0.05, "top_k": 500}
ITEM_KNN = {"k": 300, "shrink": 50}
# Four times as many weights add 0.007 to SANSA's recall on Gowalla, in three times the time.
SANSA_RIDGE, SANSA_DENSITY = 20.0, 5e-4


@functools.cache
def matrices(name: str) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    """The training and test matrices of a published split, whose ids are their indices."""
    train, test = clicks_split(name)
    shape = (train.n_users, train.n_items)
    return tuple(
        sp.csr_matrix((rows.values, (rows.users, rows.items)), shape) for rows in (train, test)
    )


def _top_items(model: Any, train: sp.csr_matrix, users: np.ndarray) -> np.ndarray:
    if isinstance(model, lrcore.LinearRanker | lrcore.EASE):
        return model.recommend(users, n=LENGTH).items.reshape(-1, LENGTH)
    if isinstance(model, np.ndarray):
        return model[users]
    if sp.issparse(model):
        scores = (train[users] @ model).toarray()
    elif hasattr(model, "get_score"):
        scores = model.get_score(users)
    elif hasattr(model, "forward"):
        scores = model.forward(train[users]).toarray()
    else:
        scores = model.user_factors[users] @ model.item_factors.T
    scores[train[users].nonzero()] = -np.inf
    return np.argpartition(-scores, LENGTH)[:, :LENGTH]


def recall(model: Any, train: sp.csr_matrix, test: sp.csr_matrix) -> float:
    """Of everyone's lists, of item weights or of a model. The peers are slow to list for all."""
    users = np.arange(0, train.shape[0], 5)
    items = np.vstack([_top_items(model, train, some) for some in np.array_split(users, 16)])
    wanted = test[users]
    hits = wanted[np.arange(len(users))[:, None], items].sum(axis=1).A1
    return float(np.mean(hits / np.diff(wanted.indptr)))


def irspack_ials(train: sp.csr_matrix, **changes: float) -> Any:
    from irspack import IALSRecommender

    return IALSRecommender(train, n_threads=thread_count(), **IALS | changes).learn()


def irspack_rp3beta(train: sp.csr_matrix, **changes: float) -> Any:
    from irspack import RP3betaRecommender

    return RP3betaRecommender(train, n_threads=thread_count(), **RP3BETA | changes).learn()


def implicit_als(train: sp.csr_matrix, **changes: float) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        options = IMPLICIT | changes
        model = AlternatingLeastSquares(num_threads=thread_count(), random_state=0, **options)
        model.fit(train, show_progress=False)
    return model


def sansa(train: sp.csr_matrix, ridge: float = SANSA_RIDGE, density: float = SANSA_DENSITY) -> Any:
    """With the incomplete Cholesky factor, its quicker form."""
    import sansa as peer

    logging.getLogger().setLevel(logging.WARNING)
    factorizer = peer.ICFGramianFactorizerConfig()
    inverter = peer.UMRUnitLowerTriangleInverterConfig(scans=1, finetune_steps=5)
    return peer.SANSA(peer.SANSAConfig(ridge, density, factorizer, inverter)).fit(train)


def item_knn(train: sp.csr_matrix, **changes: float) -> sp.csr_array:
    """Weights from each item to those with the highest cosine."""
    import similaripy

    options = {"verbose": False, "format_output": "csr", "num_threads": thread_count()}
    return similaripy.cosine(train.T.tocsr(), **ITEM_KNN | changes, **options)


def item_knn_lists(train: sp.csr_matrix) -> np.ndarray:
    import similaripy

    options = {"verbose": False, "format_output": "csr", "num_threads": thread_count()}
    top = similaripy.dot_product(train, item_knn(train), k=LENGTH, filter_cols=train, **options)
    items = np.zeros((train.shape[0], LENGTH), np.int32)
    items[np.arange(LENGTH) < np.diff(top.indptr)[:, None]] = top.indices
    return items


def fit_case(name: str) -> Case:
    train, test = matrices(name)
    # It compiles its loops on first use, and fails on a sample whose last item has no click.
    sansa(matrices("gowalla")[0][:300, :1000], density=0.01)
    contenders: dict[str, Callable[[], Any]] = {
        "lrcore": lambda: lrcore.LinearRanker().fit(train),
        "irspack iALS": lambda: irspack_ials(train),
        "irspack RP3beta": lambda: irspack_rp3beta(train),
        "similaripy item kNN": lambda: item_knn(train),
        "SANSA": lambda: sansa(train),
        "lrcore, EASE()": lambda: lrcore.EASE().fit(train),
    }
    return Case(contenders, RECALL, lambda model: recall(model, train, test))


def lists_case(name: str) -> Case:
    """Beside the peers that have a call for everyone's lists."""
    train, test = matrices(name)
    users = np.arange(train.shape[0])
    contenders: dict[str, Callable[[], Any]] = {
        "lrcore": lambda: (
            lrcore.LinearRanker().fit(train).recommend(n=LENGTH).items.reshape(-1, LENGTH)
        ),
        "implicit": lambda: implicit_als(train).recommend(users, train, LENGTH)[0],
        "similaripy item kNN": lambda: item_knn_lists(train),
    }
    return Case(contenders, RECALL, lambda lists: recall(lists, train, test))


def next_item_case(name: str) -> Case:
    train, test = sequence_split(name)
    contenders = {
        "lrcore": lambda: lrcore.NextItem().fit(train),
        "lrcore, EASE()": lambda: lrcore.EASE().fit(train),
    }
    return Case(contenders, "NDCG@10", lambda model: model.score(test))


def one_user_case() -> Case:
    model = lrcore.LinearRanker().fit(matrices("gowalla")[0])
    model.recommend(0)
    users = itertools.cycle(np.random.default_rng(0).permutation(model.user_ids_).tolist())
    return Case({"lrcore": lambda: model.recommend(next(users))}, calls=1000)


def visit_case() -> Case:
    train, _ = sequence_split("beauty")
    model = lrcore.NextItem().fit(train)
    visits = itertools.cycle([train.items[train.users == user].tolist() for user in range(1, 201)])
    model.recommend_new(next(visits))
    return Case({"lrcore": lambda: model.recommend_new(next(visits))}, calls=1000)


CASES: dict[str, Callable[[], Case]] = {
    "LinearRanker fit, Gowalla": lambda: fit_case("gowalla"),
    "LinearRanker fit, Amazon-CDs": lambda: fit_case("amazon-cds"),
    "LinearRanker fit and all lists, Gowalla": lambda: lists_case("gowalla"),
    "LinearRanker fit and all lists, Amazon-CDs": lambda: lists_case("amazon-cds"),
    "LinearRanker, one user's top 10, Gowalla": one_user_case,
    "NextItem fit, ML-1M": lambda: next_item_case("ml-1m"),
    "NextItem fit, Beauty": lambda: next_item_case("beauty"),
    "NextItem, one visit's top 10, Beauty": visit_case,
}
