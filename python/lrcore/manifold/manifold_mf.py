"""Matrix factorisation whose coordinates vary smoothly along a neighbour graph."""

import math
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._linalg.blocks import Blocks, collect_blocks, map_blocks, whole
from .._linalg.moments import column_moments
from .._linalg.operators import project
from .._linalg.principal import principal_axes
from .._linalg.robust import robust_moments, sample_rows, warn_of_mixed_units
from .._ops.csr import Matrix, densified
from .._ops.devices import beside, require_host, require_room, to_host
from .._ops.graph.solves import column_dots, fit_observed
from .._ops.graph.weights import heat_weights, local_scales, reconstruction_weights, scaled_to_sum
from .._runtime.progress import warn
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, BOOLEAN, one_of, real
from .._solvers.manifold.missing import has_nan, imputed, mean_filled, noise_ridge
from .._solvers.manifold.probe import as_targets, unlabelled_strength, validated_strength
from .._solvers.manifold.smoothing import Penalty, Smoother, extend, pulls
from .._solvers.manifold.solver import Centred, Solver
from .._solvers.manifold.wild import tamed, wild_bounds
from ..base.decomposition import Decomposition
from ..base.estimator import derived, fitting, using
from ..base.matrix import MatrixLike, checked_matrix
from ..neighbors.index import Neighbors
from ..neighbors.training import GRAPH_DOCS, TRAINING_STATE, TrainingRows

# bandwidth="auto" takes local heat weights to this power, and gives each row this total weight.
_SHARPNESS = 8
_ROW_WEIGHT = 4
# A new row's imputed entries weigh this much, which settles what its observed ones leave open.
_IMPUTED_WEIGHT = 0.01


