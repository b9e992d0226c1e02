"""Caps, novelty and diversity: what makes a list of the best items fit to be shown."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.operators import MatrixOperator
from ..._linalg.svd import block_svd
from ..._ops.csr import column_counts
from ..._ops.products import unit_rows
from ..._runtime.rules import integer, real
from ...data.pairs import Given

# Novelty and diversity choose among this many of the best items per place, and at least among
# the second number. On validation rows of two sets, a pool of 10 per place gave about the same
# lists up to a leaning of 0.3, and beyond that only let accuracy fall further.
_POOL_PER_PLACE, _SMALLEST_POOL = 3, 30
# Items are compared in this many directions of their usage, found in this many steps: a rough
# likeness is enough to tell near copies from the rest.
_DIRECTIONS, _STEPS = 56, 2
_CAP, _LEANING = integer(1), real(0, 1)


class Shaping(NamedTuple):
    """The caller's options for the shape of a list."""

    groups: Given
    max_per_group: int | None
    novelty: float
    diversity: float

    @property
    def is_plain(self) -> bool:
        return self.groups is self.max_per_group is None and self.novelty == self.diversity == 0

    def pool_per_place(self, n: int) -> int:
        """Checks the options, and says how many times longer than the list its pool is."""
        if (self.groups is None) != (self.max_per_group is None):
            raise ValueError("groups and max_per_group go together: pass both, or neither")
        if self.groups is not None:
            _CAP.check("max_per_group", self.max_per_group)
        _LEANING.check("novelty", self.novelty)
        _LEANING.check("diversity", self.diversity)
        leans = self.novelty or self.diversity
        return max(_POOL_PER_PLACE, math.ceil(_SMALLEST_POOL / n)) if leans else 1


def usage_directions(unit_usage: sp.csr_array) -> np.ndarray:
    """Unit vectors whose products are near the cosines of the matrix's columns."""
    svd = block_svd(MatrixOperator(unit_usage), _DIRECTIONS, np.random.default_rng(0), _STEPS)
    used = column_counts(unit_usage) > 0
    return unit_rows(svd.right * svd.values * used[:, None])
