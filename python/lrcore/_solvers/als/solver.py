"""A whole fit by alternating least squares: "auto" values, sweeps to convergence, and new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Blocks, sum_blocks
from ..._ops.csr import column_counts
from ..._ops.products import aligned_empty, gram
from ..._ops.ratings.row_solves import RowSystem
from ..._ops.ratings.side import USER, Side
from ..._runtime.memory import require_memory
from ..._runtime.progress import progress, warn_unconverged
from ..._runtime.random import generator
from ..biases import row_counts
from ..factors import Factors, RidgeFoldIn, until_moved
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
# From a ranker's counts to the weights of its interactions.
Weights = Callable[[sp.csr_array], sp.csr_array] | None


class Objective(Protocol):
    """What is minimised, and how a fit is judged on held-out entries."""

    alphas: Scale

    def problem(self, history: Blocks, graphs: Graphs) -> Problem:
        """The objective on this history."""

    def judge(self, training: Blocks, held: Blocks, seed: int) -> Callable[[Problem], float]:
        """The loss of a problem's present factors on `held`, as `line_search` wants it."""


class Options(NamedTuple):
    """The parameters that ALS and ImplicitALS share, under their names there."""

    n_components: int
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
class Solver:
    """Fits an objective to any history. `name` is for progress and warnings."""

    objective: Objective
    options: Options
    graphs: Graphs = (None, None)
    seed: int = 0
    name: str = "ALS"

    def solve(self, history: Blocks) -> tuple[Solution, list[float]]:
        """The solution, and the objective after each sweep."""
        n_rows, rank = sum(history.shape), int(self.options.n_components)
        purpose = f"{rank:,} factors for each of {n_rows:,} users and items"
        require_memory(12 * rank * (n_rows + rank), purpose)
        settings = self._choose(history)
        fit = self._start(history)
        losses = self._converge(fit, settings)
        problem, parties, live = fit.problem, fit.parties, fit.live
        vectors = [aligned_empty((size, rank), np.float32) for size in history.shape]
        for factors, party in zip(vectors, parties, strict=True):
            factors[:, :live], factors[:, live:] = party.factors[:, :live], 0
        biases, laws, ridges, graphs = zip(
            *((party.biases, party.law, party.bias_ridge, party.graph) for party in parties),
            strict=True,
        )
        shape = np.append(fit.ridge_shape[:live], np.ones(rank - live)).astype(np.float32)
        bias_ridges = None if None in ridges else np.array(ridges, np.float64)
        penalty = (np.array(laws, np.float64), shape, bias_ridges, problem.confidence, graphs)
        return Solution(Factors(problem.mean, vectors, biases), history, settings, *penalty), losses

    def _start(self, history: Blocks) -> Alternation:
        problem, exact = self.objective.problem(history, self.graphs), self.options.solver != "cg"
        return Alternation(problem, int(self.options.n_components), exact, generator(self.seed))

    def _choose(self, history: Blocks) -> Settings:
        """The given settings, with "auto" ones chosen along one warm fit to most of the history."""
        options, has_graph = self.options, any(graph is not None for graph in self.graphs)
        values = {"alpha": options.alpha, "graph_weight": options.graph_weight if has_graph else 0}
        scales = {"alpha": self.objective.alphas, "graph_weight": _GRAPH_WEIGHTS}
        if "auto" not in values.values() or (split := search_split(history, self.seed)) is None:
            return Settings(**choose(None, values, scales))
        fit, judge = self._start(split[0]), self.objective.judge(*split, self.seed)

        def loss(**values: float) -> float:
            trial, sweeps = Settings(**values), (_TRIAL_SWEEPS + (fit.live == 0)) * (1 + has_graph)
            fit.renew(trial)
            for left in reversed(range(sweeps)):
                fit.sweep(trial, last=not left)
            return judge(fit.problem)

        return Settings(**choose(loss, values, scales, options.verbose))

    def _converge(self, fit: Alternation, settings: Settings) -> list[float]:
        max_iter, tol = self.options.max_iter, self.options.tol
        halvings = min(_MOST_HALVINGS, max_iter // 2)
        alphas = [self.objective.alphas.typical / 2 ** (k + 1) for k in range(halvings)]
        path = [settings._replace(alpha=alpha) for alpha in alphas if alpha > settings.alpha]
        fit.renew(path[0] if path else settings)
        losses: list[float] = []
        converged, floor = False, 1e-6 * fit.problem.strength
        for sweep in progress(range(max_iter), self.name, self.options.verbose):
            last = converged or sweep + 1 == max_iter
            losses.append(fit.sweep(path[sweep] if sweep < len(path) else settings, last))
            if sweep > len(path) and tol:
                converged |= losses[-2] - losses[-1] <= tol * max(losses[-1], floor)
            if last:
                break
        if tol and not converged:
            warn_unconverged(self.name, max_iter)
        return losses
