"""One side of a factorisation, the users or the items: its unknowns and the penalty on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import select_rows
from ..._ops.products import cross, gram, multiply
from ..._ops.ratings.row_solves import weighted_squares
from .graphs import couplings


class Settings(NamedTuple):
    """What a search may change while a fit goes on."""

    alpha: float
    graph_weight: float = 0

    @property
    def graph_share(self) -> float:
        return self.graph_weight / (1 + self.graph_weight)


class RidgeLaw(NamedTuple):
    """A row's ridge at alpha = 1 is scale · (its number of entries + offset)^power."""

    scale: float
    offset: float
    power: float

    def ridges(self, counts: np.ndarray) -> np.ndarray:
        return (self.scale * (counts + self.offset) ** self.power).astype(np.float32)


@dataclass
class Party:
    """Without `bias_ridge`, the biases stay 0."""

    factors: np.ndarray
    biases: np.ndarray
    counts: np.ndarray
    law: RidgeLaw
    bias_ridge: float | None
    graph: sp.csr_array | None

    @cached_property
    def ridges(self) -> np.ndarray:
        return self.law.ridges(self.counts)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's share of all entries."""
        return (self.counts / max(self.counts.sum(), 1)).astype(np.float32)

    @cached_property
    def _couplings(self) -> tuple[sp.csr_array, sp.csr_array]:
        return couplings(self.graph, self.ridges), couplings(self.graph, self.bias_ridge or 0)

    def pulls(
        self, settings: Settings, ridge_shape: np.ndarray, codes: np.ndarray | None = None
    ) -> np.ndarray | None:
        """What the graph adds to the right-hand sides of these rows, or of all."""
        if self.graph is None:
            return None
        links, bias_links = (
            matrix if codes is None else select_rows(matrix, codes) for matrix in self._couplings
        )
        pulls = [multiply(links, self.factors) * (settings.alpha * ridge_shape).astype(np.float32)]
        if self.bias_ridge is not None:
            pulls.append(multiply(bias_links, self.biases[:, None]))
        return np.float32(settings.graph_share) * np.hstack(pulls)

    def penalties(self, settings: Settings, unit: float, whole: bool) -> tuple[np.ndarray, float]:
        """Xᵀ P X / unit for the factors X and their precision P; and the biases' penalty.

        Unless the `whole` matrix is wanted, only its diagonal is right, which costs far less.
        """
        biases, ridges = self.biases.astype(np.float64), self.ridges / np.float32(unit)
        if whole:
            on_factors = gram(self.factors * np.sqrt(ridges)[:, None])
        else:
            on_factors = np.diag(weighted_squares(self.factors, ridges))
        on_biases = self.bias_ridge * (biases @ biases) if self.bias_ridge else 0.0
        if self.graph is not None:
            links, bias_links = self._couplings
            pulled = multiply(links, self.factors / np.float32(unit))
            on_factors -= settings.graph_share * cross(self.factors, pulled)
            on_biases -= settings.graph_share * (
                biases @ multiply(bias_links, biases[:, None])[:, 0]
            )
        return on_factors, float(on_biases)
