"""Kernel functions. A kernel matrix is only its diagonal and the columns that are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import Matrix, densified, spans
from ..._ops.devices import beside, device_of, require_room
from ..._ops.kernel_tiles import Packed, Scan, kernel_features, pack_given, pack_kernel
from ..._ops.products import aligned_empty, row_major, squared_norms

FLOAT64 = np.dtype(np.float64)
MATERN_SMOOTHNESS = {"laplace": 0.5, "matern": 1.5}
# Rows per call of a callable kernel, of which only the diagonal is kept.
_DIAGONAL_BLOCK = 64
_SIGNATURE = (
    "a callable kernel takes two matrices A and B, and returns one number for each pair of their "
    "rows; for a function f of two rows, pass "
    "lambda A, B: sklearn.metrics.pairwise_kernels(A, B, metric=f)"
)


class Kernel(ABC):
    # Whether it is positive semidefinite by construction, and defined between any two points.
    is_definite = False
    takes_points = True

    @abstractmethod
    def diagonal(self, rows: Matrix) -> np.ndarray:
        """k(x, x) per row, in float64."""

    @abstractmethod
    def pack(self, points: Matrix, dtype: np.dtype) -> Packed: ...

    def matrix(self, rows: Matrix, points: Matrix, dtype: np.dtype = FLOAT64) -> np.ndarray:
        return FeatureMap(self, points, dtype).transform(rows)


@dataclass(frozen=True)
class NamedKernel(Kernel):
    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1

    @property
    def is_definite(self) -> bool:  # type: ignore[override]
        return self.name != "polynomial" or self.coef0 >= 0

    def diagonal(self, rows: Matrix) -> np.ndarray:
        if self.name not in ("linear", "cosine", "polynomial"):
            return np.ones(rows.shape[0])
        norms = squared_norms(rows)
        if self.name != "polynomial":
            return norms if self.name == "linear" else np.sign(norms)
        with np.errstate(over="ignore"):
            return (self.gamma * norms + self.coef0) ** self.degree

    def pack(self, points: Matrix, dtype: np.dtype) -> Packed:
        return pack_kernel(points, dtype, self.name, self.gamma, self.coef0, self.degree)


@dataclass(frozen=True)
class PrecomputedKernel(Kernel):
    """Its rows and points are `positions`: row and column numbers of `values`."""

    values: Matrix
    takes_points = False

    @staticmethod
    def positions(count: int) -> np.ndarray:
        return np.arange(count)[:, None]

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return self.values.diagonal()[rows[:, 0]].astype(float)

    def pack(self, points: np.ndarray, dtype: np.dtype) -> Packed:
        return pack_given(partial(self._entries, points[:, 0]), len(points), dtype)

    def _entries(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if sp.issparse(self.values):
            return densified(self.values[rows[:, 0]][:, columns])
        return self.values[rows, columns]


@dataclass(frozen=True)
class CallableKernel(Kernel):
    """`function` takes two matrices and returns their kernel matrix, as in scikit-learn's SVC."""

    function: Callable[[Matrix, Matrix], Matrix]

    def check(self, rows: Matrix) -> None:
        """Refuse a function whose block on three `rows` differs from its single entries.

        A function of two rows can broadcast to the right shape by chance.
        """
        try:
            block = self.evaluate(rows[:2], rows)
            entries = [self.evaluate(rows[[i]], rows[[j]]).item() for i, j in np.ndindex(2, 3)]
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"{_SIGNATURE}. With matrices: {error}") from error
        if not np.allclose(block.ravel(), entries, atol=1e-2 * abs(block).max()):
            raise ValueError(f"{_SIGNATURE}. This one's value for a pair depends on other rows")

    def diagonal(self, rows: Matrix) -> np.ndarray:
        parts = (rows[span] for span in spans(rows.shape[0], 1, _DIAGONAL_BLOCK))
        return np.concatenate([np.zeros(0), *(self.evaluate(x, x).diagonal() for x in parts)])

    def pack(self, points: Matrix, dtype: np.dtype) -> Packed:
        return pack_given(partial(self.evaluate, points=points), points.shape[0], dtype)

    def evaluate(self, rows: Matrix, points: Matrix) -> np.ndarray:
        # Small integers would wrap around in the caller's arithmetic.
        rows, points = (x if x.dtype.kind == "f" else x.astype(float) for x in (rows, points))
        values = np.asarray(densified(self.function(rows, points)))
        if values.shape != (shape := (rows.shape[0], points.shape[0])):
            raise ValueError(f"the callable kernel returned the shape {values.shape}, not {shape}")
        if not np.isfinite(values).all():
            raise ValueError("the callable kernel returned NaN or infinity")
        return values


class FeatureMap:
    """x ↦ projection · k(points, x), where `points` live. `lower` marks a triangular projection."""

    def __init__(
        self,
        kernel: Kernel,
        points: Matrix,
        dtype: np.dtype,
        projection: np.ndarray | None = None,
        lower: bool = False,
    ) -> None:
        self.kernel, self.dtype, self.lower = kernel, dtype, lower
        self.projection = (
            None if projection is None else row_major(beside(points, projection), dtype)
        )
        self.rank = (points if projection is None else projection).shape[0]
        self.packed = kernel.pack(points, dtype)

    def scan(self, block: Matrix, out: np.ndarray | None = None, gram: bool = False) -> Scan:
        """One pass over `block`, which leaves the features in `out` if that is given."""
        if gram:
            purpose = f"the Gram matrix of {self.rank:,} features"
            require_room(device_of(block), 40 * self.rank**2, purpose)
        scan = kernel_features(block, self.packed, self.projection, self.lower, out, gram)
        if not np.isfinite(scan.norms).all():
            raise ValueError(f"the kernel's values overflow {self.dtype}; scale X or lower gamma")
        return scan

    def transform(self, block: Matrix) -> np.ndarray:
        out = aligned_empty((block.shape[0], self.rank), self.dtype, like=block)
        self.scan(block, out)
        return out
