"""The passes over dense blocks that smoothing along a graph needs."""

import numpy as np

from ..._runtime.backend import kernels
from ..devices import two_forms


@two_forms
def column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Σ_i a[i, c] · b[i, c] for each column c, in float64."""
    out = np.empty(a.shape[1])
    kernels.column_dots(a, b, out)
    return out


@two_forms
def cg_reduce(
    residual: np.ndarray, image: np.ndarray, steps: np.ndarray, preconditioner: np.ndarray
) -> np.ndarray:
    """residual −= image · steps, in place. Returns each column's preconditioned squared norm."""
    energies = np.empty(residual.shape[1])
    kernels.cg_reduce(residual, image, steps, preconditioner, energies)
    return energies


@two_forms
def cg_advance(
    solution: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    steps: np.ndarray,
    keeps: np.ndarray,
    preconditioner: np.ndarray,
) -> None:
    """In place: solution += direction · steps, then direction = direction · keeps + the
    preconditioned residual."""
    kernels.cg_advance(solution, direction, residual, steps, keeps, preconditioner)


@two_forms
def fit_observed(
    rows: np.ndarray,
    mean: np.ndarray,
    components: np.ndarray,
    ridge: np.ndarray,
    toward: np.ndarray,
    force: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's v with (U_oᵀU_o + ridge + force) v = U_oᵀ(x − mean)_o + toward, over its observed
    entries o; and the rows with mean + U v for their NaNs."""
    centre = mean.astype(components.dtype)
    centred = np.subtract(rows, centre, dtype=components.dtype, order="C")
    coordinates = np.array(toward, components.dtype, order="C")
    kernels.fit_observed(centred, components, ridge, force.astype(np.float64), coordinates)
    centred += centre
    return coordinates, np.where(np.isnan(rows), centred, rows)
