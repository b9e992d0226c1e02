"""The low-rank part of an item model: the leading right singular vectors of normalised clicks.

The clicks R are normalised to A = (user counts + 10)^−0.4 R (item counts + 10)^−½. Without the
offsets, the leading vectors are spent on tiny cliques of rare items. A few steps of subspace
iteration rank as well as exact vectors do, and any leading columns of the basis are a basis too.

After Shen et al. (2021), How powerful is graph convolution for recommendation?
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, map_blocks
from ..._linalg.operators import MatrixOperator
from ..._linalg.qr import gram_triangle, householder_qr
from ..._ops.csr import reduce_rows, select_rows, spans, transpose
from ..._ops.products import aligned_empty, multiply
from ..._ops.ratings.item_weights import multiply_by_triangle
from ..._runtime.memory import require_memory
from .local_ridge import scaled

# Chosen on validation rows of Gowalla, Amazon-CDs and citeulike-a; the optimum is broad.
_COUNT_OFFSET, _USER_POWER = 10, -0.4
# Vectors are divided by this power of their length, which makes products more like cosines.
_LENGTH_POWER = 0.6
# Relative to the largest, the eigenvalue below which a direction is rounding error.
_LEAST_VALUE = 1e-5
# Products take this many columns at a time, which then stay in the cache.
_PANEL = 64


class Spectrum(NamedTuple):
    """Orthonormal columns, items × rank, and roughly their eigenvalues in AᵀA."""

    basis: np.ndarray
    values: np.ndarray

    def leading(self, rank: int) -> "Spectrum":
        return Spectrum(np.ascontiguousarray(self.basis[:, :rank]), self.values[:rank])


def _normalised(clicks: sp.csr_array, counts: np.ndarray) -> sp.csr_array:
    user_scales = (reduce_rows(np.add, clicks) + _COUNT_OFFSET) ** _USER_POWER
    return scaled(clicks, user_scales, (counts + _COUNT_OFFSET) ** -0.5)


def random_spectrum(n_items: int, rank: int, rng: np.random.Generator) -> Spectrum:
    """A start for `refined`."""
    require_memory(4 * n_items * rank, f"{rank:,} components of {n_items:,} items")
    basis = rng.random(dtype=np.float32, out=aligned_empty((n_items, rank), np.float32))
    basis -= 0.5
    basis *= (12 / n_items) ** 0.5  # columns of about unit length, or the first values are wrong
    return Spectrum(basis, np.zeros(rank, np.float32))


def refined(clicks: Blocks, counts: np.ndarray, start: Spectrum, rounds: int) -> Spectrum:
    """`start` after rounds of two products with AᵀA and one QR. It is overwritten.

    `counts` are the items'.
    """
    operator = MatrixOperator(map_blocks(_normalised, clicks, counts))
    basis, values = start
    for _ in range(rounds if len(values) else 0):
        # Centring the unwanted eigenvalues on 0 damps them twice as fast.
        shift = values[-1] / 2
        for columns in spans(len(values), entries=_PANEL):
            panel = np.ascontiguousarray(basis[:, columns])
            for _ in range(2):
                product = operator.normal(panel)
                panel = np.subtract(product, np.multiply(panel, shift, out=panel), out=product)
            basis[:, columns] = panel
        if found := gram_triangle(basis):
            triangle, inverse = found
            multiply_by_triangle(basis, inverse)
        else:
            basis, triangle = householder_qr(basis)
        values = (np.sqrt(np.abs(triangle.diagonal())) + shift).astype(np.float32)
    return Spectrum(basis, values)


def folded_in(
    clicks: sp.csr_array, counts: np.ndarray, spectrum: Spectrum, items: np.ndarray
) -> np.ndarray:
    """Rows of the basis for these items, from those of the items that share their users."""
    normalised = _normalised(clicks, counts)
    by_item = select_rows(transpose(normalised), items)
    users = np.unique(by_item.indices)
    profiles = multiply(select_rows(normalised, users), spectrum.basis)
    least = _LEAST_VALUE * spectrum.values.max(initial=0) + np.finfo(np.float32).tiny
    return by_item[:, users] @ profiles / np.maximum(spectrum.values, least)


def length_scales(basis: np.ndarray) -> np.ndarray:
    """What each item's row of the basis is multiplied by, as a source and as a target."""
    squares = np.einsum("ij,ij->i", basis, basis)
    typical = max(squares.mean(), np.finfo(np.float32).tiny)
    # The floor keeps rounding error in the row of an isolated item from being blown up.
    return (squares / typical + np.float32(1e-4)) ** np.float32(-_LENGTH_POWER / 2)
