"""Kernel functions. A kernel matrix is only its diagonal and the columns that are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._ops.csr import densified
from .._ops.kernel_tiles import Finish, Packed, Term, pack, readable
from .._ops.products import aligned_empty, row_major, spans, squared_norms
from .._runtime.backend import kernels
from .._runtime.memory import require_memory

FLOAT64 = np.dtype(np.float64)


class Kernel(ABC):
    # Whether it is positive semidefinite by construction, and defined between any two points.
    is_definite = False
    takes_points = True

    @abstractmethod
    def diagonal(self, rows: Any) -> np.ndarray:
        """k(x, x) per row, in float64."""

    @abstractmethod
    def pack(self, points: Any, dtype: np.dtype) -> Packed: ...

    @abstractmethod
    def chunks(self, block: Any, points: Any, packed: Packed) -> Iterator[tuple[slice, Any]]:
        """Runs of rows of `block`, each with what the compiled tiles should read for it."""

    def matrix(self, rows: Any, points: Any, dtype: np.dtype = FLOAT64) -> np.ndarray:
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

    def diagonal(self, rows: Any) -> np.ndarray:
        if self.name in ("rbf", "laplacian"):
            return np.ones(rows.shape[0])
        norms = squared_norms(rows)
        if self.name == "cosine":
            return np.sign(norms)
        with np.errstate(over="ignore"):
            return (
                norms if self.name == "linear" else (self.gamma * norms + self.coef0) ** self.degree
            )

    def pack(self, points: Any, dtype: np.dtype) -> Packed:
        if self.name == "laplacian":
            packed = pack(points, dtype, Term.ABSOLUTE_DIFFERENCE)
            return packed._replace(finish=Finish.EXPONENTIAL, gamma=self.gamma / packed.scale)
        packed = pack(points, dtype)
        gamma = (1 if self.name == "linear" else self.gamma) / packed.scale**2
        if self.name == "rbf":
            # ‖x‖² + ‖y‖² − 2 x·y is quicker, but it cancels far from the origin.
            is_near = gamma * packed.norms.max() <= (16 if dtype == np.float32 else 256)
            use_product = is_near and not sp.issparse(packed.points)
            term = Term.PRODUCT if use_product else Term.SQUARED_DIFFERENCE
            gamma = min(gamma, float(np.finfo(dtype).max) / 2)
            return packed._replace(term=term, finish=Finish.EXPONENTIAL, gamma=gamma)
        if self.name == "cosine":
            # The rows keep the points' scale; the points themselves get length one.
            lengths = np.sqrt(np.where(packed.norms > 0, packed.norms, 1)) / packed.scale
            unit = pack(sp.diags_array(1 / lengths) @ points, dtype)
            return unit._replace(
                points=unit.points / unit.points.dtype.type(unit.scale),
                finish=Finish.COSINE,
                scale=packed.scale,
            )
        coef0, degree = (0, 1) if self.name == "linear" else (self.coef0, self.degree)
        return packed._replace(finish=Finish.POLYNOMIAL, gamma=gamma, coef0=coef0, degree=degree)

    def chunks(self, block: Any, points: Any, packed: Packed) -> Iterator[tuple[slice, Any]]:
        return readable(block, packed.points.dtype, sp.issparse(packed.points))


class EvaluatedKernel(Kernel):
    """A kernel whose values come from Python, a chunk of rows at a time."""

    @abstractmethod
    def evaluate(self, rows: Any, points: Any) -> np.ndarray: ...

    def pack(self, points: Any, dtype: np.dtype) -> Packed:
        return Packed(np.empty((0, 0), dtype), np.zeros(points.shape[0]), finish=Finish.GIVEN)

    def chunks(self, block: Any, points: Any, packed: Packed) -> Iterator[tuple[slice, Any]]:
        width = points.shape[0] + (0 if sp.issparse(block) else block.shape[1])
        for span in spans(block.shape[0], width):
            yield span, row_major(self.evaluate(block[span], points), packed.points.dtype)


@dataclass(frozen=True)
class PrecomputedKernel(EvaluatedKernel):
    """Its rows and points are `positions`: row and column numbers of `values`."""

    values: Any
    takes_points = False

    @staticmethod
    def positions(count: int) -> np.ndarray:
        return np.arange(count)[:, None]

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return self.values.diagonal()[rows[:, 0]].astype(float)

    def evaluate(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        if sp.issparse(self.values):
            return self.values[rows[:, 0]][:, points[:, 0]].toarray()
        return self.values[rows, points[:, 0]]


@dataclass(frozen=True)
class CallableKernel(EvaluatedKernel):
    """`function` takes two matrices, as in scikit-learn's SVC, or two rows, as in its Nystroem."""

    function: Callable[[Any, Any], Any]
    takes_matrices: bool = True

    @classmethod
    def probe(cls, function: Callable[[Any, Any], Any], row: Any) -> "CallableKernel":
        kernel = cls(function)
        try:
            kernel.evaluate(row[[0] * 2], row[[0] * 3])
        except Exception:  # whatever is wrong with the function itself is raised on its next call
            return replace(kernel, takes_matrices=False)
        return kernel

    def diagonal(self, rows: Any) -> np.ndarray:
        step = 64 if self.takes_matrices else 1
        parts = (rows[begin : begin + step] for begin in range(0, rows.shape[0], step))
        return np.concatenate([np.zeros(0), *(self.evaluate(x, x).diagonal() for x in parts)])

    def evaluate(self, rows: Any, points: Any) -> np.ndarray:
        # Small integers would wrap around in the caller's arithmetic.
        rows, points = (x if x.dtype.kind == "f" else x.astype(float) for x in (rows, points))
        if self.takes_matrices:
            values = np.asarray(densified(self.function(rows, points)))
        else:
            columns = densified(points)
            values = np.array([[self.function(x, y) for y in columns] for x in densified(rows)])
        if values.shape != (rows.shape[0], points.shape[0]):
            raise ValueError("a callable kernel must return one number for each pair of rows")
        if not np.isfinite(values).all():
            raise ValueError("the callable kernel returned NaN or infinity")
        return values


