"""A whole fit by alternating least squares: "auto" values, and then sweeps to convergence."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ..._linalg.blocks import Blocks
from ..._ops.devices import HOST, beside, device_of, require_room, to_host
from ..._ops.products import aligned_empty
from ..._ops.ratings.side import ITEM
from ..._runtime.progress import progress, warn_unconverged
from ..._runtime.random import generator
from ..factors import Factors, turned
from ..tuning.search import Scale, choose
from .alternation import Alternation, Problem
from .graphs import Graphs
from .party import Settings
from .solution import Penalty

# The least is above 0, so that whoever is known only from the graph still gets factors.
_GRAPH_WEIGHTS = Scale(1, 4, 1 / 16, 32)
# A small alpha is reached by halving, since from a random start it converges slowly.
_MOST_HALVINGS = 8
# Components that join an earlier model start this small, so that they do not disturb it.
_SEED_SIZE = 1e-2
# What a factor of a row takes: on the host its copies, and on a device also the steps' vectors.
_HOST_BYTES, _DEVICE_BYTES = 12, 56


class Options(NamedTuple):
    """The parameters that ALS and ImplicitALS share, under their names there."""

    n_components: int | Literal["auto"]
    alpha: float | Literal["auto"] = "auto"
    graph_weight: float | Literal["auto"] = "auto"
    solver: Literal["cg", "cholesky"] = "cg"
    max_iter: int = 200
    tol: float = 1e-3
    verbose: bool | int = False


class Choice(NamedTuple):
    """What a search found, and the factors of its last trial if the fit is to go on from them."""

    rank: int
    settings: Settings
    trial: Factors | None = None


class Fitted(NamedTuple):
    """On the host. `losses` has the objective after each sweep."""

    factors: Factors
    penalty: Penalty
    losses: list[float]


@dataclass
class Solver(ABC):
    """Fits an objective, which a subclass states, to any history. `name` is for messages."""

    name: ClassVar[str]
    alphas: ClassVar[Scale]
    trial_sweeps: ClassVar[int]
    options: Options
    graphs: Graphs
    seed: int

    @abstractmethod
    def problem(self, history: Blocks) -> Problem:
        """The objective on this history."""

    @abstractmethod
    def search(self, history: Blocks) -> Choice | None:
        """Chooses the "auto" values along one warm fit; None with too few entries to tell."""

    @abstractmethod
    def typical_rank(self, shape: tuple[int, int]) -> int:
        """The rank where there is no search."""

    def solve(self, history: Blocks, earlier: Factors | None = None) -> Fitted:
        """Starts from any `earlier` model, and then keeps its axes."""
        choice = Choice(self.typical_rank(history.shape), self._settings(None))
        _require_room(history, choice.rank)
        if "auto" in (self.options.n_components, *self._values().values()):
            choice = self.search(history) or choice
            _require_room(history, choice.rank)
        rank, settings, trial = choice
        fit = self._start(history, rank)
        losses = self._converge(fit, settings, beside(history, earlier) or trial)
        mean, vectors, biases = to_host(fit.factors())
        shape = np.append(to_host(fit.ridge_shape)[: fit.live], np.ones(rank - fit.live))
        if earlier is None:
            vectors = [_widened(factors, rank) for factors in vectors]
        else:
            vectors, turn = turned(vectors, earlier, rank)
            # The turn mixes only components of about one size, whose ridges are about equal.
            shape = shape @ turn**2
        laws, ridges, graphs = zip(
            *((party.law, party.bias_ridge, party.graph) for party in fit.parties), strict=True
        )
        penalty = Penalty(
            *settings,
            np.array(laws, np.float64),
            shape.astype(np.float32),
            None if None in ridges else np.array(ridges, np.float64),
            fit.problem.confidence,
            *to_host(graphs),
        )
        return Fitted(Factors(mean, vectors, biases), penalty, losses)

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
        sweeps = (self.trial_sweeps + (fit.live == 0)) * (1 + self._has_graph)
        fit.renew(settings)
        for left in reversed(range(sweeps)):
            fit.sweep(settings, last=not left)

    def _converge(self, fit: Alternation, settings: Settings, start: Factors | None) -> list[float]:
        max_iter, tol, path = self.options.max_iter, self.options.tol, []
        is_near = start is not None and fit.rank <= start.vectors[ITEM].shape[1]
        if start is None:
            halvings = min(_MOST_HALVINGS, max_iter // 2)
            alphas = [self.alphas.typical / 2 ** (k + 1) for k in range(halvings)]
            path = [settings._replace(alpha=alpha) for alpha in alphas if alpha > settings.alpha]
            fit.renew(path[0] if path else settings)
            before = np.inf
        else:
            fit.resume(start, settings)
            # Where further components are asked for, from a small seed they would not grow in time.
            fit.renew(settings, _SEED_SIZE if is_near else 1)
            before = fit.objective(settings)
        losses: list[float] = []
        converged, floor = False, 1e-6 * fit.problem.strength
        for sweep in progress(range(max_iter), self.name, self.options.verbose):
            # The last sweep must not overshoot, and from near the end any may be the last.
            plain = converged or sweep + 1 == max_iter or is_near
            losses.append(fit.sweep(path[sweep] if sweep < len(path) else settings, plain))
            if sweep >= len(path) and tol:
                converged |= before - losses[-1] <= tol * max(losses[-1], floor)
                before = losses[-1]
            if plain and converged:
                break
        if tol and not converged:
            warn_unconverged(self.name, max_iter)
        return losses


def _widened(factors: np.ndarray, rank: int) -> np.ndarray:
    """The factors in one piece, with columns of zeros up to `rank`."""
    if factors.shape[1] == rank and factors.flags.c_contiguous:
        return factors
    wide = aligned_empty((len(factors), rank), np.float32)
    wide[:, : factors.shape[1]], wide[:, factors.shape[1] :] = factors, 0
    return wide


def _require_room(history: Blocks, rank: int) -> None:
    n_rows, device = sum(history.shape), device_of(history)
    purpose = f"{rank:,} factors for each of {n_rows:,} users and items"
    n_bytes = _HOST_BYTES if device == HOST else _DEVICE_BYTES
    require_room(device, n_bytes * rank * (n_rows + rank), purpose)
