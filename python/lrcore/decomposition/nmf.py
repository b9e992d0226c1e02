"""Non-negative matrix factorisation, of measurements or of counts."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import rel_entr
from sklearn.preprocessing import normalize
from sklearn.utils import Tags

from .._linalg.moments import checked_moments
from .._ops.csr import Matrix, as_csr, filled, with_values
from .._ops.devices import beside, require_room
from .._ops.graph.weights import degrees, heat_weights, local_scales, symmetrize
from .._ops.nonnegative import chosen_cells
from .._ops.products import multiply, row_major
from .._runtime.progress import progress, warn_unconverged
from .._runtime.random import Seed, generator
from .._runtime.rules import AUTO, BOOLEAN, integer, one_of, real
from .._solvers.nmf.hals import Alternation, choose_missing_weight, unit_columns
from .._solvers.nmf.missing import Observations
from .._solvers.nmf.poisson import fit_poisson, poisson_weights
from .._solvers.nmf.rows import RowProblems
from ..base.decomposition import Decomposition
from ..base.estimator import derived, fitting, using
from ..base.matrix import MatrixLike, checked_matrix
from ..neighbors.index import METRIC, Metric
from ..neighbors.training import GRAPH_DOCS, TrainingRows

# For new rows with NaNs, where the training rows had none to choose a weight by.
_USUAL_MISSING_WEIGHT = 0.03
# Multiplicative updates creep on for hundreds of iterations that change no topic.
_TOLERANCES = {"frobenius": 2e-5, "kullback-leibler": 1e-4}


def _counts(data: Observations) -> sp.csr_array:
    if data.mask:
        raise ValueError('X contains NaN, which beta_loss="kullback-leibler" does not take')
    return data.known if sp.issparse(data.known) else chosen_cells(data.known != 0, data.known)


class NMF(Decomposition):
    """Writes non-negative data as sums of non-negative parts, such as the topics of texts.

    Minimises ½‖X − W H‖² + ½ λ tr(Wᵀ L W) over W ≥ 0 and H ≥ 0 with unit rows.
    NaNs are missing cells; a sparse matrix's absent cells are zeros.
    L is the Laplacian of the rows' neighbour graph (GNMF: Cai, He, Han and Huang 2011).
    Solved by HALS (Cichocki and Phan 2009) with extrapolation (Ang and Gillis 2019).

    For counts, `beta_loss="kullback-leibler"` minimises Σ x log(x / y) − x + y over the cells of X
    and W H (Lee and Seung 2001). Each row of H then sums to 1, and each row of W to its row of X.

    Parameters
    ----------
    n_components : int, default 10
        The rank.
    graph_weight : float, default 0
        λ. With 0 no graph is built. It does not depend on the units of X.
    beta_loss : "frobenius" or "kullback-leibler", default "frobenius"
        The loss. The second takes neither NaNs nor a graph, and visits only the non-zeros.
    missing_weight : float or "auto", default "auto"
        A missing cell counts as its column's mean at this weight, which stops overfitting; 0
        leaves it out. "auto" validates it on observed cells.
    $n_neighbors
    $metric
    max_iter : int, default 1000
        The most iterations. A large X first gets up to as many cheap ones on its truncated SVD.
    tol : float or "auto", default "auto"
        Stop once iterations lower the loss by less than this share of it each (or of the part of
        X that is explained, if that is less). "auto" is 2e-5, and 1e-4 for "kullback-leibler".
    random_state : int, generator or None, default 0
        Seeds the start.
    $verbose
    $n_jobs
    $device

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        H. A component that is not needed may be zero.
    reconstruction_err_ : float
        ‖X − W H‖ over the observed cells, or the root of twice the divergence.
    missing_weight_ : float
        The weight that is used.
    embedding_ : ndarray of shape (n_samples, n_components)
        W; kept only with a graph.
    n_iter_, loss_history_
        The iterations on X itself, and the objective at each.

    Examples
    --------
    >>> X = np.array([[1, 2, 3], [2, 4, 6], [3, np.nan, 9]])
    >>> model = NMF(1, missing_weight=0)
    >>> float(model.inverse_transform(model.fit_transform(X))[2, 1].round(2))
    6.0
    """

    _rules = {
        "graph_weight": real(0),
        "missing_weight": AUTO | real(0, 1),
        "metric": METRIC,
        "beta_loss": one_of(*_TOLERANCES),
        "tol": AUTO | real(0),
    }
    _state = {
        "reconstruction_err_": "real",
        "missing_weight_": "real",
        "column_means_": "float64[features]",
        "n_iter_": "size:iterations",
        "loss_history_": "float64[iterations]",
        "training_rows_": "matrix[rows, features]?",
        "n_neighbors_": "integer?",
        "_graph_unit": "real?",
        "embedding_": "float[rows, rank]?",
        "scales_": "float[rows]?",
    }
    _docs = GRAPH_DOCS
    _accepts_nan = True
    _graph_unit: float | None = None

    def __init__(
        self,
        n_components: int = 10,
        graph_weight: float = 0,
        *,
        beta_loss: Literal["frobenius", "kullback-leibler"] = "frobenius",
        missing_weight: float | Literal["auto"] = "auto",
        n_neighbors: int = 5,
        metric: Metric = "euclidean",
        max_iter: int = 1000,
        tol: float | Literal["auto"] = "auto",
        random_state: Seed = 0,
        verbose: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.graph_weight = graph_weight
        self.beta_loss = beta_loss
        self.missing_weight = missing_weight
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    @fitting
    def fit(self, X: MatrixLike, y: None = None, *, graph: sp.sparray | None = None) -> Self:
        """Factorise a non-negative matrix.

        Parameters
        ----------
        $X
        $no_y
        $graph

        $returns_self
        """
        self._fit(X, graph)
        return self

    @fitting
    def fit_transform(
        self, X: MatrixLike, y: None = None, *, graph: sp.sparray | None = None
    ) -> np.ndarray:
        """Factorise a non-negative matrix, and return its rows' weights.

        Parameters
        ----------
        $X
        $no_y
        $graph

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            W.
        """
        return self._fit(X, graph)

    @using
    def transform(self, X: MatrixLike) -> np.ndarray:
        """The weights that minimise the objective for each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            W for these rows.
        """
        X = checked_matrix(self, X, reset=False)
        data = Observations.of(X).nonnegative()
        if self.beta_loss == "kullback-leibler":
            return poisson_weights(_counts(data), self.components_)[0]
        problems = self._problems(data, self.missing_weight_)
        if not hasattr(self, "embedding_"):
            return problems.solve()

        def extend(_: Matrix, distances: sp.csr_array) -> np.ndarray:
            scales = local_scales(distances, self.scales_.min())
            edges = as_csr(self._edges(heat_weights(distances, scales, self.scales_)), X.dtype)
            pulls = beside(X, (degrees(edges), multiply(edges, self.embedding_)))
            return problems.pulled(*pulls).solve()

        rows = filled(X, beside(X, self.column_means_))
        return self._training.place(rows, self.embedding_, extend)

    @using
    def top_features(
        self, n: int = 10, *, names: Sequence[str] | None = None, distinctive: bool = False
    ) -> np.ndarray:
        """Name each component's largest columns: for a topic, its words.

        Parameters
        ----------
        n : int, default 10
            How many per component; all of them if there are fewer.
        names : sequence of str, optional
            One per column of X. By default a dataframe's own, or else the columns' positions.
        distinctive : bool, default False
            Rank by what a column adds to the component's divergence from all of X, which passes
            over columns that are large everywhere, such as "the".

        Returns
        -------
        ndarray of shape (n_components, n)
            The names, the largest first.
        """
        integer().check("n", n)
        BOOLEAN.check("distinctive", distinctive)
        positions = np.arange(self.n_features_in_)
        known = np.asarray(
            getattr(self, "feature_names_in_", positions) if names is None else names
        )
        if known.shape != positions.shape:
            raise ValueError(f"names must list {len(positions):,} columns; got shape {known.shape}")
        scores = self.components_
        if distinctive:
            overall = normalize(self.column_means_[None], "l1")
            scores = rel_entr(normalize(scores, "l1"), np.where(overall > 0, overall, 1))
        return known[np.argsort(-scores, axis=1, kind="stable")[:, :n]]

    @derived
    def _training(self) -> TrainingRows:
        return TrainingRows(self.training_rows_, self.n_neighbors_, self._graph_unit, self.metric)

    def _problems(self, data: Observations, missing_weight: float) -> RowProblems:
        means, components = beside(data.known, (self.column_means_, self.components_))
        operator, mask = data.weighted(means, missing_weight)
        basis = row_major(components.T, operator.dtype)
        return RowProblems.of(basis, operator.matmat(basis), mask)

    def _edges(self, weights: sp.csr_array) -> sp.csr_array:
        return with_values(weights, weights.data * float(self.graph_weight))

    def _fit(self, X: MatrixLike, graph: sp.sparray | None) -> np.ndarray:
        if graph is not None and not self.graph_weight:
            raise ValueError("a graph was given, but graph_weight is 0, which would ignore it")
        if self.graph_weight and self.beta_loss != "frobenius":
            raise ValueError('a graph_weight above 0 needs beta_loss="frobenius"')
        X = checked_matrix(self, X, reset=True)
        rank, rng = self._fit_rank(X), generator(self.random_state)
        purpose = f"{rank:,} components of a matrix of shape {X.shape}"
        require_room(self.device, 4 * X.dtype.itemsize * rank * sum(X.shape), purpose)
        data = Observations.of(X).nonnegative().compressed()
        moments = checked_moments(data.known, squared=True)
        self.column_means_ = data.means(moments)
        if isinstance(self.missing_weight, str):
            is_needed = data.mask and self.beta_loss == "frobenius"
            weight = choose_missing_weight(X, rank, rng) if is_needed else _USUAL_MISSING_WEIGHT
        else:
            weight = float(self.missing_weight)
        tol = _TOLERANCES[self.beta_loss] if self.tol == "auto" else self.tol
        steps = progress(range(self.max_iter), "NMF", self.verbose)

        if self.beta_loss == "frobenius":
            edges = self._fit_graph(X, data, graph) if self.graph_weight else None
            alternation = Alternation(data, moments, weight, edges)
            start = alternation.start(rank, self.max_iter, tol, rng)
            factors, self.loss_history_, settled = alternation.run(start, steps, tol, rng)
            loadings, lengths = unit_columns(factors.loadings)
            self.components_, weights = loadings.T.copy(), factors.weights * lengths
            if edges is None:
                self._problems(data, weight).solve(weights)
            else:
                self.embedding_ = weights.copy()
            loss = moments.mean_square * X.shape[0] / 2 + self._problems(data, 0).value(weights)
        else:
            counts = _counts(data)
            self.components_, self.loss_history_, settled = fit_poisson(
                counts, rank, steps, tol, rng
            )
            weights, loss = poisson_weights(counts, self.components_)
        if not settled:
            warn_unconverged("NMF", self.max_iter)
        self.missing_weight_, self.n_iter_ = weight, len(self.loss_history_)
        self.reconstruction_err_ = max(2 * loss, 0) ** 0.5
        return weights

    def _fit_graph(self, X: Matrix, data: Observations, graph: sp.sparray | None) -> sp.csr_array:
        rows = filled(X, self.column_means_) if data.mask else X
        kept, distances = TrainingRows.with_graph(rows, self.n_neighbors, self.metric, graph)
        self.training_rows_, self.n_neighbors_, self._graph_unit = kept.state
        self.scales_ = local_scales(distances)
        return beside(X, self._edges(symmetrize(heat_weights(distances, self.scales_))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
