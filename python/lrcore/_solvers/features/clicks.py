"""What features say about clicks.

The items get directions S from the leading singular vectors of the clicks. A ridge regression
predicts an item's direction s and its appeal a from its features f. A history x then gives it

    a · (x S · s + x F diag(overlap) f),

where the second term counts the features that it shares with the history's items, which serves
those too rare for a low rank. The rank and the weights are chosen on items whose clicks are held
out. For a user, another regression predicts how their clicks are shared among the items.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import (
    as_csr,
    column_counts,
    reduce_rows,
    select_entries,
    select_rows,
    transpose,
    with_values,
)
from ..._ops.products import multiply, unit_rows
from ..._ops.ratings.item_weights import catalogue, top_blended
from ..._ops.ratings.top_lists import Request, TopLists, top_products
from ..biases import row_counts
from ..factors import with_ones
from ..item_models.spectral import random_spectrum, refined
from ..tuning.validation import RankingJudge
from .gain import N_PICKS, Gain, Picks, Usage, usual_hit_rate
from .ridge import Described, mapped, relevance

# Twice the last rank was worse on held-out items of citeulike-a. Large catalogues get less.
_RANKS, _MOST_ENTRIES, _ROUNDS = (8, 32, 128, 512), 1 << 26, 2
_USER_RANK = 128
# Relative to the largest, the eigenvalue below which a direction is rounding error.
_LEAST_VALUE = 1e-4
# Matching a feature costs a step for each item that has it, and the low rank has the common ones.
# One that nearly all items have tells none from another.
_MOST_SHARING, _NEARLY_ALL = 2000, 0.9
_BLENDS, _APPEALS = (1, 0, 0.25, 4), (0, 0.25, 0.5, 1)
# The most by which predicted appeal multiplies or divides a score, as a logarithm.
_MOST_APPEAL = 2
_JUDGED_USERS, _JUDGED_LENGTH = 1500, 20
# As in the basis, counts are raised by this before their root divides them.
_COUNT_OFFSET = 10


def usage_basis(clicks: sp.csr_array, seed: int) -> np.ndarray:
    """Orthonormal columns that span the clicks, the strongest first. Unused items have zeros."""
    clicks = with_values(clicks, np.ones_like(clicks.data))
    counts, n_items = column_counts(clicks).astype(np.float32), clicks.shape[1]
    rank = min(_RANKS[-1], max(_MOST_ENTRIES // n_items, _RANKS[1]), *clicks.shape)
    start = random_spectrum(n_items, rank, np.random.default_rng(seed))
    basis, values = refined(clicks, counts, start, _ROUNDS)
    basis = basis[:, values > _LEAST_VALUE * values.max()]
    return np.ascontiguousarray(basis * (counts > 0)[:, None])


class ItemMap(NamedTuple):
    """`solution` predicts the direction, and in its last column the logarithm of the appeal."""

    solution: np.ndarray
    overlap: np.ndarray

    def place(self, rows: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The directions and the appeals of items with these features."""
        predicted = mapped(rows, self.solution)
        appeals = np.exp(np.clip(predicted[:, -1], -_MOST_APPEAL, _MOST_APPEAL))
        return unit_rows(predicted[:, :-1]), appeals

    def matched(self, rows: sp.csr_array) -> sp.csr_array:
        """Features whose dot products are the overlap term."""
        return as_csr(rows @ sp.diags_array(np.sqrt(self.overlap)))

    def top(
        self, queries: np.ndarray, profiles: sp.csr_array, rows: sp.csr_array, request: Request
    ) -> TopLists:
        """Lists of the items with features `rows`, for histories with these x S and x F."""
        directions, appeals = self.place(rows)
        targets = transpose(as_csr(sp.diags_array(appeals) @ self.matched(rows)))
        items = catalogue(directions, appeals, np.zeros_like(appeals))
        return top_blended(self.matched(profiles), targets, queries, items, request)


class _Trial:
    """Items that `solution` was not shown, and the users by whom their order is judged."""

    def __init__(
        self, usage: Usage, rows: sp.csr_array, held: np.ndarray, solution: np.ndarray, hide: bool
    ) -> None:
        relevant = as_csr(usage.clicks[:, held])
        nothing = as_csr(sp.csr_array(relevant.shape, dtype=np.float32))
        self.judge = RankingJudge(nothing, relevant, 0, _JUDGED_USERS, _JUDGED_LENGTH)
        self.usage, self.held, self.solution = usage, held, solution
        self.rows, histories = select_rows(rows, held), select_rows(usage.inputs, self.judge.users)
        self.lengths = reduce_rows(np.add, histories)
        histories = select_entries(histories, ~(hide & np.isin(histories.indices, held)))
        self.profiles = as_csr(histories @ rows)
        self.queries = functools.cache(
            lambda rank: multiply(histories, unit_rows(usage.basis[:, :rank]))
        )

    def lists(self, tried: ItemMap, request: Request) -> TopLists:
        queries = self.queries(tried.solution.shape[1] - 1)
        return tried.top(queries, self.profiles, self.rows, request)

    def picks(self, tried: ItemMap, blocked: sp.csr_array | None = None) -> Picks:
        items, scores = self.lists(tried, Request(N_PICKS, blocked))
        lists = TopLists(np.where(items < 0, -1, self.held[items]), scores)
        return Picks.of(self.judge.users, lists, self.lengths, self.usage)


