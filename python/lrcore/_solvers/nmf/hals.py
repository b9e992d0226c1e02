"""The iteration of NMF: alternating coordinate descent on W and H, with momentum on H.

Minimises ½‖X − W H‖² with weighted cells + ½ Σ_j ‖h_j‖² w_jᵀ L w_j, for W, H ≥ 0. Writing the
graph term with ‖h_j‖² makes it blind to a scale moved between W and H, so H can keep unit rows.
An iteration costs two products with X and O((n + p) k²). Where those products are the larger part,
most iterations are made on a truncated SVD of X.
"""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import take_rows
from ..._linalg.moments import Moments, column_moments
from ..._linalg.operators import FactoredOperator, Operator
from ..._linalg.principal import principal_axes
from ..._ops.csr import Matrix, transpose
from ..._ops.devices import beside
from ..._ops.graph.weights import degrees
from ..._ops.products import multiply, sampled_products
from ..._runtime.random import seed_from
from ..convergence import descend
from ..tuning.search import Scale, error_loss, line_search
from ..tuning.validation import Fold
from .missing import Observations, hidden, product_cost
from .rows import RowProblems

# Sweeps cost less than the products that set them up, the more so over H, the shorter factor.
_W_SWEEPS, _H_SWEEPS, _GRAPH_ROUNDS = 2, 8, 4
# Momentum makes single steps uneven, so convergence is judged over this many.
_WINDOW = 5
# The truncated SVD has twice the rank and this many more, and must save this factor of the work.
_SPARE_AXES, _LEAST_SAVING = 16, 4
# The start needs only rough axes.
_START_TOL = 1e-2
_MISSING_WEIGHTS = Scale(typical=0.1, ratio=3, lowest=1e-4, highest=0.3)
# Harm from a low weight grows as the fit goes on, so each step down must gain about this share.
_CAUTION = 0.01
# A rough fit to a sample ranks the weights as the full one does.
_VALIDATION_ROWS, _HELD_OUT_SHARE, _TRIAL_STEPS, _TRIAL_TOL = 4000, 0.1, 40, 1e-3


class Factors(NamedTuple):
    """W and `loadings` = Hᵀ."""

    weights: np.ndarray
    loadings: np.ndarray
    loss: float = np.inf


