"""The map from a table's columns to the points between which a kernel measures distance.

A column is first freed of its units, gaps and wild cells; that gives the *coordinates*, which stay
fixed. What follows is learned: a monotone, piecewise linear warp of each column, a scale for each,
and directions that mix them.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from ..._linalg.robust import WILD, Ranges, column_ranges, sample_rows
from ..._ops.csr import Matrix, as_csr, densified, row_range, spans, with_values
from ..._ops.kernel_tiles import knot_positions
from ..._ops.products import aligned_empty, multiply
from ..._runtime.memory import require_memory

# Sparse rows that are wider than this stay sparse.
_MOST_DENSIFIED = 2048
# More numeric columns than this are taken for measurements of one kind, such as pixels: they are
# not warped, and share one unit unless a column's reach is this many times off the typical one.
_MOST_WARPED, _OTHER_UNIT = 128, 3
_SAMPLE_ROWS, _SAMPLE_ENTRIES = 8192, 1 << 21
# A warp has a knot at each of these quantiles.
_LEVELS = np.r_[0, 0.001, 0.005, 0.015, np.arange(1, 32) / 32, 0.985, 0.995, 0.999, 1]
# In reaches, of which a normal column's outer half percents lie beyond 1.6.
_LONG_TAIL = 2.3
_REACH_OF_NORMAL = 1.645


def is_wide_sparse(rows: Matrix) -> bool:
    """Whether the rows are never made dense."""
    return sp.issparse(rows) and rows.shape[-1] > _MOST_DENSIFIED


def run_of(block: Matrix, span: slice) -> Matrix:
    """block[span], which a sparse matrix on a device does not answer."""
    return row_range(block, span.start, span.stop) if sp.issparse(block) else block[span]


class Embedding(NamedTuple):
    """Its columns are the table's, and then a flag for each of those that are `gappy`."""

    bounds: np.ndarray  # per column of the table: the least value, the greatest, origin and unit
    gappy: np.ndarray  # a mask
    warped: np.ndarray  # the columns that have a row in `knots` and `rises`
    knots: np.ndarray
    rises: np.ndarray  # of the warp, in one or more equal parts from each knot to the next
    scales: np.ndarray
    directions: np.ndarray | None = None

    def coordinates(self, block: Matrix, dtype: np.dtype) -> Matrix:
        """Columns without units. A warped one holds its position among the knots."""
        low, high, origins, units = self.bounds
        if self._keeps_sparse(block) and not isinstance(block, np.ndarray):
            at = block.indices
            values = np.nan_to_num(np.clip(block.data, low[at], high[at]) / units[at])
            return with_values(block, values.astype(dtype))
        out = aligned_empty((block.shape[0], len(self.scales)), dtype, like=block)
        for span in spans(block.shape[0], block.shape[1], _SAMPLE_ENTRIES // 16):
            values = np.clip(densified(run_of(block, span)), low, high).astype(float, copy=False)
            values -= origins
            values /= units
            gaps = np.isnan(values)
            values[gaps] = 0
            values[:, self.warped] = knot_positions(values[:, self.warped], self.knots)
            out[span, : len(units)], out[span, len(units) :] = values, gaps[:, self.gappy]
        return out

    def tame(self, coordinates: Matrix) -> Matrix:
        """In place, move wild cells of columns without a long tail to the median, and return all.

        Clipped to the edge, a training row would bend the fit to reach its ordinary target.
        """
        for column, knots in zip(self.warped, self.knots, strict=True):
            if knots[0] == -WILD:
                low, middle, high = np.interp([-WILD, 0, WILD], knots, np.arange(len(knots)))
                positions = coordinates[:, column]
                positions[(positions <= low) | (positions >= high)] = middle
        return coordinates

    def _keeps_sparse(self, block: Matrix) -> bool:
        origins = self.bounds[2]
        return is_wide_sparse(block) and not (origins.any() or self.gappy.any() or len(self.warped))

    def segments(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each warped cell, its place in `rises.ravel()` and how far along that rise it is."""
        count = self.rises.shape[1]
        positions = coordinates[:, self.warped] * (count // (self.knots.shape[1] - 1))
        segments = np.minimum(positions.astype(np.intp), count - 1)
        return segments + count * np.arange(len(self.warped), like=segments), positions - segments

    def scaled(self, coordinates: Matrix) -> Matrix:
        """The warped and scaled columns."""
        scales = self.scales.astype(coordinates.dtype)
        if isinstance(coordinates, sp.csr_array):
            return with_values(coordinates, coordinates.data * scales[coordinates.indices])
        scaled = coordinates * scales
        if len(self.warped):
            places, along = self.segments(coordinates)
            heights = self.rises.cumsum(axis=1) - self.rises.sum(axis=1, keepdims=True) / 2
            values = heights.take(places) - (1 - along) * self.rises.take(places)
            scaled[:, self.warped] = values * scales[self.warped]
        return scaled

    def points(self, coordinates: Matrix) -> Matrix:
        """Where the rows lie, in units of the kernel's bandwidth."""
        scaled = self.scaled(coordinates)
        return scaled if self.directions is None else multiply(scaled, self.directions)

    def embed(self, block: Matrix, dtype: np.dtype) -> Matrix:
        """The points of a table's rows, made a run at a time."""
        if self._keeps_sparse(block):
            return self.points(self.coordinates(block, dtype))
        out = aligned_empty((block.shape[0], self.width), dtype, like=block)
        for span in spans(block.shape[0], block.shape[1], _SAMPLE_ENTRIES):
            out[span] = self.points(self.coordinates(run_of(block, span), dtype))
        return out

    @property
    def width(self) -> int:
        """The number of the points' columns."""
        return len(self.scales) if self.directions is None else self.directions.shape[1]


def _warp(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and first rises: straight, unless the column has a long tail and is made normal."""
    values = np.sort(column[~np.isnan(column)])
    quantiles = values[np.rint(_LEVELS * (len(values) - 1)).astype(int)]
    knots = np.unique(quantiles)
    if len(knots) > len(_LEVELS) // 4 and abs(quantiles[[2, -3]]).max() > _LONG_TAIL:
        below = np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")
        heights = ndtri(below / (2 * len(values))) / _REACH_OF_NORMAL
    else:
        knots = heights = np.unique(np.r_[-WILD, np.clip(quantiles[1:-1], -WILD, WILD), WILD])
    # Further knots add no height; they only make every column's number the same.
    spare = np.arange(1, len(_LEVELS) - len(knots) + 1)
    further = knots[-1] + spare * max(abs(knots[-1]), 1)
    return np.r_[knots, further], np.r_[np.diff(heights), 0 * spare]


def _common_units(ranges: Ranges) -> np.ndarray:
    reaches = ranges.reaches[ranges.measured]
    typical = np.median(reaches) if len(reaches) else 1.0
    is_other = abs(np.log(ranges.reaches / typical)) > np.log(_OTHER_UNIT)
    return np.where(ranges.measured & is_other, ranges.reaches, typical)


def plain_embedding(rows: Matrix) -> Embedding:
    """The embedding of `rows` before anything is learned: every column counts about alike."""
    width = rows.shape[1]
    require_memory(160 * width, f"the scales of {width:,} columns")
    stays_sparse = is_wide_sparse(rows)
    sample = sample_rows(rows, min(max(_SAMPLE_ENTRIES // width, 1024), _SAMPLE_ROWS))
    sample = as_csr(sample) if stays_sparse else densified(sample).astype(float)
    ranges = column_ranges(sample)
    (low, high), origins, units = ranges.fences, ranges.centers, _common_units(ranges)
    gappy, warped = np.zeros(width, bool), np.empty(0, int)
    warps = []
    if stays_sparse:
        low, high, origins = np.minimum(low, 0), np.maximum(high, 0), np.zeros(width)
        # A narrow column is no sign of another unit here: tf-idf makes common words so on purpose.
        units = np.maximum(units, np.median(units))
    else:
        gappy, offsets = np.asarray(np.isnan(sample).any(axis=0)), sample - origins
        farthest = np.nan_to_num(abs(offsets)).max(axis=0)
        is_between = (np.fmin.reduce(sample) < sample) & (sample < np.fmax.reduce(sample))
        is_numeric = is_between.any(axis=0)
        if np.count_nonzero(is_numeric) <= _MOST_WARPED:
            reaches = np.where(ranges.measured, ranges.reaches, farthest)
            units, warped = np.where(reaches > 0, reaches, 1), np.flatnonzero(is_numeric)
            low, high = origins - farthest, origins + farthest
            low[warped], high[warped] = -np.inf, np.inf
            warps = [_warp(offsets[:, column] / units[column]) for column in warped]
    knots = np.array([knots for knots, _ in warps]).reshape(-1, len(_LEVELS))
    rises = np.array([rises for _, rises in warps]).reshape(-1, len(_LEVELS) - 1)
    bounds = np.array([low, high, origins, units])
    return Embedding(bounds, gappy, warped, knots, rises, np.ones(width + gappy.sum()))
