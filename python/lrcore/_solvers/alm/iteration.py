"""One iteration of inexact ALM for matrix completion (Lin, Chen and Ma), kept in factored form.

Over B and the biases, with weights s and the observed set Ω, it minimises

    α ‖B‖_* + ½ Σ_Ω (D_ij − mean − b_i − c_j − B_ij / (s_i s_j))² + ½ ridges · (‖b‖², ‖c‖²)

The multipliers live on Ω alone, so the matrix to shrink is B plus a sparse S. One warm-started
step of block iteration stands in for its SVD. With a block of width w, an iteration costs
6 |Ω| w + 3 rows w² + 11 columns w². `schedule` decides α, μ and when to stop.
"""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..._linalg import blocks
from ..._linalg.blocks import Blocks, map_blocks, stack_blocks, sum_blocks
from ..._linalg.qr import extend_basis
from ..._linalg.svd import product_svd
from ..._linalg.whitening import whiten
from ..._ops import lapack
from ..._ops.devices import HOST, beside, device_of, model_array, require_room, to_host
from ..._ops.products import aligned_empty, cross, gram, multiply
from ..._ops.ratings.alm import Shared, alm_pass
from ..tuning.validation import Fold
from . import entries

_FIRST_WIDTH = 16
# ALM is fastest where αμ is near the root of the least and greatest curvature: density, and 1.
_SLACK_PER_ROOT_DENSITY, _LEAST_FIRST_SLACK = 0.7, 0.07
# μ moves by this factor once one residual is so many times the other; under the least it rings.
_SLACK_STEP, _IMBALANCE, _LEAST_BALANCED_SLACK = 0.7, 3, 0.1
_DAMPING_STEP = 1.4  # undoes about one such step
# Singular values come from their squares, which resolves them down to this share of the first.
_RESOLUTION = 1e-7
# A pass holds several numbers per entry, so a device needs room for this many times the entries.
WORKING_COPIES = 4
_TINY = 1e-30  # keeps divisions finite in float32


class Axis(NamedTuple):
    """The rows or the columns: their weights s, and the ridge on their biases (∞ for none)."""

    weights: np.ndarray
    biases: np.ndarray  # to start from
    ridge: float = np.inf
    factors: np.ndarray | None = None  # of a low-rank term to start from, where α is given

    @classmethod
    def plain(cls, length: int) -> "Axis":
        return cls(np.ones(length), np.zeros(length))


class Problem(NamedTuple):
    """`data` is CSR, local or partitioned, and its stored entries (one or more) are observed."""

    data: Blocks
    rows: Axis
    columns: Axis
    mean: float = 0
    max_rank: int | None = None  # holds unless α is at or near 0

    def transposed(self) -> "Problem":
        return Problem(blocks.transpose_blocks(self.data), self.columns, self.rows, *self[3:])


def require_block(
    shape: tuple[int, int], width: int = _FIRST_WIDTH, itemsize: int = 4, device: str = HOST
) -> None:
    """Raise MemoryError unless a block of `width` components fits."""
    width = min(width, *shape)
    purpose = f"a completion of {shape[0]:,} × {shape[1]:,} with {width:,} components"
    n_bytes = width * (itemsize * (3 * max(shape) + 8 * min(shape)) + 64 * width)
    require_room(device, n_bytes, purpose)