def unit_columns(loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns at unit length, unless they are zero, and their lengths."""
    lengths = np.sqrt(np.einsum("ij,ij->j", loadings, loadings))
    return loadings / np.where(lengths > 0, lengths, 1), lengths


def _heavier_signs(left: np.ndarray, right: np.ndarray, used_columns: np.ndarray) -> Factors:
    """A start from each singular pair's heavier sign (NNDSVD, Boutsidis and Gallopoulos 2008)."""
    sides = unit_columns(left)[0], right
    # For unit vectors, the positive parts are the heavier exactly if their shares sum to over 1.
    shares = sum(np.square(np.maximum(side, 0)).sum(axis=0) for side in sides)
    loadings = np.maximum(np.where(shares > 1, right, -right), 0) * used_columns[:, None]
    return Factors(np.zeros_like(left), loadings)


class Alternation:
    """One pass over W and then H. `edges` are the graph's symmetric weights, or None."""

    operator: Operator

    def __init__(
        self,
        data: Observations,
        moments: Moments,
        missing_weight: float,
        edges: sp.csr_array | None = None,
    ) -> None:
        means, self.edges = data.means(moments), edges
        self.known, self.moments = data.known, moments
        self.operator, self.mask = data.weighted(means, missing_weight)
        self.column_mask = self.mask and self.mask._replace(cells=transpose(self.mask.cells))
        self.degrees = np.empty(0) if edges is None else degrees(edges)
        self.energy = moments.mean_square * data.known.shape[0]
        self.energy += missing_weight * data.missing_counts() @ means**2
        self.used_columns = means > 0

    def __call__(self, weights: np.ndarray, loadings: np.ndarray, sweeps: int) -> Factors:
        loadings, lengths = unit_columns(loadings)
        weights = weights * lengths
        rows = RowProblems.of(loadings, self.operator.matmat(loadings), self.mask)
        if self.edges is None:
            rows.improve(weights, sweeps)
        else:
            for _ in range(_GRAPH_ROUNDS):
                rows.pulled(self.degrees, multiply(self.edges, weights)).improve(weights, sweeps)
        columns = RowProblems.of(weights, self.operator.rmatmat(weights), self.column_mask)
        if self.edges is not None:
            slopes = self.degrees[:, None] * weights - multiply(self.edges, weights)
            roughness = np.maximum((slopes * weights).sum(axis=0, dtype=np.float64), 0)
            columns = replace(columns, gram=columns.gram + np.diag(roughness))
        columns.improve(loadings, sweeps if self.mask else _H_SWEEPS)
        return Factors(weights, loadings, max(self.energy / 2 + columns.value(loadings), 0))

    def _iterate(self, start: Factors, rng: np.random.Generator) -> Iterator[tuple[Factors, float]]:
        """Ever better factors. A step with momentum that does harm is taken again without."""
        best, velocity, streak = self(start.weights, start.loadings, 4 * _W_SWEEPS), 0, 0
        while True:
            yield best, best.loss
            ahead = np.maximum(best.loadings + streak / (streak + 3) * velocity, 0)
            # A component that has died gets another direction to try.
            if (dead := ~ahead.any(axis=0)).any():
                draws = beside(ahead, rng.random((len(ahead), dead.sum())) ** 4)
                ahead[:, dead], best.weights[:, dead] = draws * self.used_columns[:, None], 0
            trial = self(best.weights, ahead, _W_SWEEPS)
            if trial.loss > best.loss and streak:
                trial, streak = self(best.weights, best.loadings, _W_SWEEPS), 0
            lengths = unit_columns(trial.loadings)[1]
            velocity = trial.loadings - unit_columns(best.loadings)[0] * lengths
            best, streak = trial, streak + 1

    def start(self, rank: int, steps: int, tol: float, rng: np.random.Generator) -> Factors:
        """Factors from the SVD, after at most `steps` on its truncation if those are cheap."""
        X, wider = self.known, 2 * rank + _SPARE_AXES
        is_cheap = not self.mask and _LEAST_SAVING * wider * sum(X.shape) <= product_cost(X)
        count = min(wider, *X.shape) if is_cheap else rank
        right = principal_axes(X, count, rng, tol=_START_TOL, moments=self.moments)
        left = multiply(X, right)
        factors = _heavier_signs(left[:, :rank], right[:, :rank], self.used_columns)
        if not is_cheap:
            return factors
        truncated = copy.copy(self)
        truncated.operator = FactoredOperator(left, right)
        return truncated.run(factors, range(steps), tol, rng)[0]

    def run(
        self, start: Factors, steps: Iterable[int], tol: float, rng: np.random.Generator
    ) -> tuple[Factors, np.ndarray, bool]:
        """The factors after at most `steps`, the losses on the way, and whether they settled."""
        iterates = self._iterate(start, rng)
        return descend(iterates, steps, tol, self.energy, self.operator.dtype, _WINDOW)


def choose_missing_weight(X: Matrix, rank: int, rng: np.random.Generator) -> float:
    """The weight under which a tenth of the observed cells, once hidden, are predicted best."""
    sample = take_rows(X, np.sort(rng.permutation(X.shape[0])[: max(_VALIDATION_ROWS, rank)]))
    training, held = hidden(sample, Fold(seed_from(rng), 0, _HELD_OUT_SHARE))
    data = Observations.of(training).compressed()
    moments = column_moments(data.known)
    weights, loadings, _ = Alternation(data, moments, 0).start(rank, _TRIAL_STEPS, _TRIAL_TOL, rng)

    def loss(weight: float) -> float:
        alternation = Alternation(data, moments, weight)
        fit = alternation.run(Factors(weights, loadings), range(_TRIAL_STEPS), _TRIAL_TOL, rng)[0]
        loadings[:] = fit.loadings
        error = np.square(sampled_products(held, *fit[:2]) - held.data, dtype=float).sum()
        return error_loss(error / weight**_CAUTION, held.nnz)

    return line_search(loss, _MISSING_WEIGHTS)
