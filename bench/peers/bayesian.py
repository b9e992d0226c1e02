"""BayesianMF beside myFM's Gibbs sampler, with who-rated-what features on both sides."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import lrcore
from bench.data import ratings_split
from bench.harness import Case
from bench.peers.neighbors import rmse_on


def myfm_predictor(train: Any, test: Any, sweeps: int = 128) -> Callable[[], np.ndarray]:
    """Rank 32. A relation block per side holds the id and the training history, over √length."""
    import myfm

    n = len(train)
    codes = [
        np.unique(np.concatenate([getattr(train, side), getattr(test, side)]), return_inverse=True)[
            1
        ]
        for side in ("users", "items")
    ]
    shape = (codes[0].max() + 1, codes[1].max() + 1)
    rated = sp.csr_array((np.ones(n), (codes[0][:n], codes[1][:n])), shape)
    features = [
        sp.csr_matrix(
            sp.hstack([sp.eye(side.shape[0]), sp.diags(np.maximum(side.sum(1), 1) ** -0.5) @ side])
        )
        for side in (rated, rated.T)
    ]
    training, testing = (
        [myfm.RelationBlock(code[rows], block) for code, block in zip(codes, features, strict=True)]
        for rows in (slice(n), slice(n, None))
    )

    def run() -> np.ndarray:
        model = myfm.MyFMRegressor(rank=32).fit(
            None,
            train.values,
            training,
            n_iter=sweeps,
            n_kept_samples=max(sweeps - 5, 1),
            group_shapes=[*shape, *shape[::-1]],
            callback=lambda *_: (False, None),
        )
        predicted = model.predict(None, testing, n_workers=lrcore.build_info()["threads"])
        return np.clip(predicted, train.values.min(), train.values.max())

    return run


def beside_myfm(name: str) -> Case:
    train, test = ratings_split(name)
    contenders = {
        "lrcore": lambda: lrcore.BayesianMF().fit(train).predict(test),
        "myFM": myfm_predictor(train, test),
    }
    return Case(contenders, "RMSE", rmse_on(test))


CASES = {
    "BayesianMF, fit and predict, u1": partial(beside_myfm, "u1"),
    "BayesianMF, fit and predict, ML-1M": partial(beside_myfm, "ml-1m"),
    "BayesianMF, fit and predict, FilmTrust": partial(beside_myfm, "filmtrust"),
}
