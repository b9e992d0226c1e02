"""Alternating least squares in indices, for ratings and for interactions alike.

A sweep solves every item with the users held fixed, and then every user. Between sweeps the
factors move to the basis that leaves all scores as they are and makes the penalty least. That
removes the slowest directions of plain alternation, and shows which components have died out.
The first sweeps on interactions do without it, since there it gains less than it costs.
No step raises the objective. docs/als.md has the mathematics.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, collect_blocks, split_like, stacked
from ..._ops import lapack
from ..._ops.devices import beside
from ..._ops.products import aligned_empty, gram, multiply
from ..._ops.ratings.row_solves import (
    RowSystem,
    refine_rows,
    solve_rows,
    weighted_squares,
    whole_registers,
)
from ..._ops.ratings.side import ITEM, USER, Side
from ..factors import Factors
from .party import Party, Settings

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
    mean: float
    deviation: float  # of what the factors are to explain
    strength: float  # the penalty on a component that barely stands out from noise
    concavity: float
    confidence: float | None  # None for ratings


def _solve_block(
    shared: RowSystem,
    moments: np.ndarray,
    steps: int,
    relaxation: float,
    rows: sp.csr_array,
    ridges: np.ndarray,
    pulls: np.ndarray | None,
    factors: np.ndarray,
    biases: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """New factors and biases, and their misfit. No `steps` asks for the exact solution."""
    system = shared._replace(rows=rows, ridges=ridges, pulls=pulls)
    if not steps:
        exact = solve_rows(system)
        factors = exact[:, : factors.shape[1]]
        biases = biases if system.bias_ridge is None else exact[:, -1]
    return refine_rows(system, moments, factors, biases, steps, relaxation)


class Alternation:
    """A fit in progress. Factors have `live` columns, and then zeros up to whole registers."""

    def __init__(self, problem: Problem, rank: int, exact: bool, rng: np.random.Generator) -> None:
        self.problem, self.parties, self.exact, self.rng = problem, problem.parties, exact, rng
        self.rank, self.live = min(rank, *problem.rows[0].shape), 0
        self.ridge_shape, self.sweeps = self._ones(0), 0
        # Both parties' penalty matrices, while they describe the present factors.
        self.penalties: tuple[np.ndarray, ...] = ()

    def _ones(self, size: int) -> np.ndarray:
        return np.ones(size, like=self.parties[USER].counts)

    def factors(self) -> Factors:
        """The model as it stands."""
        vectors = [party.factors[:, : self.live] for party in self.parties]
        return Factors(self.problem.mean, vectors, [party.biases for party in self.parties])

    def _set_width(self, live: int, rank: int) -> None:
        """Keep the first `live` components, and add zeros up to `rank`."""
        width = whole_registers(rank)
        for party in self.parties:
            factors = aligned_empty((len(party.biases), width), np.float32, like=party.biases)
            factors[:, :live], factors[:, live:] = party.factors[:, :live], 0
            party.factors = factors
        self.live = rank
        self.ridge_shape = np.append(self.ridge_shape[:live], self._ones(width - live))

    def resume(self, start: Factors, settings: Settings) -> None:
        """Take over an earlier model, in which new users and items are zero."""
        for party, factors in zip(self.parties, start.vectors, strict=True):
            party.factors = factors
        self.ridge_shape = self._ones(live := min(self.rank, start.vectors[ITEM].shape[1]))
        self._set_width(live, live)
        if self.problem.confidence is None:
            for party, biases in zip(self.parties, start.biases, strict=True):
                party.biases = np.where(biases != 0, biases, party.biases)
            self.penalties = self._penalties(settings, True)[0]

    def renew(self, settings: Settings, size: float = 1) -> float:
        """Put random components of this `size` in the place of those that are missing or weak.

        Then the users are solved, and their misfit is returned; ∞ if nothing was to be done.
        """
        self._balance(_WEAK * size)
        live = min(self.live, self.rank)
        if self.live == self.rank and size == 1:
            return np.inf
        if self.live != self.rank:
            self._set_width(live, self.rank)
        items = self.parties[ITEM]
        noise = beside(
            items.counts, self.rng.random((len(items.counts), self.rank - live), np.float32)
        )
        noise -= 0.5
        sizes = size * self.problem.deviation * items.counts / (items.counts + 10) / self.rank
        noise *= 3 * np.sqrt(sizes, dtype=np.float32)[:, None]
        items.factors[:, live : self.rank] = noise
        return self._solve(USER, settings, 1, 1)

    def sweep(self, settings: Settings, last: bool = False) -> float:
        """Solve the items and then the users, and return the objective."""
        self._balance(_DEAD)
        # Linked rows move at once, which leaves less room to overshoot.
        relaxation = 1 if last else 1 + _OVERSHOOT * (1 - settings.graph_share)
        self.sweeps += 1
        steps = 1 if self.sweeps <= _QUICK_SWEEPS else _MORE_STEPS
        self._solve(ITEM, settings, steps, relaxation)
        misfit = self._solve(USER, settings, steps, relaxation)
        balances = self.problem.confidence is None or self.sweeps >= _QUICK_SWEEPS
        return self.objective(misfit, settings, balances)

    def _penalties(self, settings: Settings, whole: bool) -> tuple[tuple[np.ndarray, ...], float]:
        parts = [party.penalties(settings, self.problem.strength, whole) for party in self.parties]
        matrices, on_biases = zip(*parts, strict=True)
        return matrices, sum(on_biases)

    def objective(self, misfit: float, settings: Settings, balances: bool = False) -> float:
        """The misfit plus the penalties, which are kept if the next sweep `balances`."""
        matrices, on_biases = self._penalties(settings, balances or self.problem.concavity > 0)
        self.penalties = matrices if balances else ()
        on_factors = sum(map(self._concave_trace, matrices))
        return float(misfit + settings.alpha * self.problem.strength * on_factors + on_biases)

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
        self.ridge_shape = self._ones(whole_registers(self.live))
        self.ridge_shape[: self.live] /= 1 + self.problem.concavity * np.sqrt(squares)
        self.penalties = ()

    def _change_basis(self, for_users: np.ndarray, for_items: np.ndarray) -> None:
        self.live = for_users.shape[1]
        for party, change in zip(self.parties, (for_users, for_items), strict=True):
            padded = np.zeros(
                (party.factors.shape[1], whole_registers(self.live)), np.float32, like=change
            )
            padded[: len(change), : self.live] = change
            party.factors = multiply(party.factors, padded)

    def _diagonal_gram(self, party: Party) -> np.ndarray:
        """Rotate to the eigenbasis of the party's Gram matrix, where it costs each row little."""
        values, rotation = lapack.eigh(gram(party.factors)[: self.live, : self.live])
        kept = np.flatnonzero(values > _LEAST_ENERGY * values.max(initial=0))[::-1]
        self._change_basis(rotation[:, kept], rotation[:, kept])
        self.ridge_shape = self._ones(party.factors.shape[1])
        return np.diag(np.pad(values[kept], (0, len(self.ridge_shape) - self.live)))

    def _solve(self, side: Side, settings: Settings, steps: int, relaxation: float) -> float:
        problem, (own, other) = self.problem, side.first(self.parties)
        base = None if problem.confidence is None else self._diagonal_gram(other)
        shared = RowSystem(
            None,
            other.factors,
            None,
            offsets=other.biases + np.float32(problem.mean),
            ridge_shape=self.ridge_shape,
            base=base,
            confidence=problem.confidence,
            bias_ridge=own.bias_ridge,
        )
        moments = weighted_squares(other.factors, other.shares)
        rows, pulls = problem.rows[side], own.pulls(settings, self.ridge_shape)
        by_row = (
            None if array is None else split_like(rows, array)
            for array in (settings.alpha * own.ridges, pulls, own.factors, own.biases)
        )
        effort = (0, 1) if self.exact else (steps, relaxation)
        blocks = collect_blocks(_solve_block, shared, moments, *effort, rows, *by_row)
        factors, biases, misfits = zip(*blocks, strict=True)
        own.factors, own.biases = stacked(factors), stacked(biases)
        return sum(misfits)