def map_items(
    described: Described, codes: np.ndarray, rows: sp.csr_array, usage: Usage, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Gain]:
    """(solution, relevance, overlap, gain). `described` holds the items at `codes` in `rows`."""
    targets = unit_rows(usage.basis[codes])
    appeals = np.log(column_counts(usage.clicks)[codes], dtype=np.float32)[:, None]
    appeals -= np.average(appeals, 0, described.weights)
    ridges = described.ridges(unit_rows(targets[:, : _RANKS[1]]), seed)
    appeal_ridges = described.ridges(appeals, seed)
    is_matched = column_counts(rows) <= min(_MOST_SHARING, _NEARLY_ALL * rows.shape[0])
    overlap = is_matched * relevance(ridges)

    def solved(kept: np.ndarray) -> np.ndarray:
        solve = described.regression(kept).solve
        return np.hstack([solve(targets[kept], ridges), solve(appeals[kept], appeal_ridges)])

    def shaped(solution: np.ndarray, rank: int, blend: float, appeal: float) -> ItemMap:
        solution = np.column_stack([solution[:, :rank], np.float32(appeal) * solution[:, -1]])
        # Fewer directions make the products of unit vectors larger.
        return ItemMap(solution, (overlap * blend * (_RANKS[-1] / rank) ** 0.5).astype(np.float32))

    splits = described.splits(seed)
    trials = [_Trial(usage, rows, codes[held], solved(kept), hide=True) for kept, held in splits]

    @functools.cache
    def quality(rank: int, blend: float, appeal: float) -> float:
        maps = {trial: shaped(trial.solution, rank, blend, appeal) for trial in trials}
        return sum(one.judge.gains(one.lists(maps[one], one.judge.request)).sum() for one in trials)

    ranks = sorted({min(rank, targets.shape[1]) for rank in _RANKS})
    rank = max(ranks, key=lambda rank: quality(rank, _BLENDS[0], _APPEALS[0]))
    appeal = max(_APPEALS, key=lambda appeal: quality(rank, _BLENDS[0], appeal))
    blends = _BLENDS if usage.takes_overlap else (0,)
    blend = max(blends, key=lambda blend: quality(rank, blend, appeal))
    solution = solved(np.arange(len(codes)))
    best = shaped(solution, rank, blend, appeal)
    if trials:
        maps = {trial: shaped(trial.solution, rank, blend, appeal) for trial in trials}
        # A ranker's score for what a user has already is no forecast, unless nothing else is left.
        unseen = Picks.joined(one.picks(maps[one], one.judge.relevant) for one in trials)
        picks = Picks.joined(one.picks(maps[one]) for one in trials)
        rivals = np.concatenate([usage.rivals(one.judge.users, one.held) for one in trials])
        gain = Gain.of(unseen).trusted(picks, rivals, usual_hit_rate(usage.clicks, seed))
    else:
        gain = Gain.of(_Trial(usage, rows, codes, solution, hide=False).picks(best))
    return best.solution, relevance(ridges), best.overlap, gain


def _shares(clicks: sp.csr_array) -> tuple[sp.csr_array, np.ndarray]:
    """Histories scaled to sum to 1 on average, and each item's scale in the basis."""
    roots = np.sqrt(row_counts(clicks))
    values = np.repeat(1 / (np.maximum(roots, 1) * roots[roots > 0].mean()), row_counts(clicks))
    scales = np.sqrt(column_counts(clicks) + _COUNT_OFFSET).astype(np.float32)
    return with_values(clicks, values.astype(np.float32)), scales[:, None]


def share_vectors(clicks: sp.csr_array, basis: np.ndarray) -> np.ndarray:
    """Rows whose product with (a user's mapped features, 1) is the item's share of their clicks."""
    shares, scales = _shares(clicks)
    usual = np.bincount(shares.indices, shares.data, shares.shape[1])
    return np.column_stack([basis * scales, (usual / usual.sum()).astype(np.float32)])


def map_users(
    described: Described, codes: np.ndarray, usage: Usage, seed: int
) -> tuple[np.ndarray, np.ndarray, Gain]:
    """The same for users, who have no overlap. `described` holds those at `codes`."""
    basis = usage.basis[:, :_USER_RANK]
    shares, scales = _shares(usage.clicks)
    targets = multiply(select_rows(shares, codes), basis / scales)
    targets -= np.average(targets, 0, described.weights)
    solution, relevant = described.map_to(targets, seed)
    sample = np.random.default_rng(seed).permutation(len(codes))[:_JUDGED_USERS]
    lengths = reduce_rows(np.add, select_rows(usage.inputs, codes[sample]))
    queries = with_ones(mapped(select_rows(described.rows, sample), solution)) * lengths[:, None]
    request = Request(N_PICKS)
    picks = top_products(queries, share_vectors(usage.clicks, basis), request)
    return solution, relevant, Gain.of(Picks.of(codes[sample], picks, lengths, usage))
