"""Puts the scores that come from features on the scale of a ranker's own.

Both steps work on items that the map from features was not shown. The first matches their scores
to the ranker's on average. The second lowers them until these items, once they enter a list, are
clicked at least as often as those that they push down.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import column_counts, from_pairs, select_rows, transpose, with_values
from ..._ops.membership import holds, holds_listed
from ..._ops.ratings.top_lists import Request, TopLists, top_sparse_products
from ..biases import row_counts
from ..tuning.validation import Fold, RankingJudge

# Scales are compared on so many of each user's best items, about as many as reach a mixed list.
N_PICKS, _FEWEST_PICKS = 3, 100
_LIST_LENGTH = 10
# Above 0, so that new items have an order among themselves.
_LEAST_GAIN = 1e-9
# The factors by which a gain may be lowered. Below the last, longer lists would put new items
# under old ones that are plainly worse.
_LOWERINGS = np.geomspace(1, 0.5, 24)
# A hit rate is measured on this share of so many users' clicks, by so many neighbours each.
_HELD_SHARE, _JUDGED_USERS, _NEIGHBOURS = 0.2, 1000, 50


class Usage(NamedTuple):
    """What a ranker knows: who has what, how it weighs each user's items, and its scores."""

    clicks: sp.csr_array
    inputs: sp.csr_array
    basis: np.ndarray
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    rank: Callable[[np.ndarray, Request], TopLists]
    takes_overlap: bool  # whether its scores may be more than a product of two vectors

    def rivals(self, users: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The scores in the ranker's own lists, best first, without the `held` items."""
        available = column_counts(self.clicks) > 0
        available[held] = False
        request = Request(_LIST_LENGTH, select_rows(self.clicks, users), available=available)
        items, scores = self.rank(users.astype(np.int32), request)
        return np.where(items < 0, 0, np.maximum(scores, 0))


class Picks(NamedTuple):
    """Some users' best items by features, with those scores and the ranker's `own`, or zeros."""

    items: np.ndarray
    scores: np.ndarray
    own: np.ndarray
    is_clicked: np.ndarray
    lengths: np.ndarray  # of the users' histories

    @classmethod
    def of(cls, users: np.ndarray, lists: TopLists, lengths: np.ndarray, usage: Usage) -> "Picks":
        is_picked = (lists.items >= 0) & (lists.scores > 0)
        pairs = users[np.nonzero(is_picked)[0]], lists.items[is_picked]
        own, is_clicked = np.zeros(is_picked.shape), np.zeros_like(is_picked)
        own[is_picked] = np.maximum(usage.predict(*pairs), 0)
        is_clicked[is_picked] = holds(usage.clicks, *pairs)
        return cls(lists.items, np.where(is_picked, lists.scores, 0), own, is_clicked, lengths)

    @classmethod
    def joined(cls, parts: Iterable["Picks"]) -> "Picks":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def usual_hit_rate(clicks: sp.csr_array, seed: int) -> float:
    """The chance that a user clicks the item at a place in a good list, over their whole history.

    The fitted ranker cannot tell, as it has seen them all. A user's nearest neighbours stand in.
    """
    training, held = Fold(seed, 0, _HELD_SHARE).split(clicks)
    judge = RankingJudge(training, held, seed, _JUDGED_USERS, _LIST_LENGTH)
    counts = row_counts(training)
    units = with_values(training, np.repeat(np.maximum(counts, 1) ** -0.5, counts).astype("f4"))
    near = top_sparse_products(
        select_rows(units, judge.users), transpose(units), Request(_NEIGHBOURS)
    )
    rows, places = np.nonzero(near.items >= 0)
    shape = (len(judge.users), len(counts))
    weights = from_pairs(rows, near.items[rows, places], near.scores[rows, places], shape)
    items, _ = top_sparse_products(weights, training, judge.request)
    hits = np.count_nonzero(holds_listed(judge.relevant, items))
    # Each hit stands for 1 / share clicks, of which the others were in training and so not listed.
    clicked = hits / _HELD_SHARE
    return clicked / max(items.size - hits + clicked, 1)


class Gain(NamedTuple):
    """What a score from features is multiplied by: scale · (the history's length)^−decay."""

    scale: float
    decay: float

    @classmethod
    def of(cls, picks: Picks) -> "Gain":
        """The gain under which the picks' scores average to the ranker's own for the same pairs.

        Features that tell nothing lead to the score of a random item.
        """
        _, scores, own, _, lengths = picks
        if not own.any():
            return cls(_LEAST_GAIN, 0)
        logs = np.log(np.maximum(lengths, 1))
        decay, is_long = 0.0, logs > np.median(logs)
        if min(np.count_nonzero(own[half]) for half in (is_long, ~is_long)) >= _FEWEST_PICKS:
            short, long = (own[half].sum() / scores[half].sum() for half in (~is_long, is_long))
            decay = np.log(short / long) / (logs[is_long].mean() - logs[~is_long].mean())
        unit = cls(1, float(np.clip(decay, 0, 1)))
        scale = own.sum() / (scores * unit.at(lengths)[:, None]).sum()
        return unit._replace(scale=max(float(scale), _LEAST_GAIN))

    def trusted(self, picks: Picks, rivals: np.ndarray, hit_rate: float) -> "Gain":
        """The gain, lowered until the picks surely cost no hits in lists with the scores `rivals`.

        A gain that is right on average is too high for the picks that enter a list, which are
        those with the luckiest errors.
        """
        promised = picks.scores * self.at(picks.lengths)[:, None]
        rates = rivals[:, None] * (hit_rate / (rivals.mean() or 1))

        def added_hits(factor: float) -> float:
            is_passed = factor * promised[..., None] > rivals[:, None]
            enters = is_passed.sum(axis=2) > np.arange(N_PICKS)
            lost = np.sum(rates * is_passed, axis=2)[enters] / is_passed.sum(axis=2)[enters]
            # An item errs for all users at once, so it is one sample. Two standard errors come off.
            by_item = np.bincount(picks.items[enters], picks.is_clicked[enters] - lost)
            return by_item.sum() - 2 * np.linalg.norm(by_item)

        factor = max(_LOWERINGS, key=lambda factor: min(added_hits(factor), 0))
        return self._replace(scale=self.scale * float(factor))

    def at(self, lengths: np.ndarray) -> np.ndarray:
        return (self.scale * np.maximum(lengths, 1) ** -self.decay).astype(np.float32)
