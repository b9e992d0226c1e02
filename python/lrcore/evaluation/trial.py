"""A fitted recommender beside a test set: what it predicts and lists, and how good that is."""

import math
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import rows_of, sum_blocks
from .._ops.csr import column_counts, entry_rows, from_pairs
from .._ops.membership import holds
from .._ops.ratings.top_lists import column_squares
from .._runtime.progress import warn
from .._runtime.threads import threads
from .._solvers.biases import row_counts
from ..data.pairs import Given
from .measures import Places, errors_of, item_columns, list_measures, pattern, relevant_rows
from .results import Tally

# A `Recommender`, which is defined in a higher layer, or a fitted search over one.
Model: TypeAlias = Any
# Diversity costs a pass over the users of every listed item, so it is taken of this many lists.
_MOST_LISTS_FOR_DIVERSITY = 1000


def _recommender_in(model: Model) -> Model:
    """One state of a fitted recommender, or of the best one of a search."""
    while hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    if not hasattr(model, "recommend"):
        raise TypeError(
            "expected a fitted recommender, or a search over one that was fitted with refit=True; "
            f"got {type(model).__name__}"
        )
    return model._fitted()


class Trial:
    """Rows are the test set's users. Columns are the model's items, and then unknown ones."""

    def __init__(self, model: Model, X: Given, y: Given = None) -> None:
        self.model = model = _recommender_in(model)
        self.test = test = model._as_ratings(X, y)
        if not len(test):
            raise ValueError("the test set is empty")
        self.n_items = len(model._item_index)
        self.users = model._user_index.lookup(test.user_index)
        self.columns, width = item_columns(test, model._item_index)
        self.shape = (test.n_users, width)
        self.row_users = self.users.take(test.user_codes)
        self.is_known = (self.row_users >= 0) & (self.columns < self.n_items)
        self.is_rated = model.predicts_ratings and test.has_values

    @cached_property
    def n_seen(self) -> int:
        """How many test rows the model was trained on."""
        seen, rows = self.model._activity.seen, self.row_users
        if not sp.issparse(seen):  # only these users' rows are fetched from the workers
            seen, rows = rows_of(seen, self.users), self.test.user_codes
        with threads(self.model.n_jobs):
            return int(np.count_nonzero(holds(seen, rows, self.columns)))

    def check(self, X: Given, *, in_a_search: bool, expects_seen: bool = False) -> None:
        """Refuse, or warn of, a test set on which the measures would mislead."""
        n_rows, n_cold = len(self.test), np.count_nonzero(~self.is_known)
        if sp.issparse(X) and self._is_renumbered(X.shape[0], in_a_search):
            raise ValueError(
                "this sparse matrix looks like some rows of another, so its users have new "
                "numbers and a score would mean nothing. Split the ratings, not the rows: pass "
                "lrcore.Ratings.from_sparse(matrix), with cv=lrcore.model_selection.KFold(5)"
            )
        if 2 * n_cold > n_rows:
            advice = (
                "split each user's own rows, as by_time(per_user=True) does, or fit with features"
            )
            if in_a_search or self.test.times is None:
                advice += (
                    ". scikit-learn's cv=5 cuts sorted rows in order; lrcore's splitters do not"
                )
            warn(
                f"the test set is mostly cold: {n_cold:,} of {n_rows:,} rows have a user or item "
                f"that the model has never seen. To test on known ids, {advice}"
            )
        if not expects_seen and self.n_seen:
            warn(
                f"{self.n_seen:,} of the {n_rows:,} test rows are pairs that the model was trained "
                "on. No list holds them, so they count as misses, and their errors are too small"
            )

    def _is_renumbered(self, n_rows: int, in_a_search: bool) -> bool:
        """Whether a sparse test set seems to be rows cut from a matrix, as by scikit-learn."""
        n_users = len(self.model._user_index)
        if not (self.users[:n_users] == np.arange(min(n_rows, n_users))).all():
            return False
        # Other users' rows meet some of a user's own items by chance, and never all.
        overlaps = 0 < self.n_seen < len(self.test)
        if in_a_search:
            return overlaps or n_rows != n_users
        return n_rows < n_users and (overlaps or 2 * n_rows <= n_users + 1)

    @cached_property
    def activity(self) -> np.ndarray:
        """Each row's training interactions."""
        return np.append(row_counts(self.model._activity.seen), 0)[self.users]

    @cached_property
    def exposure(self) -> np.ndarray:
        """Each column's training interactions."""
        activity = self.model._activity
        if activity.dismissed is None:
            counts = activity.popularity.astype(np.int64)
        else:
            counts = sum_blocks(column_counts, activity.seen)
        return np.pad(counts, (0, self.shape[1] - self.n_items))

    @cached_property
    def errors(self) -> np.ndarray:
        # Unlike `predict`, this does not warn of unknown ids: the result counts them.
        items = np.where(self.columns < self.n_items, self.columns, -1)
        return errors_of(self.test, self.model._predict_codes(self.row_users, items))

    def error(self, name: str) -> float:
        """One of `ERRORS`, over all rows."""
        if name == "rmse":
            return float(np.sqrt(np.square(self.errors).mean()))
        return float(np.abs(self.errors).mean() / (1 if name == "mae" else self._scale_width))

    @property
    def _scale_width(self) -> float:
        return np.ptp(self.model.rating_range_) or np.nan

    def error_tallies(self, by_item: bool = False) -> dict[str, Tally]:
        if not self.is_rated:
            return {}
        owners = self.columns if by_item else self.test.user_codes
        counts, squares, sizes = (
            np.bincount(owners, terms, self.shape[by_item])
            for terms in (None, self.errors**2, np.abs(self.errors))
        )
        return {
            "rmse": Tally(squares, counts, True),
            "mae": Tally(sizes, counts),
            "nmae": Tally(sizes / self._scale_width, counts),
        }

    def relevant(self, min_rating: float | None) -> sp.csr_array:
        kept = relevant_rows(self.test, min_rating)
        return pattern(self.test.user_codes[kept], self.columns[kept], self.shape)

    def lists(self, relevant: sp.csr_array, n: int, **options: Given) -> Places:
        """The lists of the rows with something relevant. Unknown users get the most used items."""
        rows = np.flatnonzero(np.diff(relevant.indptr))
        top = self.model.recommend(self.test.user_index[rows], n, unknown="popular", **options)
        return Places(rows[top.rows], top.item_codes, top.ranks)

    def list_tallies(self, hits: Places, n_relevant: np.ndarray, n: int) -> dict[str, Tally]:
        """The measures of the rows for which `n_relevant` is above 0."""
        judged = n_relevant > 0
        values = list_measures(hits, n_relevant, n)
        return {name: Tally(column * judged, judged) for name, column in values.items()}

    def novelty(self, listed: Places) -> Tally:
        """Each list's mean of −log₂ (the share of users who have an item), with one user added."""
        n_users = len(self.model._user_index)
        shares = (self.model._activity.popularity + np.float64(1)) / (n_users + 1)
        bits = np.bincount(listed.rows, -np.log2(shares)[listed.items], self.shape[0])
        lengths = np.bincount(listed.rows, minlength=self.shape[0])
        return Tally(bits / np.maximum(lengths, 1), lengths > 0)

    def diversity(self, listed: Places) -> float:
        """1 less the mean cosine between who used one item of a list and who used another."""
        lengths = np.bincount(listed.rows, minlength=self.shape[0])
        rows = np.flatnonzero(lengths > 1)
        if not len(rows):
            return np.nan
        rows = rows[:: math.ceil(len(rows) / _MOST_LISTS_FOR_DIVERSITY)]
        sample = listed.where(np.isin(listed.rows, rows, kind="table"))
        places = np.searchsorted(rows, sample.rows)
        scales = self.model._activity.usage_scales[sample.items]
        weights = from_pairs(sample.items, places, scales, (self.n_items, len(rows)))
        with threads(self.model.n_jobs):
            squares = sum_blocks(column_squares, self.model._history, weights)
        # The square of a sum of unit vectors has each cosine twice, and 1 for each vector.
        own = np.bincount(places, self.model._activity.popularity[sample.items] > 0)
        return float(1 - np.mean((squares - own) / (lengths[rows] * (lengths[rows] - 1))))

    def spread(self, listed: Places) -> dict[str, float]:
        """The share of the items that are listed, and the Gini coefficient of how often."""
        counts = np.sort(np.bincount(listed.items, minlength=self.n_items))
        if not counts.any():
            return {"coverage": np.nan, "concentration": np.nan}
        balance = np.sum((2 * np.arange(1.0, self.n_items + 1) - self.n_items - 1) * counts)
        return {
            "coverage": int(np.count_nonzero(counts)) / self.n_items,
            "concentration": float(balance / (self.n_items * counts.sum())),
        }

    def item_tallies(
        self, listed: Places, hits: Places, relevant: sp.csr_array
    ) -> dict[str, Tally]:
        wanted = relevant.indices[self.users[entry_rows(relevant)] >= 0]
        n_listed, n_hits, n_wanted = (
            np.bincount(items, minlength=self.shape[1])
            for items in (listed.items, hits.items, wanted)
        )
        return {
            "recall": Tally(n_hits, n_wanted),
            "share_listed": Tally(n_listed, np.ones_like(n_listed)),
        }
