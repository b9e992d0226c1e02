"""Validation entries cut from the training matrix, on which "auto" parameters are chosen."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import kernels
from ..data.sparse import select_entries
from ..solvers.blocks import map_blocks, row_offsets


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