def _next_width(rank: int, width: int) -> int:
    """Keeps spare directions, since a block that caps the rank overfits. Multiples of 8."""
    is_full = rank >= width - 1
    spare = max(4, rank // (2 if is_full else 8))
    wanted = 8 * math.ceil((rank + spare) / 8)
    return width if wanted < width <= wanted + 8 else wanted


class Alm:
    """The iterate. Everything in it is in units of `scale`, the data's root mean square.

    After a step, `values` are B's singular values, `training` and `held_out` are sums of squared
    residuals before it, and `primal` and `dual` are how far Y/μ and B moved.
    """

    training: float
    held_out: float

    def __init__(self, problem: Problem, rng: Generator, fold: Fold | None = None) -> None:
        data = self.targets = problem.data
        self.problem, self.rng, self.dtype = problem, rng, data.dtype
        self.n_entries = sum_blocks(attrgetter("nnz"), data)
        scale = (sum_blocks(entries.squared_norm, data) / self.n_entries) ** 0.5
        self.scale = scale if scale > np.finfo(self.dtype).tiny else 1.0
        self.density = self.n_entries / data.shape[0] / data.shape[1]
        self.slack = max(_SLACK_PER_ROOT_DENSITY * self.density**0.5, _LEAST_FIRST_SLACK)  # αμ
        # One machine holds the largest block's state, or in the end a third as much for all rows.
        self._rows_held = max(data.shape[0] // 3, max(blocks.collect_blocks(np.shape, data))[0])
        self.ridge_factor, self.max_rank = 1.0, problem.max_rank
        self._alpha = self._last_movement = np.inf
        self.rows = map_blocks(entries.first_rows, data, blocks.row_offsets(data), fold)
        self.row_weights = blocks.split_like(data, problem.rows.weights.astype(self.dtype))
        self.column_weights = problem.columns.weights.astype(self.dtype)
        self.column_biases = problem.columns.biases / self.scale
        self.values = np.empty(0, like=model_array(data))
        vectors = np.empty((data.shape[1], 0), self.dtype, like=self.values)
        self._set_block(vectors, self.values[None], _FIRST_WIDTH)

    def resume(self, alpha: float) -> None:
        """Move to the product of the axes' factors, with the multipliers that go with it."""
        axes = (self.problem.rows, self.problem.columns)
        left, values, right = product_svd(
            *((axis.factors * axis.weights[:, None]).astype(self.dtype) for axis in axes)
        )
        self.values, rank = values / self.scale, len(values)
        self.rows = map_blocks(entries.with_basis, self.rows, blocks.split_like(self.targets, left))
        self._set_block(right, np.diag(self.values), _next_width(rank, rank))
        self.step(alpha, settle=True)

    def step(self, alpha: float, settle: bool = False) -> None:
        """Step E, Y and the biases, and then B. `settle` first puts Y where B would lead it."""
        if alpha != self._alpha:
            self._alpha, self._last_movement = alpha, np.inf
        products, pull, self.primal = self._visit_entries(settle)
        # With Q = basis · whitening, `pull` becomes SᵀQ and `projected` (B + S)ᵀQ.
        whitening = whiten(products, 100 * np.finfo(self.dtype).eps).columns(len(products))
        pull = multiply(pull, whitening)
        projected = multiply(self.right, multiply(products, whitening) - cross(self.right, pull))
        projected += pull
        squares, turn = lapack.eigh(gram(projected))
        values, turn = np.sqrt(np.maximum(squares[::-1], _TINY**2)), turn[:, ::-1]
        self.top = float(values[0])
        least = max(_RESOLUTION * self.top, _TINY)
        threshold = max(alpha / self.slack, least)
        rank = int(np.count_nonzero(values > threshold))
        self.values = values[:rank] - threshold
        width = _next_width(rank, self.right.shape[1])
        known = min(width, int(np.count_nonzero(values > least)))
        turn = turn[:, :known].copy()
        vectors = multiply(projected, turn / values[:known])
        # B gains S and loses what the threshold clips. Taken this way, nothing large cancels.
        clipped = vectors * np.minimum(values[:known], threshold).astype(self.dtype)
        self.dual = float(np.linalg.norm(multiply(pull, turn, clipped, keep=-1)))
        self._set_block(vectors, multiply(whitening, turn[:, :rank] * self.values), width)

    def _visit_entries(self, settle: bool) -> tuple[np.ndarray, np.ndarray, float]:
        """basisᵀ basis, Sᵀ basis, and how far Y/μ moved."""
        problem = self.problem
        offsets = (self.column_biases + problem.mean / self.scale).astype(self.dtype)
        columns, rank = np.column_stack([offsets, self.column_weights]), len(self.values)
        ridge = problem.rows.ridge * self.ridge_factor
        shared = Shared(self.right, columns, rank, 1 / self.scale, self.slack, ridge, settle)
        own = (self.targets, self.row_weights, self.rows)
        self.rows = map_blocks(alm_pass, *own, self.rotation, shared)
        products, pull, by_column, squares = sum_blocks(attrgetter("sums"), self.rows)
        self.training, self.held_out, moved = to_host(squares).tolist()
        if (ridge := problem.columns.ridge * self.ridge_factor) < np.inf:
            sums, counts = by_column.T
            self.column_biases += (sums - ridge * self.column_biases) / (counts + ridge)
        return products, pull, moved**0.5

    def _set_block(self, vectors: np.ndarray, rotation: np.ndarray, width: int) -> None:
        """Make B = basis · rotation · vectorsᵀ, and fill the block up with random directions."""
        n_columns, known = vectors.shape
        width = min(width, self.max_rank or width, *self.targets.shape)
        require_block((self._rows_held, n_columns), width, self.dtype.itemsize, device_of(vectors))
        self.rotation = np.zeros((len(rotation), width), like=vectors)
        self.rotation[:, : rotation.shape[1]] = rotation
        self.right = vectors
        if known < width:
            self.right = aligned_empty((n_columns, width), self.dtype, like=vectors)
            fresh = (self.rng.random((n_columns, width - known)) - 0.5).astype(self.dtype)
            fresh = extend_basis(vectors, beside(vectors, fresh), self.rng, rough=True)
            self.right[:, :known], self.right[:, known:] = vectors, fresh

    @property
    def movement(self) -> float:
        return float(np.hypot(self.primal, self.dual))

    def balance(self) -> None:
        """Lower μ, which lengthens the steps, if B moves far more than Y/μ does.

        At `max_rank` the problem is not convex, and long steps can swing to and fro: μ then rises
        whenever the movement does.
        """
        is_swinging = self.movement * self.slack > self._last_movement
        self._last_movement = self.movement * self.slack
        if len(self.values) == self.max_rank:
            factor = _DAMPING_STEP if is_swinging and self.slack < 1 else 1
        else:
            is_slow = self.dual > _IMBALANCE * self.primal and self.slack > _LEAST_BALANCED_SLACK
            factor = _SLACK_STEP if is_slow else 1
        if factor != 1:
            self.slack, self._last_movement = factor * self.slack, np.inf
            self.rescale_multipliers(1 / factor)

    @property
    def rounding(self) -> float:
        """The movement that rounding alone can cause."""
        size = self.n_entries**0.5 / self.slack + 4 * np.linalg.norm(self.values)
        return float(2 * np.finfo(self.dtype).eps * size)

    def has_settled(self, tol: float) -> bool:
        """Whether the primal and dual residuals are within `tol` of the size of Y/μ."""
        return bool(self.movement <= max(tol * self.training**0.5 / self.slack, self.rounding))

    def rescale_multipliers(self, factor: float) -> None:
        self.rows = map_blocks(entries.rescaled, self.rows, factor)

    def shifted_targets(self, share: float) -> Blocks:
        """The data plus `share` of the residual that the multipliers stand for."""
        factors = self.column_weights * float(share * self.slack * self.scale)
        return map_blocks(entries.shifted, self.problem.data, self.rows, self.row_weights, factors)

    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """L and R in the data's units, with L Rᵀ the low-rank term: B without its weights."""
        rank = len(self.values)
        bases = map_blocks(attrgetter("basis"), self.rows)
        left = stack_blocks(multiply, bases, self.rotation[:, :rank])
        left *= (self.scale / self.problem.rows.weights).astype(self.dtype)[:, None]
        return left, self.right[:, :rank] / self.column_weights[:, None]

    def biases(self) -> tuple[np.ndarray, np.ndarray]:
        rows = stack_blocks(attrgetter("biases"), self.rows)
        return rows * self.scale, self.column_biases * self.scale
