"""Alternating least squares in indices, for ratings and for interactions alike.

A sweep solves every item with the users held fixed, and then every user. Between sweeps the
factors move to the basis that leaves all scores as they are and makes the penalty least. That
removes the slowest directions of plain alternation, and shows which components have died out.
The first sweeps on interactions do without it, since there it gains less than it costs.
No step raises the objective. docs/als.md has the mathematics.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..._linalg.blocks import (
    Blocks,
    is_local,
    map_blocks,
    split_like,
    stack_blocks,
    sum_blocks,
    visiting,
)
from ..._ops import lapack
from ..._ops.devices import beside
from ..._ops.ratings.row_solves import RowSystem, whole_registers
from ..._ops.ratings.side import ITEM, USER, Side
from ..factors import Factors, Solved
from .party import Party, Settings
from .unknowns import Step, Unknowns

# Rows move this much further than their own optimum, towards which the other side will yield.
_OVERSHOOT = 0.4
# Shares of `Problem.strength`: a weak component is worth replacing, and a dead one is dropped.
_WEAK, _DEAD = 1e-2, 1e-4
# A fit that is still going after this many sweeps is ill-conditioned, and gets more CG steps.
_QUICK_SWEEPS, _MORE_STEPS = 12, 4
# Along a direction with less than this share of the largest's energy, factors are only rounding.
_LEAST_ENERGY = 1e-8


class Problem(NamedTuple):
    """The objective, less its `Settings`. Pairs hold the users, then the items."""

    rows: tuple[Blocks, Blocks]
    parties: tuple[Party, Party]
    biases: Sequence[np.ndarray]  # to start from
    mean: float
    deviation: float  # of what the factors are to explain
    strength: float  # the penalty on a component that barely stands out from noise
    concavity: float
    confidence: float | None  # None for ratings


class Alternation:
    """A fit in progress. Factors have `live` columns, and then zeros up to whole registers."""

    def __init__(self, problem: Problem, rank: int, exact: bool, rng: np.random.Generator) -> None:
        self.problem, self.parties, self.exact, self.rng = problem, problem.parties, exact, rng
        self.rank, self.live = min(rank, *problem.rows[0].shape), 0
        self.ridge_shape, self.sweeps = self._ones(0), 0
        self.blocks = [
            self._placed(side, np.empty((len(biases), 0), like=biases), biases)
            for side, biases in zip(Side, problem.biases, strict=True)
        ]
        # Both parties' penalty matrices, while they describe the present factors.
        self.penalties: tuple[np.ndarray, ...] = ()

    def _ones(self, size: int) -> np.ndarray:
        return np.ones(size, like=self.parties[USER].counts)

    def _width(self, rank: int) -> int:
        return whole_registers(rank, on_any_cpu=not is_local(self.problem.rows[USER]))

    def _placed(self, side: Side, factors: np.ndarray, biases: np.ndarray) -> Blocks:
        rows, party = self.problem.rows[side], self.parties[side]
        arrays = (factors, biases.astype(np.float32), party.ridges, party.shares)
        return map_blocks(Unknowns, *(split_like(rows, array) for array in arrays))

    def gathered(self, side: Side) -> Solved:
        """A side's factors and biases, in one piece."""
        return stack_blocks(itemgetter(0, 1), self.blocks[side])

    def factors(self) -> Factors:
        """The model as it stands."""
        vectors, biases = zip(*map(self.gathered, Side), strict=True)
        return Factors(self.problem.mean, [side[:, : self.live] for side in vectors], biases)

    def _set_width(self, live: int, rank: int, for_items: np.ndarray | None = None) -> None:
        """Keep the first `live` components, and add zeros up to `rank`, or these for the items."""
        width = self._width(rank)
        added = (None, None if for_items is None else split_like(self.blocks[ITEM], for_items))
        for side in Side:
            self.blocks[side] = map_blocks(
                Unknowns.widened, self.blocks[side], live, width, added[side]
            )
        self.live = rank
        self.ridge_shape = np.append(self.ridge_shape[:live], self._ones(width - live))

    def resume(self, start: Factors, settings: Settings) -> None:
        """Take over an earlier model, in which new users and items are zero."""
        has_biases = self.problem.confidence is None
        for side, fresh in zip(Side, self.problem.biases, strict=True):
            biases = np.where((start.biases[side] != 0) & has_biases, start.biases[side], fresh)
            self.blocks[side] = self._placed(side, start.vectors[side], biases)
        self.ridge_shape = self._ones(live := min(self.rank, start.vectors[ITEM].shape[1]))
        self._set_width(live, live)
        if has_biases:
            self.objective(settings, balances=True)

    def renew(self, settings: Settings, size: float = 1) -> None:
        """Put random components of this `size` in the place of those that are missing or weak.

        Then the users are solved, unless there was nothing to do at full size.
        """
        self._balance(_WEAK * size)
        live, counts = min(self.live, self.rank), self.parties[ITEM].counts
        if self.live == self.rank and size == 1:
            return
        if self.live != self.rank:
            noise = beside(counts, self.rng.random((len(counts), self.rank - live), np.float32))
            noise -= 0.5
            sizes = size * self.problem.deviation * counts / (counts + 10) / self.rank
            noise *= 3 * np.sqrt(sizes, dtype=np.float32)[:, None]
            self._set_width(live, self.rank, noise)
        self._solve(USER, settings, 1, 1)

    def sweep(self, settings: Settings, last: bool = False) -> float:
        """Solve the items and then the users, and return the objective."""
        self._balance(_DEAD)
        # Linked rows move at once, which leaves less room to overshoot.
        relaxation = 1 if last else 1 + _OVERSHOOT * (1 - settings.graph_share)
        self.sweeps += 1
        steps = 1 if self.sweeps <= _QUICK_SWEEPS else _MORE_STEPS
        self._solve(ITEM, settings, steps, relaxation)
        self._solve(USER, settings, steps, relaxation)
        balances = self.problem.confidence is None or self.sweeps >= _QUICK_SWEEPS
        return self.objective(settings, balances)

    def objective(self, settings: Settings, balances: bool = False) -> float:
        """Once the users are solved. The penalties are kept if the next sweep `balances`."""
        unit, whole = self.problem.strength, balances or self.problem.concavity > 0
        total, matrices = 0.0, []
        for side, party in zip(Side, self.parties, strict=True):
            misfit, matrix, squares = sum_blocks(Unknowns.objective, self.blocks[side], unit, whole)
            total += (party.bias_ridge or 0) * squares + (misfit if side == USER else 0)
            if party.graph is not None:
                on_factors, on_biases = party.relief(settings, unit, *self.gathered(side))
                matrix, total = matrix - on_factors, total - on_biases
            total += settings.alpha * unit * self._concave_trace(matrix)
            matrices.append(matrix)
        self.penalties = tuple(matrices) if balances else ()
        return float(total)

    def _concave_trace(self, matrix: np.ndarray) -> float:
        if not (concavity := self.problem.concavity):
            return np.trace(matrix)
        return (
            np.linalg.slogdet(np.eye(len(matrix), like=matrix) + concavity * matrix)[1] / concavity
        )

    def _balance(self, least: float) -> None:
        """Make both penalty matrices the same diagonal one, without components below `least`."""
        if not self.penalties:
            return
        users, items = (matrix[: self.live, : self.live] for matrix in self.penalties)
        # Any invertible root leaves the scores unchanged, so a singular matrix may be lifted.
        root = np.linalg.cholesky(items + np.diag(1e-4 * np.diag(items) + 1e-20))
        squares, rotation = lapack.eigh(root.T @ users @ root)
        kept = np.flatnonzero(squares > max(least**2, 1e-12 * squares.max(initial=0)))[::-1]
        squares, change = squares[kept], root @ rotation[:, kept]
        self._change_basis(change * squares**-0.25, users @ change * squares**-0.75)
        # The concave penalty's tangent lies above it, so that lowering one lowers the other.
        self.ridge_shape = self._ones(self._width(self.live))
        self.ridge_shape[: self.live] /= 1 + self.problem.concavity * np.sqrt(squares)
        self.penalties = ()

    def _change_basis(self, for_users: np.ndarray, for_items: np.ndarray) -> None:
        width, self.live = self._width(self.live), for_users.shape[1]
        for side, change in zip(Side, (for_users, for_items), strict=True):
            padded = np.zeros((width, self._width(self.live)), np.float32, like=change)
            padded[: len(change), : self.live] = change
            self.blocks[side] = map_blocks(Unknowns.in_basis, self.blocks[side], padded)

    def _diagonal_gram(self, side: Side) -> np.ndarray:
        """Rotate to the eigenbasis of the side's Gram matrix, where it costs each row little."""
        gram = sum_blocks(Unknowns.gram, self.blocks[side])
        values, rotation = lapack.eigh(gram[: self.live, : self.live])
        kept = np.flatnonzero(values > _LEAST_ENERGY * values.max(initial=0))[::-1]
        self._change_basis(rotation[:, kept], rotation[:, kept])
        self.ridge_shape = self._ones(self._width(self.live))
        return np.diag(np.pad(values[kept], (0, len(self.ridge_shape) - self.live)))

    def _solve(self, side: Side, settings: Settings, steps: int, relaxation: float) -> None:
        problem, party, pulls = self.problem, self.parties[side], None
        rows = problem.rows[side]
        base = None if problem.confidence is None else self._diagonal_gram(side.other)
        system = RowSystem(
            None,
            self._ones(0),
            None,
            ridge_shape=self.ridge_shape,
            base=base,
            confidence=problem.confidence,
            bias_ridge=party.bias_ridge,
        )
        if party.graph is not None:
            pulls = split_like(rows, party.pulls(settings, self.ridge_shape, *self.gathered(side)))
        effort = (0, 1) if self.exact else (steps, relaxation)
        step = Step(system, problem.mean, settings.alpha, *effort)
        own, other = side.first(self.blocks)
        self.blocks[side] = map_blocks(Unknowns.solved, own, step, rows, pulls, *visiting(other))
