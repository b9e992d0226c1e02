"""Recommendations from Nyström features of a Mahalanobis similarity."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._linalg.moments import column_moments
from .._ops.csr import entry_rows, select_rows, transpose
from .._ops.products import sampled_products
from .._ops.ratings.row_solves import RowSystem, solve_rows
from .._ops.ratings.side import USER, Side
from .._runtime.progress import progress
from .._runtime.random import Seed, generator, seed_from
from .._runtime.rules import AUTO, integer, one_of, real
from .._solvers.biases import fit_biases, less_offsets, solve_biases
from .._solvers.factors import Factors, FoldIn, Solved, grown, until_moved, with_ones
from .._solvers.mahalanobis import coordinates, whitening_directions
from .._solvers.tuning.search import Scale, error_loss, is_clear, line_search
from .._solvers.tuning.validation import folds
from ..base.estimator import derived
from ..kernel_approximation.nystrom import METHOD, SAMPLING, Method, Nystrom, Sampling
from .base import Recommender
from .parts.factors import FACTOR_STATE, FactorScorer, factors_of, keep_factors
from .parts.history import News

# The features have about unit length, so the ridge does not depend on the ratings' units.
_ALPHA = Scale(typical=3.0, ratio=2.0, lowest=0.05, highest=1e4)
# Small sets get a second fold, so that enough ratings are held out; large ones are sampled by user.
_FEWEST_VALIDATED, _MOST_FOLDS = 15_000, 2
_MOST_SEARCHED = 5_000_000
# γ times the coordinates' total variance: a wide kernel predicts best.
_SHARPNESS = 1 / 8


class _Preferences(NamedTuple):
    """What is learnt about the side that gets features. Pairs are (that side, the other)."""

    mean: float
    biases: np.ndarray
    other_biases: np.ndarray
    ridges: np.ndarray
    directions: np.ndarray
    nystrom: Nystrom
    center: np.ndarray
    features: np.ndarray


def _regress(
    rows: sp.csr_array, vectors: np.ndarray, offsets: np.ndarray, alpha: float, bias_ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weights on the features, and its bias. `vectors` ends in a column of ones."""
    shape = np.append(np.full(vectors.shape[1] - 1, alpha), bias_ridge)
    solutions = solve_rows(RowSystem(rows, vectors, 1, offsets, ridge_shape=shape))
    return np.ascontiguousarray(solutions[:, :-1]), solutions[:, -1].copy()


class _Trial:
    """Features from part of the ratings, and the ratings that were held out."""

    def __init__(self, found: _Preferences, columns: sp.csr_array, held: sp.csr_array) -> None:
        self.columns, self.held, self.bias_ridge = columns, held, found.ridges[1]
        self.vectors, self.offsets = with_ones(found.features), found.mean + found.biases
        self.targets = held.data - self.offsets[entry_rows(held)]

    def errors(self, alpha: float) -> np.ndarray:
        solved = _regress(self.columns, self.vectors, self.offsets, alpha, self.bias_ridge)
        return self.targets - sampled_products(self.held, self.vectors, np.column_stack(solved))


