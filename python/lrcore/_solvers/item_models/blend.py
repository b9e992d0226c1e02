"""LinearRanker's model: local ridge regressions among the items, blended with a low-rank part.

`clicks` is a float32 users × items matrix whose entries are 1, or positive weights. An item's
popularity is its column's sum over the mean of those sums.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, map_blocks, row_offsets, stack_blocks, transpose_blocks
from ..._ops.csr import reduce_rows, transpose, with_values
from .local_ridge import PREFERENCE_POWER, Regressions, scaled
from .scoring import ItemModel, priors
from .spectral import length_scales

# An item of this popularity has twice the ridge of a rare one: a flat optimum on validation rows.
_RIDGE_DOUBLES_AT = 2
# A source counts in the low-rank part by this power of its popularity; −½ would be a projection.
_FACTOR_SOURCE_POWER = -0.35
# The size of weight that sharpening leaves as it is.
_PLAIN_WEIGHT = 0.02


class Constants(NamedTuple):
    """LinearRanker's parameters of the same names."""

    alpha: float
    n_components: int
    blend: float
    blend_decay: float
    user_damping: float
    sharpening: float
    source_power: float
    target_power: float
    factor_power: float
    prior: float


class Usage(NamedTuple):
    """How much each item is used."""

    counts: np.ndarray
    mean: float  # over the items that are used at all
    popularity: np.ndarray

    @classmethod
    def of(cls, clicks: sp.csr_array) -> "Usage":
        counts = np.bincount(clicks.indices, clicks.data, clicks.shape[1]).astype(np.float32)
        mean = float(counts.sum(dtype=float) / max(np.count_nonzero(counts), 1)) or 1.0
        return cls(counts, mean, np.maximum(counts, min(mean, 1)) / np.float32(mean))

    def power(self, exponent: float) -> np.ndarray:
        return self.popularity ** np.float32(exponent)

    def ridges(self, alpha: float) -> np.ndarray:
        return alpha * (1 + self.popularity / _RIDGE_DOUBLES_AT)

    def factor_scales(self, basis: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
        """The source and target scales of the low-rank part, which undo its normalisation."""
        lengths = length_scales(basis)
        return lengths * self.power(_FACTOR_SOURCE_POWER), lengths * self.power(0.5 + power)


def regressions(
    clicks: sp.csr_array, usage: Usage, user_damping: float, n_neighbors: int
) -> Regressions:
    """The regressions among the items. The users' weights average 1 over the clicks."""
    totals = reduce_rows(np.add, clicks).astype(float)
    weights = np.maximum(totals, 1) ** -user_damping
    weights *= totals.sum() / (weights @ totals or 1)
    return Regressions.among(clicks, weights, usage.power(PREFERENCE_POWER), n_neighbors)


def sharpened(weights: sp.csr_array, power: float) -> sp.csr_array:
    """The weights with the small ones, which are mostly noise, made smaller still."""
    sizes = np.abs(weights.data) / np.float32(_PLAIN_WEIGHT)
    sizes **= np.float32(power)
    return with_values(weights, sizes * weights.data)


def weights_into(
    targets: np.ndarray,
    clicks: sp.csr_array,
    constants: Constants,
    n_neighbors: int,
    verbose: bool = False,
) -> sp.csr_array:
    """The sparse weights, with a row for each of these targets."""
    usage = Usage.of(clicks)
    problem = regressions(clicks, usage, constants.user_damping, n_neighbors)
    weights = problem.solve(targets, usage.ridges(constants.alpha), verbose)
    weights = sharpened(weights, constants.sharpening)
    powers = usage.power(constants.target_power)[targets], usage.power(constants.source_power)
    return scaled(weights, *powers)


def _row_numbers(block: sp.csr_array, first: int) -> np.ndarray:
    return first + np.arange(block.shape[0])


def sparse_weights(
    blocks: Blocks, clicks: sp.csr_array, constants: Constants, n_neighbors: int, verbose: bool
) -> sp.csr_array:
    """All of them, sources × targets. The targets are shared out among the holders of `blocks`."""
    items = transpose_blocks(blocks)
    targets = map_blocks(_row_numbers, items, row_offsets(items))
    return transpose(stack_blocks(weights_into, targets, clicks, constants, n_neighbors, verbose))


def blended_model(
    weights: sp.csr_array, basis: np.ndarray, usage: Usage, constants: Constants
) -> ItemModel:
    """What scores with these fitted parts."""
    sources, targets = usage.factor_scales(basis, constants.factor_power)
    prior = priors(usage.counts, constants.prior)
    targets *= constants.blend
    return ItemModel(weights, prior, basis, sources, targets, constants.blend_decay)
