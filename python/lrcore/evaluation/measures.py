"""Errors of predicted ratings, and the quality of ranked lists."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._ops.csr import entry_rows, from_pairs
from .._runtime.rules import NONE, integer, real
from ..data.columns import as_values
from ..data.ids import IdIndex, factorize
from ..data.ratings import Ratings, as_ratings

LIST_MEASURES = ("precision", "recall", "f1", "ndcg")


def _truth(truth: Any) -> np.ndarray:
    return truth.values if isinstance(truth, Ratings) else as_values(truth, "true rating")


def _errors(truth: Any, predicted: Any) -> np.ndarray:
    truth, predicted = _truth(truth), as_values(predicted, "prediction")
    if len(truth) != len(predicted) or not len(truth):
        raise ValueError(
            "expected one prediction per true rating, and at least one; "
            f"got {len(predicted):,} for {len(truth):,}"
        )
    return np.subtract(truth, predicted, dtype=np.float64)


def rmse(truth: Any, predicted: Any) -> float:
    """The root of the mean squared error. `truth` is an array or `Ratings`.

    >>> rmse([1, 2, 3, 4], [1, 2, 3, 5])
    0.5
    """
    errors = _errors(truth, predicted)
    return float(np.sqrt(np.square(errors, out=errors).mean()))


def mae(truth: Any, predicted: Any) -> float:
    """The mean absolute error.

    >>> mae([1, 2, 3, 4], [1, 2, 3, 5])
    0.25
    """
    return float(np.abs(_errors(truth, predicted)).mean())


def nmae(truth: Any, predicted: Any, rating_range: tuple[float, float] | None = None) -> float:
    """The MAE over the width of `rating_range`, by default that of `truth`; NaN if it is 0.

    >>> nmae([1, 2, 3, 4], [1, 2, 3, 5], (1, 5))
    0.0625
    """
    error = mae(truth, predicted)
    width = float(np.ptp(_truth(truth) if rating_range is None else rating_range))
    return error / width if width else np.nan


def measure_lists(
    rows: np.ndarray, items: np.ndarray, ranks: np.ndarray, relevant: sp.csr_array, n: int
) -> dict[str, float]:
    """Precision, recall, F1 and NDCG at `n`, as means over the rows with something relevant.

    The lists are aligned columns of indices into `relevant`, with ranks from 1. Each stored
    entry of `relevant` counts as 1, whatever its value. Without any, the results are NaN.
    """
    n_rows, n_items = relevant.shape
    n_relevant = np.diff(relevant.indptr)
    if not relevant.nnz:
        return dict.fromkeys(LIST_MEASURES, np.nan)
    wanted = entry_rows(relevant) * np.int64(n_items) + relevant.indices
    if not relevant.has_sorted_indices:
        wanted.sort()
    listed = rows * np.int64(n_items) + items
    hit = (wanted.take(np.searchsorted(wanted, listed), mode="clip") == listed) & (ranks <= n)

    judged = n_relevant > 0
    n_relevant = n_relevant[judged].astype(np.int64)
    hits = np.bincount(rows[hit], minlength=n_rows)[judged]
    gain = np.bincount(rows[hit], 1 / np.log2(ranks[hit] + 1.0), minlength=n_rows)[judged]
    ideal = np.cumsum(1 / np.log2(np.arange(min(n, n_relevant.max())) + 2))
    return {
        "precision": float(hits.mean() / n),
        "recall": float(np.mean(hits / n_relevant)),
        "f1": float(np.mean(2 * hits / (n + n_relevant))),
        "ndcg": float(np.mean(gain / ideal[np.minimum(n_relevant, n) - 1])),
    }


def ndcg_of_lists(
    rows: np.ndarray, items: np.ndarray, ranks: np.ndarray, relevant: sp.csr_array, n: int
) -> float:
    """NDCG at `n` of lists of indices; see `measure_lists`."""
    return measure_lists(rows, items, ranks, relevant, n)["ndcg"]


def check_cutoffs(n: int, min_rating: float | None) -> None:
    integer().check("n", n)
    (real() | NONE).check("min_rating", min_rating)


def are_likes(values: np.ndarray, min_rating: float | None) -> np.ndarray:
    """Which values teach a ranker, and are relevant: from `min_rating` up, or else above 0."""
    return values > 0 if min_rating is None else values >= float(min_rating)


def relevant_pairs(
    test: Ratings, users: IdIndex, items: IdIndex, min_rating: float | None
) -> sp.csr_array:
    """The relevant test pairs of `users`. Items that `items` lacks follow it, and count too."""
    if min_rating is not None and not test.has_values:
        raise ValueError("min_rating needs ratings, but the test set holds clicks")
    rows = users.lookup(test.user_index)[test.user_codes]
    columns = items.lookup(test.item_index)
    unknown = np.flatnonzero(columns < 0)
    columns[unknown] = len(items) + np.arange(len(unknown))
    kept = (rows >= 0) & are_likes(test.values, min_rating)
    shape = (len(users), len(items) + len(unknown))
    return from_pairs(rows[kept], columns[test.item_codes[kept]], test.values[kept], shape)


def _measure(name: str, top: Any, test: Any, n: int | None, min_rating: float | None) -> float:
    (users, rows), (items, columns) = factorize(top.users), factorize(top.items)
    ranks = np.asarray(top.ranks)
    n = int(ranks.max(initial=1)) if n is None else n
    check_cutoffs(n, min_rating)
    relevant = relevant_pairs(as_ratings(test), users, items, min_rating)
    return measure_lists(rows, columns, ranks, relevant, n)[name]


def precision(top: Any, test: Any, n: int | None = None, min_rating: float | None = None) -> float:
    """The mean of hits / n. The arguments are those of `ndcg`."""
    return _measure("precision", top, test, n, min_rating)


def recall(top: Any, test: Any, n: int | None = None, min_rating: float | None = None) -> float:
    """The mean of hits / relevant items. The arguments are those of `ndcg`."""
    return _measure("recall", top, test, n, min_rating)


def f1(top: Any, test: Any, n: int | None = None, min_rating: float | None = None) -> float:
    """The mean of each user's F1, 2 hits / (n + relevant). The arguments are those of `ndcg`."""
    return _measure("f1", top, test, n, min_rating)


def ndcg(top: Any, test: Any, n: int | None = None, min_rating: float | None = None) -> float:
    """The mean of Σ hit / log₂(rank + 1), over its value for a list of min(n, relevant) hits.

    The mean is over the users of `top` who have a relevant test row (Järvelin and Kekäläinen 2002).

    Parameters
    ----------
    top : result of `recommend`
        Anything with aligned `users`, `items` and `ranks`.
    test : Ratings, dataframe or sparse matrix
        The held-out rows.
    n : int, optional
        Where the lists are cut; by default the longest list.
    min_rating : float, optional
        The least relevant rating; by default every test row is relevant.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> top = SimpleNamespace(users=[1, 1, 1], items=["a", "b", "c"], ranks=[1, 2, 3])
    >>> ndcg(top, [(1, "c")])
    0.5
    """
    return _measure("ndcg", top, test, n, min_rating)


def coverage(top: Any, n_items: int) -> float:
    """The share of a catalogue of `n_items` that occurs in the lists `top`."""
    integer().check("n_items", n_items)
    return len(factorize(top.items)[0]) / n_items
