"""The factors and biases of a block of users or items, which stay where its entries are stored."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import stacked
from ..._ops.products import aligned_empty, gram, multiply
from ..._ops.ratings.row_solves import RowSystem, refine_rows, solve_rows, weighted_squares


class Step(NamedTuple):
    """What all rows of a half-sweep share. No `steps` asks for the exact solution."""

    system: RowSystem  # without its rows, vectors, ridges, offsets and pulls
    mean: float
    alpha: float
    steps: int
    relaxation: float


class Unknowns(NamedTuple):
    """No method writes into a block, since one that is lost is computed again from the last."""

    factors: np.ndarray
    biases: np.ndarray
    ridges: np.ndarray  # at alpha = 1
    shares: np.ndarray  # of all entries
    misfit: float = 0  # as the last solve left it

    def widened(self, live: int, width: int, added: np.ndarray | None) -> "Unknowns":
        """The first `live` components, any that are `added`, and zeros up to `width`."""
        factors = aligned_empty((len(self.biases), width), np.float32, like=self.biases)
        factors[:, :live], factors[:, live:] = self.factors[:, :live], 0
        if added is not None:
            factors[:, live : live + added.shape[1]] = added
        return self._replace(factors=factors)

    def in_basis(self, change: np.ndarray) -> "Unknowns":
        return self._replace(factors=multiply(self.factors, change))

    def gram(self) -> np.ndarray:
        return gram(self.factors)

    def objective(self, unit: float, whole: bool) -> tuple[float, np.ndarray, float]:
        """The misfit, Xᵀ diag(ridges) X / unit for the factors X, and the biases' sum of squares.

        Unless the `whole` matrix is wanted, only its diagonal is right, which costs far less.
        """
        biases, ridges = self.biases.astype(np.float64), self.ridges / np.float32(unit)
        if whole:
            on_factors = gram(self.factors * np.sqrt(ridges)[:, None])
        else:
            on_factors = np.diag(weighted_squares(self.factors, ridges))
        return self.misfit, on_factors, float(biases @ biases)

    def solved(
        self, step: Step, rows: sp.csr_array, pulls: np.ndarray | None, *others: "Unknowns"
    ) -> "Unknowns":
        """These rows improved, given every block of the other side."""
        vectors, offsets, shares = (
            _joined([getattr(block, name) for block in others])
            for name in ("factors", "biases", "shares")
        )
        system = step.system._replace(
            rows=rows,
            vectors=vectors,
            ridges=step.alpha * self.ridges,
            offsets=offsets + np.float32(step.mean),
            pulls=pulls,
        )
        factors, biases = self.factors, self.biases
        if not step.steps:
            exact = solve_rows(system)
            factors = exact[:, : factors.shape[1]]
            biases = biases if system.bias_ridge is None else exact[:, -1]
        moments = weighted_squares(vectors, shares)
        solved = refine_rows(system, moments, factors, biases, step.steps, step.relaxation)
        return self._replace(factors=solved[0], biases=solved[1], misfit=solved[2])


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """One under another, aligned for the kernel's gathers."""
    if len(parts) == 1 or parts[0].ndim == 1:
        return stacked(parts)
    joined = aligned_empty((sum(map(len, parts)), parts[0].shape[1]), np.float32, like=parts[0])
    end = 0
    for part in parts:
        joined[end : (end := end + len(part))] = part
    return joined
