"""From a caller's table, with its categories, copies and weights, to rows for the kernel solver."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from .._linalg.blocks import Blocks, take_rows
from .._ops.csr import densified
from .._ops.devices import to_host
from .._runtime.memory import require_memory
from .._solvers.kernel.embedding import is_wide_sparse
from .._solvers.kernel.model import MOST_EXACT
from ..base.matrix import MatrixLike

# A category's most frequent levels get a column each. If it has more, it also gets their mean
# targets, of at most this many targets, shrunk as if by this many rows of average target.
_MOST_FLAGS, _MOST_MEANS, _PRIOR_ROWS = 16, 8, 5
_FOLDS = 10


class Categories(NamedTuple):
    """How an `Encoding`'s codes become numeric columns."""

    n_levels: np.ndarray  # per column of codes: 0 for a number
    means: np.ndarray  # a row per level of each large category, one category after another

    @property
    def sources(self) -> np.ndarray:
        """For each numeric column, the column of codes that it comes from."""
        counts = np.clip(self.n_levels, 1, _MOST_FLAGS)
        counts += self.means.shape[1] * (self.n_levels > _MOST_FLAGS)
        return np.repeat(np.arange(len(counts)), counts)

    def columns(self, codes: np.ndarray) -> np.ndarray:
        """Numbers stay as they are. A gap or a new level has no flag, and the mean of all rows."""
        require_memory(16 * len(codes) * len(self.sources), "the dataframe's categories as columns")
        parts, first = [], 0
        for column, count in zip(codes.T, self.n_levels, strict=True):
            parts.append(
                column[:, None] == np.arange(min(count, _MOST_FLAGS)) if count else column[:, None]
            )
            if count > _MOST_FLAGS:
                means = self.means[first + np.nan_to_num(column).astype(int)]
                parts.append(np.where(np.isnan(column[:, None]), 0, means))
                first += count
        return np.hstack(parts, dtype=float)


def _categories(
    codes: np.ndarray, n_levels: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> Categories:
    terms = np.c_[targets[:, :_MOST_MEANS] * weights[:, None], weights]
    means = [np.empty((0, terms.shape[1] - 1))]
    for column in np.flatnonzero(n_levels > _MOST_FLAGS):
        count = n_levels[column]
        levels = np.nan_to_num(codes[:, column], nan=count).astype(int)
        sums = np.array([np.bincount(levels, term, count + 1)[:count] for term in terms.T]).T
        means.append(sums[:, :-1] / (sums[:, -1:] + _PRIOR_ROWS))
    return Categories(n_levels, np.vstack(means))


def learn_categories(
    codes: np.ndarray,
    n_levels: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Categories, np.ndarray]:
    """The categories, and the training rows' columns, in whose means a row's own target is not."""
    categories = _categories(codes, n_levels, targets, weights)
    columns = categories.columns(codes)
    if len(categories.means):
        folds = rng.permutation(len(codes)) % _FOLDS
        for fold in range(_FOLDS):
            others = _categories(codes, n_levels, targets, weights * (folds != fold))
            columns[folds == fold] = others.columns(codes[folds == fold])
    return categories, columns


def checked_weights(sample_weight: MatrixLike, n_rows: int) -> np.ndarray:
    """One finite weight per row, none negative and not all zero."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and not only weights of zero")
    return weights


def _distinct(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row's first copy, in the order of their values, and each row's place there."""
    bits = (np.ascontiguousarray(matrix, float) + 0.0).view(np.uint64)
    # Bytes that sort as the numbers do, so that the order is the same in any units.
    words = np.where(bits >> 63, ~bits, bits | 1 << 63).astype(">u8")
    keys = words.view(f"V{8 * bits.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def without_copies(
    rows: Blocks, y: np.ndarray, weights: np.ndarray
) -> tuple[Blocks, np.ndarray, np.ndarray]:
    """A small table with copies of a row merged into its weight: a copy would give its error away.

    Rows that repeat by nature are left alone, since new rows will repeat them too: those whose
    columns allow few combinations, and those with differing targets.
    """
    kept = np.flatnonzero(weights)
    if len(kept) > MOST_EXACT:
        return rows, y, weights
    rows, y, weights = to_host(take_rows(rows, kept)), y[kept], weights[kept]
    if is_wide_sparse(rows):
        return rows, y, weights
    first, copies = _distinct(rows := densified(rows))
    ordered = np.sort(rows[first], axis=0)
    combinations = np.log(1 + (ordered[1:] > ordered[:-1]).sum(axis=0)).sum()
    if combinations < np.log(100 * len(first)) or (y != y[first][copies]).any():
        return rows, y, weights
    return rows[first], y[first], np.bincount(copies, weights)
