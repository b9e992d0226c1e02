"""The posterior mean of a chain's predictions, kept as one low-rank model however long it runs.

Factors drift by rotations, so they can be averaged only over a few sweeps. Each such group's
product is added to the running sum, which is then cut back by an SVD that weights every user and
item by its number of ratings. The priors undergo the same linear maps, so they stay usable.
"""

import numpy as np
import scipy.sparse as sp
from scipy import linalg

from ..._ops.csr import transpose, with_values
from ..._ops.products import cross, gram, multiply
from ..._runtime.progress import progress
from ..factors import Factors, with_ones
from .chain import Chain, ChainSide
from .priors import Priors

# Factors turn little in this many sweeps, so they can be averaged as they are.
_GROUP_SWEEPS = 8
# The share of the sweeps that the chain gets to forget its start.
_BURN_IN = 1 / 8
# Added to a prior's variances, so that a direction which has died out keeps a finite precision.
_LEAST_VARIANCE = 1e-5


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

    def summary(self, history: sp.csr_array, mean: float, scale: float) -> Priors:
        """In the units of `history`, from which the chain's ratings lack this mean and scale."""
        units = np.append(np.full(self.rank, scale**0.5), scale).astype(np.float32)
        per_unit = scale * self.precision**-0.5 / units.astype(np.float64)
        shifts, sides = self.mean, []
        for s, side in enumerate(self.sides):
            n = len(side.rows)
            stack = np.column_stack([self.factors[s], self.biases[s].astype(np.float32)])
            # The biases average 0.
            shift = float(self.biases[s, :n][side.counts > 0].mean())
            stack[: n + 1, -1] -= shift
            shifts += shift
            stack *= units
            # Times the noise variance, as a least-squares system takes it.
            precision = linalg.pinvh(self._covariance(s) + _LEAST_VARIANCE * np.eye(len(units)))
            parts = (stack[:n, :-1], stack[:n, -1], stack[n], stack[n + 1 :])
            sides.append((*map(np.array, parts), precision * np.outer(per_unit, per_unit)))
        vectors, biases, centres, effects, precisions = zip(*sides, strict=True)
        fit = Factors(mean + scale * shifts, vectors, biases)
        spreads = self.precision * np.maximum(self.spreads, 0)
        noises = [side.astype(np.float32) for side in self.noises]
        return Priors(
            fit, history, np.array(centres), np.array(precisions), spreads, effects, noises
        )


def sample_posterior(
    history: sp.csr_array, rank: int, n_sweeps: int, rng: np.random.Generator, verbose: bool = False
) -> tuple[Priors, float, np.ndarray]:
    """The posterior's summary, the noise's deviation, and each sweep's weighted training RMSE."""
    mean = float(history.data.mean(dtype=np.float64))
    # Equal ratings have no deviation to go by.
    scale = float(history.data.std(dtype=np.float64)) or abs(mean) or 1.0
    by_user = with_values(history, np.divide(history.data - mean, scale, dtype=np.float32))
    chain, discarded = Chain(by_user, transpose(by_user), rank, rng), int(_BURN_IN * n_sweeps)
    posterior = PosteriorMean(chain, n_sweeps - discarded)
    for sweep in progress(range(n_sweeps), "Sampling", verbose):
        chain.sweep()
        if sweep >= discarded:
            posterior.add()
    noise_std = scale * posterior.precision**-0.5
    return posterior.summary(history, mean, scale), noise_std, scale * np.array(chain.losses)
