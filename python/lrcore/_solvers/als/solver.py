"""A whole fit by alternating least squares: "auto" values, sweeps to convergence, and new rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, sum_blocks
from ..._ops.csr import column_counts
from ..._ops.products import aligned_empty, gram
from ..._ops.ratings.row_solves import RowSystem
from ..._ops.ratings.side import ITEM, USER, Side
from ..._runtime.memory import require_memory
from ..._runtime.progress import progress, warn_unconverged
from ..._runtime.random import generator
from ..biases import row_counts
from ..factors import Factors, RidgeFoldIn, turned, until_moved
from ..tuning.search import Scale, choose
from ..tuning.validation import search_split
from .alternation import Alternation, Problem
from .graphs import Graphs
from .party import Party, RidgeLaw, Settings

# The least is above 0, so that whoever is known only from the graph still gets factors.
_GRAPH_WEIGHTS = Scale(1, 4, 1 / 16, 32)
_TRIAL_SWEEPS = 3
# A small alpha is reached by halving, since from a random start it converges slowly.
_MOST_HALVINGS = 8
# Components that join an earlier model start this small, so that they do not disturb it.
_SEED_SIZE = 1e-2
# From a ranker's counts to the weights of its interactions.
Weights = Callable[[sp.csr_array], sp.csr_array] | None


class Options(NamedTuple):
    """The parameters that ALS and ImplicitALS share, under their names there."""

    n_components: int | Literal["auto"]
    alpha: float | Literal["auto"] = "auto"
    graph_weight: float | Literal["auto"] = "auto"
    solver: Literal["cg", "cholesky"] = "cg"
    max_iter: int = 200
    tol: float = 1e-3
    verbose: bool | int = False


@dataclass
class Solution(RidgeFoldIn):
    """The fitted factors, and the penalties under which each of their rows is optimal."""

    history: Blocks
    settings: Settings
    laws: np.ndarray
    ridge_shape: np.ndarray
    bias_ridges: np.ndarray | None
    confidence: float | None
    graphs: Sequence[sp.csr_array | None]
    weights: Weights = None

    @until_moved
    def _shared(self, side: Side) -> RowSystem:
        vectors = self.fit.vectors[side.other]
        system = RowSystem(None, vectors, None, ridge_shape=self.ridge_shape)
        if self.bias_ridges is not None:
            return system._replace(offsets=self.offsets(side), bias_ridge=self.bias_ridges[side])
        return system._replace(base=gram(vectors).astype(np.float32), confidence=self.confidence)

    @until_moved
    def _party(self, side: Side) -> Party:
        history, (_, vectors, biases) = self.history, self.fit
        counts = row_counts(history) if side == USER else sum_blocks(column_counts, history)
        penalty = (RidgeLaw(*self.laws[side]), self._shared(side).bias_ridge, self.graphs[side])
        return Party(vectors[side], biases[side], counts, *penalty)

    def system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        ridges = self.settings.alpha * RidgeLaw(*self.laws[side]).ridges(row_counts(rows))
        linked = codes is not None and self.graphs[side] is not None
        pulls = self._party(side).pulls(self.settings, self.ridge_shape, codes) if linked else None
        rows = rows if self.weights is None else self.weights(rows)
        return self._shared(side)._replace(rows=rows, ridges=ridges, pulls=pulls)


@dataclass
class Solver(ABC):
    """Fits an objective, which a subclass states, to any history. `name` is for messages."""

    name: ClassVar[str]
    alphas: ClassVar[Scale]
    options: Options
    graphs: Graphs
    seed: int

    @abstractmethod
    def problem(self, history: Blocks) -> Problem:
        """The objective on this history."""

    @abstractmethod
    def search(self, training: Blocks, held: Blocks) -> tuple[int, Settings]:
        """The rank and the settings, with "auto" ones chosen along one warm fit to `training`."""

    @abstractmethod
    def typical_rank(self, shape: tuple[int, int]) -> int:
        """The rank where there is no search."""

    def solve(self, history: Blocks, start: Factors | None = None) -> tuple[Solution, list[float]]:
        """The solution, and the objective after each sweep. It keeps the axes of any `start`."""
        rank, settings = self.typical_rank(history.shape), self._settings(None)
        _require_room(history.shape, rank)
        unknown = "auto" in (self.options.n_components, *self._values().values())
        if unknown and (split := search_split(history, self.seed)) is not None:
            rank, settings = self.search(*split)
            del split
            _require_room(history.shape, rank)
        fit = self._start(history, rank)
        losses = self._converge(fit, settings, start)
        problem, parties, live = fit.problem, fit.parties, fit.live
        shape = np.append(fit.ridge_shape[:live], np.ones(rank - live))
        if start is None:
            vectors = [aligned_empty((size, rank), np.float32) for size in history.shape]
            for factors, party in zip(vectors, parties, strict=True):
                factors[:, :live], factors[:, live:] = party.factors[:, :live], 0
        else:
            vectors, turn = turned([party.factors[:, :live] for party in parties], start, rank)
            # The turn mixes only components of about one size, whose ridges are about equal.
            shape = shape @ turn**2
        biases, laws, ridges, graphs = zip(
            *((party.biases, party.law, party.bias_ridge, party.graph) for party in parties),
            strict=True,
        )
        bias_ridges = None if None in ridges else np.array(ridges, np.float64)
        penalty = (np.array(laws, np.float64), shape.astype(np.float32), bias_ridges)
        model = Factors(problem.mean, vectors, biases)
        return Solution(model, history, settings, *penalty, problem.confidence, graphs), losses

    def _start(self, history: Blocks, rank: int) -> Alternation:
        exact = self.options.solver == "cholesky"
        return Alternation(self.problem(history), rank, exact, generator(self.seed))

    @property
    def _has_graph(self) -> bool:
        return any(graph is not None for graph in self.graphs)

    def _values(self) -> dict[str, float | str]:
        weight = self.options.graph_weight if self._has_graph else 0
        return {"alpha": self.options.alpha, "graph_weight": weight}

    def _settings(self, loss: Callable[[Settings], float] | None) -> Settings:
        """Those of least `loss`; without one, typical ones."""
        scales = {"alpha": self.alphas, "graph_weight": _GRAPH_WEIGHTS}
        by_name = loss and (lambda **values: loss(Settings(**values)))
        return Settings(**choose(by_name, self._values(), scales, self.options.verbose))

    def _try(self, fit: Alternation, settings: Settings) -> None:
        """Move the fit to these settings, closely enough to judge them."""
        sweeps = (_TRIAL_SWEEPS + (fit.live == 0)) * (1 + self._has_graph)
        fit.renew(settings)
        for left in reversed(range(sweeps)):
            fit.sweep(settings, last=not left)

    def _converge(self, fit: Alternation, settings: Settings, start: Factors | None) -> list[float]:
        max_iter, tol, path = self.options.max_iter, self.options.tol, []
        if start is None:
            halvings = min(_MOST_HALVINGS, max_iter // 2)
            alphas = [self.alphas.typical / 2 ** (k + 1) for k in range(halvings)]
            path = [settings._replace(alpha=alpha) for alpha in alphas if alpha > settings.alpha]
            fit.renew(path[0] if path else settings)
            before = np.inf
        else:
            fit.resume(start, settings)
            # Further components were asked for, and from a small seed they would not grow in time.
            wider = fit.rank > start.vectors[ITEM].shape[1]
            before = fit.objective(fit.renew(settings, 1 if wider else _SEED_SIZE), settings)
        losses: list[float] = []
        converged, floor = False, 1e-6 * fit.problem.strength
        for sweep in progress(range(max_iter), self.name, self.options.verbose):
            # The last sweep must not overshoot, and from a warm start any may be the last.
            plain = converged or sweep + 1 == max_iter or start is not None
            losses.append(fit.sweep(path[sweep] if sweep < len(path) else settings, plain))
            if sweep >= len(path) and tol:
                converged |= before - losses[-1] <= tol * max(losses[-1], floor)
                before = losses[-1]
            if plain and converged:
                break
        if tol and not converged:
            warn_unconverged(self.name, max_iter)
        return losses


def _require_room(shape: tuple[int, int], rank: int) -> None:
    purpose = f"{rank:,} factors for each of {sum(shape):,} users and items"
    require_memory(12 * rank * (sum(shape) + rank), purpose)
