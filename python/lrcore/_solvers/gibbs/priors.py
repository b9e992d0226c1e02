"""What a finished chain knows beyond its means: enough for new rows, and for error bars."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import column_counts, with_values
from ..._ops.products import multiply
from ..._ops.ratings.row_solves import RowSystem, solve_rows
from ..._ops.ratings.side import ITEM, USER, Side
from ..biases import row_counts
from ..factors import RidgeFoldIn, grown, rows_on, until_moved, with_ones
from .chain import history_scales


def row_variances(spreads: np.ndarray, counts: np.ndarray, noises: np.ndarray) -> np.ndarray:
    """What the doubt about each row adds to a prediction's variance, from its number of ratings.

    Solves the learning curve v = Σ_k 1 / (1 / s_k + n / (noise + v)) (Sollich 1999) by iteration.
    """
    variances = np.zeros(len(counts))
    for _ in range(6):
        evidence = counts / (noises + variances)
        variances = sum((spread / (1 + spread * evidence) for spread in spreads), 0 * evidence)
    return variances


@dataclass
class Priors(RidgeFoldIn):
    """Each side's prior, in the factors' units. `spreads` are in units of the noise variance."""

    history: sp.csr_array
    centres: np.ndarray
    precisions: np.ndarray
    spreads: np.ndarray
    effects: Sequence[np.ndarray]
    noises: Sequence[np.ndarray]

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        return row_counts(self.history), column_counts(self.history)

    @cached_property
    def _variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each side's noise and doubt over σ², with a last entry that an unknown id picks."""
        noises = [np.append(known, np.ones(1)) for known in self.noises]
        counts = [np.pad(known, (0, 1)) for known in self._counts]
        return list(zip(noises, map(row_variances, self.spreads, counts, noises), strict=True))

    def variances(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Of each pair's true rating around its prediction, over σ²."""
        (user_noises, user_doubts), (item_noises, item_doubts) = self._variances
        return user_noises[users] * item_noises[items] + user_doubts[users] + item_doubts[items]

    @until_moved
    def _regressors(self, side: Side) -> np.ndarray:
        return with_ones(self.fit.vectors[side.other])

    def system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        counts, base = row_counts(rows), self.precisions[side]
        noises, doubts = self._variances[side.other]
        own_noises = 1 if codes is None else np.repeat(self._variances[side][0][codes], counts)
        weights = 1 / (own_noises * noises[rows.indices] + doubts[rows.indices])
        rated = with_values(rows, np.repeat(history_scales(counts), counts))
        pulls = (self.centres[side] + multiply(rated, self.effects[side])) @ base
        vectors, offsets = self._regressors(side), self.offsets(side)
        return RowSystem(rows, vectors, 0, offsets, weights, base=base, pulls=pulls)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        """A rating counts by its value, and by moving the user's prior through being there."""
        system = self.system(USER, history, np.array([user]))
        unrated = with_values(history, np.zeros_like(history.data))
        query = system._replace(rows=unrated, offsets=None, pulls=system.vectors[[item]])
        through_prior = self.precisions[USER] @ solve_rows(query)[0]
        effects = self.effects[USER][history.indices] * history_scales(row_counts(history))
        return super().contributions(user, history, item) + effects @ through_prior

    def moved(self, earlier: sp.csr_array, touched: Sequence[np.ndarray]) -> "Priors":
        """Solves new rows, and moves known ones by as much as the news moves their solution.

        Solving known rows afresh would trade their posterior mean for a mode, which overfits.
        """
        shape = self.history.shape
        effects = list(map(grown, self.effects, shape[::-1]))
        noises = [1 + grown(self.noises[side] - 1, shape[side]) for side in Side]
        fit = self.fit.grown(shape)
        draft = replace(self, fit=fit, history=earlier, effects=effects, noises=noises)

        def solution(side: Side, history: sp.csr_array, codes: np.ndarray) -> np.ndarray:
            return solve_rows(draft.system(side, rows_on(side, history, codes), codes))

        # Known rows go first, and with the earlier doubts: a new row that had already been fitted
        # to a rating would hand its noise back to them.
        for known, side in ((True, USER), (True, ITEM), (False, USER), (False, ITEM)):
            codes = touched[side][(draft._counts[side][touched[side]] > 0) == known]
            if len(codes):
                moved = solution(side, self.history, codes)
                if known:
                    old = np.column_stack([fit.vectors[side][codes], fit.biases[side][codes]])
                    moved += old - solution(side, earlier, codes)
                draft.place(side, codes, (moved[:, :-1], moved[:, -1]))
        return draft
