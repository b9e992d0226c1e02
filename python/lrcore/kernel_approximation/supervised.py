"""What the kernel regressor and classifier share: one least-squares fit to numeric targets."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._linalg.blocks import Blocks, map_blocks
from .._linalg.streamed import placed
from .._ops.csr import Matrix, spans
from .._ops.devices import HOST, require_host, to_device, to_host
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, integer, one_of, real
from .._solvers.kernel.embedding import Embedding, is_wide_sparse, run_of
from .._solvers.kernel.functions import FLOAT64, MATERN_SMOOTHNESS, FeatureMap, NamedKernel
from .._solvers.kernel.model import Checked, fit_kernel_model
from .._solvers.kernel.sampling import row_entries
from .._solvers.kernel.stages import Given, Metric
from ..base.estimator import Estimator, derived
from ..base.matrix import MATRIX_STATE, MatrixLike, checked_matrix, clamp
from ..data.encoding import Encoding, is_eager_frame
from ..data.tables.frames import without_bookkeeping
from .design import Categories, learn_categories


class KernelModel(Estimator):
    """A subclass turns y into numeric targets, and the fit's scores into its answers."""

    _rules = {
        "n_landmarks": integer() | AUTO,
        "kernel": one_of("auto", *MATERN_SMOOTHNESS),
        "bandwidth": real(0, above=True) | AUTO,
        "alpha": real(0, above=True) | AUTO,
        "metric": one_of(*get_args(Metric)),
    }
    _state = MATRIX_STATE | {
        "n_landmarks_": "size:landmarks",
        "alpha_": "real",
        "bandwidth_": "real",
        "smoothness_": "real",
        "feature_importances_": "float64[features]",
        "metric_columns_": "index:features[coordinates]",
        "_encoding": "json?",
        "_level_means": "float64[*, *]?",
        "_bounds": "float64[4, columns]",
        "_gappy": "bool[columns]",
        "_warped": "index:columns[warped]",
        "_knots": "float64[warped, *]",
        "_rises": "float64[warped, *]",
        "_scales": "float64[coordinates]",
        "_directions": "float64[coordinates, width]?",
        "_landmarks": "matrix[landmarks, width]",
        "_coefficients": "float64[landmarks, targets]",
        "_target_means": "float64[targets]",
        "_target_scales": "float64[targets]",
    }
    _docs = {
        "parameters": """
            n_landmarks : int or "auto"
                "auto" takes every row of a table of up to 4,096. A larger one gets 1,000, 2,750 or
                11,000 cluster means, for as long as more of them help on held-out rows.
            kernel : "auto", "laplace" or "matern"
                exp(−r), or (1 + r) exp(−r), of the distance r in bandwidths. "auto" learns a Matérn
                smoothness from 1/2, which is "laplace", through 3/2, which is "matern", to 5/2.
            bandwidth : float or "auto"
                As a multiple of the rows' root mean square distance from their mean, in the metric.
            alpha : float or "auto"
                The ridge.
            metric : "auto", "euclidean", "diagonal" or "full"
                What is learned beyond the columns' units: nothing, a scale for each, or also
                directions that mix them. "auto" tries those and a warp of each column, and keeps
                what helps on held-out rows.
            """,
        "random_state": """
            random_state : int, NumPy generator or None
                The seed of the samples and the landmarks.
            """,
        "attributes": """
            feature_importances_ : array of shape (n_features,)
                Each column's share of the fit's mean squared slope, in units of its own spread.
            metric_ : array of shape (n_coordinates,) or (n_coordinates, rank)
                The learned scales, or with directions the matrix that multiplies a row.
            metric_columns_ : array of shape (n_coordinates,)
                The column of X behind each coordinate: categories and gaps add coordinates.
            n_landmarks_, alpha_, bandwidth_, smoothness_
                The choices made.
            """,
        "table": """
            X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
                One row per sample, in any units, with NaN for a gap. A dataframe may hold
                categories, text, booleans and dates, and its columns are found by name.
            """,
        "sample_weight": """
            sample_weight : array-like of shape (n_samples,) or None
                How much each row's error counts. A row of weight 0 is left out.
            """,
    }
    _accepts_dask = _accepts_nan = True
    _encoding: list[list] | None = None
    _directions: np.ndarray | None = None

    def __init__(
        self,
        n_landmarks: int | Literal["auto"] = "auto",
        *,
        kernel: Literal["auto", "laplace", "matern"] = "auto",
        bandwidth: float | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        metric: Metric = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self.n_landmarks = n_landmarks
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.alpha = alpha
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.device = device

    @property
    def metric_(self) -> np.ndarray:
        """What multiplies a row's coordinates to give a point, in units of the bandwidth."""
        self._require_fitted()
        return (
            self._scales if self._directions is None else self._scales[:, None] * self._directions
        )

    def _training_rows(self, X: MatrixLike, y: MatrixLike) -> Blocks:
        """X as a matrix; a dataframe as its codes."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if is_eager_frame(X := without_bookkeeping(X)) and all(X.shape):
            encoding = Encoding.learn(X)
            rows, self._encoding = encoding.codes(X), encoding.state
            validate_data(self, X, reset=True, skip_check_array=True)
            return rows
        return self._matrix(X, reset=True)

    def _matrix(self, X: MatrixLike, reset: bool) -> Blocks:
        if is_wide_sparse(X):
            require_host(self.device, f"a sparse X of {X.shape[-1]:,} columns")
        return checked_matrix(self, X, reset=reset, cast=False)

    def _fit_targets(
        self, rows: Blocks, targets: np.ndarray, weights: np.ndarray, one_scale: bool
    ) -> Checked:
        """Fit `targets`, each standardised or all by `one_scale`, as the predictions are too."""
        rng, unit = generator(self.random_state), weights[weights > 0].mean()
        weights = weights / unit
        self._target_means = np.average(targets, axis=0, weights=weights)
        targets = targets - self._target_means
        largest = np.maximum(abs(targets).max(axis=0), np.finfo(float).tiny)
        squares = np.average((targets / largest) ** 2, axis=0, weights=weights)
        deviations = largest * np.sqrt(squares)
        if one_scale:
            deviations[:] = np.sqrt(np.mean(deviations**2))
        self._target_scales = deviations * np.sqrt(len(deviations))
        targets /= np.where(deviations > 0, self._target_scales, np.inf)
        sources = np.arange(rows.shape[1])
        if self._encoding and (n_levels := Encoding.from_state(self._encoding).n_levels).any():
            categories, rows = learn_categories(rows, n_levels, targets, weights, rng)
            self._level_means, sources = categories.means, categories.sources

        n_rows = int(np.count_nonzero(weights))
        given = Given(
            None
            if self.n_landmarks == "auto"
            else clamp("n_landmarks", self.n_landmarks, n_rows, f"{n_rows} rows"),
            MATERN_SMOOTHNESS.get(self.kernel),
            None if self.bandwidth == "auto" else self.bandwidth,
            None if self.alpha == "auto" else self.alpha / unit,
            self.metric,
            self.device,
        )
        fit = fit_kernel_model(rows, targets, weights, given, rng, self.verbose)
        embedding, ridge, self.smoothness_ = fit.settings
        self.__dict__.update({f"_{name}": value for name, value in embedding._asdict().items()})
        self._landmarks, self._coefficients = fit.landmarks, np.ascontiguousarray(fit.coefficients)
        self.n_landmarks_ = len(fit.coefficients)
        self.alpha_, self.bandwidth_ = float(ridge * unit), 1 / fit.radius
        self.metric_columns_ = np.r_[sources, sources[embedding.gappy]]
        shares = np.bincount(self.metric_columns_, fit.importances)
        self.feature_importances_ = shares / (shares.sum() or 1)
        return fit.checked._replace(
            predictions=fit.checked.predictions * self._target_scales + self._target_means
        )

    @derived
    def _embedding(self) -> Embedding:
        return Embedding(*(getattr(self, f"_{name}") for name in Embedding._fields))

    @derived
    def _scorer(self) -> FeatureMap:
        return self._scorer_on(HOST)

    def _scorer_on(self, device: str) -> FeatureMap:
        kernel = NamedKernel("matern", coef0=self.smoothness_)
        return FeatureMap(kernel, to_device(self._landmarks, device), FLOAT64, self._coefficients.T)

    def _answers(self, X: MatrixLike, answer: Callable[[Matrix, np.ndarray], np.ndarray]) -> Blocks:
        """answer(points, scores) for the rows of X. It must not refer to the model."""
        encoding, X = Encoding.from_state(self._encoding or []), without_bookkeeping(X)
        has_categories = encoding.n_levels.any()
        goes_by_name = has_categories or hasattr(self, "feature_names_in_")
        if self._encoding and goes_by_name and is_eager_frame(X):
            rows = encoding.codes(X)
        elif has_categories:
            raise ValueError(
                "the model was fitted on a dataframe with categories, so X must be a dataframe too"
            )
        else:
            rows = self._matrix(X, reset=False)
        if has_categories:
            rows = Categories(encoding.n_levels, self._level_means).columns(rows)
        return map_blocks(
            _answer_block,
            placed(rows, self.device),
            to_device(self._embedding, self.device),
            self._scorer if self.device == HOST else self._scorer_on(self.device),
            self._target_scales,
            self._target_means,
            answer,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _answer_block(
    block: Matrix,
    embedding: Embedding,
    scorer: FeatureMap,
    scales: np.ndarray,
    means: np.ndarray,
    answer: Callable[[Matrix, np.ndarray], np.ndarray],
) -> np.ndarray:
    n_rows = block.shape[0]
    runs = list(spans(n_rows, row_entries(block) + len(means))) or [slice(0, 0)]
    points = (embedding.embed(run_of(block, span), FLOAT64) for span in runs)
    return np.concatenate(
        [answer(run, to_host(scorer.transform(run)) * scales + means) for run in points]
    )
