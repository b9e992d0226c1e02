"""The posterior mean of a chain's predictions, kept as one low-rank model however long it runs.

Factors drift by rotations, so they can be averaged only over a few sweeps. Each such group's
product is added to the running sum, which is then cut back by an SVD that weights every user and
item by its number of ratings. The priors undergo the same linear maps, so they stay usable.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..._ops.products import cross, gram, multiply
from ...recommend.parts.factors import with_ones
from .chain import Chain, ChainSide

_GROUP_SWEEPS = 8


class SideSummary(NamedTuple):
    """Rows are factors and then a bias."""

    rows: np.ndarray
    centre: np.ndarray
    effects: np.ndarray
    covariance: np.ndarray  # of a row around its prior mean
    spreads: np.ndarray  # what each direction of an unrated row adds to a prediction's variance
    noises: np.ndarray  # the mean of 1 / w


def _root(matrix: np.ndarray) -> np.ndarray:
    """R with R Rᵀ = matrix, which may be singular."""
    values, vectors = linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))


def _weighted(side: ChainSide, stack: np.ndarray) -> np.ndarray:
    """The side's own rows of a stack, scaled so that products of two are means over ratings."""
    roots = np.sqrt(side.counts / side.ratings.nnz, dtype=np.float32)
    return stack[: len(roots)] * roots[:, None]


class PosteriorMean:
    """Each side is held as one stack: its rows, its prior's centre, and then its effects."""

    def __init__(self, chain: Chain, n_sweeps: int) -> None:
        self.chain, self.sides, self.n_sweeps = chain, chain.sides, n_sweeps
        self.rank = len(self.sides[0].centre) - 1
        height = sum(self.sides[0].ratings.shape) + 1
        self.group = np.zeros((2, height, self.rank + 1), np.float32)
        self.factors = [np.empty((height, 0), np.float32)] * 2
        self.biases = np.zeros((2, height))
        self.noises = [np.zeros(len(side.rows)) for side in self.sides]
        self.spreads = np.zeros((2, self.rank + 1))
        self.mean = self.precision = 0.0
        self.added = self.merged = 0

    def add(self) -> None:
        """Takes in the chain's state; to be called after each of the `n_sweeps`."""
        users, items = self.sides
        # A conditional mean in place of a draw has the same expectation and less noise.
        for s, (side, rows) in enumerate(((users, users.rows), (items, items.means))):
            self.group[s, : len(rows)] += rows
            self.group[s, len(rows)] += side.centre
            self.group[s, len(rows) + 1 :] += side.effects
            self.noises[s] += 1 / (side.weights * self.n_sweeps)
        self.precision += self.chain.precision / self.n_sweeps
        self.added += 1
        if self.added % _GROUP_SWEEPS == 0 or self.added == self.n_sweeps:
            self._merge_group()

    def _merge_group(self) -> None:
        size, self.merged = self.added - self.merged, self.added
        share, stacks = size / self.n_sweeps, self.group
        stacks /= size
        # The factors are centred, and the biases take up what that removes from their product.
        middles = []
        for side, stack in zip(self.sides, stacks, strict=True):
            n = len(side.rows)
            middles.append((side.counts / side.ratings.nnz).astype(np.float32) @ stack[:n, :-1])
            stack[: n + 1, :-1] -= middles[-1]
        self.mean += share * float(middles[0] @ middles[1])
        for s, stack in enumerate(stacks):
            self.biases[s] += share * (stack @ np.append(middles[1 - s], np.float32(1)))
            self.factors[s] = np.hstack([self.factors[s], share**0.5 * stack[:, :-1]])
            other = self.sides[1 - s]
            moments = gram(_weighted(other, with_ones(other.rows[:, :-1])))
            deviations = np.sqrt(self.sides[s].prior_variances())
            self.spreads[s] += share * linalg.eigvalsh(moments * np.outer(deviations, deviations))
        self._truncate(self.rank if self.added == self.n_sweeps else 2 * self.rank)
        stacks[:] = 0

    def _truncate(self, rank: int) -> None:
        roots = [
            _root(gram(_weighted(*pair))) for pair in zip(self.sides, self.factors, strict=True)
        ]
        left, values, right = linalg.svd(roots[0].T @ roots[1], lapack_driver="gesvd")
        kept = values[:rank] > max(1e-5 * values[0], 1e-12)
        scales = np.where(kept, values[:rank], np.inf) ** -0.5
        maps = (roots[1] @ right[:rank].T * scales, roots[0] @ left[:, :rank] * scales)
        self.factors = [multiply(*pair) for pair in zip(self.factors, maps, strict=True)]

    def _covariance(self, s: int) -> np.ndarray:
        """The last sweep's prior in the kept factors' axes."""
        side, other = self.sides[s], self.sides[1 - s]
        kept, drawn = (
            _weighted(other, with_ones(factors))
            for factors in (self.factors[1 - s], other.rows[:, :-1])
        )
        to_kept = linalg.pinvh(gram(kept), rtol=1e-7) @ cross(kept, drawn)
        return to_kept * side.prior_variances() @ to_kept.T

    def summary(self) -> tuple[float, list[SideSummary]]:
        """The global mean and both sides, with biases that average 0."""
        mean, summaries = self.mean, []
        for s, side in enumerate(self.sides):
            n = len(side.rows)
            stack = np.column_stack([self.factors[s], self.biases[s].astype(np.float32)])
            shift = float(self.biases[s, :n][side.counts > 0].mean())
            stack[: n + 1, -1] -= shift
            mean += shift
            prior = (stack[n], stack[n + 1 :], self._covariance(s))
            spreads = np.maximum(self.spreads[s], 0)
            summaries.append(SideSummary(stack[:n], *prior, spreads, self.noises[s]))
        return mean, summaries


def row_variances(spreads: np.ndarray, counts: np.ndarray, noises: np.ndarray) -> np.ndarray:
    """What the doubt about each row adds to a prediction's variance, from its number of ratings.

    Solves the learning curve v = Σ_k 1 / (1 / s_k + n / (noise + v)) (Sollich 1999) by iteration.
    """
    variances = np.zeros(len(counts))
    for _ in range(6):
        evidence = counts / (noises + variances)
        variances = sum((spread / (1 + spread * evidence) for spread in spreads), 0 * evidence)
    return variances
