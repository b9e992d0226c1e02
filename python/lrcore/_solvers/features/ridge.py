"""Ridge regression from sparse features to many targets, with a ridge for each field of columns.

Minimises Σ_i w_i ‖y_i − b − f_i W‖² + Σ_j ridge_j ‖W_j‖² by conjugate gradients. Ridges are chosen
on held-out rows, so a field that tells nothing about the targets is all but switched off.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.cg import block_cg
from ..._ops.csr import column_counts, select_entries, select_rows, spans, transpose
from ..._ops.products import cross, multiply
from ..tuning.search import Scale, choose, error_loss, line_search
from ..tuning.validation import folds

# A field gives rows of unit length, so a ridge of 1 is worth about one row.
_RIDGES = Scale(4, 4, 0.25, 1e6)
_FIELD_FACTORS = Scale(1, 6, 1 / 200, 1e4)
# The gain in held-out log-likelihood below which features are taken to tell nothing.
_LEAST_EVIDENCE = 2
# With fewer rows a search follows noise; more rows, targets or fields would only cost time.
_FEWEST_ROWS, _MOST_ROWS, _MOST_TARGETS, _MOST_FIELDS = 25, 20_000, 32, 30
# A fifth of the rows is held out, and further fifths while that makes too few to judge by.
_HELD_OUT_SHARE, _ENOUGH_HELD_OUT, _MOST_FOLDS = 0.2, 1000, 3
# Predictions are far noisier than this residual.
_TOLERANCE, _MOST_STEPS = 1e-2, 500
# Targets are solved for this many at a time, which bounds the working arrays.
_PANEL = 128
# Columns that are this full multiply faster as an array, if there are this many of them.
_FULL_SHARE, _FEWEST_FULL = 0.25, 32


class Design:
    """A feature matrix for products. Its full columns, as of an embedding, are held as an array."""

    def __init__(self, rows: sp.csr_array) -> None:
        is_full = column_counts(rows) > _FULL_SHARE * rows.shape[0]
        is_full &= is_full.sum() >= _FEWEST_FULL
        self.full = np.flatnonzero(is_full)
        self.array = rows[:, self.full].toarray()
        self.rest = select_entries(rows, ~is_full[rows.indices])
        self.rest_by_column = transpose(self.rest)

    def times(self, right: np.ndarray) -> np.ndarray:
        product = multiply(self.rest, right)
        return multiply(self.array, right[self.full], product, 1) if len(self.full) else product

    def transposed_times(self, left: np.ndarray) -> np.ndarray:
        product = multiply(self.rest_by_column, left)
        if len(self.full):
            product[self.full] = cross(self.array, left)
        return product


class Regression:
    """The problem on these rows, at any ridges. A map's last row is the intercept b."""

    def __init__(self, rows: sp.csr_array, weights: np.ndarray) -> None:
        self.design, self.weights = Design(rows), weights.astype(np.float32)[:, None]
        self.shares = (weights / weights.sum()).astype(np.float32)
        self.means = sp.csr_array((self.shares @ rows)[None])
        squares = weights @ rows.power(2) - weights.sum() * self.means.toarray()[0] ** 2
        self.squares = np.maximum(squares, 0).astype(np.float32)

    def solve(self, targets: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        ridges = ridges.astype(np.float32)
        centre = np.average(targets, 0, self.shares).astype(np.float32)

        def apply(block: np.ndarray, out: np.ndarray) -> None:
            scores = self.design.times(block)
            scores -= multiply(self.means, block)
            scores *= self.weights
            np.multiply(block, ridges[:, None], out=out)
            out += self.design.transposed_times(scores)

        solution = np.empty((len(ridges) + 1, targets.shape[1]), np.float32)
        for panel in spans(targets.shape[1], entries=_PANEL):
            right = self.design.transposed_times((targets[:, panel] - centre[panel]) * self.weights)
            solution[:-1, panel] = block_cg(
                apply, self.squares + ridges, right, _TOLERANCE, _MOST_STEPS
            )
        solution[-1] = centre - multiply(self.means, solution[:-1])
        return solution


def mapped(rows: sp.csr_array, solution: np.ndarray) -> np.ndarray:
    """The targets that a map predicts for these rows."""
    predicted = multiply(rows, solution[:-1])
    predicted += solution[-1]
    return predicted


class Described(NamedTuple):
    """The users, or the items, that have both features and a history."""

    rows: sp.csr_array
    weights: np.ndarray
    widths: np.ndarray  # of the fields, which stand side by side

    def regression(self, kept: np.ndarray | None = None) -> Regression:
        if kept is None:
            return Regression(self.rows, self.weights)
        return Regression(select_rows(self.rows, kept), self.weights[kept])

    def splits(self, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training and the held-out positions of each fold; none if the rows are too few."""
        n_rows = len(self.weights)
        if n_rows < _FEWEST_ROWS:
            return []
        sample = np.sort(np.random.default_rng(seed).permutation(n_rows)[:_MOST_ROWS])
        parts = folds(seed, _HELD_OUT_SHARE, n_rows, _ENOUGH_HELD_OUT, _MOST_FOLDS)
        masks = (fold.holds_rows(len(sample)) for fold in parts)
        return [(sample[~held], sample[held]) for held in masks]

    def ridges(self, targets: np.ndarray, seed: int) -> np.ndarray:
        """Each column's ridge, chosen by the error in the leading targets of held-out rows."""
        if not (splits := self.splits(seed)):
            return np.ones(self.widths.sum())
        targets = targets[:, :_MOST_TARGETS]
        trials = [
            (self.regression(kept), targets[kept], select_rows(self.rows, held), held)
            for kept, held in splits
        ]

        def loss(by_field: np.ndarray) -> float:
            squares = count = 0
            for regression, known, rows, held in trials:
                solution = regression.solve(known, np.repeat(by_field, self.widths))
                errors = np.square(mapped(rows, solution) - targets[held]).sum(1, np.float64)
                weights = self.weights[held]
                squares += (errors * weights).sum()
                count += weights.sum() ** 2 / np.square(weights).sum()
            return error_loss(squares, count * targets.shape[1])

        factors = {f"field {at}": 1.0 for at in range(len(self.widths))}
        shared = line_search(lambda ridge: loss(np.full(len(factors), ridge)), _RIDGES)
        if 1 < len(factors) <= _MOST_FIELDS:
            factors = choose(
                lambda **tried: loss(shared * np.array([*tried.values()])),
                dict.fromkeys(factors, "auto"),
                dict.fromkeys(factors, _FIELD_FACTORS),
            )
        chosen = shared * np.array([*factors.values()])
        if loss(chosen) > loss(np.full(len(chosen), _RIDGES.highest)) - _LEAST_EVIDENCE:
            chosen[:] = _RIDGES.highest
        return np.repeat(chosen, self.widths)

    def map_to(self, targets: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The map under the chosen ridges, and each column's `relevance`."""
        ridges = self.ridges(targets, seed)
        return self.regression().solve(targets, ridges), relevance(ridges)


def relevance(ridges: np.ndarray) -> np.ndarray:
    """How much each column counts in a dot product, against those of the most telling field."""
    return (ridges.min() / ridges).astype(np.float32)
