"""The objective of ImplicitALS: a weighted squared error over all pairs of a user and an item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, collect_blocks, map_blocks, sum_blocks, transpose_blocks
from ..._ops.csr import with_values
from ..._ops.ratings.top_lists import top_products
from ..._runtime.interrupts import long_call
from ..biases import row_counts
from ..tuning.search import Scale
from ..tuning.validation import RankingJudge
from .alternation import Problem
from .graphs import Graphs, resolved
from .party import Party, RidgeLaw


def _extremes(counts: sp.csr_array) -> tuple[float, float]:
    return counts.data.min(initial=np.inf), counts.data.max(initial=0)


def _log_sum(counts: sp.csr_array) -> tuple[float, int]:
    positive = counts.data[counts.data > 0]
    return np.log(positive, out=positive).sum(dtype=np.float64), len(positive)


def _total(weights: sp.csr_array) -> float:
    return weights.data.sum(dtype=np.float64)


class Weighting(NamedTuple):
    """How confidence grows with a count, which is measured in `unit`s."""

    growth: str
    unit: float

    @classmethod
    def of(cls, history: Blocks, growth: Literal["auto", "binary", "log", "linear"]) -> "Weighting":
        """With the geometric mean of these counts as the unit."""
        if growth == "auto":
            least, most = np.transpose(collect_blocks(_extremes, history))
            growth = "log" if least.min() < most.max() else "binary"
        log_sum, n_positive = (0, 0) if growth == "binary" else sum_blocks(_log_sum, history)
        return cls(growth, float(np.exp(log_sum / max(n_positive, 1))))

    def weights(self, counts: sp.csr_array) -> sp.csr_array:
        """The confidence of each interaction, less 1 and up to a factor."""
        if self.growth == "binary":
            return with_values(counts, np.ones_like(counts.data))
        # The cap keeps the weights' sums and squares within float32.
        weights = np.minimum(counts.data, np.float32(1e12 * self.unit))
        weights /= np.float32(self.unit)
        if self.growth == "log":
            long_call(len(weights), np.log1p, weights, out=weights)
        return with_values(counts, weights)


@dataclass
class ClicksObjective:
    """`scale` is the mean confidence of an interaction, less 1."""

    weighting: Weighting
    scale: float | Literal["auto"]
    alphas = Scale(0.45, 1.5, 1e-2, 2)

    def scale_for(self, counts: Sequence[np.ndarray]) -> float:
        """`scale` as a number, given each user's and each item's number of interactions."""
        if not isinstance(self.scale, str):
            return float(self.scale)
        cells = np.prod([np.count_nonzero(count) for count in counts])
        return float(np.clip(0.5 * np.sqrt(cells / counts[0].sum()), 1, 40))

    def problem(self, history: Blocks, graphs: Graphs) -> Problem:
        weights = map_blocks(self.weighting.weights, history)
        rows = (weights, transpose_blocks(weights))
        counts = [row_counts(side).astype(np.float64) for side in rows]
        # Ids without interactions play no part, however many there are.
        total, sizes = counts[0].sum(), np.array([np.count_nonzero(count) for count in counts])
        scale = self.scale_for(counts)
        # About the spectral norm of a random pattern with these counts and confidences.
        threshold = (1 + scale) * np.sqrt(total / sizes).sum()
        # A row's ridge is in proportion to its total confidence, over all pairs.
        offsets = sizes[::-1] / max(scale, 1e-6)
        users, items = (
            Party(
                np.empty((len(count), 0)),
                np.zeros(len(count), np.float32),
                count,
                RidgeLaw(threshold / offset, offset, 1),
                None,
                graph,
            )
            for count, offset, graph in zip(counts, offsets, resolved(graphs, rows), strict=True)
        )
        confidence = scale * total / (sum_blocks(_total, weights) or 1)
        strength = float(threshold**2 / (1 + scale))
        return Problem(rows, (users, items), 0.0, 1.0, strength, 0, float(confidence))

    def judge(self, training: Blocks, held: Blocks, seed: int) -> Callable[[Problem], float]:
        judge = RankingJudge(training, held, seed)

        def loss(problem: Problem) -> float:
            users, items = problem.parties
            return judge.loss(
                top_products(users.factors[judge.users], items.factors, judge.request)
            )

        return loss
