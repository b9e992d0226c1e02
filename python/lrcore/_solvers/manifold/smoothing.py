"""Smoothing along a graph: V = (I + strength · L)⁻¹ Z minimises ‖V − Z‖² + strength · tr(VᵀLV)."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._linalg.cg import block_cg
from ..._ops.csr import as_csr, identity, transpose, wrap
from ..._ops.devices import HOST, to_device
from ..._ops.graph.weights import degrees, laplacian, symmetrize
from ..._ops.products import multiply

Penalty = Literal["laplacian", "lle"]
# In float32 a system that is stiffer than this would lose its I to rounding.
_FLOAT32_STIFFNESS = 4000


def _product_order(matrix: sp.csr_array) -> np.ndarray:
    """An order of the nodes that speeds up products: neighbours close together, for the cache, and
    rows of equal length in runs, for the branch predictor."""
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    return order[np.lexsort((np.diff(matrix.indptr)[order], np.arange(len(order)) // 1024))]


class Smoother:
    """Solves with I + strength · L, for directed edge weights W.

    L is the Laplacian of max(W, Wᵀ), or for the "lle" penalty MᵀM with M = I − W. The weights
    are on the host, and the blocks to smooth on `device`.
    """

    def __init__(self, weights: sp.csr_array, penalty: Penalty, device: str = HOST) -> None:
        undirected = symmetrize(weights)
        order = _product_order(undirected)
        places = np.argsort(order).astype(np.int32)
        # Row sums take the place of LLE's I, so that a row without edges has no penalty.
        moved = laplacian(weights if penalty == "lle" else undirected)[order]
        self.factor = as_csr(wrap(moved.data, places[moved.indices], moved.indptr, moved.shape))
        self.transposed = transpose(self.factor) if penalty == "lle" else None
        diagonal = (
            self.factor.diagonal() if self.transposed is None else degrees(self.transposed.power(2))
        )
        self.order, self.places, self.diagonal = to_device((order, places, diagonal), device)
        self.device = device
        self._products: dict[float, Callable[[np.ndarray, np.ndarray], object]] = {}

    def _product(
        self, strength: float, dtype: np.dtype
    ) -> Callable[[np.ndarray, np.ndarray], object]:
        factor = as_csr(self.factor, dtype)
        if self.transposed is None:
            system = as_csr(identity(len(self.order), dtype=dtype) + strength * factor, dtype)
            system = to_device(system, self.device)
            return lambda block, out: multiply(system, block, out)
        back = as_csr(as_csr(self.transposed, dtype) * strength, dtype)

        def apply(block: np.ndarray, out: np.ndarray) -> None:
            out[:] = block
            multiply(back, multiply(factor, block), out, keep=1)

        return apply

    def solve(
        self, strength: float, values: np.ndarray, tol: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        stiffness = 1 + strength * float(self.diagonal.max())
        dtype = np.dtype(values.dtype if stiffness < _FLOAT32_STIFFNESS else np.float64)
        tol = max(tol, float(np.finfo(dtype).eps))
        if strength not in self._products:
            self._products = {strength: self._product(strength, dtype)}
        steps = min(int(4 * math.sqrt(stiffness) * math.log(2 + 2 / tol)), 20 * len(values)) + 100
        solution = block_cg(
            self._products[strength],
            1 + strength * self.diagonal.astype(dtype),
            np.take(values, self.order, axis=0),
            tol,
            steps,
            None if start is None else np.take(start, self.order, axis=0),
        )
        return np.take(solution, self.places, axis=0)


def pulls(
    weights: sp.csr_array, strength: float, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """strength · Σ w_j v_j and strength · Σ w_j for each new row."""
    return strength * multiply(weights, fitted), strength * degrees(weights)


def extend(projections: np.ndarray, toward: np.ndarray, force: np.ndarray) -> np.ndarray:
    """New rows' coordinates, from their projections and their `pulls`."""
    return (projections + toward) / (1 + force)[:, None]
