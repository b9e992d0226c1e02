"""The result of `evaluate`: overall measures, and the sums behind them by user and by item."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._runtime.notebook import html_table
from .._runtime.rules import integer
from ..data.ids import IdIndex

if TYPE_CHECKING:
    import pandas as pd


class Tally(NamedTuple):
    """A measure as Σ totals / Σ counts over users or items, or as the root of that."""

    totals: np.ndarray
    counts: np.ndarray
    is_root: bool = False

    def summed(self, add: Callable[[np.ndarray], np.ndarray]) -> "Tally":
        """The tally of whatever groups `add` sums its argument into."""
        return Tally(add(self.totals), add(self.counts), self.is_root)

    def grouped(self, groups: np.ndarray, n_groups: int) -> "Tally":
        return self.summed(lambda values: np.bincount(groups, values, n_groups))

    def values(self) -> np.ndarray:
        """The measure of each entry; NaN where nothing was counted."""
        means = self.totals / np.where(self.counts > 0, self.counts, np.nan)
        return np.sqrt(means) if self.is_root else means

    def overall(self) -> float:
        return float(self.summed(np.sum).values())


class Breakdown(NamedTuple):
    """Measures by user or by item."""

    tallies: dict[str, Tally]
    n_training: np.ndarray  # how many training interactions each has
    weights: np.ndarray  # what the groups should have about equally much of

    def by_training(self, n_groups: int, name: str, members: str) -> "pd.DataFrame":
        import pandas as pd

        integer().check("n_groups", n_groups)
        order = np.argsort(self.n_training, kind="stable")
        running = np.cumsum(self.weights[order])
        cuts = np.searchsorted(running, running[-1] * np.arange(1, n_groups) / n_groups)
        tops = np.unique(np.append(self.n_training[order[cuts]], self.n_training.max()))
        groups = np.searchsorted(tops, self.n_training)
        lows = np.append(self.n_training.min(), tops[:-1] + 1)
        labels = [
            f"{low}" if low == top else f"{low}–{top}" for low, top in zip(lows, tops, strict=True)
        ]
        columns = {
            key: one.grouped(groups, len(tops)).values() for key, one in self.tallies.items()
        }
        return pd.DataFrame({members: np.bincount(groups)} | columns, pd.Index(labels, name=name))


class Evaluation(dict[str, float]):
    """The measures from `evaluate`, by name. It is a dict that can also break them down."""

    _user_index: IdIndex
    _users: Breakdown
    _items: Breakdown
    # For a model that predicts ratings: each test row's item, and its error.
    _errors: tuple[np.ndarray, np.ndarray]

    def _repr_html_(self) -> str:
        return html_table("Evaluation", {"measure": self.keys(), "value": self.values()})

    def per_user(self) -> "pd.DataFrame":
        """The measures of each test user.

        Returns
        -------
        pandas.DataFrame
            One row per user, indexed by id, and one column per measure. A user who was not
            ranked, and has only errors, has NaN for the measures of lists.
        """
        import pandas as pd

        columns = {name: tally.values() for name, tally in self._users.tallies.items()}
        return pd.DataFrame(columns, pd.Index(self._user_index.ids, name="user"))

    def by_activity(self, n_groups: int = 4) -> "pd.DataFrame":
        """The measures of light and of heavy users.

        Parameters
        ----------
        n_groups : int
            The most groups. They have about equally many users.

        Returns
        -------
        pandas.DataFrame
            One row per group, labelled with its users' range of training interactions.
        """
        return self._users.by_training(n_groups, "activity", "n_users")

    def by_popularity(self, n_groups: int = 4) -> "pd.DataFrame":
        """The errors and the recall of rare and of popular items, and their share of the lists.

        Parameters
        ----------
        n_groups : int
            The most groups. They have about equally many test rows.

        Returns
        -------
        pandas.DataFrame
            One row per group, labelled with its items' range of training interactions. Recall is
            here the share of a group's relevant pairs that were listed.
        """
        table = self._items.by_training(n_groups, "popularity", "n_items")
        for name in [column for column in table.columns if column.startswith("share_listed")]:
            places = table[name] * table["n_items"]
            table[name] = places / places.sum()
        return table
