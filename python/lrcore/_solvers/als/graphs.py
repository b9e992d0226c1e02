"""Graphs among users or among items, and the pull that they exert on a row's factors.

With ridges ρ, a graph turns the penalty Σ ρ_i ‖x_i‖² into

    Σ_i (ρ_i − s Σ_j S_ij) ‖x_i‖² + s Σ_{i<j} S_ij ‖x_i − x_j‖²,

where s = graph_weight / (1 + graph_weight), and S is W with each edge scaled, a few times over, by
min(ρ_i / degree_i, ρ_j / degree_j).

The Laplacian term takes over part of each ridge in place of adding to it. So the best ridge hardly
depends on the graph, a row's regression only gains the pull s Σ_j S_ij x_j, and the units of W
cancel.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import entry_rows, from_pairs, identity, with_values
from ..._ops.devices import beside
from ..._ops.graph.weights import degrees, symmetrize
from ..._ops.ratings.side import Side
from ..._ops.ratings.top_lists import Request, top_sparse_products

# For the users and for the items. "knn" stands for the `usage_graph` of whatever is being fitted.
Graphs = Sequence[sp.csr_array | Literal["knn"] | None]
N_NEIGHBORS = 10
# Each scaling of the edges fills more of the room that the ridges leave.
_FILLINGS = 3


def usage_graph(rows: sp.csr_array, columns: sp.csr_array) -> sp.csr_array:
    """Links each row to those most like it, by the cosine of which entries they have."""
    n_rows = rows.shape[0]
    scales = 1 / np.sqrt(np.maximum(np.diff(rows.indptr), 1), dtype=np.float32)
    themselves = identity(n_rows, dtype=np.float32)
    left = with_values(rows, scales[entry_rows(rows)])
    right = with_values(columns, scales[columns.indices])
    lists = top_sparse_products(left, right, Request(N_NEIGHBORS, themselves))
    linked = lists.scores > 0
    edges = (linked.nonzero()[0], lists.items[linked], lists.scores[linked])
    return symmetrize(from_pairs(*edges, themselves.shape))


def resolved(graphs: Graphs, rows: Sequence[sp.csr_array]) -> list[sp.csr_array | None]:
    """Both graphs as matrices, given the history by user and by item."""
    return [
        usage_graph(*side.first(rows)) if isinstance(graph, str) else beside(rows[side], graph)
        for side, graph in zip(Side, graphs, strict=True)
    ]


def couplings(graph: sp.csr_array, ridges: np.ndarray | float) -> sp.csr_array:
    """S, which is symmetric and whose row i sums to at most ridges[i]."""
    sources, links = entry_rows(graph), with_values(graph, graph.data.astype(np.float64))
    for _ in range(_FILLINGS):
        room = ridges / np.maximum(degrees(links), 1e-100)
        links.data *= np.minimum(room[sources], room[graph.indices])
    return with_values(graph, links.data.astype(np.float32))
