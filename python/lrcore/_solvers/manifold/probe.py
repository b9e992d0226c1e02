"""Chooses the strength of graph smoothing, by cross-validating a linear model where labels exist.

Held-out rows lose their place in the graph and are placed as new rows are. The components are held
fixed at the principal axes, so a candidate costs one warm-started solve and one small fit per fold.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.utils import assert_all_finite

from ..._ops.csr import as_csr, densified, select_entries
from ..._runtime.random import seed_from
from ..tuning.search import is_clear
from ..tuning.validation import folds
from .smoothing import Penalty, Smoother, extend, pulls

# Twice alpha, in steps of about √10, from barely any smoothing to a row that is all its neighbours.
_STRENGTHS = (0.3, 1.0, 3.0, 10.0, 30.0)
# On digits of all kinds accuracy levels off here: an earlier step that gains nothing is chance.
_LEVEL_FROM = 3.0
_FOLDS = 5
# Folds are used until this many rows are held out, which tells accuracies a point apart.
_ENOUGH_HELD_OUT = 2000
_MOST_HELD_OUT = 10_000
# The first folds are enough if smoothing wins there by more standard errors than all of them ask.
_FIRST_FOLDS, _FIRST_ERRORS, _FINAL_ERRORS = 2, 3, 2
# A linear model on a few dozen components learns little more from more rows.
_PROBE_ROWS = 5000


def unlabelled_strength(n_rows: int, rank: int) -> float:
    """Smoothing pays once rows are plentiful for the rank."""
    return float(np.clip((n_rows / (10 * rank) - 1) / 5, 0, 10))


def as_targets(y: ArrayLike, n_rows: int) -> np.ndarray | None:
    """Class numbers (1-D), standardised real targets (2-D), or None if nothing can be learnt."""
    y = np.asarray(densified(y))
    if y.shape[:1] != (n_rows,):
        raise ValueError(f"y has shape {y.shape}, which does not match the {n_rows} rows of X")
    assert_all_finite(y, input_name="y")
    y, numeric = y.reshape(n_rows, -1), y.dtype.kind in "biuf"
    if n_rows < 2 * _FOLDS or (y == y[0]).all():
        return None
    if y.shape[1] == 1:
        classes, codes = np.unique(y[:, 0] if numeric else y[:, 0].astype(str), return_inverse=True)
        if len(classes) <= (min(n_rows / 3, 2 * n_rows**0.5) if numeric else n_rows / 2):
            return codes
    return _standardised(y.astype(np.float64))[0] if numeric else None


def _standardised(first: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    mean, spread = first.mean(axis=0, dtype=np.float64), first.std(axis=0, dtype=np.float64)
    # A column that is rounding noise must not be magnified into a feature.
    spread[spread <= 10 * np.finfo(first.dtype).eps * spread.max()] = np.inf
    return [(block - mean) / spread for block in (first, *others)]


class _Fold:
    def __init__(
        self,
        projections: np.ndarray,
        targets: np.ndarray,
        held: np.ndarray,
        weights: sp.csr_array,
        penalty: Penalty,
        rng: np.random.Generator,
    ) -> None:
        self.known, self.new = projections[~held], projections[held]
        self.smoother = Smoother(as_csr(weights[~held][:, ~held]), penalty)
        self.links, self.smoothed = as_csr(weights[held][:, ~held]), self.known
        classes = 0 if targets.ndim == 2 else int(targets.max())
        self.used = rng.permutation(len(self.known))[: max(_PROBE_ROWS, 20 * classes)]
        self.taught, self.truth = targets[~held][self.used], targets[held]
        self.classifier = LogisticRegression(tol=1e-3, max_iter=10_000, warm_start=True)
        self.known_errors: dict[float, np.ndarray] = {}

    def errors(self, strength: float) -> np.ndarray:
        """One per held-out row."""
        if strength not in self.known_errors:
            self.known_errors[strength] = self._errors(strength)
        return self.known_errors[strength]

    def _errors(self, strength: float) -> np.ndarray:
        if strength:
            self.smoothed = self.smoother.solve(strength, self.known, 1e-2, self.smoothed)
        placed = extend(self.new, *pulls(self.links, strength, self.smoothed))
        features, placed = _standardised(self.smoothed[self.used], placed)
        if self.taught.ndim == 2:
            mean = self.taught.mean(axis=0)
            predicted = placed @ la.lstsq(features, self.taught - mean, 1e-6)[0] + mean
            return np.square(predicted - self.truth).sum(axis=1)
        if (self.taught == self.taught[0]).all():
            return np.zeros(len(placed))
        predicted = self.classifier.fit(features, self.taught).predict(placed)
        return (predicted != self.truth).astype(np.float64)


def _best_strength(tests: list[_Fold], errors: float) -> float:
    """The best strength that beats no smoothing by so many standard `errors`, or 0."""
    plain = np.concatenate([fold.errors(0) for fold in tests])
    chosen = most = 0.0
    for strength in _STRENGTHS:
        gains = plain - np.concatenate([fold.errors(strength) for fold in tests])
        gain, doubt = gains.mean(), gains.std() / np.sqrt(len(gains))
        if gain > most and is_clear(gains, errors):
            chosen = strength
        elif gain < most - doubt or (chosen and strength >= _LEVEL_FROM and gain <= most):
            break  # past the peak, or level with it
        most = max(most, gain)
    return chosen


def validated_strength(
    projections: np.ndarray,
    targets: np.ndarray,
    distances: sp.csr_array,
    weigh: Callable[[sp.csr_array], sp.csr_array],
    penalty: Penalty,
    rng: np.random.Generator,
) -> float:
    """The strength with the least held-out error, or 0 unless it clearly beats no smoothing."""
    n_rows = len(projections)
    share = min(1 / _FOLDS, _MOST_HELD_OUT / n_rows)
    tests: list[_Fold] = []
    for fold in folds(seed_from(rng), share, n_rows, _ENOUGH_HELD_OUT, _FOLDS):
        if len(tests) == _FIRST_FOLDS and (chosen := _best_strength(tests, _FIRST_ERRORS)):
            return chosen
        held = fold.holds_rows(n_rows)
        weights = weigh(select_entries(distances, ~held[distances.indices]))
        tests.append(_Fold(projections, targets, held, weights, penalty, rng))
    return _best_strength(tests, _FINAL_ERRORS)
