"""A row of numbers for each user or item."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._ops.csr import as_csr
from .._ops.floats import compute_dtype
from .ids import IdIndex


class Features:
    """A matrix with one row per id.

    Parameters
    ----------
    ids : array-like of shape (n_ids,)
        Distinct ids, which are matched by text as those of `Ratings` are.
    matrix : array-like or sparse matrix of shape (n_ids, n_features)
        Finite numbers.

    Attributes
    ----------
    ids : ndarray of shape (n_ids,)
        The id of each row.
    index : IdIndex
        The same ids, with a fast look-up of their rows.
    matrix : ndarray or csr_array of shape (n_ids, n_features)
        Of float32 if the input's type fits in it, and otherwise of float64.

    Examples
    --------
    >>> Features(["up", "heat"], [[1, 0, 1], [0, 1, 0]])
    Features(2 ids, 3 columns)
    """

    def __init__(self, ids: ArrayLike | IdIndex, matrix: ArrayLike | sp.sparray) -> None:
        self.index = ids if isinstance(ids, IdIndex) else IdIndex(ids)
        rows = as_csr(matrix) if sp.issparse(matrix) else np.asarray(matrix)
        if rows.ndim != 2 or rows.shape[0] != len(self.index) or rows.dtype.kind not in "biuf":
            raise ValueError(
                f"expected a matrix of numbers with a row for each of {len(self.index):,} ids; "
                f"got {rows.dtype} of shape {rows.shape}"
            )
        self.matrix = rows.astype(compute_dtype(rows.dtype), copy=False)
        if not np.isfinite(self.matrix.data if sp.issparse(rows) else self.matrix).all():
            raise ValueError("features must be finite, but some are NaN or infinite")

    @property
    def ids(self) -> np.ndarray:
        """The id of each row."""
        return self.index.ids

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"Features({len(self):,} ids, {self.matrix.shape[1]:,} columns)"
