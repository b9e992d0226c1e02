"""Matrix factorisation whose coordinates vary smoothly along a neighbour graph."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._linalg.blocks import Partitioned, collect_blocks, map_blocks, split_like
from .._linalg.cg import column_dots
from .._linalg.operators import project
from .._linalg.principal import principal_axes
from .._ops.csr import densified
from .._ops.floats import require_finite
from .._ops.graph.weights import heat_weights, local_scales, reconstruction_weights, scaled_to_sum
from .._runtime.backend import kernels
from .._runtime.memory import require_memory
from .._runtime.random import generator
from .._runtime.rules import AUTO, BOOLEAN, one_of, real
from .._solvers.manifold.missing import fit_observed, imputed, mean_filled, noise_ridge
from .._solvers.manifold.probe import as_targets, unlabelled_strength, validated_strength
from .._solvers.manifold.smoothing import Smoother, extend, pulls
from .._solvers.manifold.solver import Centred, Solver
from ..base.estimator import derived, fitting, using
from ..base.matrix import checked_matrix
from ..decomposition.base import Decomposition
from ..neighbors.graph import Neighbors
from ..neighbors.training import TRAINING_STATE, TrainingRows

# bandwidth="auto" takes local heat weights to this power, and gives each row this total weight.
_SHARPNESS = 8
_ROW_WEIGHT = 4
# A new row's imputed entries weigh this much, which settles what its observed ones leave open.
_IMPUTED_WEIGHT = 0.01


def _has_nan(block: Any) -> bool:
    """Also refuses infinities."""
    values = block.data if sp.issparse(block) else block
    if values.flags.c_contiguous and kernels.all_finite(values.reshape(-1)):
        return False
    require_finite(values, allow_nan=True)
    return bool(np.isnan(values).any())


class ManifoldMF(Decomposition):
    """Minimises ½‖X − mean − V Uᵀ‖² + alpha · tr(VᵀLV) over V and orthonormal U.

    L is the Laplacian of the rows' nearest-neighbour graph, so rows that are close get close
    coordinates V, as in graph-Laplacian PCA (Jiang, Ding, Luo and Tang 2013). NaNs are missing
    entries, and stay out of the first term. A new row is placed by the same objective, with its
    training neighbours' coordinates held fixed.

    Parameters
    ----------
    n_components : the rank.
    n_neighbors : edges from each row.
    alpha : the weight of the graph; 0 gives PCA. "auto" cross-validates a linear model if `fit`
        gets `y`, and otherwise grows from 0 to 5 with the number of rows per component.
    bandwidth : a number σ gives the weights exp(−d² / 2σ²). "local" gives exp(−d² / (s_i s_j)),
        with s a row's distance to its last neighbour. "auto" takes those to the 8th power and
        scales each row's to a sum of 4.
    penalty : "laplacian", or "lle" for L = (I − W)ᵀ(I − W) with LLE's weights W.
    center : whether to fit a mean. Sparse input stays sparse.
    max_iter : the most alternating steps. Complete data usually needs two.
    tol : stop once a step lowers the objective by less than this share of ½‖X − mean‖².
    random_state : seeds the eigensolver and the folds.
    n_jobs : threads; None uses every core.
    verbose : show progress.

    Attributes
    ----------
    components_ : (n_components, n_features), Uᵀ. Each row's largest entry is positive.
    embedding_ : (n_rows, n_components), V.
    mean_ : (n_features,), zeros without `center`.
    alpha_ : the weight that was used.
    training_rows_ : (n_rows, n_features), among which new rows find their neighbours.
    n_iter_, loss_history_ : the number of alternating steps, and the objective after each.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ManifoldMF(20).fit(X[:1500], y[:1500])
    >>> model.alpha_ > 0, model.transform(X[1500:]).shape
    (True, (297, 20))
    """

    _rules = {
        "alpha": real(0, 1e8) | AUTO,
        "bandwidth": real(0, above=True) | one_of("auto", "local"),
        "penalty": one_of("laplacian", "lle"),
        "center": BOOLEAN,
    }
    _state = TRAINING_STATE | {
        "embedding_": "float[rows, rank]",
        "mean_": "float64[features]",
        "alpha_": "real",
        "n_iter_": "size:steps",
        "loss_history_": "float64[steps]",
        "_scales": "float[rows]?",
        # The model that fills a row's NaNs before its neighbours are sought.
        "_fill_mean": "float64[features]",
        "_fill_components": "float[rank, features]",
        "_fill_ridge": "float64[rank]",
    }
    _accepts_nan = _accepts_dask = True
    _graph_unit: float | None = None

    def __init__(
        self,
        n_components: int = 50,
        n_neighbors: int = 10,
        *,
        alpha: float | str = "auto",
        bandwidth: float | str = "auto",
        penalty: str = "laplacian",
        center: bool = True,
        max_iter: int = 200,
        tol: float = 1e-5,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.bandwidth = bandwidth
        self.penalty = penalty
        self.center = center
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any = None, *, graph: Any = None) -> Self:
        """Factorise the n × n_features matrix `X`.

        `y` holds labels or real targets, and serves only to choose `alpha`. `graph` is a
        `knn_graph` of `X`, which saves the search and replaces `n_neighbors`.
        """
        X, rng = checked_matrix(self, X, reset=True, finite=False), generator(self.random_state)
        if isinstance(X, Partitioned) and self.penalty == "lle":
            raise TypeError('penalty="lle" needs the rows on one machine; pass X.compute()')
        holed = map_blocks(densified, X) if any(collect_blocks(_has_nan, X)) else None
        n_rows, rank = X.shape[0], self._fit_rank(X)
        require_memory(
            10 * n_rows * rank * X.dtype.itemsize, f"{rank:,} components of {n_rows:,} rows"
        )
        targets = as_targets(y, n_rows) if y is not None and self.alpha == "auto" else None
        strength = (
            unlabelled_strength(n_rows, rank) if self.alpha == "auto" else 2 * float(self.alpha)
        )

        data, axes = Centred(X if holed is None else mean_filled(holed), self.center), None
        if holed is not None or targets is not None or not strength:
            axes = principal_axes(
                data.rows, rank, rng, center=self.center, tol=self.tol, moments=data.moments
            )
            if holed is not None:
                self._fit_filling(data, axes)
                data = Centred(map_blocks(imputed, holed, *self._filling), self.center)

        smoother = None
        if strength or targets is not None or graph is not None:
            training, distances = TrainingRows.with_graph(
                data.rows, self.n_neighbors, "euclidean", graph
            )
            self.training_rows_, self.n_neighbors_, self._graph_unit = training.state
            self._scales = local_scales(distances)
            if targets is not None and axes is not None:
                strength = validated_strength(
                    data.project(axes), targets, distances, self._weigh, self.penalty, rng
                )
            smoother = Smoother(self._weigh(distances), self.penalty) if strength else None
        else:
            training = TrainingRows.of(data.rows, self.n_neighbors)
            self.training_rows_, self.n_neighbors_, self._graph_unit = training.state

        solver = Solver(smoother, strength, self.tol)
        if strength or axes is None:
            axes = solver.leading_axes(data, rank, rng)
        axes, self.embedding_, self.mean_, losses = solver.alternate(
            data, axes, holed, self.max_iter, self.verbose
        )
        if holed is None:
            self._fit_filling(data, axes)
        self.components_, self.alpha_ = np.ascontiguousarray(axes.T), strength / 2
        self.n_iter_, self.loss_history_ = len(losses), np.array(losses)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, graph: Any = None) -> np.ndarray:
        """Fit, and return a copy of `embedding_`."""
        return self.fit(X, y, graph=graph).embedding_.copy()

    @using
    def transform(self, X: Any) -> np.ndarray:
        """The n × `n_components_` coordinates of the rows of `X`; a training row gets its own."""
        X = checked_matrix(self, X, reset=False, finite=False)
        if not isinstance(self.training_rows_, Partitioned):
            return map_blocks(self._transform, X)
        model = self._without_partitions()
        found = self._training.search(map_blocks(model._completed, X))
        return map_blocks(model._transform, X, *(split_like(X, side) for side in found))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that the n × `n_components_` coordinates `X` stand for."""
        rows = super().inverse_transform(X)
        return map_blocks(np.add, rows, self.mean_.astype(rows.dtype))

    def _fit_filling(self, data: Centred, axes: np.ndarray) -> None:
        n_rows, n_features = data.rows.shape
        projections = data.project(axes)
        variances = column_dots(projections, projections) / n_rows
        self._fill_mean, self._fill_components = data.mean, np.ascontiguousarray(axes.T)
        self._fill_ridge = noise_ridge(variances, data.energy / n_rows, n_features)

    @property
    def _filling(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._fill_mean, self._fill_components, self._fill_ridge

    def _weigh(self, distances: sp.csr_array, new_rows: Any = None) -> sp.csr_array:
        """The weights of edges to training rows, from those rows themselves or from new ones."""
        if self.penalty == "lle":
            return reconstruction_weights(distances, self.training_rows_, new_rows)
        if not isinstance(self.bandwidth, str):
            width = math.sqrt(2) * self.bandwidth
            return heat_weights(distances, *(np.full(size, width) for size in distances.shape))
        own = self._scales if new_rows is None else local_scales(distances, self._least_scale)
        if self.bandwidth == "local":
            return heat_weights(distances, own, self._scales)
        return scaled_to_sum(heat_weights(distances, own / _SHARPNESS, self._scales), _ROW_WEIGHT)

    @derived
    def _training(self) -> TrainingRows:
        return TrainingRows(self.training_rows_, self.n_neighbors_, self._graph_unit)

    @derived
    def _least_scale(self) -> float:
        return float(self._scales.min())

    def _completed(self, X: Any) -> Any:
        return imputed(densified(X), *self._filling) if _has_nan(X) else X

    def _transform(self, X: Any, *neighbors: np.ndarray) -> np.ndarray:
        holed = densified(X) if _has_nan(X) else None
        if holed is None and not self.alpha_:
            return project(X, self.components_.T, self.mean_)

        def place(rows: Any, distances: sp.csr_array) -> np.ndarray:
            projections = project(rows, self.components_.T, self.mean_)
            toward, force = np.zeros_like(projections), np.zeros_like(projections[:, 0])
            if self.alpha_:
                toward, force = pulls(
                    self._weigh(distances, rows), 2 * self.alpha_, self.embedding_
                )
            placed = extend(projections, toward, force)
            if holed is not None:
                some = np.isnan(holed).any(axis=1)
                anchor = toward[some] + _IMPUTED_WEIGHT * projections[some]
                ridge = np.full(self.n_components_, _IMPUTED_WEIGHT)
                placed[some] = fit_observed(
                    holed[some], self.mean_, self.components_, ridge, anchor, force[some]
                )[0]
            return placed

        found = Neighbors(*neighbors) if neighbors else None
        placed = self._training.place(self._completed(X), self.embedding_, place, found)
        return placed.astype(X.dtype, copy=False)
