"""Graphs among users or among items, and the pull that they exert on a row's factors.

With ridges ρ, a graph turns the penalty Σ ρ_i ‖x_i‖² into

    Σ_i (ρ_i − s Σ_j S_ij) ‖x_i‖² + s Σ_{i<j} S_ij ‖x_i − x_j‖²,

where s = graph_weight / (1 + graph_weight), and S is W with each edge scaled, a few times over, by
min(ρ_i / degree_i, ρ_j / degree_j).

The Laplacian term takes over part of each ridge in place of adding to it. So the best ridge hardly
depends on the graph, a row's regression only gains the pull s Σ_j S_ij x_j, and the units of W
cancel.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr, entry_rows, from_pairs, identity, with_values
from ..._ops.graph.weights import degrees, symmetrize
from ..._runtime.backend import kernels
from ...data.ids import IdIndex
from ...data.ratings import Ratings
from .filters import Filters

N_NEIGHBORS = 10
_FILLINGS = 3


def is_knn(graph: Any) -> bool:
    return isinstance(graph, str) and graph == "knn"


def _as_edges(graph: Any, name: str) -> Ratings:
    """An edge table, with its sources as users, its targets as items and its weights as values."""
    if isinstance(graph, Ratings):
        return graph
    if nw.dependencies.is_into_dataframe(graph):
        table = nw.from_native(graph, eager_only=True)
        columns = [table.get_column(column).to_native() for column in table.columns]
    else:
        rows = graph if isinstance(graph, np.ndarray) else np.array(graph, dtype=object)
        columns = list(rows.T) if rows.ndim == 2 else []
    if len(columns) not in (2, 3):
        raise ValueError(
            f"{name} must be a table of (id, id) or (id, id, weight), a sparse matrix, or "
            f'"knn"; got {graph!r:.80}'
        )
    return Ratings(*columns)


def read_graph(graph: Any, index: IdIndex, role: str) -> tuple[sp.csr_array, IdIndex]:
    """Symmetric weights without self edges, and `index` with any ids that only the graph has."""
    name = f"{role}_graph"
    if sp.issparse(graph):
        if graph.shape != (len(index), len(index)):
            raise ValueError(
                f"{name} has shape {graph.shape}, which does not match the {len(index):,} {role}s "
                "of the ratings; an edge table of ids matches any subset, such as a fold"
            )
        pairs = as_csr(graph, np.float64)
        sources, targets, weights = entry_rows(pairs), pairs.indices, pairs.data
    else:
        edges = _as_edges(graph, name)
        ends = (edges.user_index, edges.item_index)
        if len(edges) and all(index.lookup(end).max() < 0 for end in ends):
            raise ValueError(f"{name} does not match the ratings: it has none of their {role} ids")
        index = index.extended(ends[0]).extended(ends[1])
        sources = index.lookup(ends[0])[edges.user_codes]
        targets, weights = index.lookup(ends[1])[edges.item_codes], edges.values
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name}'s weights must be finite and not negative")
    weights = (weights / (weights.max(initial=0) or 1)).astype(np.float32)
    kept = np.flatnonzero((sources != targets) & (weights > 1e-30))
    kept = kept[np.argsort(weights[kept])]  # so that the last of a repeated edge is its largest
    shape = (len(index), len(index))
    return symmetrize(from_pairs(sources[kept], targets[kept], weights[kept], shape)), index


def usage_graph(rows: sp.csr_array, columns: sp.csr_array) -> sp.csr_array:
    """Links each row to those most like it, by the cosine of which entries they have."""
    n_rows = rows.shape[0]
    scales = 1 / np.sqrt(np.maximum(np.diff(rows.indptr), 1), dtype=np.float32)
    themselves = identity(n_rows, dtype=np.float32)
    lists = Filters(themselves).empty_lists(n_rows, N_NEIGHBORS)
    left = with_values(rows, scales[entry_rows(rows)])
    kernels.top_sparse_products(left, with_values(columns, scales[columns.indices]), lists)
    linked = lists.scores > 0
    edges = (linked.nonzero()[0], lists.items[linked], lists.scores[linked])
    return symmetrize(from_pairs(*edges, themselves.shape))


def couplings(graph: sp.csr_array, ridges: Any) -> sp.csr_array:
    """S, which is symmetric and whose row i sums to at most ridges[i]."""
    sources, links = entry_rows(graph), with_values(graph, graph.data.astype(np.float64))
    for _ in range(_FILLINGS):
        room = ridges / np.maximum(degrees(links), 1e-100)
        links.data *= np.minimum(room[sources], room[graph.indices])
    return with_values(graph, links.data.astype(np.float32))
