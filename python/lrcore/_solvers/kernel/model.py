"""A whole kernel model: every choice on a sample of the rows, and then the fit to all of them.

Only the last solve reads the whole table, so beyond the sample the time is linear in the rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, map_blocks, split_like, take_rows
from ..._linalg.streamed import placed
from ..._ops.csr import Matrix
from ..._ops.devices import beside, to_device, to_host
from ..._runtime.progress import progress
from .embedding import plain_embedding
from .metric import Settings, importances
from .ridge import Examples, LandmarkRidge, exact_ridge, predictions, require_landmarks, unexplained
from .sampling import Problem, kmeans, row_entries
from .stages import LEAST_RIDGE, MOST_HELD, Given, Stages

# Up to here every row is a landmark, which takes about a second.
MOST_EXACT = 4096
_SAMPLE_ROWS, _SAMPLE_ENTRIES = 1 << 16, 1 << 26
_LANDMARK_COUNTS = (1000, 2750, 11_000)
# The last count must promise this share of the targets' variance, and keep a pass over the rows
# within this many multiply-adds, of which an entry's root and exponential cost about 25.
_WORTH_GROWING, _MOST_WORK, _FINISH_WORK = 0.005, 2e11, 25
# The solver's own error, as a share of the held-out one, for one target and for several.
_SOLVER_SHARE, _SHARE_OF_MANY, _LEAST_TOL = 0.1, 0.025, 1e-3
# Steps on all rows, from the sample's solution. A fixed number keeps the time linear.
_LAST_STEPS = 8
# The ridge per row may fall to 1 / this of the sample's. Far below, float32 steps go astray.
_MOST_DILUTION = 4
# Points are computed once, not in every pass, up to this size.
_MOST_KEPT_BYTES = 3e8


class Checked(NamedTuple):
    """Predictions for some rows by a model that was not fitted to them."""

    rows: np.ndarray
    points: Matrix
    predictions: np.ndarray


class KernelFit(NamedTuple):
    settings: Settings
    radius: float
    landmarks: Matrix
    coefficients: np.ndarray
    importances: np.ndarray
    checked: Checked


class _Solved(NamedTuple):
    solver: LandmarkRidge
    coefficients: np.ndarray
    error: float


def _tolerance(squared_error: float, share: float = _SOLVER_SHARE) -> float:
    return max(share * min(squared_error, 1) ** 0.5, _LEAST_TOL)


def _enough_landmarks(stages: Stages, settings: Settings, n_rows: int, verbose: bool) -> _Solved:
    """The best of fits to the training rows with ever more landmarks."""
    training, kernel = stages.placed(settings, stages.training), settings.kernel
    points, n_training = training.rows, training.rows.shape[0]
    problem = Problem(kernel, points, points.dtype, np.ones(n_training))
    work = n_rows * (row_entries(points) + _FINISH_WORK + 2 * training.targets.shape[1])
    counts = [stages.given.n_landmarks] if stages.given.n_landmarks else _LANDMARK_COUNTS
    fits: list[_Solved] = []
    error = stages.held_error
    for count in progress(counts, "Adding landmarks", verbose):
        # A step gains about half as much as the one before, and at most half of what is left.
        promise = min(fits[-2].error - error, error) / 2 if len(fits) > 1 else np.inf
        if len(fits) > 1 and (promise < _WORTH_GROWING or count * work > _MOST_WORK):
            break
        # Means of sparse rows would be far denser than they are.
        takes_rows = count >= n_training or sp.issparse(points)
        landmarks = points[:count] if takes_rows else kmeans(problem, count, stages.rng).points
        missed = unexplained(kernel, to_host(landmarks), settings.embedded(stages.held).rows)
        solver = LandmarkRidge(kernel, landmarks, settings.ridge, missed)
        coefficients = solver.solve(training, _tolerance(error))
        error = float(stages.held_errors(settings, landmarks, coefficients).mean())
        fits.append(_Solved(solver, coefficients, error))
    return min(fits, key=lambda fit: fit.error)


def _all_examples(
    rows: Blocks, targets: np.ndarray, weights: np.ndarray, settings: Settings, dtype: np.dtype
) -> Examples:
    embedding, targets, weights = beside(rows, (settings.embedding, targets.astype(dtype), weights))
    embed = partial(embedding.embed, dtype=dtype)
    examples = Examples(rows, split_like(rows, targets), split_like(rows, weights), embed)
    if rows.shape[0] * settings.embedding.width * dtype.itemsize > _MOST_KEPT_BYTES:
        return examples
    return examples._replace(rows=map_blocks(embed, rows), embed=None)


def fit_kernel_model(
    rows: Blocks,
    targets: np.ndarray,
    weights: np.ndarray,
    given: Given,
    rng: np.random.Generator,
    verbose: bool,
) -> KernelFit:
    """`targets` are centred, with a total variance of one; the positive `weights` average one."""
    usable, count = np.flatnonzero(weights), given.n_landmarks or 0
    exact = len(usable) <= max(count or MOST_EXACT, 3)
    is_large = not exact and len(usable) > MOST_EXACT
    least = LEAST_RIDGE[4] * max(len(usable) / _SAMPLE_ROWS, 1)
    dtype = np.dtype(np.float32 if is_large and (given.ridge or least) >= least else float)
    require_landmarks(count, dtype, exact, given.device)
    most = max(min(_SAMPLE_ROWS, _SAMPLE_ENTRIES // row_entries(rows)), MOST_EXACT, 2 * count)
    chosen = rng.choice(usable, min(most, len(usable)), replace=False)
    table = to_host(take_rows(rows, chosen))
    embedding = plain_embedding(table)
    coordinates = embedding.tame(embedding.coordinates(table, dtype))
    sample = Examples(coordinates, targets[chosen], weights[chosen])
    del table
    stages = Stages(embedding, sample, given, exact, rng)
    settings = stages.choose(verbose)

    embedded, checked = settings.embedded(sample), np.s_[: MOST_HELD if exact else stages.n_held]
    on_device = to_device(embedded, given.device)
    if exact:
        landmarks = embedded.rows
        coefficients, residuals = exact_ridge(settings.kernel, on_device, settings.ridge)
        predicted = (sample.targets - stages.optimism * residuals)[checked]
    else:
        solver, coefficients, error = _enough_landmarks(stages, settings, len(usable), verbose)
        landmarks = solver.points
        if len(chosen) < len(usable):
            # So many rows can spare the held-out ones, which then check the final fit itself.
            weights = weights.copy()
            weights[chosen[checked]] = 0
            everything = _all_examples(
                placed(rows, given.device), targets, weights, settings, dtype
            )
            growth = max(len(usable) / (_MOST_DILUTION * len(chosen)), 1)
            solver.ridge = given.ridge or solver.ridge * growth
            settings = settings._replace(ridge=solver.ridge)
            coefficients = solver.solve(everything, 0, _LAST_STEPS)
        predicted = predictions(settings.kernel, landmarks, coefficients, on_device.rows[checked])
        if len(chosen) == len(usable):
            # Among several classes, a decision hangs on small differences between scores.
            share = _SHARE_OF_MANY if targets.shape[1] > 1 else _SOLVER_SHARE
            coefficients = solver.solve(on_device, _tolerance(error, share))
    landmarks, coefficients = to_host((landmarks, coefficients))
    return KernelFit(
        settings,
        settings.radius(sample.rows),
        landmarks,
        coefficients,
        importances(settings, sample.rows, landmarks, coefficients, rng),
        Checked(chosen[checked], embedded.rows[checked].copy(), predicted.astype(float)),
    )
