"""The part of an ALM iteration that visits the observed entries, in one pass."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..devices import two_forms
from ..products import aligned_empty, gram, multiply


class Shared(NamedTuple):
    """What every block of rows needs for a pass; cpp/lrcore/ratings/alm.hpp has the formulas."""

    right: np.ndarray
    columns: np.ndarray  # each column's bias and weight
    rank: int
    unit: float
    slack: float
    row_ridge: float
    settle: bool


class Rows(NamedTuple):
    """A block's state. It is replaced, never changed, so a lost block can be computed again."""

    multipliers: np.ndarray  # Y/μ per entry; NaN where the entry is held out
    basis: np.ndarray  # spans the left singular vectors
    biases: np.ndarray
    sums: tuple[np.ndarray, ...] = ()  # basisᵀ basis, Sᵀ basis, sums by column, sums of squares
    by_column: sp.csr_array | None = None  # the PyTorch form's own


@two_forms
def alm_pass(
    data: sp.csr_array, weights: np.ndarray, rows: Rows, rotation: np.ndarray, shared: Shared
) -> Rows:
    """The state after one pass from B = rows.basis @ rotation @ shared.rightᵀ."""
    basis = multiply(rows.basis, rotation)
    multipliers, biases = np.empty_like(rows.multipliers), np.empty_like(rows.biases)
    product = aligned_empty(shared.right.shape, data.dtype)
    by_column = np.empty_like(shared.columns)
    squares = kernels.alm_pass(
        shared, data, weights, rows.multipliers, basis, multipliers, biases, product, by_column
    )
    return Rows(multipliers, basis, biases, (gram(basis), product, by_column, np.array(squares)))