@dataclass
class _FeatureFoldIn(FoldIn):
    """Rows on `side` are mapped to features, and the others are regressed on those."""

    side: Side
    alpha: float
    bias_ridges: np.ndarray  # of that side, and of the other
    column_offsets: np.ndarray
    directions: np.ndarray
    nystrom: Nystrom
    center: np.ndarray

    @until_moved
    def _regressors(self) -> tuple[np.ndarray, np.ndarray]:
        mean, vectors, biases = self.fit
        return with_ones(vectors[self.side]), biases[self.side].astype(float) + mean

    def solve(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> Solved:
        if side != self.side:
            return _regress(rows, *self._regressors(), self.alpha, self.bias_ridges[1])
        # Columns that came after the fit have a bias, but no place in the covariance.
        later = self.fit.biases[side.other][len(self.directions) :]
        offsets = np.append(self.column_offsets, later.astype(float) + self.fit.mean)
        directions = grown(self.directions, len(offsets)) if len(later) else self.directions
        biases = solve_biases(rows, offsets, self.bias_ridges[0])
        points = coordinates(less_offsets(rows, biases, offsets), directions)
        return self.nystrom.transform(points) - self.center, biases


class NystromCF(Recommender):
    """Predicts ratings from preference features of the users (or of the items).

    Users are compared by a Gaussian kernel on the Mahalanobis distance between their bias-centred
    ratings. `Nystrom` turns that similarity into features f_u without forming it. Each item then
    minimises Σ_u (r_ui − mean − b_u − b_i − f_u·w_i)² + alpha ‖w_i‖² + α_i b_i², with α_i as in
    `Baseline`.

    Parameters
    ----------
    n_components : int
        The number of preference features; fewer if the similarity's rank is lower.
    side : "user" or "item"
        Whose similarity is used. The other side gets the regressions.
    alpha : float or "auto"
        The ridge. "auto" chooses it on validation ratings, and falls back to the biases unless the
        features clearly beat them there.
    n_directions : int
        The rank of the covariance.
    n_landmarks, sampling, method
        As in `Nystrom`.
    random_state, n_jobs, verbose
        The seed, the threads (None for all), and whether to show progress.

    Attributes
    ----------
    user_factors_, item_factors_ : arrays (n_users, rank) and (n_items, rank)
        The preference features, less their mean, and the other side's weights on them.
    global_mean_, user_biases_, item_biases_, alpha_
    nystrom_ : Nystrom
        The fitted feature map, with `eigenvalues_` and `trace_error_`.

    Examples
    --------
    >>> from lrcore.datasets import make_ratings
    >>> model = NystromCF().fit(make_ratings(300, 100, 9000, random_state=0))
    >>> model.user_factors_.shape
    (300, 32)

    References
    ----------
    Yang and Liu, Nyström through QR with adaptive sampling.
    """

    _rules = {
        "side": one_of("user", "item"),
        "alpha": real(0, above=True) | AUTO,
        "n_directions": integer(),
        "n_landmarks": integer() | AUTO,
        "sampling": SAMPLING,
        "method": METHOD,
    }
    _state = FACTOR_STATE | {
        "alpha_": "real",
        "nystrom_": "estimator",
        "_bias_ridges": "float64[2]",
        "_directions": "float32[*, *]",
        "_column_offsets": "float64[*]",
        "_center": "float32[rank]",
    }

    def __init__(
        self,
        n_components: int = 32,
        side: Literal["user", "item"] = "user",
        *,
        alpha: float | Literal["auto"] = "auto",
        n_directions: int = 20,
        n_landmarks: int | Literal["auto"] = "auto",
        sampling: Sampling = "auto",
        method: Method = "qr",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.side = side
        self.alpha = alpha
        self.n_directions = n_directions
        self.n_landmarks = n_landmarks
        self.sampling = sampling
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _side(self) -> Side:
        return Side[self.side.upper()]

    def _fit(self) -> None:
        rng = generator(self.random_state)
        seed, split_seed = seed_from(rng), seed_from(rng)
        self.alpha_ = self._choose_alpha(split_seed) if self.alpha == "auto" else float(self.alpha)
        rows, columns = self._side.first((self._history, self._activity.by_item))
        found = self._preferences(rows, columns, seed)
        regressors, offsets = with_ones(found.features), found.mean + found.biases
        weights, other_biases = _regress(columns, regressors, offsets, self.alpha_, found.ridges[1])
        vectors = self._side.first((found.features, weights))
        biases = self._side.first((found.biases.astype(np.float32), other_biases))
        keep_factors(self, Factors(found.mean, vectors, biases))
        self._bias_ridges = found.ridges
        self._directions, self._column_offsets = found.directions, found.mean + found.other_biases
        self.nystrom_, self._center = found.nystrom, found.center

    def _preferences(self, rows: sp.csr_array, columns: sp.csr_array, seed: int) -> _Preferences:
        mean, _, other_biases, ridges, noise, *_ = fit_biases(rows, columns)
        offsets = mean + other_biases
        biases = solve_biases(rows, offsets, ridges[0])
        deviations = less_offsets(rows, biases, offsets)
        unit, rng = np.sqrt(noise) or 1.0, np.random.default_rng(seed)
        directions = whitening_directions(
            deviations, less_offsets(columns, offsets, biases), self.n_directions, unit, rng
        )
        points = coordinates(deviations, directions)
        del deviations
        nystrom = Nystrom(
            self.n_components,
            self.n_landmarks,
            gamma=_SHARPNESS / (float(column_moments(points).variances.sum()) or 1),
            sampling=self.sampling,
            method=self.method,
            random_state=seed,
        ).set_output(transform="default")
        features = nystrom._fit_up_to_rank(points)
        center = features.mean(axis=0, dtype=float).astype(np.float32)
        features -= center
        return _Preferences(
            mean, biases, other_biases, ridges, directions, nystrom, center, features
        )

    def _choose_alpha(self, seed: int) -> float:
        ratings = self._history
        if ratings.nnz > _MOST_SEARCHED:
            draws = np.random.default_rng(seed).random(ratings.shape[0])
            ratings = select_rows(ratings, np.flatnonzero(draws < _MOST_SEARCHED / ratings.nnz))
        share = 0.2 if ratings.nnz < 10 * _FEWEST_VALIDATED else 0.1
        parts, trials = folds(seed, share, ratings.nnz, _FEWEST_VALIDATED, _MOST_FOLDS), []
        for fold in progress(parts, "NystromCF", self.verbose):
            train, held = fold.split(ratings)
            rows, columns = self._side.first((train, transpose(train)))
            held = held if self._side == USER else transpose(held)
            trials.append(_Trial(self._preferences(rows, columns, seed), columns, held))

        def squared_errors(alpha: float) -> np.ndarray:
            return np.concatenate([trial.errors(alpha) for trial in trials]).astype(float) ** 2

        def loss(alpha: float) -> float:
            squares = squared_errors(alpha)
            return error_loss(squares.sum(), len(squares))

        alpha = line_search(loss, _ALPHA)
        # The features are used only if they beat the biases by two standard errors.
        gains = squared_errors(_ALPHA.highest) - squared_errors(alpha)
        return alpha if is_clear(gains) else _ALPHA.highest

    def _update(self, news: News) -> None:
        keep_factors(self, self._scorer.fold_in.updated(self._history, news.touched))

    def _forget(self, kept: dict[str, np.ndarray]) -> None:
        # These cover only the columns that the fit saw.
        stays = kept["items" if self._side == USER else "users"][: len(self._directions)]
        self._directions = self._directions[stays]
        self._column_offsets = self._column_offsets[stays]
        super()._forget(kept)

    @derived
    def _scorer(self) -> FactorScorer:
        features = (self._column_offsets, self._directions, self.nystrom_, self._center)
        ridges = (self.alpha_, self._bias_ridges)
        return FactorScorer(_FeatureFoldIn(factors_of(self), self._side, *ridges, *features))
