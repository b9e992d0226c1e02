"""Several models on one test set: intervals, and a paired test against the best.

Users are the unit of both, since one user's rows are not independent.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtr

from .._runtime.random import Seed, generator
from .._runtime.rules import RANDOM_STATE, one_of, real
from .._runtime.threads import threads
from ..data.ids import IdIndex
from ..data.pairs import Given
from .docs import documented
from .measures import ERRORS
from .results import Evaluation, Tally
from .scoring import evaluate, is_lower_better
from .trial import Model

if TYPE_CHECKING:
    import pandas as pd

# The first of these that all models have user by user is tested by default.
_USUAL_METRICS = ("rmse", "new_item_ndcg", "ndcg")
_RESAMPLES = 2000
# More users than this are dealt at random into this many sets, which are resampled in their
# place. A sum over users then has the same variance, at a cost that no longer grows.
_MOST_UNITS = 1000


def _by_user(runs: Sequence[Evaluation], users: IdIndex) -> dict[str, Tally]:
    """The tallies of all runs added up, in the order of `users`."""
    rows = np.concatenate([users.lookup(run._user_index) for run in runs])
    joined = {}
    for name, first in runs[0]._users.tallies.items():
        if any(name not in run._users.tallies for run in runs):
            continue
        totals, counts, _ = zip(*(run._users.tallies[name] for run in runs), strict=True)
        tally = Tally(np.concatenate(totals), np.concatenate(counts), first.is_root)
        joined[name] = tally.grouped(rows, len(users))
    return joined


class _Bootstrap:
    """The same resamples of the users, for every model and measure."""

    def __init__(self, n_users: int, confidence: float, seed: Seed) -> None:
        rng, self.n_units = generator(seed), min(n_users, _MOST_UNITS)
        self.units = rng.permutation(n_users) % self.n_units
        draws = rng.integers(self.n_units, size=(_RESAMPLES, self.n_units))
        self.weights = np.array([np.bincount(row, minlength=self.n_units) for row in draws], float)
        self.levels = [(1 - confidence) / 2, (1 + confidence) / 2]

    def interval(self, tally: Tally) -> list[float]:
        with threads(1):
            values = tally.grouped(self.units, self.n_units).summed(self.weights.dot).values()
        values = values[np.isfinite(values)]
        return np.quantile(values, self.levels).tolist() if len(values) else [np.nan, np.nan]


def _variance_from_items(one: Evaluation, other: Evaluation, metric: str) -> float:
    """What the rows of one item share in the difference of two models' summed errors.

    A model that misjudges an item does so for all its users. Adding this to the variance by user
    is known as two-way clustering.
    """
    if metric not in ERRORS:
        return 0.0
    (items, mine), (_, theirs) = one._errors, other._errors
    power = 2 if metric == "rmse" else 1
    differences = np.abs(mine) ** power - np.abs(theirs) ** power
    differences -= differences.mean()
    unit = one["nmae"] / one["mae"] if metric == "nmae" and one["mae"] else 1
    return unit**2 * float(np.sum(np.bincount(items, differences) ** 2) - np.sum(differences**2))


def _p_value(one: Tally, other: Tally, more_variance: float) -> float:
    """Of a two-sided paired t-test, on the users whom both have measured alike."""
    differences = (one.totals - other.totals)[(one.counts == other.counts) & (one.counts > 0)]
    if len(differences) < 2:
        return np.nan
    total = differences.sum()
    error = np.sqrt(len(differences) * differences.var(ddof=1) + max(more_variance, 0))
    return float(2 * stdtr(len(differences) - 1, -abs(total) / error) if error else total == 0)


def compared(
    runs: Mapping[str, Sequence[Evaluation]], metric: str | None, confidence: float, seed: Seed
) -> tuple[dict[str, dict[str, float]], str]:
    """The rows of `compare`, from each model's results on the same splits; and the metric."""
    users = reduce(IdIndex.extended, (run._user_index for some in runs.values() for run in some))
    if not len(users):
        raise ValueError("there is nothing to compare: no known user has a relevant test row")
    tallies = {name: _by_user(some, users) for name, some in runs.items()}
    shared = [
        key for key in next(iter(tallies.values())) if all(key in one for one in tallies.values())
    ]
    usual = (key for start in _USUAL_METRICS for key in shared if key.startswith(start))
    metric = metric or next(usual)
    one_of(*shared).check("metric", metric)

    bootstrap, rows = _Bootstrap(len(users), confidence, seed), {}
    for name, some in runs.items():
        row: dict[str, float] = {}
        for key in dict.fromkeys(key for run in some for key in run):
            values = [run[key] for run in some if key in run]
            row[key] = sum(values) if key.startswith("n_") else float(np.mean(values))
            if len(some) > 1 and not key.startswith("n_"):
                row[f"{key}_std"] = float(np.std(values))
            if key in tallies[name]:
                row[f"{key}_low"], row[f"{key}_high"] = bootstrap.interval(tallies[name][key])
        rows[name] = row

    sign = 1 if is_lower_better(metric) else -1
    best = min(rows, key=lambda name: np.nan_to_num(sign * rows[name][metric], nan=np.inf))
    # The best was picked by these very results, so every pair of models counts as tested.
    n_tests = max(len(rows) * (len(rows) - 1) // 2, 1)
    for name, row in rows.items():
        row["difference"] = row[metric] - rows[best][metric]
        pairs = zip(runs[name], runs[best], strict=True)
        from_items = sum(_variance_from_items(*pair, metric) for pair in pairs)
        p_value = _p_value(tallies[name][metric], tallies[best][metric], from_items)
        row["p_value"] = float(np.minimum(n_tests * p_value, 1))
    return rows, metric


@documented
def compare(
    models: Mapping[str, Model],
    test: Given,
    n: int | Sequence[int] = 10,
    min_rating: float | None = None,
    *,
    metric: str | None = None,
    confidence: float = 0.95,
    random_state: Seed = 0,
    **options: Given,
) -> "pd.DataFrame":
    """Evaluate several fitted recommenders, and test whether the best is really better.

    Parameters
    ----------
    models : mapping from names to fitted recommenders
        They should have been fitted on the same rows.
    test : Ratings, dataframe, path, sparse matrix, pairs or dict
        Held-out rows.
    n : int or list of int
        The length of the lists, as for `evaluate`.
    $min_rating
    metric : str, optional
        The measure that picks the best model and is tested. By default it is RMSE if every model
        predicts the test set's ratings, and otherwise NDCG: `new_item_ndcg` if all its items
        are new.
    confidence : float
        The level of the intervals.
    random_state : int, generator or None
        The seed of the bootstrap.
    **options
        Options of `recommend`, as for `evaluate`.

    Returns
    -------
    pandas.DataFrame
        One row per model, indexed by name, with the measures of `evaluate`. Those that are taken
        user by user have a bootstrap interval, as in `ndcg_low` and `ndcg_high`. `difference` is
        the model's `metric` less the best one's. `p_value` is that of a two-sided paired t-test
        of it over the users (for errors, allowing for what one item's rows share), times the
        number of pairs of models; the best model's is 1.

    Examples
    --------
    >>> import lrcore
    >>> train, test = lrcore.model_selection.holdout(lrcore.datasets.make_ratings(), 0.2)
    >>> models = {"popular": lrcore.Popular().fit(train), "baseline": lrcore.Baseline().fit(train)}
    >>> bool(compare(models, test).loc["baseline", "p_value"] < 0.05)
    True
    """
    import pandas as pd

    if not isinstance(models, Mapping) or not models:
        raise ValueError(f"models must be a dict from names to fitted models; got {models!r:.80}")
    real(0, 1, above=True).check("confidence", confidence)
    RANDOM_STATE.check("random_state", random_state)
    # An iterator would be used up by the first model.
    test, *values = (
        list(one) if isinstance(one, Iterator) else one for one in (test, *options.values())
    )
    options = dict(zip(options, values, strict=True))
    runs = {
        name: [evaluate(model, test, n, min_rating, **options)] for name, model in models.items()
    }
    rows, metric = compared(runs, metric, confidence, random_state)
    table = pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name="model", tupleize_cols=False)
    )
    first = [metric, f"{metric}_low", f"{metric}_high", "difference", "p_value"]
    table = table[first + [column for column in table.columns if column not in first]]
    table.attrs["metric"] = metric
    return table
