"""Drives the ALM iteration: to a given α, to the constraint α = 0, or along a validated path."""

import itertools
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from ..._linalg.blocks import map_blocks, sum_blocks
from ..._ops.devices import beside
from ..._runtime.progress import progress, warn_unconverged
from ..._runtime.random import seed_from
from ..tuning.validation import folds
from .entries import released, squared_norm
from .iteration import Alm, Problem

# Each iteration's sum of squared residuals, and whether it has converged.
Steps = Iterator[tuple[float, bool]]
# 4,000 held-out entries tell errors apart that differ by about a hundredth.
_HELD_OUT_SHARE, _ENOUGH_HELD_OUT, _MOST_FOLDS = 0.1, 4000, 5
# Shares of the least α that gives rank 0: where the path ends at the latest, below which plain
# ALM is too slow, and where the rounds that then replace it begin.
_PATH_END, _SMALL_ALPHA, _FIRST_WORKING_ALPHA = 1e-4, 0.02, 0.5
# α falls by the first factor per step, so that the rank cannot overshoot; by the second where
# more than this share of the cells is observed, since the error then varies slowly with α.
_STEP, _LONG_STEP, _DENSE = 0.75, 0.5, 0.4
# "auto" tolerances. Under a penalty, the data's noise dwarfs what more iterations would change.
_EXACT_TOL, _PENALISED_TOL = 1e-4, 5e-3


class Completion(NamedTuple):
    """Entry (i, j) is the mean + row_biases[i] + column_biases[j] + left[i] · right[j]."""

    left: np.ndarray
    right: np.ndarray
    row_biases: np.ndarray
    column_biases: np.ndarray
    alpha: float
    losses: np.ndarray  # the RMSE on the observed entries, per iteration at the final α
    error: float  # the mean squared one on held-out entries; NaN unless α was chosen


def _largest_alpha(alm: Alm) -> float:
    """The least α that gives rank 0. With nothing kept, the steps are power iterations."""
    for _ in range(4):
        alm.step(np.inf, settle=True)
    return alm.top * alm.slack


def _penalised_steps(alm: Alm, start: float, alpha: float, tol: float) -> Steps:
    """ALM itself. Coming down from `start` keeps the rank from overshooting."""
    while True:
        start = max(_STEP * start, alpha)
        alm.step(start)
        yield alm.training, start == alpha and alm.has_settled(tol)
        if start == alpha:
            alm.balance()


def _constrained_steps(alm: Alm, start: float, alpha: float, tol: float) -> Steps:
    """For α at or near 0, where growing μ on a fixed schedule freezes B at a wrong answer.

    Each round solves the problem roughly at a larger working α, and then adds its residual to the
    targets: an outer multiplier step, whose fixed point is the solution at α whatever the working
    one. That is halved, which doubles μ, only while the primal residual dominates the dual.
    """
    working, size, squares = max(start, alpha), alm.training**0.5, alm.training
    while True:
        alm.ridge_factor = working / alpha if alpha else 1
        for _ in range(max(round(2 / alm.slack), 3) - 1):
            alm.step(working)
            yield squares, False
        alm.step(working)
        targets = alm.shifted_targets(1 - alpha / working)
        primal = sum_blocks(squared_norm, targets, alm.targets) ** 0.5 / alm.scale
        residual = max(primal / alm.slack, alm.movement)
        # Above 0, the residuals that are left are the solution's own: they set the yardstick.
        own = alm.training**0.5 * alpha / working
        allowed, squares = tol * (own if alpha else size) / alm.slack, own**2 + primal**2
        converged = residual <= max(allowed, alm.rounding)
        if not converged and alm.movement < 0.4 * primal and working > alpha:
            factor = max(0.5, alpha / working)
            working *= factor
            alm.rescale_multipliers(factor)
            targets = alm.shifted_targets(1 - alpha / working)
        alm.targets = targets
        yield squares, converged


def _safest_alpha(alphas: list[float], errors: list[float], n_held_out: float) -> float:
    """The largest α whose error is within one standard error of the least, between path points.

    Near the least, an excess of d noise variances has a standard error of 2 √d: they meet at 4.
    """
    places, heights = -np.log(alphas), np.log(np.maximum(errors, 1e-30))
    grid = np.linspace(places[0], places[-1], 16 * len(places))
    curve = make_interp_spline(places, heights, k=min(2, len(places) - 1))(grid)
    allowance = max(4 / n_held_out, 5e-4)  # a smaller gain is not worth the rank that it takes
    return float(np.exp(-grid[np.argmax(curve <= curve.min() + np.log1p(allowance))]))