class ManifoldMF(Decomposition):
    """Features like PCA's, smoothed so that neighbouring rows get close coordinates.

    It minimises ½‖X − mean − V Uᵀ‖² + alpha · tr(VᵀLV) over V and orthonormal U, where L is the
    Laplacian of the rows' nearest-neighbour graph, as in graph-Laplacian PCA (Jiang, Ding, Luo and
    Tang 2013). NaNs are missing entries, and stay out of the first term. A new row is placed by the
    same objective, with its training neighbours' coordinates held fixed.

    Parameters
    ----------
    n_components : int
        The rank.
    $n_neighbors
    alpha : float or "auto"
        The weight of the graph; 0 gives PCA. "auto" cross-validates a linear model if `fit` gets
        `y`, and otherwise grows from 0 to 5 with the number of rows per component.
    bandwidth : float, "auto" or "local"
        A number σ gives the weights exp(−d² / 2σ²). "local" gives exp(−d² / (s_i s_j)), with s a
        row's distance to its last neighbour. "auto" takes those to the 8th power and scales each
        row's to a sum of 4.
    penalty : {"laplacian", "lle"}
        "lle" is L = (I − W)ᵀ(I − W) with LLE's weights W. It brings a Dask array to one machine,
        and needs device="cpu".
    center : bool
        Whether to fit a mean. Sparse input stays sparse.
    max_iter : int
        The most alternating steps. Complete data usually needs two.
    tol : float
        Stop once a step lowers the objective by less than this share of ½‖X − mean‖².
    random_state : int, generator or None
        Seeds the eigensolver and the folds.
    $n_jobs
    $device
    $verbose

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Uᵀ. Each row's largest entry is positive.
    embedding_ : ndarray of shape (n_samples, n_components_)
        V.
    mean_ : ndarray of shape (n_features,)
        Zeros without `center`.
    alpha_ : float
        The weight that was used.
    training_rows_ : matrix of shape (n_samples, n_features)
        The rows among which new ones find their neighbours.
    n_iter_ : int
        The number of alternating steps.
    loss_history_ : ndarray of shape (n_iter_,)
        The objective after each.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ManifoldMF(20).fit(X[:1500], y[:1500])
    >>> model.alpha_ > 0, model.transform(X[1500:]).shape
    (True, (297, 20))
    """

    _docs = GRAPH_DOCS | {
        "y": """
            y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
                Labels or real targets, which serve only to choose `alpha`.
            """,
    }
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
        "_bounds": "float64[2, features]?",
        # The model that fills a row's NaNs before its neighbours are sought.
        "_fill_mean": "float64[features]",
        "_fill_components": "float[rank, features]",
        "_fill_ridge": "float64[rank]",
    }
    _accepts_nan = _accepts_dask = True
    _graph_unit: float | None = None
    _bounds: np.ndarray | None = None

    def __init__(
        self,
        n_components: int = 50,
        n_neighbors: int = 10,
        *,
        alpha: float | Literal["auto"] = "auto",
        bandwidth: float | Literal["auto", "local"] = "auto",
        penalty: Penalty = "laplacian",
        center: bool = True,
        max_iter: int = 200,
        tol: float = 1e-5,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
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
        self.device = device
        self.verbose = verbose

    @fitting
    def fit(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: sp.sparray | None = None
    ) -> Self:
        """Factorise `X`.

        Parameters
        ----------
        $X
        $y
        $graph

        $returns_self
        """
        X, rng = self._checked(X, reset=True), generator(self.random_state)
        X = whole(X) if self.penalty == "lle" else X  # its weights need the neighbours' rows
        is_holed = any(collect_blocks(has_nan, X))
        n_rows, rank = X.shape[0], self._fit_rank(X)
        purpose = f"{rank:,} components of {n_rows:,} rows"
        require_room(self.device, 10 * n_rows * rank * X.dtype.itemsize, purpose)
        X = self._fit_bounds(X, says_units=graph is None and self.alpha != 0)
        holed = map_blocks(densified, X) if is_holed else None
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

        smoother, has_graph = None, bool(strength) or targets is not None or graph is not None
        if has_graph:
            kept, distances = TrainingRows.with_graph(
                data.rows, self.n_neighbors, "euclidean", graph
            )
        else:
            kept = TrainingRows.of(data.rows, self.n_neighbors)
        self.training_rows_, self.n_neighbors_, self._graph_unit = kept.state
        if has_graph:
            self._scales = local_scales(distances)
            if targets is not None and axes is not None:
                strength = validated_strength(
                    to_host(data.project(axes)), targets, distances, self._weigh, self.penalty, rng
                )
            if strength:
                smoother = Smoother(self._weigh(distances), self.penalty, self.device)

        solver = Solver(smoother, strength, self.tol)
        if strength or axes is None:
            axes = solver.leading_axes(data, rank, rng)
        axes, self.embedding_, self.mean_, losses = solver.alternate(
            data, axes, holed, self.max_iter, self.verbose
        )
        if holed is None:
            self._fit_filling(data, axes)
        self.components_, self.alpha_ = axes.T.copy(), strength / 2
        self.n_iter_, self.loss_history_ = len(losses), np.array(losses)
        return self

    def fit_transform(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: sp.sparray | None = None
    ) -> np.ndarray:
        """Fit, and return a copy of `embedding_`.

        Parameters
        ----------
        $X
        $y
        $graph

        $returns_coordinates
        """
        return self.fit(X, y, graph=graph).embedding_.copy()

    @using
    def transform(self, X: MatrixLike) -> np.ndarray:
        """Place rows by the objective. A training row gets its fitted coordinates.

        Parameters
        ----------
        $X

        $returns_coordinates
        """
        X = self._checked(X, reset=False)
        if self._bounds is not None:
            collect_blocks(has_nan, X)  # an infinity is refused, not tamed
            X = map_blocks(tamed, X, self._bounds)
        found = self._training.found_ahead(X, self._without_partitions()._completed)
        return map_blocks((self._without_partitions() if found else self)._transform, X, *found)

    def inverse_transform(self, X: MatrixLike) -> np.ndarray:
        """Map coordinates back to rows.

        $inverse_transform
        """
        rows = super().inverse_transform(X)
        return rows + self.mean_.astype(rows.dtype)

    def _checked(self, X: MatrixLike, reset: bool) -> Blocks:
        if self.penalty == "lle":
            require_host(self.device, "penalty='lle'")
        return checked_matrix(self, X, reset=reset, finite=False)

    def _fit_bounds(self, X: Blocks, says_units: bool) -> Blocks:
        """`X` without wild cells. If it had any, later rows lose theirs too."""
        moments, ranges = robust_moments(*to_host((sample_rows(X), column_moments(X))))
        if says_units and not sp.issparse(X):
            warn_of_mixed_units(moments, ranges)
        bounds, count = wild_bounds(X, moments)
        if not count:
            return X
        warn(
            f"{count:,} cells of X each outweigh all the ordinary ones; using their columns' means"
        )
        self._bounds = bounds
        return map_blocks(tamed, X, bounds)

    def _fit_filling(self, data: Centred, axes: np.ndarray) -> None:
        n_rows, n_features = data.rows.shape
        projections = data.project(axes)
        variances = to_host(column_dots(projections, projections)) / n_rows
        self._fill_mean, self._fill_components = data.mean, axes.T.copy()
        self._fill_ridge = noise_ridge(variances, data.energy / n_rows, n_features)

    @property
    def _filling(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._fill_mean, self._fill_components, self._fill_ridge

    def _weigh(self, distances: sp.csr_array, new_rows: Matrix | None = None) -> sp.csr_array:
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

    def _completed(self, X: Matrix) -> Matrix:
        return imputed(densified(X), *self._filling) if has_nan(X) else X

    def _transform(self, X: MatrixLike, *neighbors: np.ndarray) -> np.ndarray:
        holed = densified(X) if has_nan(X) else None
        components, mean = beside(X, (self.components_, self.mean_))
        if holed is None and not self.alpha_:
            return project(X, components.T, mean)

        def place(rows: Matrix, distances: sp.csr_array) -> np.ndarray:
            projections = project(rows, components.T, mean)
            toward, force = np.zeros_like(projections), np.zeros_like(projections[:, 0])
            if self.alpha_:
                weights = self._weigh(distances, rows)
                toward, force = beside(X, pulls(weights, 2 * self.alpha_, self.embedding_))
            placed = extend(projections, toward, force)
            if holed is not None:
                some = np.isnan(holed).any(axis=1)
                anchor = toward[some] + _IMPUTED_WEIGHT * projections[some]
                ridge = np.full(self.n_components_, _IMPUTED_WEIGHT, like=mean)
                placed[some] = fit_observed(
                    holed[some], mean, components, ridge, anchor, force[some]
                )[0]
            return placed

        found = Neighbors(*neighbors) if neighbors else None
        placed = self._training.place(self._completed(X), self.embedding_, place, found)
        return placed.astype(X.dtype, copy=False)