class Scan(NamedTuple):
    """Of features F: FᵀF and each row's squared norm."""

    gram: np.ndarray | None
    norms: np.ndarray


class FeatureMap:
    """x ↦ projection · k(points, x). `lower` says that the projection is lower triangular."""

    def __init__(
        self,
        kernel: Kernel,
        points: Any,
        dtype: np.dtype,
        projection: np.ndarray | None = None,
        lower: bool = False,
    ) -> None:
        self.kernel, self.points, self.dtype, self.lower = kernel, points, dtype, lower
        self.projection = None if projection is None else row_major(projection, dtype)
        self.rank = (points if projection is None else projection).shape[0]
        self.packed = kernel.pack(points, dtype)

    def scan(self, block: Any, out: np.ndarray | None = None, gram: bool = False) -> Scan:
        """One pass over `block`, which leaves the features in `out` if that is given."""
        require_memory(gram * 40 * self.rank**2, f"the Gram matrix of {self.rank:,} features")
        norms, total = np.empty(block.shape[0]), None
        for span, rows in self.kernel.chunks(block, self.points, self.packed):
            part = np.empty((self.rank, self.rank)) if gram else None
            target = None if out is None else out[span]
            kernels.kernel_features(
                rows, self.packed, self.projection, self.lower, target, norms[span], part
            )
            total = part if total is None else total + part
        if not np.isfinite(norms).all():
            raise ValueError(f"the kernel's values overflow {self.dtype}; scale X or lower gamma")
        return Scan(total, norms)

    def transform(self, block: Any) -> np.ndarray:
        out = aligned_empty((block.shape[0], self.rank), self.dtype)
        self.scan(block, out)
        return out
