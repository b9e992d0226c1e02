"""The objective of ALS: the squared error over the known ratings, with biases."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, sum_blocks, transpose_blocks
from ..._ops.csr import entry_rows
from ..._ops.products import sampled_products
from ..._ops.ratings.side import ITEM, USER
from ..biases import fit_biases, row_counts
from ..factors import Solved
from ..tuning.search import Scale, error_loss
from ..tuning.validation import Fold, search_split
from .alternation import Problem
from .graphs import resolved
from .party import Party, RidgeLaw, Settings
from .solver import Choice, Solver
from .unknowns import Unknowns

# Between a constant ridge and one in proportion to the count; best on validation data of five sets.
_LAW = RidgeLaw(1, 50, 0.75)
# Alpha has no units, so a sample of the users tells it, as long as that has this many ratings in
# all and for each item. Below the least share, the search would save little of the whole fit.
_SEARCHED_RATINGS, _RATINGS_PER_ITEM, _LEAST_SHARE, _MOST_SHARE = 1_000_000, 150, 1 / 6, 2 / 3


def _squared_errors(
    held: sp.csr_array, mean: float, users: Unknowns, items: Solved, limits: tuple[float, float]
) -> tuple[float, int]:
    offsets = (users.biases.astype(np.float64) + mean)[entry_rows(held)] + items[1][held.indices]
    errors = np.clip(sampled_products(held, users.factors, items[0]) + offsets, *limits) - held.data
    return float(errors @ errors), len(errors)


@dataclass
class RatingsSolver(Solver):
    """Predictions are judged once they are clipped to `limits`."""

    name = "ALS"
    alphas = Scale(0.72, 1.13, 1e-3, 4)
    trial_sweeps = 3
    concavity: float
    limits: np.ndarray

    def typical_rank(self, shape: tuple[int, int]) -> int:
        return int(self.options.n_components)

    def problem(self, history: Blocks) -> Problem:
        rows = (history, transpose_blocks(history))
        start = fit_biases(*rows, tol=3e-3)
        deviation = float(np.sqrt(start.noise)) or 1.0
        counts = start.counts
        total = counts[0].sum()
        # Means over the ratings of 1 / ridge and of count / ridge, for the users and the items.
        inverse, ratio = (
            np.array([(count**power / _LAW.ridges(count)).sum() / total for count in counts])
            for power in (1, 2)
        )
        # About the spectral norm of noise on this pattern, once the ridges have scaled it.
        threshold = deviation * np.sqrt(ratio * inverse[::-1]).sum()
        law = _LAW._replace(scale=threshold)
        sides = zip(counts, start.ridges.tolist(), resolved(self.graphs, rows), strict=True)
        users, items = (Party(count, law, ridge, graph) for count, ridge, graph in sides)
        strength = float(total * threshold**2 / ratio.prod())
        biases = (start.users, start.items)
        return Problem(
            rows, (users, items), biases, start.mean, deviation, strength, self.concavity, None
        )

    def search(self, history: Blocks) -> Choice | None:
        total, n_items = int(row_counts(history).sum()), history.shape[1]
        share = max(
            max(_SEARCHED_RATINGS, _RATINGS_PER_ITEM * n_items) / max(total, 1), _LEAST_SHARE
        )
        # A graph's weight cannot be judged with most of the neighbours' ratings gone.
        is_sampled = share <= _MOST_SHARE and not self._has_graph
        sample = Fold(self.seed, 0, share).sample(history) if is_sampled else history
        if (split := search_split(sample, self.seed)) is None:
            return None
        (training, held), rank = split, self.typical_rank(history.shape)
        fit = self._start(training, rank)
        problem, limits = fit.problem, tuple(self.limits)

        def loss(settings: Settings) -> float:
            self._try(fit, settings)
            model = (problem.mean, fit.blocks[USER], fit.gathered(ITEM))
            total, count = sum_blocks(_squared_errors, held, *model, limits)
            return error_loss(total + 1e-12 * count * problem.deviation**2, count)

        # The fit starts afresh: these factors would save it only a sweep or two in seven.
        return Choice(rank, self._settings(loss))
