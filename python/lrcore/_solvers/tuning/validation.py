"""Validation entries cut from the training matrix, on which "auto" parameters are chosen."""

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, map_blocks, row_offsets, take_rows
from ..._ops.csr import entry_rows, select_entries
from ..._ops.ratings.entries import draw_entries
from ..._ops.ratings.top_lists import Request, TopLists
from ..biases import row_counts


def _fold_entries(
    ratings: sp.csr_array, first_row: int, seed: int, bounds: tuple[float, float], inside: bool
) -> sp.csr_array:
    draws = draw_entries(ratings, first_row, seed)
    return select_entries(ratings, ((bounds[0] <= draws) & (draws < bounds[1])) == inside)


def validation_split(
    ratings: Blocks, share: float, seed: int, fold: int = 0
) -> tuple[Blocks, Blocks]:
    """(training, validation) matrices. Folds of one seed and share do not overlap."""
    options = (ratings, row_offsets(ratings), seed, (fold * share, (fold + 1) * share))
    return map_blocks(_fold_entries, *options, False), map_blocks(_fold_entries, *options, True)


def search_split(ratings: Blocks, seed: int) -> tuple[Blocks, Blocks] | None:
    """(training, validation) for a search along one fit; None with too few entries to tell."""
    total = int(row_counts(ratings).sum())
    if total < 200:
        return None
    share = min(0.2 if total < 50_000 else 0.1, 500_000 / total)
    return validation_split(ratings, share, seed)


class RankingJudge:
    """NDCG on `held` for a sample of `users`: rank them as `request` says, and ask for the loss."""

    def __init__(
        self, training: Blocks, held: Blocks, seed: int, most_users: int = 4000, length: int = 10
    ) -> None:
        users = np.random.default_rng(seed).permutation(np.flatnonzero(row_counts(held)))
        self.users = np.sort(users[:most_users])
        self.relevant = take_rows(held, self.users)
        self.request = Request(length, take_rows(training, self.users))

    def gains(self, lists: TopLists) -> np.ndarray:
        """Each user's NDCG."""
        relevant, width = self.relevant, np.int64(self.relevant.shape[1])
        wanted = entry_rows(relevant) * width + relevant.indices
        listed = np.arange(len(self.users))[:, None] * width + lists.items
        hits = (wanted.take(np.searchsorted(wanted, listed), mode="clip") == listed) & (
            lists.items >= 0
        )
        discounts = 1 / np.log2(np.arange(self.request.length) + 2)
        return hits @ discounts / discounts.cumsum().take(row_counts(relevant) - 1, mode="clip")

    def loss(self, lists: TopLists) -> float:
        """On the scale of a negated log-likelihood, as `line_search` wants it."""
        return -len(self.users) / 8 * np.log(self.gains(lists).mean() + 1e-3)
