"""ALS, ImplicitALS and EASE beside cmfrec, irspack and implicit."""

import copy
import functools
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import lrcore
from bench.catalogues import clicks_split
from bench.data import ratings_split
from bench.harness import Case
from lrcore._ops.ratings.top_lists import Request, top_products
from lrcore._runtime.threads import thread_count, threads

warnings.filterwarnings("ignore", ".*unknown user or item")


@functools.cache
def matrices(name: str, clicks: bool = False) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    """The training matrix, and the test rows that it has a place for."""
    train, test = ratings_split(name)
    users, items = train.user_index.lookup(test.users), train.item_index.lookup(test.items)
    known = (users >= 0) & (items >= 0)
    matrix = sp.csr_matrix(train.to_sparse(), dtype=np.float32, copy=True)
    held = sp.csr_matrix((test.values[known], (users[known], items[known])), matrix.shape)
    if clicks:
        matrix.data[:] = 1
    return matrix, held


def ratings_case(name: str) -> Case:
    import cmfrec

    train, test = matrices(name)
    entries, held = train.tocoo(), test.tocoo()
    lrcore.ALS(8, 0.72).fit(train[:200])  # so that no import is timed
    peer = cmfrec.CMF(
        k=64,
        lambda_=0.05 if name == "10M" else 0.1,
        scale_lam=True,
        finalize_chol=False,
        niter=10,
        use_float=True,
        precompute_for_predictions=False,
        nthreads=thread_count(),
    )

    def rmse(model: Any) -> float:
        predicted = model.predict(held.row, held.col) if model is peer else model.predict(held)
        return lrcore.metrics.rmse(held.data, predicted.clip(1, 5))

    contenders = {
        "lrcore": lambda: lrcore.ALS().fit(train),
        "cmfrec": lambda: peer.fit(entries),
    }
    if name == "10M":
        alpha = lrcore.ALS().fit(train).alpha_
        contenders["lrcore, alpha given"] = lambda: lrcore.ALS(alpha=alpha).fit(train)
    return Case(contenders, "RMSE", rmse)


def ndcg_on(name: str) -> Callable[[Any], float]:
    """NDCG@10 of a model of lrcore, irspack or implicit, for at most 6,040 users."""
    train, test = matrices(name, True)
    users = np.arange(min(train.shape[0], 6040))

    def ndcg(model: Any) -> float:
        if isinstance(model, lrcore.ImplicitALS | lrcore.EASE):
            items = model.recommend(users).items
        elif hasattr(model, "get_score_remove_seen"):
            items = np.argsort(-model.get_score_remove_seen(users), axis=1)[:, :10].ravel()
        else:
            items = model.recommend(users, train[users])[0].ravel()
        rows, places = np.divmod(np.arange(len(items)), 10)
        top = SimpleNamespace(users=rows, items=items, ranks=places + 1)
        return lrcore.metrics.ndcg(top, test[users], 10)

    return ndcg


def implicit_model(rank: int, **options: Any) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        return AlternatingLeastSquares(rank, num_threads=thread_count(), random_state=0, **options)


def click_peers(
    train: sp.csr_matrix, rank: int, alpha: float, scale: float, sweeps: int = 10
) -> tuple[Any, Any]:
    """Unfitted irspack and implicit, with lrcore's confidence and a ridge of about `alpha`."""
    from irspack import IALSRecommender

    ridge = alpha * (1 + scale) * np.sqrt(train.nnz / np.array(train.shape)).sum()
    settings = {"alpha0": 1 / scale, "reg": ridge / np.sqrt(np.prod(train.shape))}
    return (
        IALSRecommender(train, rank, n_threads=thread_count(), train_epochs=sweeps, **settings),
        implicit_model(rank, regularization=ridge, alpha=1 + scale, iterations=sweeps),
    )


def clicks_case(name: str) -> Case:
    """The defaults, beside the peers at 64 factors."""
    train, _ = matrices(name, True)
    scale = lrcore.ImplicitALS(8, 0.45, max_iter=1, tol=0).fit(train).confidence_scale_
    recommender, unfitted = click_peers(train, 64, 0.45, scale)

    def irspack() -> Any:
        return copy.copy(recommender).learn()

    def implicit() -> Any:
        peer = copy.deepcopy(unfitted)
        with threadpool_limits(1, "blas"):
            peer.fit(train, show_progress=False)
        return peer

    contenders = {
        "lrcore": lambda: lrcore.ImplicitALS().fit(train),
        "irspack": irspack,
        "implicit": implicit,
    }
    return Case(contenders, "NDCG@10", ndcg_on(name))


