"""The leading part of the SVD of a ratings matrix, once its unrated cells are filled.

They are filled by ALM, with each item's mean, or with zeros. No users × items array is formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import (
    Blocks,
    map_blocks,
    split_like,
    stack_blocks,
    sum_blocks,
    transpose_blocks,
)
from .._linalg.operators import MatrixOperator
from .._linalg.svd import Svd, block_svd, product_svd
from .._ops.devices import beside, to_host
from .._ops.products import multiply
from .._ops.ratings.entries import residual_sums
from .._ops.ratings.row_solves import RowSystem
from .._ops.ratings.side import ITEM, USER, Side
from .alm.entries import squared_norm
from .alm.iteration import Axis, Problem
from .alm.schedule import complete
from .biases import fit_biases, less_offsets, row_counts, solve_biases
from .factors import Factors, FoldIn, RidgeFoldIn, Solved, turned, until_moved

# Without ALM the spectrum is nearly flat, and 99% of it would take hundreds of components.
_MOST_UNCOMPLETED_COMPONENTS = 100
# On large sets the optimum has hundreds of further components, which only fit noise.
_MOST_COMPONENTS = 64
# Added to each count, so that the rarest users and items are not left almost unpenalised.
_EXTRA_COUNT = 10
# From an earlier model, this "auto" tolerance gave the error of a cold fit on four validation sets.
_WARM_TOL = 1e-2


def _penalties(counts: np.ndarray, typical: float) -> np.ndarray:
    """s² for rows with these counts."""
    return np.sqrt((counts + _EXTRA_COUNT) / typical)


def _fills(history: Blocks, mean: float, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """What stands in each item's unrated cells, once these biases are taken out."""
    if history is None:
        return np.zeros(len(items))
    by_item = transpose_blocks(history)
    offsets = beside(history, users.astype(np.float64) + mean)
    counts, sums = to_host(
        (row_counts(by_item), stack_blocks(residual_sums, by_item, offsets)[:, 0])
    )
    sums -= counts * items
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum() / counts.sum())


@dataclass
class Regression(RidgeFoldIn):
    """After ALM, a row's factors solve a ridge regression; weighted, given the typical counts."""

    bias_ridges: Sequence[float | None]
    ridge: float
    typical_counts: np.ndarray | None

    def system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        typical, vectors = self.typical_counts, self.fit.vectors[side.other]
        penalties = 1 if typical is None else _penalties(row_counts(rows), typical[side])
        ridges, offsets = self.ridge * penalties, self.offsets(side)
        return RowSystem(rows, vectors, ridges, offsets, bias_ridge=self.bias_ridges[side])


@dataclass
class Projection(FoldIn):
    """Without ALM a row's factors are its filled cells @ axes."""

    bias_ridges: Sequence[float | None]
    singular_values: np.ndarray
    history: Blocks  # None where cells are filled with zeros

    @until_moved
    def _fills(self) -> np.ndarray:
        return _fills(self.history, self.fit.mean, *self.fit.biases)

    @until_moved
    def _axes(self, side: Side) -> np.ndarray:
        return self.fit.vectors[side.other] / self.singular_values.astype(np.float32)

    def _biases(self, side: Side, rows: sp.csr_array) -> np.ndarray:
        ridge, offsets = self.bias_ridges[side], self.offsets(side)
        return np.zeros(rows.shape[0]) if ridge is None else solve_biases(rows, offsets, ridge)

    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        axes, offsets, biases = self._axes(side), self.offsets(side), self._biases(side, rows)
        if side == USER:
            deviations = less_offsets(rows, biases, offsets + self._fills())
            return multiply(deviations, axes) + self._fills() @ axes, biases
        fills_with_means = self.history is not None
        fills = ((self._fills() + self.fit.biases[ITEM])[codes] - biases) * fills_with_means
        deviations = less_offsets(rows, biases + fills, offsets)
        return multiply(deviations, axes) + np.outer(fills, axes.sum(0)), biases

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray:
        offsets = self.offsets(USER) + self._fills()
        deviations = less_offsets(history, self._biases(USER, history), offsets)
        return deviations.data * (self._axes(USER)[history.indices] @ self.fit.vectors[ITEM][item])


class Options(NamedTuple):
    """MCSVD's parameters, under their names there."""

    completion: Literal["alm", "mean"] | None
    energy: float
    alpha: float | Literal["auto"]
    center: bool
    n_components: int | None
    max_rank: int | Literal["auto"] | None
    max_iter: int
    tol: float | Literal["auto"]
    verbose: bool | int


class Earlier(NamedTuple):
    """A penalised completion to start from, in the present order of users and items."""

    fit: Factors
    alpha: float
    typical_counts: np.ndarray


