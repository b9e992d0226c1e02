"""One side of a factorisation, the users or the items: the penalty on its unknowns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import select_rows
from ..._ops.products import cross, multiply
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
        self,
        settings: Settings,
        ridge_shape: np.ndarray,
        factors: np.ndarray,
        biases: np.ndarray,
        codes: np.ndarray | None = None,
    ) -> np.ndarray:
        """What the graph adds to the right-hand sides of these rows, or of all."""
        links, bias_links = (
            matrix if codes is None else select_rows(matrix, codes) for matrix in self._couplings
        )
        pulls = [multiply(links, factors) * (settings.alpha * ridge_shape).astype(np.float32)]
        if self.bias_ridge is not None:
            pulls.append(multiply(bias_links, biases[:, None]))
        return np.float32(settings.graph_share) * np.hstack(pulls)

    def relief(
        self, settings: Settings, unit: float, factors: np.ndarray, biases: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """What the graph takes off the penalty on the factors, per `unit`, and on the biases."""
        (links, bias_links), share = self._couplings, settings.graph_share
        on_biases = biases.astype(np.float64) @ multiply(bias_links, biases[:, None])[:, 0]
        on_factors = cross(factors, multiply(links, factors / np.float32(unit)))
        return share * on_factors, float(share * on_biases)
