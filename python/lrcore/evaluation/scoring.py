"""A fitted recommender's quality on held-out ratings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

import numpy as np

from .._ops.csr import entry_rows, select_entries
from .._runtime.progress import warn
from .._runtime.rules import one_of
from ..data.pairs import Given
from .docs import documented
from .measures import CUTOFF, ERRORS, LIST_MEASURES, MIN_RATING
from .results import Breakdown, Evaluation, Tally
from .trial import Model, Trial

T = TypeVar("T")
RANKING = (*LIST_MEASURES, "coverage", "novelty", "diversity", "concentration")
# What is reported for new users, for new items and for the rest.
_BY_NEWNESS = ("recall", "ndcg")


def _cutoffs(n: int | Sequence[int]) -> dict[int, str]:
    """Each cut-off, with what follows the names of its measures."""
    several = isinstance(n, Sequence | np.ndarray) and not isinstance(n, str) and len(n) > 0
    cutoffs: Iterable[Integral] = n if several else [n]  # type: ignore[assignment, list-item]
    for cutoff in cutoffs:
        CUTOFF.check("n", cutoff)
    return {int(cutoff): f"@{cutoff}" * several for cutoff in cutoffs}


def _named(values: dict[str, T], ending: str) -> dict[str, T]:
    return {name + ending: value for name, value in values.items()}


def _overall(tallies: dict[str, Tally]) -> dict[str, float]:
    return {name: tally.overall() for name, tally in tallies.items()}


class _Ranking:
    """The lists of a trial. Only those of known users count, but for the report of new ones."""

    def __init__(self, trial: Trial, n: int, min_rating: float | None, **options: Given) -> None:
        self.trial, self.relevant = trial, trial.relevant(min_rating)
        self.n_relevant = np.diff(self.relevant.indptr) * (trial.users >= 0)
        if not self.n_relevant.any():
            warn("no known user has a relevant test row, so the ranking measures are NaN")
        lists = trial.lists(self.relevant, n, **options)
        self.all_hits = lists.among(self.relevant)
        self.listed, self.hits = (
            places.where(trial.users[places.rows] >= 0) for places in (lists, self.all_hits)
        )

    def by_user(self, n: int) -> dict[str, Tally]:
        novelty = {"novelty": self.trial.novelty(self.listed.within(n))}
        return self.trial.list_tallies(self.hits, self.n_relevant, n) | novelty

    def by_item(self, n: int) -> dict[str, Tally]:
        return self.trial.item_tallies(self.listed.within(n), self.hits.within(n), self.relevant)

    def of_all_lists(self, n: int) -> dict[str, float]:
        listed = self.listed.within(n)
        return {"diversity": self.trial.diversity(listed)} | self.trial.spread(listed)

    def by_newness(self, cutoffs: dict[int, str]) -> tuple[dict[str, float], dict[str, Tally]]:
        """Apart: the rows of users, and of items, without training interactions, and the rest.

        A test of new items alone also gives its measures by user, for models to be compared on.
        """
        trial, report, by_user = self.trial, dict[str, float](), dict[str, Tally]()
        new_users, new_items = trial.activity == 0, trial.exposure == 0
        if not (new_users[trial.test.user_codes] | new_items[trial.columns]).any():
            return report, by_user
        kinds: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
            "new_user": lambda rows, items: new_users[rows],
            "new_item": lambda rows, items: new_items[items],
            "warm": lambda rows, items: ~(new_users[rows] | new_items[items]),
        }
        for kind, is_of_kind in kinds.items():
            if not (rows := is_of_kind(trial.test.user_codes, trial.columns)).any():
                continue
            report[f"n_{kind}_rows"] = int(np.count_nonzero(rows))
            if trial.is_rated:
                report[f"{kind}_rmse"] = float(np.sqrt(np.mean(trial.errors[rows] ** 2)))
            relevant = self.relevant
            relevant = select_entries(relevant, is_of_kind(entry_rows(relevant), relevant.indices))
            hits = self.all_hits.where(is_of_kind(self.all_hits.rows, self.all_hits.items))
            if kind == "new_item":
                lists = trial.lists(relevant, max(cutoffs), candidates=new_items[: trial.n_items])
                hits = lists.among(relevant)
            for n, ending in cutoffs.items():
                tallies = trial.list_tallies(hits, np.diff(relevant.indptr), n)
                tallies = {f"{kind}_{name}{ending}": tallies[name] for name in _BY_NEWNESS}
                report |= _overall(tallies)
                by_user |= tallies if kind == "new_item" and rows.all() else {}
        return report, by_user


@documented
def evaluate(
    model: Model,
    test: Given,
    n: int | Sequence[int] = 10,
    min_rating: float | None = None,
    **options: Given,
) -> Evaluation:
    """Measure a fitted recommender's predictions and its top-`n` lists.

    Lists are drawn from the whole catalogue less the user's training items. Their measures are
    means over the known users with a relevant test row, as defined in `lrcore.metrics`.

    Parameters
    ----------
    model : fitted recommender
        Or a fitted scikit-learn search, whose best estimator is then measured.
    test : Ratings, dataframe, path, sparse matrix, pairs or dict
        Held-out rows.
    n : int or list of int
        The length of the lists. With several, the longest lists are cut at each, and the names of
        their measures end in it, as in "ndcg@5".
    $min_rating
    **options
        Options of `recommend`: `exclude_seen`, `exclude`, `candidates`, `groups`,
        `max_per_group`, `novelty` and `diversity`.

    Returns
    -------
    Evaluation
        A dict. It has `rmse`, `mae` and `nmae` over all rows (NaN for a model that only ranks, and
        for clicks); `precision`, `recall`, `f1`, `ndcg`, `hit_rate`, `mrr`, `map`, `novelty`,
        `diversity`, `coverage` and `concentration` over `n_users_ranked` users; `n_cold_users`,
        who are unknown to the model, and `n_cold_rows`, whose user or item is. If some users or
        items have no training interactions, keys that start with `new_user_`, `new_item_` and
        `warm_` report those rows and the rest apart. Its methods `per_user`, `by_activity` and
        `by_popularity` give dataframes.

    Examples
    --------
    >>> import lrcore
    >>> train, test = lrcore.model_selection.holdout(lrcore.datasets.make_ratings(), 0.2)
    >>> evaluate(lrcore.Baseline().fit(train), test)["rmse"] < 1
    True
    """
    cutoffs, trial = _cutoffs(n), Trial(model, test)
    expects_seen = not (options.get("exclude_seen", True) or trial.is_rated)
    trial.check(test, in_a_search=False, expects_seen=expects_seen)
    ranking = _Ranking(trial, max(cutoffs), min_rating, **options)
    users, items = trial.error_tallies(), trial.error_tallies(by_item=True)
    result = Evaluation({name: trial.error(name) if users else np.nan for name in ERRORS})
    for cutoff, ending in cutoffs.items():
        tallies = ranking.by_user(cutoff)
        result.update(_named(_overall(tallies) | ranking.of_all_lists(cutoff), ending))
        users |= _named(tallies, ending)
        items |= _named(ranking.by_item(cutoff), ending)
    newness, of_new_items = ranking.by_newness(cutoffs)
    n_rows = np.bincount(trial.test.user_codes, minlength=trial.shape[0])
    result.update(
        n_users_ranked=int(np.count_nonzero(ranking.n_relevant)),
        n_cold_users=int(np.count_nonzero(n_rows[trial.users < 0])),
        n_cold_rows=int(np.count_nonzero(~trial.is_known)),
        **newness,
    )
    users |= of_new_items
    measured = np.flatnonzero(n_rows if trial.is_rated else ranking.n_relevant)
    users = {name: tally.summed(lambda values: values[measured]) for name, tally in users.items()}
    result._user_index = trial.test.user_index[measured]
    result._users = Breakdown(users, trial.activity[measured], np.ones(len(measured)))
    result._items = Breakdown(
        items, trial.exposure, np.bincount(trial.columns, minlength=trial.shape[1])
    )
    if trial.is_rated:
        result._errors = (trial.test.item_codes, trial.errors)
    return result


@dataclass(frozen=True)
class Scorer:
    """What `scorer` returns; a class, so that it can be pickled."""

    name: str
    n: int
    min_rating: float | None

    def __call__(self, model: Model, X: Given, y: Given = None) -> float:
        trial = Trial(model, X, y)
        trial.check(X, in_a_search=True)
        if self.name in RANKING:
            ranking = _Ranking(trial, self.n, self.min_rating)
            tally = ranking.by_user(self.n).get(self.name)
            value = tally.overall() if tally else ranking.of_all_lists(self.n)[self.name]
        elif not trial.model.predicts_ratings:
            raise ValueError(f"{type(trial.model).__name__} only ranks, so it has no {self.name}")
        elif not trial.is_rated:
            raise ValueError(f"{self.name} needs true ratings, but the test set holds clicks")
        else:
            value = trial.error(self.name)
        return -value if is_lower_better(self.name) else value


def is_lower_better(measure: str) -> bool:
    """Whether a key of `evaluate` or `cross_validate` is an error, a time or a concentration."""
    return measure.partition("@")[0].endswith((*ERRORS, "_time", "concentration"))


@documented
def scorer(name: str, n: int = 10, min_rating: float | None = None) -> Scorer:
    """One measure of `evaluate`, as scikit-learn's `scoring=`.

    Parameters
    ----------
    name : str
        The measure, such as "rmse" or "ndcg".
    n : int
        The length of the lists.
    $min_rating

    Returns
    -------
    callable
        Of (model, X, y). Higher is better, so errors and concentration are negated.

    Examples
    --------
    >>> scorer("ndcg", n=20)
    Scorer(name='ndcg', n=20, min_rating=None)
    """
    one_of(*ERRORS, *RANKING).check("the measure", name)
    CUTOFF.check("n", n)
    MIN_RATING.check("min_rating", min_rating)
    return Scorer(name, n, min_rating)
