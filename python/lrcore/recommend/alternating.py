"""What ALS and ImplicitALS share: `fit`, and the way between their state and the solver."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._linalg.blocks import Blocks
from .._ops.csr import resized
from .._ops.ratings.side import Side
from .._runtime.rules import AUTO, one_of, real
from .._solvers.als.solution import Penalty, Solution, Weights
from .._solvers.als.solver import Fitted, Options
from .._solvers.factors import Factors
from ..base.estimator import fitting
from ..data.pairs import Given
from .base import Recommender
from .parts.factors import FACTOR_STATE
from .parts.side_graphs import read_graphs

Model = TypeVar("Model", bound=Recommender)
# Parameters or fitted attributes, by name.
Named = Mapping[str, Any]
RULES = {
    "alpha": real(0, 1e6) | AUTO,
    "graph_weight": real(0, 1e6) | AUTO,
    "solver": one_of("cg", "cholesky"),
}
# In the order of the fields of `Penalty`.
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
        known, graphs = read_graphs(self._known, (user_graph, item_graph), self.device)
        self._keep_history(known)
        self._fit(graphs)  # type: ignore[call-arg]
    return self


def settled(name: str, parameters: Named, earlier: Named | None) -> Any:
    """A parameter, with "auto" replaced by what the model to start from chose at this rank."""
    if parameters[name] != "auto" or earlier is None:
        return parameters[name]
    chosen, rank = earlier[f"{name}_"], earlier["item_factors_"].shape[1]
    # A graph weight of 0 says that there was no graph to choose for.
    had_no_choice = name == "graph_weight" and chosen == 0
    return "auto" if had_no_choice or parameters["n_components"] not in ("auto", rank) else chosen


def options(parameters: Named, earlier: Named | None) -> Options:
    return Options(*(settled(name, parameters, earlier) for name in Options._fields))


def _state_of(factors: Factors, penalty: Penalty) -> dict[str, Any]:
    values = (factors.mean, *factors.vectors, *factors.biases, *penalty)
    return dict(zip(FACTOR_STATE | _PENALTY_STATE, values, strict=True))


def fitted_state(fitted: Fitted) -> dict[str, Any]:
    """The attributes of `STATE`."""
    factors, penalty, losses = fitted
    return _state_of(factors, penalty) | {"n_iter_": len(losses), "loss_history_": np.array(losses)}


def solution(state: Named, history: Blocks, weights: Weights = None) -> Solution:
    """The model that the attributes of `STATE` describe."""
    mean, *arrays = (state[name] for name in FACTOR_STATE)
    penalty = Penalty._make(map(state.get, _PENALTY_STATE))
    return Solution(Factors(mean, arrays[:2], arrays[2:]), history, penalty, weights)


def updated_state(model: Solution, touched: Sequence[np.ndarray]) -> dict[str, Any]:
    """What changes when the `touched` users and items of a longer history are solved again."""
    user_graph, item_graph = (
        None if (graph := model.penalty.graph(side)) is None else resized(graph, (size, size))
        for side, size in zip(Side, model.history.shape, strict=True)
    )
    penalty = model.penalty._replace(user_graph=user_graph, item_graph=item_graph)
    return _state_of(replace(model, penalty=penalty).updated(model.history, touched), penalty)
