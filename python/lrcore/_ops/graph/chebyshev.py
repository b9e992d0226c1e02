"""The recurrence by which the sparse eigensolver applies a Chebyshev polynomial."""

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..devices import two_forms


@two_forms
def chebyshev_step(
    matrix: sp.csr_array,
    source: np.ndarray,
    shift: float,
    current: np.ndarray,
    forcing: np.ndarray,
    scales: np.ndarray,
    previous: np.ndarray,
) -> None:
    """previous ← matrix @ source + shift · current + forcing · scales − previous.

    The arrays share a dtype, and a width that is a multiple of 8.
    """
    kernels.chebyshev_step(matrix, source, shift, current, forcing, scales, previous)
