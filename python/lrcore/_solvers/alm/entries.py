"""What the ALM solver does to each block of rows between its passes over their entries."""

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import with_values
from ..._ops.products import squared_norms
from ..._ops.ratings.alm import Rows
from ..tuning.validation import Fold


def first_rows(data: sp.csr_array, first_row: int, fold: Fold | None) -> Rows:
    """The state at B = 0, with the entries of `fold` held out."""
    multipliers, biases = np.zeros_like(data.data), np.zeros_like(data.data, shape=data.shape[0])
    if fold is not None:
        multipliers[fold.holds_entries(data, first_row)] = np.nan
    return Rows(multipliers, biases[:, None], biases)


def with_basis(rows: Rows, basis: np.ndarray) -> Rows:
    """The same with other left vectors."""
    return rows._replace(basis=basis)


def released(rows: Rows) -> Rows:
    """The same with no entry held out."""
    return rows._replace(multipliers=np.nan_to_num(rows.multipliers))


def rescaled(rows: Rows, factor: float) -> Rows:
    """The same for a μ that is smaller by `factor`."""
    return rows._replace(multipliers=rows.multipliers * factor)


def shifted(
    data: sp.csr_array, rows: Rows, row_factors: np.ndarray, column_factors: np.ndarray
) -> sp.csr_array:
    """`data` plus the multipliers, each times the factors of its row and column."""
    shifts = np.repeat(row_factors, np.diff(data.indptr)) * rows.multipliers
    return with_values(data, shifts * column_factors[data.indices] + data.data)


def squared_norm(data: sp.csr_array, less: sp.csr_array | None = None) -> float:
    """The sum of the squared entries, of `data` − `less` if that is given."""
    values = data.data if less is None else data.data - less.data
    return float(squared_norms(values[None])[0])
