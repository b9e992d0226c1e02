"""What ALS and ImplicitALS share: graphs, "auto" values, the sweeps and the fitted state."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import Partitioned
from ..._ops.csr import resized
from ..._ops.products import aligned_empty, gram
from ..._ops.ratings.row_solves import RowSystem
from ..._runtime.memory import require_memory
from ..._runtime.progress import progress, warn_unconverged
from ..._runtime.random import generator, seed_from
from ..._runtime.rules import AUTO, one_of, real
from ..._solvers.als.alternation import Alternation, Problem
from ..._solvers.als.party import Party, RidgeLaw, Settings
from ..._solvers.biases import row_counts
from ..._solvers.tuning.search import Scale, line_search
from ..._solvers.tuning.validation import search_split
from ...base.estimator import derived, fitting
from .factors import Side
from .least_squares import LeastSquaresRecommender
from .side_graphs import is_knn, read_graph, usage_graph

SIDES: tuple[Side, Side] = ("user", "item")
Graphs = list[sp.csr_array | None]
# The least is above 0, so that whoever is known only from the graph still gets factors.
_GRAPH_WEIGHTS = Scale(1, 4, 1 / 16, 32)
_TRIAL_SWEEPS = 3
# A small alpha is reached by halving, since from a random start it converges slowly.
_MOST_HALVINGS = 8


class AlternatingRecommender(LeastSquaresRecommender):
    _alphas: ClassVar[Scale]
    _rules = {
        "alpha": real(0, 1e6) | AUTO,
        "graph_weight": real(0, 1e6) | AUTO,
        "solver": one_of("cg", "cholesky"),
    }
    _state = {
        "alpha_": "real",
        "graph_weight_": "real",
        "n_iter_": "integer",
        "loss_history_": "float64[*]",
        "_ridge_laws": "float64[2, 3]",
        "_ridge_shape": "float32[rank]",
        "_bias_ridges": "float64[2]?",
        "_confidence": "real?",
        "_user_graph": "csr32[users, users]?",
        "_item_graph": "csr32[items, items]?",
    }
    _accepts_dask = True
    n_components: int
    alpha: float | str
    graph_weight: float | str
    solver: str
    max_iter: int
    tol: float
    random_state: Any
    verbose: bool | int
    _bias_ridges: Any

    @abstractmethod
    def _problem(self, history: Any, graphs: Callable[[Any], Graphs]) -> Problem:
        """The objective on this history, whose graphs are `graphs((by user, by item))`."""

    @abstractmethod
    def _judge(self, training: Any, held: Any, seed: int) -> Callable[[Problem], float]:
        """The loss of a problem's present factors on `held`, as `line_search` wants it."""

    @fitting
    def fit(self, X: Any, y: Any = None, user_graph: Any = None, item_graph: Any = None) -> Self:
        """Learn from Ratings, a dataframe, a sparse users × items matrix, or id pairs and `y`.

        A graph links users, or items, that should be alike. It is a table of (id, id) or (id, id,
        weight), whose new ids join the model; a sparse matrix in the order of the sorted ids; or
        "knn", which links those with the most entries in common. Direction is ignored, and an edge
        listed twice has its larger weight.
        """
        self._remember(X, y)
        given = [user_graph, item_graph]
        if isinstance(self._history, Partitioned) and any(map(is_knn, given)):
            raise TypeError('a "knn" graph needs the ratings on one machine; pass a table of edges')
        for place, side in enumerate(SIDES):
            if given[place] is not None and not is_knn(given[place]):
                index = getattr(self, f"_{side}_index")
                given[place], index = read_graph(given[place], index, side)
                self._add_ids(**{f"{side}s": index})
        self._fit(given)
        return self

    def _fit(self, given: Any = (None, None)) -> None:
        n_rows, rank = sum(self._history.shape), int(self.n_components)
        purpose = f"{rank:,} factors for each of {n_rows:,} users and items"
        require_memory(12 * rank * (n_rows + rank), purpose)

        def graphs(rows: Any) -> Graphs:
            return [
                usage_graph(rows[side], rows[1 - side]) if is_knn(graph) else graph
                for side, graph in enumerate(given)
            ]

        seed = seed_from(generator(self.random_state))
        settings = self._choose(graphs, any(graph is not None for graph in given), seed)
        fit = self._alternation(self._history, graphs, seed)
        self.loss_history_ = np.array(self._converge(fit, settings))
        self.n_iter_ = len(self.loss_history_)
        self.alpha_, self.graph_weight_ = settings
        self._keep(fit)

    def _alternation(self, history: Any, graphs: Callable[[Any], Graphs], seed: int) -> Alternation:
        problem, exact = self._problem(history, graphs), self.solver == "cholesky"
        return Alternation(problem, int(self.n_components), exact, generator(seed))

    def _choose(self, graphs: Callable[[Any], Graphs], has_graph: bool, seed: int) -> Settings:
        """The given settings, with "auto" ones chosen along one warm fit to most of the history."""
        values = {"alpha": self.alpha, "graph_weight": self.graph_weight if has_graph else 0}
        scales = {"alpha": self._alphas, "graph_weight": _GRAPH_WEIGHTS}
        unknown = [name for name, value in values.items() if isinstance(value, str)]
        typical = {name: scales[name].typical for name in unknown}
        settings = Settings(**{name: float(value) for name, value in (values | typical).items()})
        if not unknown or (split := search_split(self._history, seed)) is None:
            return settings
        fit, judge = self._alternation(split[0], graphs, seed), self._judge(*split, seed)

        def loss(name: str, value: float) -> float:
            trial = settings._replace(**{name: value})
            sweeps = (_TRIAL_SWEEPS + (fit.live == 0)) * (1 + has_graph)
            fit.renew(trial)
            for left in reversed(range(sweeps)):
                fit.sweep(trial, last=not left)
            return judge(fit.problem)

        for name in progress(unknown, "Choosing parameters", self.verbose):
            chosen = line_search(partial(loss, name), scales[name])
            settings = settings._replace(**{name: chosen})
        return settings

    def _converge(self, fit: Alternation, settings: Settings) -> list[float]:
        halvings = min(_MOST_HALVINGS, self.max_iter // 2)
        alphas = [self._alphas.typical / 2 ** (k + 1) for k in range(halvings)]
        path = [settings._replace(alpha=alpha) for alpha in alphas if alpha > settings.alpha]
        fit.renew(path[0] if path else settings)
        losses: list[float] = []
        converged, floor = False, 1e-6 * fit.problem.strength
        for sweep in progress(range(self.max_iter), type(self).__name__, self.verbose):
            last = converged or sweep + 1 == self.max_iter
            losses.append(fit.sweep(path[sweep] if sweep < len(path) else settings, last))
            if sweep > len(path) and self.tol:
                converged |= losses[-2] - losses[-1] <= self.tol * max(losses[-1], floor)
            if last:
                break
        if self.tol and not converged:
            warn_unconverged(type(self).__name__, self.max_iter)
        return losses

    def _keep(self, fit: Alternation) -> None:
        problem, rank, live = fit.problem, self.n_components, fit.live
        for side, party in zip(SIDES, problem.parties, strict=True):
            factors = aligned_empty((len(party.biases), rank), np.float32)
            factors[:, :live], factors[:, live:] = party.factors[:, :live], 0
            setattr(self, f"{side}_factors_", factors)
            setattr(self, f"{side}_biases_", party.biases)
            setattr(self, f"_{side}_graph", party.graph)
        self.global_mean_, self._confidence = problem.mean, problem.confidence
        self._ridge_laws = np.array([party.law for party in problem.parties], np.float64)
        self._ridge_shape = np.ones(rank, np.float32)
        self._ridge_shape[:live] = fit.ridge_shape[:live]
        ridges = [party.bias_ridge for party in problem.parties]
        self._bias_ridges = None if None in ridges else np.array(ridges, np.float64)

    def _update(self, users: np.ndarray, items: np.ndarray) -> None:
        for side, size in zip(SIDES, self._history.shape, strict=True):
            if (graph := getattr(self, f"_{side}_graph", None)) is not None:
                setattr(self, f"_{side}_graph", resized(graph, (size, size)))
        super()._update(users, items)

    @derived
    def _by_side(self) -> dict[tuple[str, Side], Any]:
        return {}

    def _cached(self, name: str, side: Side, compute: Callable[[], Any]) -> Any:
        cache = self._by_side
        if (name, side) not in cache:
            cache[name, side] = compute()
        return cache[name, side]

    def _row_system(self, side: Side, rows: sp.csr_array, codes: np.ndarray | None) -> RowSystem:
        place = SIDES.index(side)
        other = SIDES[1 - place]
        vectors, law = getattr(self, f"{other}_factors_"), RidgeLaw(*self._ridge_laws[place])
        ridges = self.alpha_ * law.ridges(row_counts(rows))
        system = RowSystem(rows, vectors, ridges, ridge_shape=self._ridge_shape)
        if self.predicts_ratings:
            biases, mean = getattr(self, f"{other}_biases_"), np.float32(self.global_mean_)
            offsets = self._cached("offsets", other, lambda: biases + mean)
            system = system._replace(offsets=offsets, bias_ridge=self._bias_ridges[place])
        else:
            base = self._cached("gram", other, lambda: gram(vectors).astype(np.float32))
            system = system._replace(base=base, confidence=self._confidence)
        if codes is None or (graph := getattr(self, f"_{side}_graph", None)) is None:
            return system
        factors, biases = (getattr(self, f"{side}_{name}_") for name in ("factors", "biases"))
        counts = self._popularity if place else row_counts(self._history)
        party = self._cached(
            "party", side, lambda: Party(factors, biases, counts, law, system.bias_ridge, graph)
        )
        settings = Settings(self.alpha_, self.graph_weight_)
        return system._replace(pulls=party.pulls(settings, self._ridge_shape, codes))
