"""A ranking loss that is cheap enough for hundreds of trials: only plausible items are ranked."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import wrap
from ..._ops.membership import holds_listed
from ..._ops.ratings.top_lists import TopLists

# A hit counts down to this rank. A deep list is a steadier judge than a short one, with the same
# preferences.
_DEPTH = 50
_SHORTEST = 20


class Shortlists:
    """The union of several `lists` for each user, and where the `held` items are in it.

    The lists may be drawn from a random `share` of the catalogue; ranks are scaled to match. Only
    the `users` with a held item on their shortlist are kept. `items` has a row for each, and
    `pattern` stores the same pairs.
    """

    def __init__(self, lists: Sequence[TopLists], held: sp.csr_array, share: float = 1) -> None:
        items = np.sort(np.hstack([one.items for one in lists]), axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        items = np.sort(items, axis=1)
        items = items[:, -max(np.count_nonzero(items >= 0, axis=1).max(initial=0), 1) :]
        hits = holds_listed(held, items)
        self.users = np.flatnonzero(hits.any(axis=1))
        items, self._n_users = items[self.users], held.shape[0]
        self.items, self._absent = np.maximum(items, 0), np.where(items < 0, np.float32(-np.inf), 0)
        starts = np.arange(len(items) + 1, dtype=np.int32) * items.shape[1]
        ones = np.ones(items.size, np.float32)
        self.pattern = wrap(ones, self.items.ravel(), starts, (len(items), held.shape[1]))
        self._rows, self._columns = np.nonzero(hits[self.users])
        self._weights = 1 / np.diff(held.indptr)[self.users][self._rows]
        ranks = (np.arange(items.shape[1] + 1) - 0.5).clip(0) / share
        self._gains = np.maximum(1 / np.log2(ranks + 2.5) - 1 / np.log2(_DEPTH + 2.5), 0)

    @staticmethod
    def length(share: float) -> int:
        """A length for the main list that reaches below the last rank that counts."""
        return max(int(1.5 * _DEPTH * share), _SHORTEST)

    def loss(self, scores: np.ndarray) -> float:
        """For scores shaped as `items`, on the scale of a negated log-likelihood."""
        scores = (scores + self._absent)[self._rows]
        own = scores[np.arange(len(scores)), self._columns]
        gain = self._gains[np.count_nonzero(scores >= own[:, None], axis=1)] @ self._weights
        return -self._n_users / 8 * np.log(gain / max(self._n_users, 1) + 1e-4)
