"""Chooses how a table is filled: by a Gaussian, by mixtures of them, or by a low-rank matrix.

All are judged on the same held-out cells. A mixture's fills depend much on its start, and their
average over a few mixtures is better than the best one's, so each gets only a few iterations.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.krylov import leading_eigenpairs
from ..._ops.csr import column_counts, observed_entries, reduce_rows, with_gaps, with_values
from ..._ops.devices import require_room, to_device
from ..._ops.products import sampled_products
from ..._runtime.progress import progress, warn_unconverged
from ..._runtime.random import seed_from
from ..alm.schedule import Completion
from ..tuning.validation import Fold
from .conditioning import NARROW, Ensemble, expected_rows
from .em import Clusters, Gaussian

_HELD_OUT_SHARE = 0.1
# A covariance costs columns³ and dense rows. Past these limits only the low-rank fit is tried.
_LEAST_DENSITY, _MOST_COLUMNS, _MOST_COLUMNS_PER_ROW = 0.1, 4096, 4
# Rows are sampled: this many per column, within bounds, and this many in which any one is observed.
_ROWS_PER_COLUMN, _SAMPLE_ROWS, _ROWS_WITH_EACH = 400, (4000, 16_000), 500
# The largest mixture has at most so many components: in all, per column, and per row, and for the
# operations that it spends on a row.
_MOST_COMPONENTS, _PER_COLUMN, _PER_ROW, _MOST_WORK = 32, 2, 0.1, 1 << 18
_FEWEST_COMPONENTS = 4
# Iterations of a mixture, and those of every model once it has the held-out cells too.
_MIXTURE_STEPS, _FINAL_STEPS = 3, 2
# The mixtures' share is about this on most tables, which counts as much as so many held-out cells.
_USUAL_SHARE, _USUAL_SHARE_CELLS = 0.8, 25
_LEAST_TRUST = 0.01  # above 0, so that there is always a model to keep
# A low-rank fit is a regression on some covariance, and so gains only where a Gaussian's is poorly
# known: below this many rows per column with a pair observed, or with hardly any noise.
_TALL, _NEARLY_EXACT = 4, 0.01
# A completion of higher rank is slow, and was behind the Gaussian on every table tried.
_MOST_RIVAL_RANK = 100
# Larger errors, in standard deviations, count as this: a few outliers must not decide.
_LARGEST_ERROR = 3


class Fitted(NamedTuple):
    """`error` is the mean squared one on held-out cells."""

    ensemble: Ensemble
    error: float
    losses: np.ndarray


def suits_gaussians(observed: sp.csr_array) -> bool:
    """Whether the table is full and tall enough for a covariance to be worth its cost."""
    n_rows, size = observed.shape
    most = max(min(_MOST_COLUMNS, _MOST_COLUMNS_PER_ROW * n_rows), NARROW)
    return size <= most and observed.nnz >= _LEAST_DENSITY * n_rows * size


def _sample(observed: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    n_rows, size = observed.shape
    least = np.clip(_ROWS_PER_COLUMN * size, *_SAMPLE_ROWS) / n_rows
    if least >= 1:
        return observed
    by_column = np.maximum(_ROWS_WITH_EACH / np.maximum(column_counts(observed), 1), least)
    chances = reduce_rows(np.maximum, with_values(observed, by_column[observed.indices]))
    return observed[rng.random(n_rows) < chances]


def _mixture_sizes(sample: sp.csr_array) -> list[int]:
    n_rows, size = sample.shape
    work = size**2 + (size - (1 - _HELD_OUT_SHARE) * sample.nnz / n_rows) ** 3 / 3
    most = min(_MOST_COMPONENTS, _PER_COLUMN * size, _PER_ROW * n_rows, _MOST_WORK / work)
    if most < _FEWEST_COMPONENTS or size > NARROW:
        return []
    return [max(2 ** int(np.log2(most)) // part, _FEWEST_COMPONENTS) for part in (4, 2, 1)]


def _best_share(errors: np.ndarray, changes: np.ndarray, usual: float) -> float:
    """The share s in [0, 1] that makes errors + s · changes least, drawn towards `usual`."""
    least = min(errors @ errors, np.square(errors + changes).sum()) / max(len(errors), 1)
    prior = _USUAL_SHARE_CELLS * least + 1e-300
    share = (prior * usual - errors @ changes) / (prior + changes @ changes)
    return float(np.clip(share, 0, 1).round(2))


def _mean_square(errors: np.ndarray) -> float:
    squares = np.square(np.clip(errors, -_LARGEST_ERROR, _LARGEST_ERROR), dtype=np.float64)
    return float(squares.mean()) if len(errors) else 1.0


def _may_lose(whole: Gaussian, density: float, error: float) -> bool:
    """Whether a low-rank fit has a chance against this Gaussian and its held-out `error`."""
    n_rows, size = whole.rows.shape
    if density**2 * n_rows >= _TALL * size and error >= _NEARLY_EXACT:
        return False
    # No fit of that rank predicts the other directions. They hold the Gaussian's own noise too.
    reachable = leading_eigenpairs(whole.covariance, min(_MOST_RIVAL_RANK, size)).values.sum()
    return (whole.covariance.trace() - reachable) / size < 2 * (error + whole.unexplained.mean())


def fit_gaussians(
    observed: sp.csr_array,
    sources: np.ndarray,
    rival: Callable[[sp.csr_array, int], Completion] | None,
    rng: np.random.Generator,
    *,
    max_iter: int,
    tol: float,
    verbose: int,
    device: str,
) -> Fitted | None:
    """Gaussians for the standardised entries; None if rival(entries, max_rank) predicts better.

    Columns with the same one of `sources`, a column's number, are held out together. The entries
    are on the host, and a sample of their rows goes to `device`.
    """
    sample = _sample(observed, rng)
    n_rows, size = sample.shape
    purpose = f"a Gaussian model of {size:,} columns"
    require_room(device, size * (32 * n_rows + 48 * size), purpose)
    sample, sources = to_device((sample, sources), device)
    rows = with_gaps(sample, np.float64 if size <= NARROW else np.float32)
    held, observes = np.zeros_like(rows, bool), ~np.isnan(rows)
    held[observes] = Fold(seed_from(rng), 0, _HELD_OUT_SHARE).holds_entries(sample)
    held = held[:, sources] & observes
    training, truth = np.where(held, np.nan, rows), rows[held]

    whole, losses = Gaussian(training), []
    for _ in progress(range(max_iter), "MatrixCompletion", verbose):
        losses.append(whole.step())
        if len(losses) > 2 and np.ptp(np.log(losses[-3:])) <= 2 * tol:
            break
    else:
        warn_unconverged("MatrixCompletion", max_iter)
    # A wide table's fills are solved for at every step, and have settled with its covariance.
    guesses = (whole.filled if whole.is_wide else expected_rows(training, whole.mixture))[held]
    errors, shares = guesses - truth, np.ones(1)
    if mixtures := [Clusters(whole, count, rng) for count in _mixture_sizes(sample)]:
        for mixture in progress(mixtures * _MIXTURE_STEPS, "Mixtures", verbose):
            mixture.step()
        fills = [expected_rows(training, mixture.mixture)[held] for mixture in mixtures]
        changes = np.stack(fills).mean(axis=0) - guesses
        share = _best_share(errors, changes, _USUAL_SHARE)
        errors += share * changes
        shares = np.array([1 - share] + [share / len(mixtures)] * len(mixtures))
    # Where columns say little about each other, fills gain by being drawn towards the means.
    trust = max(_best_share(-truth, errors + truth, 1), _LEAST_TRUST)
    error, shares = _mean_square(trust * (errors + truth) - truth), trust * shares

    if rival and 0 < len(truth) < sample.nnz and _may_lose(whole, sample.nnz / rows.size, error):
        entries = observed_entries(training.astype(observed.dtype, copy=False))
        left, right, *_ = rival(entries, _MOST_RIVAL_RANK)
        cells = observed_entries(np.where(held, rows, np.nan))
        if _mean_square(sampled_products(cells, left, right) - truth) < error:
            return None
    fits: list[Gaussian | Clusters] = [whole, *mixtures]
    for fit in fits * _FINAL_STEPS:
        fit.rows = rows
        fit.step()
    return Fitted(Ensemble.of([fit.mixture for fit in fits], shares), error, np.array(losses))
