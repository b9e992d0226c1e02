"""Centres and scales of columns that a few wild cells cannot move.

A column's centre is its median, and its reach the distance from there that nine in ten of its
other values keep. A cell is wild beyond ten reaches. Values at the median are not counted, so that
a column of mostly zeros has the reach of its non-zeros. All of it comes from one fixed sample of
the rows, which may be dense, CSR or partitioned.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._ops.csr import Matrix, column_counts, densified, with_values
from .._ops.devices import to_host
from .._ops.products import squared_norms
from .._runtime.progress import warn
from .blocks import Blocks, take_rows
from .moments import Moments, column_moments

# Wide matrices get fewer rows, so that the sample's two sorts take a few milliseconds.
_FEWEST_ROWS, _MOST_ROWS, _SAMPLE_ENTRIES = 256, 2048, 1 << 17
_REACH_QUANTILE = 0.9
# In reaches: 16 standard deviations of a normal column, and past a log-normal one's 99.9% point.
WILD = 10
# With fewer values off its median, a column cannot tell which of them are wild.
_FEWEST_VALUES = 10
# Values that are mostly at their median count as only this many for each of the others.
_MOST_PER_VARYING = 5
# A column this many times narrower than another adds a thousandth as much to a squared distance.
_DROWNED = 30
# In clean data of many columns, a typical squared distance is over this share of the mean one.
_QUICK_ROWS, _TYPICAL = 32, 0.7


class Ranges(NamedTuple):
    """Per column, in float64. A column that hardly varies takes the others' largest reach."""

    centers: np.ndarray
    reaches: np.ndarray
    measured: np.ndarray  # whether the reach is the column's own

    @property
    def fences(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value that is not wild."""
        return self.centers - WILD * self.reaches, self.centers + WILD * self.reaches

    def tamed(self, block: Matrix) -> Matrix:
        """A float64 copy of `block`, with each wild or missing cell at its column's centre."""
        values, at = (
            (block, slice(None)) if isinstance(block, np.ndarray) else (block.data, block.indices)
        )
        low, high = self.fences
        values = np.where((low[at] <= values) & (values <= high[at]), values, self.centers[at])
        return with_values(block, values) if sp.issparse(block) else values


def sample_rows(rows: Blocks, count: int | None = None) -> Matrix:
    """At most `count` of the rows, here and in order: the same ones at every call."""
    n_rows, width = rows.shape
    count = count or min(max(_SAMPLE_ENTRIES // width, _FEWEST_ROWS), _MOST_ROWS)
    if count >= n_rows:
        return take_rows(rows, np.arange(n_rows))
    return take_rows(rows, np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False)))


def lower_median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. On short arrays it takes a tenth of the time of `np.median`."""
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


def column_ranges(sample: Matrix) -> Ranges:
    """The ranges of a matrix that is small enough to sort, as from `sample_rows`. NaN is a gap."""
    width = sample.shape[1]
    centers, reaches, counts = np.zeros(width), np.zeros(width), np.zeros(width, int)
    used = np.arange(width)
    if sp.issparse(sample):
        used = np.flatnonzero(column_counts(sample) >= min(_FEWEST_VALUES, sample.shape[0] / 2))
        sample = densified(sample[:, used])
    columns = np.array(sample.T, np.float64, order="C")
    each, known = np.arange(len(used)), np.isfinite(columns)
    columns[~known] = np.nan
    columns.sort()
    n_known = known.sum(axis=1)
    centers[used] = np.nan_to_num(columns[each, (n_known - 1) // 2])
    distances = np.sort(abs(columns - centers[used, None]))
    counts[used] = (distances > 0).sum(axis=1)
    places = n_known - counts[used] + (_REACH_QUANTILE * (counts[used] - 1)).astype(int)
    reaches[used] = distances[each, np.minimum(places, distances.shape[1] - 1)]
    measured = counts >= _FEWEST_VALUES
    fallback = reaches[measured].max() if measured.any() else np.inf
    return Ranges(centers, np.where(measured, reaches, fallback), measured)


def isolated_values(values: np.ndarray, share: float = 0.1) -> np.ndarray:
    """Where the few values are that lie `WILD` times as far from the median as any of the rest.

    They are one value, or at most the `share` of them. A long tail has no such gap.
    """
    none = np.empty(0, np.intp)
    if len(values) <= _FEWEST_VALUES:
        return none
    sample = values[:: max(len(values) // _MOST_ROWS, 1)].astype(np.float64)
    center = lower_median(sample)
    # The sample spares most inputs a sort of all their values.
    reach = np.quantile(abs(sample - center), 1 - 2 * share, method="lower")
    if max(values.max() - center, center - values.min()) <= WILD * reach:
        return none
    distances = abs(values - center)
    off = distances[distances > 0]
    most = max(int(share * min(len(values), _MOST_PER_VARYING * len(off))), 1)
    tail = np.sort(off)[max(len(off) - most, _FEWEST_VALUES) - 1 :]
    gaps = np.flatnonzero(tail[1:] / WILD > tail[:-1])
    return np.flatnonzero(distances > tail[gaps[0]]) if len(gaps) else none


def looks_clean(rows: Blocks, plain: Moments) -> bool:
    """A quick test that neither wild cells nor a few wide columns decide the distances."""
    varying = plain.variances[plain.variances > 0]
    if sp.issparse(rows) or not len(varying) or lower_median(varying) * _DROWNED**2 < varying.max():
        return False
    differences = np.diff(densified(to_host(sample_rows(rows, _QUICK_ROWS))).astype(float), axis=0)
    return bool(lower_median(squared_norms(differences)) > _TYPICAL * 2 * varying.sum())


def robust_moments(rows: Blocks, plain: Moments | None = None) -> tuple[Moments, Ranges]:
    """The columns' means and variances without their wild cells, and the ranges that define those.

    A column keeps its `plain` moments, to the bit, unless wild cells double its variance or it has
    gaps. Then they are estimated from the sample. The results are on the host.
    """
    plain, sample = to_host((plain or column_moments(rows), sample_rows(rows)))
    ranges = column_ranges(sample)
    means, variances = column_moments(ranges.tamed(sample))
    if not sp.issparse(sample):
        variances /= np.maximum(np.isfinite(sample).mean(axis=0), 1 / len(sample))
    # The second term covers a rare column, whose ordinary values the sample may have missed.
    with np.errstate(over="ignore"):
        is_tame = plain.variances <= 2 * variances + ranges.reaches**2 / 20
    moments = np.where(is_tame, plain.means, means), np.where(is_tame, plain.variances, variances)
    return Moments(*moments), ranges


def drowned_columns(moments: Moments, ranges: Ranges) -> np.ndarray:
    """The columns that count for nothing in a distance between rows, if they are at least half."""
    deviation = np.sqrt(moments.variances.max())
    drowned = np.flatnonzero(ranges.measured & (ranges.reaches < deviation / _DROWNED))
    return drowned if 2 * len(drowned) >= ranges.measured.sum() else drowned[:0]


def warn_of_mixed_units(moments: Moments, ranges: Ranges) -> None:
    """Say so if there are `drowned_columns`."""
    if drowned := len(drowned_columns(moments, ranges)):
        widest = int(moments.variances.argmax())
        warn(
            f"column {widest} of X varies over {_DROWNED} times as widely as {drowned:,} of the "
            "others, which therefore hardly count in distances; if their units differ, scale the "
            "columns first, as sklearn.preprocessing.StandardScaler does"
        )
