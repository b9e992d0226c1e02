"""Validation entries cut from the training matrix, on which "auto" parameters are chosen."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import map_blocks, row_offsets, take_rows
from ..._ops.csr import select_entries
from ..._runtime.backend import kernels
from ...evaluation.measures import ndcg_of_lists
from ...recommend.parts.filters import Filters
from ..biases import row_counts


def _fold_entries(
    ratings: sp.csr_array, first_row: int, seed: int, bounds: tuple[float, float], inside: bool
) -> sp.csr_array:
    draws = np.empty(ratings.nnz, np.float32)
    kernels.draw_entries(ratings, first_row, seed, draws)
    return select_entries(ratings, ((bounds[0] <= draws) & (draws < bounds[1])) == inside)


def validation_split(ratings: Any, share: float, seed: int, fold: int = 0) -> tuple[Any, Any]:
    """(training, validation) matrices. Folds of one seed and share do not overlap."""
    options = (ratings, row_offsets(ratings), seed, (fold * share, (fold + 1) * share))
    return map_blocks(_fold_entries, *options, False), map_blocks(_fold_entries, *options, True)


def search_split(ratings: Any, seed: int) -> tuple[Any, Any] | None:
    """(training, validation) for a search along one fit; None with too few entries to tell."""
    total = int(row_counts(ratings).sum())
    if total < 200:
        return None
    share = min(0.2 if total < 50_000 else 0.1, 500_000 / total)
    return validation_split(ratings, share, seed)


class RankingJudge:
    """NDCG@10 on `held` for a sample of `users`: fill `lists` for them, then ask for the loss."""

    def __init__(self, training: Any, held: Any, seed: int, most_users: int = 4000) -> None:
        users = np.random.default_rng(seed).permutation(np.flatnonzero(row_counts(held)))
        self.users = np.sort(users[:most_users])
        self.relevant = take_rows(held, self.users)
        self.lists = Filters(take_rows(training, self.users)).empty_lists(len(self.users), 10)

    def loss(self) -> float:
        """On the scale of a negated log-likelihood, as `line_search` wants it."""
        rows, places = np.nonzero(self.lists.items >= 0)
        ndcg = ndcg_of_lists(rows, self.lists.items[rows, places], places + 1, self.relevant, 10)
        return -len(self.users) / 8 * np.log(ndcg + 1e-3)