class CompletedSvd:
    """Solves at once. `fit` is the model, and `values` are those kept of its `rank` components.

    `history` may be on a device. The model is on the host.
    """

    def __init__(
        self,
        history: Blocks,
        options: Options,
        rng: np.random.Generator,
        earlier: Earlier | None = None,
    ) -> None:
        self.history, self.options, self.rng = history, options, rng
        by_item = transpose_blocks(history)
        counts = to_host((row_counts(history), row_counts(by_item)))
        self.typical_counts = np.array([count.mean() + _EXTRA_COUNT for count in counts])
        biases = [np.zeros(size) for size in history.shape]
        sums = stack_blocks(residual_sums, history, beside(history, biases[ITEM])).T
        self.mean_rating, self.mean_square = (float(s.sum() / counts[USER].sum()) for s in sums)
        mean, self.bias_ridges = 0.0, np.zeros(2)
        if options.center:
            mean, *biases, self.bias_ridges = to_host(fit_biases(history, by_item)[:4])
        del by_item
        self.fit = Factors.of_biases(mean, *biases)
        self.alpha, self.factor_ridge, self.losses = 0.0, 0.0, np.empty(0)
        if options.completion != "alm":
            self._keep(self._filled())
        elif options.alpha == 0:
            self._keep(self._constrained())
        else:
            self._penalised(counts, earlier)

    def _centred(self, fills: np.ndarray) -> Blocks:
        mean, _, (users, items) = self.fit
        own, offsets = beside(self.history, (users, items + fills + mean))
        return map_blocks(less_offsets, self.history, split_like(self.history, own), offsets)

    def _filled(self) -> Svd:
        """The filled matrix is its rated cells' deviations, plus one row of fills repeated."""
        filled = self.history if self.options.completion == "mean" else None
        fills, shape = _fills(filled, self.fit.mean, *self.fit.biases), self.history.shape
        deviations = self._centred(fills)
        total = sum_blocks(squared_norm, deviations) + shape[USER] * fills @ fills
        rank = min(self.options.n_components or _MOST_UNCOMPLETED_COMPONENTS, *shape)
        operator = MatrixOperator(deviations, beside(deviations, -fills))
        left, *others = block_svd(operator, rank, self.rng, steps=10)
        left, values, right = to_host((stack_blocks(np.copy, left), *others))
        # Smaller values are the rounding of the ratings.
        real = values > 1e-6 * max(values[0], self.mean_square**0.5)
        return self._truncated(Svd(left, values[real], right), total)

    def _complete(self, problem: Problem) -> tuple[Svd, np.ndarray]:
        """The truncated SVD of the completion, and the values that were dropped."""
        options = self.options
        done = complete(
            problem,
            options.alpha,
            self.rng,
            max_iter=options.max_iter,
            tol=options.tol,
            name="MCSVD",
            verbose=options.verbose,
        )
        self.alpha, self.factor_ridge, self.losses = done.alpha, done.alpha, done.losses
        if options.alpha != 0:
            biases = to_host((done.row_biases, done.column_biases))
            self.fit = Factors.of_biases(self.fit.mean, *biases)
        whole = to_host(product_svd(done.left, done.right))
        kept = self._truncated(whole, whole.values @ whole.values)
        return kept, whole.values[len(kept.values) :]

    def _constrained(self) -> Svd:
        n_users, n_items = self.history.shape
        data = self._centred(np.zeros(n_items)) if self.options.center else self.history
        kept, dropped = self._complete(Problem(data, Axis.plain(n_users), Axis.plain(n_items)))
        # What truncation drops acts as noise: its variance over the factors' is their ridge.
        spread = kept.values.sum() / n_users / max(len(kept.values), 1)
        noise = dropped @ dropped / n_users / n_items
        self.factor_ridge = float(max(noise / spread, 1e-4 * spread)) if spread else 0.0
        return kept

    def _warm_options(self, earlier: Earlier) -> Options:
        options = self.options
        # The best alpha follows the spectral norm of the noise, which grows with the counts.
        growth = np.sqrt(self.typical_counts).sum() / np.sqrt(earlier.typical_counts).sum()
        return options._replace(
            alpha=float(growth * earlier.alpha) if options.alpha == "auto" else options.alpha,
            tol=_WARM_TOL if options.tol == "auto" else options.tol,
            n_components=options.n_components or earlier.fit.vectors[ITEM].shape[1],
        )

    def _penalised(self, counts: Sequence[np.ndarray], earlier: Earlier | None) -> None:
        options, most = self.options, self.options.max_rank
        if most == "auto":  # a limit overfits, unless alpha is chosen under it
            most = _MOST_COMPONENTS if options.alpha == "auto" else None
        most = most and max(most, options.n_components or 0)
        self.options = options if earlier is None else self._warm_options(earlier)
        starts = (
            (None, None) if earlier is None else [side[:, :most] for side in earlier.fit.vectors]
        )
        ridges = self.bias_ridges if self.options.center else (np.inf, np.inf)
        weights = [np.sqrt(_penalties(counts[side], self.typical_counts[side])) for side in Side]
        users, items = map(Axis, weights, self.fit.biases, ridges, starts)
        problem = Problem(self.history, users, items, self.fit.mean, most)
        (left, values, right), _ = self._complete(problem)
        # Balanced under the weights, each user's factors solve a plain ridge regression.
        weights = [side.astype(np.float32)[:, None] for side in weights]
        left, right = left * weights[USER], right * weights[ITEM] * values.astype(np.float32)
        self._keep(product_svd(left, right))
        for vectors, scales in zip(self.fit.vectors, weights, strict=True):
            vectors /= scales
        if earlier is not None:
            # The factors keep their number, even where the completion now has fewer.
            rank = max(len(values), earlier.fit.vectors[ITEM][:, : options.n_components].shape[1])
            self.values = np.pad(values, (0, rank - len(values)))
            self.fit = self.fit._replace(vectors=turned(self.fit.vectors, earlier.fit, rank)[0])

    def _truncated(self, svd: Svd, total: float) -> Svd:
        enough = np.searchsorted(np.cumsum(svd.values**2), self.options.energy * total) + 1
        self.rank = len(svd.values)
        self.values = svd.values[: self.options.n_components or enough].copy()
        return Svd(svd.left[:, : len(self.values)], self.values, svd.right[:, : len(self.values)])

    def _keep(self, svd: Svd) -> None:
        roots = np.sqrt(svd.values).astype(np.float32)
        vectors = [np.multiply(side, roots, order="C") for side in (svd.left, svd.right)]
        self.fit = self.fit._replace(vectors=vectors)
