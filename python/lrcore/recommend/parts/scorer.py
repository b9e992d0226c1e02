"""What a recommender asks of its fitted model. Everything here is in indices, never in ids."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from ..._ops.ratings.top_lists import Request, TopLists


class Scorer(ABC):
    """Scores pairs and ranks items.

    A scorer holds the estimator's arrays and never the estimator, so that a model which is dropped
    frees its memory at once. Making one costs nothing: what it needs, it computes on first use.
    """

    @abstractmethod
    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The unclipped score of each pair; −1 is an unknown user or item."""

    @abstractmethod
    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        """The lists of these known users, by the scores of `predict`."""

    @abstractmethod
    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        """The list of a user who is known only by this row."""

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists | None:
        """Lists of items like these; None leaves it to the cosine of who used them."""
        return None

    def rank_one(self, user: int, seen: np.ndarray, request: Request) -> TopLists | None:
        """A quicker way to one list without the sorted items `seen`; None leaves it to `rank`.

        It is called outside `threads`, so it must not use BLAS.
        """
        return None

    def rank_one_similar(self, item: int, itself: np.ndarray, request: Request) -> TopLists | None:
        """The same for `rank_similar`."""
        return None

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray | None:
        """What each entry of the user's history adds to the item's score; None if it is no sum."""
        return None

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Fresh rows for users and items whose dot product is the score; None if there are none."""
        return None

    def directions(self) -> np.ndarray | None:
        """A float32 unit vector per item, for `diversity`; None leaves it to who used them."""
        return None
