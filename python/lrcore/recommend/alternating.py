"""What ALS and ImplicitALS share: their graphs, and the way between their state and the solver."""

from typing import Any

import numpy as np

from .._linalg.blocks import Partitioned
from .._ops.csr import resized
from .._ops.ratings.side import Side
from .._runtime.random import generator, seed_from
from .._runtime.rules import AUTO, one_of, real
from .._solvers.als.graphs import Graphs as Graphs
from .._solvers.als.party import Settings
from .._solvers.als.solver import Objective, Options, Solution, Solver, Weights
from ..data.pairs import Given
from .base import Recommender
from .parts.factors import FACTOR_STATE, factors_of, keep_factors
from .parts.history import News
from .parts.side_graphs import is_knn, read_graph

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
DOCS = {
    "fit_with_graphs": """
        Parameters
        ----------
        X : Ratings, dataframe, path, sparse matrix or array of id pairs
            The training rows. A sparse matrix is users × items.
        y : array-like of shape (n_rows,), optional
            The value of each pair, if `X` holds only ids.
        user_graph, item_graph : table, sparse matrix or "knn", optional
            Links users, or items, that should be alike. A table holds (id, id) or (id, id, weight),
            and its new ids join the model. A sparse matrix is in the order of the sorted ids. "knn"
            links those with the most entries in common. Direction is ignored, and an edge listed
            twice has its larger weight.
        """
}


def read_graphs(model: Recommender, *given: Given) -> Graphs:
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


def fit(model: Recommender, objective: Objective, graphs: Graphs) -> None:
    """Solves the model's history under its parameters, and sets `STATE`."""
    state = model.__dict__
    options = Options(*(state[name] for name in Options._fields))
    seed = seed_from(generator(state["random_state"]))
    solver = Solver(objective, options, graphs, seed, type(model).__name__)
    done, losses = solver.solve(model._history)
    keep_factors(model, done.fit)
    penalty = (*done.settings, done.laws, done.ridge_shape, done.bias_ridges, done.confidence)
    state.update(zip(_PENALTY_STATE, (*penalty, *done.graphs), strict=True))
    state.update(n_iter_=len(losses), loss_history_=np.array(losses))


def fold_in(model: Recommender, weights: Weights = None) -> Solution:
    """The solution that `STATE` holds."""
    saved: list[Any] = [getattr(model, name, None) for name in _PENALTY_STATE]
    fields = (Settings(*saved[:2]), *saved[2:6], saved[6:], weights)
    return Solution(factors_of(model), model._history, *fields)


def update(model: Recommender, news: News, weights: Weights = None) -> None:
    """Solves again the users and items that have new entries."""
    state = model.__dict__
    for name, size in zip(("_user_graph", "_item_graph"), model._history.shape, strict=True):
        if state.get(name) is not None:
            state[name] = resized(state[name], (size, size))
    keep_factors(model, fold_in(model, weights).updated(model._history, news.touched))
