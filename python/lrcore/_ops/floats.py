"""Which float type an input is computed in, and the check that its values are finite."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._runtime.backend import kernels
from .devices import HOST, device_of


def compute_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for float32 and for types that it holds exactly; otherwise float64."""
    exact = dtype.kind in "biuf" and np.can_cast(dtype, np.float32)
    return np.dtype(np.float32 if exact else np.float64)


def require_finite(matrix: np.ndarray | sp.csr_array, *, allow_nan: bool = False) -> None:
    """One threaded pass over an array or CSR matrix; scikit-learn words the error."""
    values: Any = matrix.data if sp.issparse(matrix) else matrix
    if device_of(values) != HOST:
        found = (np.isinf(values).any(), np.isnan(values).any())
        values = np.where(found, [np.inf, np.nan], 0)
    quick = values.dtype in (np.float32, np.float64) and values.flags.c_contiguous
    if not (quick and kernels.all_finite(values.reshape(-1))):
        from sklearn.utils import assert_all_finite  # slow to import, and readers need none of it

        assert_all_finite(values, allow_nan=allow_nan, input_name="X")