def ease_case() -> Case:
    from irspack import DenseSLIMRecommender

    train, _ = matrices("ml-1m", True)
    contenders = {
        "lrcore": lambda: lrcore.EASE().fit(train),
        "lrcore, alpha given": lambda: lrcore.EASE(500).fit(train),
        "irspack": lambda: DenseSLIMRecommender(train, reg=500).learn(),
    }
    return Case(contenders, "NDCG@10", ndcg_on("ml-1m"))


@functools.cache
def twins() -> tuple[Any, Any, sp.csr_matrix]:
    """A model of the 10M set, a model of implicit with the same factors, and the clicks."""
    train, _ = matrices("10M", True)
    ours, peer = lrcore.ImplicitALS(64, 0.45, max_iter=4, tol=0).fit(train), implicit_model(64)
    peer.user_factors, peer.item_factors = ours.user_factors_.copy(), ours.item_factors_.copy()
    return ours, peer, train


def catalogue_case(name: str, rank: int | None) -> Case:
    """Beside ten epochs of irspack. Without a rank, the defaults beside its 256 factors."""
    from irspack import IALSRecommender

    train, test = clicks_split(name)
    clicks = train.to_sparse().astype(np.float32)
    # The best of ten settings on validation rows of both sets.
    options = {"alpha0": 0.02, "reg": 0.004, "train_epochs": 10, "n_threads": thread_count()}
    peer = IALSRecommender(sp.csr_matrix(clicks), rank or 256, **options)

    def recall(model: Any) -> float:
        if isinstance(model, lrcore.ImplicitALS):
            return lrcore.metrics.recall(model.recommend(n=20), test)
        factors = (model.get_user_embedding(), model.get_item_embedding())
        with threads():
            items = top_products(*map(np.ascontiguousarray, factors), Request(20, clicks)).items
        users, places = np.indices(items.shape).reshape(2, -1)
        ids = {"users": train.user_index.ids[users], "items": train.item_index.ids[items.ravel()]}
        return lrcore.metrics.recall(SimpleNamespace(**ids, ranks=places + 1), test)

    contenders = {
        "lrcore": lambda: lrcore.ImplicitALS(rank or "auto").fit(train),
        "irspack": lambda: copy.copy(peer).learn(),
    }
    return Case(contenders, "Recall@20", recall)


def warm_case(model: Any, train: lrcore.Ratings, test: lrcore.Ratings) -> Case:
    """A refit at the defaults after 5% more rows, drawn at random, have come in."""
    early = train[np.random.default_rng(0).random(len(train)) < 1 / 1.05]
    before = clone(model).set_params(warm_start=True).fit(early)
    contenders = {"lrcore": lambda: copy.copy(before).fit(train), "cold": lambda: model.fit(train)}
    metric = "RMSE" if model.predicts_ratings else "NDCG@10"
    return Case(contenders, metric, lambda fitted: abs(fitted.score(test)))


CASES: dict[str, Callable[[], Case]] = {
    "ALS fit, u1, defaults": lambda: ratings_case("u1"),
    "ALS fit, ML-1M, defaults": lambda: ratings_case("ml-1m"),
    "ALS fit, 10M, defaults": lambda: ratings_case("10M"),
    "ImplicitALS fit, u1, defaults": lambda: clicks_case("u1"),
    "ImplicitALS fit, ML-1M, defaults": lambda: clicks_case("ml-1m"),
    **{
        f"ImplicitALS fit, {label}, {f'rank {rank}' if rank else 'defaults'}": functools.partial(
            catalogue_case, name, rank
        )
        for name, label in {"gowalla": "Gowalla", "amazon-cds": "Amazon-CDs"}.items()
        for rank in (None, 64, 256)
    },
    "Warm refit, ALS, ML-1M": lambda: warm_case(lrcore.ALS(), *ratings_split("ml-1m")),
    "Warm refit, MCSVD, ML-1M": lambda: warm_case(lrcore.MCSVD(), *ratings_split("ml-1m")),
    "Warm refit, ImplicitALS, Gowalla": lambda: warm_case(
        lrcore.ImplicitALS(), *clicks_split("gowalla")
    ),
    "EASE fit, ML-1M, defaults": ease_case,
}
