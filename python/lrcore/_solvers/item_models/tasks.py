"""What a blended model is fitted to: which inputs predict which targets, and what is held out."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import reduce_rows, select_rows
from ..._runtime.random import seed_from
from ..tuning.validation import Fold
from .local_ridge import PREFERENCE_POWER, Regressions

# A search runs on about this many clicks at most, and holds this share of them out.
_MOST_CLICKS, _HELD_SHARE = 20_000_000, 0.2


class Usage(NamedTuple):
    """How much each item is used. Its popularity is its count over the mean count."""

    counts: np.ndarray
    mean: float  # over the items that are used at all
    popularity: np.ndarray

    @classmethod
    def of(cls, clicks: sp.csr_array) -> "Usage":
        counts = np.bincount(clicks.indices, clicks.data, clicks.shape[1]).astype(np.float32)
        mean = float(counts.sum(dtype=float) / max(np.count_nonzero(counts), 1)) or 1.0
        return cls(counts, mean, np.maximum(counts, min(mean, 1)) / np.float32(mean))

    def power(self, exponent: float) -> np.ndarray:
        return self.popularity ** np.float32(exponent)


class Validation(NamedTuple):
    """A task to fit, and questions for it. Each is a row of inputs, which has seen some items."""

    task: "Task"
    rows: sp.csr_array
    seen: sp.csr_array
    held: sp.csr_array


@dataclass
class Task:
    """To predict each of a user's items from the others.

    `clicks` is a float32 users × items matrix whose entries are 1, or positive weights.
    """

    clicks: sp.csr_array
    # The inputs are this many copies of the items, side by side.
    copies: ClassVar[int] = 1
    # A source of this popularity has twice the ridge of a rare one: a flat optimum.
    ridge_doubles_at: ClassVar[float] = 2

    @cached_property
    def usage(self) -> Usage:
        return Usage.of(self.clicks)

    @property
    def typical_alpha(self) -> float:
        """Near the best ridge on validation rows of six sets."""
        return 10 * self.usage.mean**0.5

    def input_power(self, exponent: float) -> np.ndarray:
        """Each input's popularity to this power."""
        return np.tile(self.usage.power(exponent), self.copies)

    def ridges(self, alpha: float) -> np.ndarray:
        return alpha * (1 + self.input_power(1) / self.ridge_doubles_at)

    def regressions(self, user_damping: float, n_neighbors: int) -> Regressions:
        """The regressions, in which the users' weights average 1 over the clicks."""
        totals = reduce_rows(np.add, self.clicks).astype(float)
        weights = np.maximum(totals, 1) ** -user_damping
        weights *= totals.sum() / (weights @ totals or 1)
        preference = self.input_power(PREFERENCE_POWER)
        return Regressions.among(self.clicks, weights, preference, n_neighbors)

    def validation(self, rng: np.random.Generator) -> Validation:
        """A random share of the clicks is held out."""
        clicks = self.clicks
        if clicks.nnz > _MOST_CLICKS:
            kept = rng.random(clicks.shape[0]) < _MOST_CLICKS / clicks.nnz
            clicks = select_rows(clicks, np.flatnonzero(kept))
        training, held = Fold(seed_from(rng), 0, _HELD_SHARE).split(clicks)
        return Validation(Task(training), training, training, held)
