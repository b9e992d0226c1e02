"""What a fit with `warm_start` takes over from the model as it was."""

from typing import Any

import numpy as np

from ..._solvers.factors import Factors
from .factors import factors_of

WARM_TEXT = {
    "warm_start": """
        warm_start : bool
            Whether `fit` on a fitted model starts from its factors, matched by id. It then keeps
            what "auto" chose before, and the new factors have the axes of the old ones. If the
            model knows fewer than half of the items, the fit starts afresh.
        """
}


def earlier_model(model: Any) -> Any:
    """The recommender that a fit in progress is to start from, or None."""
    if (earlier := model._earlier) is None:
        return None
    return earlier if np.mean(earlier._item_index.lookup(model._item_index) >= 0) >= 0.5 else None


def earlier_factors(model: Any) -> Factors | None:
    """Its factors in the order of the present ids, with zeros for those that are new."""
    if (earlier := earlier_model(model)) is None:
        return None
    users = earlier._user_index.lookup(model._user_index)
    items = earlier._item_index.lookup(model._item_index)
    mean, *pairs = factors_of(earlier)
    return Factors(mean, *(list(map(_taken, pair, (users, items))) for pair in pairs))


def _taken(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    rows = array[places]
    rows[places < 0] = 0
    return rows
