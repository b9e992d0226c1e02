"""A fitted recommender's quality on held-out ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.progress import warn
from .._runtime.rules import one_of
from ..data.ratings import Ratings, as_ratings
from .measures import LIST_MEASURES, check_cutoffs, mae, measure_lists, nmae, relevant_pairs, rmse

ERRORS = ("rmse", "mae", "nmae")
RANKING = (*LIST_MEASURES, "coverage")


def evaluate(
    model: Any, test: Any, n: int = 10, min_rating: float | None = None
) -> dict[str, float]:
    """Measure a fitted recommender's predictions and its top-`n` lists.

    Lists are drawn from the whole catalogue less the user's training items. Their measures are
    means over the known users with a relevant test row, as defined in `lrcore.metrics`.

    Parameters
    ----------
    model : fitted recommender
    test : Ratings, dataframe or sparse matrix
        Held-out rows.
    n : int
        The length of the lists.
    min_rating : float, optional
        The least relevant rating; by default every test row is relevant.

    Returns
    -------
    dict
        `rmse`, `mae` and `nmae` over all rows (NaN for a model that only ranks, and for clicks);
        `precision`, `recall`, `f1`, `ndcg` and `coverage` over `n_users_ranked` users;
        `n_cold_users`, who are unknown to the model, and `n_cold_rows`, whose user or item is.

    Examples
    --------
    >>> import lrcore
    >>> train, test = lrcore.model_selection.holdout(lrcore.datasets.make_ratings(), 0.2)
    >>> evaluate(lrcore.Baseline().fit(train), test)["rmse"] < 1
    True
    """
    check_cutoffs(n, min_rating)
    test = as_ratings(test)
    cold = _count_cold(model, test)
    rated = model.predicts_ratings and test.has_values
    errors = _errors(model, test) if rated else dict.fromkeys(ERRORS, np.nan)
    return errors | _ranking(model, test, n, min_rating) | cold


def _count_cold(model: Any, test: Ratings) -> dict[str, int]:
    model._require_fitted()
    if not len(test):
        raise ValueError("the test set is empty")
    cold_user, cold_item = (
        codes < 0 for codes in test.codes_in(model._user_index, model._item_index)
    )
    n_users = int(np.count_nonzero(np.bincount(test.user_codes[cold_user])))
    n_rows = int(np.count_nonzero(cold_user | cold_item))
    if 2 * n_rows > len(test):
        warn(
            f"the test set is mostly cold: {n_rows:,} of {len(test):,} rows have a user or item "
            f"that the model has never seen ({n_users:,} users are unknown). If the rows are "
            "sorted, split them at random, as with cv=lrcore.model_selection.KFold(5)"
        )
    return {"n_cold_users": n_users, "n_cold_rows": n_rows}


def _errors(model: Any, test: Ratings) -> dict[str, float]:
    # Unlike `predict`, this does not warn of unknown ids: the result counts them.
    predicted = model._predict_codes(*test.codes_in(model._user_index, model._item_index))
    return {
        "rmse": rmse(test, predicted),
        "mae": mae(test, predicted),
        "nmae": nmae(test, predicted, model.rating_range_),
    }


def _ranking(model: Any, test: Ratings, n: int, min_rating: float | None) -> dict[str, float]:
    relevant = relevant_pairs(test, model._user_index, model._item_index, min_rating)
    users = np.flatnonzero(np.diff(relevant.indptr))
    if not len(users):
        warn("no known user has a relevant test row, so the ranking measures are NaN")
        return dict.fromkeys(RANKING, np.nan) | {"n_users_ranked": 0}
    top = model.recommend(model._user_index.ids[users], n=n)
    return measure_lists(users[top.rows], top.item_codes, top.ranks, relevant, n) | {
        "coverage": int(np.count_nonzero(np.bincount(top.item_codes))) / len(model._item_index),
        "n_users_ranked": len(users),
    }


@dataclass(frozen=True)
class Scorer:
    """What `scorer` returns; a class, so that it can be pickled."""

    name: str
    n: int
    min_rating: float | None

    def __call__(self, model: Any, X: Any, y: Any = None) -> float:
        test = as_ratings(X, y)
        _count_cold(model, test)
        if self.name in RANKING:
            return _ranking(model, test, self.n, self.min_rating)[self.name]
        if not model.predicts_ratings:
            raise ValueError(f"{type(model).__name__} only ranks, so it has no {self.name}")
        if not test.has_values:
            raise ValueError(f"{self.name} needs true ratings, but the test set holds clicks")
        return -_errors(model, test)[self.name]


def scorer(name: str, n: int = 10, min_rating: float | None = None) -> Scorer:
    """One measure of `evaluate`, as scikit-learn's `scoring=`.

    Higher is better, so errors are negated.

    >>> scorer("ndcg", n=20)
    Scorer(name='ndcg', n=20, min_rating=None)
    """
    one_of(*ERRORS, *RANKING).check("the measure", name)
    check_cutoffs(n, min_rating)
    return Scorer(name, n, min_rating)
