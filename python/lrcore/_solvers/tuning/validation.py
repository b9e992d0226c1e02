"""Validation entries cut from the training matrix, on which "auto" parameters are chosen."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, map_blocks, row_offsets, split_like, take_rows
from ..._ops.csr import select_entries, select_rows
from ..._ops.devices import beside, to_host
from ..._ops.membership import holds_listed
from ..._ops.ratings.entries import draw_entries
from ..._ops.ratings.top_lists import Request, TopLists
from ..biases import row_counts

# With fewer entries a search follows noise. Many entries can spare a smaller share, and beyond the
# most held out, more would only cost time.
_FEWEST_ENTRIES, _MANY_ENTRIES, _MOST_HELD = 200, 50_000, 500_000


class Fold(NamedTuple):
    """What is held out: whatever draws a number in [low, high). Draws do not depend on blocks."""

    seed: int
    low: float
    high: float

    def holds_entries(self, matrix: sp.csr_array, first_row: int = 0) -> np.ndarray:
        """A flag per stored entry of a block of rows."""
        draws = draw_entries(matrix, first_row, self.seed)
        return (self.low <= draws) & (draws < self.high)

    def holds_rows(self, n_rows: int) -> np.ndarray:
        """A flag per row; as near to the fold's share of them as whole numbers allow."""
        places = np.random.default_rng(self.seed).permutation(n_rows) + 0.5
        return (self.low * n_rows <= places) & (places < self.high * n_rows)

    def split(self, matrix: Blocks) -> tuple[Blocks, Blocks]:
        """The matrices of the training entries and of the held-out ones."""
        options = (self._entries, matrix, row_offsets(matrix))
        return map_blocks(*options, False), map_blocks(*options, True)

    def sample(self, matrix: Blocks) -> Blocks:
        """The matrix with only the fold's rows left filled."""
        flags = beside(matrix, self.holds_rows(matrix.shape[0]))
        return map_blocks(_flagged_rows, matrix, split_like(matrix, flags))

    def _entries(self, block: sp.csr_array, first_row: int, held: bool) -> sp.csr_array:
        return select_entries(block, self.holds_entries(block, first_row) == held)


def _flagged_rows(block: sp.csr_array, flags: np.ndarray) -> sp.csr_array:
    return select_rows(block, np.where(flags, np.arange(len(flags), like=flags), -1))


def folds(
    seed: int, share: float, total: float = 1, enough: float = 0, most: int = 1
) -> list[Fold]:
    """Disjoint folds of `share` each: up to `most`, until `enough` of `total` are held out."""
    count = int(np.clip(np.ceil(enough / (share * max(total, 1))), 1, most))
    return [Fold(seed, k * share, (k + 1) * share) for k in range(count)]


def search_split(ratings: Blocks, seed: int) -> tuple[Blocks, Blocks] | None:
    """(training, validation) for a search along one fit; None with too few entries to tell."""
    total = int(row_counts(ratings).sum())
    if total < _FEWEST_ENTRIES:
        return None
    share = min(0.2 if total < _MANY_ENTRIES else 0.1, _MOST_HELD / total)
    return Fold(seed, 0, share).split(ratings)


class RankingJudge:
    """NDCG on `held` for a sample of `users`: rank them as `request` says, and ask for the loss."""

    def __init__(
        self, training: Blocks, held: Blocks, seed: int, most_users: int = 4000, length: int = 10
    ) -> None:
        users = np.random.default_rng(seed).permutation(np.flatnonzero(to_host(row_counts(held))))
        self.users = np.sort(users[:most_users])
        self.relevant = to_host(take_rows(held, self.users))
        self.request = Request(length, take_rows(training, self.users))

    def gains(self, lists: TopLists) -> np.ndarray:
        """Each user's NDCG."""
        hits = holds_listed(self.relevant, to_host(lists.items))
        discounts = 1 / np.log2(np.arange(self.request.length) + 2)
        ideal = discounts.cumsum().take(row_counts(self.relevant) - 1, mode="clip")
        return hits @ discounts / ideal

    def loss(self, lists: TopLists) -> float:
        return ndcg_loss(self.gains(lists))


def ndcg_loss(gains: np.ndarray) -> float:
    """From each user's NDCG, on the scale of a negated log-likelihood as `line_search` wants it."""
    return -len(gains) / 8 * np.log(gains.mean() + 1e-3)
