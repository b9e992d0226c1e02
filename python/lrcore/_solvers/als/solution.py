"""A fitted model of alternating least squares, which solves new rows as the fit solved its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, sum_blocks
from ..._ops.csr import column_counts
from ..._ops.products import gram
from ..._ops.ratings.row_solves import RowSystem
from ..._ops.ratings.side import USER, Side
from ..biases import row_counts
from ..factors import RidgeFoldIn, until_moved
from .party import Party, RidgeLaw, Settings

# From a ranker's counts to the weights of its interactions.
Weights = Callable[[sp.csr_array], sp.csr_array] | None


class Penalty(NamedTuple):
    """The terms under which each fitted row is optimal. `laws` and `bias_ridges` are by side."""

    alpha: float
    graph_weight: float
    laws: np.ndarray
    ridge_shape: np.ndarray
    bias_ridges: np.ndarray | None
    confidence: float | None
    user_graph: sp.csr_array | None
    item_graph: sp.csr_array | None

    def graph(self, side: Side) -> sp.csr_array | None:
        return self.user_graph if side == USER else self.item_graph


@dataclass
class Solution(RidgeFoldIn):
    history: Blocks
    penalty: Penalty
    weights: Weights = None

    @until_moved
    def _shared(self, side: Side) -> RowSystem:
        penalty, vectors = self.penalty, self.fit.vectors[side.other]
        system = RowSystem(None, vectors, None, ridge_shape=penalty.ridge_shape)
        if penalty.bias_ridges is not None:
            return system._replace(offsets=self.offsets(side), bias_ridge=penalty.bias_ridges[side])
        return system._replace(base=gram(vectors).astype(np.float32), confidence=penalty.confidence)

    @until_moved
    def _party(self, side: Side) -> Party:
        history = self.history
        counts = row_counts(history) if side == USER else sum_blocks(column_counts, history)
        law, bias_ridge = RidgeLaw(*self.penalty.laws[side]), self._shared(side).bias_ridge
        return Party(counts, law, bias_ridge, self.penalty.graph(side))

    def system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        penalty, pulls = self.penalty, None
        ridges = penalty.alpha * RidgeLaw(*penalty.laws[side]).ridges(row_counts(rows))
        if codes is not None and penalty.graph(side) is not None:
            settings = Settings(penalty.alpha, penalty.graph_weight)
            own = (self.fit.vectors[side], self.fit.biases[side])
            pulls = self._party(side).pulls(settings, penalty.ridge_shape, *own, codes)
        rows = rows if self.weights is None else self.weights(rows)
        return self._shared(side)._replace(rows=rows, ridges=ridges, pulls=pulls)
