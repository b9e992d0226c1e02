"""The scorer of the rankers that are linear in a user's clicks."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...._ops.csr import select_rows
from ...._ops.ratings.top_lists import Request, TopLists
from ...._solvers.item_models.ease import DenseModel
from ...._solvers.item_models.scoring import ItemModel
from ..scorer import Scorer


@dataclass
class ItemScorer(Scorer):
    """Gives `model` each user's row of `inputs`, and a stranger's clicks."""

    inputs: sp.csr_array
    model: ItemModel | DenseModel

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.model.pairs(self.inputs, users, items)

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        return self.model.top(select_rows(self.inputs, users), request)

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        return self.model.top(history, request)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        row = select_rows(self.inputs, np.array([user]))
        # The inputs may be several copies of the items, and need not hold the whole history.
        places = np.searchsorted(history.indices, row.indices % history.shape[1])
        parts = np.bincount(places, self.model.contributions(row, item), history.nnz)
        return parts[: history.nnz].astype(np.float32)
