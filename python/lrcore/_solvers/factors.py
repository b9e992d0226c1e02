"""Scores of the form mean + user bias + item bias + user factors · item factors, and new rows."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import getitem
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Blocks, stack_blocks, take_rows
from .._ops import lapack
from .._ops.csr import transpose
from .._ops.products import cross, multiply
from .._ops.ratings.row_solves import RowSystem, entry_contributions, solve_rows
from .._ops.ratings.side import ITEM, USER, Side

Method = TypeVar("Method", bound=Callable[..., Any])
# The factors and the biases of some users, or of some items.
Solved = tuple[np.ndarray, np.ndarray]


def grown(array: np.ndarray, n_rows: int) -> np.ndarray:
    """A copy with rows of zeros added."""
    return np.concatenate([array, np.zeros((n_rows - len(array), *array.shape[1:]), array.dtype)])


def with_ones(factors: np.ndarray) -> np.ndarray:
    """The factors, and a column of ones that a bias multiplies."""
    return np.column_stack([factors, np.ones(len(factors), np.float32, like=factors)])


def rows_on(side: Side, history: Blocks, codes: np.ndarray) -> sp.csr_array:
    """The histories of these users or items, one row each."""
    if side == USER:
        return take_rows(history, codes)
    return transpose(stack_blocks(getitem, history, np.s_[:, codes]))


class Factors(NamedTuple):
    """A fitted model in the ratings' own units. Both pairs are indexed by `Side`."""

    mean: float
    vectors: Sequence[np.ndarray]
    biases: Sequence[np.ndarray]

    @classmethod
    def of_biases(cls, mean: float, *biases: np.ndarray) -> "Factors":
        """A model of rank 0."""
        vectors = [np.empty((len(side), 0), np.float32) for side in biases]
        return cls(mean, vectors, [side.astype(np.float32) for side in biases])

    def grown(self, shape: tuple[int, int]) -> "Factors":
        """A copy in which further users and items are zero."""
        return Factors(self.mean, *(list(map(grown, pair, shape)) for pair in self[1:]))


def turned(
    vectors: Sequence[np.ndarray], earlier: Factors, rank: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Both sides in `rank` columns, rotated as near to the earlier items as can be; and the turn.

    This is the orthogonal Procrustes problem. No score changes.
    """
    width, products = vectors[ITEM].shape[1], np.zeros((rank, rank))
    target = earlier.vectors[ITEM][:, :rank]
    products[:width, : target.shape[1]] = cross(vectors[ITEM], target)
    left, _, right = lapack.svd(products)
    turn = left @ right
    return [multiply(side, turn[:width]) for side in vectors], turn


def until_moved(method: Method) -> Method:
    """Keeps the result of a `FoldIn`'s method, for each argument, until its factors change."""

    @functools.wraps(method)
    def wrapper(self: "FoldIn", *args: Any) -> Any:
        if (key := (method, *args)) not in self.kept:
            self.kept[key] = method(self, *args)
        return self.kept[key]

    return cast(Method, wrapper)


@dataclass
class FoldIn(ABC):
    """How a model fits some users, or some items, with the other side held fixed."""

    fit: Factors
    kept: dict[Any, Any] = field(default_factory=dict, init=False)

    @abstractmethod
    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        """What fits these histories. `codes` says whose they are, and is None for someone new."""

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray | None:
        """What each entry of the user's history adds to the item's score, if that is a sum."""
        return None

    @until_moved
    def offsets(self, side: Side) -> np.ndarray:
        """What the mean and the other side's biases add to the ratings of a row on this side."""
        return self.fit.biases[side.other] + np.float32(self.fit.mean)

    def place(self, side: Side, codes: np.ndarray, solved: Solved) -> None:
        """Writes these rows into `fit`."""
        self.fit.vectors[side][codes], self.fit.biases[side][codes] = solved
        self.kept.clear()

    def updated(self, history: Blocks, touched: Sequence[np.ndarray]) -> Factors:
        """New factors for a history that may have grown, with the `touched` rows solved again."""
        draft = replace(self, fit=self.fit.grown(history.shape))
        rows = [rows_on(side, history, touched[side]) for side in Side]
        # New ids on one side are first seen at zero by the other, so both are solved twice.
        sweeps = 1 if history.shape == tuple(map(len, self.fit.biases)) else 2
        for side in (USER, *(ITEM, USER) * sweeps):
            draft.place(side, touched[side], draft.solve(side, rows[side], touched[side]))
        return draft.fit


class RidgeFoldIn(FoldIn):
    """For a model whose users and items each solve a ridge regression."""

    @abstractmethod
    def system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        """The regressions. Their unknowns are the factors and then, if one is left, a bias."""

    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        solved, rank = solve_rows(self.system(side, rows, codes)), self.fit.vectors[side].shape[1]
        biases = solved[:, rank] if solved.shape[1] > rank else np.zeros(len(solved), np.float32)
        return solved[:, :rank], biases

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        system = self.system(USER, history, np.array([user]))
        return entry_contributions(system, system.design(item))
