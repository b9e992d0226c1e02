"""The iteration of NMF: alternating coordinate descent on W and H, with momentum on H.

Minimises ½‖X − W H‖² with weighted cells + ½ Σ_j ‖h_j‖² w_jᵀ L w_j, for W, H ≥ 0. Writing the
graph term with ‖h_j‖² makes it blind to a scale moved between W and H, so H can keep unit rows.
An iteration costs two products with X and O((n + p) k²).
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.moments import Moments, column_moments
from ..._linalg.principal import principal_axes
from ..._ops.csr import entry_rows, transpose
from ..._ops.graph.weights import degrees
from ..._ops.nonnegative import RowProblems
from ..._ops.products import multiply, pair_products
from ..convergence import has_settled
from .missing import Observations

_W_SWEEPS, _H_SWEEPS, _GRAPH_ROUNDS = 2, 8, 4
_MISSING_WEIGHTS = (0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4)
_VALIDATION_ROWS = 4000


class Factors(NamedTuple):
    """W and `loadings` = Hᵀ."""

    weights: np.ndarray
    loadings: np.ndarray
    loss: float


def unit_columns(loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("ij,ij->j", loadings, loadings))
    return loadings / np.where(lengths > 0, lengths, 1), lengths


def start_loadings(X: Any, rank: int, moments: Moments, rng: np.random.Generator) -> np.ndarray:
    """The heavier sign of each singular pair (NNDSVD, Boutsidis and Gallopoulos 2008)."""
    right = principal_axes(X, rank, rng, tol=1e-2, moments=moments)
    left = unit_columns(multiply(X, right))[0]
    # For unit vectors, the positive parts are the heavier exactly if their shares sum to over 1.
    shares = sum(np.square(np.maximum(side, 0)).sum(axis=0) for side in (left, right))
    return np.maximum(np.where(shares > 1, right, -right), 0) * (moments.means > 0)[:, None]


class Alternation:
    """One pass over W and then H. `edges` are the graph's symmetric weights, or None."""

    def __init__(
        self,
        data: Observations,
        moments: Moments,
        missing_weight: float,
        edges: sp.csr_array | None = None,
    ) -> None:
        means, self.edges = data.means(moments), edges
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

    def _iterate(self, loadings: np.ndarray, rng: np.random.Generator) -> Iterator[Factors]:
        """Ever better factors. A step with momentum that does harm is taken again without."""
        weights = np.zeros((self.operator.shape[0], loadings.shape[1]), loadings.dtype)
        best, velocity, streak = self(weights, loadings, 4 * _W_SWEEPS), 0, 0
        while True:
            yield best
            ahead = np.maximum(best.loadings + streak / (streak + 3) * velocity, 0)
            # A component that has died gets another direction to try.
            if (dead := ~ahead.any(axis=0)).any():
                draws = rng.random((len(ahead), dead.sum())) ** 4
                ahead[:, dead], best.weights[:, dead] = draws * self.used_columns[:, None], 0
            trial = self(best.weights, ahead, _W_SWEEPS)
            if trial.loss > best.loss and streak:
                trial, streak = self(best.weights, best.loadings, _W_SWEEPS), 0
            lengths = unit_columns(trial.loadings)[1]
            velocity = trial.loadings - unit_columns(best.loadings)[0] * lengths
            best, streak = trial, streak + 1

    def run(
        self, start: np.ndarray, steps: Iterable[int], tol: float, rng: np.random.Generator
    ) -> tuple[Factors, list[float], bool]:
        """The factors after at most `steps`, the losses on the way, and whether they settled."""
        losses, eps = [], float(np.finfo(start.dtype).eps)
        for _, factors in zip(steps, self._iterate(start, rng), strict=False):
            losses.append(factors.loss)
            if settled := has_settled(losses, tol, self.energy, eps, window=5):
                break
        return factors, losses, settled


def choose_missing_weight(X: Any, rank: int, rng: np.random.Generator) -> float:
    """Hides a tenth of the observed cells, and lowers the weight while their error falls."""
    sample = X[np.sort(rng.permutation(X.shape[0])[: max(_VALIDATION_ROWS, rank)])]
    values = sample.data if sp.issparse(X) else sample
    hidden = (rng.random(values.shape, np.float32) < 0.1) & ~np.isnan(values)
    rows, columns = (
        (entry_rows(sample)[hidden], sample.indices[hidden]) if sp.issparse(X) else hidden.nonzero()
    )
    truth, values[hidden] = values[hidden].astype(np.float64), np.nan
    data = Observations.of(sample).compressed()
    moments = column_moments(data.known)
    loadings = start_loadings(data.known, rank, moments, rng)
    chosen, least = _MISSING_WEIGHTS[0], np.inf
    for weight in _MISSING_WEIGHTS:
        weights, loadings, _ = Alternation(data, moments, weight).run(
            loadings, range(40), 1e-3, rng
        )[0]
        error = np.square(pair_products(rows, columns, weights, loadings) - truth).sum()
        # Harm from a low weight grows as the fit goes on, so a lower one must be clearly better.
        if error > 0.99 * least:
            break
        chosen, least = weight, error
    return chosen
