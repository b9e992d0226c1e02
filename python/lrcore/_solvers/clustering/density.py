"""What the distances from each point to its nearest neighbours say about the density around it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import entry_rows

# Scales come from this many neighbours, however many the graph lists.
_NEIGHBORS = 10
# No distance counts as less than this share of the typical one, so that logarithms stay finite.
_LEAST_SHARE = 1e-6
# Where all neighbours are equally far, the estimate of the dimension has no bound of its own.
_MOST_DIMENSIONS = 50


def radii_of(nearest: np.ndarray) -> np.ndarray:
    """The mean of each row of ascending distances, less the first few, which are mostly chance."""
    return nearest[:, nearest.shape[1] // 3 :].mean(axis=1)


class Density(NamedTuple):
    """`nearest` holds each point's least distances, ascending, in `unit`s of the typical radius."""

    nearest: np.ndarray
    radii: np.ndarray
    unit: float
    dimension: float

    @classmethod
    def of(cls, distances: sp.csr_array, n_columns: int | None) -> "Density":
        """A short list of distances repeats its last, and an empty one holds the greatest.

        `n_columns` bounds the dimension, where it is known.
        """
        counts = np.diff(distances.indptr)
        if np.ptp(counts):
            ascending = distances.data[np.lexsort((distances.data, entry_rows(distances)))]
        else:
            ascending = np.sort(distances.data.reshape(len(counts), -1)).ravel()
        places = np.minimum(np.arange(min(_NEIGHBORS, counts.max())), counts[:, None] - 1)
        nearest = ascending[distances.indptr[:-1, None] + places]
        nearest[counts == 0] = ascending.max()
        radii = radii_of(nearest)
        unit = float(np.median(radii[radii > 0])) if radii.any() else 1.0
        nearest, radii = (np.maximum(some / unit, _LEAST_SHARE) for some in (nearest, radii))
        # Levina and Bickel's estimate, from how fast the distances grow along a list.
        growth = np.log(nearest[:, -1:] / nearest).sum(axis=1) / max(nearest.shape[1] - 1, 1)
        dimension = 1 / np.clip(
            np.median(growth), 1 / min(n_columns or np.inf, _MOST_DIMENSIONS), 1
        )
        return cls(nearest, radii, unit, float(dimension))
