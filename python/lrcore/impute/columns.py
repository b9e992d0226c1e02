"""What an imputer knows of each column: its centre and scale, its wild cells, and its levels."""

import numpy as np
import scipy.sparse as sp

from .._linalg.robust import column_ranges, sample_rows
from .._ops.csr import column_counts, reduce_rows, transpose, with_gaps, with_values

# A cell is wild beyond this many reaches (50 deviations of a normal column), unless a heavy tail
# leads out to it: one whose every value is within the second factor of the one before. The nearer
# fences of `robust` would cut such tails, which an imputer has to learn from and to predict.
_WILD, _TAIL_STEP = 30, 5
# An extreme that so many cells share is a limit of the scale, as 0 or 100% is.
_PILE = 5
# With cells missing at random, a few in a hundred fills are clipped. This many are not chance.
_SELECTIVE_SHARE, _SELECTIVE_FILLS = 0.25, 15
# A level that fewer than this share of the rows have, or only one row, gets no indicator.
_RARE = 0.02


def means_and_deviations(observed: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column's entries; a constant column's deviation is 0."""
    columns, counts = observed.indices.astype(np.intp), np.maximum(column_counts(observed), 1)
    means = np.bincount(columns, observed.data, len(counts)) / counts
    with np.errstate(over="ignore"):
        squares = np.square(observed.data - means[columns])
    deviations = np.sqrt(np.bincount(columns, squares, len(counts)) / counts)
    if not np.isfinite(deviations).all():
        raise ValueError(f"the variance of column {deviations.argmax()} overflows; rescale it")
    is_rounding = deviations <= counts * np.finfo(np.float64).eps * np.abs(means)
    return means, np.where(is_rounding, 0, deviations)


def column_fences(observed: sp.csr_array) -> np.ndarray:
    """Two rows: each column's least and greatest value that is not wild."""
    centers, reaches, measured = column_ranges(with_gaps(sample_rows(observed), np.float64))
    # Columns have their own units, so one that hardly varies cannot borrow another's reach.
    limits, by_column = np.where(measured, _WILD * reaches, np.inf), transpose(observed)
    counts = np.diff(by_column.indptr)
    distances = abs(by_column.data - centers.repeat(counts))
    while True:
        is_inside = distances <= limits.repeat(counts)
        farthest = reduce_rows(np.maximum, with_values(by_column, distances * is_inside))
        limits = np.maximum(limits, _TAIL_STEP * farthest)
        if is_inside.all() or (is_inside == (distances <= limits.repeat(counts))).all():
            return np.array([centers - limits, centers + limits])


def column_bounds(observed: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each column's extremes, and the limits of its scale; both as a lower and an upper row.

    A limit is an extreme that many cells share, or else only the sign that all of them have.
    """
    by_column = transpose(observed)
    extremes = np.array([reduce_rows(end, by_column) for end in (np.minimum, np.maximum)], float)
    is_extreme = by_column.data == extremes.repeat(np.diff(by_column.indptr), axis=1)
    piles = [reduce_rows(np.add, with_values(by_column, each.astype(int))) for each in is_extreme]
    ends = np.array([[-np.inf], [np.inf]])
    signs = np.where(np.sign(extremes) == np.sign(ends), ends, 0)
    return extremes, np.where(np.array(piles) >= _PILE, extremes, signs)


def is_selective(observed: sp.csr_array, filled: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Per bound, whether so many fills press on it that what lies beyond must be missing."""
    pressing = np.array([np.count_nonzero(filled == bound, axis=0) for bound in bounds])
    gaps = len(filled) - column_counts(observed)
    return pressing > np.maximum(_SELECTIVE_SHARE * gaps, _SELECTIVE_FILLS)


class Indicators:
    """Spreads each category over columns of zeros and ones, one for each common level.

    The commonest level's takes the category's own place, and the others follow the last column.
    `sources` gives each of all those columns the number of the column that it comes from.
    """

    def __init__(self, n_levels: np.ndarray, sources: np.ndarray) -> None:
        self.n_levels, self.sources = n_levels, sources
        self.groups = {
            column: np.flatnonzero(sources == column) for column in n_levels.nonzero()[0]
        }

    @staticmethod
    def sources_of(codes: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
        """The `sources` for these codes. The last level is known from the others."""
        added = np.zeros(len(n_levels), int)
        for column in n_levels.nonzero()[0]:
            counts = np.bincount(codes[~np.isnan(codes[:, column]), column].astype(int))
            common = np.count_nonzero(counts[:-1] >= max(_RARE * counts.sum(), 2))
            added[column] = max(common - 1, 0)
        return np.append(np.arange(len(added)), np.arange(len(added)).repeat(added))

    def spread(self, codes: np.ndarray) -> np.ndarray:
        """`codes` with indicators for the categories; a gap is NaN in all of its own."""
        rows = codes.take(self.sources, axis=1) if self.groups else codes
        for column, places in self.groups.items():
            own = codes[:, column, None]
            rows[:, places] = np.where(np.isnan(own), np.nan, own == np.arange(len(places)))
        return rows

    def gathered(self, rows: np.ndarray) -> np.ndarray:
        """Codes again, with each category at its likeliest level. Overwrites `rows`."""
        for column, places in self.groups.items():
            chances = rows[:, places]
            if len(places) == self.n_levels[column] - 1:
                chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
            rows[:, column] = chances.argmax(axis=1)
        return rows[:, : self.sources.max() + 1]
