"""The iteration of NMF: alternating coordinate descent on W and H, with momentum on H.

Minimises ½‖X − W H‖² over the observed cells + ½ Σ_j ‖h_j‖² w_jᵀ L w_j, for W, H ≥ 0. Writing the
graph term with ‖h_j‖² makes it blind to a scale moved between W and H, so H can keep unit rows.
An iteration costs two products with X and O((n + p) k²).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..data.sparse import MOST_ENTRIES, entry_rows, from_pairs, transpose, with_values, wrap
from ..manifold.weights import degrees
from ..solvers.moments import Moments
from ..solvers.nonnegative import Mask, RowProblems, row_problems
from ..solvers.operators import MatrixOperator
from ..solvers.principal import principal_axes
from ..solvers.products import multiply

_W_SWEEPS, _H_SWEEPS, _GRAPH_ROUNDS = 2, 8, 4


class Factors(NamedTuple):
    """W and `loadings` = Hᵀ."""

    weights: np.ndarray
    loadings: np.ndarray
    loss: float


def _cells(chosen: np.ndarray, X: np.ndarray) -> sp.csr_array:
    positions = np.flatnonzero(chosen)
    if len(positions) > MOST_ENTRIES:
        raise ValueError(f"NMF's limit is {MOST_ENTRIES:,} missing cells, or as many observed ones")
    starts = np.arange(X.shape[0] + 1) * X.shape[1]
    indptr = np.searchsorted(positions, starts)
    columns = positions - starts[:-1].repeat(np.diff(indptr))
    return wrap(X.take(positions), columns.astype(np.int32), indptr.astype(np.int32), X.shape)


def cheapest_form(X: Any) -> Any:
    """`X`, or a CSR copy if it is dense but so empty that the copy multiplies faster."""
    if sp.issparse(X) or X.size < 1 << 18:
        return X
    filled = X != 0
    return _cells(filled, X) if np.count_nonzero(filled) < min(0.3 * X.size, MOST_ENTRIES) else X


def split_missing(X: Any) -> tuple[Any, Mask | None]:
    """`X` with zeros in place of its NaNs, and where those were."""
    values = X.data if sp.issparse(X) else X
    if not np.isnan(values.min(initial=0)):
        return X, None
    missing = np.isnan(values)
    if sp.issparse(X):
        cells = from_pairs(entry_rows(X)[missing], X.indices[missing], X.data[missing], X.shape)
        return with_values(X, np.where(missing, 0, X.data)), Mask(cells, observed=False)
    if 2 * np.count_nonzero(missing) > missing.size:
        observed = _cells(~missing, X)
        return observed, Mask(observed, observed=True)
    return np.where(missing, 0, X), Mask(_cells(missing, X), observed=False)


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
        self, X: Any, mask: Mask | None, edges: sp.csr_array | None, moments: Moments
    ) -> None:
        self.operator, self.mask, self.edges = MatrixOperator(X), mask, edges
        self.column_mask = mask and Mask(transpose(mask.cells), mask.observed)
        self.degrees = np.empty(0) if edges is None else degrees(edges)
        self.energy = moments.mean_square * X.shape[0]
        self.used_columns = moments.means > 0

    def __call__(self, weights: np.ndarray, loadings: np.ndarray, sweeps: int) -> Factors:
        loadings, lengths = unit_columns(loadings)
        weights = weights * lengths
        rows = row_problems(self.operator.matrix, loadings, self.mask)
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

    def iterate(self, loadings: np.ndarray, rng: np.random.Generator) -> Iterator[Factors]:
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
