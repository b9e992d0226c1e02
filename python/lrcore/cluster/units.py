"""Whether the columns of a table are in such different units that they must be scaled."""

import numpy as np

from .._linalg.robust import drowned_columns, robust_moments, sample_rows, warn_of_mixed_units
from .._ops.csr import Matrix
from ..neighbors.index import NeighborIndex

# A narrow column is no more than noise if its mean is within this many of its deviations of 0.
_CENTRED = 0.25
_FEWEST_NOISE_COLUMNS = 3
# Neighbours tell a column's values apart if its reach is this many times their distance.
_RESOLVED, _NEIGHBORS, _QUERIES = 2, 8, 64


def column_scales(rows: Matrix, always: bool) -> np.ndarray | None:
    """Each column's deviation without its wild cells; None where the rows are best left alone.

    Narrow columns need not be in other units. Clusters may be strung out along a wide one, and
    principal components fade by design. Those cases get a warning instead.
    """
    if not isinstance(rows, np.ndarray):
        return None
    moments, ranges = robust_moments(rows)
    deviations = np.sqrt(moments.variances)
    if not always:
        if not len(narrow := drowned_columns(moments, ranges)):
            return None
        is_centred = abs(moments.means[narrow]) < _CENTRED * deviations[narrow]
        index = NeighborIndex(rows, n_queries=_QUERIES)
        radii = index.search(_NEIGHBORS, sample_rows(rows, _QUERIES)).distances[:, -1]
        is_resolved = np.median(ranges.reaches[narrow]) > _RESOLVED * np.median(radii)
        if is_resolved or (len(narrow) >= _FEWEST_NOISE_COLUMNS and is_centred.all()):
            warn_of_mixed_units(moments, ranges)
            return None
    return np.where(deviations > 0, deviations, 1)
