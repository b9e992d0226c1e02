"""LinearRanker, NextItem and EASE on real catalogues, beside irspack, implicit and SANSA."""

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

from ..catalogues import clicks_split, clicks_with_taste, sequence_split
from ..harness import Case

LENGTH, RECALL = 20, "Recall@20 of every fifth user"
# The peers' settings were the best of a few on a tenth of Gowalla's training rows, the
# factor models' at rank 64.
IALS = {"n_components": 256, "train_epochs": 10, "alpha0": 0.01, "reg": 0.003}
IMPLICIT = {"factors": 256, "iterations": 10, "alpha": 80, "regularization": 100}
RP3BETA = {"beta": 0.05, "top_k": 500}
SANSA_RIDGE, SANSA_DENSITY = 5.0, 2e-3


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
    if isinstance(model, lrcore.Recommendations):
        return model.items.reshape(-1, LENGTH)[users]
    if hasattr(model, "get_score"):
        scores = model.get_score(users)
    elif hasattr(model, "forward"):
        scores = model.forward(train[users]).toarray()
    else:
        scores = model.user_factors[users] @ model.item_factors.T
    scores[train[users].nonzero()] = -np.inf
    return np.argpartition(-scores, LENGTH)[:, :LENGTH]


def recall(model: Any, train: sp.csr_matrix, test: sp.csr_matrix) -> float:
    """Of lrcore's lists or model, or of a peer's model. The peers are slow to list for everyone."""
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


def defaults_case(name: str, target: str = "") -> Case:
    train, test = matrices(name)
    contenders: dict[str, Callable[[], Any]] = {
        "lrcore": lambda: lrcore.LinearRanker().fit(train).recommend(n=LENGTH),
        "irspack iALS": lambda: irspack_ials(train),
        "irspack RP3beta": lambda: irspack_rp3beta(train),
        "implicit": lambda: implicit_als(train),
    }
    return Case(contenders, RECALL, lambda model: recall(model, train, test), target)


def given_case(name: str, target: str = "") -> Case:
    train, test = matrices(name)
    constants = lrcore.LinearRanker().fit(train).constants_
    sansa(train[:300, :1000], density=0.01)  # it compiles its loops on first use
    contenders = {
        "lrcore": lambda: lrcore.LinearRanker(**constants).fit(train),
        "SANSA": lambda: sansa(train),
        "SANSA, a quarter of the weights": lambda: sansa(train, 20.0, SANSA_DENSITY / 4),
        "lrcore, EASE()": lambda: lrcore.EASE().fit(train),
    }
    return Case(contenders, RECALL, lambda model: recall(model, train, test), target)


@functools.cache
def generated(n_items: int) -> lrcore.Ratings:
    """As many users as items, and 50 clicks for each."""
    return clicks_with_taste(n_items, n_items, round(50.5 * n_items))[0]


@functools.cache
def fitted(n_items: int) -> lrcore.LinearRanker:
    return lrcore.LinearRanker().fit(generated(n_items))


def million_case() -> Case:
    """The fit is cached for the next case; it takes long enough to be run only once."""
    _, tenth = generated(10**6), generated(10**5)
    contenders = {
        "lrcore": lambda: fitted(10**6),
        "lrcore, a tenth": lambda: lrcore.LinearRanker().fit(tenth),
    }
    return Case(contenders, target="≤ 8 GB, near linear")


def one_user_case() -> Case:
    model = fitted(10**6)
    model.recommend(0)
    users = iter(np.random.default_rng(0).permutation(model.user_ids_).tolist())
    return Case({"lrcore": lambda: model.recommend(next(users))}, target="≤ 1 ms", calls=1000)


def next_item_case(name: str, target: str = "") -> Case:
    train, test = sequence_split(name)
    contenders = {
        "lrcore": lambda: lrcore.NextItem().fit(train),
        "lrcore, EASE()": lambda: lrcore.EASE().fit(train),
    }
    return Case(contenders, "NDCG@10", lambda model: model.score(test), target)


def visit_case() -> Case:
    train, _ = sequence_split("beauty")
    model = lrcore.NextItem().fit(train)
    visits = itertools.cycle([train.items[train.users == user].tolist() for user in range(1, 201)])
    model.recommend_new(next(visits))
    return Case(
        {"lrcore": lambda: model.recommend_new(next(visits))}, target="≤ 0.5 ms", calls=1000
    )


CASES = {
    "LinearRanker's fit and all lists, the peers' fits, Gowalla": lambda: defaults_case(
        "gowalla", "≥ 1× iALS, ≤ 1.5 GB"
    ),
    "LinearRanker's fit and all lists, the peers' fits, Amazon-CDs": lambda: defaults_case(
        "amazon-cds"
    ),
    "LinearRanker fit, constants given, Gowalla": lambda: given_case("gowalla", "≥ 5×"),
    "LinearRanker fit, constants given, Amazon-CDs": lambda: given_case("amazon-cds"),
    "LinearRanker fit, a million items and 50M clicks": million_case,
    "LinearRanker, one user's top 10 of a million items": one_user_case,
    "NextItem fit, ML-1M": lambda: next_item_case("ml-1m", "≥ 0.175, in ≤ 20× EASE's time"),
    "NextItem fit, Beauty": lambda: next_item_case("beauty", "≥ 0.062"),
    "NextItem, one visit's top 10, Beauty": visit_case,
}
