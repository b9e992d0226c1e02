"""Recommenders whose users and items each solve a ridge regression."""

from abc import abstractmethod

import numpy as np
import scipy.sparse as sp

from ..._ops.ratings.row_solves import RowSystem, entry_contributions, solve_rows
from .factors import FactorRecommender, Side


class LeastSquaresRecommender(FactorRecommender):
    """Gives fold-in, `update` and `explain` to a model that can describe its rows' regressions."""

    @abstractmethod
    def _row_system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        """The regression of these users or items (`codes` is None for someone new).

        Its unknowns are the row's factors and then, if there is one more, its bias.
        """

    def _fold_in(
        self, side: Side, rows: sp.csr_array, codes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        solutions = solve_rows(self._row_system(side, rows, codes))
        rank = self.item_factors_.shape[1]
        has_bias = solutions.shape[1] > rank
        biases = solutions[:, rank] if has_bias else np.zeros(len(solutions), np.float32)
        return solutions[:, :rank], biases

    def _contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        system = self._row_system("user", history, np.array([user]))
        return entry_contributions(system, system.design(item))
