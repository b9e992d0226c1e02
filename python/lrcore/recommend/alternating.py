"""What ALS and ImplicitALS share: their graphs, and the way between their state and the solver."""

from typing import Any, TypeVar

import numpy as np

from .._linalg.blocks import require_local
from .._ops.csr import resized
from .._ops.ratings.side import Side
from .._runtime.random import generator, seed_from
from .._runtime.rules import AUTO, one_of, real
from .._solvers.als.graphs import Graphs as Graphs
from .._solvers.als.party import Settings
from .._solvers.als.solver import Options, Solution, Solver, Weights
from ..base.estimator import fitting
from ..data.pairs import Given
from .base import Recommender
from .parts.earlier import earlier_factors, earlier_model
from .parts.factors import FACTOR_STATE, factors_of, keep_factors
from .parts.history import News
from .parts.side_graphs import is_knn, read_graph

Model = TypeVar("Model", bound=Recommender)
Kind = TypeVar("Kind", bound=Solver)
RULES = {
    "alpha": real(0, 1e6) | AUTO,
    "graph_weight": real(0, 1e6) | AUTO,
    "solver": one_of("cg", "cholesky"),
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


def _read_graphs(model: Recommender, *given: Given) -> Graphs:
    """The user and the item graph in indices. Ids that only they name join the model."""
    graphs = list(given)
    if any(map(is_knn, graphs)):
        reason = 'a "knn" graph needs the ratings on one machine; pass a table of edges'
        require_local(model._history, reason)
    for side in Side:
        if graphs[side] is not None and not is_knn(graphs[side]):
            index = (model._user_index, model._item_index)[side]
            graphs[side], index = read_graph(graphs[side], index, side.noun)
            model._keep_history(model._known.with_ids(*side.first((index, ()))))
    return graphs


@fitting
def fit(
    self: Model,
    X: Given,
    y: Given = None,
    user_graph: Given = None,
    item_graph: Given = None,
    *,
    item_features: Given = None,
    user_features: Given = None,
) -> Model:
    """Learn the factors.

    Parameters
    ----------
    $rows
    $values
    user_graph, item_graph : table, sparse matrix or "knn", optional
        Links users, or items, that should be alike. A table holds (id, id) or (id, id, weight), and
        its new ids join the model. A sparse matrix is in the order of the sorted ids. "knn" links
        those with the most entries in common. Direction is ignored, and an edge listed twice has
        its larger weight.
    $features

    $returns_self
    """
    with self._adding(user_features, item_features):
        self._remember(X, y)
        self._fit(_read_graphs(self, user_graph, item_graph))  # type: ignore[call-arg]
    return self


def settled(model: Recommender, name: str) -> Any:
    """A parameter, with "auto" replaced by what the model to start from chose at this rank."""
    value = getattr(model, name)
    if value != "auto" or (earlier := earlier_model(model)) is None:
        return value
    chosen, rank = getattr(earlier, f"{name}_"), earlier.item_factors_.shape[1]
    # A graph weight of 0 says that there was no graph to choose for.
    is_stale = vars(model)["n_components"] not in ("auto", rank) or (name, chosen) == (
        "graph_weight",
        0,
    )
    return value if is_stale else chosen


def solve(model: Recommender, graphs: Graphs, kind: type[Kind], *objective: Any) -> Kind:
    """Solves the model's history, sets `STATE`, and returns the solver of this `kind`."""
    state = model.__dict__
    options = Options(*(settled(model, name) for name in Options._fields))
    solver = kind(options, graphs, seed_from(generator(state["random_state"])), *objective)
    done, losses = solver.solve(model._history, earlier_factors(model))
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
