"""What ALS and ImplicitALS share: their graphs, and the way between their state and the solver."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._linalg.blocks import Partitioned
from .._ops.csr import resized
from .._ops.ratings.side import Side
from .._runtime.random import generator, seed_from
from .._runtime.rules import AUTO, BOOLEAN, one_of, real
from .._solvers.als.graphs import Graphs as Graphs
from .._solvers.als.party import Settings
from .._solvers.als.solver import Options, Solution, Solver, Weights
from .._solvers.factors import Factors
from ..base.estimator import fitting
from ..data.pairs import Given
from .base import Recommender
from .parts.factors import FACTOR_STATE, factors_of, keep_factors
from .parts.history import News
from .parts.side_graphs import is_knn, read_graph

Model = TypeVar("Model", bound=Recommender)
Kind = TypeVar("Kind", bound=Solver)
RULES = {
    "alpha": real(0, 1e6) | AUTO,
    "graph_weight": real(0, 1e6) | AUTO,
    "solver": one_of("cg", "cholesky"),
    "warm_start": BOOLEAN,
}
# In the order of the fields of `Solution`.
_PENALTY_STATE = {
    "alpha_": "real",
    "graph_weight_": "real",
    "_ridge_laws": "float64[2, 3]",
    "_ridge_shape": "float32[rank]",
    "_bias_ridges": "float64[2]?",
    "_confidence": "real?",
    "_user_graph": "csr32[users, users]?",
    "_item_graph": "csr32[items, items]?",
}
STATE = FACTOR_STATE | _PENALTY_STATE | {"n_iter_": "integer", "loss_history_": "float64[*]"}
DOCS = {
    "warm_start": """
        warm_start : bool
            Whether `fit` on a fitted model starts from its factors, matched by id. It then keeps
            what "auto" chose before, and the new factors have the axes of the old ones. If the
            model knows fewer than half of the items, the fit starts afresh.
        """,
    "graphs": """
        user_graph, item_graph : table, sparse matrix or "knn", optional
            Links users, or items, that should be alike. A table holds (id, id) or (id, id, weight),
            and its new ids join the model. A sparse matrix is in the order of the sorted ids. "knn"
            links those with the most entries in common. Direction is ignored, and an edge listed
            twice has its larger weight.
        """,
}


def _read_graphs(model: Recommender, *given: Given) -> Graphs:
    """The user and the item graph in indices. Ids that only they name join the model."""
    graphs = list(given)
    if isinstance(model._history, Partitioned) and any(map(is_knn, graphs)):
        raise TypeError('a "knn" graph needs the ratings on one machine; pass a table of edges')
    for side in Side:
        if graphs[side] is not None and not is_knn(graphs[side]):
            index = (model._user_index, model._item_index)[side]
            graphs[side], index = read_graph(graphs[side], index, side.noun)
            model._keep_history(model._known.with_ids(*side.first((index, ()))))
    return graphs


class Start(NamedTuple):
    """What a fit has besides its history."""

    graphs: Graphs = (None, None)
    earlier: Recommender | None = None  # the model to start from

    def settled(self, model: Recommender, name: str) -> Any:
        """A parameter of the model, with "auto" replaced by what the earlier fit chose."""
        value, chosen = getattr(model, name), getattr(self.earlier, f"{name}_", "auto")
        rank = self.earlier and factors_of(self.earlier).vectors[0].shape[1]
        if vars(model)["n_components"] not in ("auto", rank):
            return value  # what suited another rank says little
        # A graph weight of 0 says that there was no graph to choose for.
        return chosen if value == "auto" and (chosen or name != "graph_weight") else value


AFRESH = Start()


def fit(model: Model, X: Given, y: Given, graphs: Given, features: Given) -> Model:
    """The public `fit`. The draft that it works on has no state, so the earlier is taken first."""
    earlier = model._snapshot() if model.__sklearn_is_fitted__() else None
    return _fit_draft(model, earlier, X, y, graphs, features)


@fitting
def _fit_draft(
    model: Any, earlier: Recommender | None, X: Given, y: Given, graphs: Given, features: Given
) -> Any:
    with model._adding(*features):
        model._remember(X, y)
        graphs, is_warm = _read_graphs(model, *graphs), earlier and model.warm_start
        known = earlier._item_index.lookup(model._item_index) if earlier and is_warm else -1
        model._fit(Start(graphs, earlier if np.mean(known >= 0) >= 0.5 else None))
    return model


def _matched(earlier: Recommender, model: Recommender) -> Factors:
    """The earlier factors in the order of the model's ids; zeros for ids that are new."""
    old = factors_of(earlier)
    places = [
        getattr(earlier, name).lookup(getattr(model, name))
        for name in ("_user_index", "_item_index")
    ]
    return Factors(old.mean, *(list(map(_taken, pair, places)) for pair in old[1:]))


def _taken(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    rows = array[places]
    rows[places < 0] = 0
    return rows


def solve(model: Recommender, start: Start, kind: type[Kind], *objective: Any) -> Kind:
    """Solves the model's history, sets `STATE`, and returns the solver of this `kind`."""
    state = model.__dict__
    options = Options(*(start.settled(model, name) for name in Options._fields))
    solver = kind(options, start.graphs, seed_from(generator(state["random_state"])), *objective)
    done, losses = solver.solve(model._history, start.earlier and _matched(start.earlier, model))
    keep_factors(model, done.fit)
    penalty = (*done.settings, done.laws, done.ridge_shape, done.bias_ridges, done.confidence)
    state.update(zip(_PENALTY_STATE, (*penalty, *done.graphs), strict=True))
    state.update(n_iter_=len(losses), loss_history_=np.array(losses))
    return solver


def fold_in(model: Recommender, weights: Weights = None) -> Solution:
    """The solution that `STATE` holds."""
    saved: list[Any] = [getattr(model, name, None) for name in _PENALTY_STATE]
    fields: Any = (Settings(*saved[:2]), *saved[2:6], saved[6:], weights)
    return Solution(factors_of(model), model._history, *fields)


def update(model: Recommender, news: News, weights: Weights = None) -> None:
    """Solves again the users and items that have new entries."""
    state = model.__dict__
    for name, size in zip(("_user_graph", "_item_graph"), model._history.shape, strict=True):
        if state.get(name) is not None:
            state[name] = resized(state[name], (size, size))
    keep_factors(model, fold_in(model, weights).updated(model._history, news.touched))
