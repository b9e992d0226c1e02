"""What the ALM solver keeps with each block of rows, and its one pass over their entries."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from ..._ops.csr import with_values
from ..._ops.products import aligned_empty, gram, multiply
from ..._runtime.backend import kernels


class Shared(NamedTuple):
    """What every block needs for a pass; cpp/lrcore/completion/alm.hpp has the formulas."""

    right: np.ndarray
    columns: np.ndarray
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
    sums: tuple[Any, ...] = ()  # of the last pass: basisᵀ basis, Sᵀ basis, by column, of squares


class Fold(NamedTuple):
    """Holds out the entries whose uniform draw from `seed` lies in [begin, end)."""

    seed: int
    begin: float
    end: float


def first_rows(data: sp.csr_array, first_row: int, fold: Fold | None) -> Rows:
    multipliers = np.zeros(data.nnz, data.dtype)
    if fold is not None:
        draws = np.empty(data.nnz, np.float32)
        kernels.draw_entries(data, first_row, fold.seed, draws)
        multipliers[(fold.begin <= draws) & (draws < fold.end)] = np.nan
    n_rows = data.shape[0]
    return Rows(multipliers, np.zeros((n_rows, 1), data.dtype), np.zeros(n_rows, data.dtype))


def next_rows(
    data: sp.csr_array, weights: np.ndarray, rows: Rows, rotation: np.ndarray, shared: Shared
) -> Rows:
    """One pass, from B = rows.basis @ rotation @ shared.rightᵀ."""
    basis = multiply(rows.basis, rotation)
    multipliers, biases = np.empty_like(rows.multipliers), np.empty_like(rows.biases)
    product = aligned_empty(shared.right.shape, data.dtype)
    by_column = np.empty_like(shared.columns)
    squares = kernels.alm_pass(
        shared, data, weights, rows.multipliers, basis, multipliers, biases, product, by_column
    )
    return Rows(multipliers, basis, biases, (gram(basis), product, by_column, np.array(squares)))


def released(rows: Rows) -> Rows:
    """The same with no entry held out."""
    return rows._replace(multipliers=np.where(np.isnan(rows.multipliers), 0, rows.multipliers))


def rescaled(rows: Rows, factor: float) -> Rows:
    return rows._replace(multipliers=rows.multipliers * factor)


def shifted(
    data: sp.csr_array,
    rows: Rows,
    factor: float,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
) -> sp.csr_array:
    """`data` plus `factor` times the weighted multipliers."""
    shifts = np.repeat(row_weights * factor, np.diff(data.indptr))
    shifts *= rows.multipliers
    shifts *= column_weights[data.indices]
    shifts += data.data
    return with_values(data, shifts)


def squared_norm(data: sp.csr_array, less: sp.csr_array | None = None) -> float:
    values = data.data if less is None else data.data - less.data
    return float(la.norm(values, check_finite=False)) ** 2 if len(values) else 0.0


def left_factor(rows: Rows, rotation: np.ndarray) -> np.ndarray:
    return multiply(rows.basis, rotation)
