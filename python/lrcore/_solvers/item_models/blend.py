"""The model of LinearRanker and NextItem: local ridge regressions, blended with a low-rank part."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, map_blocks, row_offsets, stack_blocks, transpose_blocks
from ..._ops.csr import transpose, with_values
from .local_ridge import scaled, with_columns
from .scoring import ItemModel, priors
from .spectral import Spectrum, folded_in, length_scales, refined
from .tasks import Task

# A source counts in the low-rank part by this power of its popularity; −½ would be a projection.
_FACTOR_SOURCE_POWER = -0.35
# The size of weight that sharpening leaves as it is.
_PLAIN_WEIGHT = 0.02
# Rounds of subspace iteration from a random start, and from the basis of nearly the same clicks.
_COLD_ROUNDS, _WARM_ROUNDS = 3, 1
# An update that touches this share of the items computes the whole model again.
_REFIT_SHARE = 0.5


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


def factor_scales(task: Task, basis: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The low-rank part's scale for each input and each target, which undo its normalisation."""
    lengths = length_scales(basis)
    sources = np.tile(lengths, task.copies) * task.input_power(_FACTOR_SOURCE_POWER)
    return sources, lengths * task.usage.power(0.5 + power)


def sharpened(weights: sp.csr_array, power: float) -> sp.csr_array:
    """The weights with the small ones, which are mostly noise, made smaller still."""
    sizes = np.abs(weights.data) / np.float32(_PLAIN_WEIGHT)
    sizes **= np.float32(power)
    return with_values(weights, sizes * weights.data)


def _weights_into(
    targets: np.ndarray, task: Task, at: Constants, n_neighbors: int, verbose: bool = False
) -> sp.csr_array:
    """The sparse weights, with a row for each of these targets."""
    problem = task.regressions(at.user_damping, n_neighbors)
    weights = sharpened(problem.solve(targets, task.ridges(at.alpha), verbose), at.sharpening)
    powers = task.usage.power(at.target_power)[targets], task.input_power(at.source_power)
    return scaled(weights, *powers)


def _row_numbers(block: sp.csr_array, first: int) -> np.ndarray:
    return first + np.arange(block.shape[0])


class Blend(NamedTuple):
    """The fitted parts. `is_folded_in` flags the items that the basis was not made from."""

    constants: Constants
    n_neighbors: int
    weights: sp.csr_array  # inputs × items
    spectrum: Spectrum
    is_folded_in: np.ndarray

    @classmethod
    def solved(
        cls,
        task: Task,
        blocks: Blocks,
        constants: Constants,
        n_neighbors: int,
        start: Spectrum,
        verbose: bool = False,
    ) -> "Blend":
        """The model of `task`. The holders of `blocks`, which are its clicks, share the work.

        `start` is overwritten.
        """
        counts = task.usage.counts
        spectrum = refined(
            blocks, counts, start, _WARM_ROUNDS if start.values.any() else _COLD_ROUNDS
        )
        items = transpose_blocks(blocks)
        targets = map_blocks(_row_numbers, items, row_offsets(items))
        weights = stack_blocks(_weights_into, targets, task, constants, n_neighbors, verbose)
        return cls(constants, n_neighbors, transpose(weights), spectrum, counts == 0)

    def updated(self, task: Task, blocks: Blocks, targets: np.ndarray) -> "Blend":
        """With these targets solved again. Only `weights` need have grown to the task's items."""
        constants, n_neighbors, weights, (basis, values), is_folded_in = self
        added = weights.shape[1] - len(basis)
        spectrum = Spectrum(np.pad(basis, ((0, added), (0, 0))), values)
        if len(targets) > _REFIT_SHARE * weights.shape[1]:
            return self.solved(task, blocks, constants, n_neighbors, spectrum)
        if len(targets):
            new = _weights_into(targets, task, constants, n_neighbors)
            weights = with_columns(weights, targets, new)
        # Items that came after the basis hang on those that it was made from, so they cannot drift.
        is_folded_in = np.append(is_folded_in, np.ones(added, bool))
        if len(late := np.flatnonzero(is_folded_in)):
            spectrum.basis[late] = 0
            spectrum.basis[late] = folded_in(task.clicks, task.usage.counts, spectrum, late)
        return Blend(constants, n_neighbors, weights, spectrum, is_folded_in)

    def model(self, task: Task) -> ItemModel:
        """What scores with these parts."""
        at, basis = self.constants, self.spectrum.basis
        sources, targets = factor_scales(task, basis, at.factor_power)
        prior, targets = priors(task.usage.counts, at.prior), np.float32(at.blend) * targets
        return ItemModel(self.weights, prior, basis, sources, targets, at.blend_decay)
