"""Kernel features from landmarks."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._linalg.blocks import Blocks, map_blocks, stack_blocks, take_rows
from .._linalg.robust import looks_clean, robust_moments, warn_of_mixed_units
from .._linalg.whitening import not_definite
from .._ops import lapack
from .._ops.csr import Matrix
from .._ops.devices import HOST, beside, require_host, to_host
from .._ops.floats import compute_dtype
from .._runtime.progress import progress, warn
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, NONE, Rule, integer, one_of, real
from .._solvers.kernel.approximation import (
    Approximation,
    approximate,
    check_definite,
    require_landmark_room,
)
from .._solvers.kernel.functions import (
    MATERN_SMOOTHNESS,
    CallableKernel,
    FeatureMap,
    Kernel,
    NamedKernel,
    PrecomputedKernel,
)
from .._solvers.kernel.sampling import SAMPLERS, Landmarks, Problem
from ..base.estimator import Estimator, derived, fitting, using
from ..base.matrix import (
    TRANSFORMER_STATE,
    MatrixLike,
    as_features,
    checked_matrix,
    clamp,
    preserving_floats,
)
from .inputs import finite_moments, gamma_from_data, given_landmarks

KernelName = Literal[
    "rbf", "matern", "laplace", "laplacian", "polynomial", "poly", "linear", "cosine", "precomputed"
]
Sampling = Literal["auto", "uniform", "adaptive", "greedy", "rpcholesky", "kmeans"]
Method = Literal["qr", "standard", "randomized"]
SAMPLING, METHOD = one_of(*get_args(Sampling)), one_of(*get_args(Method))
_WITH_BANDWIDTH = ("rbf", "matern", "laplace", "laplacian", "polynomial", "poly")
_GIVEN = Rule(
    "an array of row numbers or of points",
    lambda value: isinstance(value, list | tuple | range) or hasattr(value, "shape"),
)
_FULL_RANK_LANDMARKS = 500  # about what the default rank gets
# On a few hundred rows the time is that of the landmarks' own c³, so such a table gets few. Each
# further row adds one.
_FEW_ROWS, _FEWEST_MEANS = 600, 100
_MOST_LANDMARKS_FOR_TOL = 8192  # their factorisation takes a few GB


class Nystrom(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Turns rows into features on which a linear model acts like a kernel model.

    The features F have F Fᵀ ≈ K, the kernel matrix, which is never formed. With C the columns of K
    at c landmarks and W the landmarks' own block, F Fᵀ is the best rank-`n_components` part of
    C W⁺ Cᵀ. Fitting takes O(n c (p + c)) time for n × p data, and O(c²) memory. X may be dense,
    sparse or memory-mapped.

    Parameters
    ----------
    n_components : int or None
        The rank. None keeps every landmark direction, as scikit-learn's `Nystroem` does.
    n_landmarks : int or "auto"
        "auto" grows with the rank and the rows: for rank 100, from 100 on up to 600 rows to 432 on
        about 1,000 or more. With `tol`, the most to use.
    kernel : str or callable
        With r = ‖x − y‖: "rbf" exp(−γ r²), "matern" (1 + √3 γ r) exp(−√3 γ r), "laplace" exp(−γ r),
        "laplacian" exp(−γ‖x − y‖₁), "polynomial" (γ x·y + coef0)^degree, "linear", "cosine",
        "precomputed" (X is K), or a function of two matrices that returns their kernel matrix.
    gamma : float, "scale" or None
        "scale" follows the data, without its wild cells: 1 / (2 Σ variances) for "rbf", the root of
        that for "matern" and "laplace", 1 / Σ standard deviations for "laplacian", 1 / mean ‖x‖²
        for "polynomial". None is 1 / p.
    sampling : str or array
        "uniform", "adaptive", "greedy", "rpcholesky", "kmeans", or the landmarks themselves, as
        row numbers (1-D) or points (2-D). "auto" is "kmeans" for "rbf", "matern" and
        "laplace", and otherwise "rpcholesky".
    method : "qr", "standard" or "randomized"
        The last two cut W to the rank first, by an exact or a randomized decomposition.
    tol : float or None
        Use more landmarks until `trace_error_` is below this.
    degree : int
        The power of the polynomial kernel.
    coef0 : float
        The constant of the polynomial kernel.
    kernel_params : dict or None
        Keyword arguments of a callable kernel.
    random_state : int, NumPy generator or None
        The seed of the choice of landmarks.
    $n_jobs
    $verbose
    $device

    Attributes
    ----------
    n_components_ : int
        The number of features: `n_components`, or the kernel's rank if that is lower.
    eigenvalues_ : array (n_components_,)
        Of F Fᵀ on the training rows, largest first. With `n_components=None` and n c² above
        10¹⁰, they are estimated from a sample of the rows, and reading them warns of it.
    landmarks_ : array (n_landmarks_, p)
        The landmarks; their row numbers if the kernel is precomputed.
    landmark_indices_ : array (n_landmarks_,) or None
        Their row numbers, where they are rows of X.
    trace_error_ : float
        trace(K − F Fᵀ) / trace(K).
    gamma_, sampling_, n_landmarks_
        The choices made.

    Examples
    --------
    >>> import numpy as np, lrcore
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> model = lrcore.Nystrom(n_components=40)
    >>> model.fit_transform(X).shape
    (2000, 40)
    >>> model.trace_error_ < 0.01
    True

    References
    ----------
    Yang and Liu, Nyström through QR with adaptive sampling; Li, Kwok and Lu (randomized);
    Chen, Epperly, Tropp and Webber (RPCholesky).
    """

    _rules = {
        "n_components": integer() | NONE,
        "n_landmarks": integer() | AUTO,
        "kernel": one_of(*get_args(KernelName)) | Rule("a callable", callable),
        "gamma": real(0, above=True) | one_of("scale", None),
        "sampling": SAMPLING | _GIVEN,
        "method": METHOD,
        "tol": real(0, above=True) | NONE,
        "degree": integer(),
        "coef0": real(),
        "kernel_params": NONE | Rule("a dict", lambda value: isinstance(value, dict)),
    }
    _n_features_out = property(lambda self: self.n_components_)
    _state = TRANSFORMER_STATE | {
        "n_landmarks_": "size:landmarks",
        "landmark_indices_": "integer[landmarks]?",
        "sampling_": "text",
        "gamma_": "real",
        "trace_error_": "real",
        "_points": "matrix[landmarks, features]?",
        "_active": "index:landmarks[active]",
        "_projection": "float[rank, active]",
        "_gram": "float64[rank, rank]",
        "_gram_rows": "integer?",
    }
    _docs = {
        "returns_features": """
            Returns
            -------
            array of shape (n_samples, n_components_)
                The features, in float32 if that holds X exactly. A Dask array gives a Dask array.
            """
    }
    _accepts_dask = True
    _gram_rows: int | None = None

    def __init__(
        self,
        n_components: int | None = 100,
        n_landmarks: int | Literal["auto"] = "auto",
        kernel: KernelName | Callable[..., Matrix] = "rbf",
        gamma: float | Literal["scale"] | None = "scale",
        sampling: Sampling | MatrixLike = "auto",
        method: Method = "qr",
        *,
        tol: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        kernel_params: dict[str, Any] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.kernel = kernel
        self.gamma = gamma
        self.sampling = sampling
        self.method = method
        self.tol = tol
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.device = device

    @fitting
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Choose the landmarks, and the map from a row to its features.

        Parameters
        ----------
        $X
        $no_y

        $returns_self
        """
        self._fit(X, with_features=False)
        return self

    @fitting
    def fit_transform(self, X: MatrixLike, y: object = None) -> MatrixLike:
        """Fit, and return the features of X.

        Parameters
        ----------
        $X
        $no_y

        $returns_features
        """
        return self._fit(X, with_features=True)

    @fitting
    def _fit_up_to_rank(self, X: Blocks) -> Blocks:
        """`fit_transform`, for a caller to whom a lower rank or narrow columns are no surprise."""
        return self._fit(X, with_features=True, advise=False)

    @using
    def transform(self, X: MatrixLike) -> MatrixLike:
        """The features of new rows. If precomputed, X is their kernel with the training rows.

        Parameters
        ----------
        $X

        $returns_features
        """
        self._check_device_options()
        X = checked_matrix(self, X, reset=False, cast=False)
        if self._points is None:
            return self._map_for(X).transform(PrecomputedKernel.positions(X.shape[0]))
        is_as_fitted = self.device == HOST and compute_dtype(X.dtype) == self._projection.dtype
        features = self._feature_map if is_as_fitted else self._map_for(X)
        return map_blocks(FeatureMap.transform, features, X)

    @property
    def landmarks_(self) -> Matrix:
        """The landmarks; their row numbers if the kernel is precomputed."""
        self._require_fitted()
        return self.landmark_indices_ if self._points is None else self._points

    @property
    def eigenvalues_(self) -> np.ndarray:
        """The eigenvalues of F Fᵀ on the training rows, largest first."""
        return self._spectrum()

    @using
    def _spectrum(self) -> np.ndarray:
        if self._gram_rows:
            advice = "give n_components for exact ones"
            warn(f"eigenvalues_ are estimated from {self._gram_rows:,} of the rows; {advice}")
        return self._eigenvalues

    @derived
    def _eigenvalues(self) -> np.ndarray:
        return np.maximum(lapack.eigvalsh(self._gram)[::-1], 0)

    @derived
    def _feature_map(self) -> FeatureMap:
        return self._map_for(self._points)

    def _map_for(self, X: Blocks) -> FeatureMap:
        points = self.landmarks_[:, None] if self._points is None else self._points
        projection = self._projection
        lower = len(projection) == len(self._active) and not np.triu(projection, 1).any()
        points, dtype = beside(X, points[self._active]), compute_dtype(X.dtype)
        return FeatureMap(self._kernel_for(X), points, dtype, projection, lower)

    def _kernel_for(self, X: Blocks) -> Kernel:
        if callable(self.kernel):
            kernel = CallableKernel(functools.partial(self.kernel, **(self.kernel_params or {})))
            kernel.check(take_rows(X, np.arange(3) % X.shape[0]))
            return kernel
        if self.kernel == "precomputed":
            return PrecomputedKernel(X)
        if smoothness := MATERN_SMOOTHNESS.get(self.kernel):
            return NamedKernel("matern", 2 * smoothness * self.gamma_**2, smoothness)
        name = "polynomial" if self.kernel == "poly" else self.kernel
        return NamedKernel(name, self.gamma_, self.coef0, self.degree)

    def _check_device_options(self) -> None:
        if callable(self.kernel) or self.kernel == "precomputed":
            require_host(self.device, "a precomputed or callable kernel")

    def _fit(self, X: Blocks, with_features: bool, advise: bool = True) -> Blocks:
        self._check_device_options()
        if isinstance(self.sampling, str) and self.sampling in ("adaptive", "greedy"):
            require_host(self.device, f"sampling={self.sampling!r}")
        X = checked_matrix(self, X, reset=True, cast=False, finite=False)
        problem = self._problem(X, advise)
        rng = generator(self.random_state)
        if not problem.kernel.is_definite:
            check_definite(problem)
        goal = np.inf if self.tol is None else self.tol
        for landmarks in progress(self._attempts(problem, rng), "Nystrom", self.verbose):
            result = approximate(
                problem, landmarks, self.n_components, self.method, rng, with_features
            )
            if self.tol is None and len(result.projection) < (self.n_components or 0):
                continue
            # What the rank cuts off only grows with more landmarks.
            if result.trace_error <= goal or result.truncated > goal:
                break
        if result.trace_error > goal:
            limit = "n_components" if result.truncated > goal else "n_landmarks"
            message = f"trace_error_ is {result.trace_error:.3g}, above tol; raise {limit} or tol"
            warn(message, ConvergenceWarning)
        self._adopt(result, problem)
        if advise:
            reason = f"a kernel of rank {self.n_components_} on {self.n_landmarks_} landmarks"
            clamp("n_components", self.n_components or 0, self.n_components_, reason)
        return result.features

    def _problem(self, X: Blocks, advise: bool) -> Problem:
        dtype, precomputed = compute_dtype(X.dtype), self.kernel == "precomputed"
        if precomputed and X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel must be square; got shape {X.shape}")
        if self.kernel_params and not callable(self.kernel):
            raise ValueError("kernel_params is for a callable kernel; set gamma, degree or coef0")
        moments = finite_moments(X)
        if self.gamma == "scale" and self.kernel in _WITH_BANDWIDTH and not looks_clean(X, moments):
            moments, ranges = robust_moments(X, moments)
            if advise:
                warn_of_mixed_units(moments, ranges)
        scaled = gamma_from_data(moments, self.kernel)
        self.gamma_ = float(scaled if self.gamma == "scale" else self.gamma or 1 / X.shape[1])
        kernel = self._kernel_for(X)
        rows = PrecomputedKernel.positions(X.shape[0]) if precomputed else X
        diagonal = to_host(stack_blocks(kernel.diagonal, rows))
        if not diagonal.max() < np.finfo(dtype).max / 4096:
            raise ValueError(f"the kernel's values overflow {dtype}; scale X or lower gamma")
        if diagonal.min() < -1e-4 * diagonal.max():
            raise not_definite()
        return Problem(kernel, rows, dtype, diagonal)

    def _attempts(self, problem: Problem, rng: np.random.Generator) -> Iterator[Landmarks]:
        """Ever larger sets of landmarks, for as long as the rank or `tol` asks for more."""
        if not isinstance(self.sampling, str):
            self.sampling_ = "given"
            yield given_landmarks(problem, self.sampling)
            return
        automatic = "kmeans" if self.kernel in ("rbf", *MATERN_SMOOTHNESS) else "rpcholesky"
        self.sampling_ = automatic if self.sampling == "auto" else self.sampling
        n_rows, rank = len(problem.diagonal), self.n_components
        if not isinstance(self.n_landmarks, str):
            most = clamp("n_landmarks", self.n_landmarks, n_rows, f"{n_rows} rows")
        else:
            most = _FULL_RANK_LANDMARKS if rank is None else _landmarks_for(rank)
            most = min(most if self.tol is None else max(most, _MOST_LANDMARKS_FOR_TOL), n_rows)
        count = most if self.tol is None else min(max(rank or 0, 16), most)
        if self.tol is None and rank and self.n_landmarks == "auto" and self.sampling_ == "kmeans":
            count = min(max(_FEWEST_MEANS + max(n_rows - _FEW_ROWS, 0), rank), most)
        while True:
            require_landmark_room(problem, count)
            if count == n_rows:
                yield problem.at(np.arange(n_rows))
            else:
                yield SAMPLERS[self.sampling_](problem, count, rng)
            if count == most:
                return
            count = most if self.tol is None else min(count * 3 // 2 + 1, most)

    def _adopt(self, result: Approximation, problem: Problem) -> None:
        points, self.landmark_indices_ = to_host(result.landmarks)
        is_data = problem.kernel.takes_points
        self._points = as_features(points, dtype=problem.dtype, finite=False) if is_data else None
        self._active, self._projection, self._gram = result.active, result.projection, result.gram
        self.n_landmarks_, self.n_components_ = points.shape[0], len(result.projection)
        self.trace_error_, self._gram_rows = result.trace_error, result.sampled_rows

    def __sklearn_tags__(self) -> Tags:
        tags = preserving_floats(super().__sklearn_tags__())
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _landmarks_for(rank: int) -> int:
    """Four landmarks per component up to rank 100, and two for each further one."""
    return min(max(4 * rank + 32, 120), 2 * rank + 232)