def _follow_path(alm: Alm, alpha: float) -> None:
    """Move to `alpha`, closely enough to judge it. Past the best α the rank soars: leave early."""
    errors, first_rank = [alm.held_out], len(alm.values)
    for count in range(40):
        alm.step(alpha)
        errors.append(alm.held_out)
        if count >= 2:
            is_rising = errors[-1] > errors[-2] > errors[-3] and errors[-1] > errors[0]
            is_overfitting = is_rising and len(alm.values) > 1.2 * first_rank
            if is_overfitting or alm.has_settled(0.15 * alm.slack):
                return
            alm.balance()


def _is_levelling_off(errors: list[float]) -> bool:
    """Whether gains that keep shrinking at their present rate would make the next negligible."""
    earlier, latest = -np.diff(np.log(np.maximum([errors[0], *errors][-3:], 1e-30)))
    return bool(latest < earlier and latest**2 < 5e-3 * earlier)


def _choose_alpha(fits: list[Alm], verbose: int) -> tuple[float, float, float]:
    """The α chosen along a warm path, the α where that ended, and the least held-out error.

    `tuning.line_search` strides past the best value and back, and there the rank and cost soar.
    """
    alphas = [max(_largest_alpha(alm) for alm in fits)]
    errors = [sum(alm.held_out for alm in fits)]
    is_dense = fits[0].density > _DENSE
    ratio = usual_ratio = _LONG_STEP if is_dense else _STEP
    enough_rank = min(8, fits[0].max_rank or 8, *fits[0].targets.shape)
    for _ in progress(itertools.count(), "Choosing alpha", verbose):
        alphas.append(ratio * alphas[-1])
        for alm in fits:
            _follow_path(alm, alphas[-1])
        errors.append(sum(alm.held_out for alm in fits))
        # At a low rank, a flat error may only mean that an outlier set the largest α.
        is_flat = errors[-1] >= (1 - 2e-3) * min(errors[:-1])
        is_flat |= is_dense and _is_levelling_off(errors)
        if alphas[-1] <= _PATH_END * alphas[0] or (is_flat and len(alm.values) >= enough_rank):
            break
        ratio = _LONG_STEP if errors[-1] < _STEP * errors[-2] else usual_ratio
    n_held_out = len(fits) * _HELD_OUT_SHARE * alm.n_entries
    return _safest_alpha(alphas, errors, n_held_out), alphas[-1], min(errors) / n_held_out


def complete(
    problem: Problem,
    alpha: float | Literal["auto"],
    rng: np.random.Generator,
    *,
    max_iter: int,
    tol: float | Literal["auto"],
    name: str,
    verbose: int = False,
) -> Completion:
    """Solve `problem` at `alpha`, a number in the data's units or "auto". Warns as `name`.

    At `alpha=0` the axes must have no biases. The result is on the data's device.
    """
    goal = (_EXACT_TOL if alpha == 0 else _PENALISED_TOL) if isinstance(tol, str) else tol
    # The shorter side is the cheaper one to hold in cache and to orthogonalise.
    is_wide = problem.data.shape[0] < problem.data.shape[1]
    problem = beside(problem.data, problem.transposed() if is_wide else problem)
    if isinstance(alpha, str):
        n_entries = sum_blocks(attrgetter("nnz"), problem.data)
        parts = folds(seed_from(rng), _HELD_OUT_SHARE, n_entries, _ENOUGH_HELD_OUT, _MOST_FOLDS)
        alm = Alm(problem, rng, parts[0])
        others = [Alm(problem, rng, part) for part in parts[1:]]
        chosen, current, error = _choose_alpha([alm, *others], verbose)
        alm.rows = map_blocks(released, alm.rows)
        if tol == "auto":
            # At a high rank the training residuals understate that noise.
            ratio = alm.held_out / _HELD_OUT_SHARE / max(alm.training, 1e-30)
            goal *= float(np.clip(ratio**0.5, 1, 10))
        alpha, steps = chosen * alm.scale, _penalised_steps(alm, current, chosen, goal)
    else:
        alm, error = Alm(problem, rng), np.nan
        largest, given = _largest_alpha(alm), alpha / alm.scale
        if given >= _SMALL_ALPHA * largest:
            if problem.rows.factors is not None:
                alm.resume(largest := given)
            steps = _penalised_steps(alm, largest, given, goal)
        else:
            alm.max_rank = None
            steps = _constrained_steps(alm, _FIRST_WORKING_ALPHA * largest, given, goal)
    squares = []
    for _, (square, is_done) in zip(progress(range(max_iter), name, verbose), steps, strict=False):
        squares.append(square)
        if is_done:
            break
    else:
        warn_unconverged(name, max_iter)
    order = slice(None, None, -1 if is_wide else 1)
    losses = alm.scale * np.sqrt(np.divide(squares, alm.n_entries))
    sides = (*alm.factors()[order], *alm.biases()[order])
    return Completion._make((*sides, float(alpha), losses, error * alm.scale**2))
